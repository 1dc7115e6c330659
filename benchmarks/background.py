"""Corrections that use a blank, against simulated truth.

python benchmarks/background.py expressing|refusals|planning [first seed] [repeats]
"""

import sys
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

import popnoise
from popnoise.results import Floats

BLANK_SD = 30
BACKGROUNDS = ("normal", "skewed", "log-normal", "Student", "counts")


class Scenario(NamedTuple):
    level: float
    """The expressing cells' mean signal, in SDs of the blank."""
    dark_fraction: float = 0.6
    shape: str = "gamma"
    cell_count: int = 2500
    blank_count: int = 2000
    background: str = "normal"
    intrinsic: float = 0.04
    extrinsic: float = 0.16


SCENARIOS = (
    Scenario(3),
    Scenario(5),
    Scenario(7),
    Scenario(14),
    Scenario(70),
    Scenario(3, 0),
    Scenario(3, 0.3, "normal", 20_000),
    Scenario(3, 0.6, "log-normal", 20_000),
    Scenario(3, 0.5, "normal", 5000, intrinsic=0.02, extrinsic=0.04),
    Scenario(3, 0.8, cell_count=500),
    Scenario(5, 0.3, "log-normal", 500, 100),
    Scenario(5, 0.8, cell_count=20_000, blank_count=200),
    Scenario(5, 0.6, "log-normal", 5000, 500, "skewed"),
    Scenario(7, 0, "normal", 5000),
    Scenario(10, 0.5, cell_count=5000, intrinsic=0.1, extrinsic=1),
    Scenario(70, 0.8, cell_count=5000, blank_count=200, background="skewed"),
)


def draw_background(rng: Generator, kind: str, count: int) -> Floats:
    """Return two channels with an SD of `BLANK_SD`, a quarter of whose variance is shared."""
    shape = (3, count)
    match kind:
        case "skewed":
            parts = rng.gamma(2, 0.5**0.5, shape)
        case "log-normal":
            parts = rng.lognormal(0, 1, shape) / np.sqrt(np.e**2 - np.e)
        case "Student":
            parts = rng.standard_t(3, shape) / 3**0.5
        case "counts":
            parts = rng.poisson(0.25, shape) * 2.0
        case _:
            parts = rng.normal(2, 1, shape)
    return BLANK_SD * (0.75**0.5 * parts[:2] + 0.5 * parts[2])


def draw_experiment(rng: Generator, scenario: Scenario) -> tuple[Floats, Floats]:
    """Return the cells and their blank."""
    count, extrinsic = scenario.cell_count, scenario.extrinsic
    within = scenario.intrinsic / (1 + extrinsic)
    if scenario.shape == "normal":
        signal = rng.normal(1, extrinsic**0.5, count)
        signal = signal + rng.normal(0, scenario.intrinsic**0.5, (2, count))
    elif scenario.shape == "gamma":
        signal = rng.gamma(1 / extrinsic, extrinsic, count)
        signal = signal * rng.gamma(1 / within, within, (2, count))
    else:
        shared, own = np.log1p([extrinsic, within])
        signal = rng.lognormal(-shared / 2, shared**0.5, count)
        signal = signal * rng.lognormal(-own / 2, own**0.5, (2, count))
    signal *= scenario.level * BLANK_SD * (rng.random(count) >= scenario.dark_fraction)
    cells = signal + draw_background(rng, scenario.background, count)
    return cells, draw_background(rng, scenario.background, scenario.blank_count)


def measure_expressing(seeds: range, scenarios: tuple[Scenario, ...] = SCENARIOS) -> None:
    print("| signal | dark | shape | cells | blank | η² | refused | intrinsic | extrinsic |")
    print("|--:|--:|---|--:|--:|--:|--:|--:|--:|")
    for scenario in scenarios:
        results = []
        for seed in seeds:
            cells, blank = draw_experiment(np.random.default_rng(seed), scenario)
            try:
                results.append(popnoise.estimate(*cells, background=blank, expressing=True))
            except popnoise.PopnoiseError:
                continue
        row = [
            f"{scenario.level} SD",
            f"{scenario.dark_fraction:.0%}",
            scenario.shape,
            f"{scenario.cell_count:,}",
            f"{scenario.blank_count:,} {scenario.background}",
            f"{scenario.intrinsic}, {scenario.extrinsic}",
            f"{1 - len(results) / len(seeds):.0%}",
        ]
        for name in ("intrinsic", "extrinsic"):
            truth = getattr(scenario, name)
            intervals = [getattr(result, name) for result in results]
            bias = np.mean([interval.value for interval in intervals]) / truth - 1
            covered = [interval.lower <= truth <= interval.upper for interval in intervals]
            row.append(f"{bias:+.0%} / {np.mean(covered):.0%}")
        print(f"| {' | '.join(row)} |", flush=True)


