"""Structure, model files and bad input."""

import math

import cvxpy as cp
import numpy as np
import pytest

from popnoise import FeasibleSet, InfeasibleError, ModelError, OptionError, SolverError
from popnoise.identify.convex.blocks import Program

L = [[1, 1, 0], [0, 0, 1]]
COVARIANCE = [[1, -0.2], [-0.2, 0.5]]
HEAD = 'L = [[1, 1, 0], [0, 0, 1]]\nparameters = ["a", "b", "c"]\n'
MODEL = HEAD + "output_covariance = [[1], [-0.2, 0.5]]\n"


def test_what_is_identifiable():
    structure = FeasibleSet(L, COVARIANCE, output_means=[3, 4]).structure
    assert structure.identifiable == ("theta3",)
    assert structure.combinations == [{"theta3": 1}, {"theta1": 1, "theta2": 1}]
    assert structure.covariance({"theta1": 2, "theta2": 2}, "theta3") == pytest.approx(-0.4)
    assert structure.covariance("theta1", "theta3") is None
    assert (structure.mean("theta3"), structure.mean("theta1")) == (pytest.approx(4), None)
    assert L @ (structure.means.point + structure.means.directions @ [7]) == pytest.approx([3, 4])


def test_a_fully_identifiable_model():
    square, truth = np.array([[1, 1], [1, -1]]), np.array([[2, 0.5], [0.5, 1]])
    feasible = FeasibleSet(square, square @ truth @ square.T)
    assert feasible.sample(2) == pytest.approx(np.array([truth, truth]))
    fuv = feasible.fuv_bounds("theta1", ["theta2"])
    assert (fuv.lower, fuv.upper) == pytest.approx((0.875, 0.875))


def test_a_redundant_output_changes_nothing():
    mix = np.array([[1, 0], [0, 1], [1, 1]])
    feasible = FeasibleSet(mix @ L, mix @ COVARIANCE @ mix.T).assume(variance="theta2", max=0.25)
    assert feasible.fuv_bounds("theta1", feasible.outputs).upper == pytest.approx(0.25, abs=1e-5)


def test_a_constant_output_fixes_its_covariances():
    feasible = FeasibleSet(L, [[1, 0], [0, 0]])
    assert feasible.structure.covariance("theta1", "theta3") == 0
    assert feasible.bounds("theta1", "theta3").upper == 0
    assert feasible.bounds("theta1").upper == math.inf
    assert feasible.fuv_bounds("theta1", ["y2"]).lower == 1


@pytest.mark.parametrize(
    "spread",
    [
        "output_covariance = [[4], [1, 1]]",
        "output_sd = [2, 1]\noutput_correlation = [[1], [0.5, 1]]",
        "output_sd = [2, 1]\noutput_correlation = [[1, 0.5], [0.5, 1]]",
    ],
)
def test_ways_to_type_the_covariance(tmp_path, spread):
    (path := tmp_path / "model.toml").write_text(HEAD + spread, encoding="utf-8")
    assert FeasibleSet.from_toml(path).structure.output_covariance.tolist() == [[4, 1], [1, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD, "has neither"),
        ("L = [", "not valid TOML"),
        ("outputs = []", "has no L"),
        (MODEL + "ouputs = []", "'ouputs'.*Did you mean 'outputs'"),
        (MODEL + 'outputs = ["y"]', "2 rows, but outputs lists 1"),
        (MODEL + 'outputs = ["y", "y"]', "more than once"),
        (MODEL + 'outputs = ["a", "c"]', "'a' names both"),
        (MODEL + '[assume]\nvariance = "a"', r"\[\[assume\]\] heading"),
        (MODEL + '[[assume]]\nvariance = "a"\nmaks = 1', "'maks'.*'max'"),
        (MODEL + '[[assume]]\nvariance = "z"\nmax = 1', "no parameter or output 'z'"),
        (MODEL + '[[assume]]\nvariance = "a"', "needs min, max"),
        (MODEL + '[[assume]]\nvariance = "a"\nmax = "1"', "finite number"),
        (MODEL + '[[assume]]\ncovariance = "a"\nmax = 1', "two parameter names"),
        (MODEL + '[[assume]]\ncorrelation = ["a", "b"]\nmax = 2', "between -1 and 1"),
        (MODEL + '[[assume]]\ncorrelation = ["a", "b"]\nmin = 0.2', "not convex"),
        (MODEL + '[[assume]]\ncorrelation = ["a", "b"]\nmin = 0.2\nmax = -0.2', "above its max"),
        (MODEL + '[[assume]]\nvariance = "a"\nmax = -1', r"this assumption: var\(a\) ≤ -1"),
    ],
)
def test_bad_files(tmp_path, text, message):
    (path := tmp_path / "model.toml").write_text(text, encoding="utf-8")
    with pytest.raises(ModelError, match=message):
        FeasibleSet.from_toml(path)


@pytest.mark.parametrize(
    ("matrix", "covariance", "message"),
    [
        (L, np.eye(3), "must be 2 × 2, not 3 × 3"),
        ([[1, 1], [1]], COVARIANCE, "equal length"),
        (L, [[1, np.nan], [0, 1]], "finite"),
        (L, [[1, 0.2], [0.3, 1]], "not symmetric.*0.2.*0.3"),
        (L, [[1, 2], [2, 1]], "correlation of y1 and y2 would be 2"),
        (L, [[1, 0], [0, -1]], "variance of y2 is -1"),
        (np.eye(3), [[1], [0.9, 1], [0.9, -0.9, 1]], "y2 and y3 is -0.9.*0.62 to 1"),
        ([[1, 1], [2, 2]], np.eye(2), "outside the range of L"),
        (np.ones((1, 500)), [[1]], "limits are"),
    ],
)
def test_bad_matrices(matrix, covariance, message):
    with pytest.raises(ModelError, match=message):
        FeasibleSet(matrix, covariance)


def test_bad_questions(paper):
    with pytest.raises(ModelError, match="theta2 is not identifiable"):
        paper.fuv_bounds("theta1", ["theta2"])
    with pytest.raises(ModelError, match="can only be zero"):
        paper.assume(variance="theta1", equals=0).fuv_bounds("theta1")
    with pytest.raises(ModelError, match="not convex"):
        paper.assume(lambda S: cp.square(S[0, 1]) >= 1)
    with pytest.raises(ModelError, match="Pass a feasible one"):
        paper.predictor(np.eye(3), "theta1")
    with pytest.raises(InfeasibleError, match=r"max_variance=0\.1 is too low"):
        paper.sample(10, max_variance=0.1)
    with pytest.raises(OptionError, match="number of draws"):
        paper.sample(10**10, max_variance=5)


def test_the_smallest_conflict_is_named(paper):
    """Dropping assumptions in order would leave the three last, which conflict too."""
    with pytest.raises(InfeasibleError) as raised:
        paper.assume(
            {"variance": "theta1", "max": 0.1},
            {"variance": "theta1", "min": 0.6},
            {"variance": "theta2", "min": 0.6},
            {"covariance": ["theta1", "theta2"], "min": 0},
        )
    assert "together: var(theta1) ≤ 0.1; var(theta1) ≥ 0.6. " in str(raised.value)


def test_a_failed_solve_is_an_error(paper, monkeypatch):
    feasible, solve = paper.assume(variance="theta2", max=0.25), Program.maximise
    monkeypatch.setattr(Program, "maximise", lambda *args: [x * 0.5 for x in solve(*args)])
    with pytest.raises(SolverError, match="solver failed"):
        feasible.bounds("theta1")
