"""The keywords of each data set in an FCS file, as instruments really write them."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from popnoise.data.formats.decoding import as_utf8

SIGNATURE = re.compile(rb"FCS[1-3]\.[0-9]")
HEADER_BYTES = 58
AGAIN = " (given twice)"
"""Marks the earlier value of a keyword that has two."""
_STANDARD = r"\s*(?:\$[A-Z]\w+|SPILL(?:OVER)?)\s*"


@dataclass(frozen=True)
class DataSet:
    """One header and its keywords. Offsets count from the header's first byte."""

    data: memoryview
    """The file from that byte on."""
    version: str
    keywords: dict[str, str]
    """By name in capitals. Those that are empty are left out."""

    def number(self, keyword: str) -> float | None:
        """A keyword's value; None if it is absent or no finite number."""
        return to_number(self.keywords.get(keyword, ""))

    def offset(self, keyword: str) -> int:
        """Zero stands for an offset that is not given, as in the standard."""
        return int(self.number(keyword) or 0)

    def header_offsets(self, segment: int) -> tuple[int, int]:
        """The first and last byte of the keywords (0), the events (1) or the analysis (2)."""
        fields = (self.data[at : at + 8] for at in (10 + 16 * segment, 18 + 16 * segment))
        first, last = (int(to_number(str(field, "latin-1")) or 0) for field in fields)
        return first, last


def to_number(text: str) -> float | None:
    try:
        number = float(text.strip("\0 ").replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def data_sets(data: bytes) -> Iterator[DataSet]:
    start = 0
    while True:
        yield (found := _data_set(memoryview(data)[start:]))
        if (step := found.offset("$NEXTDATA")) <= 0:
            return
        # The standard counts from this data set, and some instruments from the start of the file.
        places = [at for at in (start + step, step) if at > start and SIGNATURE.match(data, at)]
        if not places:
            raise ValueError(f"it announces a further data set at byte {start + step:,}, in vain")
        start = places[0]


def _data_set(data: memoryview) -> DataSet:
    found = DataSet(data, str(data[3:6], "latin-1"), {})
    first, last = found.header_offsets(0)
    if not HEADER_BYTES - 16 <= first < last <= len(data):
        raise ValueError("its keywords are not where its header says")
    delimiter = bytes(data[first : first + 1])
    found.keywords.update(_parse(data[first + 1 : last + 1], delimiter))
    first, last = found.offset("$BEGINSTEXT"), found.offset("$ENDSTEXT")
    if 0 < first < last:
        if last > len(data):
            raise ValueError("its supplemental keywords lie beyond its end")
        for keyword, value in _parse(data[first : last + 1], delimiter).items():
            found.keywords.setdefault(keyword, value)
    return found


def _parse(segment: memoryview, delimiter: bytes) -> dict[str, str]:
    """Keywords and values. A doubled delimiter is an empty value, or else part of a value.

    A standard keyword is never taken for a value, so one bad entry cannot hide the next.
    """
    mark = delimiter.decode("latin-1")
    text, d = mark + as_utf8(bytes(segment)).decode() + mark, re.escape(mark)
    free = f"(?!{_STANDARD}{d})"
    entry = re.compile(f"(?<={d})([^{d}]++){d}{free}((?:[^{d}]++|{d}{d}{free})*){d}", re.IGNORECASE)
    pairs = (
        (keyword.strip("\0 \t\r\n").upper(), value.replace(2 * mark, mark).strip("\0 \t\r\n"))
        for keyword, value in entry.findall(text)
    )
    keywords: dict[str, str] = {}
    for keyword, value in pairs:
        if value and keywords.setdefault(keyword, value) != value:
            keywords[keyword + AGAIN], keywords[keyword] = keywords[keyword], value
    return keywords
