"""The checks of an experiment's design: false refusals, false verdicts and coverage.

Run `python benchmarks/design_checks.py [TABLE ...]`, where a table is one of clean, replicates,
tracks and debris.
"""

import re
import runpy
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import popnoise
from popnoise.errors import BiasError

POPULATIONS = runpy.run_path(str(Path(__file__).with_name("populations.py")))
COMPARISON = runpy.run_path(str(Path(__file__).with_name("comparison.py")))
CLEAN_POPULATIONS = list((POPULATIONS["ORDINARY"] | POPULATIONS["HEAVY"]).values())
REPORTERS = ["a", "b"]
INTRINSIC, EXTRINSIC = 0.02, 0.04
SEED = 19


def simulate_clean_table(rng, cell_count, group_count):
    """Return independent cells with irrelevant labels, and sizes that follow their expression."""
    draw_cells = CLEAN_POPULATIONS[rng.integers(len(CLEAN_POPULATIONS))]
    row_count = cell_count * group_count
    cells, rows = draw_cells(row_count, rng), np.arange(row_count)
    ranks = pd.Series(cells.cell_means).rank(pct=True).to_numpy()
    sizes = np.exp(0.6 * ranks + rng.normal(0, 0.15, row_count))
    columns = {
        "a": cells.first,
        "b": cells.second,
        "group": rows // cell_count,
        "id": rows,
        "fov": rows // 25,
        "cell": rows % 25,
        "well": rng.choice(["A1", "A2", "A3", "B1", "B2", "B3"], row_count),
        "batch": 2 * (rows % cell_count) // cell_count,
        "operator": rng.choice(["x", "y"], row_count),
        "time": rng.integers(5, size=row_count) * 10,
        "size": np.round(100 * sizes),
        "pixels": np.round(20 * sizes).astype(int),
        "FSC-A": 3e4 * sizes,
        "SSC-A": 1e4 * sizes * rng.lognormal(0, 0.2, row_count),
    }
    return pd.DataFrame(columns)


def count_clean_outcomes(rng, run_count, cell_count, group_count, run=popnoise.analyse, **options):
    """Count the runs by the code of their refusal, and those with a needless correction."""
    outcomes = Counter()
    for _ in range(run_count):
        table = simulate_clean_table(rng, cell_count, group_count)
        if "densest" not in options:
            table = table.drop(columns=["FSC-A", "SSC-A"])
        try:
            result = run(table, reporters=REPORTERS, by="group", **options)
        except BiasError as error:
            outcomes[error.remark.code] += 1
            continue
        except popnoise.DataError:
            outcomes["DataError"] += 1
            continue
        analysis = getattr(result, "analysis", result)
        has_debris = "debris inside the density gate" in analysis.rows()["left_out"]
        recorded = analysis.options
        outcomes["corrected"] += bool(recorded["cluster"] or has_debris)
    return outcomes


def print_clean_table():
    rng = np.random.default_rng(SEED)
    print("| command | groups | cells in each | runs | refused | corrected |\n" + "|---" * 6 + "|")
    cases = [
        ("estimate", 1, 50, 1000, {}),
        ("estimate", 1, 500, 1000, {}),
        ("estimate", 1, 20_000, 200, {}),
        ("estimate", 96, 200, 100, {}),
        ("compare", 2, 100, 500, {}),
        ("compare", 2, 2000, 300, {}),
        ("estimate --densest 0.5", 1, 300, 500, {"densest": 0.5}),
        ("estimate --densest 0.5", 1, 5000, 300, {"densest": 0.5}),
        ("estimate --densest 0.5", 96, 500, 30, {"densest": 0.5}),
    ]
    for command, group_count, cell_count, run_count, options in cases:
        run = popnoise.compare if command == "compare" else popnoise.analyse
        outcomes = count_clean_outcomes(rng, run_count, cell_count, group_count, run, **options)
        corrected = outcomes.pop("corrected", 0)
        codes = "".join(f" (`{code}`)" for code in outcomes)
        cells = [f"`{command}`", group_count, f"{cell_count:,}", f"{run_count:,}"]
        print(
            "|", *(f"{x} |" for x in [*cells, f"{outcomes.total()}{codes}", corrected]), flush=True
        )


def count_verdicts(rng, run_count, column, day_sd):
    """Count false verdicts and refusals, with three nested replicates in the unnamed `column`."""
    outcomes = Counter()
    for _ in range(run_count):
        table = COMPARISON["experiment"](rng, (3, 3), "nested", day_sd, 1)
        try:
            result = popnoise.compare(
                table.rename(columns={"day": column}), reporters=REPORTERS, by="condition"
            )
        except BiasError:
            outcomes["refused"] += 1
            continue
        outcomes["false"] += result.to_frame()["verdict"].isin(["higher", "lower"]).any()
    return outcomes


def print_replicates_table(run_count=200):
    rng, day_sds = np.random.default_rng(SEED), (0, 0.1, 0.2, 0.6)
    print("| column |", *(f"SD {sd} |" for sd in day_sds), "\n" + "|---" * 5 + "|")
    for column in ("day", "batch", "lot"):
        counts = [count_verdicts(rng, run_count, column, sd) for sd in day_sds]
        cells = [f"{x['false'] / run_count:.1%} / {x['refused'] / run_count:.0%} |" for x in counts]
        print(f"| `{column}` |", *cells, flush=True)


