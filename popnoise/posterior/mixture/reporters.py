"""F, the distribution of a cell's two reporters given its mean and its variance class.

Each family factorises: a level and a class give the probability of a row, and a row and a class
give that of a column. A level uses a window of `CLASS_COUNT` consecutive classes.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, betaln, gammaln, ndtr

from popnoise.posterior.mixture.edges import COLUMN_COUNT
from popnoise.posterior.mixture.grid import BinGrid
from popnoise.results import Floats

CLASS_COUNT = 20
LOG_VARIANCE_EXTENT = 4.3  # from the pilot's variance to each end of a window, at least
LOG_DISPERSION_RANGE = (-7.5, 3.0)
MAX_ENUMERATED_TOTAL = 120
"""Above this total count, a beta distribution replaces the beta-binomial."""
POINTS_PER_LEVEL = 4


@dataclass(frozen=True, eq=False)
class Tables:
    """The two factors of F on a grid."""

    rows: Floats
    """P(row | level, class), with shape (rows, levels, `CLASS_COUNT`)."""
    columns: Floats
    """P(column | row, class), with shape (rows, all classes, columns)."""
    window_starts: NDArray[np.intp]
    step: float
    """The distance between classes on the log scale."""
    log_origins: Floats
    """The logarithm of the modelled variance in each level's first class."""
    typical_log_variances: Floats
    """The same for a typical cell of each level. Infinite if any class may be typical."""


class Family(Protocol):
    def compute_tables(self) -> Tables: ...

    def compute_variances(self, levels: NDArray[np.intp], means: Floats) -> Floats:
        """Return Σ² in each class, along a new last axis, of cells with these `means`."""

    def compute_log_density(
        self, average: Floats, residual: Floats, levels: NDArray[np.intp], means: Floats
    ) -> Floats:
        """Return log F in each class, up to a term that depends only on the observation."""


def select_family(grid: BinGrid, is_single: bool) -> Family:
    if is_single:
        return SingleReporter(grid)
    if grid.is_counted:
        return CountReporters(grid)
    if grid.is_multiplicative:
        return MultiplicativeReporters(grid)
    return NormalReporters(grid)


class NormalReporters:
    """The average is N(M, Σ²/2), and independently the difference is N(offset, 2Σ²)."""

    def __init__(self, grid: BinGrid) -> None:
        self.grid = grid
        self.typical_log_variances = _compute_typical_log_variances(grid)
        classes = _arrange_classes(grid, self.typical_log_variances)
        self.window_starts, self.step, self.variances = classes

    def compute_tables(self) -> Tables:
        grid = self.grid
        variances = _select_windows(self.variances, self.window_starts)
        sds = np.sqrt(variances / 2 + grid.shared_variance)
        scales = grid.row_sds[:, None] / np.sqrt(2 * self.variances)
        return Tables(
            rows=_integrate_rows(grid.row_edges[:, None, None], grid.level_edges, sds),
            columns=np.diff(ndtr(scales[..., None] * grid.column_edges)),
            window_starts=self.window_starts,
            step=self.step,
            log_origins=np.log(variances[:, 0]),
            typical_log_variances=self.typical_log_variances,
        )

    def compute_variances(self, levels: NDArray[np.intp], means: Floats) -> Floats:
        return _select_windows(self.variances, self.window_starts[levels])

    def compute_log_density(
        self, average: Floats, residual: Floats, levels: NDArray[np.intp], means: Floats
    ) -> Floats:
        variances = self.compute_variances(levels, means)
        average_variances = variances / 2 + self.grid.shared_variance
        squares = (average - means)[..., None] ** 2 / average_variances
        squares += residual[..., None] ** 2 / (2 * variances)
        return -(squares + np.log(variances * average_variances)) / 2


