"""The normal model, against brute-force integration over each cell's mean and variance."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import popnoise
from popnoise.posterior.fitted_model import rotate_cells
from popnoise.posterior.mixture.grid import find_cell_bins
from popnoise.posterior.models.normal import NormalModel
from popnoise.posterior.pytensor_settings import override_pytensor_settings

POINT = {"mean": 1.02, "mean_sd": 0.3, "average_variance": 0.02, "variance_spread": 0.8}


def repeat_point(point, count):
    return {name: np.full(count, value) for name, value in point.items()}


@pytest.fixture(scope="module")
def cells():
    truth = popnoise.simulate(30, seed=1, means="lognormal", extrinsic=0.2, variance_power=2)
    return popnoise.prepare(truth.first, truth.second)


@pytest.fixture(scope="module")
def model(cells):
    return NormalModel.from_cells(cells)


@pytest.fixture(scope="module")
def pymc_model(model):
    with override_pytensor_settings():
        return model.build(None)


def tabulate_joint_density(point, first, second):
    """Return grids of M and Σ², and the paper's joint density of them and one cell, times area."""
    spread = point["variance_spread"]
    scores, score_step = np.linspace(-8, 8, 801, retstep=True)
    variances = point["average_variance"] * np.exp(spread * scores - spread**2 / 2)
    # The grid of M is finer where Σ² is small, because the integrand is narrow there.
    offsets, offset_step = np.linspace(-8, 8, 401, retstep=True)
    widths = np.minimum(np.sqrt(variances), 2 * point["mean_sd"])
    means = (first + second) / 2 + np.outer(offsets, widths)
    density = stats.norm.pdf(scores) * stats.norm.pdf(means, point["mean"], point["mean_sd"])
    for reporter in (first, second):
        density *= stats.norm.pdf(reporter, means, np.sqrt(variances))
    masses = density * score_step * offset_step * widths
    return means, np.broadcast_to(variances, means.shape), masses


@pytest.mark.parametrize("spread", [0.1, 0.8, 2.5])
def test_density_equals_the_integral_over_the_latent_variables(cells, pymc_model, spread):
    point = POINT | {"variance_spread": spread}
    expected = []
    for first, second in zip(cells.first[:8], cells.second[:8], strict=True):
        expected.append(np.log(tabulate_joint_density(point, first, second)[2].sum()))
    values = {f"{name}_log__": np.log(point[name]) for name in list(point)[1:]}
    with override_pytensor_settings():
        logp = pymc_model.compile_logp(pymc_model.observed_RVs, sum=False, mode="FAST_COMPILE")
    (actual,) = logp(values | {"mean": point["mean"]})
    assert actual[:8] == pytest.approx(expected, abs=5e-4)


def test_cell_summaries_equal_the_integral_over_the_latent_variables(cells, model):
    table = model.summarize_cells(repeat_point(POINT, 1000), 0.9)
    for index in (0, 29):
        *grids, masses = tabulate_joint_density(POINT, cells.first[index], cells.second[index])
        masses /= masses.sum()
        for grid, (mean, lower, upper) in zip(grids, table[index].reshape(2, 3), strict=True):
            assert mean == pytest.approx(np.sum(grid * masses), rel=1e-4)
            assert masses[grid < lower].sum() == pytest.approx(0.05, abs=0.02)
            assert masses[grid > upper].sum() == pytest.approx(0.05, abs=0.02)


def test_log_likelihood_is_the_frequency_of_each_bin(cells, model):
    draws = repeat_point(POINT, 1)
    count = 1_000_000
    (average,), (difference,) = model.simulate_cells(draws, count, np.random.default_rng(1))
    cell_indices = np.arange(30)
    frequencies = []
    for edges in np.transpose(find_cell_bins(cells, cell_indices)):
        is_inside = (edges[0] <= average) & (average < edges[1])
        is_inside &= (edges[2] <= difference) & (difference < edges[3])
        frequencies.append(is_inside.mean())
    (probabilities,) = np.exp(model.compute_log_likelihood(draws, cell_indices))
    assert (abs(frequencies - probabilities) < 4 * np.sqrt(probabilities / count) + 1e-6).all()
    assert probabilities.sum() * count > 1000


def test_log_likelihood_is_finite_far_in_the_tail(model):
    draws = repeat_point(POINT | {"mean": -100.0}, 1)
    assert np.isfinite(model.compute_log_likelihood(draws, np.arange(30))).all()


def test_observed_variable_draws_the_models_cells(pymc_model):
    with override_pytensor_settings():
        fixed = pm.do(pymc_model, POINT)
        drawn = pm.draw(fixed["cells"], 500, random_seed=1, mode="FAST_COMPILE")
    assert drawn.shape == (500, 30, 2)
    assert drawn.mean(axis=(0, 1)) == pytest.approx([1.02, 0], abs=0.01)
    assert drawn.var(axis=(0, 1)) == pytest.approx([0.3**2 + 0.01, 0.04], rel=0.05)


def test_log_prior_equals_that_of_the_pymc_model(model, pymc_model):
    densities = model.compute_log_prior(repeat_point(POINT, 1))
    assert list(densities) == [variable.name for variable in pymc_model.free_RVs]
    for name, (density,) in densities.items():
        with override_pytensor_settings():
            expected = pm.logp(pymc_model[name], POINT[name]).eval(mode="FAST_COMPILE")
        assert density == pytest.approx(expected, rel=1e-5)


def test_stored_constants_restore_the_model(cells, model):
    assert vars(NormalModel.from_dataset(cells, model.to_dataset())) == vars(model)


def test_variance_curve_is_constant_over_the_cells(cells, model):
    means, variances = model.compute_variance_curve(repeat_point(POINT, 3))
    average, _ = rotate_cells(cells)
    assert average.min() < means[0] < np.median(average) < means[-1] < average.max()
    assert variances.tolist() == [[0.02] * len(means)] * 3


@pytest.mark.parametrize(
    ("get_fields", "message"),
    [
        (lambda sample: {"single": True}, "needs two reporters"),
        (lambda sample: {"blank": sample}, "background"),
        (lambda sample: {"blank": sample, "dark": sample}, "expressing"),
        (lambda sample: {"censored": np.eye(2, 30, dtype=bool)}, "censored"),
        (lambda sample: {"sample": replace(sample, cluster=np.arange(30) % 5)}, "clusters"),
        (lambda sample: {"sample": sample.take(np.arange(10_001) % 30)}, "not 10,001"),
    ],
)
def test_unsupported_cells_are_refused(cells, get_fields, message):
    with pytest.raises(popnoise.OptionError, match=message):
        NormalModel.from_cells(replace(cells, **get_fields(cells.sample)))