def simulate_tracks(rng, field_count=10, cells_per_field=15, frame_count=20, memory=0.9):
    """Return a stationary movie in which `fov` and `cell` together name a track."""
    track_count = field_count * cells_per_field
    log_sds = np.sqrt(np.log1p([EXTRINSIC, *[INTRINSIC / (1 + EXTRINSIC)] * 2]))[:, None]
    state, frames = rng.normal(size=(3, track_count)), []
    fields, numbers = np.divmod(np.arange(track_count), cells_per_field)
    for frame in range(frame_count):
        state = memory * state + np.sqrt(1 - memory**2) * rng.normal(size=state.shape)
        shared, first, second = np.exp(log_sds * state - log_sds**2 / 2)
        signals = {"a": 1000 * shared * first, "b": 1000 * shared * second}
        frames.append(pd.DataFrame({"fov": fields, "cell": numbers, "frame": frame, **signals}))
    return pd.concat(frames, ignore_index=True)


def is_truth_covered(noise):
    """Return whether the intrinsic and the extrinsic interval hold the simulated values."""
    pairs = (noise.intrinsic, INTRINSIC), (noise.extrinsic, EXTRINSIC)
    return [interval.lower <= truth <= interval.upper for interval, truth in pairs]


def print_tracks_table(run_count=200):
    rng = np.random.default_rng(SEED)
    print("| movie | refused | detected | `--accept column-dependent` |\n" + "|---" * 4 + "|")
    movies = {
        "150 tracks, 20 frames, correlation 0.9": {},
        "30 tracks, 100 frames, correlation 0.98": {
            "field_count": 2,
            "frame_count": 100,
            "memory": 0.98,
        },
        "600 tracks, 3 frames, correlation 0.7": {
            "field_count": 40,
            "frame_count": 3,
            "memory": 0.7,
        },
    }
    for name, design in movies.items():
        coverage, refusal_count = [], 0
        for _ in range(run_count):
            table = simulate_tracks(rng, **design)
            try:
                analyses = [
                    popnoise.analyse(table, reporters=REPORTERS, accept=accept)
                    for accept in ((), ("column-dependent", "conditions-pooled", "rows-dependent"))
                ]
            except BiasError:
                refusal_count += 1
                continue
            coverage.append([is_truth_covered(analysis.groups[0].noise) for analysis in analyses])
        rates = [f"{x:.0%} / {y:.0%} |" for x, y in np.mean(coverage, axis=0)]
        print(f"| {name} | {refusal_count} of {run_count} |", *rates, flush=True)


def simulate_debris(rng, event_count, debris_share, scatter_ratio, debris_log_sd):
    """Return cells with a log-SD of 0.25 in scatter, and dim debris with less scatter."""
    cells = popnoise.simulate(
        event_count, mean=1000, intrinsic=INTRINSIC, extrinsic=EXTRINSIC, means="gamma", seed=rng
    )
    is_debris = rng.random(event_count) < debris_share
    deviations = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], event_count).T
    logs = np.where(is_debris, debris_log_sd * deviations - np.log(scatter_ratio), deviations / 4)
    signals = np.where(is_debris, rng.gamma(2, 25, logs.shape), [cells.first, cells.second])
    return pd.DataFrame(
        np.vstack([signals, 5e4 * np.exp(logs)]).T, columns=[*REPORTERS, "FSC-A", "SSC-A"]
    )


def estimate_with_advice(table):
    """Return the gated cells' noise, and whether a refusal's first `keep` had to be followed."""
    options = {"reporters": REPORTERS, "densest": 0.5}
    try:
        return popnoise.analyse(table, **options).groups[0].noise, False
    except BiasError as error:
        if error.remark.code != "gate-ambiguous":
            raise
        keep = re.search(r"keep='(.*?)'", str(error))[1]
    return popnoise.analyse(table, keep=keep, **options).groups[0].noise, True


def print_debris_table(run_count=30):
    rng, shares = np.random.default_rng(SEED), (0.1, 0.35, 0.45, 0.6)
    print("| cells' scatter over debris' | debris log-SD |", *(f"{x:.0%} |" for x in shares))
    print("|---" * 6 + "|")
    for ratio, log_sd in ((10, 0.1), (10, 0.25), (10, 1), (4, 0.4), (4, 0.8), (2, 0.25), (1.5, 1)):
        cells = []
        for share in shares:
            tables = (simulate_debris(rng, 5000, share, ratio, log_sd) for _ in range(run_count))
            noises, refused = zip(*map(estimate_with_advice, tables), strict=True)
            mean = np.mean([noise.extrinsic.value for noise in noises])
            coverage = np.mean([is_truth_covered(noise)[1] for noise in noises])
            cells.append(f"{mean:.4f} / {coverage:.0%} / {np.mean(refused):.0%} |")
        print(f"| {ratio} | {log_sd} |", *cells, flush=True)


TABLES = {
    "clean": print_clean_table,
    "replicates": print_replicates_table,
    "tracks": print_tracks_table,
    "debris": print_debris_table,
}

if __name__ == "__main__":
    for table_name in sys.argv[1:] or TABLES:
        TABLES[table_name]()
        print()
