"""The expressing cells' moments, from all cells' moments, the blank's and the dark fraction.

Dark cells add nothing to the raw moments of the signal, so no cell has to be classified.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from popnoise.cells.dark_fraction import BinnedInfluence, DarkFraction
from popnoise.cells.sample import BLOCK, Sample
from popnoise.results import Floats

COMPLEX_STEP = 1e-20

type Numbers = NDArray[Any]
"""Real, or complex while a derivative is taken."""
type Factors = list[tuple[Floats, Floats]]
"""Pairs of matrices with a column for each cell. A pair's mean outer product is a raw moment."""


@dataclass(frozen=True)
class SignalMoments:
    """Moments of the reporters in expressing cells, in the data's own units."""

    dark_fraction: Any
    means: Numbers
    covariance: Numbers
    """Without the blank's covariance, and without the part that size explains."""
    blank_covariance: Numbers
    explained: Numbers
    """The covariance that size explains."""

    def flatten(self) -> Numbers:
        matrices = np.ravel([self.covariance, self.blank_covariance, self.explained])
        return np.hstack([self.dark_fraction, self.means, matrices])

    @classmethod
    def unflatten(cls, vector: Numbers, reporter_count: int) -> Self:
        means, matrices = np.split(vector[1:], [reporter_count])
        return cls(vector[0], means, *matrices.reshape(3, reporter_count, reporter_count))


type Statistic = Callable[[SignalMoments], Numbers]


