"""How often `compare --trend` finds a trend that is not there, and covers one that is.

Run `python benchmarks/trend.py [EXPERIMENTS [SEED]]`. Each experiment is simulated without a trend
and with one, and gives a slope for each of the three components.
"""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd

import popnoise
from popnoise.experiment.ratios import Side
from popnoise.experiment.slope_errors import TrendPoints
from popnoise.experiment.slopes import slope_of

NOISE = np.array([0.02, 0.05])
RISE = np.log(2)
"""With a trend, both components double from one end of the column to the other."""


@dataclass(frozen=True)
class Plan:
    """The SDs are those of normal effects on ln(noise)."""

    values: int = 5
    replicates: int = 1
    paired: bool = False
    cells: int = 300
    sample_sd: float = 0  # each replicate of each condition
    condition_sd: float = 0  # shared by a condition's replicates
    day_sd: float = 0  # shared by a replicate's conditions
    tilt_sd: float = 0  # a replicate's own rise along the column
    memory: float = 0  # the correlation of a cell with itself one frame later
    named: bool = True  # whether --cluster names the cells that recur
    blank: bool = False
    extrinsic: float = NOISE[1]


PLANS = {
    "no replicates": Plan(),
    "no replicates, 2 values": Plan(values=2),
    "no replicates, 40 cells": Plan(values=8, cells=40),
    "no replicates, day-to-day scatter": Plan(sample_sd=0.3),
    "no replicates, shared blank": Plan(blank=True),
    "no replicates, faint extrinsic noise": Plan(extrinsic=0.002),
    "3 nested": Plan(replicates=3, sample_sd=0.3),
    "3 nested, conditions scatter": Plan(replicates=3, sample_sd=0.1, condition_sd=0.3),
    "3 paired": Plan(replicates=3, paired=True, sample_sd=0.1, day_sd=0.5),
    "3 paired, days' slopes differ, conditions scatter": Plan(
        replicates=3, paired=True, day_sd=0.5, tilt_sd=0.4, condition_sd=0.2
    ),
    "same cells, 12 frames": Plan(values=12, memory=0.9),
    "same cells, 12 frames, frames scatter": Plan(values=12, memory=0.9, sample_sd=0.1),
    "same cells, 6 frames, 3 positions": Plan(6, 3, True, 100, day_sd=0.3, memory=0.9),
    "same cells, 6 frames, 3 positions, no --cluster": Plan(
        6, 3, True, 100, day_sd=0.3, memory=0.9, named=False
    ),
}


def experiment(rng, plan, rise):
    """A table of cells with log-normal reporters, along a column x from 0 to 1."""
    shared, tables = rng.normal(0, plan.condition_sd, (plan.values, 1)), []
    for day in range(plan.replicates):
        x = np.linspace(0, 1, plan.values)[:, None]
        effects = shared + rng.normal(0, plan.day_sd) + (rise + rng.normal(0, plan.tilt_sd)) * x
        effects = effects + rng.normal(0, plan.sample_sd, (plan.values, 2))
        state = rng.normal(size=(3, plan.cells))
        for k, (inner, outer) in enumerate(np.exp(effects) * [NOISE[0], plan.extrinsic]):
            fresh = rng.normal(size=state.shape)
            state = plan.memory * state + (1 - plan.memory**2) ** 0.5 * fresh
            sd = np.sqrt(np.log1p([outer, inner / (1 + outer), inner / (1 + outer)]))[:, None]
            factors = np.exp(sd * state - sd**2 / 2)
            a, b = 100 * factors[0] * factors[1:]
            if plan.blank:  # it matters most where the cells are dim
                a, b = (1 + 3 * x[k]) * np.array([a, b]) + rng.normal(50, 15, (2, plan.cells))
            name = day if plan.paired else day * plan.values + k
            cell = day * plan.cells + np.arange(plan.cells)
            tables.append(pd.DataFrame({"a": a, "b": b, "x": x[k, 0], "day": name, "cell": cell}))
    return pd.concat(tables)


def slopes(rng, plan, rise):
    blank = pd.DataFrame(rng.normal(50, 15, (plan.cells, 2)), columns=["a", "b"])
    columns = ["a", "b", "x", *["day"] * (plan.replicates > 1), *["cell"] * bool(plan.memory)]
    found = popnoise.compare(
        experiment(rng, plan, rise)[columns],
        reporters=("a", "b"),
        trend="x",
        replicate="day" if plan.replicates > 1 else None,
        cluster="cell" if plan.memory and plan.named else None,
        background=blank if plan.blank else None,
    )
    return list(found.trend.slopes().values())


