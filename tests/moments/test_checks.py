"""What an estimate says about itself."""

import numpy as np
import pandas as pd
import pytest

from popnoise import estimate, simulate


def estimated(n, options=None, **model):
    cells = simulate(n, **{"seed": 1} | model)
    return estimate(cells.first, cells.second, **options or {})


def test_different_units_are_equivalent():
    found = estimated(5000, gain=40, noise_ratio=40)
    assert (found.warnings, found.quantile_normalized) == ((), None)


def test_unequal_noise_is_measured_and_shown_beside_the_quantile_result():
    cells = simulate(20_000, noise_ratio=2, seed=1)
    found = estimate(cells.first, cells.second, names=("GFP", "RFP"))
    ratio = found.equivalence.spread_ratio
    assert ratio.lower < np.sqrt(0.06 / 0.12) < ratio.upper
    assert "GFP and RFP are not equivalent" in found.warnings[0]
    assert "quantile-normalised" in repr(found)
    direct = estimate(cells.first, cells.second, normalize="quantile").to_frame()
    raw = estimate(cells.first, 3 * cells.second, normalize="none")
    for side in (found.quantile_normalized, raw.quantile_normalized):
        np.testing.assert_allclose(side.to_frame(), direct)


def test_a_significant_but_tiny_difference_is_no_warning():
    found = estimated(100_000, noise_ratio=1.06)
    assert found.equivalence.spread_ratio.upper < 0.99
    assert found.equivalence.equivalent


def test_the_same_spread_with_another_shape_is_not_equivalent():
    cells = simulate(3000, seed=1)
    bent = np.exp(1.5 * cells.second)
    found = estimate(cells.first, 1 + (bent - bent.mean()) / bent.std() * cells.first.std())
    assert found.equivalence.spread_ratio.value == pytest.approx(1, abs=0.02)
    assert not found.equivalence.equivalent


def test_a_large_data_set_says_that_its_side_result_is_from_a_subset():
    cells = simulate(300_000, noise_ratio=2, seed=1)
    found = estimate(cells.first, cells.second)
    side = found.quantile_normalized.intrinsic
    whole = estimate(cells.first, cells.second, normalize="quantile").intrinsic
    assert side.lower < whole.value < side.upper
    assert "100,000 cells chosen at random" in repr(found)


@pytest.mark.statistical
@pytest.mark.parametrize(
    "model", [{}, {"means": "lognormal", "extrinsic": 0.25, "variance_power": 1}]
)
def test_false_alarms_are_rare(model):
    results = [estimated(100, seed=seed, **model) for seed in range(300)]
    assert np.mean([not found.equivalence.equivalent for found in results]) < 0.03
    assert np.mean([bool(found.dominant_rows) for found in results]) < 0.1


@pytest.mark.parametrize("n", [20, 300, 40_000])
@pytest.mark.parametrize("direction", [(1, 0), (1, 1)])
def test_one_far_cell_is_named_by_its_row(n, direction):
    cells = simulate(n, seed=1)
    pair = np.array([cells.first, cells.second])
    pair[:, -3] += 50 * pair.std() * np.array(direction)
    pair[0, 0] = np.nan
    found = estimate(*pair, rows=np.arange(n) + 2)
    assert found.dominant_rows == (n - 1,)
    assert f"row {n - 1}" in found.warnings[0]
    without = estimate(*np.delete(pair, -3, axis=1)).intrinsic.value
    assert f"would be {without:#.3g} " in found.warnings[0]


def test_outliers_do_not_hide_each_other():
    cells = simulate(200, seed=1)
    cells.first[[5, 50, 150]] = 6, 6.1, 6.2
    assert set(estimate(cells.first, cells.second).dominant_rows) == {5, 50, 150}


def test_a_negative_covariance_is_reported_and_explained():
    cells = simulate(500, seed=1)
    found = estimate(cells.first, 2 - cells.second)
    assert found.extrinsic.upper < 0
    assert "vary oppositely" in found.warnings[0]


@pytest.mark.parametrize(
    ("n", "options", "model", "words"),
    [
        (10, {}, {}, "only 10 cells"),
        (200, {"cluster": np.arange(200) % 4}, {}, "4 clusters"),
        (200, {"normalize": "none", "estimator": "elss"}, {"gain": 1.2}, "means differ"),
        (20, {"estimator": "min-mse-published"}, {"intrinsic": 1e-4}, "divisor is wrong"),
        (50, {"normalize": "quantile"}, {"intrinsic": 2e-4}, "erases"),
    ],
)
def test_other_warnings(n, options, model, words):
    assert words in " ".join(estimated(n, options, **model).warnings)


@pytest.mark.parametrize(
    ("n", "words"), [(40, "too few to tell"), (20_000, "No difference that matters")]
)
def test_equivalence_is_claimed_only_when_the_cells_can_show_it(n, words):
    found = estimated(n)
    assert (found.equivalence.equivalent, found.equivalence.conclusive) == (True, n > 40)
    assert words in " ".join(found.notes)


def test_a_large_mismatch_in_few_cells_is_never_passed():
    checks = [estimated(35, noise_ratio=2.6, seed=seed).equivalence for seed in range(60)]
    assert not any(check.equivalent and check.conclusive for check in checks)
    beyond = [check for check in checks if check.spread_ratio.upper < 1 / 1.1]
    assert len(beyond) > 30
    assert not any(check.equivalent for check in beyond)


def test_tables_of_one_column_are_reporters():
    cells = simulate(50, seed=1)
    found = estimate(pd.DataFrame(cells.first), cells.second[:, None])
    assert found.total == estimate(cells.first, cells.second).total


def test_labelled_cells_in_the_blank_are_noticed():
    cells = simulate(2000, seed=1)
    blank, glow = np.random.default_rng(1).normal(0.2, 0.05, (2, 2, 2000))
    pair = np.array([cells.first, cells.second]) + glow
    assert not estimate(*pair, background=blank).warnings
    blank[:, :8] += 1.2
    assert estimate(*pair, background=blank).warnings[0].code == "blank-outliers-dropped"
