"""Excel and OpenDocument workbooks."""

import io
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, MergedCellsNotSupported

from popnoise.data.formats.header import (
    PROBE_POSITIONS,
    PROBE_ROWS,
    SAMPLE_ROWS,
    count_preamble_rows,
    find_header,
    find_repeated_rows,
)
from popnoise.data.formats.workbook_layout import CellRange, inspect_archive
from popnoise.data.table import Block, NamesRow, Table
from popnoise.errors import DataError


def open_workbook(
    data: bytes, source: str, decimal: str | None, names_row: NamesRow
) -> dict[str, Table]:
    """Every worksheet that is not empty."""
    ods_ranges = inspect_archive(data, source)
    tables = {}
    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
        for name in workbook.sheet_names:
            try:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
                merged = sheet.merged_cell_ranges
            except MergedCellsNotSupported:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                merged = ods_ranges.get(name, [])
            cells = sheet.to_python(skip_empty_area=False)
            _fill_merged_cells(cells, merged)
            if any(any(_texts(row)) for row in cells):
                tables[name] = _worksheet(cells, f"{source} ({name})", decimal, names_row)
    return tables


def _fill_merged_cells(cells: list[list[Any]], merged: Sequence[CellRange]) -> None:
    """Give the value of a cell that is merged downwards to each of its rows."""
    for (top, left), (bottom, _) in merged:
        for row in cells[top + 1 : bottom + 1]:
            if left < len(row) and any(_texts(row)):
                row[left] = cells[top][left]


def _texts(cells: Sequence[Any]) -> list[str]:
    return [str(x).removesuffix(".0") if type(x) is float else str(x).strip() for x in cells]


def _worksheet(
    cells: Sequence[Sequence[Any]], source: str, decimal: str | None, names_row: NamesRow
) -> Table:
    filled = [i for i, row in enumerate(cells) if any(str(cell).strip() for cell in row)]
    preamble_end = 0
    for position in PROBE_POSITIONS if names_row is None else ():
        probe = [_texts(cells[i]) for i in filled[int(position * len(filled)) :][:PROBE_ROWS]]
        preamble_end = preamble_end or count_preamble_rows(map(_texts, cells), probe)
    start = max(preamble_end, filled[0])
    grid: list[list[str]] = [[]] * start + [
        _texts(row) for row in cells[start : start + SAMPLE_ROWS]
    ]
    preamble_count = sum(i < start for i in filled)
    header = find_header(grid, len(cells[0]), names_row, preamble_count=preamble_count)
    problem = header.describe_problem(source)
    repeated: list[int] = []
    if header.has_names:
        rows = list(map(tuple, cells))
        try:
            repeated, notes = find_repeated_rows(
                rows, rows[header.index], header.skip, _texts, source
            )
            header.notes.extend(notes)
        except DataError as error:
            problem = str(error)
    body = sorted({i for i in filled if i >= header.skip} - set(repeated))

    def column(name: str) -> pa.ChunkedArray:
        values = [cells[i][header.positions[name]] for i in body]
        if all(value == "" or type(value) in (int, float) for value in values):
            return pa.chunked_array([[None if x == "" else x for x in values]], pa.float64())
        return pa.chunked_array([_texts(values)], pa.string())

    def fetch(names: Collection[str], _: Collection[str]) -> Block:
        return np.array(body) + 1, {name: column(name) for name in names}

    return Table(
        source,
        header.columns,
        header.numeric,
        fetch,
        header.preview,
        header.aliases,
        decimal or header.decimal,
        notes=header.notes,
        header_problem=problem,
    )
