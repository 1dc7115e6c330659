"""Paired measurements and their second moments. Cells lie along the last axis throughout."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from popnoise.results import Floats, Mask

BLOCK = 8192
"""Cells handled at a time, so that temporary arrays stay in the processor's cache."""


@dataclass(frozen=True)
class Moments:
    """Centred second moments of two reporters, and the number of cells they are worth."""

    n: Any
    first: Floats
    second: Floats
    shared: Floats
    difference: Floats
    """The variance of first - second, summed directly: it is tiny when they agree well."""

    @property
    def sum(self) -> Floats:
        """The variance of first + second."""
        return self.first + self.second + 2 * self.shared

    @property
    def correlation(self) -> Floats:
        return self.shared / np.sqrt(self.first) / np.sqrt(self.second)

    def __sub__(self, other: "Moments") -> "Moments":
        """What remains when independent noise with the `other` moments is removed."""
        return Moments(self.n, *np.subtract(astuple(self)[1:], astuple(other)[1:]))


@dataclass(frozen=True, eq=False)
class Sample:
    """Two reporters, with the size and cluster of each cell where those are known."""

    first: Floats
    second: Floats
    present: Mask | None = None
    """Marks the real cells when data sets along leading axes miss different ones."""
    size: Floats | None = None
    """A row for each covariate. They are centred once they have been regressed out."""
    cluster: NDArray[np.intp] | None = None
    third: Floats | None = None
    """A third reporter, corrected and normalised as the two are."""

    @cached_property
    def n(self) -> Any:
        return self.first.shape[-1] if self.present is None else self.present.sum(axis=-1)

    @cached_property
    def means(self) -> tuple[Floats, Floats]:
        return self.mean(self.first), self.mean(self.second)

    @cached_property
    def moments(self) -> Moments:
        """Unbiased moments. Centring first keeps them accurate under a large offset."""
        sums = sum(
            np.array([np.vecdot(a, b) for a, b in ((u, u), (v, v), (u, v), (u - v,) * 2)])
            for _, u, v in self.blocks()
        )
        n = self.n - (0 if self.size is None else len(self.size))  # each slope costs one cell
        return Moments(n, *np.divide(sums, n - 1))

    @property
    def clusters(self) -> int | None:
        return None if self.cluster is None else int(np.count_nonzero(np.bincount(self.cluster)))

    @cached_property
    def cluster_sizes(self) -> Floats:
        return self.by_cluster(self.masked(np.ones(self.first.shape)))

    @cached_property
    def degrees_of_freedom(self) -> Any:
        """Independent units less one. Unequal clusters count as fewer equal ones."""
        if self.cluster is None:
            return self.n - 1
        return np.maximum(self.n**2 / np.vecdot(self.cluster_sizes, self.cluster_sizes) - 1, 1)

    @cached_property
    def between_clusters(self) -> Floats:
        """The variances of the clusters' mean sum and mean difference, along the last axis."""
        u, v = self.centred()
        totals = np.stack([self.by_cluster(u + v), self.by_cluster(u - v)], axis=-2)
        sizes = np.maximum(self.cluster_sizes, 1)[..., None, :]
        return np.vecdot(totals, totals / sizes) / np.expand_dims(self.n, -1)

    @cached_property
    def size_covariance(self) -> Floats:
        """Of the covariates, along the last two axes."""
        assert self.size is not None
        products = np.vecdot(self.size[:, None], self.size) / (self.n - 1)
        return np.moveaxis(products, (0, 1), (-2, -1))

    def per_size(self, values: Floats) -> Floats:
        """A value for each covariate, along the first axis, divided by `size_covariance`."""
        solved = np.linalg.solve(self.size_covariance, np.moveaxis(values, 0, -1)[..., None])
        return np.moveaxis(solved[..., 0], -1, 0)

    def by_cluster(self, values: Floats) -> Floats:
        """Sum per-cell values within each cluster."""
        codes = self.cluster
        assert codes is not None
        return np.apply_along_axis(lambda row: np.bincount(codes, row), -1, values)

    def mean(self, values: Floats) -> Floats:
        return self.masked(values).sum(axis=-1) / self.n

    def masked(self, values: Floats, block: slice = slice(None)) -> Floats:
        """`values` with zero in place of absent cells."""
        return values if self.present is None else np.where(self.present[..., block], values, 0)

    def centred(self, block: slice = slice(None)) -> tuple[Floats, Floats]:
        u, v = (
            self.masked(values[..., block] - mean[..., None], block)
            for values, mean in zip((self.first, self.second), self.means, strict=True)
        )
        return u, v

    def blocks(self) -> Iterator[tuple[slice, Floats, Floats]]:
        """Each block of cells with its centred reporters."""
        for start in range(0, self.first.shape[-1], BLOCK):
            block = slice(start, start + BLOCK)
            yield block, *self.centred(block)

    def divided(self, factors: Floats) -> Self:
        first, second = factors[..., None]
        return replace(self, first=self.first / first, second=self.second / second)

    def take(self, index: NDArray[Any]) -> Self:
        """The cells of a single data set at `index`."""
        rest: Any = (
            None if a is None else a[..., index] for a in (self.size, self.cluster, self.third)
        )
        return type(self)(self.first[index], self.second[index], None, *rest)


def along(weights: Floats, size: Floats) -> Floats:
    """Each cell's weighted sum of its covariates."""
    return sum(weight[..., None] * row for weight, row in zip(weights, size, strict=True))  # type: ignore[return-value]
