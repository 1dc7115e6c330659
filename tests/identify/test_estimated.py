"""Fitting and testing assumptions against an estimated Σy, from each kind of source."""

import arviz
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import optimize, stats

from popnoise import DataError, InfeasibleError, MeasuredSet, ModelError, OptionError

NAMES, OUTPUTS = ["CL", "V", "Q", "F"], ["CL/F", "V/F", "Q/F"]
L, VARIANCES = np.c_[np.eye(3), -np.ones(3)], np.array([0.09, 0.06, 0.1, 0.04])
TRUE = L * VARIANCES @ L.T
MODEL = {"parameters": NAMES, "assumptions": {"independent": NAMES}}


def logs(seed, n=200, variances=VARIANCES):
    return np.random.default_rng(seed).normal(size=(n, 4)) * np.sqrt(variances) @ L.T


def fitted_variances(measured):
    return [measured.estimate.bounds(name).upper for name in NAMES]


def test_the_fit_is_normal_maximum_likelihood():
    sample = np.cov(logs(0).T)

    def deviance(variances):
        ratio = np.linalg.solve(L * variances @ L.T, sample)
        return 199 * (np.trace(ratio) - np.linalg.slogdet(ratio)[1] - 3)

    best = optimize.minimize(deviance, VARIANCES, method="Nelder-Mead", tol=1e-10)
    measured = MeasuredSet.from_cells(OUTPUTS, np.exp(logs(0)), **MODEL)
    assert fitted_variances(measured) == pytest.approx(best.x, rel=1e-3)
    assert fitted_variances(measured) == pytest.approx([0.0828, 0.0528, 0.1028, 0.0440], abs=1e-4)
    test = measured.test
    assert (test.statistic, test.degrees_of_freedom) == (pytest.approx(best.fun, rel=1e-2), 2)
    assert test.p_value == pytest.approx(stats.chi2.sf(best.fun, 2), abs=0.02)


@pytest.mark.statistical
def test_false_alarms_on_skewed_cells():
    rng = np.random.default_rng(0)
    tables = (rng.exponential(size=(50, 4)) * np.sqrt(VARIANCES) @ L.T for _ in range(200))
    p = np.array([MeasuredSet.from_cells(L, cells, **MODEL).test.p_value for cells in tables])
    assert 0.02 <= (p < 0.05).mean() <= 0.09
    assert stats.kstest(p, "uniform").pvalue > 0.001


@pytest.mark.statistical
def test_a_variance_of_zero_is_covered():
    tables = (logs(seed, 100, VARIANCES * [1, 1, 1, 0]) for seed in range(20))
    found = [
        MeasuredSet.from_cells(L, t, resamples=39, seed=1, **MODEL).bounds("F") for t in tables
    ]
    assert sum(each.lower.lower == 0 for each in found) >= 19
    assert min(each.upper.upper for each in found) > 0.001


def test_false_assumptions_are_refused_by_name():
    cells = logs(0, 500)
    limits = [{"variance": name, "max": 0.01} for name in ("CL", "F")]
    with pytest.raises(InfeasibleError, match="reject") as refusal:
        MeasuredSet.from_cells(
            L, cells, parameters=NAMES, assumptions=[*limits, {"sd": "V", "max": 1}]
        )
    assert all(f"var({name}) ≤ 0.01" in str(refusal.value) for name in ("CL", "F"))
    assert "sd(V)" not in str(refusal.value)
    cells[:, 0] += 0.5 * cells[:, 1]
    with pytest.raises(InfeasibleError, match=r"Most at odds with them: .*cov\(CL, V\) = 0"):
        MeasuredSet.from_cells(L, cells, **MODEL)
    with pytest.raises(InfeasibleError, match="the errors that were taken out"):
        MeasuredSet.from_cells(L, cells, errors=np.eye(3))


@pytest.mark.parametrize("factor", [1e-4, 1e4])
def test_limits_far_from_the_data_are_rejected(factor):
    limit = {"variance": "y1", "equals": factor}
    with pytest.raises(InfeasibleError, match="reject"):
        MeasuredSet.from_cells(L, logs(0, 50) * 3, assumptions=limit)


