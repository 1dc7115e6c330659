"""The detectors' maxima, carried through the corrections and normalisations of the cells."""

import math
from typing import Any

import numpy as np

from popnoise.cells.sample import Sample
from popnoise.results import Floats

type Maxima = tuple[Any, Any]
"""A float for each reporter, or an array of them along leading axes. Infinite where unknown."""


def correct_maxima(maxima: tuple[float, float], raw: Sample, corrected: Sample) -> Maxima | None:
    """Return the largest corrected value that any of the cells could have had.

    A size correction shifts each cell by its own amount, so this takes the largest shift.
    """
    bounds = np.full((2, *raw.first.shape[:-1]), math.inf)
    pairs = ((raw.first, corrected.first), (raw.second, corrected.second))
    for index, (raw_values, corrected_values) in enumerate(pairs):
        if maxima[index] < math.inf:
            headroom = np.maximum(maxima[index] - raw_values, 0)
            bounds[index] = np.fmax.reduce(corrected_values + headroom, axis=-1)
    return _pack_maxima(bounds)


def divide_maxima(maxima: Maxima | None, factors: Floats) -> Maxima | None:
    if maxima is None:
        return None
    return _pack_maxima(np.array([maxima[0] / factors[0], maxima[1] / factors[1]]))


def log2_maxima(maxima: Maxima | None) -> Maxima | None:
    if maxima is None:
        return None
    return _pack_maxima(np.log2(maxima))


def average_maxima(maxima: Maxima | None) -> Maxima | None:
    """Return the maxima after quantile normalisation, which averages the order statistics."""
    if maxima is None:
        return None
    average = np.mean(maxima, axis=0)
    return _pack_maxima(np.array([average, average]))


def _pack_maxima(bounds: Floats) -> Maxima | None:
    if np.isinf(bounds).all():
        return None
    if bounds.ndim == 1:
        return float(bounds[0]), float(bounds[1])
    return bounds[0], bounds[1]