def measure_refusals(seeds: range) -> None:
    """Each run draws its sizes, its signal and whether it has a size covariate."""
    print("| background | runs | refused | outliers dropped |\n|---|--:|--:|--:|")
    for background in BACKGROUNDS:
        codes: Counter[str] = Counter()
        for seed in seeds:
            rng = np.random.default_rng(seed)
            cell_count, blank_count = rng.choice([50, 300, 2000, 10_000], 2)
            shape = rng.choice(["normal", "gamma", "log-normal"])
            level, intrinsic = rng.choice([6, 12, 50]), rng.choice([1e-4, 0.04])
            scenario = Scenario(level, 0, shape, cell_count, blank_count, background, intrinsic)
            cells, blank = draw_experiment(rng, scenario)
            size = None
            if rng.random() < 0.5:  # the cells are 30% larger, and background grows with size
                size, blank_size = (
                    1.3 * rng.gamma(20, 0.05, cell_count),
                    rng.gamma(20, 0.05, blank_count),
                )
                cells, blank = cells + 60 * size, np.vstack([blank + 60 * blank_size, blank_size])
            try:
                result = popnoise.estimate(*cells, size=size, background=blank)
            except popnoise.PopnoiseError:
                codes["refused"] += 1
            else:
                codes.update(warning.code for warning in result.warnings)
        shares = [
            f"{codes[code] / len(seeds):.1%}" for code in ("refused", "blank-outliers-dropped")
        ]
        print(f"| {background} | {len(seeds):,} | {' | '.join(shares)} |", flush=True)


def measure_planning(seeds: range) -> None:
    """Run a new experiment of the advised sizes for each pilot, and count those within ±10%."""
    print("| signal | pilot | its blank | component | cells | blank | within ±10% |")
    print("|--:|--:|--:|---|--:|--:|--:|")
    for level, cell_count, blank_count in ((3, 2000, 500), (5, 500, 500), (10, 5000, 100)):
        scenario = Scenario(level, 0, "gamma", cell_count, blank_count)
        for name in ("intrinsic", "extrinsic"):
            rows = []
            for seed in seeds:
                rng = np.random.default_rng(seed)
                cells, blank = draw_experiment(rng, scenario)
                plan = popnoise.cells_needed(*cells, background=blank)
                if getattr(plan, name) is None:
                    continue
                sizes = {"cell_count": getattr(plan, name), "blank_count": plan.blank_cells[name]}
                cells, blank = draw_experiment(rng, scenario._replace(**sizes))
                means = cells.mean(axis=1) - blank.mean(axis=1)
                matrix = (np.cov(cells) - np.cov(blank)) / np.outer(means, means)
                noise = {"intrinsic": matrix.trace() / 2 - matrix[0, 1], "extrinsic": matrix[0, 1]}
                rows.append([*sizes.values(), abs(noise[name] / getattr(scenario, name) - 1) < 0.1])
            advice = " | ".join(f"{count:,.0f}" for count in np.median(rows, axis=0)[:2])
            pilot = f"{level} SD | {cell_count:,} | {blank_count:,}"
            print(f"| {pilot} | {name} | {advice} | {np.mean(rows, axis=0)[2]:.0%} |", flush=True)


def main(table: str, first_seed: str = "1000", repeats: str = "150") -> None:
    tables = {
        "expressing": measure_expressing,
        "refusals": measure_refusals,
        "planning": measure_planning,
    }
    tables[table](range(int(first_seed), int(first_seed) + int(repeats)))


if __name__ == "__main__":
    main(*sys.argv[1:])