def test_a_doubtful_limit_is_a_one_sided_test():
    limit = {"variance": "y1", "max": 0.8}
    measured = MeasuredSet.from_fit(
        [[1, 1]], [[1]], output_covariance_se=[[0.1]], assumptions=limit
    )
    assert measured.test.statistic == pytest.approx(4, rel=1e-3)
    assert measured.test.p_value == pytest.approx(stats.norm.sf(2), rel=0.25)
    assert [warning.code for warning in measured.bounds("y1").warnings] == ["assumptions-doubted"]
    assert measured.estimate.bounds("y1").upper == pytest.approx(0.8, rel=1e-5)


@pytest.fixture(scope="module")
def noisy():
    rng = np.random.default_rng(1)
    sds = rng.uniform(0.1, 0.4, (20_000, 3))
    return logs(2, 20_000) + sds * rng.normal(size=sds.shape), sds[:, None] ** 2 * np.eye(3)


def test_errors_of_separate_fits_are_taken_out(noisy):
    cells, errors = noisy
    for given in (errors, errors.mean(axis=0)):
        measured = MeasuredSet.from_cells(L, cells, errors=given, **MODEL)
        assert fitted_variances(measured) == pytest.approx(VARIANCES, abs=0.005)
    assert fitted_variances(MeasuredSet.from_cells(L, cells, **MODEL))[0] > 0.14


def test_shrunken_estimates_give_what_the_separate_ones_do(noisy):
    cells, errors = noisy
    gain = TRUE @ np.linalg.inv(TRUE + errors)
    shrunken = MeasuredSet.from_cells(
        L, np.matvec(gain, cells), errors=TRUE - gain @ TRUE, shrunken=True
    )
    separate = MeasuredSet.from_cells(L, cells, errors=errors)
    assert shrunken.measurement.covariance == pytest.approx(TRUE, abs=0.003)
    ratios = np.sqrt(np.diag(shrunken.measurement.error) / np.diag(separate.measurement.error))
    assert ratios == pytest.approx(1, abs=0.05)  # both maximise the same likelihood


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"errors": np.ones((200, 3))}, "Square any standard errors"),
        ({"errors": -np.eye(3)}, "not symmetric and semidefinite"),
        ({"shrunken": True}, "conditional covariances"),
        ({"cluster": np.arange(200) % 3}, "at least 5"),
        ({"cluster": np.arange(20)}, "a label for each of 200"),
    ],
)
def test_bad_companions_of_the_cells(keys, message):
    with pytest.raises((DataError, OptionError), match=message):
        MeasuredSet.from_cells(L, logs(0), **keys)


