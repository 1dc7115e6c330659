"""The plane in which cells are binned: the reporters' average and their difference."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from popnoise.cells.prepared import Cells
from popnoise.cells.sample import Sample
from popnoise.posterior.mixture.dithering import dither_sample
from popnoise.results import Floats, Mask

INTEGER_TOLERANCE = 1e-6
MAX_COUNT_MEDIAN = 60
"""Above this median count, a normal distribution describes the reporters as well."""
MIN_DISPERSION = 0.8
"""Integers with a smaller variance than this multiple of Poisson's are rounded intensities."""


@dataclass(frozen=True, eq=False)
class Points:
    """Cells in the plane. Counts are in molecules, and other values on the normalised scale."""

    average: Floats
    difference: Floats
    censored: Mask
    """Whether either reporter is only a lower bound."""

    @classmethod
    def from_sample(cls, sample: Sample, units: Floats, censored: Mask | None = None) -> Self:
        first = sample.first * units[0]
        second = sample.second * units[1]
        if censored is None:
            censored = np.zeros((2, len(first)), bool)
        return cls((first + second) / 2, first - second, censored.any(axis=0))

    def take(self, index: slice | Mask | NDArray[np.intp]) -> Self:
        return type(self)(self.average[index], self.difference[index], self.censored[index])


def locate_cells(cells: Cells, units: Floats, is_counted: bool) -> tuple[Points, Floats]:
    """Return the points by which the cells are binned, and the variance of their dither."""
    sample, dither_variances = cells.sample, np.zeros(cells.sample.n)
    if not is_counted:
        sample, dither_variances = dither_sample(cells)
    return Points.from_sample(sample, units, cells.censored), dither_variances


def find_count_units(cells: Cells) -> Floats | None:
    """Return the factors that turn the reporters back into small counts, if they are such."""
    is_corrected = cells.blank is not None or cells.sample.size is not None
    if cells.single or is_corrected or "quantile" in cells.normalize:
        return None
    units = cells.units[:2]
    counts = np.array([cells.first, cells.second]) * units[:, None]
    if counts.min() < 0 or np.abs(counts - counts.round()).max() > INTEGER_TOLERANCE:
        return None
    if np.median(counts) > MAX_COUNT_MEDIAN:
        return None
    if _is_underdispersed(counts):
        return None
    return units


def _is_underdispersed(counts: Floats) -> bool:
    """Apply Pearson's dispersion test: given their total, two Poisson counts are binomial."""
    totals = counts.sum(axis=0)
    share = counts[0].sum() / totals.sum()
    is_positive = totals > 0
    residuals = counts[0, is_positive] - share * totals[is_positive]
    dispersion = np.mean(residuals**2 / totals[is_positive]) / (share * (1 - share))
    standard_error = np.sqrt(2 / len(residuals))
    return bool(dispersion < MIN_DISPERSION * np.exp(-2 * standard_error))
