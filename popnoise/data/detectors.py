"""Values that are no linear measurement: on a log or display scale, or off the detector's range."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from popnoise.bias import require_accepted
from popnoise.data.table import SCATTER, Table
from popnoise.data.values import Selection
from popnoise.detector_limits import exceeds_maximum, validate_detector_max
from popnoise.errors import BiasError, DataError
from popnoise.remarks import Remark
from popnoise.results import Floats, Mask
from popnoise.saturation import (
    Screening,
    ceiling,
    count_events,
    find_saturated,
    is_unset,
    screen_saturation,
)
from popnoise.sensitivity import is_change_material

_TRANSFORMED = re.compile(
    r"(?i:(?<![a-z])(h?log(2|10|1p)?|ln|a(rc)?sinh|logicle|biex)(?![a-z]))"
    r"|(?<![A-Za-z])([Ll]og|ln|a(rc)?sinh)(?=[A-Z])|Log(?![a-z])|(?<=[A-Z])log(?![a-z])"
)
"""A whole word, also in camel case: `log_GFP`, `logGFP`, `meanLog10` and `GFPlog`."""
_INVERSE_FORMULAS = {"log2": "2^{}", "log10": "10^{}", "ln": "exp({})", "log1p": "exp({}) - 1"}
_LOGARITHM_BASE = re.compile(r"(2|10|1p)(?![0-9])")
_LARGEST_LOGARITHM = 20
"""log2 of a million, which is above every detector."""
_DISPLAY_STEPS, _FEWEST_JUDGED = 1024, 20


def require_linear(
    table: Table, signals: Mapping[str, Floats], accept: Collection[str] = ()
) -> Iterator[Remark]:
    """Refuse `signals` that are not on a linear scale. Yields a warning for each accepted one."""
    for name, values in signals.items():
        remark = _detect_transformation(table, name, float(np.fmax.reduce(values)))
        if remark is not None:
            yield require_accepted(remark.about(table.source), accept)
    if table.from_cytometer and not table.limits and all(map(_is_on_display, signals.values())):
        scatter = [column for column in table.numeric if SCATTER.match(column)][:1]
        if not scatter or _is_on_display(table.read(scatter).numbers[scatter[0]]):
            raise DataError(
                f"{table.source} looks like FlowJo's channel values: whole numbers from 0 to "
                f"{_DISPLAY_STEPS - 1}. Those are on a display scale, not a linear one. Export "
                "scale values instead, or give the FCS file."
            )


def _detect_transformation(table: Table, column: str, top: float) -> Remark | None:
    """Return a remark if a column whose largest value is `top` holds transformed values."""
    if not top < _LARGEST_LOGARITHM:
        return None
    floor, limit = table.limits.get(column, (0, 0))
    if floor > 0:  # a log amplifier's steps, which have been made linear
        return None
    names = [column, *table.aliases.get(column, ())]
    matches = list(filter(None, map(_TRANSFORMED.search, names)))
    if matches:
        advice = _describe_inverse(column, matches[0])
        return Remark("looks-logarithmic", column=column, top=top, advice=advice)
    if 2**16 < limit < math.inf:
        return Remark("looks-transformed", column=column, top=top, limit=limit)
    return None


def _describe_inverse(column: str, match: re.Match[str]) -> Remark:
    """Return advice on inverting the transformation that `match` found in a name of `column`."""
    function = match[0].lower()
    base = _LOGARITHM_BASE.match(match.string, match.end())
    if function == "log" and base is not None:
        function += base[0]
    operand = f"`{column}`"
    if function in _INVERSE_FORMULAS:
        return Remark("derive-linear", formula=_INVERSE_FORMULAS[function].format(operand))
    if function == "log":
        return Remark("derive-linear-any-base", formula=f"10^{operand}")
    return Remark("export-linear")


def _is_on_display(values: Floats) -> bool:
    if (
        len(values) < _FEWEST_JUDGED
        or not _DISPLAY_STEPS / 16 < np.fmax.reduce(values) <= _DISPLAY_STEPS
    ):
        return False
    return not ((values < 0) | (values % 1 > 0)).any()


@dataclass(frozen=True)
class Detectors:
    """Signals before compensation, with the ends of what their detectors can record."""

    table: Table
    signals: Mapping[str, Floats]
    ceilings: Sequence[float]
    """The value at which each signal is saturated in this table. Infinite if it never is."""
    maxima: Mapping[str, float]
    """The largest value that each signal's detector can record. Infinite if unknown."""
    choice: str | None
    """The option `saturated`."""
    accept: Collection[str] = ()

    @classmethod
    def of(
        cls,
        table: Table,
        signals: Mapping[str, Floats],
        user_maxima: Mapping[str, float],
        choice: str | None,
        accept: Collection[str] = (),
    ) -> "Detectors":
        """`user_maxima` replace the file's own ranges, for the signals that they name."""
        maxima = {}
        for name, values in signals.items():
            maximum = float(table.limits.get(name, [math.inf])[-1])
            if name in user_maxima:
                maximum = user_maxima[name]
                validate_detector_max(values, maximum, f"{name} of {table.source}")
            elif exceeds_maximum(values, maximum):  # the range is nominal
                maximum = math.inf
            maxima[name] = maximum
        ceilings = list(map(ceiling, signals.values(), maxima.values(), strict=True))
        return cls(table, signals, ceilings, maxima, choice, accept)

    def judge(
        self, kept: Selection, censorable: Collection[str]
    ) -> tuple[Screening, dict[str, Mask]]:
        """Screen the `kept` events, and find the censored ones in each `censorable` signal."""
        signals = {name: values[kept] for name, values in self.signals.items()}
        tops = self.ceilings
        if not isinstance(kept, slice):
            # One table can hold several exposures, each with a top of its own.
            tops = list(map(min, tops, map(ceiling, signals.values()), strict=True))
        ceilings = dict(zip(signals, tops, strict=True))
        try:
            screening = screen_saturation(signals, ceilings, self.choice, self.accept, censorable)
            floor_warnings = self._check_floors(signals)
        except BiasError as error:
            raise BiasError(f"In {self.table.source}, {error}", error.remark) from None
        screening = replace(screening, warnings=(*floor_warnings, *screening.warnings))
        if not is_unset(self.choice):
            return screening, {}
        return screening, find_saturated(signals, {name: ceilings[name] for name in censorable})

    def _check_floors(self, signals: Mapping[str, Floats]) -> list[Remark]:
        """Check events at the bottom of a log amplifier's scale, whose values may be down to 0."""
        floors = np.array([self.table.limits.get(name, [0])[0] for name in signals])
        if not (floors > 0).any():
            return []
        values = np.array(list(signals.values()))
        floors = np.where(floors > 0, floors, -math.inf)
        censored = values <= floors[:, None] * (1 + 1e-9)
        if not censored.any() or not is_change_material(np.where(censored, 0, values), values):
            return []
        remark = Remark("bottom-of-scale", **count_events(censored.any(axis=0)))
        if is_unset(self.choice):
            require_accepted(remark, self.accept)
        return [remark]


def require_same_voltages(table: Table, other: Table, channels: Sequence[str]) -> None:
    """Refuse a blank or a control that was recorded at other settings of the channels in use."""
    for channel in dict.fromkeys(channels):
        theirs = next((other.voltages.get(column) for column in other.matches(channel)), None)
        if (own := table.voltages.get(channel)) and theirs and abs(own - theirs) > 0.5:
            raise DataError(
                f"The detector of {channel} had a voltage of {own:g} for {table.source} and "
                f"{theirs:g} for {other.source}, so the second cannot correct the first. Give a "
                "blank and controls that were recorded at the same voltages."
            )
