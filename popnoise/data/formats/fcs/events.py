"""Where a data set's events lie. Its header, its keywords and its length may all disagree."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from popnoise.data.formats.fcs.segments import HEADER_BYTES, DataSet

_FILLER = re.compile(rb"[\0\s]*(?:[0-9]{8})?[\0\s]*")  # eight digits are the checksum


class Placement(NamedTuple):
    start: int
    events: int


def event_bytes(found: DataSet, width: int) -> NDArray[np.uint8]:
    """A row of `width` bytes for each event, under the only reading that fits the file."""
    total = found.offset("$TOT")
    stated = found.header_offsets(1), (found.offset("$BEGINDATA"), found.offset("$ENDDATA"))
    others = _other_segments(found)
    starts = {
        start
        for start, _ in stated
        if start >= HEADER_BYTES and not any(first <= start < last for first, last in others)
    }
    # Many instruments end a segment a byte or two early or late.
    measured = {
        Placement(start, events)
        for start, last in stated
        if start in starts and (events := round((last - start + 1) / width)) > 0 and last > start
        if abs(last - start + 1 - events * width) <= 2
    }
    counted = {Placement(start, total) for start in starts if total > 0}

    def room(start: int) -> int:
        return min(len(found.data), *(first for first, _ in others if first > start), 1 << 62)

    def fills_its_room(reading: Placement) -> bool:
        end = reading.start + reading.events * width
        return bool(_FILLER.fullmatch(found.data, end, room(reading.start)))

    def follows_previous_segment(reading: Placement) -> bool:
        ends = [last + 1 for _, last in others if last < reading.start]
        return bool(_FILLER.fullmatch(found.data, max(ends, default=HEADER_BYTES), reading.start))

    claimed = measured | counted
    if not claimed:
        claimed = {
            Placement(start, (room(start) - start - checksum) // width)
            for start in starts
            for checksum in (0, 8)
        }
    possible = {r for r in claimed if 0 <= r.events * width <= room(r.start) - r.start}
    agreed = possible & measured & counted
    # Filler is no events, so the shortest reading that accounts for every byte stands.
    complete = sorted(filter(fills_its_room, agreed or possible), reverse=True)
    fitting = list({start: Placement(start, events) for start, events in complete}.values())
    unopposed = all(last <= start for start, last in stated if start in starts)
    fitting = fitting or list(agreed or (possible & counted if unopposed else ()))
    if len(fitting) > 1:  # a wrong start leaves some of the events before it
        fitting = list(filter(follows_previous_segment, fitting)) or fitting
    if len(fitting) != 1:
        places = " or ".join(f"{a:,} to {b:,}" for a, b in dict.fromkeys(stated) if a) or "nowhere"
        raise ValueError(
            f"{'several readings fit' if fitting else 'no reading fits'} its {total:,} events of "
            f"{width} bytes, said to lie at {places} of {len(found.data):,} bytes"
        )
    start, events = fitting[0]
    return np.frombuffer(found.data, np.uint8, events * width, start).reshape(events, width)


def _other_segments(found: DataSet) -> list[tuple[int, int]]:
    """The first and last byte of all that is not events."""
    named = [
        (found.offset(f"$BEGIN{name}"), found.offset(f"$END{name}"))
        for name in ("STEXT", "ANALYSIS")
    ]
    following = found.offset("$NEXTDATA"), len(found.data)
    segments = [found.header_offsets(0), found.header_offsets(2), *named, following]
    return [(first, last) for first, last in segments if 0 < first < last]
