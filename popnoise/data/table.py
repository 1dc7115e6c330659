"""One table of any format: its column names at once, and its columns on demand."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from popnoise.data.row_statistics import ROWS_IN_FULL
from popnoise.data.summaries import LONGEST_RUN, Marks, summary_rows
from popnoise.data.unit_rows import (
    MAX_UNIT_ROWS,
    count_unit_rows,
    find_rows_after_gaps,
    find_unit_row_copies,
)
from popnoise.data.values import Integers, Labels, is_number, tidy, to_labels, to_numbers
from popnoise.errors import DataError, near_matches
from popnoise.remarks import Remark
from popnoise.results import Floats
from popnoise.spelling import option

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csc_array

type Block = tuple[Integers, Mapping[str, pa.ChunkedArray]]
"""Row numbers, and columns by name."""
type NamesRow = Callable[[str], bool] | None
"""Tells a text that can stand only in a row of data, such as a file's name."""

MOST_COLUMNS = 100_000
PREVIEW_ROWS = 300
SCATTER = re.compile(
    r"(fsc|ssc|forward scatter|side scatter"
    r"|[fs]s[0-9]*([ _-](lin|log|int|peak|tof|area|height|width|[ahw])|$))(?![a-z])",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Spillover:
    """`matrix[i, j]` is the share of channel i's dye that is seen in channel j."""

    channels: tuple[str, ...]
    matrix: Floats
    origin: str
    errors: Floats | None = None
    """The standard error of each entry, if the matrix was estimated here."""
    voltages: Sequence[float] = ()
    """Of the controls' channels, if all are known."""

    def to_frame(self) -> "pd.DataFrame":
        """A row for each dye, as `read_spillover` reads it."""
        import pandas as pd

        frame = pd.DataFrame(self.matrix, list(self.channels), list(self.channels))
        frame = frame.assign(voltage=list(self.voltages)) if self.voltages else frame
        return frame.reset_index(names="")

    def variants(self) -> Iterator[Self]:
        """The matrix with each entry in turn moved by its standard error."""
        for place in np.argwhere(self.errors) if self.errors is not None else ():
            moved = self.matrix.copy()
            moved[*place] += self.errors[*place]  # type: ignore[index]
            yield replace(self, matrix=moved)

    @classmethod
    def of(cls, channels: Sequence[str], matrix: Floats, origin: str) -> Self:
        """From shares or percentages. Raises ValueError if it is neither."""
        if np.allclose(matrix.diagonal(), 100):
            matrix = matrix / 100
        if not np.allclose(matrix.diagonal(), 1):
            raise ValueError(
                f"it must have 1 (or 100) on its diagonal, not {matrix.diagonal()[:8].tolist()}, "
                "so it may be the inverse"
            )
        return cls(tuple(channels), matrix, origin)

    def agrees_with(self, other: Self) -> bool:
        if sorted(self.channels) != sorted(other.channels):
            return False
        order = list(map(other.channels.index, self.channels))
        return np.allclose(self.matrix, other.matrix[np.ix_(order, order)], atol=1e-4)


@dataclass(frozen=True)
class Columns:
    """Columns that have been read, under the table's own names."""

    rows: Integers
    numbers: dict[str, Floats]
    labels: dict[str, Labels]
    stored: dict[str, pa.ChunkedArray]
    """The further columns that were asked for, as the file has them."""
    precision: dict[str, Any]
    """The type of each column of numbers that was stored with fewer digits than float64."""
    summary_rows: int
    """How many rows held totals, means and the like instead of cells."""


@dataclass(frozen=True)
class Table:
    source: str
    """How messages name the table."""
    columns: Sequence[str]
    numeric: Sequence[str]
    """The named columns that hold numbers."""
    fetch: Callable[[Collection[str], Collection[str]], Block]
    """Reads the first list of columns. Those also in the second are wanted only as numbers."""
    preview: Callable[[str], Sequence[str]] = lambda column: ()
    """A column's first `PREVIEW_ROWS` values as text. A cytometer's channels have none."""
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    decimal: str | None = "."
    may_summarise: bool = True
    """Whether some rows may hold totals or means instead of cells."""
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """The lowest and highest value that each detector claims to record."""
    voltages: Mapping[str, float] = field(default_factory=dict)
    """Of the detectors that record one."""
    spillover: Callable[[], Spillover | None] = lambda: None
    """Reads the table's own matrix, so that a faulty one matters only if it is wanted."""
    notes: list[Remark] = field(default_factory=list)
    units: Mapping[str, Remark] = field(default_factory=dict)
    """Of the columns whose unit a user would not expect."""
    row_names: Collection[Any] | None = None
    """Those that an R table keeps apart from its columns."""
    sparse_matrix: "csc_array | None" = None
    """All columns at once, if the file stores them as a sparse matrix."""
    nested_columns: Sequence[str] = ()
    """Columns of lists or objects, which are not in `columns`."""
    well: str | None = None
    """The well of the plate, if an FCS file records it."""
    header_problem: str | None = None
    """An error message that is raised only if the table is used, as a workbook has others."""

    @cached_property
    def from_cytometer(self) -> bool:
        return bool(self.limits) or any(
            SCATTER.match(column) or is_compensated(column) or " :: " in column
            for column in self.columns
        )

    def require_valid_header(self) -> None:
        if self.header_problem:
            raise DataError(self.header_problem)

    def matches(self, name: str) -> list[str]:
        """The columns that `name` can mean: exactly, then loosely, then by another name."""
        own, others = self._index
        found = own.get(fold(name)) or others.get(fold(name), [])
        return [name] if name in found else found

    def find(self, name: str, others: Collection[str] = ()) -> str:
        """The one column that `name` means. A refusal offers the names in `others` too."""
        self.require_valid_header()
        found = self.matches(name)
        if not found and fold(name) in map(fold, self.nested_columns):
            raise DataError(
                f"Column {name!r} of {self.source} holds lists or objects. Convert it to a column "
                "with one number or text in each row."
            )
        if not found:
            known = [*self.columns, *(n for c in self.columns for n in self._other_names(c)[:3])]
            offer = near_matches(name, filter(None, [*known, *others]))
            raise DataError(f"{self.source} has no column {name!r}. {offer}")
        if len(found) > 1:
            raise DataError(
                f"{name!r} fits {len(found)} columns of {self.source}: "
                f"{', '.join(map(repr, found[:12]))}. Give one of these names in full."
            )
        return found[0]

    def read(
        self, numbers: Collection[str], labels: Collection[str] = (), stored: Collection[str] = ()
    ) -> Columns:
        """Read columns, by the table's own names, without the summary rows."""
        self.require_valid_header()
        rows, cells = self.fetch(
            list(dict.fromkeys([*numbers, *labels, *stored])), set(numbers) - set(labels)
        )
        if not len(rows):
            raise DataError(f"{self.source} has column names but no rows. Export it again.")
        where = {name: f"Column {name!r} of {self.source}" for name in numbers}
        parsed = {n: to_numbers(cells[n], rows, self.decimal, where[n]) for n in numbers}
        judged = {name: _before_plus_minus(*parsed[name], cells[name]) for name in numbers}
        summaries = self._summaries(judged, rows, labels)
        skipped = sorted({*summaries, *self._find_unit_rows(judged, rows, summaries)})
        kept: Any = np.delete(np.arange(len(rows)), skipped) if skipped else slice(None)
        for name, (_, misfits) in parsed.items():
            if len(wrong := np.setdiff1d(misfits, skipped) if skipped else misfits):
                raise DataError(
                    f"{where[name]} holds {str(cells[name][wrong[0]]).strip()[:40]!r} in row "
                    f"{rows[wrong[0]]}, where a number was expected (rows like it: "
                    f"{len(wrong):,}). Correct the cell, or empty it to leave the row out."
                )
        if skipped:
            cells = {name: column.take(kept) for name, column in cells.items()}
        narrow = {pa.float32(): np.float32, pa.float16(): np.float16}
        return Columns(
            rows[kept],
            {name: values[kept] for name, (values, _) in parsed.items()},
            {name: to_labels(cells[name], self.decimal) for name in labels},
            {name: cells[name] for name in stored},
            {name: narrow[cells[name].type] for name in numbers if cells[name].type in narrow},
            len(summaries),
        )

    def _find_unit_rows(
        self, numbers: Mapping[str, Floats], rows: Integers, summaries: Sequence[int]
    ) -> list[int]:
        """Return the indices of numeric rows that belong to the header, and add their notes."""
        if not self.may_summarise or not numbers or 0 in summaries:
            return []
        first_rows = rows[:PREVIEW_ROWS]
        # A copy of a row of units would widen the range that the original is compared with.
        possible_copies = [i for i in find_rows_after_gaps(first_rows) if i >= MAX_UNIT_ROWS]
        sample = np.setdiff1d(np.arange(len(first_rows)), [*summaries, *possible_copies])
        first_values = [values[sample] for values in numbers.values()]
        unit_count = count_unit_rows(first_values, map(self.preview, self.columns[:50]))
        indices = find_unit_row_copies(list(numbers.values()), rows, unit_count)
        notes = [Remark("header-row", row=int(rows[index])) for index in range(unit_count)]
        self.notes.extend(note for note in notes if note not in self.notes)
        return indices

    def _summaries(
        self, numbers: Mapping[str, Floats], rows: Integers, labels: Collection[str]
    ) -> list[int]:
        if not self.may_summarise or not numbers:
            return []
        marks, naming = None, [c for c in self._naming if c not in numbers]
        if len(rows) <= ROWS_IN_FULL:
            texts = self.fetch(list(dict.fromkeys([*naming, *labels])), ())[1] if naming else {}
            marks = Marks.of(list(texts.values()), len(rows))
        found, doubtful = summary_rows(list(numbers.values()), marks)
        if doubtful:
            raise DataError(
                f"Row {rows[doubtful[0]]} of {self.source} looks like a total or a statistic, but "
                "is not quite one of the rows as they are now. Delete the summary rows."
            )
        numbering = self.preview(first := self.columns[0])[:-1]
        numbered = first in self.numeric and len(set(numbering)) == len(numbering) > 4
        if numbered and marks and first in naming and len(rows) - 1 not in found:
            word = str(texts[first][-1].as_py() or "").strip()
            measured = not np.isnan([values[-1] for values in numbers.values()]).any()
            if measured and word and not is_number(word) and not any(map(str.isdigit, word)):
                raise DataError(
                    f"Row {rows[-1]} of {self.source} is called {word[:40]!r} where the others are "
                    "numbered, yet it is no statistic of them. Delete it, or number it if it is a "
                    "cell."
                )
        return found

    @cached_property
    def _naming(self) -> list[str]:
        """The first few columns that may name rows: text, or numbers that count from the start."""
        numeric = set(self.numeric)
        return [
            column
            for k, column in enumerate(self.columns[:50])
            if not k or column not in numeric or "1" in self.preview(column)[:LONGEST_RUN]
        ][:5]

    @cached_property
    def _index(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        """The columns under their own folded names, and under their other names."""
        own: dict[str, list[str]] = {}
        others: dict[str, list[str]] = {}
        for column in self.columns:
            own.setdefault(fold(column), []).append(column)
            for name in set(map(fold, self._other_names(column))):
                others.setdefault(name, []).append(column)
        return own, others

    def _other_names(self, column: str) -> list[str]:
        names = [*self.aliases.get(column, ())]
        if "::" in column:  # FlowJo writes "Comp-BL1-H :: GFP"
            names += [part.strip() for part in column.split("::")]
        if is_compensated(column):
            names.append(column.split("::")[0].partition("-")[2].strip())
        return names


def _before_plus_minus(values: Floats, misfits: Integers, texts: pa.ChunkedArray) -> Floats:
    """The values, with 10 for the text "10 ± 2", which a summary row may hold."""
    values = values.copy() if len(misfits) else values
    for row in misfits[-LONGEST_RUN:]:
        if found := re.match(r"\s*(-?[0-9]+(?:[.,][0-9]+)?)\s*(±|\+/?-)", str(texts[row])):
            values[row] = float(found[1].replace(",", "."))
    return values


def fold(name: str) -> str:
    """A name without its letter case and stray spaces."""
    return tidy(str(name)).casefold()


def is_compensated(column: str) -> bool:
    """Whether the name carries FlowJo's mark of compensated values."""
    return bool(re.match(r"(fj)?comp-", column, re.IGNORECASE))


def matrix_error(problem: str) -> DataError:
    remedies = f"{option('--spillover')}, or use {option('--no-compensate')}"
    return DataError(f"{problem} Give a matrix that fits with {remedies}.")


def require_few_columns(count: int, source: str) -> None:
    if count > MOST_COLUMNS:
        raise DataError(
            f"{source} has {count:,} columns, and the limit is {MOST_COLUMNS:,}. "
            "Give each cell a row, and each measurement a column."
        )


def distinct_names(names: Sequence[str]) -> tuple[list[str], dict[str, list[str]]]:
    """Names made unique by their position, and aliases that keep a repeated name ambiguous."""
    counts = Counter(names)
    unique = [
        name if name and counts[name] == 1 else f"{name} (column {position})".strip()
        for position, name in enumerate(names, 1)
    ]
    return unique, {new: [old] for new, old in zip(unique, names, strict=True)}
