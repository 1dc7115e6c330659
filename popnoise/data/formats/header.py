"""Where the header and the data lie in a grid of text: a CSV file or a worksheet."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from statistics import median_low

from popnoise.data.reporters import counts_rows, is_identifier_name
from popnoise.data.table import PREVIEW_ROWS, NamesRow, distinct_names
from popnoise.data.values import NOT_A_NUMBER, NUMBER, is_number
from popnoise.errors import DataError
from popnoise.remarks import Remark

type Grid = Sequence[Sequence[str]]

SAMPLE_ROWS = PREVIEW_ROWS + 50
"""Enough to preview the cells below a title and a header."""
PROBE_ROWS = 12
"""Rows from within a table that show its width and its numeric columns."""
PROBE_POSITIONS = (0.75, 0.98)
"""Where to take them, as fractions of the file. A long preamble may cover the first."""
MAX_PREAMBLE_ROWS = 10_000
MAX_MATRIX_ROWS = 12
"""More rows than this with the table's columns are cells, not a matrix among the settings."""
MAX_NUMERIC_SETTING_ROWS = 200
"""More adjacent rows of several numbers than this are a table, whatever their columns."""
MAX_HEADER_ROWS = 5
SHORT_PREAMBLE_ROWS = 10
"""Up to this many rows above the header do not disturb a sample of the first rows."""
MIN_ROW_NAME_COUNT = 4
MIN_UNORDERED_ROW_NUMBER_COUNT = 30
"""Fewer integers than this are often distinct by chance."""
_COMMENT = re.compile("#(?![0-9])")
_PAGE_NUMBER = re.compile(r"page +[0-9]+( *(of|/) *[0-9]+)?", re.IGNORECASE)
_ROW_ID_HEADER = re.compile(r"id|index|cell", re.IGNORECASE)
_ROW_NAME_HEADER = re.compile(r"name|gene|symbol|sample|file|label|barcode|feature", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    columns: list[str]
    aliases: dict[str, list[str]]
    numeric: list[str]
    index: int
    """Of the row with the column names."""
    skip: int
    """Rows above the first row of data."""
    decimal: str | None
    notes: list[Remark]
    first_rows: Grid
    title_rows: Grid

    @cached_property
    def positions(self) -> dict[str, int]:
        return {column: position for position, column in enumerate(self.columns)}

    def preview(self, column: str) -> list[str]:
        return [row[self.positions[column]] for row in self.first_rows[:PREVIEW_ROWS]]

    @property
    def has_names(self) -> bool:
        """False if the table has no header, so that its first row of data stands in for one."""
        return not self.numeric or not all(is_number(self.aliases[c][0]) for c in self.numeric)

    def describe_problem(self, source: str) -> str | None:
        """Return an error message if reading by this header would lose or misname values."""
        return self._describe_earlier_table(source) or self._describe_shift(source)

    def _describe_earlier_table(self, source: str) -> str | None:
        """Return an error message if the rows above the header are cells with the same columns."""
        index = _find_earlier_header(self.title_rows, self.numeric)
        if index is None:
            return None
        return (
            f"{source} holds two tables with different columns, whose headers are in rows "
            f"{index + 1} and {self.index + 1}. Save each in a file of its own."
        )

    def _describe_shift(self, source: str) -> str | None:
        """Return an error message if each name seems to stand one column left of its values.

        R writes no name above row names, and a spreadsheet moves that gap to the end of the row.
        """
        names = [self.aliases[column][0] for column in self.columns]
        if len(names) < 3 or names[-1] or not all(names[:-1]) or not self.numeric:
            return None
        first, second, last = (self.preview(self.columns[index]) for index in (0, 1, -1))
        if 2 * last.count("") > len(last) or not _are_row_names(first):
            return None
        if _is_name_of_first_column(names[0], first, second):
            return None
        return (
            f"The header of {source} seems to be shifted one column to the left, as when R's row "
            f"names pass through a spreadsheet: {names[0]!r} stands above {first[0][:40]!r}, "
            f"{first[1][:40]!r}, …, and the last column has no name. Move the names one column to "
            "the right, or name the last column if they are correct."
        )


def _is_name_of_first_column(name: str, row_names: Sequence[str], second: Sequence[str]) -> bool:
    """Return whether `name` suits `row_names` better than it suits the `second` column."""
    if not is_identifier_name(name) and not _ROW_NAME_HEADER.search(name):
        return False
    if not is_number(row_names[0]):
        return any(map(is_number, second)) or not _are_row_names(second)
    if counts_rows(second):
        return False
    # Names such as "sample" and "frame" suit labels too.
    has_labels = not any(map(is_number, second)) or 5 * len(set(second)) <= len(second)
    return not has_labels or bool(_ROW_ID_HEADER.search(name) and not _are_row_names(second))


def _are_row_names(values: Sequence[str]) -> bool:
    if len(values) < MIN_ROW_NAME_COUNT or len(set(values)) < len(values):
        return False
    if not all(map(str.isdecimal, values)):
        return not any(map(is_number, values))
    numbers = list(map(int, values))
    return numbers == sorted(numbers) or len(numbers) >= MIN_UNORDERED_ROW_NUMBER_COUNT


def get_usual_width(grid: Grid) -> int:
    """Return the row length that accounts for the most cells."""
    widths = Counter(len(row) for row in grid if any(row))
    return max(widths, key=lambda width: (widths[width] * width, width), default=1)


def count_preamble_rows(rows: Iterable[Sequence[str]], probe: Grid) -> int:
    """Return how many of `rows` must be dropped so that `find_header` finds the header.

    The header is the last row of words above the first row that resembles those of `probe`.
    """
    width = get_usual_width(probe)
    probe = [row for row in probe if len(row) == width]
    numeric = [j for j in range(width) if _mostly_numbers([row[j] for row in probe])]
    if not numeric:
        return 0
    preamble: list[Sequence[str]] = []
    header_index = None
    data_row_count = numeric_run_length = 0
    for row in islice(rows, MAX_PREAMBLE_ROWS):
        padded = row
        if len(row) == width - 1:  # R's header has no name for the row names
            padded = ["", *row]
        cells = [padded[j] for j in numeric if len(padded) == width]
        number_count = sum(map(is_number, cells))
        word_count = sum(cell not in NOT_A_NUMBER for cell in cells) - number_count
        is_data = 2 * number_count > len(numeric)
        if is_data and header_index is not None:
            return _count_droppable_rows(preamble[:header_index], preamble[header_index])
        if 2 * word_count > len(numeric):
            header_index = len(preamble)
        preamble.append(row)
        if row and _COMMENT.match(row[0]):
            continue
        data_row_count += is_data and not word_count
        numeric_run_length += 1
        if not _has_several_numbers(row):
            numeric_run_length = 0
        # The file starts with a table that has no header, or with another table.
        if data_row_count > MAX_MATRIX_ROWS or numeric_run_length > MAX_NUMERIC_SETTING_ROWS:
            break
    return 0


def _count_droppable_rows(preamble: Grid, names: Sequence[str]) -> int:
    if _find_earlier_header(preamble, names) is not None:
        return 0
    numeric_ends = [end for end, row in enumerate(preamble, 1) if _has_several_numbers(row)]
    count = max(numeric_ends, default=0)
    if len(preamble) > SHORT_PREAMBLE_ROWS:
        count = max(count, len(preamble) - MAX_HEADER_ROWS)
    return count


def _has_several_numbers(row: Sequence[str]) -> bool:
    return sum(map(is_number, row)) > 1


def _find_earlier_header(title_rows: Grid, columns: Iterable[str]) -> int | None:
    """Return the index of a row that has two of the names in `columns`, above rows of cells."""
    names = set(filter(None, columns))
    for index, row in enumerate(title_rows):
        if len(names.intersection(row)) < 2:
            continue
        # The rows of a spillover matrix start with the names of the columns.
        below = [cells for cells in title_rows[index + 1 :] if names.isdisjoint(cells)]
        if sum(map(_has_several_numbers, below)) > MAX_MATRIX_ROWS:
            return index
    return None


def find_repeated_rows[Row: Hashable](
    rows: Sequence[Row],
    header_row: Row,
    body_index: int,
    split_row: Callable[[Row], Sequence[str]],
    source: str,
) -> tuple[list[int], list[Remark]]:
    """Return the indices of later copies of the header and of its title rows, and a note.

    Raises:
        DataError: A copy has a title of its own, so it starts a different table.
    """
    body = range(body_index, len(rows))
    copies = [index for index in body if rows[index] == header_row]
    if not copies:
        return [], []
    leading_rows = {*rows[:body_index]}
    for index in copies:
        title_rows = rows[max(index - MAX_HEADER_ROWS, 0) : index]
        leading_rows.update(row for row in title_rows if _is_page_number(split_row(row)))
    width = sum(map(bool, split_row(header_row)))
    for index in copies:
        above = (i for i in reversed(range(index)) if rows[i] not in leading_rows)
        cells = next(filter(any, (split_row(rows[i]) for i in above)), [])
        filled = list(filter(None, cells))
        is_title = width > 1 and len(filled) == 1 and not is_number(filled[0])
        if is_title and not filled[0].startswith("#"):
            raise DataError(
                f"Row {index + 1} of {source} repeats the header below the title "
                f"{filled[0][:40]!r}, so it starts another table. Save each table in a file of its "
                "own, or put the titles in a column."
            )
    note = Remark("header-repeated", count=len(copies), row=copies[0] + 1)
    return [index for index in body if rows[index] in leading_rows], [note]


def _is_page_number(cells: Sequence[str]) -> bool:
    return bool(_PAGE_NUMBER.fullmatch(" ".join(cells).strip()))


def find_header(
    grid: Grid, width: int, names_row: NamesRow, separator: str = ",", preamble_count: int = 0
) -> Header:
    """The layout of a table of `width` columns, from its first rows.

    A table with `names_row`, such as a sample sheet, has one header row: any other may be text.
    `preamble_count` rows above the header have been emptied.
    """
    filled = [i for i, row in enumerate(grid) if len(row) == width and any(row)]
    body = [grid[i] for i in filled[len(filled) // 2 :]]
    numeric = [j for j in range(width) if _mostly_numbers([row[j] for row in body])]
    if names_row is None:
        header = _header_rows(grid, filled, numeric)
    elif any(map(names_row, grid[first := _first_full_row(grid, filled)])):
        header = [filled[max(filled.index(first) - 1, 0)]]  # a header with a column unnamed
    else:
        header = [first]
    # Of several header rows, the most varied has the names. The others are groups or units.
    main = max(reversed(header), key=lambda i: len(set(grid[i]) - {""}))
    names = list(grid[main])
    above = grid[main - 1] if main - 1 in header else [""] * width
    if len(set(names)) < width:  # CellProfiler repeats its names for each kind of object
        names = [f"{a}_{n}" if a and n else n for a, n in zip(above, names, strict=True)]
    columns, aliases = distinct_names(names)
    for j, column in enumerate(columns):
        parts = [grid[i][j].removeprefix("# ") for i in header]  # as NumPy writes a header
        aliases[column] += [*parts, *(joint.join(p) for p in pairwise(parts) for joint in "_ ./:")]
    skip = header[-1] + 1
    first_rows = [grid[i] for i in filled if i >= skip]
    notes = [Remark("header-row", row=i + 1) for i in header if i > main]
    has_prefixes = main - 1 in header and names != list(grid[main])
    titles = preamble_count + sum(map(any, grid[:main])) - has_prefixes
    if titles:
        notes.append(Remark("title-rows", count=titles))
    return Header(
        columns,
        aliases,
        [columns[j] for j in numeric if names[j]],
        main,
        skip,
        _decimal_mark([[row[j] for row in first_rows] for j in numeric], separator),
        notes,
        first_rows,
        grid[: header[0]],
    )


def _mostly_numbers(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if cell not in NOT_A_NUMBER]
    return 2 * sum(map(is_number, present)) > len(present)


def _header_rows(grid: Grid, filled: Sequence[int], numeric: Sequence[int]) -> list[int]:
    """The last adjacent rows with words over the numeric columns, before the data start."""
    header: list[int] = []
    run = 0
    for i in filled:
        cells = [grid[i][j] for j in numeric if grid[i][j]]
        numbers = sum(map(is_number, cells))
        words = sum(cell not in NOT_A_NUMBER for cell in cells) - numbers
        if i - 1 in header and words == len(cells) > 0:  # units, which some columns may lack
            header.append(i)
        elif 2 * words > len(numeric) and not (header and numbers > 1):
            header = [*header, i] if i - 1 in header else [i]
        run = run + 1 if 2 * numbers > len(numeric) or (header and numbers > 1) else 0
        if run == (1 if header else 3):  # a row or two above any header may be settings
            break
    return header or [next((i for i in filled if sum(map(bool, grid[i])) > 1), filled[0])]


def _first_full_row(grid: Grid, filled: Sequence[int]) -> int:
    """The first row that spans the table, unlike a title. Its first column may lack a name."""
    used = [
        j for j, column in enumerate(zip(*(grid[i] for i in filled), strict=True)) if any(column)
    ]
    named = used[1:] if len(used) > 2 else used
    spans = {i: sum(bool(grid[i][j]) for j in named) for i in filled}
    usual = median_low(spans.values())
    return next(i for i in filled if spans[i] >= max(usual, min(2, max(spans.values()))))


def _decimal_mark(columns: Grid, separator: str) -> str | None:
    """The decimal mark that the numbers prove, or that the separator leaves in no doubt."""
    cells = {cell for column in columns for cell in column}
    point, comma = ({cell for cell in cells if NUMBER[mark].match(cell)} for mark in ".,")
    if point != comma:
        return "." if comma < point else "," if point < comma else None
    if separator == ";" or any("," in cell for cell in comma):
        return None
    # Fixed decimals dot every value of a column. Thousands separators dot only the large ones.
    dotted = [{"." in cell for cell in column if cell in point} for column in columns]
    return "." if separator == "," or ({True} in dotted and {True, False} not in dotted) else None
