"""Two polytopes that hold what is feasible, and the ceilings on the share that their corners give.

The correlation |b|/√s is the greatest length of z = 2 b / (1/μ + μ s) over steepnesses μ > 0.
Over any band of μ that is quasi-convex, so it is greatest at a corner. See
docs/theory/fuv-search.md.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from popnoise.identify.convex.polytope import Polytope, around_ball
from popnoise.identify.convex.tolerances import TINY
from popnoise.results import Floats

ONWARD = 4.0  # a band with no end is split at this multiple of the end that it has
STEEPEST, NARROWEST = 1e6, 1e-3  # a band beyond this μ or 1/μ, or of this relative width, is final


@dataclass(eq=False)
class Band:
    """A range of steepness, and a polytope that holds (1, z) throughout it."""

    flattest: float
    steepest: float
    correlations: Polytope
    ceiling: float = 1.0
    """On |z|², from this polytope or any other proof."""

    @classmethod
    def of(cls, flattest: float, steepest: float, count: int) -> Self:
        corners = np.column_stack([np.ones(count + 1), around_ball(count)])
        return cls(flattest, steepest, Polytope.simplex(corners, positive=1))

    @property
    def finite(self) -> bool:
        return self.flattest > 0 and self.steepest < math.inf

    @property
    def middle(self) -> float:
        if self.finite:
            return math.sqrt(self.flattest * self.steepest)
        if self.flattest > 0:
            return ONWARD * self.flattest
        return self.steepest / ONWARD if self.steepest < math.inf else 1.0

    def holds(self, steepness: float) -> bool:
        return self.flattest <= steepness <= self.steepest

    def halves(self) -> list["Band"]:
        """Two bands that cover this one, or none if it is too extreme or narrow to split."""
        middle = self.middle
        if not 1 / STEEPEST < middle < STEEPEST or self.steepest < (1 + NARROWEST) * self.flattest:
            return []
        ranges = (self.flattest, middle), (middle, self.steepest)
        return [Band(*ends, self.correlations, self.ceiling) for ends in ranges]

    def farthest(self) -> Floats:
        """The longest z that is not yet ruled out."""
        corners = self.correlations.corners
        points = corners[:, 1:] / corners[:, :1]
        return points[np.einsum("ij,ij->i", points, points).argmax()]

    def cut(self, direction: Floats, limit: float) -> None:
        """Learn that direction @ z ≤ limit, which is not negative."""
        self.correlations = self.correlations.cut(np.append(-limit, direction))
        self.ceiling = min(self.ceiling, float((self.farthest() ** 2).sum()))


class Shadow:
    """A cone that holds (1, s, b) for every feasible point. All bands share its cuts."""

    def __init__(self, count: int, least_variance: float, greatest_variance: float) -> None:
        # Where the first two coordinates sum to 1, |b| ≤ 1/2, as no share exceeds 1.
        corners = np.zeros((count + 2, count + 2))
        corners[:-1, 0], corners[:-1, 2:], corners[-1, :2] = 1, around_ball(count), (-1, 2)
        one, variance = np.eye(2, count + 2)
        self.polytope = (
            Polytope.simplex(corners, positive=2)
            .cut(variance / greatest_variance - one)
            .cut(least_variance * one - variance)
        )

    def cut(self, slopes: Floats, ceiling: float) -> None:
        """Learn that 2 a·b - |a|² s ≤ ceiling, for the slopes a."""
        self.polytope = self.polytope.cut(np.append([-ceiling, -slopes @ slopes], 2 * slopes))

    def worst(self, band: Band) -> tuple[float, Floats]:
        """A ceiling on |z|² over a finite band, and μ times the direction of z where it is met."""
        steepness, points = self._correlations(band)
        squares = np.einsum("ij,ij->i", points, points)
        index = squares.argmax()
        return squares[index], steepness[index] * points[index] / math.sqrt(squares[index] + TINY)

    def support(self, band: Band, direction: Floats) -> float:
        """A ceiling on direction @ z over a finite band, which is not negative."""
        return max(float((self._correlations(band)[1] @ direction).max()), 0)

    def _correlations(self, band: Band) -> tuple[Floats, Floats]:
        """Each corner's best μ within a band, and its z."""
        corners = self.polytope.corners
        one, variance = np.maximum(corners[:, 0], TINY), np.maximum(corners[:, 1], TINY)
        steepness = np.clip(np.sqrt(one / variance), band.flattest, band.steepest)
        return steepness, corners[:, 2:] * (2 / (one / steepness + steepness * variance))[:, None]