class MultiplicativeReporters:
    """Skewed reporters, with Σ² = φM² and a class for each squared CV φ.

    The average is log-normal, and given it the difference is normal with a proportional SD.
    """

    def __init__(self, grid: BinGrid) -> None:
        self.grid = grid
        self.typical_log_variances = _compute_typical_log_variances(grid)
        typical_log_ratios = self.typical_log_variances - 2 * np.log(grid.level_centres)
        self.window_starts, self.step, self.ratios = _arrange_classes(grid, typical_log_ratios)

    def compute_tables(self) -> Tables:
        grid = self.grid
        levels = np.arange(len(self.window_starts))
        log_variances = np.log1p(_select_windows(self.ratios, self.window_starts) / 2)
        log_row_edges = np.log(grid.row_edges.clip(1e-30 * grid.row_edges[-1]))
        shifted_edges = log_row_edges[:, None, None] + log_variances / 2
        rows = _integrate_rows(shifted_edges, np.log(grid.level_edges), np.sqrt(log_variances))
        averages = grid.row_centres.clip(grid.level_edges[0])
        sds = np.outer(averages / grid.row_sds, self._compute_relative_sds(self.ratios))
        return Tables(
            rows=rows,
            columns=np.diff(ndtr(grid.column_edges / sds[..., None])),
            window_starts=self.window_starts,
            step=self.step,
            log_origins=np.log(self.compute_variances(levels, grid.level_centres)[:, 0]),
            typical_log_variances=self.typical_log_variances,
        )

    @staticmethod
    def _compute_relative_sds(ratios: Floats) -> Floats:
        """Return the difference's SD over the average, which makes the reporters uncorrelated."""
        return np.sqrt(2 * ratios / (1 + ratios / 2))

    def compute_variances(self, levels: NDArray[np.intp], means: Floats) -> Floats:
        return _select_windows(self.ratios, self.window_starts[levels]) * means[..., None] ** 2

    def compute_log_density(
        self, average: Floats, residual: Floats, levels: NDArray[np.intp], means: Floats
    ) -> Floats:
        ratios = _select_windows(self.ratios, self.window_starts[levels])
        log_variances = np.log1p(ratios / 2)
        relative_variances = self._compute_relative_sds(ratios) ** 2
        squares = (np.log(average / means)[..., None] + log_variances / 2) ** 2 / log_variances
        squares += (residual / average)[..., None] ** 2 / relative_variances
        return -(squares + np.log(log_variances * relative_variances)) / 2


class CountReporters:
    """Negative binomial counts, with Σ² = M + φM² and a class for each dispersion φ.

    Their total is negative binomial too, and given it the first count is beta-binomial.
    """

    def __init__(self, grid: BinGrid) -> None:
        self.grid = grid
        self.log_dispersions, self.step = np.linspace(
            *LOG_DISPERSION_RANGE, CLASS_COUNT, retstep=True
        )
        self.total_shapes = 2 * np.exp(-self.log_dispersions)
        self.first_share = 0.5 + grid.pilot.relative_offsets[0] / 4

    def compute_tables(self) -> Tables:
        grid = self.grid
        fractions = (np.arange(POINTS_PER_LEVEL) + 0.5) / POINTS_PER_LEVEL
        means = grid.level_edges[:-1] + np.outer(fractions, np.diff(grid.level_edges))
        success = self.total_shapes / (self.total_shapes + 2 * means[..., None])
        first_totals = np.round(2 * grid.row_edges + 0.5)
        below = betainc(self.total_shapes, first_totals[1:, None, None, None], success)
        rows = np.diff(below.mean(axis=1), axis=0, prepend=0)
        columns = [
            self._compute_columns(np.arange(start, min(stop, start + MAX_ENUMERATED_TOTAL)), row)
            for row, (start, stop) in enumerate(pairwise(first_totals))
        ]
        window_starts = np.zeros(len(grid.level_centres), np.intp)
        log_origins = self.log_dispersions[0] + 2 * np.log(grid.level_centres)
        return Tables(
            rows.clip(0),
            np.array(columns),
            window_starts,
            float(self.step),
            log_origins,
            np.full(len(log_origins), np.inf),
        )

    def _compute_columns(self, totals: Floats, row: int) -> Floats:
        """Return P(column | class) in a row that holds these `totals`."""
        grid = self.grid
        edges = grid.row_sds[row] * grid.column_edges
        if totals[0] > MAX_ENUMERATED_TOTAL:
            return self._approximate_columns(2 * grid.row_centres[row], edges)
        totals = totals[totals <= 2 * MAX_ENUMERATED_TOTAL]
        total = np.repeat(totals, totals.astype(int) + 1)
        first = np.concatenate([np.arange(value + 1) for value in totals])
        residuals = 2 * first - total - grid.pilot.compute_offset(total / 2)
        membership = np.eye(COLUMN_COUNT)[np.searchsorted(edges[1:-1], residuals)]
        log_choices = -np.log(total + 1) - betaln(first + 1, total - first + 1)
        probabilities = np.exp(log_choices[:, None] + self._compute_log_split(first, total - first))
        return probabilities.T @ membership / len(totals)

    def _approximate_columns(self, total: float, edges: Floats) -> Floats:
        """Use the beta distribution with the beta-binomial's mean and variance."""
        shapes = self.total_shapes[:, None]
        concentration = total * (shapes + 1) / (shapes + total) - 1
        shares = np.clip(self.first_share + edges / (2 * total), 0, 1)
        first_shape = self.first_share * concentration
        return np.diff(betainc(first_shape, concentration - first_shape, shares))

    def _compute_log_split(self, first: Floats, second: Floats) -> Floats:
        first_shape = self.first_share * self.total_shapes
        second_shape = self.total_shapes - first_shape
        updated = betaln(first[..., None] + first_shape, second[..., None] + second_shape)
        return updated - betaln(first_shape, second_shape)

    def compute_variances(self, levels: NDArray[np.intp], means: Floats) -> Floats:
        # Once normalised, the weaker reporter adds more counting noise than the stronger saves.
        poisson_factor = self.grid.unit * np.mean(1 / self.grid.units)
        means = means[..., None]
        return poisson_factor * means + np.exp(self.log_dispersions) * means**2

    def compute_log_density(
        self, average: Floats, residual: Floats, levels: NDArray[np.intp], means: Floats
    ) -> Floats:
        total = 2 * average
        first = np.clip(self.first_share * total + residual / 2, 0, total)
        shapes = self.total_shapes
        log_density = self._compute_log_split(first, total - first)
        log_density += gammaln(total[..., None] + shapes) - gammaln(shapes)
        odds = 2 * means[..., None] / shapes
        log_density = log_density + total[..., None] * np.log(odds)
        return log_density - (total[..., None] + shapes) * np.log1p(odds)