@dataclass(frozen=True)
class SignalEstimate:
    """`SignalMoments` with the sampling error of their flattened values."""

    moments: SignalMoments
    cell_covariance: Floats
    """The error from sampling the cells, and from the assumed shape of the signal."""
    blank_shifts: Floats
    """A column for each cell or cluster of the blank. Their outer products sum to its error."""
    degrees_of_freedom: tuple[float, float]
    """Of the cells' error and of the blank's."""

    def differentiate(self, statistic: Statistic) -> Floats:
        """Return the Jacobian of `statistic` by the flattened moments."""
        count = len(self.moments.means)
        return compute_jacobian(
            lambda vector: statistic(SignalMoments.unflatten(vector, count)), self.moments.flatten()
        )

    def propagate_errors(self, statistic: Statistic) -> tuple[Floats, Floats]:
        """Return the covariance of `statistic` that the cells cause, and that the blank causes."""
        jacobian = self.differentiate(statistic)
        shifts = jacobian @ self.blank_shifts
        return jacobian @ self.cell_covariance @ jacobian.T, shifts @ shifts.T

    def compute_standard_errors(self, statistic: Statistic) -> Floats:
        return np.sqrt(abs(np.diagonal(np.add(*self.propagate_errors(statistic)))))

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values. `blank_shifts` is reduced to a square factor of its covariance."""
        return {
            "reporter_count": len(self.moments.means),
            "moments": self.moments.flatten().tolist(),
            "cell_covariance": self.cell_covariance.tolist(),
            "blank_shifts": np.linalg.qr(self.blank_shifts.T, mode="r").T.tolist(),
            "degrees_of_freedom": list(self.degrees_of_freedom),
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(
            SignalMoments.unflatten(np.array(stored["moments"]), stored["reporter_count"]),
            np.array(stored["cell_covariance"]),
            np.array(stored["blank_shifts"]),
            tuple(stored["degrees_of_freedom"]),
        )


def compute_jacobian(function: Callable[[Numbers], Numbers], point: Floats) -> Floats:
    """Differentiate an analytic `function` by the complex-step method."""
    steps = point + 1j * COMPLEX_STEP * np.eye(len(point))
    return np.array([np.ravel(function(step)).imag for step in steps]).T / COMPLEX_STEP


def stack_reporters(sample: Sample) -> Floats:
    """Return a row for each reporter, with any third."""
    reporters = [sample.first, sample.second]
    if sample.third is not None:
        reporters.append(sample.third)
    return np.array(reporters)


def subtract_background(sample: Sample, blank: Sample) -> tuple[Floats, Floats]:
    """Return both samples' reporters less the blank's mean, or its regression on size."""
    values, blank_values = stack_reporters(sample), stack_reporters(blank)
    center = blank_values.mean(axis=1, keepdims=True)
    values, blank_values = values - center, blank_values - center
    if sample.size is None or blank.size is None:
        return values, blank_values
    mean_size = blank.size.mean(axis=1, keepdims=True)
    slopes = np.linalg.lstsq((blank.size - mean_size).T, blank_values.T)[0].T
    return (
        values - slopes @ (sample.size - mean_size),
        blank_values - slopes @ (blank.size - mean_size),
    )


def estimate_signal_moments(sample: Sample, blank: Sample, dark: DarkFraction) -> SignalEstimate:
    """Estimate the moments of one data set, with errors by the delta method."""
    values, blank_values = subtract_background(sample, blank)
    design, blank_design = _build_designs(sample, blank)
    cell_factors = [
        (design * (1 - dark.cell_weights), design),
        (values, values),
        (design, values),
        (design, design[: len(blank_design)]),
    ]
    blank_factors = [
        (blank_values, blank_values),
        (blank_design, blank_values),
        (blank_design[:1], dark.blank_influence[None]),
    ]
    shapes = [(len(left), len(right)) for left, right in cell_factors + blank_factors]
    offsets = np.cumsum([math.prod(shape) for shape in shapes])[:-1]
    gram = design @ design.T / sample.n
    blank_gram = blank_design @ blank_design.T / blank.n

    def solve_moments(vector: Numbers) -> SignalMoments:
        parts = np.split(vector, offsets)
        expressing_gram, *matrices, dark_shift = map(np.reshape, parts, shapes, strict=True)
        matrices.insert(0, expressing_gram - gram * dark_shift)
        return _solve_moments(matrices, blank_gram, sample.n, blank.n)

    controls = dark.controls
    cell_means, cell_slopes = _regress_products(cell_factors, controls.cell_influence)
    blank_means, blank_slopes = _regress_products(blank_factors, controls.blank_influence)
    raw_slopes = np.vstack([cell_slopes, blank_slopes])
    raw_moments = np.hstack([cell_means, blank_means]) - raw_slopes @ controls.values

    jacobian = compute_jacobian(lambda vector: solve_moments(vector).flatten(), raw_moments)
    by_cells, by_blank = np.split(jacobian, [len(cell_means)], axis=1)
    slopes = jacobian @ raw_slopes
    cell_influence = _compute_influence(by_cells, cell_factors, slopes, controls.cell_influence)
    blank_influence = _compute_influence(by_blank, blank_factors, slopes, controls.blank_influence)
    cell_shifts = sum_by_unit(cell_influence, sample)
    model_shift = dark.model_error * jacobian[:, -1]
    return SignalEstimate(
        solve_moments(raw_moments),
        cell_shifts @ cell_shifts.T + np.outer(model_shift, model_shift),
        sum_by_unit(blank_influence, blank),
        (float(sample.degrees_of_freedom), float(blank.degrees_of_freedom)),
    )


def _iterate_products(factors: Factors) -> Iterator[tuple[slice, Floats]]:
    """Yield each block of cells with their flattened outer products, a column for each cell."""
    for start in range(0, factors[0][0].shape[1], BLOCK):
        block = slice(start, start + BLOCK)
        rows = [row[block] * right[:, block] for left, right in factors for row in left]
        yield block, np.vstack(rows)


def _regress_products(factors: Factors, controls: BinnedInfluence) -> tuple[Floats, Floats]:
    """Return the raw moments, and their slopes on the standardised control variates."""
    sums, cross_products = [], []
    for block, products in _iterate_products(factors):
        sums.append(products.sum(axis=1))
        cross_products.append(products @ controls.get_columns(block).T)
    count = len(controls.bins)
    return np.sum(sums, axis=0) / count, np.sum(cross_products, axis=0) / count**2


def _build_designs(sample: Sample, blank: Sample) -> list[Floats]:
    """Return each sample's intercept row, then its covariates on the cells' standard scale."""
    designs = []
    for part in (sample, blank):
        design = np.ones((1, part.n))
        if sample.size is not None and part.size is not None:
            centered = part.size - sample.size.mean(axis=1, keepdims=True)
            design = np.vstack([design, centered / sample.size.std(axis=1, keepdims=True)])
        designs.append(design)
    return designs


def _solve_moments(
    matrices: list[Numbers], blank_gram: Floats, cell_count: int, blank_count: int
) -> SignalMoments:
    expressing_gram, products, cross, gram, blank_products, blank_cross = matrices
    # What remains of the blank's coefficients after `subtract_background`: zero until reweighted.
    coefficients = np.linalg.solve(blank_gram, blank_cross)
    count = len(coefficients)
    shift = cross[:count].T @ coefficients
    cross = cross - gram @ coefficients
    blank_covariance = blank_products - blank_cross.T @ coefficients
    blank_covariance *= blank_count / (blank_count - count)
    products = products - shift - shift.T + coefficients.T @ gram[:count] @ coefficients
    products -= blank_covariance

    expressing = expressing_gram[0, 0]
    means = cross[0] / expressing
    fitted = cross.T @ np.linalg.solve(expressing_gram, cross) / expressing
    covariance = products / expressing - fitted
    lost_fraction = len(cross) / (cell_count * expressing - len(cross))  # Bessel's correction
    covariance = covariance + lost_fraction * (covariance + blank_covariance)
    explained = fitted - np.outer(means, means)
    return SignalMoments(1 - expressing, means, covariance, blank_covariance, explained)


def _compute_influence(
    jacobian: Floats, factors: Factors, slopes: Floats, controls: BinnedInfluence
) -> Floats:
    """Return each cell's influence on each flattened moment, up to a constant."""
    influence = np.empty((len(jacobian), len(controls.bins)))
    for block, products in _iterate_products(factors):
        influence[:, block] = jacobian @ products - slopes @ controls.get_columns(block)
    return influence


def sum_by_unit(influence: Floats, sample: Sample) -> Floats:
    """Return each independent unit's part of the error, with the leverage correction.

    `influence` is overwritten, because a copy would double the peak memory.
    """
    influence -= influence.mean(axis=1, keepdims=True)
    unit_sizes: Floats | int = 1
    if sample.cluster is not None:
        influence, unit_sizes = sample.by_cluster(influence), sample.cluster_sizes
    influence /= sample.n * np.sqrt(1 - unit_sizes / sample.n)
    return influence
