"""A convex set seen from a point inside it, and the supremum of a linear function over it."""

import functools
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from popnoise.identify.convex import faces
from popnoise.identify.convex.blocks import (
    Blocks,
    Program,
    combine,
    failed_solve,
    pack,
    sizes_of,
    unpack,
)
from popnoise.identify.convex.tolerances import ACCURACY, ROUNDING
from popnoise.results import Floats

REACH = 100.0  # the first solve looks this many times beyond the centre; later ones, as much again
FARTHEST = 1e16  # beyond this, a step of the centre's own size is lost in rounding
AT_FENCE = 1e-3  # a point with less room, of 1 at the centre, is held by the fence
OUTWARD, CLOSER = 0.9, 0.99  # strides towards the last solution: to look farther, and to magnify
MOST_SOLVES = 16  # a climb that needs more has failed
RELAXING = 3  # finding what can be outrun takes about as long as this many solves
CENTRING_STEPS, CENTRED = 500, 0.1  # the most Newton steps, and the length at which they stop
ROUGH_ACCURACY = 1e-6  # enough for a solve that only chooses a centre
CRAMPED = 1e-8  # an objective whose tolerance is under this share of its value needs a new centre


@dataclass(frozen=True)
class Optimum:
    """The outcome of maximising."""

    ceiling: float
    """No point of the set exceeds this, by duality."""
    point: Floats
    """The best feasible point that was found."""
    attained: bool = True
    """False when better points lie ever farther out."""
    solves: int = 0
    """About how many solves it took."""


