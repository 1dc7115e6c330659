"""Sampling error without a model: how far each cell, or cluster, moves an estimate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from popnoise.cells.prepared import Cells
from popnoise.cells.sample import Sample, along
from popnoise.cells.signal_moments import stack_reporters
from popnoise.moments.spillover_error import normalize_drifts
from popnoise.moments.student import critical_value
from popnoise.results import Floats

TINY = 1e-300

type Influence = Callable[[Sample, slice, Floats, Floats], Sequence[Floats]]
"""From a block of a sample and its centred reporters, each cell's influence on k estimates."""


@dataclass(frozen=True)
class Errors:
    """The sampling covariance of k estimates, with shape (..., k, k)."""

    covariance: Floats
    unsteadiness: Floats
    """Each variance squared over its degrees of freedom, which adds across samples."""

    @classmethod
    def within(cls, sample: Sample, covariance: Floats) -> Self:
        variance = np.diagonal(covariance, axis1=-2, axis2=-1)
        return cls(covariance, variance**2 / np.expand_dims(sample.degrees_of_freedom, -1))

    @classmethod
    def from_shifts(cls, shifts: Floats) -> Self:
        """Return the errors of independent sources of known size, given a column for each."""
        return cls(shifts @ shifts.T, np.zeros(len(shifts)))

    @property
    def standard(self) -> Floats:
        return np.sqrt(abs(np.diagonal(self.covariance, axis1=-2, axis2=-1)))

    def margin(self, level: float) -> Floats:
        """Student's t times each standard error, at Satterthwaite's degrees of freedom."""
        freedom = np.maximum(self.standard**4, TINY) / np.maximum(self.unsteadiness, TINY)
        return critical_value(level, freedom) * self.standard

    def __add__(self, other: "Errors") -> "Errors":
        """The errors of estimates that rest on two independent samples."""
        return Errors(self.covariance + other.covariance, self.unsteadiness + other.unsteadiness)


def errors_of(cells: Cells, influence: Influence) -> Errors:
    """Return the error of some estimates from the cells, their blank and the spillover matrix."""
    errors = compute_sampling_errors(cells, influence)
    if cells.drifts is None:
        return errors
    return errors + Errors.from_shifts(_compute_drift_shifts(cells, influence))


def compute_sampling_errors(cells: Cells, influence: Influence) -> Errors:
    """Return the error of some estimates from sampling the cells and their blank."""
    first, *rest = (Errors.within(part, covariance(part, influence)) for part in cells.parts)
    return sum(rest, first)


def _compute_drift_shifts(cells: Cells, influence: Influence) -> Floats:
    """Return a column for each drift: the change in the mean influence when it moves the cells."""
    mixings, mean_shifts = normalize_drifts(cells)
    shifts: Any = 0.0
    for part, sign in zip(cells.parts, (1, -1), strict=False):
        centered = stack_reporters(part)
        centered -= centered.mean(axis=1, keepdims=True)
        deviations = centered.copy()
        if part is cells.sample and part.size is not None and cells.slopes is not None:
            deviations[:2] += np.array(cells.slopes) @ part.size
        columns = []
        for mixing, mean_shift in zip(mixings, mean_shifts, strict=True):
            change = (mixing @ deviations)[:2]
            if part is cells.sample:  # the shift is already net of the blank's
                change += mean_shift[:2, None]
            raised = influence(part, slice(None), *(centered[:2] + change))
            lowered = influence(part, slice(None), *(centered[:2] - change))
            columns.append(np.mean(np.subtract(raised, lowered), axis=-1) / 2)
        shifts += sign * np.transpose(columns)
    return shifts


def covariance(sample: Sample, influence: Influence) -> Floats:
    """The sampling covariance of the mean influences, with clusters as the units if given."""
    n = np.asarray(sample.n, float)[..., None, None]
    if sample.cluster is not None:
        rows = influence(sample, slice(None), *sample.centred())
        summed = np.stack([sample.by_cluster(row) for row in rows], axis=-2)
        share = sample.cluster_sizes[..., None, :] / n
        # A large cluster pulls the estimate its own way, which hides part of its deviation.
        summed = (summed - share * summed.sum(axis=-1, keepdims=True)) / np.sqrt(1 - share)
        return summed @ summed.mT / n**2
    sums: Any = 0.0
    products: Any = 0.0
    for cells in sample.blocks():
        block = np.stack(influence(sample, *cells), axis=-2)
        sums += block.sum(axis=-1, keepdims=True)
        products += np.vecdot(block[..., None, :], block[..., None, :, :])
    return (products - sums * sums.mT / n) / (n * (n - 1))


def design_effect(sample: Sample) -> float:
    """How many of one data set's cells say as much about a variance as an independent cell does."""
    if sample.cluster is None:
        return 1.0
    clustered, independent = (
        np.diagonal(covariance(each, lambda part, block, u, v: [(u + v) ** 2, (u - v) ** 2]))
        for each in (sample, replace(sample, cluster=None))
    )
    return float(np.max(clustered / np.maximum(independent, TINY), initial=1))


def on_means(cells: Cells, part: Sample, block: slice, u: Floats, v: Floats) -> Sequence[Floats]:
    """Each cell's influence on its own sample's two means, which the size correction keeps."""
    if part.size is None or cells.slopes is None:
        return u, v
    size = part.size[..., block]
    if part is cells.sample:
        return u + along(cells.slopes[0], size), v + along(cells.slopes[1], size)
    # The blank's line is read at the cells' mean size, so its slope's error counts too.
    leverage = 1 + along(part.per_size(np.asarray(cells.size_gap)), size)
    return u * leverage, v * leverage
