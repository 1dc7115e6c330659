"""Gates: which rows to keep, by value or by range."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from popnoise.data.table import fold
from popnoise.data.values import Label, Labels, typed_label
from popnoise.errors import OptionError
from popnoise.options import Keep
from popnoise.results import Floats, Mask
from popnoise.spelling import option

_END = r"\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[-+]?inf)?\s*"
_CLOCK = re.compile(r"0*([0-9]+:[0-9]{2})(:00)?")


class Span(NamedTuple):
    low: float
    high: float
    text: str = ""
    """As it was typed, if it could be a label such as 1:00 instead."""


@dataclass(frozen=True)
class Gate:
    """Keeps the rows whose column has one of the values, or lies in one of the closed ranges."""

    column: str
    values: tuple[str, ...] = ()
    spans: tuple[Span, ...] = ()

    @property
    def ranges(self) -> list[tuple[float, float]]:
        """Spans that overlap, such as 200: and :900, all apply. Separate ones are alternatives."""
        proper = [span for span in self.spans if span.low < span.high]
        lows, highs = {span.low for span in proper}, {span.high for span in proper}
        narrowest = {(low, min(high for high in highs if high > low)) for low in lows}
        overlaps = {(a, b) for a, b in narrowest if not any(a < low < b for low in lows)}
        return sorted(overlaps | {span[:2] for span in self.spans if span.low >= span.high})

    def __str__(self) -> str:
        ranges = (
            ":".join(f"{end:.12g}" if math.isfinite(end) else "" for end in ends)
            for ends in self.ranges
        )
        return f"{self.column}={' or '.join([*self.values, *ranges])}"

    def on_labels(self, labels: Labels) -> Self:
        """Among labels such as 0:30 and 1:00, a span is one of them."""
        if not any(":" in label for label in labels.values if isinstance(label, str)):
            return self
        values = (*self.values, *(span.text for span in self.spans if span.text))
        return replace(self, values=values, spans=tuple(s for s in self.spans if not s.text))

    def passes(self, column: Floats | Labels, precision: Any = np.float64) -> Mask:
        """`precision` is the type that the column was stored in. The ends are rounded to it."""
        if isinstance(column, Labels):
            chosen = {label for value in self.values for label in matching(value, column.values)}
            numbers = np.array([_as_number(label) for label in column.values])
            allowed = np.array([label in chosen for label in column.values])
            if not np.isnan(numbers).all():
                allowed |= self.passes(numbers)
            return allowed[column.codes]
        inside = np.zeros(len(column), bool)
        for low, high in self.ranges:
            if low > high:
                raise OptionError(
                    f"The range for {self.column!r} runs from {low:g} down to {high:g}. Swap them."
                )
            with np.errstate(over="ignore"):
                inside |= (min(low, float(precision(low))) <= column) & (
                    column <= max(high, float(precision(high)))
                )
        return inside


def matching(value: str, labels: Iterable[Label | None]) -> list[Label]:
    """The labels spelt exactly as `value`, or else those that mean the same."""

    def meaning(text: str) -> Label:
        clock = _CLOCK.fullmatch(text)  # a workbook stores 1:00 as 01:00:00
        return clock[1] if clock else typed_label(fold(text))

    present, wanted = [label for label in labels if label is not None], meaning(value)
    return [label for label in present if label == value] or [
        label
        for label in present
        if (meaning(label) if isinstance(label, str) else label) == wanted
    ]


def _as_number(label: Label | None) -> float:
    number = typed_label(label) if isinstance(label, str) else label
    return number if isinstance(number, int | float) else math.nan


def parse_gates(keep: Keep) -> list[Gate]:
    """A gate for each condition.

    A mapping gives each column a value, a `(low, high)` tuple with None for an open end,
    or a list of these.
    """
    if not isinstance(keep, Mapping):
        return [_from_text(text) for text in ([keep] if isinstance(keep, str) else keep)]
    several = (list, set, range, np.ndarray)
    if not all(len(choices) for choices in keep.values() if isinstance(choices, several)):
        raise OptionError(f"keep gives a column no values, so no row could pass: {keep!r}.")
    return [
        Gate(str(column), spans=(Span(*_ends(column, choice)),))
        if isinstance(choice, tuple)
        else Gate(str(column), (str(choice),))
        for column, choices in keep.items()
        for choice in (choices if isinstance(choices, several) else [choices])
    ]


def merged(gates: Iterable[Gate], meaning: Callable[[str], str]) -> list[Gate]:
    """One gate for each column, however it was named."""
    by_column: dict[str, Gate] = {}
    for gate in gates:
        old = by_column.get(key := meaning(gate.column), Gate(gate.column))
        by_column[key] = Gate(old.column, old.values + gate.values, old.spans + gate.spans)
    return list(by_column.values())


def _from_text(text: str) -> Gate:
    column, _, value = (part.strip() for part in str(text).partition("="))
    if not column or value in ("", ":") or column.endswith(("<", ">", "!")):
        raise OptionError(
            f"{option('--keep')} takes COLUMN=VALUE or COLUMN=LOW:HIGH, such as QC=True or "
            f"area=200:, not {text!r}."
        )
    if not (ends := re.fullmatch(f"{_END}:{_END}", value)):
        return Gate(column, (value,))
    return Gate(
        column, spans=(Span(*_ends(column, ends.groups()), value if all(ends.groups()) else ""),)
    )


def _ends(column: str, ends: tuple[Any, ...]) -> tuple[float, float]:
    try:
        low, high = (
            unbounded if end is None else float(end)
            for end, unbounded in zip(ends, (-math.inf, math.inf), strict=True)
        )
    except TypeError, ValueError:
        low = high = math.nan
    if math.isnan(low) or math.isnan(high):
        raise OptionError(
            f"The range for {column!r} must be (low, high), not {ends!r}. Give values as a list."
        )
    return low, high
