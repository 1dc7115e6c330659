"""Separate populations in a scatter density: the cells, debris and larger particles."""

from dataclasses import dataclass

import numpy as np

from popnoise.data.values import Integers
from popnoise.results import Floats

MAX_SADDLE_RATIO = 0.75
"""Two peaks are separate if the density between them falls below this share of the lower one."""
MIN_SADDLE_Z_SCORE = 3


@dataclass(frozen=True)
class ScatterPopulation:
    """The basin of one peak of the density."""

    peak: int
    """The flat index of its densest bin, which is also its label."""
    share: float
    """Of the events on the grid."""


def label_populations(density: Floats, variance: Floats) -> Integers:
    """Return each bin's label: the flat index of the peak that it belongs to.

    Bins climb to their local maximum. A maximum then joins a higher one if the saddle between
    them is shallow, or within the sampling error that `variance` gives.
    """
    labels = _climb_to_maxima(density)
    if labels.min() == labels.max():
        return labels
    heights, variances = density.ravel(), variance.ravel()
    parents = np.arange(density.size)

    def find_root(peak: int) -> int:
        while parents[peak] != peak:
            peak = parents[peak]
        return peak

    for saddle, first, second in _list_saddles(density, labels):
        lower, higher = sorted([find_root(first), find_root(second)], key=heights.__getitem__)
        depth = heights[lower] - heights[saddle]
        is_deep = heights[saddle] < MAX_SADDLE_RATIO * heights[lower]
        is_clear = depth**2 > MIN_SADDLE_Z_SCORE**2 * (variances[lower] + variances[saddle])
        if not (is_deep and is_clear):
            parents[lower] = higher
    return _follow_pointers(parents)[labels]


def list_populations(labels: Integers, counts: Floats) -> list[ScatterPopulation]:
    """Return the populations that have events, the largest first."""
    shares = np.bincount(labels.ravel(), counts.ravel()) / counts.sum()
    populations = [
        ScatterPopulation(peak, shares[peak]) for peak in np.flatnonzero(shares).tolist()
    ]
    return sorted(populations, key=lambda population: -population.share)


def _climb_to_maxima(density: Floats) -> Integers:
    pointers: Integers = np.arange(density.size).reshape(density.shape)
    highest = density
    for _ in range(2):  # the maximum over 3 × 3 bins is separable
        highest, pointers = _take_row_neighbours(highest, pointers)
        highest, pointers = highest.T, pointers.T
    # Where the density underflows, each bin would be a maximum of its own.
    pointers = np.where(highest > 0, pointers, density.argmax())
    return _follow_pointers(pointers.ravel()).reshape(density.shape)


def _take_row_neighbours(heights: Floats, pointers: Integers) -> tuple[Floats, Integers]:
    """Return the height and the pointer of the highest of each bin and those in adjacent rows."""
    best_heights, best_pointers = heights.copy("K"), pointers.copy("K")
    for target, source in ((np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:])):
        is_higher = heights[source] > best_heights[target]
        np.copyto(best_heights[target], heights[source], where=is_higher)
        np.copyto(best_pointers[target], pointers[source], where=is_higher)
    return best_heights, best_pointers


def _follow_pointers(pointers: Integers) -> Integers:
    """Return the fixed point that each index leads to."""
    while not np.array_equal(pointers[pointers], pointers):
        pointers = pointers[pointers]
    return pointers


def _list_saddles(density: Floats, labels: Integers) -> list[list[int]]:
    """Return the bin and the two labels of each pair of basins' highest pass, highest first."""
    bins, heights, labels = (
        np.arange(density.size).reshape(density.shape),
        density.ravel(),
        labels.ravel(),
    )
    first = np.concatenate([bins[:-1].ravel(), bins[:, :-1].ravel()])
    second = np.concatenate([bins[1:].ravel(), bins[:, 1:].ravel()])
    is_border = labels[first] != labels[second]
    first, second = first[is_border], second[is_border]
    passes = np.where(heights[first] < heights[second], first, second)
    borders = np.column_stack([passes, labels[first], labels[second]])
    borders = borders[np.argsort(-heights[passes], kind="stable")]
    _, highest = np.unique(borders[:, 1] * density.size + borders[:, 2], return_index=True)
    return borders[np.sort(highest)].tolist()
