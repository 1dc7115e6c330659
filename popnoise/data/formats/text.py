"""CSV, TSV and other delimited text."""

import csv
import io
import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from popnoise.data.containers import to_arrow_buffer
from popnoise.data.formats.decoding import as_utf8
from popnoise.data.formats.dialect import (
    allow_long_fields,
    detect_separator,
    find_row_offset,
    is_aligned,
    sample_rows,
)
from popnoise.data.formats.header import SAMPLE_ROWS, Grid, Header, find_header, get_usual_width
from popnoise.data.formats.text_blocks import (
    keep_last_nonmem_table,
    remove_long_preamble,
    remove_repeated_headers,
)
from popnoise.data.table import Block, NamesRow, Table, require_few_columns
from popnoise.data.values import MISSING, NOT_A_NUMBER, NUMBER, is_number
from popnoise.errors import DataError
from popnoise.remarks import Remark
from popnoise.results import Mask

_QUOTED_ROW_NUMBER = re.compile(rb'"[0-9]+"(?:[,;\t ]"[^"]*")*[,;\t ]-?[0-9]')
"""R quotes a row's number, which is its name, and leaves the row's measurements unquoted."""


def open_text(data: bytes, source: str, decimal: str | None, names_row: NamesRow) -> Table:
    data = as_utf8(data)
    if b"\0" in data[:4096]:
        raise DataError(
            f"{source} is not a text table, nor an FCS, Excel, Parquet or R file. "
            "Export the cells in one of these formats."
        )
    if not re.search(rb'[^ \t\r\n,;"]', data):
        raise DataError(f"{source} is empty. Export it again.")
    data, notes = keep_last_nonmem_table(data)
    preamble_count = 0
    if names_row is None:
        data, preamble_count = remove_long_preamble(data)
    separator = detect_separator(data)
    if separator == " " and is_aligned(data):
        data = re.sub(rb"  +", b" ", data)
        data = re.sub(rb"(?<![^\r\n]) | (?![^\r\n])", b"", data)
    header = _read_header(data, separator, source, names_row, preamble_count)
    start = find_row_offset(data, separator, header.skip)
    if header.has_names:
        first, last = (find_row_offset(data, separator, header.index + k) for k in (0, 1))
        data, repeats = remove_repeated_headers(data, separator, data[first:last], start, source)
        start = find_row_offset(data, separator, header.skip)
        notes += repeats
    header.notes.extend(notes)
    quoted = data.find(b'"', start) >= 0
    body = _Body(
        source,
        to_arrow_buffer(data)[start:],
        quoted,
        separator,
        header,
        decimal or header.decimal,
    )
    return Table(
        source,
        header.columns,
        header.numeric,
        body.fetch,
        header.preview,
        header.aliases,
        body.decimal,
        notes=header.notes,
        header_problem=header.describe_problem(source),
    )


def _read_header(
    data: bytes, separator: str, source: str, names_row: NamesRow, preamble_count: int
) -> Header:
    grid = sample_rows(data, separator, SAMPLE_ROWS)
    width = get_usual_width(grid)
    require_few_columns(width, source)
    padded = _pad_header(data, grid, width, separator)
    header = find_header(padded, width, names_row, separator, preamble_count)
    above = grid[header.skip - 2] if header.skip > 1 else []
    if 1 < len(above) < width and any(is_number(header.aliases[c][0]) for c in header.numeric):
        raise DataError(
            f"Row {header.skip} of {source} has {width} fields where the header has {len(above)}. "
            "If its numbers contain commas, save it with semicolons or tabs between the fields."
        )
    return header


def _pad_header(data: bytes, grid: Grid, width: int, separator: str) -> Grid:
    """Pad a header that omits R's row names, or the separator that ends every other row."""
    for index, (header, below) in enumerate(pairwise(grid)):
        if len(header) == width and 2 * sum(map(is_number, header)) >= width:
            break  # the cells have begun
        if len(below) != width or _has_header(grid[:index], width):
            continue
        full: list[str] = []
        if len(header) == width + 1 and header[0] == "#":  # as NumPy writes a header
            full = list(header[1:])
        elif len(header) == width - 1 and any(map(is_number, below)):
            body = [row for row in grid[index + 1 :] if len(row) == width]
            offset = find_row_offset(data, separator, index + 1)
            has_quoted_row_number = _QUOTED_ROW_NUMBER.match(data, offset)
            if not any(row[-1] for row in body) and not has_quoted_row_number:
                full = [*header, ""]
            elif separator != "," or _has_row_names(body, data[offset : offset + 1] == b'"'):
                full = ["", *header]
        if full:
            return [*grid[:index], full, *grid[index + 1 :]]
    return grid


def _has_row_names(body: Grid, is_quoted: bool) -> bool:
    """Return whether the extra field of each row is its name, and no comma within a number."""
    names = [row[0] for row in body]
    if len(set(names)) < len(names):
        return False
    if is_quoted:  # a program that quotes names would have quoted a number with a comma too
        return True
    columns = list(zip(*body, strict=True))
    patterns = list(NUMBER.values())
    if any("." in cell and is_number(cell) for column in columns for cell in column):
        patterns = [NUMBER["."]]
        if names == [str(number) for number in range(1, len(names) + 1)]:
            columns = columns[1:]
    return not any(
        all(map(pattern.match, map(",".join, zip(left, right, strict=True))))
        for left, right in pairwise(columns)
        for pattern in patterns
    )


def _has_header(rows: Grid, width: int) -> bool:
    return any(len(row) == width and all(row) and not any(map(is_number, row)) for row in rows)