@dataclass(frozen=True, eq=False)
class Region:
    """The points (1, x) @ chart at which every block is semidefinite at (1, x).

    At x = 0 every block is the identity, and a unit step in x is a unit change in the blocks.
    The solver therefore never meets the user's units.
    """

    blocks: Blocks
    chart: Floats
    care: int = 1

    @classmethod
    def around(cls, blocks: Blocks, point: Floats, directions: Floats) -> Self:
        """The part of point + span(directions) within `blocks`; `point` is strictly inside."""
        chart = np.vstack([point, directions])
        if not len(directions):
            return cls([], chart)
        whitened = []
        for block in blocks:
            local = combine(chart, block)
            # Constant diagonal entries go first, where whitening leaves them constant.
            varies = np.abs(np.diagonal(local[1:], axis1=1, axis2=2)).max(axis=0)
            order = np.argsort(varies > ROUNDING * np.diag(local[0]), kind="stable")
            local = local[:, order][:, :, order]
            root = np.linalg.inv(np.linalg.cholesky(local[0]))
            whitened.append(root @ local @ root.T)
        rows = pack(whitened)
        orthonormal, triangle = np.linalg.qr(rows[1:].T)
        chart[1:], rows[1:] = np.linalg.solve(triangle.T, directions), orthonormal.T
        return cls(unpack(rows, sizes_of(blocks)), chart)

    def __reduce__(self) -> tuple[Any, ...]:
        return Region, (self.blocks, self.chart, self.care)  # a cached solver cannot be pickled

    @property
    def dimension(self) -> int:
        return len(self.chart) - 1

    @functools.cached_property
    def rows(self) -> Floats:
        return pack(self.blocks)

    @functools.cached_property
    def escape(self) -> Floats | None:
        """A direction x along which the set goes on for ever, as widely as it can; or None."""
        found = self.blocks and faces.recession([block[1:] for block in self.blocks])
        return found[0] if found else None

    def centred(self) -> "Region":
        """A bounded region seen from its analytic centre, found by damped Newton steps."""
        region = self
        for _ in range(CENTRING_STEPS):
            step = region.rows[1:] @ region.rows[0]
            if (length := np.linalg.norm(step)) < CENTRED:
                break
            region = region._seen_from(np.r_[1, step / (1 + length)])
        return region

    def scaled_to(self, objective: Floats) -> "Region":
        """The region seen from where a positive objective has room to change by its own size.

        With outputs of very different sizes, that can lie far beyond the present centre.
        """
        local = self.chart @ objective
        tolerance = ROUGH_ACCURACY * float(np.linalg.norm(local[1:]))
        if tolerance > CRAMPED * local[0] or self.climb(objective, tolerance, REACH).attained:
            return self
        view = Region(self.blocks, np.eye(len(local)))
        far = view.climb(local, tolerance, enough=2 * local[0]).point
        stride = min(0.5, local[0] / (far @ local - local[0]))
        return self._seen_from(view.chart[0] + stride * (far - view.chart[0]))

    def _seen_from(self, centre: Floats) -> "Region":
        moved = _moved(self.blocks, centre)
        return Region(moved.blocks, moved.chart @ self.chart)

    def supremum(self, objective: Floats, tolerance: float) -> Optimum:
        """The least upper bound of point @ objective, which is infinite if the structure says so.

        Where the bound is only approached, the point returned is feasible but falls short.
        """
        if (near := self.climb(objective, tolerance, REACH)).attained:
            return near
        local = self.chart @ objective
        if (remaining := faces.relaxed(self.blocks, local[1:])) is None:
            return Optimum(math.inf, near.point, False, near.solves + RELAXING)
        blocks, directions = remaining
        relaxed = Region.around(blocks, np.eye(len(local))[0], np.pad(directions, [(0, 0), (1, 0)]))
        far = relaxed.climb(local, tolerance)
        if not far.attained:
            raise failed_solve("a bound is finite, but too far out to be located")
        solves = near.solves + RELAXING + far.solves
        if sizes_of(blocks) == sizes_of(self.blocks):
            return Optimum(far.ceiling, far.point @ self.chart, True, solves)
        return Optimum(far.ceiling, near.point, False, solves)

    def climb(
        self, objective: Floats, tolerance: float, reach: float = FARTHEST, enough: float = math.inf
    ) -> Optimum:
        """Maximise within a fence, which moves out to `reach` or until the value is `enough`.

        The fence keeps each problem bounded. Until the proven gap is within `tolerance`, the
        problem is posed again from a point near the last solution, which magnifies it.
        """
        local = self.chart @ objective
        if not local[1:].any():
            return Optimum(local[0], self.chart[0])
        fence, frame, centre = REACH, self._first_frame, np.eye(len(local))[0]
        for solves in range(1, MOST_SOLVES + 1):
            point, ceiling, pressure = frame._solve(local)
            room, gap = self._fence(fence)[:, 0, 0], ceiling - point @ local
            allowed = tolerance + ACCURACY * abs(ceiling)
            blocked = point @ room < AT_FENCE or pressure > allowed * (centre @ room) + 10 * gap
            blocked |= fence >= FARTHEST  # where rounding hides whether the fence matters
            if blocked and fence < reach and point @ local < enough:
                fence, stride = fence * REACH, OUTWARD
            elif gap > allowed:
                stride = CLOSER
            else:
                return Optimum(ceiling, point @ self.chart, not blocked, solves)
            centre = centre + stride * (point - centre)
            try:
                frame = _moved([*self.blocks, self._fence(fence)], centre)
            except np.linalg.LinAlgError:
                break
        raise failed_solve(f"the gap stayed at {gap:.1e}")

    def _fence(self, reach: float) -> Floats:
        traces = self.rows @ self.rows[0]
        return np.append(1, -traces[1:] / (reach * traces[0]))[:, None, None]

    @functools.cached_property
    def _first_frame(self) -> "Region":
        return Region([*self.blocks, self._fence(REACH)], np.eye(len(self.chart)), care=0)

    @functools.cached_property
    def _program(self) -> Program:
        return Program(self.rows[0], self.rows[1:], sizes_of(self.blocks), self.care)

    def _solve(self, objective: Floats) -> tuple[Floats, float, float]:
        """A feasible point and a ceiling, corrected for residuals, and the last block's price."""
        local = self.chart @ objective
        length = np.linalg.norm(local[1:])
        identity, rows, gain = self.rows[0], self.rows[1:], local[1:] / length
        x, slack, dual = self._program.maximise(gain)
        inside = x / (1 + ROUNDING + np.linalg.norm(identity + x @ rows - slack))
        ceiling = identity @ dual + np.linalg.norm(rows @ dual + gain) * (1 + np.linalg.norm(x))
        ceiling = local[0] + length * max(ceiling, gain @ inside)
        return np.append(1, inside) @ self.chart, ceiling, length * dual[-1]


def _moved(blocks: Blocks, centre: Floats) -> Region:
    return Region.around(blocks, centre, np.eye(len(centre))[1:])
