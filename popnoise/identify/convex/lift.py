"""Ceilings on the correlation |b|/√s over a continuum of slopes, from one convex solve each.

A ray (α, β) stands for the steepness β/α, and a point is (t, x), with t = 1 in the region itself.
The correlation is the greatest 2 α β·b / (α² t + |β|² s). Over the rays λ @ generators, both parts
of that ratio are linear in the moments V[j, l] = λj λl (t, x). See docs/theory/fuv-search.md.
"""

import contextlib
import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from popnoise.errors import SolverError
from popnoise.identify.convex.blocks import Blocks, pack, split_space
from popnoise.identify.convex.enclose import enclosed
from popnoise.identify.convex.extremes import Rows, every_row, limiting_rows, shared
from popnoise.identify.convex.faces import BLUR
from popnoise.identify.convex.region import MOST_SOLVES, Region
from popnoise.identify.convex.share import Share
from popnoise.results import Floats

EXTREME = 1e3  # past this steepness, or its inverse, only a lift proven to be bounded is used
SAMPLED = np.linspace(0, 1, 5)  # where, across a band, true moments are taken to start from


@dataclass(frozen=True)
class Lift:
    """A convex set that holds all moments at which the ratio's denominator is 1."""

    region: Region
    gains: Floats
    """The ratio's numerators, one to a row."""

    @property
    def entries(self) -> int:
        return self.region.rows.shape[1]

    def ceiling(self, weights: Floats, tolerance: float) -> tuple[float, int]:
        """A ceiling on a combination of the gains, and the solves that it took."""
        try:
            best = self.region.supremum(weights @ self.gains, tolerance)
        except SolverError:
            return math.inf, MOST_SOLVES
        return best.ceiling, best.solves


