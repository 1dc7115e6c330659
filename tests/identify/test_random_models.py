"""Seeded random models against a brute-force search over factors of the covariance."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize

from popnoise import FeasibleSet


def random_model(seed, singular=False):
    """A model and a true covariance within it. Some L have a redundant row."""
    rng = np.random.default_rng(seed)
    p = rng.integers(3, 5)
    L = rng.normal(size=(rng.integers(2, p), p)).round(1)
    if singular:
        L = np.vstack([L, L[0] - L[1]])
    factor = rng.normal(size=(p, 1 if singular and seed % 3 == 0 else p + 2))
    truth, names = factor @ factor.T, [f"theta{i + 1}" for i in range(p)]
    strength = min(abs(truth[0, 1]) / np.sqrt(truth[0, 0] * truth[1, 1]) + 0.1, 1)
    assumptions = [
        {"variance": names[0], "min": 0.8 * truth[0, 0]},
        {"variance": names[1], "max": 1.1 * truth[1, 1]},
        {"correlation": names[:2], "min": -strength, "max": strength},
        *({"variance": name, "max": 1.2 * truth[i, i]} for i, name in enumerate(names) if i > 1),
    ]
    if seed % 2:
        assumptions.append({"covariance": names[1:3], "equals": truth[1, 2]})
    return FeasibleSet(L, L @ truth @ L.T, assumptions=assumptions), truth


def fuv_of(feasible, matrix, count):
    L = feasible.structure.L[:count]
    links = L @ matrix[0]
    return 1 - links @ np.linalg.pinv(L @ matrix @ L.T, 1e-10) @ links / matrix[0, 0]


def brute_force(feasible, objective, starts=12):
    """The least value that local searches over Σθ = F Fᵀ find."""
    L, rng = feasible.structure.L, np.random.default_rng(0)
    null = linalg.null_space(L)
    seen = np.linalg.pinv(L) @ np.linalg.cholesky(feasible.structure.output_covariance)
    base = np.pad(seen, [(0, 0), (0, null.shape[1])])

    def matrix(free):
        factor = base + null @ free.reshape(null.shape[1], -1)
        return factor @ factor.T

    def margins(free):
        S, found = matrix(free), []
        for assumption in feasible.assumptions:
            i, j = map(feasible.parameters.index, assumption.pair)
            value = S[i, j] / (np.sqrt(S[i, i] * S[j, j]) if assumption.correlation else 1)
            found += [value - assumption.limits[0], assumption.limits[1] - value]
        return np.array(found)[np.isfinite(found)] + 1e-9

    results = [
        optimize.minimize(
            lambda free: objective(matrix(free)),
            rng.normal(size=null.shape[1] * len(base)),
            constraints={"type": "ineq", "fun": margins},
            method="SLSQP",
            tol=1e-10,
        )
        for _ in range(starts)
    ]
    return min(result.fun for result in results if margins(result.x).min() > -1e-7)


@pytest.mark.statistical
@pytest.mark.parametrize("seed", range(6))
def test_bounds_match_brute_force(seed):
    feasible, _ = random_model(seed)
    for count in (1, 2):
        fuv = feasible.fuv_bounds("theta1", feasible.outputs[:count])
        least = brute_force(feasible, lambda S, n=count: fuv_of(feasible, S, n))
        greatest = -brute_force(feasible, lambda S, n=count: -fuv_of(feasible, S, n), starts=4)
        assert (fuv.lower, fuv.upper) == pytest.approx((least, greatest), abs=1e-4)
    correlation = feasible.correlation_bounds("theta2", "theta3")
    for sign, end in ((1, correlation.lower), (-1, correlation.upper)):
        found = brute_force(feasible, lambda S, s=sign: s * S[1, 2] / np.sqrt(S[1, 1] * S[2, 2]))
        assert end == pytest.approx(sign * found, abs=1e-4)
    least = brute_force(feasible, lambda S: S[0, 2], starts=4)
    assert feasible.bounds("theta1", "theta3").lower == pytest.approx(least, abs=1e-4)


@given(seed=st.integers(0, 10_000), singular=st.booleans())
def test_bounds_hold_the_truth_and_witnesses_reach_them(assert_feasible, seed, singular):
    feasible, truth = random_model(seed, singular)
    entry, fuv = feasible.bounds("theta1", "theta2"), feasible.fuv_bounds("theta1", ["y1"])
    assert entry.lower - 1e-6 <= truth[0, 1] <= entry.upper + 1e-6
    assert fuv.lower - 1e-6 <= fuv_of(feasible, truth, 1) <= fuv.upper + 1e-6
    for end in (fuv.least, fuv.greatest):
        assert_feasible(feasible, end.witness, 1e-6)
        assert fuv_of(feasible, end.witness, 1) == pytest.approx(end.value, abs=1e-5)


@given(seed=st.integers(0, 10_000), powers=st.lists(st.integers(-4, 4), min_size=3, max_size=3))
def test_units_of_the_outputs_change_nothing(seed, powers):
    feasible, _ = random_model(seed)
    units = 10.0 ** np.array(powers[: len(feasible.outputs)])
    rescaled = feasible.replace(
        L=units[:, None] * feasible.structure.L,
        output_covariance=np.outer(units, units) * feasible.structure.output_covariance,
    )
    before, after = (each.bounds("theta1", "theta3") for each in (feasible, rescaled))
    assert (after.lower, after.upper) == pytest.approx((before.lower, before.upper), abs=1e-5)
