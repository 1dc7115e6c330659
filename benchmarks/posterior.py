"""The posterior's speed against the textbook model, side by side. Takes about six minutes.

POPNOISE_DATA=/path/to/data python benchmarks/posterior.py
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import textbook

import popnoise

DATA = Path(os.environ["POPNOISE_DATA"])
YANG = DATA / "yang_2014.csv"
MILLION = """
import popnoise
cells = popnoise.simulate(1_000_000, means="lognormal", variance_power=1, seed=1)
popnoise.fit(cells.first, cells.second, seed=1).cells()
"""


def timed(work, *arguments, **options):
    start = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - start, result


def process(*arguments, **environment):
    command = [sys.executable, *arguments]
    options = {"check": True, "capture_output": True, "env": os.environ | environment}
    return timed(subprocess.run, command, **options)[0]


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def ess_per_second(name, first, second, runs):
    """The baseline is given its compiled model; `fit` is timed whole."""
    compiled, ours, theirs = textbook.compiled(first, second), [], []
    for seed in range(1, 6):
        seconds, post = timed(popnoise.fit, first, second, seed=seed)
        ours.append((textbook.ess(post.trace) / seconds, seconds))
        if seed <= runs:
            seconds, trace = timed(textbook.sample, compiled, seed)
            theirs.append((textbook.ess(trace) / seconds, seconds))
    ours, theirs = statistics.median_low(ours), statistics.median_low(theirs)
    rates = (f"{rate:,.1f} ESS/s in {seconds:.2f} s" for rate, seconds in (ours, theirs))
    row(f"posterior, {name}", *rates, f"{ours[0] / theirs[0]:,.1f}× faster")


def own_times(name, *cases):
    sets = [popnoise.simulate(**case, seed=1) for case in cases]
    runs = [[timed(popnoise.fit, s.first, s.second, seed=i)[0] for s in sets] for i in range(3)]
    hard, easy = pd.DataFrame(runs).median()
    row(name, f"{hard:.2f} s", f"{easy:.2f} s", f"{hard / easy:.2f}× the time")


def commands(name, file, *reporters, runs):
    ours = ["-m", "popnoise", "fit", file, "--reporters", *reporters]
    with tempfile.TemporaryDirectory() as empty:
        cold = process(*ours, XDG_CACHE_HOME=empty)
    pairs = [(process(*ours), process(textbook.__file__, file, *reporters)) for _ in range(runs)]
    warm, theirs = map(statistics.median, zip(*pairs, strict=True))
    times = f"{warm:.1f} s ({cold:.0f} s cold)", f"{theirs:.1f} s"
    row(f"whole `popnoise fit` command, {name}", *times, f"{theirs / warm:.1f}× faster")


def many_groups():
    sets = [popnoise.simulate(2000, seed=seed) for seed in range(24)]
    estimates, start = [popnoise.estimate(s.first, s.second) for s in sets], time.process_time()
    seconds, _ = timed(popnoise.fit_many, estimates, seed=1)
    busy = (time.process_time() - start) / seconds
    row("24 groups", f"{seconds:.0f} s", "", f"{busy:.2f} of {os.cpu_count()} cores busy")


def main():
    row("work", "popnoise", "against", "ratio")
    row(*["---"] * 4)
    popnoise.fit([1, 2, 3, 5, 4], [2, 1, 4, 5, 3], seed=1)
    process("-c", MILLION)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    row("1,000,000 cells with `cells()`", f"{peak:.2f} GB", "", "")
    skewed = {"means": "lognormal", "variance_power": 1}
    own_times("1,000,000 cells against 40,000", skewed | {"n": 10**6}, skewed | {"n": 40_000})
    tight = {"n": 10_000, "intrinsic": 0.0002, "extrinsic": 0.0398}
    own_times("ρ = 0.995 against ρ = 0.5", tight, tight | {"intrinsic": 0.02, "extrinsic": 0.02})
    many_groups()
    m22 = pd.read_csv(DATA / "elowitz_2002.csv").query("strain == 'M22'")
    ess_per_second("M22, 250 cells", m22.CFP.to_numpy(), m22.YFP.to_numpy(), runs=5)
    yang = pd.read_csv(YANG)
    ess_per_second("Yang, 40,683 cells", yang.CFP.to_numpy(), yang.mCherry.to_numpy(), runs=1)
    with tempfile.TemporaryDirectory() as folder:
        m22.to_csv(file := Path(folder) / "m22.csv", index=False)
        commands("M22", file, "CFP", "YFP", runs=3)


if __name__ == "__main__":
    main()
