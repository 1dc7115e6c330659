"""Bounds from simulated cells and from draws of the output covariance."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import popnoise
from popnoise import DataError, MeasuredSet

L = [[1, 1, 0], [0, 0, 1]]
COVARIANCE = np.array([[1, -0.2], [-0.2, 0.5]])
SMALL = [{"variance": "theta2", "max": 0.25}]


@pytest.mark.statistical
def test_intervals_cover_the_true_bound():
    """The greatest var(theta1) is (sd(y1) + 1/2)², here 2.25. The level is 80%."""
    rng, covered = np.random.default_rng(0), 0
    for seed in range(100):
        cells = rng.multivariate_normal([0, 0], COVARIANCE, 300)
        measured = MeasuredSet.from_cells(
            L, cells, assumptions=SMALL, level=0.8, resamples=9, seed=seed
        )
        upper = measured.bounds("theta1").upper
        covered += upper.lower < 2.25 < upper.upper
    assert 70 <= covered <= 90


@pytest.mark.statistical
def test_intervals_keep_their_level_with_few_cells():
    """A plain Bayesian bootstrap covers about 89% here."""
    rng, covered = np.random.default_rng(0), 0
    for seed in range(600):
        cells = rng.normal(size=(30, 1))
        draws = MeasuredSet.from_cells([[1]], cells, resamples=39, seed=seed).measurement.draws
        covered += draws.min() < 1 < draws.max()
    assert 0.93 < covered / 600 < 0.98


def test_tables_are_matched_by_name(models):
    cells = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["y2", "z", "y1"])
    named = pd.DataFrame(L, ["y1", "y2"], ["theta1", "theta2", "theta3"]).iloc[::-1, ::-1]
    for feasible in (
        MeasuredSet.from_cells(L, cells, resamples=39, seed=1).estimate,
        popnoise.FeasibleSet(named, cells.cov(), output_means=cells.mean()),
        popnoise.identify_model(models / "text_s5.toml", cells, resamples=39, draws=0).feasible,
    ):
        assert feasible.bounds("theta3").upper == pytest.approx(cells.y2.var())
        assert feasible.structure.mean("theta3") == pytest.approx(cells.y2.mean())
    with pytest.raises(DataError, match="a column for each of y1, y2"):
        MeasuredSet.from_cells(L, cells.to_numpy())


def test_posterior_draws_give_quantiles_of_the_bound():
    draws = stats.invwishart(100, 97 * COVARIANCE, seed=1).rvs(39)
    measured = MeasuredSet.from_draws(L, draws, assumptions=SMALL)
    exact = (np.sqrt(draws[:, 0, 0]) + 0.5) ** 2
    upper = measured.bounds("theta1").upper
    assert (upper.lower, upper.upper) == pytest.approx((exact.min(), exact.max()))
    fuv = measured.fuv_bounds("theta1", ["theta3"]).lower
    assert fuv.lower < 0.475053 < fuv.upper
    assert MeasuredSet.from_draws(L, draws).bounds("theta1").upper.lower == np.inf


def test_draws_that_contradict_the_assumptions_are_moved():
    draws = stats.invwishart(100, 97 * COVARIANCE, seed=1).rvs(60)
    measured = MeasuredSet.from_draws(L, draws, assumptions=[{"variance": "theta3", "max": 0.55}])
    assert measured.conflicts == (draws[:, 1, 1] > 0.55).sum() > 0
    interval = measured.bounds("theta3").upper
    assert (interval.lower, interval.upper) == pytest.approx((draws[:, 1, 1].min(), 0.55), rel=1e-5)


def test_too_little_data():
    with pytest.raises(DataError, match="Only 5 cells"):
        MeasuredSet.from_cells(L, np.random.default_rng(0).normal(size=(5, 2)))
    with pytest.raises(DataError, match="needs 39"):
        MeasuredSet.from_draws(L, [COVARIANCE] * 5)


def test_uncorrelated_reporters_give_the_usual_estimate(models, tmp_path):
    rng = np.random.default_rng(1)
    cells = (rng.gamma(20, 5, (500, 1)) + rng.normal(0, 10, (500, 2))) * [1, 30]
    pd.DataFrame([*cells, [1, np.nan]], columns=["CFP", "YFP"]).to_csv(tmp_path / "cells.csv")
    text = (models / "two_reporter.toml").read_text(encoding="utf-8")
    text = text.replace("min = -0.2\nmax = 0.2", "equals = 0")
    (tmp_path / "model.toml").write_text(text, encoding="utf-8")
    result = popnoise.identify_model(
        tmp_path / "model.toml", tmp_path / "cells.csv", resamples=39, seed=1
    )
    noise, bounds = popnoise.estimate(*cells.T), result.feasible.bounds
    assert (bounds("M").lower, bounds("M").upper) == pytest.approx([noise.extrinsic.value] * 2)
    assert (bounds("e1").upper + bounds("e2").upper) / 2 == pytest.approx(noise.intrinsic.value)
    assert (result.measurement.cells, result.measurement.incomplete) == (500, 1)
    assert result.intervals[0].lower.lower == pytest.approx(noise.extrinsic.lower, rel=0.1)


def test_correlated_reporters_bound_the_extrinsic_noise(models):
    """With equal variances v and covariance c, var(M) = (c - ρ v) / (1 - ρ)."""
    bounds = popnoise.FeasibleSet.from_toml(models / "two_reporter.toml").bounds("M")
    expected = [(0.0065 - rho * 0.013) / (1 - rho) for rho in (0.2, -0.2)]
    assert [bounds.lower, bounds.upper] == pytest.approx(expected)
