"""A large CSV file against pandas, then every other feature on a small and a large input.

python benchmarks/features.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from dataclasses import replace
from functools import partial
from pathlib import Path

import flowio
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import popnoise

PAIR = ["CFP", "YFP"]


def seconds(work, repeats=3):
    return statistics.median(timeit.repeat(work, number=1, repeat=repeats))


def process(*arguments):
    """Run Python, and return its peak memory in GB."""
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, arguments
    return usage.ru_maxrss / 1e6


def cells(n):
    truth = popnoise.simulate(n, mean=1000, means="lognormal", variance_power=1, seed=1)
    rng = np.random.default_rng(1)
    labels = {"dose": rng.integers(2, size=n), "day": rng.integers(3, size=n)}
    others = {"area": rng.lognormal(0, 0.2, n), "lineage": rng.integers(n // 10, size=n)}
    return pd.DataFrame({"CFP": truth.first, "YFP": truth.second} | labels | others)


def large_csv(path, columns):
    # Written by another process, because a child's peak memory starts from its parent's.
    code = f"import features as f; f.write_csv(f.cells(10**7).iloc[:, :{columns}], sys.argv[1])"
    process("-c", f"import sys; sys.path.append({str(Path(__file__).parent)!r}); {code}", path)
    command = ["-m", "popnoise", "estimate", path, "--reporters", *PAIR]
    script = ["-c", "import pandas, sys; pandas.read_csv(sys.argv[1])", path]
    memory = process(*command)
    runs = [[seconds(partial(process, *each), 1) for each in (command, script)] for _ in range(9)]
    ours, theirs = np.median(runs, axis=0)
    print(f"| {columns} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.2f}× | {memory:.2f} GB |")


def many_groups(folder):
    table = cells(500_000)[PAIR].assign(well=np.arange(500_000) // 100)
    write_csv(table, path := folder / "wells.csv")
    options = [path, "--reporters", *PAIR, "--by", "well", "--out", folder / "wells", "--overwrite"]
    commands = [
        partial(process, "-m", "popnoise", name, *options) for name in ("compare", "estimate")
    ]
    ours, plain = np.median([[seconds(each, 1) for each in commands] for _ in range(3)], axis=0)
    print(f"5,000 groups: compare {ours:.1f} s, estimate {plain:.1f} s, {ours / plain:.2f}×")


def write_csv(table, path):
    pa.csv.write_csv(pa.Table.from_pandas(table), str(path))


def features(table, folder):
    """Each feature as a call without arguments."""
    pair, csv, out = table[PAIR].to_numpy().T.copy(), folder / "cells.csv", folder / "out"
    write_csv(table, csv)
    table.to_parquet(folder / "cells.parquet")
    with (folder / "cells.fcs").open("wb") as file:
        flowio.create_fcs(file, pair.T.ravel(), PAIR)
    skewed = (pair / 1000) ** 3
    noise, post = popnoise.estimate(*pair), popnoise.fit(*pair, seed=1)
    analysis = popnoise.analyse(table, reporters=PAIR, by="dose")
    design = {"reporters": PAIR, "by": "dose", "replicate": "day"}
    command = ["-m", "popnoise", "estimate", csv, "--reporters", *PAIR]
    return {
        "`simulate`": lambda: popnoise.simulate(len(table), seed=1),
        "`estimate`": lambda: popnoise.estimate(*pair),
        "… quantile-normalised": lambda: popnoise.estimate(*pair, normalize="quantile"),
        "… with a blank": lambda: popnoise.estimate(*pair, background=pair / 10),
        "… with size": lambda: popnoise.estimate(*pair, size=table.area),
        "… with clusters": lambda: popnoise.estimate(*pair, cluster=table.lineage),
        "… with a long tail": lambda: popnoise.estimate(*skewed),
        "… along a leading axis": lambda: popnoise.estimate(*pair.reshape(2, -1, 100)),
        "`estimators()`": noise.estimators,
        "`estimate_copies`": lambda: popnoise.estimate_copies(pair[0], pair.sum(axis=0)),
        "`subsample`": lambda: popnoise.subsample(*pair, seed=1),
        "`cells_needed`": lambda: popnoise.cells_needed(*pair),
        "`fit`": lambda: popnoise.fit(*pair, seed=1),
        "`fit` with clusters": lambda: popnoise.fit(*pair, cluster=table.lineage, seed=1),
        "`fit` with a long tail": lambda: popnoise.fit(*skewed, seed=1),
        "`cells()`": lambda: replace(post).cells(),  # a copy, since the table is kept
        "`noise_curve()`, after that": post.noise_curve,
        "`posterior_predictive()`": lambda: post.posterior_predictive().to_frame(),
        "`prior_predictive`": lambda: popnoise.prior_predictive(*pair).to_frame(),
        "`save` a posterior": lambda: post.save(folder / "fit.nc", overwrite=True),
        "`load`": lambda: popnoise.load(folder / "fit.nc"),
        "reporter scatter": lambda: noise.plot().savefig(folder / "plot.png"),
        "read CSV": lambda: popnoise.read_groups(csv, reporters=PAIR),
        "read Parquet": lambda: popnoise.read_groups(folder / "cells.parquet", reporters=PAIR),
        "read FCS": lambda: popnoise.read_groups(folder / "cells.fcs", reporters=PAIR),
        "`compare`": lambda: popnoise.compare(table, **design),
        "`save` an analysis with its report": lambda: analysis.save(out, overwrite=True),
        "command `--help`": lambda: process("-m", "popnoise", "--help"),
        "command `estimate`": lambda: process(*command),
        "command `fit --cluster`": lambda: process(
            *command[:2], "fit", *command[3:], "--cluster", "lineage"
        ),
        "command `compare`": lambda: process(
            *command[:2], "compare", *command[3:], "--by", "dose", "--replicate", "day"
        ),
    }


def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        print(
            "| columns | `popnoise estimate` | pandas | ratio | our memory |",
            "|---" * 5 + "|",
            sep="\n",
        )
        for columns in (2, 3, 6):
            large_csv(folder / "large.csv", columns)
        many_groups(folder)
        times = {
            f"{n:,} cells": {
                name: f"{1000 * seconds(work):,.0f} ms"
                for name, work in features(cells(n), folder).items()
            }
            for n in (300, 1_000_000)
        }
    print(pd.DataFrame(times).to_markdown())


if __name__ == "__main__":
    main()