class SingleReporter(NormalReporters):
    """One reporter cannot separate Σ² from M, so M stands for its value."""

    def compute_tables(self) -> Tables:
        grid = self.grid
        level_count = len(grid.level_centres)
        sds = np.sqrt(grid.shared_variance) + 1e-9 * np.diff(grid.level_edges)[:, None]
        rows = _integrate_rows(grid.row_edges[:, None, None], grid.level_edges, sds)
        rows = np.repeat(rows, CLASS_COUNT, axis=-1)
        columns = np.zeros((len(rows), CLASS_COUNT, COLUMN_COUNT))
        columns[..., COLUMN_COUNT // 2] = 1
        return Tables(
            rows,
            columns,
            np.zeros(level_count, np.intp),
            1.0,
            np.zeros(level_count),
            np.full(level_count, np.inf),
        )


def _compute_typical_log_variances(grid: BinGrid) -> Floats:
    return np.log(grid.pilot.compute_sd(grid.level_centres) ** 2 / 2)


def _arrange_classes(grid: BinGrid, log_typicals: Floats) -> tuple[NDArray[np.intp], float, Floats]:
    """Return a window about each level's typical value, the step, and the value of each class."""
    upper_extent = max(LOG_VARIANCE_EXTENT, grid.largest_log_variance_ratio)
    step = (LOG_VARIANCE_EXTENT + upper_extent) / (CLASS_COUNT - 1)
    window_starts = np.round((log_typicals - log_typicals.min()) / step).astype(np.intp)
    steps = step * np.arange(window_starts.max() + CLASS_COUNT)
    return window_starts, step, np.exp(log_typicals.min() - LOG_VARIANCE_EXTENT + steps)


def _select_windows(class_values: Floats, window_starts: NDArray[np.intp]) -> Floats:
    return class_values[window_starts[..., None] + np.arange(CLASS_COUNT)]


def _integrate_rows(row_edges: Floats, level_edges: Floats, sds: Floats) -> Floats:
    """Return P(row | level, class) for a uniform value within the level, plus normal noise."""
    lower, upper = level_edges[:-1, None], level_edges[1:, None]
    without_noise = ((row_edges - lower) / (upper - lower)).clip(0, 1)
    losses = _compute_normal_loss(abs(row_edges - lower) / sds)
    losses -= _compute_normal_loss(abs(row_edges - upper) / sds)
    rows = np.diff(without_noise, axis=0) + sds / (upper - lower) * np.diff(losses, axis=0)
    return rows.clip(0)


def _compute_normal_loss(scores: Floats) -> Floats:
    """Return E[max(Z − score, 0)] for a standard normal Z."""
    return np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi) - scores * ndtr(-scores)
