"""Where the bulk of the cells lies, and how far beyond it a grid must extend."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from popnoise.cells.prepared import Cells
from popnoise.posterior.mixture.coordinates import Points
from popnoise.posterior.mixture.pilot import Pilot
from popnoise.results import Floats

LOWEST_RANK, QUANTILE_COUNT = 0.01, 41
MIN_TAIL_CELL_COUNT, MAX_TAIL_FRACTION = 10, 0.25
TAIL_SCORE_SPAN = 1.2
HIGHEST_SCORE, MAX_TYPICAL_SPREAD = 5, 1.5
"""The grid ends at this normal score of a log-normal tail whose log-SD is at most this."""
MIN_SHRINKAGE = 0.3
LOWEST_POSITIVE_MEAN = 0.08  # relative to the population's


@dataclass(frozen=True, eq=False)
class Bulk:
    quantiles: Floats
    """Of the average, at equally spaced normal scores. The first and last are the outer knots."""
    tail_scale: float
    last_score: float


def describe_bulk(points: Points, pilot: Pilot, cell_count: int) -> Bulk:
    """`points` may be a subsample of the `cell_count` cells."""
    tail_count = max(MIN_TAIL_CELL_COUNT, np.sqrt(cell_count) / 3)
    tail_fraction = min(tail_count / cell_count, MAX_TAIL_FRACTION)
    scores = np.linspace(ndtri(LOWEST_RANK), -ndtri(tail_fraction), QUANTILE_COUNT)
    positions = pilot.transform(points.average)
    last_known_score = -ndtri(np.clip(points.censored.mean(), tail_fraction, 0.9))
    limits = np.quantile(positions, ndtr([last_known_score - TAIL_SCORE_SPAN, last_known_score]))
    tail_scale = max(np.ptp(limits) / TAIL_SCORE_SPAN, positions.std() / 4)

    quantiles = np.quantile(positions, ndtr(np.minimum(scores, last_known_score)))
    quantiles += tail_scale * np.maximum(scores - last_known_score, 0)  # among censored cells
    if np.ptp(quantiles) < 0.01 * positions.std():  # ties, as of counts that are mostly zero
        quantiles += np.linspace(0, positions.std(), QUANTILE_COUNT)
    return Bulk(pilot.invert(quantiles), float(tail_scale), float(scores[-1]))


def find_range(
    cells: Cells, points: Points, units: Floats, pilot: Pilot, bulk: Bulk
) -> tuple[float, float]:
    """Return the lowest and the highest average on the grid."""
    averages = [points.average]
    if cells.dark is not None and cells.blank is not None:
        averages += [Points.from_sample(part, units).average for part in (cells.dark, cells.blank)]
    observed = np.concatenate(averages)
    smallest, largest = pilot.transform(np.array([observed.min(), observed.max()]))
    first_knot, last_knot = pilot.transform(bulk.quantiles[[0, -1]])
    scale = bulk.tail_scale
    lowest = min(smallest - 0.1 * scale, first_knot - min(2 * scale, 1))
    extent = (HIGHEST_SCORE - bulk.last_score) * min(scale, MAX_TYPICAL_SPREAD)
    highest = max(largest + 0.3 * extent, last_knot + extent)
    if cells.detector_max is not None and cells.censored is None:
        detector_max = pilot.transform(np.mean(cells.detector_max * units, keepdims=True))[0]
        highest = min(highest, max(detector_max, largest + 0.02 * scale, last_knot + 0.1 * scale))
    return float(pilot.invert(lowest)), float(pilot.invert(highest))


def estimate_reliability(points: Points) -> float:
    """Return an upper estimate of the cell means' share of the average's variance."""
    average = _winsorize_values(points.average)
    difference = _winsorize_values(points.difference)
    noise_fraction = min(difference.var() / 4 / max(average.var(), 1e-300), 1)
    return float(min(1 - noise_fraction * (1 - 3 / np.sqrt(len(average))), 1))


def shrink_quantiles(
    quantiles: Floats, mean: float, reliability: float, is_positive: bool
) -> Floats:
    """Return plausible quantiles of the cell means, which vary less than the averages do."""
    shrinkage = np.clip(1.25 * np.sqrt(reliability), MIN_SHRINKAGE, 1)
    shrunken = mean + shrinkage * (quantiles - mean)
    if not is_positive:
        return shrunken
    lowest = LOWEST_POSITIVE_MEAN * mean
    if shrunken[0] > 0:
        lowest = min(lowest, shrunken[0])
    return np.maximum(shrunken, np.geomspace(lowest, mean, len(quantiles)))


def _winsorize_values(values: Floats) -> Floats:
    return values.clip(*np.quantile(values, [0.01, 0.99]))