def rates(plan, count, seed):
    """False positives, any false verdict, coverage and power."""
    rng = np.random.default_rng(seed)
    flat, rising = ([slopes(rng, plan, rise) for _ in range(count)] for rise in (0, RISE))
    return (
        np.mean([[s.lower > 0 or s.upper < 0 for s in own] for own in flat]),
        np.mean([any(s.verdict in ("rises", "falls") for s in own) for own in flat]),
        np.mean([s.lower < RISE < s.upper for own in rising for s in own if not np.isnan(s.value)]),
        np.mean([[s.lower > 0 for s in own] for own in rising]),
    )


def without_cells(rng, placement, sample_sd, condition_sd, day_sd, tilt_sd):
    """Whether exact estimates show a false trend. No sampling error then cushions the interval."""
    condition, day = placement.condition, placement.replicate
    logs = rng.normal(0, sample_sd, len(day)) + rng.normal(0, condition_sd, len(day))[condition]
    logs += rng.normal(0, day_sd, len(day))[day]
    logs += rng.normal(0, tilt_sd, len(day))[day] * placement.position
    rows = [np.exp(logs[condition == k]) for k in range(condition.max() + 1)]
    sides = [Side("", x, np.zeros((len(x), 3)), np.zeros((len(x), 1))) for x in rows]
    return slope_of(placement, sides, None, 0.95).p_value < 0.05


def hard_cases(count, seed):
    """Each design lists the days on which each of its values was measured."""
    designs = {
        "5 values, 3 nested": [range(3 * k, 3 * k + 3) for k in range(5)],
        "6 values, 1 to 4 nested": [[0], [1, 2], [3, 4, 5, 6], [7, 8, 9], [10, 11], [12]],
        "5 values, 3 paired": [range(3)] * 5,
        "14 values, 3 paired": [range(3)] * 14,
        "14 values, 8 paired": [range(8)] * 14,
        "6 values, 4 days with gaps": [[0, 1], [0, 1, 2], [0, 2], [1, 2, 3], [2, 3], [0, 3]],
        "5 values, 3 paired and a stray day": [*[range(3)] * 4, range(4)],
    }
    effects = {
        "samples scatter": (1, 0, 0, 0),
        "conditions too": (1, 2, 0, 0),
        "days too": (1, 0, 3, 0),
        "days' slopes too": (1, 0, 3, 4),
        "all of these": (1, 1, 3, 4),
    }
    print(f"\n| design | {' | '.join(effects)} |\n" + "|---" * (len(effects) + 1) + "|")
    rng = np.random.default_rng(seed)
    for name, days in designs.items():
        condition = np.repeat(range(len(days)), list(map(len, days)))
        placement = TrendPoints(
            condition / condition.max(), condition, 0 * condition, np.concatenate(days)
        )
        found = [
            np.mean([without_cells(rng, placement, *np.divide(sds, 10)) for _ in range(count)])
            for sds in effects.values()
        ]
        print(f"| {name} | {' | '.join(f'{rate:.1%}' for rate in found)} |", flush=True)


def own_intervals(count, seed):
    """How often a condition's interval holds the mean noise of all such replicates."""
    print("\n| replicates | no day effect | SD 0.2 | SD 0.6 |\n" + "|---" * 4 + "|")
    rng = np.random.default_rng(seed)
    for replicates in (2, 3, 5):
        found = []
        for sd in (0, 0.2, 0.6):
            table = experiment(rng, Plan(count, replicates, sample_sd=sd), 0).drop(columns="cell")
            result = popnoise.compare(table, reporters=("a", "b"), by="x", replicate="day")
            truths = np.append(NOISE, NOISE.sum()) * np.exp(sd**2 / 2)
            pairs = (zip(own.values(), truths, strict=True) for own in result.intervals)
            found.append(np.mean([x.lower < true < x.upper for own in pairs for x, true in own]))
        print(f"| {replicates} | {' | '.join(f'{rate:.1%}' for rate in found)} |", flush=True)


def main(count=200, seed=2024):
    print(
        "| design | false positives | any false verdict | coverage | power |\n" + "|---" * 5 + "|"
    )
    for number, (name, plan) in enumerate(PLANS.items()):
        found = " | ".join(f"{rate:.1%}" for rate in rates(plan, count, [seed, number]))
        print(f"| {name} | {found} |", flush=True)
    hard_cases(15 * count, seed)
    own_intervals(2 * count, seed)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
