"""Identifiability against the obvious methods, side by side: python benchmarks/identify.py

With the argument "coverage", it measures how often intervals from cells hold the true bounds.
"""

import itertools
import sys
import time
from collections.abc import Callable

import cvxpy as cp
import numpy as np
from scipy import linalg, signal
from threadpoolctl import threadpool_limits

from popnoise import FeasibleSet, MeasuredSet
from popnoise.identify.estimated.quantile_intervals import interval
from popnoise.results import Floats

CAP = 5.0
PAPER = np.array([[1.0, 1, 0], [0, 0, 1]]), np.array([[1, -0.2], [-0.2, 0.5]])


def summed_in_pairs(p: int) -> tuple[Floats, Floats]:
    return np.kron(np.eye(p // 2), [1, 1]), 0.8 * np.eye(p // 2) + 0.2


def dense(p: int) -> tuple[Floats, Floats]:
    L = np.random.default_rng(p).normal(size=(p // 2, p))
    return L, L @ L.T


def timed[T](job: Callable[[], T]) -> tuple[T, float]:
    start = time.process_time()
    return job(), time.process_time() - start


def rejection(L: Floats, covariance: Floats, count: int) -> Floats:
    """Text S5's method on its own example, from the tightest box around the capped set."""
    rng, ((v1, c), (_, v2)) = np.random.default_rng(1), covariance
    s11, s22 = rng.uniform(0, CAP, (2, count))
    s13 = rng.uniform(-np.sqrt(CAP * v2), np.sqrt(CAP * v2) + c, count)
    s12, s23 = (v1 - s11 - s22) / 2, c - s13
    entries = [s11, s12, s13, s12, s22, s23, s13, s23, np.full(count, v2)]
    candidates = np.stack(entries, axis=1).reshape(-1, 3, 3)
    return candidates[np.linalg.eigvalsh(candidates)[:, 0] >= 0]


def hit_and_run(L: Floats, start: Floats, steps: int, chains: int) -> Floats:
    """Plain hit-and-run with exact chords, vectorised over chains. Axes: step, chain, p, p."""
    p, rng = L.shape[1], np.random.default_rng(1)
    transposed = np.eye(p * p)[np.arange(p * p).reshape(p, p).T.ravel()]
    basis = linalg.null_space(np.vstack([np.kron(L, L), np.eye(p * p) - transposed])).T
    here, visited = start[:chains].copy(), np.empty((steps // 10, chains, p, p))
    for step in range(steps):
        move = (rng.standard_normal((chains, len(basis))) @ basis).reshape(-1, p, p)
        root = np.linalg.inv(np.linalg.cholesky(here))
        rates = np.c_[
            np.linalg.eigvalsh(-root @ move @ root.mT),
            move.diagonal(0, 1, 2) / (CAP - here.diagonal(0, 1, 2)),
        ]
        here += rng.uniform(1 / rates.min(axis=1), 1 / rates.max(axis=1))[:, None, None] * move
        visited[step // 10] = here
    return visited


def effective_size(walks: Floats) -> float:
    """The least over the entries, from autocorrelations summed until they first turn negative."""
    flat = walks.reshape(*walks.shape[:2], -1)
    flat = flat[..., flat.std(axis=(0, 1)) > 1e-9]
    flat = flat - flat.mean(axis=(0, 1))
    lagged = signal.fftconvolve(flat, flat[::-1], axes=0)[len(flat) - 1 :].mean(axis=1)
    correlations = lagged / lagged[0] * np.logical_and.accumulate(lagged > 0)
    return float(flat[..., 0].size / (2 * correlations.sum(axis=0) - 1).max())


def popnoise_rate(L: Floats, covariance: Floats, count: int) -> float:
    """Effective draws a second, with all set-up counted."""
    draws, seconds = timed(lambda: FeasibleSet(L, covariance).draw(count, seed=1, max_variance=CAP))
    if draws.chains is None:
        return count / seconds
    whole = draws.covariances[: count - count % draws.chains]
    return effective_size(whole.reshape(-1, draws.chains, *whole.shape[1:])) / seconds


def hit_and_run_rate(L: Floats, covariance: Floats) -> float:
    """Its chains start from uniform draws, so it is spared any warm-up."""
    start = FeasibleSet(L, covariance).sample(64, seed=2, max_variance=CAP)
    walks, seconds = timed(lambda: hit_and_run(L, start, steps=20_000, chains=32))
    return effective_size(walks) / seconds


def fresh_problems(L: Floats, covariance: Floats) -> Floats:
    p, values = L.shape[1], []
    for (i, j), sense in itertools.product(
        zip(*np.triu_indices(p), strict=True), (cp.Minimize, cp.Maximize)
    ):
        S = cp.Variable((p, p), PSD=True)
        fits = (L @ S @ L.T)[np.triu_indices(len(L))] == covariance[np.triu_indices(len(L))]
        values.append(cp.Problem(sense(S[i, j]), [fits, cp.diag(S) <= CAP]).solve(cp.CLARABEL))
    return np.reshape(values, (-1, 2))


def capped(L: Floats, covariance: Floats) -> FeasibleSet:
    caps = [{"variance": f"theta{i + 1}", "max": CAP} for i in range(L.shape[1])]
    return FeasibleSet(L, covariance, assumptions=caps)


def all_bounds(L: Floats, covariance: Floats) -> Floats:
    return np.array([(b.lower, b.upper) for b in capped(L, covariance).entry_bounds.values()])


def row(job: str, ours: float, method: str, theirs: float) -> None:
    print(f"| {job} | {ours:,.0f} | {method} | {theirs:,.0f} | {ours / theirs:.1f} |", flush=True)


def size_row(p: int) -> list[str]:
    """Parameters summed in pairs, with one limit that makes the least FUV hard to prove."""
    feasible = capped(*summed_in_pairs(p)).assume(variance="theta2", max=0.2)
    one, two = (timed(lambda g=g: feasible.fuv_bounds("theta1", g)) for g in (["y2"], ["y2", "y3"]))
    entries, draws = (
        timed(lambda: feasible.entry_bounds),
        timed(lambda: feasible.sample(1000, seed=1)),
    )
    seconds = [f"{job[1]:.1f}" for job in (entries, draws, one, two)]
    return [*seconds, f"{max(one[0].gap, two[0].gap):.0e}"]


def limited_bounds(covariances: Floats) -> Floats:
    """Text S5 under var(theta2) ≤ 1/4: the greatest var(theta1), and least FUV given theta3.

    As vectors, theta1 lies within 1/2 of y1, which gives both in closed form.
    """
    first, second = np.sqrt(covariances.diagonal(0, 1, 2)).T
    angle = np.arccos(np.abs(covariances[:, 0, 1]) / (first * second))
    turn = np.arcsin(np.minimum(0.5 / first, 1))
    return np.c_[(first + 0.5) ** 2, np.sin(np.maximum(angle - turn, 0)) ** 2]


def coverage(repeats: int = 1000) -> None:
    """Simulated cells. The closed forms stand in for the solver, and are checked against it."""
    (L, covariance), rng = PAPER, np.random.default_rng(1)
    truth, root = limited_bounds(covariance[None])[0], np.linalg.cholesky(covariance)
    shapes = {"normal": rng.standard_normal, "skewed": lambda size: rng.gamma(4, 0.5, size)}
    print("| outputs | cells | greatest var(theta1) | least FUV |\n|---|--:|--:|--:|")
    for (name, shape), count in itertools.product(shapes.items(), (20, 50, 500)):
        covered = []
        for seed in range(repeats):
            cells = shape((count, 2)) @ root.T
            found = MeasuredSet.from_cells(L, cells, seed=seed).measurement
            best, *others = limited_bounds(np.r_[[found.covariance], found.draws])
            ends = [
                interval(value, draws, 0.95, (0, np.inf), True)
                for value, draws in zip(best, np.transpose(others), strict=True)
            ]
            low, high = np.transpose([(end.lower, end.upper) for end in ends])
            covered.append((low <= truth) & (truth <= high))
        shares = " | ".join(f"{share:.1%}" for share in np.mean(covered, axis=0))
        print(f"| {name} | {count} | {shares} |", flush=True)
    limit = {"variance": "theta2", "max": 0.25}
    measured = MeasuredSet.from_cells(L, cells, assumptions=limit, seed=seed)
    solved = measured.bounds("theta1").upper, measured.fuv_bounds("theta1").lower
    np.testing.assert_allclose([(e.lower, e.upper) for e in solved], np.c_[low, high], atol=2e-4)


def main() -> None:
    fresh_problems(*PAPER), all_bounds(*PAPER)  # Both sides load their libraries first.
    print("| job | popnoise, per CPU second | alternative | per CPU second | ratio |")
    print("|---|--:|---|--:|--:|")
    kept, seconds = timed(lambda: rejection(*PAPER, 1_000_000))
    row(
        "effective draws, Text S5",
        popnoise_rate(*PAPER, len(kept)),
        "rejection",
        len(kept) / seconds,
    )
    for model in (summed_in_pairs, dense):
        name, matrices = model.__name__.replace("_", " "), model(10)
        ours = popnoise_rate(*matrices, 10_000)
        row(f"effective draws, p = 10 {name}", ours, "hit-and-run", hit_and_run_rate(*matrices))
        mine, our_seconds = timed(lambda m=matrices: all_bounds(*m))
        theirs, seconds = timed(lambda m=matrices: fresh_problems(*m))
        np.testing.assert_allclose(mine, theirs, atol=1e-4)
        row(
            f"entry bounds, p = 10 {name}",
            mine.size / our_seconds,
            "a fresh cvxpy problem each",
            mine.size / seconds,
        )

    print("\n| p | CPU seconds: all entry bounds | 1,000 draws | FUV given one | given two | gap |")
    print("|--:|--:|--:|--:|--:|--:|")
    for p in (10, 20):
        print(f"| {p} | {' | '.join(size_row(p))} |", flush=True)


if __name__ == "__main__":
    # CPU time is compared, and idle BLAS threads spin, so both sides get one thread.
    with threadpool_limits(1):
        coverage() if sys.argv[1:] == ["coverage"] else main()
