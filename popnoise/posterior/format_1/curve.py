"""Format 1's noise curve: intrinsic noise as a smooth function of a cell's mean.

Half a cell's (C − Y)² estimates its variance, and a local power law is fitted to those. The cell's
mean is not seen, and the right stand-in for it depends on how skewed the reporters are. So the fit
is made with three, and the band spans them all.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from popnoise.cells.prepared import Cells
from popnoise.errors import DataError
from popnoise.moments.influence import TINY, Errors, covariance
from popnoise.moments.student import critical_value
from popnoise.posterior.fitted_model import rotate_cells
from popnoise.results import Floats

POINTS, FEWEST_CELLS = 60, 10
OUTER_CELLS, OUTER_SHARE = 3, 0.01  # the curve stops short of the dimmest and brightest cells
BANDWIDTH = 2.0  # times the SD of the places, times n^(−1/5)
STRATA_PER_WIDTH, REACH = 6, 6  # cells are pooled in strata, up to REACH bandwidths past the ends
SMOOTHING_DOUBT, MOST_DOUBT = 2, 1.5  # times the smoothing's estimated error, and its cap
BLUR_DOUBT, MOST_BLUR = 2, 0.35  # the model's draws undo only part of the averages' blur
STEPS, LONGEST_STEP, RIDGE = 40, 0.5, 1e-6


def noise_curve(cells: Cells, table: Floats, level: float) -> pd.DataFrame:
    """`table` holds each cell's posterior mean and the ends of its interval."""
    (average, difference), (mean, lower, upper) = rotate_cells(cells), table[:, :3].T
    lit = (lower > 0) & (average > 0)  # noise relative to the mean says nothing of dark cells
    if not (logged := cells.scaled or cells.by_mean or lit.all()):
        lit[:] = True
    if (count := np.count_nonzero(lit)) < FEWEST_CELLS:
        raise DataError(
            f"A curve needs {FEWEST_CELLS} cells whose means are clearly above zero, not {count}."
        )
    scores = np.random.default_rng(0).standard_normal(len(mean)) / critical_value(level)
    drawn = mean + scores * np.where(scores > 0, upper - mean, mean - lower)
    product = average**2 - difference**2 / 4
    geometric = np.where(logged & (product > 0) & (average > 0), np.sqrt(abs(product)), average)
    places = np.array([mean, drawn, average, geometric])
    if logged:
        places = np.log(np.where(places > 0, places, np.nan))
    outer = max(OUTER_CELLS / count, OUTER_SHARE)
    low, high = np.quantile(places[0, lit], [outer, 1 - outer])
    grid = np.linspace(low, high, POINTS)
    units = np.arange(len(mean)) if cells.cluster is None else cells.cluster
    widths = BANDWIDTH * np.nanstd(places[1:, lit], axis=1) * count**-0.2 + TINY
    fits = [
        _local_fit(x / width, difference**2 / 2, units, grid / width, level)
        for x, width in zip(places[1:], widths, strict=True)
    ]
    values, least, most = np.stack(fits, axis=1)
    value = values.mean(axis=0)
    blur = np.minimum(BLUR_DOUBT * abs(values[0] - values[1]), MOST_BLUR)
    doubt = np.hypot(_smoothing_doubt(value, grid, places[0, lit], widths[0]), blur)
    down, up = np.hypot([value - least.min(axis=0), most.max(axis=0) - value], doubt)
    with np.errstate(over="ignore"):
        ends = np.exp([value, value - down, value + up])
    if (blank := cells.blank) is not None:
        spread = covariance(blank, lambda part, block, u, v: [(u - v) ** 2 / 2])
        down, up = np.hypot(ends[1:] - ends[0], Errors.within(blank, spread).margin(level))
        ends = ends[0] - blank.moments.difference / 2 + np.array([np.zeros(POINTS), -down, up])
    at = np.exp(grid) if logged else grid
    found = {"intrinsic": ends / at**2 if cells.scaled else ends, "variance": ends}
    columns = {
        name + end: values
        for name, three in found.items()
        for end, values in zip(("", "_lower", "_upper"), three, strict=True)
    }
    return pd.DataFrame({"mean": at, **columns})


def _smoothing_doubt(value: Floats, grid: Floats, places: Floats, width: float) -> Floats:
    """How far smoothing may have moved the log variance.

    It flattens bends. And in or beside a valley it extends a slope that noise hides within a mode,
    where the curve's overall slope is as good a guess.
    """
    counts, edges = np.histogram(places, 4 * POINTS)
    offsets = ((edges[1:] + edges[:-1]) / 2)[counts > 0] - grid[:, None]
    distance = np.average(offsets, axis=1, weights=_kernel(offsets / width) * counts[counts > 0])
    step = grid[1] - grid[0] + TINY
    slopes = np.gradient(value, step)
    flattened = np.gradient(slopes, step) * width**2 / 2
    doubt = SMOOTHING_DOUBT * np.hypot(flattened, (slopes - slopes.mean()) * distance)
    return doubt.clip(max=MOST_DOUBT)


def _kernel(offsets: Floats) -> Floats:
    return np.exp(-0.5 * (offsets**2 - np.min(offsets**2, axis=1, keepdims=True)))


def _local_fit(
    places: Floats, halves: Floats, units: NDArray[np.intp], grid: Floats, level: float
) -> Floats:
    """The log variance and its limits along the `grid`, which like `places` is in bandwidths."""
    near = (places > grid[0] - REACH) & (places < grid[-1] + REACH)
    places, halves, units = places[near], halves[near], units[near]
    stratum = np.unique(np.round(places * STRATA_PER_WIDTH), return_inverse=True)[1]
    by_unit = [sparse.csc_array((x, (units, stratum))) for x in (halves, np.ones(len(halves)))]
    sums, counts = (each.sum(axis=0) for each in by_unit)
    sums += RIDGE**2 * sums.mean() + TINY  # reporters may tie
    offsets = np.bincount(stratum, places) / counts - grid[:, None]
    kernel = _kernel(offsets)
    design = np.stack([np.ones_like(offsets), offsets], axis=1)
    weighted = design * kernel[:, None]
    leverage = np.linalg.solve((weighted * counts) @ design.mT + RIDGE * np.eye(2), weighted)
    line = np.log(kernel @ sums / (kernel @ counts))[:, None] * [1, 0]
    for _ in range(STEPS):  # Fisher scoring, for a gamma regression with a log link
        inverse = np.exp(-np.vecmat(line, design).clip(min=np.log(TINY) / 4))
        line += np.matvec(leverage, sums * inverse - counts).clip(-LONGEST_STEP, LONGEST_STEP)

    own, both = leverage[:, 0], sparse.hstack(by_unit)
    products = (both.T @ both).toarray()
    influence = np.hstack([own * inverse, -own])
    # The units that a point rests on, counted as equal ones. Few understate their own scatter.
    worth = 1 / np.vecdot(own @ products[len(counts) :, len(counts) :], own)
    freedom = np.maximum(worth - 1, 2)
    scatter = np.vecdot(influence @ products, influence) * (freedom + 2) / freedom
    variance = np.maximum(scatter, 2 * own**2 @ counts)  # at least that of normal reporters
    return line[:, 0] + np.outer([0, -1, 1], critical_value(level, freedom) * np.sqrt(variance))
