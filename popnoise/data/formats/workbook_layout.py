"""What calamine does not report of a zipped workbook: its size, and the merged cells of .ods."""

import io
import re
import zipfile
from xml.parsers import expat

from popnoise.data.containers import get_unpacked_limit, require_unpacked_size
from popnoise.errors import DataError

type CellRange = tuple[tuple[int, int], tuple[int, int]]
"""The zero-based row and column of the first and the last cell."""

BYTES_PER_CELL = 43
"""calamine and Python hold every cell up to a sheet's last. This makes the limit 100 million."""
_TABLE = "urn:oasis:names:tc:opendocument:xmlns:table:1.0 "
_VALUE_TYPE = "urn:oasis:names:tc:opendocument:xmlns:office:1.0 value-type"
_XLSX_DIMENSION = re.compile(rb'<dimension ref="[^":]*:([A-Z]+)([0-9]+)"')
_XLSX_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)([0-9]+)"[^>]*(?<!/)>(?!</c>)')


def inspect_archive(data: bytes, source: str) -> dict[str, list[CellRange]]:
    """Check a workbook's size, and return by sheet name the ranges that .ods merges downwards.

    Raises:
        DataError: It is too large. calamine would abort the process when memory runs out.
    """
    if data[:2] != b"PK":
        return {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        remedy = "Save its cells as CSV or Parquet."
        require_unpacked_size(size, get_unpacked_limit() // 2, source, remedy)
        collector = _OdsLayoutCollector()
        cell_count = 0
        for name in archive.namelist():
            if name == "content.xml":
                parser = expat.ParserCreate(namespace_separator=" ")
                parser.StartElementHandler = collector.start_element
                parser.Parse(archive.read(name), True)
                cell_count += sum(rows * columns for rows, columns in collector.extents.values())
            elif re.fullmatch(r"xl/worksheets/[^/]*\.xml", name):
                cell_count += _count_xlsx_cells(archive, name)
    if cell_count > _get_cell_limit():
        raise DataError(
            f"The worksheets of {source} span {cell_count:,} cells, and the limit is "
            f"{_get_cell_limit():,}. Delete any stray cell far from the table, or save it as CSV."
        )
    return collector.merged_ranges


def _get_cell_limit() -> int:
    return get_unpacked_limit() // BYTES_PER_CELL


def _count_xlsx_cells(archive: zipfile.ZipFile, name: str) -> int:
    """Return the size of the rectangle from A1 that holds a worksheet's values."""
    with archive.open(name) as stream:
        declared = _XLSX_DIMENSION.search(stream.read(4096))
    if declared:
        count = _to_column_number(declared[1]) * int(declared[2])
        if count <= _get_cell_limit() // 100:
            return count
    # The declared size includes cells that are only formatted.
    columns, last_row = set(), 0
    for match in _XLSX_FILLED_CELL.finditer(archive.read(name)):
        columns.add(match[1])
        last_row = max(last_row, int(match[2]))
    return last_row * max(map(_to_column_number, columns), default=0)


def _to_column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


class _OdsLayoutCollector:
    def __init__(self) -> None:
        self.merged_ranges: dict[str, list[CellRange]] = {}
        self.extents: dict[str, tuple[int, int]] = {}
        self.sheet_name = ""
        self.row = self.next_row = self.next_column = self.width = 0

    def start_element(self, tag: str, attributes: dict[str, str]) -> None:
        match tag.removeprefix(_TABLE):
            case "table-cell" | "covered-table-cell":
                self._add_cell(attributes)
            case "table-row":
                self.row, self.next_column = self.next_row, 0
                self.next_row += _get_count(attributes, "rows-repeated")
            case "table":
                self.sheet_name = attributes.get(f"{_TABLE}name", "")
                self.next_row = self.width = 0

    def _add_cell(self, attributes: dict[str, str]) -> None:
        column = self.next_column
        self.next_column += _get_count(attributes, "columns-repeated")
        if _VALUE_TYPE in attributes:
            self.width = max(self.width, self.next_column)
            self.extents[self.sheet_name] = self.next_row, self.width
        last_row = self.row + _get_count(attributes, "rows-spanned") - 1
        if last_row > self.row:
            last_column = column + _get_count(attributes, "columns-spanned") - 1
            merged = (self.row, column), (last_row, last_column)
            self.merged_ranges.setdefault(self.sheet_name, []).append(merged)


def _get_count(attributes: dict[str, str], name: str) -> int:
    return int(attributes.get(f"{_TABLE}number-{name}", 1))
