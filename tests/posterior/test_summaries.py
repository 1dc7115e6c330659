"""What a result reports from given draws: quantiles, the noise curve and remarks."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import popnoise
from popnoise.moments.estimators import components
from popnoise.posterior.diagnostics import Diagnostics
from popnoise.posterior.result import NoisePosterior
from popnoise.remarks import Remark
from popnoise.results import Interval

SHAPE = (4, 750)
CONVERGED = Diagnostics(r_hat=1.0, ess=3000, noise_ess=3000, divergences=0, attempts=1)
DECAY_PRIOR = stats.lognorm(1.2, scale=0.15)
STUB_MODEL = SimpleNamespace(
    compute_variance_curve=lambda draws: (
        np.array([-1.0, 0.5, 2]),
        np.outer(draws["tail_decay"], [1, 2, 3]),
    ),
)


@pytest.fixture(scope="module")
def closed_form():
    truth = popnoise.simulate(300, seed=1)
    return popnoise.estimate(truth.first, truth.second, level=0.9)


def summarize_draws(closed_form, *, factor=1.0, log_sd=0.05):
    """Summarize draws whose extrinsic noise is about `factor` times the closed form's."""
    rng = np.random.default_rng(1)
    decay = DECAY_PRIOR.rvs(SHAPE, random_state=rng)
    intrinsic = closed_form.intrinsic.value * rng.lognormal(0, 0.05, SHAPE)
    extrinsic = factor * closed_form.extrinsic.value * rng.lognormal(0, log_sd, SHAPE)
    draws = components(intrinsic, extrinsic) | {"epsilon": intrinsic**2, "tail_decay": decay}
    posterior = xr.Dataset({name: (("chain", "draw"), values) for name, values in draws.items()})
    trace = xr.DataTree.from_dict({"posterior": posterior})
    return NoisePosterior.from_trace(
        trace, closed_form, CONVERGED, {}, "mixture", 1, 750, fitted_model=STUB_MODEL
    )


def get_warning_codes(result):
    return [warning.code for warning in result.warnings]


def test_intervals_are_quantiles_even_if_the_closed_form_is_unbounded(closed_form):
    unbounded = replace(closed_form.extrinsic, upper=np.inf)
    post = summarize_draws(replace(closed_form, extrinsic=unbounded))
    assert len(post.quantities()) == 6
    for name, interval in post.quantities().items():
        expected = np.quantile(post.draws(name), [0.5, 0.05, 0.95])
        assert [interval.value, interval.lower, interval.upper] == pytest.approx(expected)


def test_noise_curve_is_the_quantiles_at_positive_means(closed_form):
    post = summarize_draws(closed_form)
    curve = post.noise_curve()
    upper = np.quantile(post.trace["posterior/tail_decay"], 0.95)
    assert curve["mean"].tolist() == [0.5, 2]
    assert curve["variance_upper"].tolist() == pytest.approx([2 * upper, 3 * upper])
    assert curve["intrinsic_upper"].tolist() == pytest.approx([8 * upper, 0.75 * upper])


def test_unscaled_noise_curve_keeps_negative_means(closed_form):
    curve = summarize_draws(replace(closed_form, scaled=False)).noise_curve()
    assert curve["mean"].tolist() == [-1, 0.5, 2]
    assert curve["intrinsic"].equals(curve["variance"])


@pytest.mark.parametrize(
    ("factor", "log_sd", "expected"),
    [
        (1.5, 0.05, ["posterior-misses"]),
        (0.6, 0.05, ["posterior-misses"]),
        (1.05, 0.01, []),  # the median is inside the confidence interval
        (1.5, 0.5, []),  # the closed form is inside the credible interval
    ],
)
def test_disagreement_needs_both_intervals(closed_form, factor, log_sd, expected):
    assert get_warning_codes(summarize_draws(closed_form, factor=factor, log_sd=log_sd)) == expected


def test_censored_cells_are_not_compared_with_the_closed_form(closed_form):
    cells = replace(closed_form.data, censored=np.eye(2, 300, dtype=bool))
    saturated = replace(closed_form, data=cells, warnings=(Remark("closed-form-saturated"),))
    codes = [remark.code for remark in summarize_draws(saturated, factor=1.5).warnings]
    assert codes == ["closed-form-saturated"]


def test_negative_closed_form_is_reported(closed_form):
    negative = replace(closed_form, extrinsic=Interval(-0.01, -0.03, 0.01))
    assert get_warning_codes(summarize_draws(negative, factor=-1)) == ["posterior-near-zero"]
