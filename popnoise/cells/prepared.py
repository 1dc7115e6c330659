"""Cells that are ready for estimation: checked, corrected and normalised."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from popnoise.cells.arrays import RowNames, Unusable
from popnoise.cells.maxima import Maxima, average_maxima, divide_maxima
from popnoise.cells.quantiles import match_quantiles
from popnoise.cells.sample import Moments, Sample
from popnoise.cells.signal_moments import SignalEstimate
from popnoise.remarks import Remark
from popnoise.results import Floats, Mask

BY_MEAN = ("mean", "quantile")


@dataclass(frozen=True, eq=False, repr=False)
class Cells:
    """The usable cells of an experiment, as `prepare` returns them."""

    sample: Sample
    blank: Sample | None
    """The blank, centred and divided by the same factors as the cells."""
    slopes: tuple[Floats, Floats] | None
    """How each normalised reporter rose with each covariate, less the blank's rise."""
    size_gap: Floats | float
    """The cells' mean size less the blank's."""
    used: Mask
    """Which input rows are used."""
    labels: RowNames | None
    """The label of every input row; None stands for positions from 0."""
    means: tuple[Any, Any]
    """The reporters' means after corrections and before normalisation."""
    names: tuple[str, str]
    normalize: str
    scaled: bool
    left_out: dict[str, int]
    """How many rows were left out, by reason."""
    notes: tuple[Remark, ...] = ()
    warnings: tuple[Remark, ...] = ()
    """With `notes`, what was found and corrected while the cells were prepared."""
    single: bool = False
    """Whether there is one reporter. It stands as both, so that all its noise is shared."""
    counted: bool = False
    """Whether its values may count molecules."""
    covariates: tuple[str, ...] = ("size",)
    third_name: str = "third reporter"
    dark_share: float | None = None
    """The share of the usable cells that could not be told from the blank."""
    expressing: "Cells | None" = None
    """The others, if that share is large and the dark cells are among these."""
    signal: SignalEstimate | None = None
    """The expressing cells' moments, if the gate that selected `sample` truncates them.

    Every reported number then comes from these, and `sample` serves only plots and checks.
    """
    third_mean: float | None = None
    """As `means`, for a third reporter."""
    accept: tuple[str, ...] | None = None
    """The codes of refusals to override. None for stored cells, which are never refused."""
    unusable: Unusable = field(default_factory=dict)
    """Copies of a usable data set stand in for these, and their results are NaN."""
    drifts: Floats | None = None
    """For each error of an estimated spillover matrix, what one SE of it adds to each reporter.

    That is a multiple of each reporter and a constant, in the data's own units. The shape is
    (k, 2, 3), or (k, 3, 4) with a third reporter.
    """
    detector_max: Maxima | None = None
    """Each reporter's largest recordable value, on the scale of `sample`. Infinite if unknown.

    None if both are unknown. With leading axes each is an array, as `means` are.
    """
    censored: Mask | None = None
    """Which values of `sample` are lower bounds, with a row for each reporter. None if none is."""
    dark: Sample | None = None
    """Under `expressing`, the cells that the gate excluded, on the scale of `sample`."""

    @property
    def first(self) -> Floats:
        """The first reporter. With leading axes, cells left out stay in place as NaN."""
        return self.sample.first

    @property
    def second(self) -> Floats:
        return self.sample.second

    @property
    def cluster(self) -> NDArray[np.intp] | None:
        """A whole number for each used cell's cluster."""
        return self.sample.cluster

    @property
    def clusters(self) -> int | None:
        return self.sample.clusters

    @cached_property
    def rows(self) -> RowNames:
        """The labels of the cells in `first` and `second`."""
        kept = np.flatnonzero(self.used) if self.used.ndim == 1 else np.arange(self.used.shape[-1])
        return kept if self.labels is None else self.labels[kept]

    @property
    def by_mean(self) -> bool:
        """Whether each reporter has been divided by its mean."""
        return self.normalize in BY_MEAN

    @property
    def parts(self) -> tuple[Sample, ...]:
        """The cells, then the blank if there is one."""
        return (self.sample,) if self.blank is None else (self.sample, self.blank)

    @property
    def reporter_means(self) -> Floats:
        """One data set's `means`, then that of any third reporter."""
        if self.sample.third is None:
            return np.array(self.means)
        return np.array([*self.means, self.third_mean or 1.0])

    @property
    def units(self) -> Floats:
        """What each of one data set's reporters was divided by."""
        means = self.reporter_means
        return means if self.by_mean else np.ones_like(means)

    @property
    def normalized_means(self) -> tuple[Any, Any]:
        if self.signal is None:
            return self.sample.means
        first, second = (self.reporter_means / self.units)[:2]
        return first, second

    @property
    def moments(self) -> Moments:
        """The cells' second moments less the blank's."""
        moments = self.sample.moments
        if self.signal is not None:
            matrix = self.signal.moments.covariance / np.outer(self.units, self.units)
            (first, shared), (_, second) = matrix[:2, :2]
            return Moments(moments.n, first, second, shared, first + second - 2 * shared)
        return moments if self.blank is None else moments - self.blank.moments

    @property
    def scale(self) -> Floats | float:
        """What variances are divided by: the product of the normalised means, for η²."""
        first, second = self.normalized_means
        return first * second if self.scaled else 1.0

    def with_signal(self, signal: SignalEstimate) -> Self:
        """Return a copy whose means and moments are those of `signal`, normalised by its means."""
        assert self.blank is not None
        first, second, *third = signal.moments.means.tolist()
        cells = replace(self, means=(first, second), third_mean=next(iter(third), None))
        factors = (cells.units / self.units)[:2]
        return replace(cells._divide(factors), signal=signal)

    def with_matched_quantiles(self) -> Self:
        """Return a quantile-normalised copy. Its saturated values are no longer lower bounds."""
        return replace(
            self,
            sample=match_quantiles(self.sample),
            detector_max=average_maxima(self.detector_max),
            censored=None,
        )

    def drifting(self, drifts: Floats | None) -> Self:
        expressing = self.expressing and self.expressing.drifting(drifts)
        return replace(self, drifts=drifts, expressing=expressing)

    def take(self, index: NDArray[Any]) -> Self:
        """Some cells of a single data set, with their means normalised anew."""
        part = replace(self, sample=self.sample.take(index), labels=None, left_out={})
        part = replace(part, notes=(), warnings=(), expressing=None, signal=None)
        factors = np.array(part.sample.means) if self.by_mean else np.ones(2)
        return replace(
            part._divide(factors),
            used=np.ones(part.first.shape, bool),
            censored=select_censored(self.censored, index),
        )

    def _divide(self, factors: Floats) -> Self:
        """Return a copy with everything on the scale of `sample` divided by `factors`."""
        return replace(
            self,
            sample=self.sample.divided(factors),
            blank=self.blank and self.blank.divided(factors),
            dark=self.dark and self.dark.divided(factors),
            slopes=None if self.slopes is None else tuple(self.slopes / factors[:, None]),
            detector_max=divide_maxima(self.detector_max, factors),
        )

    def __repr__(self) -> str:
        return f"Cells(shape={self.first.shape}, names={self.names}, normalize={self.normalize!r})"


def select_censored(censored: Mask | None, index: NDArray[Any]) -> Mask | None:
    """Return the mask of the cells at `index`, or None if none of them is censored."""
    if censored is None:
        return None
    selected = censored[:, index]
    if not selected.any():
        return None
    return selected
