"""The explained share |b|²/s on a region, and how far the variance s can range."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from popnoise.errors import SolverError
from popnoise.identify.convex.region import REACH, Optimum, Region
from popnoise.results import Floats

# Values of s are in units of its value at the region's centre.
VANISHING = 1e-9  # if s can fall below this, it can vanish
ROUGH = 1e-5  # the accuracy that is enough for the ends of s, unless it comes as near to zero
GROWING = 1e-3  # s grows along an endless direction if their cosine is greater
MARGIN = 1e-2  # the ceiling on s is raised by this share, to keep it clear of the floor


@dataclass(frozen=True)
class Share:
    """The explained share as a function on a region."""

    region: Region
    variance: Floats
    """s = point @ variance."""
    links: Floats
    """b = links @ point."""

    def __call__(self, point: Floats) -> float:
        return float(((self.links @ point) ** 2).sum() / (point @ self.variance))

    def slopes(self, point: Floats) -> Floats:
        return self.links @ point / (point @ self.variance)

    def objective(self, slopes: Floats) -> Floats:
        """2 a·b - |a|² s, for the slopes a."""
        return 2 * slopes @ self.links - slopes @ slopes * self.variance

    @functools.cached_property
    def lowest(self) -> Optimum:
        """The greatest -s, with its point as (1, x)."""
        rough = self._extreme(-1, ROUGH)
        return rough if rough.ceiling < -ROUGH else self._extreme(-1, VANISHING / 10)

    @functools.cached_property
    def highest(self) -> Optimum:
        """The greatest s, with its point as (1, x)."""
        return self._extreme(1, ROUGH)

    @functools.cached_property
    def growth(self) -> Floats | None:
        """A step x that adds 1 to s and may be repeated for ever, if there clearly is one."""
        if (escape := self.region.escape) is None:
            return None
        rates = self.region.chart[1:] @ self.variance
        rate = escape @ rates
        return escape / rate if rate > GROWING * np.linalg.norm(rates) else None

    @property
    def can_vanish(self) -> bool:
        """Whether s comes arbitrarily close to zero."""
        return self.lowest.ceiling > -VANISHING

    @property
    def least_variance(self) -> float:
        return 0 if self.can_vanish else -self.lowest.ceiling

    @property
    def greatest_variance(self) -> float:
        return self.highest.ceiling * (1 + MARGIN)

    @property
    def steepness(self) -> tuple[float, float]:
        """Proven limits on the steepness 1/√s, which differ even if s is constant."""
        steepest = math.inf if self.can_vanish else self.least_variance**-0.5
        return self.greatest_variance**-0.5, steepest

    def _extreme(self, sign: int, tolerance: float) -> Optimum:
        try:
            found = self.region.climb(sign * self.variance, tolerance, REACH)
            if not found.attained and sign > 0 and self.growth is not None:
                found = Optimum(math.inf, found.point)
            elif not found.attained:
                found = self.region.supremum(sign * self.variance, tolerance)
        except SolverError:
            found = Optimum(math.inf, self.region.chart[0])  # The search can do without this end.
        return Optimum(found.ceiling, self.coordinates(found.point))

    def coordinates(self, point: Floats) -> Floats:
        """The (1, x) of a point of the region."""
        return np.linalg.lstsq(self.region.chart.T, point)[0]
