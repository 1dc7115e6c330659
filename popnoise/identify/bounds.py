"""The least and greatest value of something over the feasible set."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from popnoise.display import Section, number
from popnoise.identify.assumptions import Stated
from popnoise.identify.convex.blocks import failed_solve
from popnoise.identify.convex.space import Space
from popnoise.identify.convex.tolerances import ACCURACY
from popnoise.identify.infinities import spelt_out
from popnoise.results import Floats, Result

SHOWN_GAP = 1e-4  # a wider relative gap reaches the four digits shown, so it is shown too
ESCAPING = 1e3  # an objective that gains this many tolerances along an endless ray has no bound
WITNESS_REACH = 1e8  # how far out a witness is sought for a bound that is only approached
NEAR_ENOUGH = 1e3  # that search stops within this multiple of the accuracy
LOGARITHM_GAP = 1e4  # past this multiple of the accuracy, an approximated logarithm is not trusted
LEAST_CHANGE = 1e-6  # an assumption binds if it moves a bound by this share of a typical value


@dataclass(frozen=True)
class End:
    """One end of a range."""

    value: float
    """No feasible Σθ goes beyond this."""
    witness: Floats | None = field(default=None, repr=False)
    """A feasible Σθ within `gap` of the value; None at an infinite end."""
    gap: float = 0.0
    """The true end lies between `value` and the witness's own value, which are this far apart."""
    attained: bool = True
    """False if the gap is wide, or the end is only approached as a variance tends to 0 or ∞."""
    explain: Callable[[], tuple[Stated, ...]] = field(default=tuple, repr=False, compare=False)
    settled: bool = True
    """False if the gap is too wide to tell whether the end is attained."""

    @property
    def status(self) -> str:
        if math.isinf(self.value):
            return "unbounded"
        return "yes" if self.attained else "approached" if self.settled else "unknown"

    @functools.cached_property
    def binding(self) -> tuple[Stated, ...]:
        """The assumptions that hold this end where it is. Found on first use, by solving again."""
        return self.explain()


@dataclass(frozen=True, repr=False)
class Bounds(Result):
    """The range of a quantity over all feasible Σθ."""

    label: str
    least: End
    greatest: End

    @property
    def lower(self) -> float:
        return self.least.value

    @property
    def upper(self) -> float:
        return self.greatest.value

    @property
    def lower_witness(self) -> Floats | None:
        return self.least.witness

    @property
    def upper_witness(self) -> Floats | None:
        return self.greatest.witness

    @property
    def gap(self) -> float:
        """The wider of the two proven gaps."""
        return max(self.least.gap, self.greatest.gap)

    def converted(self, convert: Callable[[float], float], label: str) -> "Bounds":
        """The range of an increasing function of the quantity."""

        def moved(end: End, inward: int) -> End:
            value = convert(end.value)
            gap = abs(convert(end.value + inward * end.gap) - value) if math.isfinite(value) else 0
            return replace(end, value=value, gap=gap)

        return Bounds(label, moved(self.least, 1), moved(self.greatest, -1))

    def text(self) -> str:
        """The range in a few words: one number if it is fixed, and the gap if that is wide."""
        lower, upper = number(self.lower, 4), number(self.upper, 4)
        wide = self.gap > SHOWN_GAP * max(abs(self.lower), abs(self.upper))
        if lower == upper:
            return lower
        return f"{lower} to {upper}" + (f" (gap {self.gap:.0e})" if wide else "")

    def record(self, full: bool = False) -> dict[str, Any]:
        """One row of a table; if `full`, with each end's binding assumptions and witness."""
        row: dict[str, Any] = {"label": self.label, "lower": self.lower, "upper": self.upper}
        for side, end in (("lower", self.least), ("upper", self.greatest)):
            row |= {f"{side}_gap": end.gap, f"{side}_attained": end.attained}
            if full:
                row[f"{side}_binding"] = list(map(str, end.binding))
                row[f"{side}_witness"] = end.witness
        return row

    def to_dict(self) -> dict[str, Any]:
        return spelt_out(self.record(full=True))

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame([self.record()])

    def sections(self) -> Sequence[Section]:
        ends = {"least": self.least, "greatest": self.greatest}
        rows = [
            [side, number(end.value, 4), f"{end.gap:.0e}" if end.gap else "0", end.status]
            for side, end in ends.items()
        ]
        notes = [
            f"The {side} value is set by: {'; '.join(map(str, end.binding))}."
            for side, end in ends.items()
            if end.binding
        ]
        header = ["", "bound", "proven gap", "attained"]
        return [Section(self.label, header, rows, notes or ["No assumption binds."])]


def linear_bounds(space: Space, weights: Floats, label: str) -> Bounds:
    """The range of sum(weights * Σθ)."""
    return Bounds(label, linear_end(space, weights, -1), linear_end(space, weights, 1))


def linear_end(space: Space, weights: Floats, sign: int) -> End:
    """The greatest value of sum(weights * Σθ) if `sign` is 1, and the least if it is -1."""
    region, objective = space.region, space.linear(sign * weights)
    slope = (region.chart @ objective)[1:]
    tolerance = ACCURACY * float(np.linalg.norm(slope))
    if region.escape is not None and region.escape @ slope > ESCAPING * tolerance:
        return End(sign * math.inf, attained=False)
    best = region.supremum(objective, tolerance)
    if math.isinf(ceiling := best.ceiling):
        return End(sign * math.inf, attained=False)
    accuracy = tolerance + ACCURACY * abs(ceiling)
    if not best.attained:
        enough = ceiling - NEAR_ENOUGH * accuracy
        best = region.climb(objective, tolerance, WITNESS_REACH, enough)
    reached, witness = float(best.point @ objective), space.witness(best.point)
    if reached - tolerance / 100 <= 0 <= ceiling + tolerance / 100:
        ceiling = 0.0

    typical = LEAST_CHANGE * float(space.scales @ np.abs(weights) @ space.scales)
    loosens = functools.partial(_passes, weights, sign, ceiling + max(100 * accuracy, typical))
    gap = max(ceiling - reached, 0.0)
    if gap > LOGARITHM_GAP * accuracy and space.has_logarithm:
        raise failed_solve("a bound lies too far out for its logarithms to be accurate")
    attained = best.attained and gap <= 3 * accuracy
    explain = functools.partial(space.binding, witness, loosens)
    return End(float(sign * ceiling) + 0.0, witness, gap, attained, explain)


def _passes(weights: Floats, sign: int, mark: float, wider: Space) -> bool:
    return sign * linear_end(wider, weights, sign).value > mark
