"""Cells with their own error covariances: maximum likelihood, and rows that would bias it."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from popnoise import DataError, InfeasibleError, MeasuredSet, identify_model
from popnoise.errors import BiasError

NAMES = ["CL", "V", "Q", "F"]
L, VARIANCES = np.c_[np.eye(3), -np.ones(3)], np.array([0.09, 0.06, 0.1, 0.04])
TRUE = L * VARIANCES @ L.T
MODEL = {"parameters": NAMES, "assumptions": {"independent": NAMES}}


def simulate_cells(seed, count=500, imprecise_fraction=0.1, imprecise_sd=50.0):
    rng = np.random.default_rng(seed)
    sds = rng.uniform(0.05, 0.35, (count, 3))
    sds[: int(count * imprecise_fraction)] = imprecise_sd
    truth = rng.normal(size=(count, 4)) * np.sqrt(VARIANCES) @ L.T
    return 2 + truth + sds * rng.normal(size=sds.shape), sds[:, None] ** 2 * np.eye(3)


def compute_deviance(covariance, cells, errors):
    """The restricted likelihood from its definition: the density of error contrasts."""
    totals = covariance + errors
    precisions = np.linalg.inv(totals)
    residuals = cells - np.linalg.solve(precisions.sum(0), np.matvec(precisions, cells).sum(0))
    quadratic = np.einsum("ni,nij,nj", residuals, precisions, residuals)
    return quadratic + np.linalg.slogdet(totals)[1].sum() + np.linalg.slogdet(precisions.sum(0))[1]


def estimate_covariance(cells, errors, **keywords):
    return MeasuredSet.from_cells(L, cells, errors=errors, **keywords).measurement.covariance


@pytest.mark.parametrize("variance_limit", [1.0, 0.035])
def test_fit_and_statistic_match_direct_maximization(variance_limit):
    cells, errors = simulate_cells(0, 200)

    def build_covariance(triangle):
        factor = np.zeros((3, 3))
        factor[np.tril_indices(3)] = triangle
        return factor @ factor.T

    free = optimize.minimize(
        lambda triangle: compute_deviance(build_covariance(triangle), cells, errors),
        np.linalg.cholesky(TRUE)[np.tril_indices(3)],
    )
    constrained = optimize.minimize(
        lambda variances: compute_deviance(L * variances @ L.T, cells, errors),
        VARIANCES / 2,
        bounds=[(1e-4, 1)] * 3 + [(1e-4, variance_limit)],
    )
    assumptions = [{"independent": NAMES}, {"variance": "F", "max": variance_limit}]
    measured = MeasuredSet.from_cells(
        L, cells, errors=errors, parameters=NAMES, assumptions=assumptions
    )
    assert measured.measurement.covariance == pytest.approx(build_covariance(free.x), abs=1e-4)
    fitted = [measured.estimate.bounds(name).upper for name in NAMES]
    assert fitted == pytest.approx(constrained.x, abs=1e-4)
    assert measured.test.statistic == pytest.approx(constrained.fun - free.fun, abs=0.01)


@pytest.mark.parametrize("imprecise_sd", [50, 1e10, 1e40])
def test_imprecise_cells_neither_help_nor_harm(imprecise_sd):
    cells, errors = simulate_cells(1, imprecise_sd=imprecise_sd)
    measured = MeasuredSet.from_cells(L, cells, errors=errors, seed=1, **MODEL)
    precise = MeasuredSet.from_cells(L, cells[50:], errors=errors[50:], seed=1, **MODEL)
    assert measured.measurement.cells == 500
    assert measured.measurement.covariance == pytest.approx(
        precise.measurement.covariance, rel=2e-3
    )
    assert measured.test.p_value == pytest.approx(precise.test.p_value, abs=0.02)
    assert measured.estimate.bounds("CL").upper == pytest.approx(0.09, abs=0.025)
    assert measured.measurement.means == pytest.approx(2, abs=0.06)


def test_infinite_variance_discards_one_output_of_a_cell():
    cells, errors = simulate_cells(2, imprecise_fraction=0)
    errors[:200, 0, 0] = 1e12
    expected = estimate_covariance(cells, errors)
    errors[:200, 0, 0], cells[:200, 0] = np.inf, 1e6
    assert estimate_covariance(cells, errors) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("digits", [17, 6])
def test_singular_and_confounded_errors_give_the_true_covariance(digits):
    rng = np.random.default_rng(3)
    cells = rng.multivariate_normal(np.zeros(3), TRUE, 3000)
    directions = np.outer(10 ** rng.uniform(-1, 5, 3000), [1, -0.7, 0])
    directions[:1500] = 0
    cells += directions * rng.normal(size=(3000, 1))
    errors = directions[:, :, None] * directions[:, None]
    rounded = np.char.mod(f"%.{digits}g", errors).astype(float)
    assert estimate_covariance(cells, rounded) == pytest.approx(TRUE, abs=0.015)


def test_redundant_output_changes_nothing():
    cells, errors = simulate_cells(4)
    extension = np.vstack([np.eye(3), [1, -1, 0]])
    plain = MeasuredSet.from_cells(L, cells, errors=errors, **MODEL)
    extended = MeasuredSet.from_cells(
        extension @ L, cells @ extension.T, errors=extension @ errors @ extension.T, **MODEL
    )
    assert extended.test.statistic == pytest.approx(plain.test.statistic, abs=0.01)
    assert extended.test.degrees_of_freedom == 2


def test_mean_normalization_uses_the_weighted_means():
    cells, errors = simulate_cells(5, imprecise_sd=1e4)
    assert estimate_covariance(cells, errors, normalize="mean") == pytest.approx(
        TRUE / 4, abs=0.007
    )


@pytest.mark.statistical
def test_estimates_draws_and_p_values_are_calibrated():
    estimates, hits, p_values = [], [], []
    for seed in range(100):
        cells, errors = simulate_cells(seed, 200)
        measured = MeasuredSet.from_cells(L, cells, errors=errors, seed=seed, **MODEL)
        lower, upper = np.quantile(measured.measurement.draws, [0.025, 0.975], axis=0)
        estimates.append(measured.measurement.covariance)
        hits.append((lower < TRUE) & (upper > TRUE))
        p_values.append(measured.test.p_value)
    assert np.mean(estimates, axis=0) == pytest.approx(TRUE, abs=0.006)
    assert 0.92 < np.mean(hits) < 0.99
    assert stats.kstest(p_values, "uniform").pvalue > 0.001


def test_a_few_precise_cells_do_not_cause_false_rejections():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        sds = rng.lognormal(-1, 5, (20, 2))
        cells, errors = sds * rng.normal(size=sds.shape), sds[:, None] ** 2 * np.eye(2)
        assert MeasuredSet.from_cells(np.eye(2), cells, errors=errors).test.p_value > 0.001


def test_false_assumption_is_rejected_despite_imprecise_cells():
    cells, errors = simulate_cells(6)
    with pytest.raises(InfeasibleError, match=r"var\(y1\) ≤ 0.05"):
        MeasuredSet.from_cells(L, cells, errors=errors, assumptions={"variance": "y1", "max": 0.05})
    with pytest.raises(InfeasibleError, match="the errors that were taken out"):
        MeasuredSet.from_cells(L, cells, errors=errors + np.eye(3))


def test_clusters_undo_the_false_precision_of_copies():
    cells, errors = simulate_cells(7, 200)
    original = MeasuredSet.from_cells(L, cells, errors=errors).measurement
    cluster = np.arange(1000) // 5
    copies = MeasuredSet.from_cells(L, cells[cluster], errors=errors[cluster], cluster=cluster)
    assert np.diag(copies.measurement.error) == pytest.approx(np.diag(original.error), rel=0.05)


def test_errors_that_depend_on_the_values_get_equal_weights():
    rng = np.random.default_rng(8)
    truth = rng.normal(0, 0.3, 20_000)
    sds = 0.15 * np.exp(2 * truth)
    cells = truth + sds * rng.normal(size=len(sds))
    measurement = MeasuredSet.from_cells(
        [[1]], cells[:, None], errors=sds[:, None, None] ** 2
    ).measurement
    assert "depend on the cells' values" in measurement.source
    assert measurement.covariance[0, 0] == pytest.approx(0.09, abs=0.005)
    assert measurement.means[0] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("covariance", [0.0, 1e-18])
def test_diverged_fit_is_named_and_only_its_other_outputs_are_used(covariance):
    cells, errors = simulate_cells(9)
    errors[99, 2, 2] = np.inf
    expected = estimate_covariance(cells, errors)
    cells[99, 2], errors[99, 2, 2] = -32, 1e-37
    errors[99, 0, 2] = errors[99, 2, 0] = covariance
    measured = MeasuredSet.from_cells(L, cells, errors=errors)
    assert measured.measurement.covariance == pytest.approx(expected)
    assert measured.measurement.cells == 500
    warnings = [(warning.code, warning.values["rows"]) for warning in measured.warnings]
    assert warnings == [("estimates-diverged", [100])]


def test_many_diverged_fits_are_refused():
    cells, errors = simulate_cells(9)
    cells[100:130, 2], errors[100:130, 2, 2] = -32, 1e-37
    with pytest.raises(BiasError, match=r"30 of 500 .*keep"):
        MeasuredSet.from_cells(L, cells, errors=errors)


def test_cell_with_an_invalid_error_is_left_out_and_named():
    cells, errors = simulate_cells(9)
    expected = estimate_covariance(np.delete(cells, 99, 0), np.delete(errors, 99, 0))
    errors[99, 0, 2] = errors[99, 2, 0] = 1
    measured = MeasuredSet.from_cells(L, cells, errors=errors)
    assert measured.measurement.covariance == pytest.approx(expected)
    assert [(w.code, w.values["rows"]) for w in measured.warnings] == [("fits-failed", [100])]


def test_imprecise_cells_from_one_tail_get_a_warning():
    cells, errors = simulate_cells(13, imprecise_fraction=0)
    errors[cells[:, 1] < 1.7, 1, 1] = 1e6
    (warning,) = MeasuredSet.from_cells(L, cells, errors=errors).warnings
    assert (warning.code, warning.values["output"]) == ("errors-informative", "y2")
    assert warning.values["variance"] < 0.7 * TRUE[1, 1] < warning.values["unweighted"]


@pytest.mark.parametrize("is_calibrated", [True, False])
def test_imprecise_cells_at_random_get_no_warning(is_calibrated):
    cells, errors = simulate_cells(14, imprecise_fraction=0.3 * is_calibrated)
    errors[:150] = 50**2 * np.eye(3)
    assert not MeasuredSet.from_cells(L, cells, errors=errors).warnings


def test_many_invalid_errors_are_refused_by_label():
    cells, errors = simulate_cells(10)
    errors[100:160, 0, 1] = errors[100:160, 1, 0] = 1
    table = pd.DataFrame(cells, [f"cell{index}" for index in range(500)])
    with pytest.raises(BiasError, match=r"60 of 500 .*rows cell100, cell101"):
        MeasuredSet.from_cells(L, table, errors=errors)
    accepted = MeasuredSet.from_cells(L, table, errors=errors, accept="errors-invalid")
    assert accepted.measurement.cells == 440


def test_impossible_conditional_variance_is_refused_by_row():
    cells = simulate_cells(11, imprecise_fraction=0)[0]
    errors = np.tile(0.01 * np.eye(3), (500, 1, 1))
    errors[7] *= 5000
    with pytest.raises(BiasError, match="in rows 8\\.") as refusal:
        MeasuredSet.from_cells(L, cells, errors=errors, shrunken=True)
    assert refusal.value.remark.code == "error-dominant"


def test_nonpositive_value_is_refused_by_row():
    cells = np.exp(simulate_cells(12, imprecise_fraction=0)[0])
    cells[41, 1] = 0
    with pytest.raises(DataError, match=r"\(rows 42\)"):
        MeasuredSet.from_cells(["CL/F", "V/F", "Q/F"], cells, parameters=NAMES)


def test_transfection_cells_match_expectation_maximization(real_data, tmp_path):
    path = real_data / "fits/transfection_cells.csv"
    model = (real_data / "fits/transfection.toml").read_text(encoding="utf-8")
    (tmp_path / "model.toml").write_text(model.partition("[[assume]]")[0], encoding="utf-8")
    result = identify_model(tmp_path / "model.toml", path, draws=0, resamples=39, seed=1)
    assert [warning.code for warning in result.warnings] == [
        "estimates-diverged",
        "errors-informative",
    ]
    assert result.warnings[0].values["rows"] == [592]
    assert result.measurement.cells == 1079

    table, names = pd.read_csv(path), ["kms", "delta", "gamma"]
    columns = [f"c_{names[max(i, j)]}_{names[min(i, j)]}" for i in range(3) for j in range(3)]
    cells, errors = np.log(table[names].to_numpy()), table[columns].to_numpy().reshape(-1, 3, 3)
    errors = errors.copy()
    errors[590, 2, 2] = 1e8  # gamma diverged to 8e-15
    mean, covariance = cells.mean(axis=0), np.eye(3)
    for _ in range(100):
        gains = covariance @ np.linalg.inv(covariance + errors)
        modes = mean + np.matvec(gains, cells - mean)
        mean = modes.mean(axis=0)
        covariance = np.cov(modes.T, ddof=0) + (covariance - gains @ covariance).mean(axis=0)
    assert result.measurement.covariance == pytest.approx(covariance, abs=0.001)
