"""A local search for the greatest explained share |b|²/s.

|b|²/s is the greatest value of 2 a·b - |a|² s over regression slopes a, and for fixed slopes that
is linear in Σθ. So the search is over a, with one convex solve at each step.
See docs/theory/fuv-search.md.
"""

import contextlib
import math

import numpy as np
from scipy import optimize

from popnoise.errors import SolverError
from popnoise.identify.convex.blocks import combine
from popnoise.identify.convex.region import MOST_SOLVES, REACH, Optimum
from popnoise.identify.convex.share import Share
from popnoise.identify.convex.tolerances import FUV_REACH
from popnoise.results import Floats

# Values of s are in units of its value at the region's centre.
LEAST_VARIANCE = 2e-11  # with a smaller s, rounding decides the share
DOUBTFUL = 1e-7  # with a smaller s, a share above a proven ceiling is put down to rounding
CLEAR_OF_ZERO, NEAR_ZERO = 1e-2, 1e-5  # for s between these, a probe tells if it is vanishing
ROUND_OFF = 1e-15  # the rounding error of s, which the objective multiplies by |a|²
# Extreme witnesses are dear and lose digits, so climbs go farther in stages.
SPANS = (30.0, 1e3, 1e4, 4e4, 1.2e5)  # the greatest |a| and 1/|a| at each stage
REACHES = (1e6, 1e8, FUV_REACH, FUV_REACH, FUV_REACH)  # and the farthest point
SHORTFALL = 10.0  # a share falls short of its limit by less than this over the span
RECEDING = 1e4  # in an unbounded set, a best point this far out is on its way to infinity
CLIMB_BUDGET = {"maxfun": 50, "maxls": 8}  # solves in one climb, and in one of its line searches
STEEP_BUDGET = {
    "maxfun": 2,
    "maxls": 2,
}  # the same past the second span, where rounding misleads


class Ascent:
    """Keeps the best feasible point seen so far. `gap` is the accuracy that is sought."""

    def __init__(self, share: Share, gap: float) -> None:
        self.share, self.gap, self.solves = share, gap, 0
        self.point = share.region.chart[0]
        self.best = self._polished = share(self.point)
        self.ceiling = 1.0
        """No share is greater."""
        self.proven: list[tuple[Floats, float]] = []
        """Slopes that have been solved for, each with a ceiling on its objective."""
        self._stage, self._distance = 0, 1.0

    def short_of(self, goal: float) -> bool:
        return self.best + self.gap < goal

    def offer(self, point: Floats) -> None:
        variance = point @ self.share.variance
        if variance <= LEAST_VARIANCE or (value := self.share(point)) <= self.best + self.gap / 100:
            return
        # Large entries elsewhere in a matrix take digits from s too.
        local = self.share.coordinates(point)
        size = np.abs(combine(local, max(self.share.region.blocks, key=np.size))).max()
        least = DOUBTFUL if value > self.ceiling + self.gap else LEAST_VARIANCE
        if variance > min(least * size, CLEAR_OF_ZERO):
            self.best, self.point, self._distance = value, point, float(np.linalg.norm(local))

    def probe(self, slopes: Floats) -> tuple[float, Floats]:
        """The greatest objective for fixed slopes, and the point that has it."""
        point = self._solve(slopes, REACHES[self._stage]).point
        return float(point @ self.share.objective(slopes)), point

    def bound(self, slopes: Floats) -> None:
        """Prove a ceiling for fixed slopes, even if their best points lie ever farther out."""
        found = self._solve(slopes, None)
        if not found.attained and found.ceiling > self.best + self.gap / 2:
            self.probe(slopes)

    def _solve(self, slopes: Floats, reach: float | None) -> Optimum:
        region, objective = self.share.region, self.share.objective(slopes)
        noise = ROUND_OFF * float(slopes @ slopes)
        try:
            if reach:
                found = region.climb(objective, self.gap / 20 + noise, reach)
            else:
                found = region.supremum(objective, self.gap / 20 + noise)
        except SolverError:
            self.solves += MOST_SOLVES
            raise
        self.solves += max(found.solves, 1)
        self.offer(found.point)
        if (found.attained or not reach) and found.ceiling < math.inf:
            self.proven.append((slopes, found.ceiling + noise))
        return found

    def ascend(self, slopes: Floats, goal: float) -> None:
        """Climb over the slopes' direction and log length, so that limits are reached quickly."""

        def descent(polar: Floats) -> tuple[float, Floats]:
            length, norm = np.exp(polar[0]), np.linalg.norm(polar[1:])
            unit = polar[1:] / norm
            value, point = self.probe(length * unit)
            if not self.short_of(goal):
                raise StopIteration
            residual = self.share.links @ point - length * unit * (point @ self.share.variance)
            along = residual @ unit
            return -value, -2 * length * np.append(along, (residual - along * unit) / norm)

        if not (length := np.linalg.norm(slopes)):
            return
        span = np.clip(abs(np.log(length)), *np.log([SPANS[self._stage], SPANS[-1]]))
        limits = [(-span, span)] + [(None, None)] * len(slopes)
        options = CLIMB_BUDGET | {"ftol": self.gap / 200, "gtol": self.gap / 5}
        if length > 2 * SPANS[1]:
            options |= STEEP_BUDGET
        start = np.append(np.log(length), slopes / length)
        # A failed solve only ends the climb: no proof rests on it.
        with contextlib.suppress(StopIteration, SolverError):
            optimize.minimize(descent, start, jac=True, bounds=limits, options=options)
        self._polished = self.best

    def polish(self, goal: float) -> None:
        """Climb from the best point, if it is new."""
        if self._polished + self.gap / 10 < self.best and self.short_of(goal):
            self._polished = self.best
            # A corner of the set is often best for its own slopes, and then one solve is enough.
            with contextlib.suppress(SolverError):
                self.probe(self.share.slopes(self.point))
            if self._polished < self.best and self.short_of(goal):
                self.ascend(self.share.slopes(self.point), goal)

    def hemmed_in(self, goal: float) -> bool:
        """Whether the best point is as extreme as this stage allows, and could reach `goal`."""
        near = self.short_of(goal) and goal - self.best < SHORTFALL / SPANS[self._stage]
        far = REACH * self._distance > REACHES[self._stage]
        return near and self._stage + 1 < len(SPANS) and (far or self._at_span())

    def go_farther(self, goal: float) -> None:
        slopes = self.share.slopes(self.point)
        if self._at_span():
            length = np.linalg.norm(slopes)
            slopes *= SPANS[self._stage + 1] ** np.sign(np.log(length)) / length
        self._stage += 1
        self.ascend(slopes, goal)

    def _at_span(self) -> bool:
        length = np.linalg.norm(self.share.slopes(self.point))
        return bool(length and 2 * max(length, 1 / length) > SPANS[self._stage])

    def attained(self) -> bool:
        """False if the best point is on its way to a variance of zero or infinity."""
        if self._distance > RECEDING and self.share.region.escape is not None:
            return False
        variance = self.point @ self.share.variance
        if variance > CLEAR_OF_ZERO or not self.share.can_vanish:
            return True
        farther = 4 * self.share.slopes(self.point)
        return bool(variance > NEAR_ZERO and self.probe(farther)[0] < self.best - self.gap)
