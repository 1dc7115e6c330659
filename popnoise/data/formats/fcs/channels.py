"""How each channel is stored, and its values on the linear scale."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from popnoise.data.formats.fcs.segments import DataSet, to_number
from popnoise.data.table import MOST_COLUMNS
from popnoise.errors import DataError
from popnoise.remarks import Remark

_FLOAT_BYTES = {"F": 4, "D": 8}
_MOST_LOG_STEPS = 2**16
"""Log amplifiers count no further. A wider range is a linear scale."""
MAX_ISOLATED_FRACTION = 1e-3
"""Events above half of the range are isolated, and no tail of the population, up to this."""


@dataclass(frozen=True)
class Channel:
    found: DataSet
    number: int

    def text(self, letter: str) -> str:
        return self.found.keywords.get(f"$P{self.number}{letter}", "")

    @property
    def name(self) -> str:
        return self.text("N") or self.text("S")

    @property
    def kind(self) -> str:
        """I for integers, and F or D for floating point. FCS 3.2 gives each channel its own."""
        return (self.text("DATATYPE") or self.found.keywords.get("$DATATYPE", "")).upper()

    @property
    def width(self) -> int:
        """In whole bytes: ten bits are stored in two."""
        bits = to_number(self.text("B")) or 0
        if self.kind == "I" and 0 < bits <= 64:
            return math.ceil(bits / 8)
        if self.kind not in _FLOAT_BYTES:
            raise ValueError(
                f"channel {self.number} has the type {self.kind!r} and {self.text('B')!r} bits, "
                "where binary integers or floating point were expected"
            )
        return _FLOAT_BYTES[self.kind]

    @property
    def range(self) -> float:
        """Zero if it is not given."""
        return max(to_number(self.text("R")) or 0, 0)

    @property
    def gain(self) -> float:
        """BD repeats the time step as Time's gain, which the standard gives none."""
        return 1.0 if self.name.casefold() == "time" else to_number(self.text("G")) or 1.0

    @property
    def amplifier(self) -> tuple[float, float] | None:
        """A log amplifier's decades and its lowest value, which is 1 where 0 is written."""
        fields = re.findall(r"[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?", self.text("E"))
        if len(fields) == 4:  # decimal commas
            fields = [".".join(fields[:2]), ".".join(fields[2:])]
        decades, lowest, *_ = [*map(float, fields), 0.0, 0.0]
        return (decades, lowest or 1.0) if decades else None

    @property
    def limits(self) -> tuple[float, float]:
        """The least value of a log scale, and the greatest that the range allows."""
        logarithmic = self.kind == "I" and self.amplifier and self.range
        # Some programs write the largest value as the range, which then proves nothing.
        digitised = self.range >= 256 and math.log2(self.range).is_integer()
        ends = np.array([0 if logarithmic else -np.inf, self.range - 1 if digitised else np.inf])
        low, high = self._linear(ends) if logarithmic else ends / self.gain
        return low, high

    def values(self, stored: NDArray[np.uint8], source: str, notes: list[Remark]) -> NDArray[Any]:
        """The linear values, from this channel's bytes in each event. Repairs go to `notes`."""
        where = f"The channel {self.name!r} of {source}"
        if not _little_endian(self.found):
            stored = stored[:, ::-1]
        if self.kind != "I":
            floats = np.ascontiguousarray(stored).view(f"<f{self.width}")[:, 0]
            self._refuse_unclear_floats(floats, where)
            return floats / self.gain
        wide = np.zeros((len(stored), 8), np.uint8)
        wide[:, : self.width] = stored
        unmasked = wide.view("<u8")[:, 0]
        whole = self._without_flags(unmasked, where)
        masked_count = int(np.count_nonzero(whole != unmasked))
        note = Remark("range-bits-masked", column=self.name, count=masked_count)
        if masked_count and note not in notes:
            notes.append(note)
        named_log = re.search(r"(?<![a-z])log", f"{self.name} {self.text('E')}", re.IGNORECASE)
        if self.amplifier and self.range and self.text("E").count(",") != 2:
            return self._linear(whole)
        if self.amplifier or (named_log and self.range <= _MOST_LOG_STEPS):
            raise DataError(
                f"{where} is logarithmic, but its decades ({self.text('E')!r}) and range "
                f"({self.text('R')!r}) do not say how to make it linear. Export it again."
            )
        return whole / self.gain

    def _linear(self, steps: NDArray[Any]) -> NDArray[Any]:
        decades, lowest = self.amplifier or (0, 1)
        return lowest * 10 ** (decades * steps.astype(float) / self.range)

    def _refuse_unclear_floats(self, values: NDArray[Any], where: str) -> None:
        """Floats are linear by the standard, but some programs store logarithms or log steps."""
        if not self.amplifier or not len(values):
            return
        decades, top = self.amplifier[0], np.fmax.reduce(values)
        steps = top <= self.range and (self.range < 10**decades / 2 or not (values % 1).any())
        if top <= decades + 1 or steps:
            raise DataError(
                f"{where} looks logarithmic: it is marked as {decades:g} decades, and its values "
                f"end at {top:.4g}. Noise needs linear values. Choose the linear channel, such as "
                "HLin for HLog, or export one."
            )

    def _without_flags(self, values: NDArray[Any], where: str) -> NDArray[Any]:
        """Bits above the range are flags by the standard, unless the range is simply too small."""
        span = 1 << min((math.ceil(self.range or 2**63) - 1).bit_length(), 63)
        high, low = np.divmod(values, np.uint64(span))
        if not high.any():
            return values
        shares = np.unique_counts(high).counts / len(high)
        if self.amplifier or len(shares) == 1 or not (high & 1).any():
            return low
        # Each reading's entropy, as a log-normal population, with any flags drawn independently.
        with_flags = _entropy(low) - shares @ np.log(shares)
        if abs(with_flags - _entropy(values)) >= 0.05:
            return low if with_flags < _entropy(values) else values
        if np.mean(values >= span // 2) > MAX_ISOLATED_FRACTION:
            raise DataError(
                f"{where} goes beyond its range of {self.range:g}, and it is unclear whether the "
                "higher bits are signal or flags. Export the file again."
            )
        return low  # the range fits the population, so the standard's reading stands


def channels_of(found: DataSet) -> list[Channel]:
    if found.keywords.get("$MODE", "L").upper() != "L":
        raise ValueError("it holds histograms, not a list of events")
    count = found.offset("$PAR") or sum(
        bool(re.fullmatch(r"\$P[0-9]+B", keyword)) for keyword in found.keywords
    )
    if not 0 < count <= MOST_COLUMNS:
        raise ValueError(f"it claims {count:,} channels")
    return [Channel(found, number) for number in range(1, count + 1)]


def _little_endian(found: DataSet) -> bool:
    order = re.findall("[1-8]", found.keywords.get("$BYTEORD", ""))
    if len(order) < 2 or order not in (sorted(order), sorted(order, reverse=True)):
        raise ValueError(f"its byte order is {found.keywords.get('$BYTEORD', 'missing')}")
    return order == sorted(order)


def _entropy(values: NDArray[Any]) -> float:
    logs = np.log1p(values.astype(float))
    return float(logs.mean() + np.log(logs.std() or 1e-9))
