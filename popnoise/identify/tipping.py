"""How far an assumption can be loosened before a conclusion is lost."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from popnoise.display import Section, number, span
from popnoise.errors import InfeasibleError, ModelError, require_choice
from popnoise.identify.assumptions import Assumption, Stated
from popnoise.identify.bounds import Bounds
from popnoise.identify.fuv import ROUGH_GAP
from popnoise.identify.infinities import spelt_out
from popnoise.identify.subjects import PAIRED, Query, Subject
from popnoise.identify.sweeps import Sweep, sweep
from popnoise.results import Result

if TYPE_CHECKING:
    from popnoise.identify.feasible import FeasibleSet

HALVINGS = 20
FARTHEST = 1e5  # an endless range is searched to this many times its typical size
SAME = 1e-6  # a tipping point this near an end of its range, in typical sizes, is that end


@dataclass(frozen=True, repr=False)
class TippingPoint(Result):
    conclusion: str
    mark: float
    """The number in the conclusion."""
    assumption: str
    """With c for the limit, such as "var(F) ≤ c"."""
    value: float
    """The conclusion is proven for any tighter c. Infinite if no c loses it."""
    holds: str
    """"until" the value; "always", without the assumption too; or "never", however tight it is."""
    lower: float | None = None
    """With `upper`, the interval for the uncertainty in Σy, if that was estimated."""
    upper: float | None = None
    level: float | None = None
    """The probability of that interval."""

    def text(self) -> str:
        if self.lower is None or self.upper is None:
            return f"{self._describe_estimate('is proven', 'is not proven by')}."
        claim = self._describe_estimate("holds", "does not follow from")
        interval = f"{_name_interval(self.level)} {span(self.lower, self.upper)}"
        if self.holds == "never":
            return f"At the estimated output covariance, {claim} (c has the {interval})."
        cautious = self.lower
        if self._direction == "above":
            cautious = self.upper
        condition = f"c must be {self._direction} {number(cautious)}"
        if self.holds == "until":
            return f"{claim} ({interval}). Allowing for that uncertainty, {condition}."
        if cautious == self.value:
            return f"{claim}, throughout the {_name_interval(self.level)}."
        return f"At the estimated output covariance, {claim}. Allowing for its error, {condition}."

    @property
    def _direction(self) -> str:
        if "≥" in self.assumption:
            return "above"
        return "below"

    def _describe_estimate(self, affirmed: str, denied: str) -> str:
        if self.holds == "always":
            return f"{self.conclusion} {affirmed} with no limit of the form {self.assumption}"
        if self.holds == "never":
            return f"{self.conclusion} {denied} {self.assumption}, for any c that can hold"
        return (
            f"{self.conclusion} {affirmed} if {self.assumption}, for c {self._direction} "
            f"{number(self.value, 4)}"
        )

    def to_dict(self) -> dict[str, Any]:
        return spelt_out(vars(self))

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame([vars(self)])

    def sections(self) -> Sequence[Section]:
        return [tipping_table([self])]


def _name_interval(level: float | None) -> str:
    if level is None:
        return "interval"
    return f"{level * 100:g}% interval"


def tipping_table(points: Sequence[TippingPoint]) -> Section:
    rows = [[p.conclusion, p.assumption, number(p.value, 4)] for p in points]
    header = ["conclusion", "assuming", "c"]
    for row, point in zip(rows, points, strict=True):
        if point.lower is not None and point.upper is not None:
            row.append(span(point.lower, point.upper))
            header[3:] = [_name_interval(point.level)]
    return Section("Tipping points", header, rows, [point.text() for point in points])


@dataclass(frozen=True)
class Loosening:
    """A conclusion that a quantity lies strictly beyond a mark, and the limit that is loosened."""

    query: Query
    mark: float
    above: bool
    subject: Subject
    side: str

    @classmethod
    def of(cls, conclusion: Any, side: str | None, keys: Mapping[str, Any]) -> "Loosening":
        marks = [
            key for key in ("min", "max") if isinstance(conclusion, Mapping) and key in conclusion
        ]
        if len(marks) != 1 or not isinstance(conclusion[marks[0]], int | float):
            raise ModelError(
                "A conclusion is a quantity with a number for min or for max, such as "
                f'{{covariance = ["a", "b"], min = 0}}, not {conclusion!r}.'
            )
        query = Query.of({key: value for key, value in conclusion.items() if key != marks[0]})
        paired = (subject := Subject.of(keys)).kind in PAIRED
        side = side or ("both" if paired else "max")
        require_choice("side", side, ("max", "min", "both")[: 2 + paired])
        return cls(query, conclusion[marks[0]], marks[0] == "min", subject, side)

    def limit(self, value: float) -> Assumption:
        sides = {
            "max": {"max": value},
            "min": {"min": value},
            "both": {"min": -value, "max": value},
        }
        return Assumption.of(self.subject.keys | sides[self.side])

    def extent(self, bounds: Bounds) -> tuple[float, float]:
        """The tightest limit that some matrix meets, and the tightest that all do."""
        low, high = bounds.lower, bounds.upper
        if self.side == "both":
            return max(0, low, -high), max(-low, high)
        return (low, high) if self.side == "max" else (high, low)

    def tipping_point(self, feasible: "FeasibleSet", halvings: int = HALVINGS) -> TippingPoint:
        rest = self.remaining(feasible)
        base = feasible if tuple(rest) == feasible.assumptions else feasible.under(rest)
        first, second = (abs(base.structure.weights(each)) for each in self.subject.pair)
        spreads = np.sqrt(list(base.typical_variances.values()))
        size = float(first @ spreads * (second @ spreads))
        if self.subject.kind in ("sd", "cv"):
            size = base.structure.spread_scale(self.subject).spread(size)
        if self.subject.correlation:  # only limits that include 0 are convex
            size, tight, loose = 1.0, 0.0, -1.0 if self.side == "min" else 1.0
        else:
            tight, loose = self.extent(base.bounds_of(**self.subject.keys))
        endless = -math.inf if self.side == "min" else math.inf
        if self._is_proven(base):
            value, holds = endless, "always"
        else:
            if self.query.fuv or self.query.correlation or self.subject.correlation:
                value, tight = self._bisected(base, tight, loose, size, halvings)
            else:
                value = self._first_counterexample(base, loose)
            holds = "never" if value == tight or abs(value - tight) <= SAME * size else "until"
        label = base.label(self.query)
        subject = self.subject.subject
        forms = {"max": f"{subject} ≤ c", "min": f"{subject} ≥ c", "both": f"|{subject}| ≤ c"}
        conclusion = f"{label} {'>' if self.above else '<'} {self.mark:g}"
        return TippingPoint(conclusion, self.mark, forms[self.side], value, holds)

    def swept(self, feasible: "FeasibleSet", found: TippingPoint) -> Sweep:
        """The conclusion's bounds on both sides of its tipping point, for a figure."""
        values = np.linspace(0, 2 * found.value, 17)[1:]
        values = values[abs(values) <= 1] if self.subject.correlation else values
        limits = {"max": values, "min": -values} if self.side == "both" else {self.side: values}
        keys = self.subject.keys | limits
        curve = sweep(feasible, self.query, keys, True, self.remaining(feasible))
        return replace(curve, tipping=found)

    def remaining(self, feasible: "FeasibleSet") -> list[Stated]:
        """All but the limit that is loosened. One on the other side of the same quantity stays."""
        rest, same = feasible.parted(self.limit(0))
        if self.side != "both":
            other = "min" if self.side == "max" else "max"
            kept = (a for a in same if getattr(a, other) is not None)
            rest += [replace(assumption, **{self.side: None}) for assumption in kept]
        return rest

    def _is_proven(self, feasible: "FeasibleSet") -> bool:
        bounds = feasible.bounds_of(**self.query.keys, gap=ROUGH_GAP)
        return bounds.lower > self.mark if self.above else bounds.upper < self.mark

    def _first_counterexample(self, base: "FeasibleSet", loose: float) -> float:
        """The matrices that deny a linear conclusion are a convex set, so one bound suffices."""
        denial = Assumption.of(self.query.keys | {"max" if self.above else "min": self.mark})
        try:
            return self.extent(base.trying(denial).bounds_of(**self.subject.keys))[0]
        except InfeasibleError:  # the mark is only approached
            return loose

    def _bisected(
        self, base: "FeasibleSet", tight: float, loose: float, size: float, halvings: int
    ) -> tuple[float, float]:
        """The loosest limit that proves the conclusion; and that again if no matrix meets it."""
        ends = np.arctan(np.clip(np.array([tight, loose]) / size, -FARTHEST, FARTHEST))
        proven = False
        for _ in range(halvings):
            try:
                holds = self._is_proven(base.trying(self.limit(size * math.tan(ends.mean()))))
                proven |= holds
            except InfeasibleError:
                holds = True
            ends[0 if holds else 1] = ends.mean()
        value = size * math.tan(ends[0])
        return value, tight if proven else value
