"""Long tails: coverage against simulated truth, and the fit against known log-normals."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import popnoise
from popnoise.moments.intervals import variances_of
from popnoise.moments.tails import Tail

KNOWN = runpy.run_path(Path(__file__).parents[2] / "benchmarks/populations.py")


def log_normal(shape, seed, **model):
    return KNOWN["log_normal"](shape, np.random.default_rng(seed), **model)


def codes(result):
    return [remark.code for remark in (*result.warnings, *result.notes)]


@pytest.mark.statistical
@pytest.mark.parametrize("n", [100, 1000])
@pytest.mark.parametrize("name", KNOWN["HEAVY"])
def test_coverage(name, n):
    truth = KNOWN["HEAVY"][name]((2000, n), np.random.default_rng(n))
    noise = popnoise.estimate(truth.first, truth.second)
    for component in ("intrinsic", "extrinsic"):
        found, true = getattr(noise, component), getattr(truth, component)
        assert 0.92 < np.mean((found.lower <= true) & (true <= found.upper)) < 0.995


@pytest.mark.parametrize("log_sd", [0.8, 1.5])
def test_the_fit_finds_the_log_sd(log_sd):
    truth = log_normal((50, 20_000), 1, log_sd=log_sd, noise=0.01)
    tail = Tail.of(popnoise.prepare(truth.first, truth.second))
    assert tail.log_sd.mean(axis=1) == pytest.approx(log_sd, rel=0.1)


def test_a_light_tail_is_left_alone():
    small = popnoise.simulate((1000, 10), seed=1)
    assert np.isfinite(popnoise.estimate(small.first, small.second).total.upper).all()
    cells = popnoise.simulate(5000, seed=1)
    noise = popnoise.estimate(cells.first, cells.second)
    assert noise.tail_log_sd is None
    assert "long-tail" not in codes(noise)


def test_a_bright_minority_that_is_well_sampled_is_no_tail():
    rng = np.random.default_rng(2)
    means = np.where(rng.random(200_000) < 0.001, 100, 1)
    noise = popnoise.estimate(*means * rng.lognormal(0, 0.1, (2, 200_000)))
    assert noise.tail_log_sd is None


def test_a_tail_without_a_variance_has_no_upper_limit(tmp_path):
    rng = np.random.default_rng(3)
    first, second = rng.pareto(0.8, 3000) * rng.lognormal(0, 0.2, (2, 3000))
    post = popnoise.fit(first, second, seed=1)
    post.save(tmp_path / "fit.nc")
    for result in (post, popnoise.load(tmp_path / "fit.nc")):
        total = result.closed_form.total
        assert 0 < total.lower < total.upper == np.inf
        assert result.to_dict()["closed_form"]["total"]["upper"] is None
        # A credible limit is a quantile of the draws, so only the warning can say this.
        assert np.isfinite(result.total.upper)
        assert "unbounded" in codes(result)


@given(st.integers(0, 1000), st.integers(8, 300))
def test_the_tail_does_not_depend_on_order_units_or_neighbours(seed, n):
    truth = log_normal((2, n), seed, log_sd=1.3)
    truth.first[1, ::7] = np.nan
    together = popnoise.estimate(truth.first, truth.second)
    for k in range(2):
        alone = popnoise.estimate(1e4 * truth.first[k, ::-1], truth.second[k, ::-1])
        for name, found in alone.quantities().items():
            both = getattr(together, name)
            assert (found.lower, found.upper) == pytest.approx((both.lower[k], both.upper[k]))


def test_a_large_sample_finds_the_same_brightest_cells():
    truth = log_normal(100_000, 4, log_sd=1.2)
    alone = popnoise.estimate(truth.first, truth.second)
    stacked = popnoise.estimate(truth.first[None], truth.second[None])
    assert alone.total.upper == pytest.approx(stacked.total.upper[0])


@pytest.mark.parametrize(("n", "share"), [(100, 0.15), (300, 0.05), (1000, 0.02)])
def test_the_gap_between_off_and_on_cells_is_no_tail(n, share):
    rng = np.random.default_rng(n)
    means = np.where(rng.random((200, n)) < share, 100, 1) * rng.lognormal(0, 0.25, (200, n))
    noise = popnoise.estimate(*means * rng.lognormal(0, 0.1, (2, 200, n)))
    total, plain = noise.total, replace(variances_of(noise.data), tail=None).limits(0.95)["total"]
    assert np.mean(np.isinf(total.upper)) < 0.03
    assert np.median((total.upper - total.lower) / np.diff(plain, axis=0)) < 1.2


def test_a_long_tailed_pilot_is_said_to_understate_the_cells_needed():
    truth = log_normal(300, 1, log_sd=1.3)
    assert "Many times more" in repr(popnoise.cells_needed(truth.first, truth.second))
