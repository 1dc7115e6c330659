"""A polyhedral cone that shrinks one cut at a time, and keeps its corners up to date.

Each new corner is a positive combination of two old ones. So a coordinate that is never negative
keeps its relative accuracy however small it gets, which a convex hull routine would not ensure.
"""

import functools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from popnoise.results import Floats

SLACK = 1e-13  # each cut is looser than the last by this share, so that no two coincide
MOST_CORNERS = 50_000  # past this, cuts are ignored

type Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Polytope:
    """The positive combinations of `corners`, which are rows of length 1."""

    corners: Floats
    facets: Indices
    """The cuts that meet at each corner. The two ends of an edge differ in just one."""
    positive: int
    """This many coordinates, the first ones, are never negative."""
    cuts: int

    @classmethod
    def simplex(cls, corners: Floats, positive: int) -> Self:
        count = len(corners)
        facets = (np.arange(count)[:, None] + np.arange(1, count)) % count
        return cls(_unit(corners), facets, positive, count)

    @property
    def full(self) -> bool:
        return len(self.corners) > MOST_CORNERS

    def cut(self, normal: Floats) -> "Polytope":
        """The part where point @ normal ≤ 0. This very object, if the cut changes nothing."""
        normal = normal.copy()
        normal[: self.positive] -= SLACK * self.cuts * np.abs(normal[: self.positive])
        heights = self.corners @ normal
        if self.full or not (outside := heights > 0).any():
            return self
        lost, kept, shared = self._crossing_edges(outside)
        new = heights[lost, None] * self.corners[kept] - heights[kept, None] * self.corners[lost]
        facets = np.column_stack([shared, np.full(len(shared), self.cuts)])
        return Polytope(
            np.concatenate([self.corners[~outside], _unit(new)]),
            np.concatenate([self.facets[~outside], facets]),
            self.positive,
            self.cuts + 1,
        )

    def _crossing_edges(self, outside: NDArray[np.bool_]) -> tuple[Indices, Indices, Indices]:
        """The outer end, the inner end and the facets of each edge that leaves `outside`."""
        lost, order = np.flatnonzero(outside), self.facets.shape[1]
        touched = np.zeros(self.cuts)
        touched[self.facets[lost]] = 1
        near = np.flatnonzero((touched[self.facets] @ np.ones(order) >= order - 1) & ~outside)
        outer, inner = self._edge_keys(lost), self._edge_keys(near)
        # Rounding may give an edge more than two ends. Joining them all loses no point.
        ranking = np.argsort(inner)
        starts, stops = (np.searchsorted(inner[ranking], outer, side) for side in ("left", "right"))
        edges = np.repeat(np.arange(len(outer)), stops - starts)
        matches = ranking[np.arange(len(edges)) + (stops - np.cumsum(stops - starts))[edges]]
        ends, dropped = lost[edges // order], edges % order
        shared = self.facets[ends[:, None], (dropped[:, None] + np.arange(1, order)) % order]
        return ends, near[matches // order], shared

    def _edge_keys(self, corners: Indices) -> NDArray[np.uint64]:
        """A hash of the facets of each edge at each of `corners`."""
        tags = _tags(self.cuts.bit_length())[self.facets[corners]]
        return np.subtract(tags.sum(axis=1, keepdims=True), tags).ravel()


def around_ball(count: int) -> Floats:
    """The corners of a simplex that holds the unit ball."""
    return np.vstack([np.zeros(count), (count + math.sqrt(count)) * np.eye(count)]) - 1


@functools.cache
def _tags(bits: int) -> NDArray[np.uint64]:
    return np.random.PCG64(0).random_raw(2**bits)


def _unit(rows: Floats) -> Floats:
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
