"""Units, labels, rounding and reuse must not change a bound."""

import math
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from popnoise import (
    Constraint,
    FeasibleSet,
    InfeasibleError,
    MeasuredSet,
    ModelError,
    SolverError,
    identify_model,
)
from popnoise.identify.convex import conic, search

L = [[1, 1, 0], [0, 0, 1]]
COVARIANCE = pd.DataFrame([[1, -0.2], [-0.2, 0.5]], ["u", "v"], ["u", "v"])
SAME_LIMITS = {
    "log": lambda S, u: [cp.log(S[0, 0]) >= math.log(u / 2), S[0, 0] <= 2 * u],
    "exp": lambda S, u: [cp.exp(S[0, 0] / u) <= math.e**2, cp.exp(-S[0, 0] / u) <= math.e**-0.5],
    "roots": lambda S, u: [cp.sqrt(S[0, 0]) >= math.sqrt(u / 2), cp.square(S[0, 0]) <= 4 * u**2],
    "powers": lambda S, u: [cp.inv_pos(S[0, 0]) <= 2 / u, S[0, 0] ** 3 <= 8 * u**3],
    "norm": lambda S, u: [cp.norm(cp.hstack([S[0, 0] - 1.25 * u, 0.6 * u, 0.8 * u])) <= 1.25 * u],
    "log_det": lambda S, u: [cp.log_det(S[:1, :1]) >= math.log(u / 2), cp.abs(S[0, 0]) <= 2 * u],
    "infinite": lambda S, u: [cp.diag(S) <= [2 * u, np.inf], cp.diag(S) >= [u / 2, -np.inf]],
}


@pytest.mark.parametrize("unit", [1e-12, 1e-4, 1, 1e8, 1e14])
@pytest.mark.parametrize("form", SAME_LIMITS)
def test_a_constraint_means_the_same_in_any_units(form, unit):
    feasible = FeasibleSet([[1, 1]], [[unit]], assumptions=lambda S: SAME_LIMITS[form](S, unit))
    found = feasible.bounds("theta1")
    assert [found.lower / unit, found.upper / unit] == pytest.approx([0.5, 2], rel=1e-5)


@pytest.mark.parametrize("unit", [1e-10, 1e8])
@pytest.mark.parametrize("form", ["log", "roots", "norm", "infinite"])
def test_limits_far_from_what_the_outputs_suggest(form, unit):
    feasible = FeasibleSet([[1, 1]], [[1]], assumptions=lambda S: SAME_LIMITS[form](S, unit))
    found = feasible.bounds("theta1")
    assert [found.lower / unit, found.upper / unit] == pytest.approx([0.5, 2], rel=1e-5)


def test_a_bound_that_grows_like_a_logarithm_is_not_called_finite():
    feasible = FeasibleSet([[1, 1, 0]], [[1]], assumptions=lambda S: cp.log(S[0, 0]) >= S[2, 2])
    with pytest.raises(SolverError, match="too far out"):
        feasible.bounds("theta3")


@pytest.mark.parametrize("limit", [1e17, 1e20, 1e30])
def test_a_limit_beyond_the_solvers_reach_is_not_reported_nearer(limit):
    feasible = FeasibleSet([[1, 1, 0]], [[1]], assumptions={"variance": "theta1", "max": limit})
    with pytest.raises(SolverError, match="too far out"):
        feasible.bounds("theta1")


def test_a_witness_that_breaks_the_users_constraint_is_refused(monkeypatch):
    monkeypatch.setattr(conic, "ROOTS", 0)
    monkeypatch.setattr(conic, "NODES", 1)
    feasible = FeasibleSet([[1, 1]], [[1]], assumptions=lambda S: cp.log(S[0, 0]) >= -1.5)
    with pytest.raises(SolverError, match="breaks a cvxpy constraint"):
        feasible.bounds("theta1")


@pytest.mark.parametrize(
    "build",
    [
        lambda S: 0.5 <= S[0, 0] <= 2,
        lambda S: np.log(S[0, 0]) >= 0,
        lambda S: S[0, 0] <= cp.Variable(boolean=True),
    ],
)
def test_mistakes_in_a_constraint(paper, build):
    with pytest.raises(ModelError):
        paper.assume(build)


def test_infinite_limits(paper):
    assert paper.assume(variance="theta2", min=0.1, max=math.inf).bounds("theta2").upper == math.inf
    with pytest.raises(InfeasibleError):
        paper.assume(lambda S: S[0, 0] >= math.inf)


