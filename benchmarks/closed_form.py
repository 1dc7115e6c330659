"""The speed of `popnoise.estimate` beside its alternatives. Needs `pip install noise-decomp`."""

import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
from noise_decomp import noise_decomp
from scipy.stats import bootstrap

import popnoise
from popnoise.results import Floats


def seconds(work: Callable[[], object], repeats: int) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeats))


def statistics(first: Floats, second: Floats, axis: int) -> Floats:
    """The five quantities that `estimate` reports, vectorised over resamples."""
    u, v = (values / values.mean(axis, keepdims=True) - 1 for values in (first, second))
    divisor = first.shape[axis] - 1
    intrinsic, extrinsic = ((u - v) ** 2).sum(axis) / 2 / divisor, (u * v).sum(axis) / divisor
    total = intrinsic + extrinsic
    return np.array([intrinsic, extrinsic, total, extrinsic / total, extrinsic / intrinsic])


def bootstrapped(first: Floats, second: Floats) -> object:
    return bootstrap((first, second), statistics, paired=True, vectorized=True, rng=1)


def main() -> None:
    print("| simulated cells | alternative | its time | `estimate` | ratio |")
    print("|---|---|---|---|---|")
    for n, name, alternative, repeats in (
        (10_000_000, "`noise-decomp`, without intervals", noise_decomp, 3),
        (284, "`scipy.stats.bootstrap`, default settings", bootstrapped, 10),
    ):
        cells = popnoise.simulate(n, seed=1)
        theirs, ours = (
            seconds(partial(work, cells.first, cells.second), repeats)
            for work in (alternative, popnoise.estimate)
        )
        print(f"| {n:,} | {name} | {theirs:.3g} s | {ours:.3g} s | {theirs / ours:.1f}× |")


if __name__ == "__main__":
    main()
