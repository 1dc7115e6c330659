"""Uniform draws from a bounded feasible set (Text S5, Figure 1)."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from scipy import linalg

from popnoise.errors import require_count
from popnoise.identify.convex.billiard import walk
from popnoise.identify.convex.blocks import combine, split_space
from popnoise.identify.convex.formulation import variance_limits
from popnoise.identify.convex.space import Space
from popnoise.identify.convex.tolerances import RANK_FLOOR, ROUNDING, TINY
from popnoise.identify.limits import Knowledge, Limit
from popnoise.randomness import generator
from popnoise.results import Floats, Mask, Saveable

MAX_NUMBERS = 500_000_000  # 4 GB of draws
LEAST_ACCEPTANCE = 0.004  # below this share of proposals, independent draws cost more than a walk's
BATCH = 4096  # proposals made at once; a seed's draws depend on it
CONSTANT = 1e-20  # a value whose variance is this share of its mean square varies by rounding only
HELPER_FREE = 1e-7  # a block that helper variables move by less is a wall for Σθ alone
LEAST_MOVE = 1e-4  # smaller relative moves are not scaled up to 1, lest rounding pass for one


@dataclass(frozen=True)
class Draws(Saveable):
    """Covariance matrices drawn uniformly from a feasible set."""

    covariances: Floats = field(repr=False)
    """Shape (draws, p, p)."""
    max_variance: float | None
    """The cap that the draws depend on; None if no cap cuts the set."""
    chains: int | None
    """Draw i comes from walk i % chains; None if the draws are independent."""

    def effective_size(self, values: Floats | None = None) -> float:
        """How many independent draws would give as precise a mean of `values`, one per draw.

        By default, the least over the entries. It is read from the spread of the walks' means.
        """
        values = self.covariances if values is None else values
        count = len(values)
        if self.chains is None or count <= self.chains:
            return float(count)
        walks = values[: count - count % self.chains].reshape(count // self.chains, self.chains, -1)
        spread = walks.var(axis=(0, 1))
        varies = spread > CONSTANT * (walks**2).mean(axis=(0, 1))
        ratios = spread[varies] / walks.mean(axis=0).var(axis=0, ddof=1)[varies]
        return float((self.chains * ratios).min(initial=count))


def draw(space: Space, ceilings: Floats, count: int, seed: int | None) -> tuple[Floats, int | None]:
    """Draws from a space whose variances stay under `ceilings`, and the number of chains."""
    require_count("The number of draws", count, 1, MAX_NUMBERS // len(ceilings) ** 2)
    rng, structure = generator(seed), space.structure
    visible = _visible(space, space.region.chart)[0]
    if not len(visible):
        return np.tile(space.covariance(space.region.chart[0]), (count, 1, 1)), None
    seen, unseen = structure.factor.shape[1], structure.null.shape[1]
    unconstrained = len(visible) == seen * unseen + math.comb(unseen + 1, 2)
    if unconstrained and (independent := _from_factors(space, ceilings, count, rng)) is not None:
        return independent, None

    region = space.region.centred()
    visible, hidden = _visible(space, region.chart)
    frame = linalg.block_diag(1, visible)
    plain = [b for b in region.blocks if np.linalg.norm(combine(hidden, b[1:])) < HELPER_FREE]
    walls = [combine(frame, block) for block in plain]
    covariances = space.covariance(frame @ region.chart)
    unwalled = [a for a in space.assumptions if a.form.helpers]

    def admits(points: Floats) -> Mask:
        return _meets(combine(points, covariances), unwalled)

    points = walk(walls, admits, len(visible), count, rng)
    return combine(np.concatenate(points)[:count], covariances), points.shape[1]


def _visible(space: Space, chart: Floats) -> tuple[Floats, Floats]:
    """The directions that change Σθ, and those that move helper variables alone."""
    moves = chart[1:, space.covariances.any(axis=(1, 2))]
    floor = LEAST_MOVE * np.linalg.norm(moves) + TINY
    return split_space(moves / np.maximum(np.linalg.norm(moves, axis=0), floor), RANK_FLOOR)


def _meets(draws: Floats, assumptions: Iterable[Knowledge]) -> Mask:
    """Which draws meet the inequalities among `assumptions`."""
    allowed = np.ones(len(draws), bool)
    for assumption in assumptions:
        if isinstance(assumption, Limit) or assumption.form.helpers:
            allowed[allowed] = assumption.holds(draws[allowed])
            continue
        # The compiled form is far quicker than asking cvxpy about each draw.
        entries = np.c_[np.ones(len(draws)), draws[:, *np.tril_indices(draws.shape[-1])]]
        for block in assumption.form.blocks:
            least = np.linalg.eigvalsh(combine(entries, block))[:, 0]
            allowed &= least >= -ROUNDING * np.abs(block).max()
    return allowed


def _from_factors(
    space: Space, ceilings: Floats, count: int, rng: np.random.Generator
) -> Floats | None:
    """Independent draws by rejection among factors of Σθ; None if too few are accepted.

    Take k parameters that fix the unseen part of θ, and write them as G (u, e), with k + 1 further
    standard normals e. A flat density on G is flat on Σθ, by the Wishart density at k + 1 degrees
    of freedom. Every G gives a semidefinite Σθ, and a limit on a variance is a ball for its row.
    """
    structure = space.structure
    (size, seen), unseen = structure.factor.shape, structure.null.shape[1]
    width, radii = seen + unseen + 1, np.sqrt(np.maximum(ceilings, TINY))
    pivots = linalg.qr((structure.null / radii[:, None]).T, mode="r", pivoting=True)[1][:unseen]
    mixing = np.linalg.solve(structure.null[pivots].T, structure.null.T).T
    base = np.pad(structure.factor - mixing @ structure.factor[pivots], [(0, 0), (0, unseen + 1)])
    low, high = variance_limits(structure, space.assumptions)
    varying = mixing.any(axis=1)
    others = [a for a in space.assumptions if not (isinstance(a, Limit) and a.on_variance)]

    draws, filled = np.empty((count, size, size)), 0
    while filled < count:
        rows = rng.standard_normal((unseen, width, BATCH))
        lengths = radii[pivots, None] * rng.random((unseen, BATCH)) ** (1 / width)
        rows *= (lengths / np.sqrt(np.einsum("kwn,kwn->kn", rows, rows)))[:, None]
        factors = combine(mixing, rows) + base[:, :, None]
        variances = np.einsum("pwn,pwn->pn", factors, factors)
        inside = ((variances >= low[:, None]) & (variances <= high[:, None]))[varying].all(axis=0)
        factors = factors.compress(inside, axis=2)
        accepted = np.einsum("pwn,qwn->pqn", factors, factors).transpose(2, 0, 1)
        if others:
            accepted = accepted[_meets(accepted, others)]
        if not filled and len(accepted) < LEAST_ACCEPTANCE * BATCH:
            return None
        draws[filled : filled + len(accepted)] = accepted[: count - filled]
        filled += len(accepted)
    return draws
