"""An assumption in the terms of one model: a limit on aᵀΣθb, or on that as a correlation."""

import functools
import math
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np

from popnoise.identify.assumptions import Assumption, Stated
from popnoise.identify.constraints import Applied
from popnoise.identify.convex.conic import Compiled, compile_constraints, symmetric_variable
from popnoise.identify.convex.tolerances import ROUNDING, TINY
from popnoise.identify.structure import Structure
from popnoise.results import Floats, Mask

OVERSTEP = 1e-9  # a draw may pass a limit by this margin, for rounding


@dataclass(frozen=True)
class Limit:
    first: tuple[float, ...]
    """Weights on θ."""
    second: tuple[float, ...]
    correlation: bool
    low: float
    high: float
    stated: Assumption = field(compare=False)

    def __str__(self) -> str:
        return str(self.stated)

    @property
    def convex(self) -> bool:
        """A correlation kept away from zero is not: mixing two such matrices can weaken it."""
        return not self.correlation or self.low <= 0 <= self.high

    @functools.cached_property
    def entry(self) -> list[int]:
        """The row and column of Σθ whose entry is limited; [] if it is anything else."""
        rows = np.array([self.first, self.second])
        single = ((rows == 1).sum(axis=1) == 1).all() and np.count_nonzero(rows) == 2
        return rows.argmax(axis=1).tolist() if single and not self.correlation else []

    @property
    def on_variance(self) -> bool:
        """Whether this limits the variance of one parameter."""
        return bool(self.entry) and self.first == self.second

    def shares_subject(self, other: object) -> bool:
        """Whether both limit the same thing, but for its units. Zero has no units, nor sign."""
        if not isinstance(other, Limit):
            return False
        own, theirs = (np.outer(each.first, each.second) for each in (self, other))
        own, theirs = ((x + x.T) / (np.linalg.norm(x + x.T) or 1) for x in (own, theirs))
        if other.low == other.high == 0:
            return bool(np.allclose(own, theirs) or np.allclose(own, -theirs))
        return other.correlation == self.correlation and np.allclose(own, theirs)

    @functools.cached_property
    def form(self) -> Compiled:
        return _compiled(self)

    def moments(self, covariance: Any) -> tuple[Any, Any, Any]:
        """The covariance that is limited and its two variances, from arrays or cvxpy."""
        first, second = np.array(self.first), np.array(self.second)
        return covariance @ first @ second, covariance @ first @ first, covariance @ second @ second

    def constraints(self, covariance: cp.Expression) -> list[cp.Constraint]:
        (entry, *variances), low, high = self.moments(covariance), self.low, self.high
        if low == high or (self.first == self.second and low <= 0 == high):
            return [entry == high]
        if not self.correlation:
            return [
                side * entry <= limit for side, limit in ((-1, -low), (1, high)) if limit < math.inf
            ]

        def within(limit: float, value: cp.Expression) -> cp.Constraint:
            return cp.bmat([[limit * variances[0], value], [value, limit * variances[1]]]) >> 0

        (narrow, side), (wide, _) = sorted([(-low, -1), (high, 1)])
        constraints = [within(wide, entry)] if wide < 1 else []
        if narrow < min(wide, 1):
            reach = cp.Variable() if narrow else cp.Constant(0)
            constraints += [side * entry <= reach, *([within(narrow, reach)] if narrow else [])]
        return constraints

    def excess(self, covariance: Floats) -> Floats:
        """By how much a matrix breaks the limits, in its units, beyond its own rounding."""
        (entry, first, second), low, high = self.moments(covariance), self.low, self.high
        spread = math.sqrt(abs(first * second))
        if self.correlation:
            low, high = max(low, -1) * spread, min(high, 1) * spread
        return np.array([max(max(low - entry, entry - high) - ROUNDING * spread, 0)])

    def margin(self, draws: Floats) -> Floats:
        """How far each matrix is within the limits, in its SDs."""
        entry, first, second = self.moments(draws)
        spread = np.sqrt(np.abs(first * second)) + TINY
        value = entry / (spread if self.correlation else 1)
        with np.errstate(over="ignore"):
            margin = np.minimum(value - self.low, self.high - value)
            return margin if self.correlation else margin / spread

    def holds(self, draws: Floats) -> Mask:
        return self.margin(draws) >= -OVERSTEP


@functools.lru_cache(maxsize=2048)
def _compiled(limit: Limit) -> Compiled:
    entries, covariance = symmetric_variable(len(limit.first))
    return compile_constraints(entries, limit.constraints(covariance), str(limit))


type Knowledge = Limit | Applied


def resolved(assumption: Stated, structure: Structure) -> Knowledge:
    return assumption if isinstance(assumption, Applied) else limit_of(assumption, structure)


def limit_of(assumption: Assumption, structure: Structure) -> Limit:
    first, second = (tuple(structure.weights(each).tolist()) for each in assumption.pair)
    low, high = assumption.limits
    if assumption.sd or assumption.cv:
        scale = structure.spread_scale(assumption)
        low, high = scale.variance(max(low, 0)), scale.variance(high)
    return Limit(first, second, bool(assumption.correlation), low, high, assumption)
