"""Bounds against values worked out by hand, and against the reference search."""

import math

import cvxpy as cp
import numpy as np
import pytest

from popnoise import Assumption, Constraint, FeasibleSet

S12 = Assumption(covariance=["theta1", "theta2"], equals=0)
S23 = Assumption(covariance=["theta2", "theta3"], equals=0)
S11 = Assumption(variance="theta1", min=0.5)
S22 = Assumption(variance="theta2", max=0.25)
WEAK = {"correlation": ["theta1", "theta2"], "min": -0.3, "max": 0.3}


def ends(bounds):
    return bounds.lower, bounds.upper


def test_unbounded_entries_are_infinite(paper):
    assert ends(paper.bounds("theta1")) == (0, math.inf)
    assert ends(paper.bounds("theta1", "theta3")) == (-math.inf, math.inf)
    assert ends(paper.bounds("theta1", "theta2")) == pytest.approx((-math.inf, 0.25))
    assert ends(paper.bounds("theta3")) == pytest.approx((0.5, 0.5), abs=1e-12)


def test_linear_functions(paper):
    # s11 - s22 = 2 cov(theta1, y1) - 1 has no improving ray either.
    assert ends(paper.linear_bounds(np.diag([1, -1, 0]))) == (-math.inf, math.inf)
    assert paper.linear_bounds(np.eye(3)).lower == pytest.approx(1)
    assert ends(paper.bounds({"theta1": 1, "theta2": 1}, "y2")) == pytest.approx((-0.2, -0.2))


def test_a_limit_on_one_variance_gives_inequality_4(paper):
    bounds = paper.assume(S22).bounds("theta1")
    assert ends(bounds) == pytest.approx(((1 - 0.5) ** 2, (1 + 0.5) ** 2))
    assert bounds.greatest.binding == (S22,)


@pytest.mark.parametrize(
    ("assumptions", "given", "expected"),
    [
        ([], ["theta3"], (0, 1)),
        ([S12, S11], ["theta3"], (0.228707, 1)),
        ([S12, S23], ["theta3"], (0, 0.92)),
        ([S12, S23, S11], ["theta3"], (0.84, 0.92)),
        ([S22], ["theta3"], (0.475053, 1)),
        ([S22], ["y1", "y2"], (0, 0.25)),
        ([WEAK, {"variance": "theta1", "min": 0.6}], ["theta3"], (0.056509, 1)),
        # A ridge: the best share is the same from zero variance to infinite.
        ([{"correlation": ["theta1", "theta3"], "min": -0.1, "max": 0.3}], ["y2"], (0.91, 1)),
        # theta1 is then orthogonal to y2, whose correlation with y1 is -0.2/√0.5.
        ([{"covariance": ["theta1", "theta3"], "equals": 0}], ["y1"], (0.08, 1)),
    ],
)
def test_fuv_bounds(paper, assert_feasible, assumptions, given, expected):
    feasible = paper.assume(*assumptions)
    fuv = feasible.fuv_bounds("theta1", given)
    assert ends(fuv) == pytest.approx(expected, abs=1e-5)
    assert fuv.gap <= 1e-5
    for end in (fuv.least, fuv.greatest):
        assert_feasible(feasible, end.witness)
        predictor = feasible.predictor(end.witness, "theta1", given)
        assert predictor.fuv == pytest.approx(end.value, abs=1e-5)


def test_binding_assumptions(paper):
    fuv = paper.assume(S12, S23, S11).fuv_bounds("theta1", ["theta3"])
    assert set(fuv.least.binding) == {S23, S11}
    assert set(fuv.greatest.binding) == {S12, S23}
    assert paper.assume(S22).fuv_bounds("theta1").greatest.binding == ()


def test_bounds_approached_as_the_variance_grows(paper, assert_feasible):
    feasible = paper.assume(covariance=["theta1", "theta3"], equals=0.3)
    fuv = feasible.fuv_bounds("theta1")
    assert (fuv.upper, fuv.greatest.attained, fuv.least.attained) == (1, False, True)
    assert fuv.gap <= 1e-5
    assert_feasible(feasible, fuv.upper_witness)
    assert "approached" in repr(fuv)


def test_bounds_approached_as_the_variance_vanishes(paper, assert_feasible):
    feasible = paper.assume(S12, covariance=["theta1", "theta3"], min=0)
    fuv = feasible.fuv_bounds("theta1")
    assert fuv.lower == pytest.approx(0.08, abs=1e-5)
    assert fuv.gap <= 1e-5
    assert not fuv.least.attained
    assert_feasible(feasible, fuv.lower_witness)
    assert not paper.assume(S12).fuv_bounds("theta1", ["y1"]).greatest.attained


def test_an_entry_bound_that_is_only_approached():
    feasible = FeasibleSet([[1, 0, 0]], [[1]]).assume(covariance=["theta2", "theta3"], equals=1)
    least = feasible.bounds("theta2").least
    assert (least.value, least.attained) == (0, False)
    assert feasible.bounds("theta1", "theta2").upper == math.inf


