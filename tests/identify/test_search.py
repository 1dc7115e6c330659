"""The global search for the least FUV, on models that are hard for it, and its parts."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
from scipy import linalg, optimize, spatial

from popnoise import FeasibleSet
from popnoise.errors import SolverError
from popnoise.identify import fuv
from popnoise.identify.convex import search
from popnoise.identify.convex.enclose import enclosed
from popnoise.identify.convex.lift import Lifter
from popnoise.identify.convex.polytope import Polytope, around_ball
from popnoise.identify.convex.region import Region
from popnoise.identify.convex.share import Share

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "fuv.py"
HARD = {
    "three predictors": 1016,
    "three predictors and a ridge": 1296,
    "two predictors, from zero variance to infinite": 1343,
    "two predictors, nearly all explained": 1130,
    "best as the variance vanishes": 1102,
    "the same with three predictors": 1556,
    "a worse ridge that is found first": 1025,
    "a variance that nothing limits": 1413,
}


@pytest.fixture(scope="module")
def question():
    spec = importlib.util.spec_from_file_location("fuv_benchmark", BENCHMARK)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.random_question


def share_of(feasible, target, given):
    return fuv.ask(feasible.structure, target, given).share(feasible._space)


def least_by_local_searches(feasible, target, given, starts):
    """Over Σθ = F Fᵀ, with none of the package's algebra."""
    L, outputs = feasible.structure.L, feasible.structure.output_covariance
    null, rng = linalg.null_space(L), np.random.default_rng(0)
    base = np.pad(np.linalg.pinv(L) @ np.linalg.cholesky(outputs), [(0, 0), (0, null.shape[1])])
    rows, index = list(map(feasible.outputs.index, given)), feasible.parameters.index(target)

    def matrix(free):
        factor = base + null @ free.reshape(null.shape[1], -1)
        return factor @ factor.T

    def unexplained(free):
        S = matrix(free)
        links = L[rows] @ S[index]
        return 1 - links @ np.linalg.solve(outputs[np.ix_(rows, rows)], links) / S[index, index]

    def margins(free):
        S, found = matrix(free), []
        for assumption in feasible.assumptions:
            i, j = map(feasible.parameters.index, assumption.pair)
            spread, (low, high) = np.sqrt(S[i, i] * S[j, j]), assumption.limits
            unit = 1 if assumption.correlation else spread
            found += [S[i, j] / spread - low / unit, high / unit - S[i, j] / spread]
        return np.array(found)[np.isfinite(found)] + 1e-10

    options = {"constraints": {"type": "ineq", "fun": margins}, "method": "SLSQP", "tol": 1e-10}
    points = rng.normal(size=(starts, null.shape[1] * len(base)))
    results = [optimize.minimize(unexplained, point, **options) for point in points]
    return min((r.fun for r in results if margins(r.x).min() > -1e-9), default=1)


@pytest.mark.parametrize("seed", HARD.values(), ids=HARD)
def test_hard_models_close_their_gap(question, assert_feasible, seed):
    feasible, target, given = question(seed)
    least = feasible.fuv_bounds(target, given).least
    assert least.gap <= 1e-5
    assert_feasible(feasible, least.witness, 1e-6)
    reached = feasible.predictor(least.witness, target, given).fuv
    assert reached == pytest.approx(least.value, abs=1e-5)


@pytest.mark.parametrize("seed", [1102, 1556])
def test_gap_closes_under_rounding_perturbations(question, seed):
    """The target's variance vanishes at these bounds, so rounding changes the search path."""
    feasible, target, given = question(seed)
    covariance, rng = feasible.structure.output_covariance, np.random.default_rng(0)
    lower_bounds = []
    for _ in range(8):
        error = np.finfo(float).eps * rng.normal(size=covariance.shape)
        perturbed = FeasibleSet(
            feasible.structure.L,
            covariance * (1 + error + error.T),
            assumptions=feasible.assumptions,
        )
        least = perturbed.fuv_bounds(target, given).least
        assert least.gap <= 1e-5
        lower_bounds.append(least.value)
    assert np.ptp(lower_bounds) <= 1e-5