def test_clusters_undo_the_false_precision_of_copies():
    cells = pd.DataFrame(np.repeat(logs(0), 5, axis=0))
    cluster = pd.Series(np.arange(1000) // 5).sample(frac=1, random_state=0)
    copies = MeasuredSet.from_cells(L, cells, cluster=cluster, seed=1)
    assert copies.measurement.error == pytest.approx(
        MeasuredSet.from_cells(L, logs(0)).measurement.error, rel=0.02
    )
    assert not copies.warnings


@pytest.fixture(scope="module")
def wishart():
    return stats.invwishart(200, 196 * TRUE, seed=1).rvs((4, 300))


def test_a_trace_is_matched_by_its_coordinates(wishart):
    order, dims = [2, 0, 1], ("chain", "draw", "row", "column")
    labels = np.array(OUTPUTS)[order]
    omega = xr.DataArray(wishart[:, :, order][..., order], {"row": labels, "column": labels}, dims)
    stds = np.sqrt(omega.to_numpy().diagonal(0, 2, 3))
    parts = {
        "chol_corr": ((*dims[:2], "a", "b"), omega.to_numpy() / stds[..., None] / stds[:, :, None]),
        "chol_stds": xr.DataArray(stds, {"output": labels}, (*dims[:2], "output")),
    }
    whole = {"omega": omega.transpose("row", "draw", "column", "chain"), "mean": omega[..., 0]}
    for variables in (whole, parts, whole | parts):
        trace = xr.DataTree.from_dict({"posterior": xr.Dataset(variables)})
        measured = MeasuredSet.from_draws(OUTPUTS, trace, parameters=NAMES)
        assert measured.estimate.structure.output_covariance == pytest.approx(wishart.mean((0, 1)))
        assert measured.draws == 999
    with pytest.raises(DataError, match=r"2 variables.*omega, precision"):
        MeasuredSet.from_draws(
            OUTPUTS, xr.Dataset({"omega": omega, "precision": 2 * omega}), parameters=NAMES
        )


def test_bad_traces_are_refused(wishart):
    with pytest.raises(DataError, match="R-hat"):
        MeasuredSet.from_draws(L, wishart * np.array([1, 1, 1, 1.5])[:, None, None, None])
    with pytest.raises(ModelError, match="Cholesky"):
        MeasuredSet.from_draws(L, np.linalg.cholesky(wishart))


def test_draws_are_fitted_under_equalities(wishart):
    measured = MeasuredSet.from_draws(L, wishart[0, :99], **MODEL)
    found = measured.bounds("F").upper
    assert 0.02 < found.lower < 0.04 < found.upper < 0.06


def test_standard_errors_of_normal_cells_give_their_whole_covariance():
    """Either way of reporting them, against the spread of simulated fits."""
    fits = stats.wishart(2000, TRUE / 2000, seed=0).rvs(40_000)
    sds = np.sqrt(fits.diagonal(0, 1, 2))
    correlations = fits / sds[:, None] / sds[..., None]
    reports = [
        {"output_covariance": TRUE, "output_covariance_se": fits.std(axis=0)},
        {
            "output_sd": np.sqrt(TRUE.diagonal()),
            "output_correlation": TRUE / np.sqrt(np.outer(TRUE.diagonal(), TRUE.diagonal())),
            "output_sd_se": sds.std(axis=0),
            "output_correlation_se": correlations.std(axis=0),
        },
    ]
    expected = np.cov(fits[:, *np.tril_indices(3)].T)
    for report in reports:
        error = MeasuredSet.from_fit(L, **report).measurement.error
        assert error == pytest.approx(expected, abs=0.02 * expected.max())


def test_draws_outside_the_cone_reach_its_edge():
    se = [[0.5], [0, 0.01]]
    measured = MeasuredSet.from_fit(np.eye(2), np.diag([0.2, 1]), output_covariance_se=se, seed=1)
    found = measured.bounds("theta1").upper
    assert found.lower == 0
    assert stats.norm(0.2, 0.5).sf(found.upper) == pytest.approx(0.025, abs=2 / 199)  # two ranks
    assert measured.correlation_bounds("theta1", "theta2").warnings[-1].code == "draws-undefined"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "need the fit's errors"),
        ({"output_covariance_se": [[0.1]]}, "must be 3 × 3, not 1 × 1"),
        ({"output_covariance_se": -np.eye(3)}, "cannot be negative"),
        ({"output_covariance_vcov": np.eye(3)}, "must be 6 × 6"),
        ({"output_sd_se": [1, 1, 1]}, "Errors go with the same keys"),
    ],
)
def test_bad_reports(keys, message):
    with pytest.raises(ModelError, match=message):
        MeasuredSet.from_fit(L, TRUE, **keys)


def test_a_trace_without_names_is_taken_in_order(wishart):
    trace = arviz.from_dict({"posterior": {"omega": wishart, "large": wishart > 0.1}})
    for given in (trace, trace.posterior["omega"]):
        found = MeasuredSet.from_draws(L, given).estimate.structure.output_covariance
        assert found == pytest.approx(wishart.mean((0, 1)))


def test_what_could_mislead_is_named():
    errors = np.tile(0.01 * np.eye(3), (200, 1, 1))
    assert not MeasuredSet.from_cells(L, logs(0), errors=errors).warnings
    diagonal = MeasuredSet.from_fit(L, np.eye(3), output_covariance_se=np.eye(3) / 10)
    assert diagonal.warnings[0].values["entries"][0] == "cov(y1, y2)"
    with pytest.raises(ModelError, match="cannot be fitted or tested"):
        MeasuredSet.from_cells(L, logs(0), assumptions={"correlation": ["y1", "y2"], "equals": 0.3})