@dataclass(frozen=True)
class _Body:
    """The rows below the header."""

    source: str
    data: pa.Buffer
    """Owned by Arrow: see `to_arrow_buffer`."""
    quoted: bool
    separator: str
    header: Header
    decimal: str | None

    def fetch(self, names: Collection[str], numbers: Collection[str]) -> Block:
        if not self.data.size:
            return np.arange(0), {}
        # While the decimal mark is in doubt, only whole numbers may take the fast way.
        number = pa.float64() if self.decimal else pa.int64()
        types = {name: number if name in numbers else pa.string() for name in names}
        ragged: list[Any] = []
        try:
            table = self._parse(types)
        except pa.ArrowInvalid:
            table = self._parse(dict.fromkeys(names, pa.string()), ragged)
        start, count = self.header.skip + 1, table.num_rows + len(ragged)
        self._refuse_open_quote(count)
        rows = np.arange(start, start + count, dtype=np.int32 if self.data.size < 2**30 else int)
        if ragged:
            self._refuse_ragged(ragged, rows[-1])
            rows = np.delete(rows, [row.number - 1 for row in ragged])
        if all(map(_has_gaps, table.columns)):
            # Only the other columns can tell an empty row from a cell that lacks these values.
            kept = self._filled_rows()
            table, rows = table.filter(kept), rows[kept]
        return rows, {name: self._mask_unquoted_na(name, table[name]) for name in names}

    def _mask_unquoted_na(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """R quotes every label, so among quoted labels a bare NA is a missing value."""
        if not self.quoted or column.type != pa.string():
            return column
        import pyarrow.compute as pc

        # Any program quotes a label that contains the separator.
        labels = (text for text in self.header.preview(name) if self.separator not in text)
        label = next((text for text in labels if text not in MISSING), None)
        content = memoryview(self.data).cast("B")
        if label is None or not re.search(re.escape(f'"{label}"'.encode()), content[: 2**20]):
            return column
        is_na = pc.match_substring_regex(column, "^NA$")
        if not pc.any(is_na).as_py() or re.search(b'"NA"', content):
            return column
        return pc.if_else(is_na, None, column)

    def _parse(self, types: dict[str, pa.DataType], ragged: list[Any] | None = None) -> pa.Table:
        def set_aside(row: Any) -> str:
            assert ragged is not None
            ragged.append(row)
            return "skip"

        # Each block adds a chunk to every column, so wide tables need larger blocks.
        block_size = min(max(2**20, 4096 * len(self.header.columns)), 2**26)
        if ragged is not None:
            block_size = min(self.data.size + 1, 2**28)
        return arrow_csv.read_csv(
            pa.BufferReader(self.data),
            # Arrow numbers the ragged rows only when it reads them in order.
            arrow_csv.ReadOptions(
                column_names=self.header.columns,
                use_threads=ragged is None,
                block_size=block_size,
            ),
            arrow_csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=ragged is not None,
                ignore_empty_lines=False,
                invalid_row_handler=None if ragged is None else set_aside,
            ),
            arrow_csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=NOT_A_NUMBER,
                strings_can_be_null=False,  # "None" and "null" name conditions
                decimal_point=self.decimal or ".",
            ),
        )

    def _filled_rows(self) -> Mask:
        import pyarrow.compute as pc

        table = self._parse(dict.fromkeys(self.header.columns, pa.binary()), [])
        return np.logical_or.reduce([np.asarray(pc.binary_length(c)) > 0 for c in table.columns])

    def _refuse_open_quote(self, rows: int) -> None:
        """Arrow lets a quotation mark that is never closed swallow the rows after it."""
        if not self.quoted:
            return
        codes = np.frombuffer(self.data, np.uint8)
        if max(np.count_nonzero(codes == end) for end in b"\r\n") <= rows:
            return
        lines = io.TextIOWrapper(pa.BufferReader(self.data), "utf-8", "replace", newline="")
        number = self.header.skip + 1
        try:
            with allow_long_fields():
                for _ in csv.reader(lines, delimiter=self.separator, strict=True):
                    number += 1
        except csv.Error:
            raise DataError(
                f"Row {number} of {self.source} has an unmatched quotation mark. Remove it."
            ) from None

    def _refuse_ragged(self, ragged: list[Any], last: int) -> None:
        comments = 0
        for row in ragged:
            number, fields = row.number + self.header.skip, row.text.split(self.separator)
            # A cell's label can start with # too, but a comment holds no measurements.
            numbers = sum(is_number(field.strip()) for field in fields[1:])
            prose = self.separator == " " and fields[0] == "#" and 2 * numbers < len(fields)
            if (
                row.text.startswith("#")
                and not re.match("#[0-9]", row.text)
                and (prose or not numbers)
            ):
                comments += 1
            elif row.text.strip(f' \t`"\x1a{self.separator}'):
                cut = number == last and row.actual_columns < row.expected_columns
                raise DataError(
                    f"Row {number} of {self.source} has {row.actual_columns} fields where the "
                    f"header has {row.expected_columns}: {row.text[:60]!r}. "
                    + ("The file may be truncated; copy it again." if cut else "Correct that row.")
                )
        if comments and (note := Remark("comment-rows", count=comments)) not in self.header.notes:
            self.header.notes.append(note)


def _has_gaps(column: pa.ChunkedArray) -> bool:
    if column.type != pa.string():
        return bool(column.null_count)
    import pyarrow.compute as pc

    return not pc.min(pc.binary_length(column)).as_py()  # index("") would import pandas
