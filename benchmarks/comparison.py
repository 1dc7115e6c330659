"""How often `compare` calls two conditions different, on simulated experiments.

Each replicate's intrinsic and extrinsic noise are multiplied by log-normal day effects. With a
true ratio of 1 the rate is that of false positives, and with a ratio of 2 it is the power.
Run `python benchmarks/comparison.py [EXPERIMENTS]`.
"""

import sys

import numpy as np
import pandas as pd

import popnoise

CELLS = 1000
# The replicates' names, and whether both conditions share each day's effect.
DESIGNS = {"nested": (False, False), "same days": (True, True), "same names only": (True, False)}


def experiment(rng, replicates, design, day_sd, ratio, cells=CELLS):
    same_names, same_days = DESIGNS[design]
    effects = rng.normal(0, day_sd, (len(replicates), max(replicates), 2))
    if same_days:  # four fifths of the variance is the day's, and the rest each culture's own
        effects = 0.2**0.5 * effects + 0.8**0.5 * rng.normal(0, day_sd, effects.shape[1:])
    tables = []
    for condition, count in enumerate(replicates):
        for day in range(count):
            inner, outer = np.exp(effects[condition, day]) * [0.02, 0.05] * ratio**condition
            drawn = popnoise.simulate(
                cells, intrinsic=inner, extrinsic=outer, means="gamma", variance_power=1, seed=rng
            )
            labels = {"condition": condition, "day": day + 100 * condition * (not same_names)}
            tables.append(pd.DataFrame({"a": drawn.first, "b": drawn.second, **labels}))
    return pd.concat(tables)


def rate(count, replicates, design, day_sd, ratio, cells=CELLS, replicate="day"):
    """The share of intrinsic and extrinsic ratios whose 95% interval excludes 1."""
    rng, called = np.random.default_rng(0), []
    for _ in range(count):
        table = experiment(rng, replicates, design, day_sd, ratio, cells)
        found = popnoise.compare(table, reporters=("a", "b"), by="condition", replicate=replicate)
        (contrast,) = found.contrasts
        called += [r.lower > 1 or r.upper < 1 for r in (contrast.intrinsic, contrast.extrinsic)]
    return np.mean(called)


def any_verdict(count, conditions, replicates, design, day_sd, cells=CELLS):
    """The share of experiments on identical conditions with any "higher" or "lower"."""
    rng, called = np.random.default_rng(1), []
    for _ in range(count):
        table = experiment(rng, [replicates] * conditions, design, day_sd, 1, cells)
        found = popnoise.compare(table, reporters=("a", "b"), by="condition", replicate="day")
        called.append(found.to_frame()["verdict"].isin(["higher", "lower"]).any())
    return np.mean(called)


def families(count):
    print("\n| conditions | replicates | cells | day SD | any false verdict |\n" + "|---" * 5 + "|")
    cases = [(2, 1, "nested", 0, CELLS), *((8, 1, "nested", 0, n) for n in (100, CELLS, 10_000))]
    cases += [(8, 3, design, sd, CELLS) for design in ("nested", "same days") for sd in (0.2, 0.6)]
    for conditions, replicates, design, day_sd, cells in [*cases, (8, 5, "nested", 0.6, CELLS)]:
        wrong = any_verdict(count, conditions, replicates, design, day_sd, cells)
        kind = f"{replicates}, {design}" if replicates > 1 else "none"
        print(f"| {conditions} | {kind} | {cells:,} | {day_sd} | {wrong:.1%} |", flush=True)


def main(count=500):
    print(f"{count} experiments a figure, {CELLS:,} cells a replicate; two ratios from each.\n")
    print("| design | replicates | false, no day effect | false, SD 0.2 | false, SD 0.6 | power |")
    print("|---|---|---|---|---|---|")
    rows = [(design, (k, k)) for design in DESIGNS for k in (2, 3, 5)] + [("nested", (2, 5))]
    for design, replicates in rows:
        cases = [(0, 1), (0.2, 1), (0.6, 1), (0.2, 2)]
        rates = " | ".join(f"{rate(count, replicates, design, *case):.1%}" for case in cases)
        print(f"| {design} | {replicates[0]} and {replicates[1]} | {rates} |", flush=True)
    ignored = rate(count, (3, 3), "nested", 0.2, 1, replicate=None)
    print(f"\nFalse positives with 3 replicates, SD 0.2, but no --replicate: {ignored:.1%}")
    for cells in (30, CELLS):
        alone = rate(count, (1, 1), "nested", 0, 1, cells)
        print(f"False positives with one sample of {cells:,} cells each and no days: {alone:.1%}")
    families(count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