def test_a_reused_constraint_takes_its_new_value_and_earlier_sets_keep_theirs(paper):
    limit = cp.Parameter(value=0.25)
    constraint = Constraint(lambda S: S[1, 1] <= limit)
    earlier = paper.assume(constraint)
    limit.value = 0.04
    assert paper.assume(constraint).bounds("theta1").upper == pytest.approx(1.2**2)
    assert earlier.bounds("theta1").upper == pytest.approx(1.5**2)
    assert earlier.bounds("theta1").greatest.binding == (constraint,)


@pytest.mark.parametrize("third", [0.33, 0.3333, 0.333333, np.float32(1 / 3)])
def test_rank_does_not_hang_on_rounding(third):
    feasible = FeasibleSet([[1, 3], [third, 1]], [[9, 3], [3, 1]])
    assert feasible.structure.identifiable == ()
    assert "as 1/3" in repr(feasible)
    assert FeasibleSet([[1, 3, 0], [third, 1, 1]], np.eye(2)).structure.identifiable == ("theta3",)


def test_a_rank_within_rounding_is_refused_and_one_beyond_it_is_not():
    for rounded in ([[1, 1.41421], [0.707107, 1]], [[1, 2.303], [0.434, 1]]):
        with pytest.raises(ModelError, match="hangs on the rounding"):
            FeasibleSet(rounded, np.eye(2))
    for rounded in (np.float32([[0.3, 2.1], [0.1, 0.7]]), [[0.001, 0.003], [0.000333, 0.001]]):
        assert FeasibleSet(rounded, [[9, 3], [3, 1]]).structure.identifiable == ()
    assert len(FeasibleSet([[1, 1], [1, 1.000001]], np.eye(2)).structure.identifiable) == 2


def test_a_wide_gap_is_not_attained(paper, monkeypatch):
    monkeypatch.setattr(search._Search, "prove", lambda self: self.best + 0.01)
    found = paper.assume(variance="theta2", max=0.25).fuv_bounds("theta1")
    assert found.gap == pytest.approx(0.01)
    assert (found.least.attained, found.least.status) == (False, "unknown")


def test_solved_sets_and_results_pickle(paper, models):
    feasible = paper.assume(lambda S: cp.sqrt(S[0, 0]) >= 0.5, variance="theta2", max=0.25)
    results = [feasible.bounds("theta1"), feasible.fuv_bounds("theta1"), feasible]
    results.append(identify_model(models / "text_s5.toml", draws=200, seed=1))
    for result, copy in zip(results, pickle.loads(pickle.dumps(results)), strict=True):
        assert repr(copy) == repr(result)
    assert pickle.loads(pickle.dumps(feasible)).assume(variance="theta2", max=0.04).bounds(
        "theta1"
    ).upper == pytest.approx(1.44)


@pytest.mark.parametrize("form", ["frames", "xarray"])
@pytest.mark.parametrize("named_by", ["outputs", "L", "estimate"])
def test_draws_are_matched_by_label(form, named_by):
    draws = [scale * COVARIANCE.iloc[::-1, ::-1] for scale in np.linspace(0.9, 1.1, 39)]
    if form == "xarray":
        draws = xr.DataArray(np.array(draws), {"draw": range(39), "a": [*"vu"], "b": [*"vu"]})
    else:
        draws[5] = draws[5].iloc[::-1]
    measured = {
        "outputs": lambda: MeasuredSet.from_draws(L, draws, outputs=["u", "v"]),
        "L": lambda: MeasuredSet.from_draws(pd.DataFrame(L, ["u", "v"]), draws),
        "estimate": lambda: MeasuredSet(FeasibleSet(L, COVARIANCE).assume(), draws),
    }[named_by]()
    found = measured.bounds("theta3").upper
    assert [found.lower, found.value, found.upper] == pytest.approx([0.45, 0.5, 0.55])


def test_labels_that_do_not_fit_are_refused():
    for arguments in ({"outputs": ["u", "w"]}, {"output_means": pd.Series([1, 2], ["u", "w"])}):
        with pytest.raises(ModelError, match="labelled"):
            FeasibleSet(L, COVARIANCE, **arguments)
    assert FeasibleSet(L, COVARIANCE[["v", "u"]]).bounds("theta3").upper == pytest.approx(0.5)


def test_masked_cells_are_left_out():
    cells = np.random.default_rng(0).normal(size=(40, 2))
    cells[0, 1] = 1e6
    measured = MeasuredSet.from_cells(L, np.ma.masked_greater(cells, 99), resamples=39, seed=1)
    assert measured.estimate.structure.output_covariance == pytest.approx(np.cov(cells[1:].T))