@pytest.mark.statistical
@pytest.mark.parametrize("seed", HARD.values(), ids=HARD)
def test_no_local_search_beats_the_bound(question, seed):
    feasible, target, given = question(seed)
    found = least_by_local_searches(feasible, target, given, starts=8)
    assert feasible.fuv_bounds(target, given).lower <= found + 1e-6 < 1


def test_a_spent_budget_leaves_a_safe_bound_and_says_so(question, monkeypatch):
    feasible, target, given = question(1016)
    tight = feasible.fuv_bounds(target, given).least
    monkeypatch.setattr(search, "MOST_WORK", 60)
    rough = feasible.fuv_bounds(target, given).least
    assert rough.value <= tight.value <= rough.value + rough.gap
    assert rough.status == "unknown"


def test_the_watched_gap_shrinks_and_the_search_repeats(question):
    runs = [], []
    for gaps in runs:
        search.greatest_share(share_of(*question(1016)), fuv.GAP, gaps.append)
    assert runs[0] == runs[1] == sorted(runs[0], reverse=True)
    assert runs[0][-1] < 1e-4 < runs[0][0]


def test_plain_cuts_suffice_when_every_lift_fails(question, monkeypatch):
    feasible, target, given = question(1061)
    expected = feasible.fuv_bounds(target, given).lower

    def fail(*_):
        raise SolverError("no lift")

    monkeypatch.setattr(Lifter, "_squares", fail)
    assert feasible.fuv_bounds(target, given).lower == pytest.approx(expected, abs=1e-5)


def test_a_chart_need_not_start_with_one(question):
    share = share_of(*question(1025))
    mixing = np.linalg.qr(np.random.default_rng(0).normal(size=(len(share.variance),) * 2))[0]
    region = Region(share.region.blocks, share.region.chart @ mixing)
    mixed = Share(region, share.variance @ mixing, share.links @ mixing)
    ceilings = [search.greatest_share(each, fuv.GAP)[0] for each in (share, mixed)]
    assert ceilings[0] == pytest.approx(ceilings[1], abs=fuv.GAP)


@pytest.mark.parametrize("flattest", [1, 30, 1000])
def test_a_lift_keeps_a_limit_however_steep_its_band(question, flattest):
    share = share_of(*question(1102))
    ceiling, _, attained = search.greatest_share(share, fuv.GAP)
    lift = Lifter(share).band(flattest, np.inf)
    limit = max(lift.ceiling(np.array([sign]), 1e-7)[0] for sign in (1, -1))
    assert limit**2 == pytest.approx(ceiling, abs=1e-6)
    assert not attained


def test_a_target_that_no_predictor_can_explain():
    feasible = FeasibleSet([[1, 0, 0], [0, 1, 1]], np.eye(2))
    bounds = feasible.assume(covariance=["theta1", "theta2"], equals=0).fuv_bounds("theta2", "y1")
    assert (bounds.lower, bounds.upper) == (1, 1)


def test_only_a_bounded_set_is_enclosed():
    point, directions = np.array([1, 1e-3]), np.eye(2)[1:]
    positive, capped = np.array([0.0, 1])[:, None, None], np.array([1e4, -1])[:, None, None]
    assert enclosed([positive], point, directions) is None
    assert 1e3 < enclosed([positive, capped], point, directions).chart[0, 1] < 9e3


def ball_cut_by(normals):
    count = normals.shape[1]
    polytope = Polytope.simplex(np.c_[np.ones(count + 1), around_ball(count)], positive=1)
    for normal in normals:
        polytope = polytope.cut(np.r_[-1, normal / np.linalg.norm(normal)])
    return polytope.corners[:, 1:] / polytope.corners[:, :1]


@pytest.mark.parametrize("count", [2, 3, 4])
def test_corners_agree_with_qhull(count):
    normals = np.random.default_rng(count).normal(size=(200, count))
    normals = np.vstack([normals, -np.eye(count), np.ones(count)])  # with the simplex's own sides
    units = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    halfspaces = np.c_[units, -np.ones(len(units))]
    expected = spatial.HalfspaceIntersection(halfspaces, np.zeros(count)).intersections
    distances = spatial.distance.cdist(ball_cut_by(normals), expected)
    assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < 1e-7


def test_repeated_cuts_add_no_corners():
    normals = np.random.default_rng(0).normal(size=(20, 4))
    assert len(ball_cut_by(np.tile(normals, (5, 1)))) == len(ball_cut_by(normals))
