"""Prove the greatest explained share |b|²/s, by cutting down polytopes that hold what is feasible.

A plain solve gives a cheap cut, for one set of slopes. A lifted solve gives a dear one, for a whole
band of steepness, and so copes with ridges and limits. See docs/theory/fuv-search.md.
"""

import contextlib
import functools
import math
from collections.abc import Callable

import numpy as np

from popnoise.errors import SolverError
from popnoise.identify.convex.ascent import DOUBTFUL, Ascent
from popnoise.identify.convex.lift import Lift, Lifter
from popnoise.identify.convex.outer import Band, Shadow
from popnoise.identify.convex.polytope import Polytope
from popnoise.identify.convex.share import Share
from popnoise.results import Floats

# Work is in rough milliseconds. A clock would make results unrepeatable.
# The first budget applies only to a gap that is safely under `fuv.WIDE`, and so counts as closed:
# the work of a climb varies severalfold with the rounding error of its solves.
BUDGETS = {8e-6: 700, 1e-3: 2000, math.inf: 10_000}  # within each gap, stop after this much work
ROUNDED = 4  # divides the first where s is so small that rounding may be what keeps the gap open
USUAL_SOLVE, MOST_WORK = 1.5, 40_000  # dearer solves raise the budgets in proportion, up to this
MOST_CUT = 3  # with more predictors, cutting seldom closes the gap
FEWER, MORE = 2.0, 0.2  # multiply the budgets, with fewer predictors than that and with more
SOLVE_WORK = (0.3, 1e-2, 2e-4)  # a solve's work, as a polynomial in its matrices' entries
CUT_WORK = (0.1, 1.5e-6)  # a cut's, in its corners times the cube of their dimension
PLAIN_RATIO, RIDGE_RATIO = 3.0, 0.3  # plain work for each unit of lifted work, off and on a ridge
ALONG_RIDGE, RIDGE_DROP = 1.3, 1e-3  # on a ridge, slopes this much longer or shorter lose less
PATIENCE = 2.0  # all slopes are lifted at once after this multiple of the work that would take
CHEAP_WHOLE, AFFORDABLE_WHOLE = 1.5, 600  # or at once below this work; past `MOST_CUT`, below this
ALIGNED = 0.999  # a climb starts level with the best point if their directions have this cosine
FIRST_TRIMS = 2  # plain cuts for each predictor that come before any choice of method

type Watch = Callable[[float], None] | None
"""Is told the gap that remains, as the search goes on."""


def greatest_share(share: Share, gap: float, watch: Watch = None) -> tuple[float, Floats, bool]:
    """A proven ceiling on the share, a point near it, and whether the ceiling is attained."""
    search = _Search(share, gap, watch)
    ceiling = search.prove()
    return ceiling, search.point, search.attained()


