"""The spacing of a grid's rows, levels, knots and columns."""

import numpy as np
from scipy.optimize import brentq

from popnoise.posterior.mixture.pilot import Pilot
from popnoise.results import Floats

COLUMN_COUNT = 19
CENTRAL_COLUMN_WIDTH = 0.36  # in SDs of the difference
MIN_OUTER_COLUMN_EDGE = 7.0
LOWER_ROW_COUNT, UPPER_ROW_COUNT = 5, 14


def compute_midpoints(edges: Floats) -> Floats:
    return (edges[1:] + edges[:-1]) / 2


def space_positions(quantile_positions: Floats, count: int) -> Floats:
    """Return increasing positions over the bulk, closer together where the cells are dense."""
    first, last = quantile_positions[[0, -1]]
    by_score = np.linspace(0, 1, len(quantile_positions))
    by_position = (quantile_positions - first) / (last - first)
    fractions = np.linspace(0, 1, count)
    adaptive = np.interp(fractions, (by_score + by_position) / 2, quantile_positions)
    return 0.8 * adaptive + 0.2 * np.linspace(first, last, count)


def compute_edges(
    pilot: Pilot,
    quantiles: Floats,
    limits: tuple[float, float],
    bulk_count: int,
    lower_count: int = LOWER_ROW_COUNT,
) -> Floats:
    """Return edges between the `limits`, of which `bulk_count` intervals span the `quantiles`."""
    bulk = space_positions(pilot.transform(quantiles), bulk_count + 1)
    bottom, top = pilot.transform(np.array(limits))
    width = float(np.diff(bulk).mean())
    below = bulk[0] - _space_geometrically(bulk[0] - bottom, width, lower_count)
    above = bulk[-1] + _space_geometrically(top - bulk[-1], width, UPPER_ROW_COUNT)
    return pilot.invert(np.concatenate([below[::-1], bulk, above]))


def _space_geometrically(distance: float, first_width: float, count: int) -> Floats:
    """Return the ends of `count` widening intervals that span `distance`."""
    ratio = max(distance / (count * first_width), 1)
    widths = np.geomspace(1, ratio**1.5, count)
    return distance * np.cumsum(widths) / widths.sum()


def align_with_integers(row_edges: Floats) -> Floats:
    """Return edges halfway between the possible averages of two counts."""
    steps = np.ceil(2 * row_edges[row_edges > 0])
    return (np.unique([0, 1, *steps, steps[-1] + 1]) - 0.5) / 2


def compute_column_edges(largest_residual: float) -> Floats:
    """Return edges that widen as a hyperbolic sine, with the outer columns unbounded."""
    steps = np.arange(COLUMN_COUNT - 1) - (COLUMN_COUNT - 2) / 2
    outer_edge = max(MIN_OUTER_COLUMN_EDGE, 0.8 * largest_residual)

    def compute_inner_edges(growth: float) -> Floats:
        return CENTRAL_COLUMN_WIDTH * np.sinh(growth * steps) / growth

    growth = brentq(lambda value: compute_inner_edges(value)[-1] - outer_edge, 0.01, 20)
    return np.concatenate([[-np.inf], compute_inner_edges(growth), [np.inf]])
