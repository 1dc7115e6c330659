"""Conventions of fitting programs: NONMEM's files, labelled covariances of estimates, traces."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from popnoise import DataError, FeasibleSet, MeasuredSet, ModelError, identify_model
from popnoise.errors import BiasError

OUTPUTS, MODEL = ["CL/F", "V/F"], {"parameters": ["CL", "V", "F"]}
OMEGA = np.array([[0.13, 0.04], [0.04, 0.1]])
VCOV = np.array([[9, 2, 1], [2, 3, 1], [1, 1, 5]]) * 1e-5
PHI_MODEL = """
parameters = ["CL", "V", "F"]
outputs = ["CL/F", "V/F"]
bound = [{variance = "F"}]
[data]
columns = ["exp(`ETA(1)`)", "exp(`ETA(2)`)"]
"""
PHI_ERRORS = 'estimates = "shrunken"\nerrors = [["ETC(1,1)"], ["ETC(2,1)", "ETC(2,2)"]]\n'


def get_error(covariance=OMEGA, **report):
    return MeasuredSet.from_fit(OUTPUTS, covariance, **report, **MODEL).measurement.error


def test_standard_error_of_1e10_marks_a_fixed_element():
    diagonal = np.diag([0.13, 0.1])
    reports = [
        lambda mark: {"covariance": diagonal, "output_covariance_se": [[0.02], [mark, 0.01]]},
        lambda mark: {"covariance": diagonal, "output_covariance_se": [[0.02], [mark, mark]]},
        lambda mark: {"output_covariance_vcov": np.diag([4e-4, mark, 1e-4])},
        lambda mark: {"output_covariance_vcov": np.diag([4e-4, mark**2, 1e-4])},
        lambda mark: {"output_covariance_vcov": [[4e-4], [mark, mark], [0, mark, 1e-4]]},
        lambda mark: {
            "covariance": None,
            "output_sd": [0.3, 0.4],
            "output_correlation": np.eye(2),
            "output_sd_se": [0.02, mark],
            "output_correlation_se": [[0], [mark, 0]],
        },
    ]
    for build_report in reports:
        assert get_error(**build_report(1e10)) == pytest.approx(get_error(**build_report(0)))


def test_standard_error_of_1e10_is_real_for_a_large_variance():
    measured = MeasuredSet.from_fit([[1, 1]], [[2e11]], output_covariance_se=[[1e10]])
    assert measured.measurement.error[0, 0] == pytest.approx(1e20)


@pytest.mark.parametrize(
    "labels",
    [
        ["OMEGA(1,1)", "OMEGA(2,1)", "OMEGA(2,2)"],
        ["OMEGA.3.3.", "OMEGA.4.3.", "OMEGA.4.4."],
        ["Sigma[0, 0]", "Sigma[0, 1]", "Sigma[1, 1]"],
        ["var(CL/F)", "cov(CL/F, V/F)", "var(V/F)"],
        pd.MultiIndex.from_tuples([("CL/F", "CL/F"), ("V/F", "CL/F"), ("V/F", "V/F")]),
        [0, 1, 2],
    ],
)
def test_vcov_is_aligned_by_its_labels(labels):
    shuffled = pd.DataFrame(VCOV, labels, labels).iloc[[2, 0, 1], [1, 2, 0]]
    assert get_error(output_covariance_vcov=shuffled) == pytest.approx(VCOV)


def test_whole_nonmem_cov_table_is_reduced_to_omega():
    labels = ["OMEGA(1,1)", "OMEGA(2,1)", "OMEGA(2,2)"]
    wider = ["THETA1", "SIGMA(1,1)", *labels]
    table = pd.DataFrame(VCOV, labels, labels).reindex(wider, columns=wider, fill_value=1)
    assert get_error(output_covariance_vcov=table) == pytest.approx(VCOV)
    reordered = pd.DataFrame(OMEGA, OUTPUTS, OUTPUTS).iloc[::-1, ::-1]
    with pytest.raises(ModelError, match="another order"):
        get_error(reordered, output_covariance_vcov=table)
    with pytest.raises(ModelError, match="does not name each of the 3 entries"):
        get_error(output_covariance_vcov=pd.DataFrame(VCOV, list("abc"), list("abc")))


@pytest.mark.parametrize("prefix", ["corr", "L_Sigma", "chol", "precision"])
def test_vcov_of_estimates_on_another_scale_is_refused(prefix):
    labels = [f"{prefix}[1,1]", f"{prefix}[2,1]", f"{prefix}[2,2]"]
    with pytest.raises(ModelError, match="does not name each of the 3 entries"):
        get_error(output_covariance_vcov=pd.DataFrame(VCOV, labels, labels))


@pytest.fixture(scope="module")
def draws():
    return stats.invwishart(200, 197 * OMEGA, seed=1).rvs((2, 100))


def build_trace(**variables):
    dims = ("chain", "draw", "row", "column")
    return xr.Dataset({name: (dims, values) for name, values in variables.items()})


def test_precision_and_cholesky_factor_in_a_trace_are_converted(draws):
    precision = np.linalg.inv(draws)
    for trace in (
        build_trace(precision=precision),
        build_trace(Sigma_inv=precision),
        build_trace(iSigma=precision),
        build_trace(chol=np.linalg.cholesky(draws)),
        build_trace(L_Sigma=np.linalg.cholesky(draws)),
        build_trace(prec_chol=np.linalg.cholesky(precision)),
        build_trace(inv_wishart_cov=draws),
        build_trace(cov=draws, prec=precision.astype(np.float32)),
    ):
        measured = MeasuredSet.from_draws(OUTPUTS, trace, **MODEL)
        assert measured.measurement.covariance == pytest.approx(draws.mean(axis=(0, 1)))


def test_trace_that_may_not_hold_a_covariance_is_refused(draws):
    precision, sds = np.linalg.inv(draws), np.sqrt(draws.diagonal(0, 2, 3))
    correlation = draws / sds[..., None] / sds[..., None, :]
    for trace, message in (
        (build_trace(tau=precision), "covariance or a precision"),
        (build_trace(Q=precision), "covariance or a precision"),
        (build_trace(precision=precision)["precision"], "named as a precision"),
        (build_trace(Omega=correlation), "only correlations"),
        (build_trace(L_Omega=np.linalg.cholesky(correlation)), "only correlations"),
    ):
        with pytest.raises(DataError, match=message):
            MeasuredSet.from_draws(OUTPUTS, trace, **MODEL)
    with pytest.raises(BiasError, match="diagonal of ones"):
        MeasuredSet.from_draws(OUTPUTS, correlation, **MODEL)
    accepted = MeasuredSet.from_draws(OUTPUTS, correlation, accept="draws-correlation", **MODEL)
    assert accepted.warnings[0].code == "draws-correlation"


@pytest.fixture(scope="module")
def subjects():
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.02, 0.1, (200, 1, 1)) * np.eye(2)
    observed = np.matvec(np.linalg.cholesky(OMEGA + errors), rng.normal(size=(200, 2)))
    gains = OMEGA @ np.linalg.inv(OMEGA + errors)
    conditional = (OMEGA - gains @ OMEGA)[:, *np.tril_indices(2)]
    columns = ["ETA(1)", "ETA(2)", "ETC(1,1)", "ETC(2,1)", "ETC(2,2)"]
    return pd.DataFrame(np.c_[np.matvec(gains, observed), conditional], columns=columns)


@pytest.fixture
def identify_subjects(tmp_path):
    def identify_tables(*tables, model=PHI_MODEL + PHI_ERRORS, **options):
        lines = []
        for step, table in enumerate(tables, 1):
            numbered = table.reset_index(drop=True).rename_axis("SUBJECT_NO").reset_index()
            lines.append(f"TABLE NO.     {step}: Estimation: Problem=1 Subproblem=0")
            lines.append(numbered.to_string(index=False, float_format="{:.5E}".format))
        (tmp_path / "run.phi").write_text("\n".join(lines) + "\n", encoding="utf-8")
        (tmp_path / "model.toml").write_text(model, encoding="utf-8")
        paths = tmp_path / "model.toml", tmp_path / "run.phi"
        return identify_model(*paths, draws=0, resamples=39, seed=1, **options)

    return identify_tables


def test_subjects_without_observations_are_left_out(subjects, identify_subjects):
    padded = subjects.set_axis(np.arange(200) * 2).reindex(range(400), fill_value=0.0)
    expected, result = identify_subjects(subjects), identify_subjects(padded)
    assert result.measurement.covariance == pytest.approx(OMEGA, abs=0.025)
    assert result.measurement.draws == pytest.approx(expected.measurement.draws)
    assert "200 subjects without observations" in result.notes[0]
    assert result.to_dict()["data"]["left_out"] == {"without observations": 200}


def test_last_estimation_step_is_the_result(subjects, identify_subjects):
    result = identify_subjects(subjects * 3, subjects)
    assert result.measurement.draws == pytest.approx(identify_subjects(subjects).measurement.draws)


def test_means_of_random_effects_are_not_reported(subjects, identify_subjects):
    shifted = subjects.add([0.3, 0.3, 0, 0, 0])
    result = identify_subjects(shifted)
    assert result.to_dict()["means"] is None
    assert "The parameter means are" not in repr(result)
    typed = identify_subjects(subjects, model=f"output_means = [1, 3]{PHI_MODEL}{PHI_ERRORS}")
    assert typed.feasible.structure.mean("V/F") == pytest.approx(3)
    scaled = identify_subjects(subjects, model=PHI_MODEL.replace("exp", "20*exp") + PHI_ERRORS)
    assert scaled.feasible.structure.mean("V/F") == pytest.approx(np.log(20), abs=0.1)
    arrays = MeasuredSet.from_cells(
        OUTPUTS, np.exp(subjects.to_numpy()[:, :2]), errors=OMEGA / 3, shrunken=True, **MODEL
    )
    assert arrays.estimate.structure.means is None


@pytest.mark.parametrize("errors", ["", PHI_ERRORS.replace("shrunken", "separate")])
def test_undeclared_shrinkage_is_refused(subjects, identify_subjects, errors):
    with pytest.raises(BiasError, match=r'estimates = "shrunken".*ETC\(1,1\)'):
        identify_subjects(subjects, model=PHI_MODEL + errors)
    precise = subjects * [1, 1, 0.01, 0.01, 0.01]
    assert not identify_subjects(precise, model=PHI_MODEL + errors).warnings


def test_saem_file_gets_a_message_that_names_its_columns(subjects, identify_subjects):
    saem = subjects.rename(columns=lambda name: name.replace("ETA", "PHI").replace("ETC", "PHC"))
    with pytest.raises(DataError, match=r"PHI\(1\), PHI\(2\), PHC\(1,1\), .* after SAEM"):
        identify_subjects(saem)


def test_pharmacokinetic_models_state_their_omitted_outputs(models):
    for name in ("pharmacokinetics.toml", "pharmacokinetics_subjects.toml"):
        assert "V3/F and Q/F" in (models / name).read_text(encoding="utf-8")
    complete = FeasibleSet(
        [*OUTPUTS, "V3/F"],
        np.pad(OMEGA, (0, 1)),
        parameters=["CL", "V", "V3", "F"],
        assumptions={"independent": ["F", "V3"]},
    )
    assert complete.bounds("F").upper == pytest.approx(0, abs=1e-8)