@pytest.mark.parametrize(
    ("assumptions", "s11"),
    [
        ([{"variance": "theta2", "equals": 0}], 1),
        ([{"variance": "theta2", "max": 0}], 1),
        ([{"covariance": ["theta1", "theta2"], "min": 0.25}], 0.25),
        ([S22, {"variance": "theta1", "max": 0.25}], 0.25),
    ],
)
def test_sets_with_no_interior(paper, assert_feasible, assumptions, s11):
    feasible = paper.assume(*assumptions)
    assert ends(feasible.bounds("theta1")) == pytest.approx((s11, s11))
    assert ends(feasible.fuv_bounds("theta1")) == pytest.approx((0.92, 0.92))
    assert_feasible(feasible, feasible.sample(5))


@pytest.mark.parametrize("limit", [1e-10, 1e12])
def test_limits_far_from_the_data_stay_finite(paper, limit):
    bounds = paper.assume(variance="theta2", max=limit).bounds("theta2", "theta3")
    assert bounds.upper == pytest.approx(math.sqrt(limit / 2), rel=1e-5)


def test_outputs_whose_scales_differ_by_a_million():
    feasible = FeasibleSet([[1, 1, 0], [0, 0, 1]], [[1e-6, -0.2], [-0.2, 0.5e6]])
    fuv = feasible.assume(variance="theta2", max=0.25e-6).fuv_bounds("theta1", ["theta3"])
    assert fuv.lower == pytest.approx(0.475053, abs=1e-5)
    chained = FeasibleSet([[1, 1, 0], [0, 1, 1]], np.diag([1, 1e12]))
    assert ends(chained.bounds("theta3")) == (0, math.inf)
    assert chained.bounds("theta1", "theta2").upper == pytest.approx(0.25)
    assert chained.fuv_bounds("theta3", ["y2"]).upper == 1
    # At worst theta2 has half of y2's SD, so theta3 is 30° from y2.
    limited = chained.assume(variance="theta2", max=0.25e12).fuv_bounds("theta3", ["y2"])
    assert limited.upper == pytest.approx(0.25, abs=1e-5)


def test_a_small_parameter_seen_only_in_large_outputs():
    L, truth = np.array([[1, 1, 0, 1], [0, 1, 1, 2]]), np.diag([1, 1e10, 1, 1])
    bounds = (
        FeasibleSet(L, L @ truth @ L.T)
        .assume(variance="theta4", max=1)
        .bounds({"theta1": 1, "theta3": -1})
    )
    # y1 - y2 = theta1 - theta3 - theta4 has variance 3.
    assert ends(bounds) == pytest.approx(((3**0.5 - 1) ** 2, (3**0.5 + 1) ** 2), rel=1e-4)


def test_correlation_away_from_zero_is_linear_once_variances_are_fixed(paper):
    fixed = paper.assume(variance="theta1", equals=2)
    fuv = fixed.assume(correlation=["theta1", "theta3"], min=0.5, max=0.6).fuv_bounds("theta1")
    assert ends(fuv) == pytest.approx((0.64, 0.75), abs=1e-5)


@pytest.mark.parametrize(
    "build",
    [
        lambda S: cp.trace(S) <= 3,
        lambda S: [S << 2 * np.eye(3), S[0, 1] == -0.1],
        lambda S: cp.norm(S, "fro") <= 1,
        lambda S: [cp.log(S[0, 0]) + cp.log(S[1, 1]) >= -1, cp.lambda_max(S) <= 2],
    ],
)
def test_cvxpy_constraints_agree_with_a_direct_solve(paper, build):
    S, L = cp.Variable((3, 3), PSD=True), paper.structure.L
    built = build(S)
    constraints = [*(built if isinstance(built, list) else [built])]
    constraints.append(paper.structure.output_covariance == L @ S @ L.T)
    direct = cp.Problem(cp.Maximize(S[0, 2]), constraints).solve(cp.CLARABEL)
    bounds = paper.assume(Constraint(build, label="mine")).bounds("theta1", "theta3")
    assert bounds.upper == pytest.approx(direct, abs=1e-6)
    assert list(map(str, bounds.greatest.binding)) == ["mine"]


def test_predictor_is_the_regression(paper):
    truth = np.array([[0.5, 0.1, 0.1], [0.1, 0.3, -0.3], [0.1, -0.3, 0.5]])
    predictor = paper.predictor(truth, "theta1", ["y1", "y2"])
    links = paper.structure.L @ truth[0]
    slopes = np.linalg.solve(paper.structure.output_covariance, links)
    assert predictor.coefficients == pytest.approx({"y1": slopes[0], "y2": slopes[1]})
    assert predictor.residual_variance == pytest.approx(0.5 - slopes @ links)


def test_sweep_replaces_the_assumption_and_marks_infeasible_steps(paper):
    sweep = paper.assume(S22, variance="theta1", max=0.5).sweep(
        "theta1", variance="theta2", max=[0.01, 0.25, 1]
    )
    table = sweep.to_frame()
    assert table.feasible.tolist() == [False, True, True]
    assert table.lower[1] > table.lower[2]
    assert "infeasible" in repr(sweep)
