"""The separator of delimited text, and its first rows split into fields."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import pyarrow as pa

from popnoise.data.formats.header import SAMPLE_ROWS, Grid, get_usual_width
from popnoise.data.values import is_number

MAX_FIELD_LENGTH = 2**31 - 1
SEPARATOR_SAMPLE_ROWS = 60


@contextmanager
def allow_long_fields() -> Iterator[None]:
    """CellProfiler stores whole thumbnails in a field."""
    limit = csv.field_size_limit(MAX_FIELD_LENGTH)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def iterate_lines(data: bytes) -> Iterator[str]:
    """Yield the lines with their terminators, without copying `data`."""
    return io.TextIOWrapper(pa.BufferReader(data), "utf-8", newline="")


def sample_rows(data: bytes, separator: str, count: int, exact: bool = False) -> Grid:
    """Return any leading empty rows and `count` more. `exact` splits as Arrow does."""
    with allow_long_fields():
        reader = csv.reader(iterate_lines(data), delimiter=separator, skipinitialspace=not exact)
        rows = []
        for row in reader:
            rows.append(row)
            if row:
                break
        rows += islice(reader, count - 1)
    return [[cell.strip() for cell in row] for row in rows]


def find_row_offset(data: bytes, separator: str, row_index: int) -> int:
    """Return the byte offset at which a row starts."""
    with allow_long_fields():
        reader = csv.reader(iterate_lines(data), delimiter=separator, skipinitialspace=True)
        for _ in islice(reader, row_index):
            pass
    return sum(len(line.encode()) for line in islice(iterate_lines(data), reader.line_num))


def is_aligned(data: bytes) -> bool:
    """Return whether spaces pad the columns, so that two in a row are not an empty field."""
    rows = [row for row in sample_rows(data, " ", SAMPLE_ROWS, exact=True) if row]
    body = rows[len(rows) // 2 :]
    has_padding = get_usual_width(rows) > max(sum(map(bool, row)) for row in body)
    return has_padding or len(set(map(len, body))) > 1


def detect_separator(data: bytes) -> str:
    """Return the separator that splits most rows alike, and leaves the numbers whole."""
    cells = {separator: _split_uniformly(data, separator) for separator in "\t;|,"}
    candidates = [separator for separator in cells if cells[separator]]
    if len(candidates) > 1:
        return max(candidates, key=lambda separator: sum(map(is_number, cells[separator])))
    if candidates:
        return candidates[0]
    if _split_uniformly(data, " "):
        return " "
    return "\t"


def _split_uniformly(data: bytes, separator: str) -> list[str]:
    """Return the cells of the first rows, if `separator` gives enough of them the same width."""
    try:
        grid = [row for row in sample_rows(data, separator, SEPARATOR_SAMPLE_ROWS) if any(row)]
    except csv.Error:
        return []
    width = get_usual_width(grid)
    cells = [cell for row in grid if len(row) == width for cell in row]
    if width > 1 and 3 * len(cells) > width * len(grid):
        return cells
    return []
