"""Clean data that are refused or altered, and coverage under each fault that screening handles.

python benchmarks/screening.py [RUNS] [SEED]
"""

import sys
from collections import Counter

import numpy as np
from populations import HEAVY, ORDINARY, lineages, log_normal, resampled

import popnoise

CORRECTIONS = {"zero-rows", "missing-value-code", "rows-blocked"}


def draw_rounded(cell_count, rng):
    cells = log_normal(cell_count, rng, log_sd=0.8)
    cells.first, cells.second = np.round(300 * cells.first), np.round(300 * cells.second)
    return cells


def draw_dim_integers(cell_count, rng):
    cells = log_normal(cell_count, rng, log_sd=0.6, floor=0.5)
    cells.first, cells.second = np.round(10 * cells.first), np.round(10 * cells.second)
    return cells


def draw_bootstrap(cell_count, rng):
    pool = log_normal(cell_count, rng, log_sd=0.8)
    return resampled(cell_count, rng, np.array([pool.first, pool.second]))


def draw_sorted(cell_count, rng):
    cells = log_normal(cell_count, rng, log_sd=0.5)
    order = np.argsort(cells.cell_means)
    cells.first, cells.second = cells.first[order], cells.second[order]
    return cells


CLEAN = ORDINARY | HEAVY
CLEAN |= {
    "whole numbers": draw_rounded,
    "dim whole numbers": draw_dim_integers,
    "resampled with replacement": draw_bootstrap,
    "sorted by the cell's mean": draw_sorted,
}


def draw_saturated(share):
    def draw(cell_count, rng):
        cells = log_normal(cell_count, rng, log_sd=0.8)
        top = np.quantile(np.maximum(cells.first, cells.second), 1 - share)
        cells.first, cells.second = np.minimum(cells.first, top), np.minimum(cells.second, top)
        return cells

    return draw


def draw_coded(code):
    def draw(cell_count, rng):
        cells = log_normal(cell_count, rng, log_sd=0.2, noise=0.15)
        failed = rng.random(cell_count) < 0.03
        cells.first = np.where(failed, code, 1000 * cells.first)
        cells.second = np.where(failed, code, 1000 * cells.second)
        return cells

    return draw


def draw_lineages(cluster_count, **design):
    return lambda cell_count, rng: lineages(cell_count, rng, cluster_count, **design)


FAULTY = {
    "0.02% saturated": (draw_saturated(0.0002), 20_000),
    "0.1% saturated": (draw_saturated(0.001), 20_000),
    "0.9% saturated": (draw_saturated(0.009), 20_000),
    "20% saturated": (draw_saturated(0.2), 500),
    "3% at 0, 0": (draw_coded(0), 500),
    "3% at −1": (draw_coded(-1), 500),
    "3% at −999": (draw_coded(-999), 500),
    "5 lineages in runs": (draw_lineages(5), 2000),
    "10 lineages in runs": (draw_lineages(10), 300),
    "20 lineages in runs": (draw_lineages(20), 2000),
    "20 loose lineages in runs": (draw_lineages(20, shared=0.15), 2000),
    "60 tracks in runs": (draw_lineages(60, shared=0.9), 3000),
    "250 small lineages in runs": (draw_lineages(250, spread=0.2), 1000),
}


def count_outcomes(draw, cell_count, run_count, rng):
    outcomes = Counter()
    for _ in range(run_count):
        truth = draw(cell_count, rng)
        try:
            noise = popnoise.estimate(truth.first, truth.second)
        except popnoise.PopnoiseError:
            outcomes["refused"] += 1
            continue
        codes = {remark.code for remark in noise.warnings}
        codes |= {remark.code for remark in noise.notes} & {"rows-blocked"}
        outcomes["corrected"] += bool(codes & CORRECTIONS)
        for name in ("intrinsic", "extrinsic"):
            interval = getattr(noise, name)
            outcomes[name] += interval.lower <= getattr(truth, name) <= interval.upper
    return outcomes


def print_clean(run_count, rng):
    print("| clean population | refused, % | corrected, % |\n|---|--:|--:|")
    cell_counts = (30, 100, 1000, 10_000)
    for name, draw in CLEAN.items():
        outcomes = sum((count_outcomes(draw, n, run_count, rng) for n in cell_counts), Counter())
        total = len(cell_counts) * run_count / 100
        print(
            f"| {name} | {outcomes['refused'] / total:.2f} | {outcomes['corrected'] / total:.2f} |"
        )


def print_faulty(run_count, rng):
    print("\n| fault | cells | refused, % | corrected, % | coverage of the rest, % |")
    print("|---|--:|--:|--:|--:|")
    for name, (draw, cell_count) in FAULTY.items():
        outcomes = count_outcomes(draw, cell_count, run_count, rng)
        answered = run_count - outcomes["refused"]
        coverage = "–"
        if answered:
            shares = [100 * outcomes[key] / answered for key in ("intrinsic", "extrinsic")]
            coverage = f"{shares[0]:.0f} / {shares[1]:.0f}"
        refused, corrected = (100 * outcomes[key] / run_count for key in ("refused", "corrected"))
        print(f"| {name} | {cell_count:,} | {refused:.0f} | {corrected:.0f} | {coverage} |")


if __name__ == "__main__":
    run_count = int(sys.argv[1]) if sys.argv[1:] else 500
    rng = np.random.default_rng(int(sys.argv[2]) if sys.argv[2:] else 2027)
    print_clean(run_count, rng)
    print_faulty(run_count, rng)
