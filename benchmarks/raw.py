"""Corrections against simulated truth: python benchmarks/raw.py [first seed] [repeats] [fits]"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import popnoise
from popnoise.results import Floats

TRUTH = {"intrinsic": 0.04, "extrinsic": 0.16, "total": 0.2}
SPILLOVER = np.array([[1, 0.3], [0.1, 1]])
PAIR = {"reporters": ["a", "b"]}

type Rng = np.random.Generator
type Case = Callable[[Rng], tuple[Any, dict[str, Any]]]


def signal(rng: Rng, n: int, mean: float = 2000, count: int = 2) -> Floats:
    """A column for each reporter, with the noise in TRUTH."""
    shared = rng.gamma(1 / 0.16, 0.16, (n, 1))
    return mean * shared * rng.gamma(1.16 / 0.04, 0.04 / 1.16, (n, count))


def table(rng: Rng, values: Floats, mixing: Any = None) -> pd.DataFrame:
    """With autofluorescence."""
    values = values if mixing is None else values @ mixing
    glow = rng.normal(60, 25, values.shape) + rng.normal(0, 15, (len(values), 1))
    return pd.DataFrame(values + glow, columns=list("abc")[: values.shape[1]])


def blank(rng: Rng, n: int = 2000, count: int = 2) -> pd.DataFrame:
    return table(rng, np.zeros((n, count)))


def camera(rng: Rng) -> tuple[Any, dict[str, Any]]:
    area, offset = rng.gamma(20, 20, (500, 1)), rng.normal(100, 5, (500, 1))
    cells = pd.DataFrame((signal(rng, 500, 80) + offset) * area, columns=["A", "B"])
    derive = ["a = A/area - offset", "b = B/area - offset"]
    return cells.assign(area=area, offset=offset), PAIR | {"derive": derive}


def controls(rng: Rng) -> tuple[Any, dict[str, Any]]:
    """Dim controls of 150 cells, most of them dark, so that the matrix's error matters."""

    def control(dye: int) -> pd.DataFrame:
        bright = rng.lognormal(6.6, 0.3, (150, 1)) * (rng.random((150, 1)) < 0.4)
        return table(rng, bright * np.eye(2)[dye], SPILLOVER)

    options = {"control": {"a": control(0), "b": control(1)}, "background": blank(rng)}
    return table(rng, signal(rng, 20_000), SPILLOVER), PAIR | options


def debris(rng: Rng) -> tuple[Any, dict[str, Any]]:
    def with_debris(values: Floats) -> pd.DataFrame:
        junk = rng.random((len(values), 1)) < 0.25
        scatter = np.where(
            junk, rng.lognormal(7, 1, values.shape), rng.lognormal(10, 0.2, values.shape)
        )
        return table(rng, values * ~junk).assign(**{"FSC-A": scatter[:, 0], "SSC-A": scatter[:, 1]})

    options = {"densest": 0.5, "background": with_debris(np.zeros((2000, 2)))}
    return with_debris(signal(rng, 2000)), PAIR | options


def silent(mean: float) -> Case:
    """60% of the cells express nothing. The blank's SD is 29."""

    def case(rng: Rng) -> tuple[Any, dict[str, Any]]:
        cells = table(rng, signal(rng, 2500, mean) * (rng.random((2500, 1)) < 0.4))
        return cells, PAIR | {"expressing": True, "background": blank(rng)}

    return case


def covariates(rng: Rng) -> tuple[Any, dict[str, Any]]:
    sizes = rng.gamma(10, 0.1, (500, 2)) @ [[1, 0.5], [0, 1]]
    values = signal(rng, 500) + (sizes - [1, 1.5]) @ [[1500, 1000], [500, 1200]]
    return pd.DataFrame(np.c_[values, sizes], columns=list("abxy")), PAIR | {"size": ["x", "y"]}


def one_reporter(rng: Rng) -> tuple[Any, dict[str, Any]]:
    return table(rng, signal(rng, 500, 200, 1)), {"reporter": "a", "background": blank(rng, 500, 1)}


CASES: dict[str, Case] = {
    "`--derive`: camera offset and area": camera,
    "`--control`: 20,000 cells, dim controls of 150": controls,
    "`--densest`: a quarter is debris": debris,
    "`--expressing`: 70 blank SDs bright": silent(2000),
    "two `--size` covariates": covariates,
    "`--reporter`, with a blank": one_reporter,
}


def summary(found: list[Any], truth: float) -> str:
    if found[0] is None:
        return "–"
    bias = np.mean([each.value for each in found]) / truth - 1
    return f"{bias:+.1%} / {np.mean([each.lower <= truth <= each.upper for each in found]):.0%}"


def unequal(rng: Rng, n: int) -> tuple[Floats, Floats, Floats]:
    """Three reporters, with each one's true extrinsic and intrinsic noise."""
    loadings, own = np.array([0.5, 0.3, 0.4]), np.array([0.2, 0.3, 0.25])
    shared, apart = (rng.gamma(4, 0.5, shape) - 2 for shape in ((n, 1), (n, 3)))
    return (100 * (1 + loadings * shared + own * apart)).T, loadings**2, own**2


def main(first: int = 0, repeats: int = 400, fits: int = 0) -> None:
    print("| correction | method | intrinsic | extrinsic | total |\n|---|---|--:|--:|--:|")
    for name, case in CASES.items():
        for method, count in (("estimate", repeats), ("fit", fits * (case is not one_reporter))):
            extra = {"method": "fit", "progress": False, "seed": 1} if method == "fit" else {}
            runs = (case(np.random.default_rng(seed)) for seed in range(first, first + count))
            found = [
                popnoise.analyse(cells, **keys, **extra).groups[0].noise for cells, keys in runs
            ]
            if found:
                row = (summary([getattr(each, k) for each in found], x) for k, x in TRUTH.items())
                print(f"| {name} | {method} | {' | '.join(row)} |", flush=True)

    print("\n| cells | `--third`: intrinsic | extrinsic | refuted | ranges' limits | Fano factor |")
    print("|--:|--:|--:|--:|--:|--:|")
    for n in (100, 1000, 10_000):
        thirds, held, fanos = [], [], []
        for seed in range(first, first + repeats):
            (a, b, c), outer, inner = unequal(rng := np.random.default_rng(seed), n)
            thirds.append(popnoise.estimate(a, b, third=c).per_reporter)
            # The least extrinsic noise that two reporters allow, and the whole of the first's.
            ends = outer[0] * outer[1] / (outer[1] + inner[1]), outer[0] + inner[0]
            low, high = popnoise.estimate(a, b).per_reporter[0].extrinsic.limits
            held.append(low <= ends[0] and ends[1] <= high)
            fanos.append(popnoise.estimate(rng.negative_binomial(4, 1 / 6, n)).fano)
        row = [
            summary([each[0].intrinsic for each in thirds], inner[0]),
            summary([each[0].extrinsic for each in thirds], outer[0]),
            f"{np.mean([any(one.refutes for one in each) for each in thirds]):.1%}",
            f"{np.mean(held):.0%}",
            summary(fanos, 6),
        ]
        print(f"| {n:,} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
