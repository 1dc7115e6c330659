"""Coverage and width of the closed form's intervals, with and without the detector's maximum.

POPNOISE_DATA=/path/to/data python benchmarks/detector_max.py
"""

from functools import partial

import numpy as np
import pandas as pd
from populations import log_normal, real_samples, resampled

import popnoise

CELL_COUNTS = (100, 300, 3000)
DATA_SET_COUNT = 1000
POOL_SIZE = 500_000
CYTOMETER_MAX = 2**18 - 1
REAL_NAMES = (
    "transfected cells",
    "mkate control",
    "mkate control, saturated events kept",
    "eyfp control",
)


def build_populations():
    """Return each population's sampler and the detector's maximum, by name."""
    real = real_samples()
    populations = {name: (real[name], CYTOMETER_MAX) for name in REAL_NAMES}
    rng = np.random.default_rng(2028)
    for log_sd in (1.2, 1.8):
        truth = log_normal(POOL_SIZE, rng, log_sd)
        pool = np.array([truth.first, truth.second])
        for quantile in (0.99, 0.999, 0.9999):
            maximum = np.quantile(pool, quantile)
            name = f"log-SD {log_sd}, top {100 * (1 - quantile):.2g}%"
            clipped = np.minimum(pool, maximum)
            populations[f"{name} clipped"] = partial(resampled, pool=clipped), maximum
            if quantile == 0.999:
                in_range = pool[:, pool.max(axis=0) < maximum]
                populations[f"{name} dropped"] = partial(resampled, pool=in_range), maximum
    return populations


def summarize_intervals(noise, truth):
    """Format each component's coverage in percent, and its median width over the truth."""
    coverages = []
    widths = []
    for component in ("intrinsic", "extrinsic"):
        interval = getattr(noise, component)
        true_value = getattr(truth, component)
        usable = np.isfinite(interval.value)
        covered = (interval.lower <= true_value) & (true_value <= interval.upper)
        coverages.append(100 * covered[usable].mean())
        widths.append(np.nanmedian(interval.upper - interval.lower) / true_value)
    return "{:.1f} / {:.1f} ({:.2f} / {:.2f})".format(*coverages, *widths)


def main():
    rows = {}
    for index, (name, (draw_cells, maximum)) in enumerate(build_populations().items()):
        rows[name] = {}
        for cell_count in CELL_COUNTS:
            rng = np.random.default_rng([2028, index, cell_count])
            truth = draw_cells((DATA_SET_COUNT, cell_count), rng)
            estimate = partial(popnoise.estimate, truth.first, truth.second, saturated="keep")
            rows[name][cell_count] = summarize_intervals(estimate(detector_max=maximum), truth)
            if cell_count == CELL_COUNTS[0]:
                baseline = summarize_intervals(estimate(), truth)
        rows[name][f"{CELL_COUNTS[0]}, maximum unknown"] = baseline
    table = pd.DataFrame(rows).T.rename_axis("population")
    print(table.to_markdown(disable_numparse=True))


if __name__ == "__main__":
    main()
