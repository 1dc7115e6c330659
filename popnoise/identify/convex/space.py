"""The covariances that fit the outputs and the assumptions, as a convex region."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from popnoise.errors import InfeasibleError, ModelError
from popnoise.identify.assumptions import Stated
from popnoise.identify.convex import faces
from popnoise.identify.convex.blocks import combine, failed_solve, pack, split_space
from popnoise.identify.convex.formulation import formulate
from popnoise.identify.convex.region import Region
from popnoise.identify.limits import Knowledge, Limit
from popnoise.identify.structure import Structure
from popnoise.results import Floats

NUDGE = 1e-5  # a witness may miss a limit by this share of its variances: 50 times `faces.BLUR`
VANISHED = 1e-5  # a witness's variance under this share of a typical one counts as zero
SLACK = 1e-3  # a limit that a witness clears by more does not bind
MOST_SUBSETS = 1000  # sets of assumptions of one size that are tried for a smaller conflict


@dataclass(frozen=True, eq=False)
class Space:
    """A feasible set that is known not to be empty."""

    structure: Structure
    assumptions: tuple[Knowledge, ...]
    region: Region
    covariances: Floats
    """Σθ at a point is the sum of point[c] * covariances[c]."""
    scales: Floats
    """A typical SD for each parameter."""
    noise: float
    """Relative coefficients below this are rounding error."""

    def covariance(self, point: Floats) -> Floats:
        return combine(point, self.covariances)

    @property
    def has_logarithm(self) -> bool:
        return any(a.form.exponentials for a in self.assumptions)

    def witness(self, point: Floats) -> Floats:
        """Σθ at a point, checked against the assumptions as the user wrote them."""
        covariance = self.covariance(point)
        for assumption in self.assumptions:
            if not assumption.excess(covariance).any():
                continue
            # Rounding may explain an excess that a slight change of the matrix would double.
            nearby = [assumption.excess(each) for each in self._nudged(covariance)]
            if not (2 * np.fmin.reduce(nearby) <= np.fmax.reduce(nearby)).all():
                raise failed_solve(f"its solution breaks {assumption}")
        return covariance

    def _nudged(self, covariance: Floats) -> list[Floats]:
        spread = np.sqrt(NUDGE * (np.abs(np.diag(covariance)) + self.scales**2))
        moves = np.random.default_rng(0).standard_normal((4, len(spread), len(spread))) * spread
        steps = [move.T @ move / len(spread) for move in moves]
        return [covariance, *(covariance + sign * step for step in steps for sign in (1, -1))]

    @functools.cached_property
    def _steps(self) -> Floats:
        return np.linalg.qr(self.region.chart[1:].T)[0]

    def linear(self, weights: Floats) -> Floats:
        """The objective sum(weights * Σθ), exactly constant if it is so but for rounding."""
        objective = (self.covariances * weights).sum(axis=(1, 2))
        floor = self.noise * (self.scales @ np.abs(weights) @ self.scales)
        if np.linalg.norm(objective @ self._steps) <= floor:
            value = self.region.chart[0] @ objective
            objective = np.eye(len(objective))[0] * (value if abs(value) > floor else 0)
        return objective

    def binding(self, witness: Floats, loosens: Callable[["Space"], bool]) -> tuple[Stated, ...]:
        """The assumptions, met at their limit by `witness`, that a bound cannot do without."""
        kept, binding = list(self.assumptions), []
        for candidate in self.assumptions:
            if isinstance(candidate, Limit) and self._is_slack(candidate, witness):
                continue
            rest = [other for other in kept if other is not candidate]
            if loosens(build_space(self.structure, rest)):
                binding.append(candidate.stated)
            else:
                kept = rest
        return tuple(binding)

    def _is_slack(self, limit: Limit, witness: Floats) -> bool:
        # A margin is measured in SDs, so it means nothing beside a variance of zero.
        typical = (np.abs([limit.first, limit.second]) @ self.scales) ** 2
        vanished = (limit.moments(witness)[1:] < VANISHED * typical).any()
        return not vanished and bool(limit.margin(witness) > SLACK)


def convex_part(assumptions: Sequence[Knowledge]) -> list[Knowledge]:
    return [a for a in assumptions if not isinstance(a, Limit) or a.convex]


def convex_form(structure: Structure, assumptions: Sequence[Knowledge]) -> list[Knowledge]:
    """Refuse a correlation kept away from zero, unless fixed variances make it linear."""
    restated: list[Knowledge] = []
    for limit in assumptions:
        if isinstance(limit, Limit) and not limit.convex:
            space = build_space(structure, convex_part(assumptions))
            variances = [space.linear(np.outer(side, side)) for side in (limit.first, limit.second)]
            if np.any(np.array(variances)[:, 1:]):
                raise ModelError(
                    f"{limit} is not convex, so no bound under it could be proven: the "
                    "average of two matrices that meet it can have a correlation nearer zero. Let "
                    "the limits include 0, limit the covariance instead, or fix both variances."
                )
            spread = math.sqrt(variances[0][0] * variances[1][0])
            low, high = (x * spread if math.isfinite(x) else x for x in (limit.low, limit.high))
            limit = replace(limit, correlation=False, low=low, high=high)
        restated.append(limit)
    return restated


def build_space(
    structure: Structure,
    assumptions: Sequence[Knowledge],
    fitted: bool = True,
    explain: bool = True,
) -> Space:
    """As `try_space`, but raises InfeasibleError, which can `explain` the conflict."""
    if space := try_space(structure, assumptions, fitted):
        return space
    conflict = assumptions
    if explain:
        conflict = _smallest_conflict(assumptions, lambda some: try_space(structure, some, fitted))
    which, remedy = "these assumptions together", "one"
    if len(conflict) == 1:
        which, remedy = "this assumption", "it"
    raise InfeasibleError(
        f"No covariance of the parameters fits {'the output covariance and ' * fitted}{which}: "
        f"{'; '.join(map(str, conflict))}. Loosen or remove {remedy}."
    )


def try_space(
    structure: Structure, assumptions: Sequence[Knowledge], fitted: bool = True
) -> Space | None:
    """The feasible set, or None if it is empty. If not `fitted`, Σy may be anything."""
    form = formulate(structure, assumptions, fitted)
    if not (inside := faces.interior(form.blocks, form.equalities)):
        return None
    blocks, point, directions, noise = inside
    moving = [
        block
        for block in blocks
        if np.linalg.norm(combine(directions, block)) > noise * np.linalg.norm(block[1:])
    ]
    # A helper variable that no block still limits would leave the region without a scale.
    limited = (
        split_space(directions @ pack(moving), noise)[0] if moving else np.eye(0, len(directions))
    )
    region = Region.around(moving, point, limited @ directions)
    return Space(structure, tuple(assumptions), region, form.covariances, form.scales, 10 * noise)


def _smallest_conflict(
    assumptions: Sequence[Knowledge], build: Callable[[Sequence[Knowledge]], Space | None]
) -> Sequence[Knowledge]:
    """Drop each assumption that the conflict survives; then try all smaller sets, if few."""
    conflict = list(assumptions)
    for candidate in assumptions:
        rest = [other for other in conflict if other is not candidate]
        if not build(rest):
            conflict = rest
    for size in range(1, len(conflict)):
        if math.comb(len(assumptions), size) > MOST_SUBSETS:
            break
        for subset in itertools.combinations(assumptions, size):
            if not build(subset):
                return subset
    return conflict
