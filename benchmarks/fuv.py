"""The search for the least FUV on 200 random models: python benchmarks/fuv.py [first seed]"""

import itertools
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

from popnoise import FeasibleSet
from popnoise.results import Floats

MODELS = 200
NARROW = 0.002  # a correlation limit that all but says "uncorrelated"


def true_covariance(rng: np.random.Generator, p: int, zeros: list[tuple[int, int]]) -> Floats:
    """A covariance with the given zeros. One in four is nearly singular."""
    factor = rng.normal(size=(p, p + 1))
    if rng.random() < 0.25:
        factor[:, p - 1 :] *= 10 ** rng.uniform(-3, -1)
    for j in range(p):
        if earlier := [first for first, second in zeros if second == j]:
            factor[j] -= np.linalg.lstsq(factor[earlier].T, factor[j])[0] @ factor[earlier]
    return factor @ factor.T


def random_question(seed: int) -> tuple[FeasibleSet, str, list[str]]:
    """A model whose assumptions hold for some covariance, a hidden target, and its predictors."""
    rng = np.random.default_rng(seed)
    p = int(rng.integers(3, 9))
    outputs = max(2, p - rng.choice([1, 1, 2, 3]))
    while True:
        L = rng.choice([-1.0, 0, 1], size=(outputs, p), p=[0.2, 0.5, 0.3])
        hidden = np.flatnonzero(np.diag(np.linalg.pinv(L) @ L) < 0.99)
        if np.linalg.matrix_rank(L) == outputs and L.any(axis=0).all():
            break
    target, names = rng.choice(hidden), [f"theta{i + 1}" for i in range(p)]

    # Assumptions about the target are the likeliest to move its FUV.
    pairs = list(itertools.combinations(range(p), 2))
    odds = np.array([p if target in pair else 1 for pair in pairs])
    count = min(rng.integers(2, 6), p - 1)
    chosen = [pairs[i] for i in rng.choice(len(pairs), count, replace=False, p=odds / odds.sum())]
    zeros = [pair for pair in chosen if rng.random() < 0.2]
    truth = true_covariance(rng, p, zeros)
    spread = np.sqrt(np.diag(truth))

    assumptions: list[dict[str, object]] = []
    for i, j in chosen:
        if (i, j) in zeros and rng.random() < 0.7:
            assumptions.append({"covariance": [names[i], names[j]], "equals": 0})
            continue
        correlation = truth[i, j] / (spread[i] * spread[j])
        below, above = np.where(rng.random(2) < 0.5, NARROW, rng.uniform(0, 0.3, 2))
        low, high = max(min(correlation, 0) - below, -1), min(max(correlation, 0) + above, 1)
        assumptions.append({"correlation": [names[i], names[j]], "min": low, "max": high})
    capped = rng.choice([0, 0.3, 0.5, 1])
    for name, variance in zip(names, np.diag(truth), strict=True):
        if rng.random() < capped:
            assumptions.append({"variance": name, "max": variance * rng.uniform(1.02, 2)})
        if rng.random() < (0.5 if name == names[target] else 0.2):
            assumptions.append({"variance": name, "min": variance * rng.uniform(0.3, 0.98)})

    feasible = FeasibleSet(L, L @ truth @ L.T, assumptions=assumptions)
    given = rng.choice(outputs, min(rng.integers(1, 4), outputs), replace=False)
    return feasible, names[target], [feasible.outputs[i] for i in sorted(given)]


def measure(seed: int) -> tuple[float, float]:
    """The proven gap, and the CPU seconds that it took."""
    feasible, target, given = random_question(seed)
    start = time.process_time()
    return feasible.fuv_bounds(target, given).gap, time.process_time() - start


def table(gaps: Floats, seconds: Floats) -> str:
    slowest = np.sort(seconds)[-(len(seconds) // 20) :]
    times = np.median(seconds), np.quantile(seconds, 0.95), slowest.mean(), seconds.max()
    cells = [f"{np.mean(gaps <= gap):.1%}" for gap in (1e-3, 1e-5)] + [f"{t:.3f}" for t in times]
    return (
        "| gap within 1e-3 | within 1e-5 | CPU seconds: median | 95th percentile "
        "| mean of the slowest twentieth | slowest |\n|--:|--:|--:|--:|--:|--:|\n"
        f"| {' | '.join(cells)} |"
    )


if __name__ == "__main__":
    first = int(sys.argv[1]) if sys.argv[1:] else 0
    # CPU time is measured, and idle BLAS threads spin.
    with threadpool_limits(1):
        print(table(*np.transpose([measure(seed) for seed in range(first, first + MODELS)])))
