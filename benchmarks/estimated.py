"""The test of assumptions and the intervals, on simulated cells: python benchmarks/estimated.py

The solver would take a second for each table. So the bounds at each fitted draw come from closed
forms, which are checked against the solver on the first table of each row.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from popnoise import MeasuredSet, PopnoiseError
from popnoise.identify.estimated.quantile_intervals import interval
from popnoise.results import Floats

NAMES = ["CL", "V", "Q", "F"]
L = np.c_[np.eye(3), -np.ones(3)]
INDEPENDENT = {"independent": NAMES}
F_ALONE = [{"independent": ["F", name]} for name in NAMES[:3]]
TWO_SHAPES = ("normal", "gamma(4)")
SHAPES: dict[str, Callable[[np.random.Generator, Any], Floats]] = {
    "normal": lambda rng, size: rng.standard_normal(size),
    "gamma(4)": lambda rng, size: rng.gamma(4, 0.5, size) - 2,
    "exponential": lambda rng, size: rng.exponential(1, size) - 1,
}


@dataclass
class Case:
    name: str
    assumptions: Any
    variance_of_f: float = 0.04
    kind: str = "exact"
    sizes: tuple[int, ...] = (50, 500)
    shapes: tuple[str, ...] = field(default=tuple(SHAPES))
    cluster_count: int = 0

    @property
    def variances(self) -> Floats:
        return np.array([0.09, 0.06, 0.1, self.variance_of_f])

    def targets(self, covariances: Floats) -> Floats:
        """The greatest var(F) and var(CL). With independent parameters they are the only ones."""
        if self.assumptions is F_ALONE:
            return np.c_[1 / np.linalg.inv(covariances).sum(axis=(1, 2)), covariances[:, 0, 0]]
        shared = covariances[:, 1, 0] * (abs(covariances[:, 1, 0]) > 1e-12)
        return np.c_[shared, covariances[:, 0, 0] - shared]

    def simulate(self, shape: str, n: int, rng: np.random.Generator) -> dict[str, Any]:
        theta = SHAPES[shape](rng, (n, 4))
        cluster = None
        if self.cluster_count:
            cluster = np.arange(n) % self.cluster_count
            theta = (theta + SHAPES[shape](rng, (n, 4))[cluster]) / np.sqrt(2)
        cells = theta * np.sqrt(self.variances) @ L.T
        if self.kind == "exact":
            return {"cells": cells, "cluster": cluster}
        sds = rng.uniform(0.1, 0.35, (n, 3))
        if self.kind.startswith("imprecise"):
            sds[rng.random(n) < 0.1] = 50
        if self.kind == "log-normal errors":
            sds = 0.2 * rng.lognormal(0, 1.5, (n, 3))
        if self.kind == "value-dependent":
            sds = 0.15 * np.exp(cells)
        cells, errors = cells + sds * rng.standard_normal((n, 3)), sds[:, None] ** 2 * np.eye(3)
        if self.kind == "collapsed":  # only the sum of the first two outputs is determined
            sds = 10 ** rng.uniform(1, 5, n) * (rng.random(n) < 0.4)
            directions = np.outer(sds, [1, -1, 0])
            cells += directions * rng.standard_normal((n, 1))
            errors += directions[:, :, None] * directions[:, None]
        if not self.kind.endswith("shrunken"):
            return {"cells": cells, "errors": errors, "cluster": cluster}
        mean, omega = np.zeros(3), np.eye(3)
        for _ in range(300):  # a mixed-effects fit, by EM
            gain = omega @ np.linalg.inv(omega + errors)
            modes, conditional = mean + np.matvec(gain, cells - mean), omega - gain @ omega
            mean, omega = modes.mean(axis=0), np.cov(modes.T, ddof=0) + conditional.mean(axis=0)
        return {"cells": modes, "errors": conditional, "shrunken": True}


CASES = [
    Case("independent", INDEPENDENT, sizes=(50, 500, 20_000)),
    Case("independent, var(F) = 0", INDEPENDENT, 0),
    Case("independent, var(F) at its limit", [INDEPENDENT, {"variance": "F", "max": 0.04}]),
    Case("independent, var(F) at its floor", [INDEPENDENT, {"variance": "F", "min": 0.04}]),
    Case("only F independent", F_ALONE),
    Case("fitted one by one", INDEPENDENT, kind="separate", shapes=("normal", "gamma(4)")),
    Case("10% at a standard error of 50", INDEPENDENT, kind="imprecise", shapes=TWO_SHAPES),
    Case("log-normal errors", INDEPENDENT, kind="log-normal errors", shapes=TWO_SHAPES),
    Case("40% with two outputs confounded", INDEPENDENT, kind="collapsed", shapes=TWO_SHAPES),
    Case("errors grow with the value", INDEPENDENT, kind="value-dependent", shapes=("normal",)),
    Case("10% imprecise, 30 clusters", INDEPENDENT, 0.04, "imprecise", (600,), ("normal",), 30),
    Case("10% imprecise, shrunken", INDEPENDENT, 0.04, "imprecise shrunken", (200,), ("normal",)),
    Case("shrunken", INDEPENDENT, kind="shrunken", sizes=(100, 500), shapes=("normal", "gamma(4)")),
    Case("8 clusters", INDEPENDENT, cluster_count=8, sizes=(400,), shapes=("normal",)),
    Case("30 clusters", INDEPENDENT, cluster_count=30, sizes=(600,), shapes=("normal", "gamma(4)")),
]


def outcomes(case: Case, shape: str, n: int, seeds: range) -> Iterator[list[float]]:
    """For each table: an alarm at 5%, a refusal, each interval's hit, and var(CL)'s error."""
    truth = case.targets((L * case.variances @ L.T)[None])[0]
    for seed in seeds:
        table = case.simulate(shape, n, np.random.default_rng([seed, n]))
        try:
            measured = MeasuredSet.from_cells(
                L, **table, parameters=NAMES, assumptions=case.assumptions, seed=seed
            )
        except PopnoiseError:
            yield [1, 1, 0, 0, np.nan]
            continue
        fit, found = measured._fit, measured.measurement
        draws = found.draws + fit.covariance - found.covariance
        best, *others = case.targets(
            np.array([fit.covariance, *map(fit.projection.nearest, draws)])
        )
        ends = [
            interval(value, column, 0.95, (0, np.inf), True)
            for value, column in zip(best, np.transpose(others), strict=True)
        ]
        if seed == seeds[0]:
            solved = measured.bounds_of(variance="F", progress=False).upper
            np.testing.assert_allclose(
                list(vars(solved).values()), list(vars(ends[0]).values()), 2e-3, 1e-6
            )
        held = [
            e.lower * (1 - 1e-4) <= true <= e.upper * (1 + 1e-4)
            for e, true in zip(ends, truth, strict=True)
        ]
        yield [measured.test.p_value < 0.05, 0, *held, best[1] / truth[1] - 1]


def main(first: int = 0, repeats: int = 400) -> None:
    print("| case | parameters | cells | p < 0.05 | refused | var(F) | var(CL) | bias of var(CL) |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for case in CASES:
        for shape in case.shapes:
            for n in case.sizes:
                rates = np.nanmean(
                    list(outcomes(case, shape, n, range(first, first + repeats))), axis=0
                )
                shares = " | ".join(f"{rate:.1%}" for rate in rates)
                print(f"| {case.name} | {shape} | {n:,} | {shares} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*map(int, sys.argv[1:]))
