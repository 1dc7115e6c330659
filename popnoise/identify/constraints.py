"""Knowledge of Σθ that a modeller writes in cvxpy."""

import copy
import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from popnoise.errors import ModelError
from popnoise.identify.convex.conic import Compiled, compile_constraints, symmetric_variable
from popnoise.keywords import checks_keywords
from popnoise.results import Floats

PROBES = 100.0 ** np.arange(-12, 13)  # the variances at which a constraint is tried
DIP = 1.001  # a violation that rises by this factor on both sides has its limit in between


@checks_keywords
@dataclass(frozen=True, eq=False)
class Constraint:
    """Any convex constraints on Σθ.

    Args:
        build: Takes Σθ as a cvxpy expression, and returns a constraint or a list of them.
        label: What reports call it.

    Raises:
        ModelError: When it is assumed, if `build` fails or its constraints are not convex.

    Example:
        >>> small = popnoise.Constraint(lambda S: S[0, 0] + S[1, 1] <= 2, label="total ≤ 2")
        >>> popnoise.FeasibleSet([[1, 1]], [[1]]).assume(small).bounds("theta1", "theta2").text()
        '-0.5000 to 0.2500'
    """

    build: Callable[[cp.Expression], Any]
    _: KW_ONLY
    label: str = "a cvxpy constraint"

    def __str__(self) -> str:
        return self.label

    def applied(self, size: int) -> "Applied":
        """The constraints on a `size` × `size` matrix, with the values that they have now."""
        entries, covariance = symmetric_variable(size)
        try:
            built = self.build(covariance)
        except Exception as error:  # cvxpy raises plain ones too
            raise ModelError(
                f"Cannot apply {self} to a {covariance.shape} matrix: {error}"
            ) from error
        constraints = list(built) if isinstance(built, list | tuple) else [built]
        for constraint in constraints:
            if not isinstance(constraint, cp.Constraint):
                raise ModelError(f"{self} must return cvxpy constraints, not {constraint!r}.")
            if not constraint.is_dcp():
                raise ModelError(
                    f"{self} is not convex by cvxpy's rules, so no bound under it could be "
                    "proven. Write it as convex ≤ concave, or as an affine equality."
                )
            if any(parameter.value is None for parameter in constraint.parameters()):
                raise ModelError(f"{self} has a cvxpy Parameter with no value. Set it first.")
        form = compile_constraints(entries, constraints, self.label)
        snapshot = copy.deepcopy((entries, constraints))
        return Applied(self.build, *snapshot, form, self, label=self.label)


@dataclass(frozen=True, eq=False)
class Applied(Constraint):
    """A constraint as one set has it, whatever later becomes of the values in it."""

    entries: cp.Variable = field(repr=False)
    constraints: list[cp.Constraint] = field(repr=False)
    form: Compiled = field(repr=False)
    origin: object = field(repr=False)

    def __eq__(self, other: object) -> bool:
        return self.origin is (other.origin if isinstance(other, Applied) else other)

    def __hash__(self) -> int:
        return hash(self.origin)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"build": None, "origin": object()}  # a lambda cannot be pickled

    def applied(self, size: int) -> "Applied":
        return self if self.entries.size == size * (size + 1) // 2 else super().applied(size)

    @property
    def stated(self) -> "Applied":
        return self

    def excess(self, covariance: Floats) -> Floats:
        """By how much a matrix breaks each constraint that has no variable of its own."""
        return np.array([np.max(each) for each in self._violations(covariance)])

    @cached_property
    def rough_variances(self) -> tuple[Floats, Floats]:
        """To a factor of ten, the limits that constraints on a single variance put on it.

        They tell the solver what sizes to expect, where the outputs suggest quite others.
        """
        size = math.isqrt(2 * self.entries.size)
        low, high = np.zeros(size), np.full(size, np.inf)
        probes = [[np.diag(np.where(unit, value, 1)) for value in PROBES] for unit in np.eye(size)]
        scans = np.array([[np.hstack([0, *self._violations(p)]) for p in row] for row in probes])
        moves = (scans != scans[:, :1]).any(axis=1) & ~np.isnan(scans).any(axis=1)
        for i, k in np.argwhere(moves & (moves.sum(axis=0) == 1)):
            scan = scans[i, :, k]
            best = np.flatnonzero(scan == scan.min())
            if scan.min() == 0 or min(scan[0], scan[-1]) > DIP * scan.min():
                low[i] = max(low[i], PROBES[best[0]] / 10 if best[0] else 0)
                high[i] = min(high[i], PROBES[best[-1]] * 10 if scan[-1] > scan.min() else np.inf)
        return low, high

    def holds(self, draws: Floats) -> Any:
        if not all(map(self._decides, self.constraints)):
            raise ModelError(f"To draw under {self}, write it without variables of its own.")
        # Draws lie in the affine hull of the set, so equalities hold already.
        limits = [not isinstance(c, cp.constraints.Equality) for c in self.constraints]
        return np.array([(self.excess(draw)[limits] <= 0).all() for draw in draws], bool)

    def _violations(self, covariance: Floats) -> list[Floats]:
        self.entries.save_value(covariance[np.tril_indices(len(covariance))])
        with np.errstate(all="ignore"):
            return [np.ravel(c.violation()) for c in self.constraints if self._decides(c)]

    def _decides(self, constraint: cp.Constraint) -> bool:
        return all(variable is self.entries for variable in constraint.variables())
