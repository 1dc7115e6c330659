"""What a modeller knows about Σθ beyond the output covariance, as they state it."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import cvxpy as cp

from popnoise.errors import InfeasibleError, ModelError
from popnoise.identify.constraints import Applied, Constraint
from popnoise.identify.subjects import SYMBOLS, Quantity, Subject, describe
from popnoise.keywords import checks_keywords

MAX_ASSUMPTION_COUNT = 1000  # the largest model has 820 variances and covariances
HUGE = 1e100  # limits stay under this, so that their products cannot overflow


@checks_keywords
@dataclass(frozen=True, kw_only=True)
class Assumption(Subject):
    """A limit on one variance, covariance or correlation, as in a model file's [[assume]].

    A quantity is the name of a parameter or an output, a formula in them, or {name: weight}.

    Args:
        variance: A quantity. Give one of this and the next five.
        sd: A quantity, whose standard deviation is limited.
        cv: A quantity, whose coefficient of variation is limited, as 0.3 for 30%.
        covariance: Two quantities.
        correlation: Two different quantities.
        independent: Two or more quantities, every pair of which has no covariance. Takes no limit.
        min: The least value. Give this, `max`, both, or `equals`.
        max: The greatest value.
        equals: The exact value.

    Raises:
        ModelError: The keys do not make one limit, or `min` is above `max` (`InfeasibleError`).

    Example:
        >>> print(popnoise.Assumption(correlation=["a", "b"], min=-0.2, max=0.2))
        -0.2 ≤ corr(a, b) ≤ 0.2
    """

    independent: Sequence[Quantity] | None = None
    min: float | None = None
    max: float | None = None
    equals: float | None = None

    KINDS = (*SYMBOLS, "independent")
    NOUN = "an assumption"

    def __post_init__(self) -> None:
        super().__post_init__()
        limits = [limit for limit in (self.min, self.max, self.equals) if limit is not None]
        if (names := self.independent) is not None:
            if not isinstance(names, tuple) or not 1 < len(set(names)) == len(names) or limits:
                raise ModelError(
                    f"independent needs a list of two or more different names and no limit, not "
                    f"{names!r}{' with one' if limits else ''}."
                )
            return
        if not limits or (self.equals is not None and len(limits) > 1):
            raise ModelError(f"The assumption on {self.subject} needs min, max, both, or equals.")
        for limit, harmless in ((self.min, -math.inf), (self.max, math.inf), (self.equals, None)):
            if limit is None or (isinstance(limit, float) and limit == harmless):
                continue
            if isinstance(limit, bool) or not isinstance(limit, Real) or not abs(limit) < HUGE:
                raise ModelError(
                    f"A limit on {self.subject} must be a finite number under 1e100, not {limit!r}."
                )
            if self.correlation and abs(limit) > 1:
                raise ModelError(f"{self.subject} lies between -1 and 1, so {limit} is no limit.")
            if (self.sd or self.cv) and not 0 <= limit < math.sqrt(HUGE):
                raise ModelError(f"A limit on {self.subject} lies from 0 to 1e50, not at {limit}.")
        if self.limits[0] > self.limits[1]:
            raise InfeasibleError(
                f"The min of {self.subject}, {self.min}, is above its max, {self.max}."
            )

    @property
    def limits(self) -> tuple[float, float]:
        if self.equals is not None:
            return self.equals, self.equals
        low = -math.inf if self.min is None else self.min
        return low, math.inf if self.max is None else self.max

    def __str__(self) -> str:
        if self.independent:
            return f"{', '.join(map(describe, self.independent))} are uncorrelated"
        low, high = self.limits
        if low == high:
            return f"{self.subject} = {low:g}"
        if self.max is None:
            return f"{self.subject} ≥ {low:g}"
        return f"{'' if self.min is None else f'{low:g} ≤ '}{self.subject} ≤ {high:g}"


type Stated = Assumption | Applied
type Statement = Assumption | Constraint | Mapping[str, Any] | Callable[[cp.Expression], Any]
type Statements = Iterable[Statement] | Statement | None


def expand_within_limit(statements: Statements, size: int) -> list[Stated]:
    """Return the single limits that `statements` come to, up to `MAX_ASSUMPTION_COUNT`."""
    limits = list(itertools.islice(stated(statements, size), MAX_ASSUMPTION_COUNT + 1))
    if len(limits) > MAX_ASSUMPTION_COUNT:
        raise ModelError(
            f"The model has over {MAX_ASSUMPTION_COUNT:,} assumptions, which is the limit. Each "
            "pair in independent counts as one. Give min and max in one assumption."
        )
    return limits


def stated(statements: Statements, size: int) -> Iterator[Stated]:
    """One limit at a time, from tables of keys, lists of independent names and bare functions."""
    if isinstance(statements, Mapping | str) or not isinstance(statements, Iterable):
        statements = [] if statements is None else [statements]
    for statement in statements:
        if isinstance(statement, Mapping):
            statement = Assumption.of(statement)
        if isinstance(statement, Assumption) and statement.independent:
            for pair in itertools.combinations(statement.independent, 2):
                yield Assumption(covariance=pair, equals=0)
        elif isinstance(statement, Assumption):
            yield statement
        elif isinstance(statement, Constraint):
            yield statement.applied(size)
        elif callable(statement):
            yield Constraint(statement).applied(size)
        else:
            raise ModelError(
                f"{statement!r} is not an assumption. Give an Assumption, a table of its keys, or "
                "a function that takes the covariance matrix and returns cvxpy constraints."
            )


def in_words(assumptions: Sequence[Stated]) -> str:
    """With the zero covariances said once, if they are those of every pair of several names."""
    zeros = [a for a in assumptions if isinstance(a, Assumption) and a.covariance and a.equals == 0]
    names = tuple(dict.fromkeys(name for zero in zeros for name in zero.pair))
    pairs = {frozenset(zero.pair) for zero in zeros}
    if len(names) > 2 and pairs == set(map(frozenset, itertools.combinations(names, 2))):
        assumptions = [Assumption(independent=names), *(a for a in assumptions if a not in zeros)]
    return "; ".join(map(str, assumptions)) or "nothing"
