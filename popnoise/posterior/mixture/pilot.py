"""Rough curves of the difference against the average, which centre and scale the grid."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from popnoise.posterior.mixture.coordinates import Points
from popnoise.results import Floats

MIN_GROUP_SIZE = 15
MAX_GROUP_COUNT = 14
DIM_FRACTION = 0.1
SD_PER_ABSOLUTE_DEVIATION = np.sqrt(np.pi / 2)
MAX_DEVIATION = 3  # in SDs
DEFAULT_EXPONENT = 0.75  # between counting noise and multiplicative noise
MIN_RELATIVE_SD = 0.05  # of the median group's SD, since tied reporters have none


@dataclass(frozen=True, eq=False)
class Pilot:
    """The mean and SD of the difference at each average, interpolated between groups of cells."""

    cofactor: float
    """The c of asinh(average / c), a scale that is logarithmic above the noise of dim cells."""
    mean_difference: float
    positions: Floats
    relative_offsets: Floats
    log_sds: Floats
    exponent: float
    """Beyond the groups, the SD grows as the magnitude to this power."""
    min_sd: float = 0.0

    def transform(self, values: Floats) -> Floats:
        return np.arcsinh(values / self.cofactor)

    def invert(self, positions: Floats) -> Floats:
        return self.cofactor * np.sinh(positions)

    def compute_magnitude(self, values: Floats) -> Floats:
        return np.hypot(values, self.cofactor)

    def compute_offset(self, average: Floats) -> Floats:
        ratio = np.interp(self.transform(average), self.positions, self.relative_offsets)
        return self.mean_difference + ratio * self.compute_magnitude(average)

    def compute_sd(self, average: Floats) -> Floats:
        log_sd = np.interp(self.transform(average), self.positions, self.log_sds)
        sd = np.exp(log_sd) * self.compute_magnitude(average) ** self.exponent
        return np.maximum(sd, self.min_sd)

    @classmethod
    def fit(cls, points: Points, cofactor: float, fixed_ratio: float | None) -> Self:
        """Fit the curves. `fixed_ratio` is the offset over the average, where theory gives it."""
        order = np.argsort(points.average, kind="stable")
        average = points.average[order]
        difference = points.difference[order]
        magnitude = np.hypot(average, cofactor)
        position = np.arcsinh(average / cofactor)
        group = _assign_groups(position)
        sizes = np.bincount(group)
        positions = np.bincount(group, position) / sizes

        if fixed_ratio is None:
            mean_difference = float(difference.mean())
            ratios = _estimate_ratios(difference - mean_difference, magnitude, group)
        else:
            mean_difference = 0.0
            ratios = np.full(len(sizes), fixed_ratio)
        trend = np.interp(position, positions, ratios) * magnitude
        residuals = difference - mean_difference - trend

        sds = np.full(len(sizes), np.inf)
        for _ in range(3):  # one outlier must not widen its group's columns
            deviations = np.minimum(abs(residuals), MAX_DEVIATION * sds[group])
            sds = SD_PER_ABSOLUTE_DEVIATION * np.bincount(group, deviations) / sizes
        floor = MIN_RELATIVE_SD * min(cofactor, sds.max())
        log_sds = np.log(np.maximum(sds, max(floor, 1e-9 * cofactor)))
        log_magnitudes = np.log(np.bincount(group, magnitude) / sizes)
        exponent = _estimate_exponent(log_magnitudes, log_sds)
        log_sds -= exponent * log_magnitudes
        return cls(cofactor, mean_difference, positions, ratios, log_sds, exponent)


def estimate_cofactor(points: Points) -> float:
    """Return the scale below which the averages are noise about zero."""
    lowest, dim_limit = np.quantile(points.average, [0.01, DIM_FRACTION])
    dim_noise = np.std(points.difference[points.average <= dim_limit])
    magnitudes = abs(points.average)
    # Exact zeros have no noise, so the smallest other values set the scale.
    nonzero = magnitudes[magnitudes > 0]
    return float(max(dim_noise, -lowest, 0.2 * np.quantile(nonzero, DIM_FRACTION)))


def _assign_groups(sorted_positions: Floats) -> np.ndarray:
    """Return each cell's group. Groups are equally wide in normal scores, and ties share one."""
    cell_count = len(sorted_positions)
    end_size = max(MIN_GROUP_SIZE, np.sqrt(cell_count) / 2)
    if cell_count < 2 * end_size:
        return np.zeros(cell_count, int)
    boundary_count = int(min(np.log2(cell_count) - 3, MAX_GROUP_COUNT - 1))
    end_score = -ndtri(end_size / cell_count)
    ranks = ndtr(np.linspace(-end_score, end_score, boundary_count)) * cell_count
    boundaries = sorted_positions[ranks.astype(int)]
    return np.unique(np.searchsorted(boundaries, sorted_positions), return_inverse=True)[1]


def _estimate_ratios(difference: Floats, magnitude: Floats, group: np.ndarray) -> Floats:
    """Return each group's difference over its magnitude, shrunk to their common value.

    The shrinkage is James and Stein's, with a threshold that noise alone rarely exceeds.
    """
    sizes = np.bincount(group)
    relative = difference / magnitude
    ratios = np.bincount(group, relative) / sizes
    variances = np.bincount(group, (relative - ratios[group]) ** 2) / np.maximum(sizes - 1, 1)
    precisions = sizes / np.maximum(variances, 1e-4 * variances.mean() + 1e-30)
    common_ratio = np.average(ratios, weights=precisions)
    chi_square = precisions @ (ratios - common_ratio) ** 2
    threshold = len(sizes) + 3 * np.sqrt(2 * len(sizes))
    retained = 1 - (threshold / max(chi_square, threshold)) ** 2
    return common_ratio + retained * (ratios - common_ratio)


def _estimate_exponent(log_magnitudes: Floats, log_sds: Floats) -> float:
    """Return the slope of a ridge regression, which a narrow range leaves at its default."""
    deviations = log_magnitudes - log_magnitudes.mean()
    excess = log_sds - DEFAULT_EXPONENT * deviations
    slope = deviations @ excess / (deviations @ deviations + 0.5)
    return float(np.clip(DEFAULT_EXPONENT + slope, 0, 1))