class _Search(Ascent):
    def __init__(self, share: Share, gap: float, watch: Watch) -> None:
        super().__init__(share, gap)
        self.watch, self.count = watch, len(share.links)
        self.entries = share.region.rows.shape[1]
        self.lifted_work = self.upkeep = 0.0
        self.trims, self.whole_tried = 0, False
        self.bands: list[Band] = []
        self.lifts: dict[Band, Lift | None] = {}
        self.chased: dict[Band, float] = {}
        """The greatest share that has been sought in each band."""
        self.stuck: set[Band] = set()
        """The bands in which a plain cut achieved nothing."""

    @property
    def plain_work(self) -> float:
        return self.solves * _solve_work(self.entries) + self.upkeep

    @property
    def work(self) -> float:
        return self.plain_work + self.lifted_work

    @functools.cached_property
    def shadow(self) -> Shadow:
        return Shadow(self.count, self.share.least_variance, self.share.greatest_variance)

    @functools.cached_property
    def lifter(self) -> Lifter:
        return Lifter(self.share)

    def prove(self) -> float:
        """Cut until no corner can hold a better point, or the budget ends. Returns the ceiling."""
        for slopes in np.vstack([np.eye(self.count), -np.eye(self.count)]):
            if self.short_of(1):
                self.probe(slopes)
        self.polish(1)
        while self.short_of(self.ceiling) and not self.spent():
            if self.watch:
                self.watch(self.ceiling - self.best)
            # Under a lower ceiling, the lifts say which direction is worth following outwards.
            if self.ceiling == 1 and self.hemmed_in(1):
                self.go_farther(self.ceiling)
            elif not self.step():
                break
            self.polish(self.ceiling)
        return max(self.ceiling, self.best)

    def spent(self) -> bool:
        budget = next(work for gap, work in BUDGETS.items() if self.ceiling - self.best <= gap)
        if budget == min(BUDGETS.values()) and self.point @ self.share.variance < DOUBTFUL:
            budget //= ROUNDED
        scale = max(1, _solve_work(self.entries) / USUAL_SOLVE)
        if self.count > MOST_CUT:
            return self.work > MORE * min(scale * budget, MOST_WORK)
        return self.work > min((FEWER if self.count < MOST_CUT else 1) * scale * budget, MOST_WORK)

    def step(self) -> bool:
        """Lower the ceiling of the band that has the highest. False if nothing more can be done."""
        if not self.whole_tried and self.whole_is_due():
            self.whole_tried = True
            self.ceiling = min(self.ceiling, self.solve(self.lifter.whole(), np.ones(1)) ** 2)
            return True
        if not self.bands:
            self.bands = [Band.of(*self.share.steepness, self.count)]
        band, aim = self.highest_band()
        self.ceiling = min(self.ceiling, band.ceiling)
        if not self.short_of(self.ceiling):
            return True
        if aim is None or band in self.stuck or not self.plain_is_due():
            return self.tighten(band)
        self.trim(band, aim)
        return True

    def whole_is_due(self) -> bool:
        """Lifting all slopes at once ends the search if it is exact, which it often is not."""
        work = _solve_work((self.count + 1) ** 2 * self.entries)
        if work < (CHEAP_WHOLE if self.count <= MOST_CUT else AFFORDABLE_WHOLE):
            return True
        return self.count > 1 and self.work > PATIENCE * work

    def highest_band(self) -> tuple[Band, Floats | None]:
        """That band, once the shadow has had its say; and where the shadow is worst within it."""
        aims: dict[Band, Floats] = {}
        while (band := max(self.bands, key=lambda band: band.ceiling)).finite and band not in aims:
            self.absorb()
            ceiling, aims[band] = self.shadow.worst(band)
            band.ceiling = min(band.ceiling, ceiling)
        return band, aims.get(band)

    def absorb(self) -> None:
        """Cut the shadow with each solve that it has not yet seen."""
        while self.proven:
            self.shadow.cut(*self.proven.pop())
            self.upkeep += _cut_work(self.shadow.polytope)

    def plain_is_due(self) -> bool:
        """Either kind of cut may be far the quicker, so each gets its share of the work."""
        if self.trims < FIRST_TRIMS * self.count:
            return True
        # Each predictor about triples the number of lifted solves that a proof needs.
        foreseen = self.lifted_work + 3 ** (self.count - 1) * _solve_work(4 * self.entries)
        return self.plain_work < (RIDGE_RATIO if self.on_ridge else PLAIN_RATIO) * foreseen

    @functools.cached_property
    def on_ridge(self) -> bool:
        """Whether the best share holds over a range of steepness, which takes many plain cuts."""
        slopes = self.share.slopes(self.point)
        with contextlib.suppress(SolverError):
            values = (self.probe(slopes * ALONG_RIDGE**power)[0] for power in (1, -1))
            return any(value > self.best * (1 - RIDGE_DROP) for value in values)
        return False

    def trim(self, band: Band, aim: Floats) -> None:
        """A plain cut, which removes the shadow's worst corner unless it finds a better point."""
        before = self.shadow.polytope, self.best
        self.trims += 1
        with contextlib.suppress(SolverError):
            self.bound(aim * math.sqrt(self.best + self.gap))
        self.absorb()
        if self.shadow.polytope is before[0] and self.best == before[1]:
            self.stuck.add(band)

    def tighten(self, band: Band) -> bool:
        """Cut off a band's longest z, or else split the band. False if neither can be done."""
        corner = band.farthest()
        direction = corner / np.linalg.norm(corner)
        limit = self.shadow.support(band, direction) if band.finite else math.inf
        if limit**2 > self.best:
            if band not in self.lifts:
                self.lifts[band] = self.lifter.band(band.flattest, band.steepest)
            limit = min(limit, self.solve(self.lifts[band], direction))
            self.chase(band, direction, min(limit, 1))
        if limit < math.inf:
            band.cut(direction, limit)
        self.upkeep += _cut_work(band.correlations)
        # Splitting waits while cuts make headway, so that both halves inherit them.
        if limit**2 - self.best > max(self.gap, (float(corner @ corner) - self.best) / 2):
            if not (halves := band.halves()):
                return False
            self.bands = [*halves, *(other for other in self.bands if other is not band)]
            self.lifts.pop(band, None)
        return not band.correlations.full

    def solve(self, lift: Lift | None, weights: Floats) -> float:
        """A lift's ceiling on the correlation, which is infinite if there is none to be had."""
        limit, solves = lift.ceiling(weights, self.gap / 20) if lift else (math.inf, 1)
        self.lifted_work += solves * _solve_work(lift.entries if lift else 4 * self.entries)
        return max(limit, 0)

    def chase(self, band: Band, direction: Floats, limit: float) -> None:
        """Look for a point that has the correlation which a lift allows."""
        goal = limit**2
        if self.short_of(goal) and goal > self.chased.get(band, 0):
            self.chased[band], slopes = goal + self.gap, self.share.slopes(self.point)
            along = float(slopes @ direction)
            nearby = along > ALIGNED * np.linalg.norm(slopes) and band.holds(along / limit)
            self.ascend((along if nearby else limit * band.middle) * direction, self.ceiling)
        while self.hemmed_in(goal):
            self.go_farther(goal)


def _solve_work(entries: int) -> float:
    return SOLVE_WORK[0] + SOLVE_WORK[1] * entries + SOLVE_WORK[2] * entries**2


def _cut_work(polytope: Polytope) -> float:
    return CUT_WORK[0] + CUT_WORK[1] * len(polytope.corners) * polytope.facets.shape[1] ** 3
