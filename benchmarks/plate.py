"""A plate from raw files to a report, beside FlowCal: python benchmarks/plate.py FLOWCAL_PYTHON

The argument is a Python that has FlowCal, whose pins do not suit popnoise's environment.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import flowio
import numpy as np

WELLS, EVENTS = 96, 100_000
CHANNELS = ["FSC-A", "FSC-H", "SSC-A", "CFP", "YFP", "Time"]
SPILLOVER = np.array([[1, 0.15], [0.05, 1]])


def write(path: Path, brightness: list[float], rng: np.random.Generator) -> None:
    junk = rng.random((EVENTS, 1)) < 0.2
    scatter = np.where(junk, rng.lognormal(7, 1, (EVENTS, 3)), rng.lognormal(10, 0.25, (EVENTS, 3)))
    signal = brightness * rng.gamma(6, 1 / 6, (EVENTS, 1)) * rng.gamma(25, 0.04, (EVENTS, 2))
    detected = signal * ~junk @ SPILLOVER + rng.normal(100, 30, (EVENTS, 2))
    with path.open("wb") as file:
        flowio.create_fcs(
            file, np.c_[scatter, detected, np.arange(EVENTS)].ravel().tolist(), CHANNELS
        )


def timed(*command: object, cwd: str) -> tuple[float, float]:
    """Seconds, and the peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), cwd=cwd, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert not status
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main(flowcal: str) -> None:
    rng = np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as folder:
        (plate := Path(folder, "plate")).mkdir()
        for name, brightness in (("blank", [0, 0]), ("cfp", [8000, 0]), ("yfp", [0, 8000])):
            write(Path(folder, f"{name}.fcs"), brightness, rng)
        for well in range(WELLS):
            write(plate / f"{well + 1}.fcs", [2000 + 50 * well] * 2, rng)
        options = (
            "--reporters CFP YFP --control CFP=cfp.fcs --control YFP=yfp.fcs "
            "--background blank.fcs --densest 0.5 --out results --overwrite"
        )
        ours = [sys.executable, "-m", "popnoise", "estimate", "plate", *options.split()]
        theirs = [flowcal, Path(__file__).resolve().with_name("plate_flowcal.py")]
        runs = {"popnoise": timed(*ours, cwd=folder), "FlowCal": timed(*theirs, cwd=folder)}
        groups = json.loads(Path(folder, "results/summary.json").read_bytes())["groups"]
        found = [[group[name]["value"] for name in ("intrinsic", "extrinsic")] for group in groups]
        np.testing.assert_allclose(found, np.loadtxt(Path(folder, "flowcal.txt")), rtol=0.05)
    print("| | seconds | peak MB |\n|---|--:|--:|")
    for name, (seconds, memory) in runs.items():
        print(f"| {name} | {seconds:.1f} | {memory:,.0f} |")


if __name__ == "__main__":
    main(sys.argv[1])
