"""Sample sheets that identify files by their wells: lists of wells and plate maps."""

import os
import re
import zipfile
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from popnoise.data.files import open_tables
from popnoise.data.sources import full_path
from popnoise.data.table import Table, fold
from popnoise.data.values import to_texts
from popnoise.errors import DataError

DEFAULT_LABEL_NAME = "condition"
_ROW = re.compile("[a-p]", re.IGNORECASE)
_WELL = re.compile(
    r"(?<![a-z0-9])(?:well)?([a-p])0{0,2}([1-9]|1[0-9]|2[0-4])(?![a-z0-9])", re.IGNORECASE
)
_ROW_LETTERS = {str(number): letter for number, letter in enumerate("ABCDEFGHIJKLMNOP", 1)}
_ROW_HEADER = re.compile(r"((well|plate)[ _.]?)?rows?")
_COLUMN_HEADER = re.compile(r"((well|plate)[ _.]?)?col(umn)?s?")


def find_well_names(file: object) -> set[str]:
    """Return the spellings of the well that an FCS file records, or else that its name gives."""
    if not isinstance(file, str | os.PathLike | zipfile.Path):
        return set()
    try:
        recorded = [table.well or "" for table in open_tables(file).values()]
    except DataError:  # reported when its cells are read
        recorded = []
    if len(recorded) > 1:
        return set()
    for text in (*recorded, full_path(file).name):
        wells = {(row.casefold(), int(column)) for row, column in _WELL.findall(text)}
        if len(wells) > 1:  # beside a well, P1 is a plate or a gated population
            wells = {(row, column) for row, column in wells if row != "p"}
        if len(wells) == 1:
            row, column = wells.pop()
            return {f"{row}{column:0{digits}}" for digits in (1, 2, 3)}
    return set()


def list_wells(sheet: Table, grouping: Sequence[str]) -> Table:
    """Return a plate map, or a sheet of rows and columns, with a column `well`; else `sheet`.

    A plate map without a name in its corner takes the first name in `grouping`.
    """
    if not sheet.columns[1:]:
        return sheet
    headers = [sheet.aliases.get(column, [column])[0] for column in sheet.columns]
    numbers = list(filter(None, headers))[1:]
    row_columns = [column for column in sheet.columns if _ROW_HEADER.fullmatch(fold(column))]
    column_columns = [column for column in sheet.columns if _COLUMN_HEADER.fullmatch(fold(column))]
    is_map = len(numbers) > 1 and all(map(str.isdecimal, numbers))
    is_split = row_columns and column_columns and not sheet.matches("well")
    if not is_map and not is_split:
        return sheet
    rows, cells = sheet.fetch(sheet.columns, ())
    texts = {name: to_texts(column.cast(pa.string())) for name, column in cells.items()}
    if is_map:
        default_name = next(iter(grouping), DEFAULT_LABEL_NAME)
        grid = [headers, *zip(*texts.values(), strict=True)]
        return _unpivot_plate_map(sheet, grid, [0, *rows], default_name)
    letters = [_ROW_LETTERS.get(row, row) for row in map(str.strip, texts[row_columns[0]])]
    pairs = zip(letters, texts[column_columns[0]], strict=True)
    texts["well"] = [letter + column.strip() for letter, column in pairs]
    return _replace_cells(sheet, texts, rows.tolist())


def _unpivot_plate_map(
    sheet: Table, grid: Sequence[Sequence[str]], row_numbers: Sequence[int], default_name: str
) -> Table:
    """Each block of the map is a label: its name and the column numbers, above rows A, B, …"""
    # Columns that are empty from top to bottom only indent the map.
    columns = [[cell.strip() for cell in column] for column in zip(*grid, strict=True)]
    rows = list(zip(*filter(any, columns), strict=True))
    labels: dict[str, dict[str, str]] = {}
    row_of_well: dict[str, int] = {}
    name = default_name
    for number, (first, *cells) in zip(row_numbers, rows, strict=True):
        if cells == list(rows[0][1:]) and not (labels and _ROW.fullmatch(first)):
            name = first
            if not any(map(str.isalpha, name)) or _ROW_HEADER.fullmatch(fold(name)):
                name = default_name
            if name in labels:
                raise DataError(
                    f"Two blocks of the plate map {sheet.source} give the label {name!r}. Put a "
                    "different name in the top left corner of each."
                )
            labels[name] = {}
        elif _ROW.fullmatch(first):
            for column, cell in zip(rows[0][1:], cells, strict=True):
                _add_label(labels[name], first.upper() + column, cell, sheet.source)
                row_of_well.setdefault(first.upper() + column, number)
        elif any(cells):
            return sheet  # some other table with numbers for names
    if not row_of_well:
        return sheet
    texts = {key: [each.get(well, "") for well in row_of_well] for key, each in labels.items()}
    return _replace_cells(sheet, {"well": list(row_of_well), **texts}, list(row_of_well.values()))


def _add_label(labels: dict[str, str], well: str, label: str, source: str) -> None:
    if labels.setdefault(well, label) != label:
        raise DataError(f"The plate map {source} has the well {well} twice. List each row once.")


def _replace_cells(sheet: Table, texts: dict[str, list[str]], rows: Sequence[int]) -> Table:
    arrays = {name: pa.chunked_array([column], pa.string()) for name, column in texts.items()}
    return replace(
        sheet,
        columns=list(texts),
        numeric=[],
        fetch=lambda names, _: (np.array(rows), {name: arrays[name] for name in names}),
        preview=texts.__getitem__,
        aliases={},
    )