class Lifter:
    """Builds the lifts of one share. Each is None if it could give no sound ceiling."""

    def __init__(self, share: Share) -> None:
        self._share, region = share, share.region
        self._one = np.eye(region.dimension + 1)[0]
        self._variance, self._links = region.chart @ share.variance, share.links @ region.chart.T
        self._blocks = [self._one[:, None, None], *region.blocks]

    def whole(self) -> Lift | None:
        """All slopes at once, with λ of any signs. Its one gain is the correlation."""
        count = len(self._links)
        first, *others = axes = np.eye(count + 1)
        forms = (2 * np.outer(first, axis) for axis in others)
        gain = np.sum(list(map(_objective, forms, self._links, strict=True)), axis=0)
        flat, steep = (self._typical(x if 0 < x < math.inf else 1) for x in self._share.steepness)
        starts = [_moments(first, flat), *(_moments(axis, steep) for axis in others)]
        with contextlib.suppress(SolverError, np.linalg.LinAlgError):
            blocks = self._squares([self._flat, *[self._steep] * count])
            return _lift(blocks, self._denominator(axes), gain[None], starts, moderate=True)
        return None

    def band(self, flattest: float, steepest: float) -> Lift | None:
        """A band of steepness, with λ ≥ 0. Its gains are the entries of z."""
        rays = np.array([[1, flattest], [1 / steepest, 1]])
        gains = np.array([_objective(2 * np.outer(*rays.T), link) for link in self._links])
        low = flattest or min(steepest, 1) / 4
        high = steepest if steepest < math.inf else 4 * max(low, 1)
        lengths = low * (high / low) ** SAMPLED
        weights = np.column_stack([1 - lengths / steepest, lengths - flattest])
        starts = list(map(_moments, weights, map(self._typical, lengths), strict=True))
        moderate = low > 1 / EXTREME and high < EXTREME
        with contextlib.suppress(SolverError, np.linalg.LinAlgError):
            ends = [
                self._middling if flattest > 0 else self._flat,
                self._middling if steepest < math.inf else self._steep,
            ]
            blocks = [*self._squares(ends), *self._crosses(ends)]
            return _lift(blocks, self._denominator(rays), gains, starts, moderate)
        return None

    def _denominator(self, rays: Floats) -> Floats:
        flat, steep = rays[:, :1], rays[:, 1:]
        return _objective(flat @ flat.T, self._one) + _objective(steep @ steep.T, self._variance)

    def _squares(self, ends: list[Rows]) -> list[Floats]:
        """Each block times λλᵀ, on the rows that matter at each generator."""
        pairs, squares = _pairs(len(ends)), []
        for index, block in enumerate(self._blocks):
            kept = [end.kept[index] for end in ends]
            edges = [0, *itertools.accumulate(rows.shape[1] for rows in kept)]
            square = np.zeros((len(pairs), len(block), edges[-1], edges[-1]))
            for part, (j, k) in zip(square, pairs, strict=True):
                first, second = slice(*edges[j : j + 2]), slice(*edges[k : k + 2])
                part[:, first, second] = kept[j].T @ block @ kept[k]
                part[:, second, first] = part[:, first, second].mT
            squares.append(np.concatenate(square))
        return squares

    def _crosses(self, ends: list[Rows]) -> list[Floats]:
        """Each block times λ0 λ1, which is not negative."""
        crosses = []
        for index, block in enumerate(self._blocks):
            kept = shared([self._middling.kept[index], *(end.tight[index] for end in ends)])
            cross = kept.T @ block @ kept
            crosses.append(np.concatenate([0 * cross, cross, 0 * cross]))
        return crosses

    @functools.cached_property
    def _middling(self) -> Rows:
        if self._share.region.escape is None:
            return every_row(self._blocks)
        return limiting_rows(self._blocks, np.array([self._one, self._variance]))

    @functools.cached_property
    def _flat(self) -> Rows:
        endless = math.isinf(self._share.greatest_variance)
        return limiting_rows(self._blocks, self._one[None]) if endless else self._middling

    @functools.cached_property
    def _steep(self) -> Rows:
        vanishes = self._share.can_vanish
        return limiting_rows(self._blocks, self._variance[None]) if vanishes else self._middling

    def _typical(self, steepness: float) -> Floats:
        """A point well inside the region, whose s suits a steepness."""
        share, wanted = self._share, steepness**-2
        if wanted <= 1:
            inward = min(wanted, 0.5)
            return inward * self._one + (1 - inward) * share.lowest.point
        if math.isinf(share.greatest_variance) and share.growth is not None:
            return np.append(1, (wanted - 1) * share.growth)
        outward = min(wanted / float(share.highest.point @ self._variance), 0.5)
        return (1 - outward) * self._one + outward * share.highest.point


def _lift(
    blocks: Blocks, denominator: Floats, gains: Floats, starts: list[Floats], moderate: bool
) -> Lift | None:
    blocks = [block for block in blocks if block.size]
    limited, free = split_space(pack(blocks), BLUR)
    moved = np.linalg.norm(np.vstack([denominator, gains]) @ free.T)
    if moved > 10 * BLUR * np.linalg.norm(denominator):
        return None
    start = np.mean([each / (each @ denominator) for each in starts], axis=0)
    directions = split_space((limited @ denominator)[:, None], 0)[1] @ limited
    region = enclosed(blocks, start, directions)
    # At extreme steepness a slight gain can lie far beyond a fence, which would not notice it.
    if not region and moderate:
        region = Region.around(blocks, start, directions)
    return Lift(region, gains) if region else None


def _pairs(count: int) -> list[tuple[int, int]]:
    """The (j, l) of each moment, in order."""
    return list(itertools.combinations_with_replacement(range(count), 2))


def _moments(weights: Floats, point: Floats) -> Floats:
    return np.outer([weights[j] * weights[k] for j, k in _pairs(len(weights))], point).ravel()


def _objective(form: Floats, objective: Floats) -> Floats:
    """λ @ form @ λ times an objective on (t, x), as an objective on the moments."""
    folded = [form[j, k] + form[k, j] * (j != k) for j, k in _pairs(len(form))]
    return np.outer(folded, objective).ravel()
