"""Lines of delimited text that are not part of its table.

They are replaced by empty lines, so that every other row keeps its number.
"""

import re
from collections.abc import Sequence
from itertools import islice

from popnoise.data.formats.dialect import detect_separator, iterate_lines, sample_rows
from popnoise.data.formats.header import (
    PROBE_POSITIONS,
    PROBE_ROWS,
    count_preamble_rows,
    find_repeated_rows,
)
from popnoise.remarks import Remark

_NONMEM_TITLE = re.compile(rb"TABLE NO\. +[0-9]+(?::[^\r\n]*|(?=\s+SUBJECT_NO))")
"""Of an estimation step. The plain titles of $TABLE output number other tables."""
_LINE_END = re.compile(rb"[\r\n]")
_PROBE = re.compile(rb"(?:[\r\n]++[^\r\n]*+){1,%d}" % PROBE_ROWS)


def keep_last_nonmem_table(data: bytes) -> tuple[bytes, list[Remark]]:
    """NONMEM writes a table for each estimation step, and the last step is the result.

    A title that recurs unchanged continues the same table.
    """
    if not _NONMEM_TITLE.match(data):
        return data, []
    offsets: dict[bytes, int] = {}
    for match in _NONMEM_TITLE.finditer(data):
        offsets.setdefault(b" ".join(match[0].split()), match.start())
    if len(offsets) == 1:
        return data, []
    title, offset = list(offsets.items())[-1]
    name = title.decode().partition(": Problem=")[0]
    note = Remark("last-nonmem-table", count=len(offsets), title=name)
    return _blank_lines_before(data, offset), [note]


def remove_long_preamble(data: bytes) -> tuple[bytes, int]:
    """Return `data` without a preamble that would outweigh the table, and its count of rows."""
    counts = (_count_preamble_lines(data, position) for position in PROBE_POSITIONS)
    count = next(filter(None, counts), 0)
    if not count:
        return data, 0
    lines = list(islice(iterate_lines(data), count))
    filled_count = sum(bool(line.strip(" \t\r\n,;")) for line in lines)
    return _blank_lines_before(data, len("".join(lines).encode())), filled_count


def _count_preamble_lines(data: bytes, probe_position: float) -> int:
    line_end = _LINE_END.search(data, int(probe_position * len(data)))
    probe = line_end and _PROBE.match(data, line_end.start())
    if not probe:
        return 0
    separator = detect_separator(probe[0])
    # Each line is split alone, because free text may have unmatched quotation marks.
    rows = (sample_rows(line.encode(), separator, 1)[0] for line in iterate_lines(data))
    return count_preamble_rows(rows, sample_rows(probe[0], separator, PROBE_ROWS))


def remove_repeated_headers(
    data: bytes, separator: str, header_line: bytes, body_offset: int, source: str
) -> tuple[bytes, list[Remark]]:
    """Return `data` without the later copies of its header, as paged or joined files have."""
    header_line = header_line.strip()
    if data.find(header_line, body_offset) < 0:
        return data, []
    original = data[:].splitlines()
    # A joined file keeps its byte-order mark.
    lines = [line.removeprefix("\ufeff".encode()).strip() for line in original]

    def split_line(line: bytes) -> Sequence[str]:
        return [cell.strip() for cell in line.decode().split(separator)]

    body_index = len(data[:body_offset].splitlines())
    repeated, notes = find_repeated_rows(lines, header_line, body_index, split_line, source)
    for index in repeated:
        original[index] = b""
    return b"\n".join([*original, b""]), notes


def _blank_lines_before(data: bytes, offset: int) -> bytes:
    return b"\n" * len(data[:offset].splitlines()) + data[offset:]
