"""From a path to its tables, whatever the format."""

import errno
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from popnoise.data.containers import STANDARD_INPUT, File, contents
from popnoise.data.formats import frames
from popnoise.data.table import NamesRow, Table
from popnoise.errors import DataError, PopnoiseError, near_matches, require_choice
from popnoise.keywords import checks_keywords
from popnoise.results import Source

if TYPE_CHECKING:
    import pandas as pd


FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".tab"], "text"),
    **dict.fromkeys([".fcs", ".lmd"], "FCS"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "Excel"),
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
    **dict.fromkeys([".rda", ".rdata", ".rds"], "R data"),
}
SIGNATURES = {
    "FCS": re.compile(rb"FCS[1-3]\.[0-9] "),
    "Excel": re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    "Parquet": re.compile(rb"PAR1\x15"),
    "R data": re.compile(
        rb"RD[ABX][23]\r?\n|X\n\0\0\0|B\n[\2\3]\0\0\0|A\r?\n[23]\r?\n[0-9]{6}\r?\n"
    ),
}


def open_tables(
    source: Source | File, decimal: str | None = None, names_row: NamesRow = None, name: str = ""
) -> dict[str, Table]:
    """A source's tables by name: its worksheets, R tables or FCS data sets, or its only one.

    `names_row` is for a table whose rows may be all text, as a sample sheet's are. `name` is
    what messages call the file.
    """
    if decimal is not None:
        require_choice("--decimal", decimal, (".", ","))
    if not isinstance(source, str | os.PathLike | zipfile.Path):
        if not hasattr(source, "iloc") or source.ndim != 2:
            raise DataError(f"Expected a path or a pandas DataFrame, not {type(source).__name__}.")
        return {"": replace(frames.open_frame(source, "the DataFrame"), decimal=decimal)}
    file = source if isinstance(source, zipfile.Path) else Path(source).expanduser()
    # Results get shared, so they name files without the folders of this machine.
    shown = file.name if Path(str(file)).is_absolute() else str(file)
    name = "standard input" if file == STANDARD_INPUT else name or shown
    with _naming_the_file(name, "a compressed file"):
        data, suffix = _contents(file, name)
    kind = _format(data, suffix, name)
    with _naming_the_file(name, kind):
        tables = _open(data, name, kind, decimal, names_row)
    if not tables:
        raise DataError(f"{name} holds no table. Export the cells again.")
    return {
        key: replace(
            table,
            fetch=_naming_the_file(table.source, kind)(table.fetch),
            decimal=decimal or table.decimal,
        )
        for key, table in tables.items()
    }


def open_table(
    source: Source, table: str | None = None, decimal: str | None = None, names_row: NamesRow = None
) -> Table:
    """A source's only table, or the one named."""
    tables = open_tables(source, decimal, names_row)
    if table is None and len(tables) == 1:
        return next(iter(tables.values()))
    if table is None or table not in tables:
        raise DataError(
            f"{source} holds the tables {', '.join(map(repr, tables))}, but one is needed here. "
            "Save that one in a file of its own."
        )
    return tables[table]


def name_of(source: Source) -> str:
    return Path(source).name if isinstance(source, str | os.PathLike) else "DataFrame"


def _contents(file: File, name: str) -> tuple[bytes, str]:
    try:
        return contents(file, name)
    except OSError as error:
        if error.errno == errno.ENOMEM:  # the file cannot be mapped
            raise MemoryError from None
        if not error.errno or not isinstance(file, Path):
            raise
        siblings = [p.name for p in file.parent.glob("*") if p.suffix.lower() in FORMATS]
        missing = isinstance(error, FileNotFoundError)
        offer = near_matches(file.name, siblings) if missing and siblings else "Check the path."
        raise DataError(f"Cannot open {name}: {error.strerror}. {offer}") from None


def _format(data: bytes, suffix: str, name: str) -> str:
    """The format by the first bytes. Text has none of its own."""
    if not data:
        raise DataError(f"{name} is empty. Export it again.")
    for kind, signature in SIGNATURES.items():
        if signature.match(data):
            return kind
    # ImageJ gives the extension .xls to tab-separated text.
    if FORMATS.get(suffix) in SIGNATURES and suffix != ".xls":
        raise DataError(
            f"{name} is not in {FORMATS[suffix]} format, despite its name: it starts with "
            f"{data[:8]!r}. Give it its true extension, or export it again."
        )
    return "text"


def _open(
    data: bytes, name: str, kind: str, decimal: str | None, names_row: NamesRow
) -> dict[str, Table]:
    match kind:
        case "FCS":
            from popnoise.data.formats.fcs import open_fcs

            return open_fcs(data, name)
        case "Excel":
            from popnoise.data.formats.workbook import open_workbook

            return open_workbook(data, name, decimal, names_row)
        case "Parquet":
            return {"": frames.open_parquet(data, name)}
        case "R data":
            from popnoise.data.formats.r_tables import open_r

            return open_r(data, name)
    from popnoise.data.formats.text import open_text

    return {"": open_text(data, name, decimal, names_row)}


@contextmanager
def _naming_the_file(name: str, kind: str) -> Iterator[None]:
    """The format libraries fail in many ways on a damaged file. Users get one message."""
    try:
        yield
    except PopnoiseError, ImportError:
        raise
    except MemoryError:
        raise DataError(
            f"There is not enough memory to read {name}. Split it, or allow more memory."
        ) from None
    except Exception as error:
        raise DataError(
            f"{name} cannot be read as {kind} ({str(error)[:200]}). "
            "It is truncated, damaged or of another type; copy or export it again."
        ) from error


@checks_keywords
def read_columns(
    path: Source, names: Sequence[str], *, table: str | None = None, decimal: str | None = None
) -> "pd.DataFrame":
    """Some columns of a file, as numbers. FCS channels are linear and not compensated.

    Args:
        path: A file in any format that popnoise reads, or a DataFrame.
        names: The columns, in any letter case. An FCS channel also goes by its label.
        table: Chooses among several worksheets, R tables or wells.
        decimal: "." or ",", for a file that leaves the decimal mark in doubt.

    Returns:
        A DataFrame of floats under `names`, NaN where missing, indexed by the file's row numbers.

    Raises:
        DataError: The file cannot be read, lacks a column, or has text among its numbers.

    Example:
        >>> list(popnoise.read_columns("examples/simulated.csv", ["cfp"]))
        ['cfp']
    """
    import pandas as pd

    opened = open_table(path, table, decimal)
    found = {name: opened.find(name) for name in names}
    columns = opened.read(found.values())
    values = {name: columns.numbers[column] for name, column in found.items()}
    return pd.DataFrame(values, pd.Index(columns.rows, name="row"), copy=False)


@checks_keywords
def read_table(
    path: Source, *, table: str | None = None, decimal: str | None = None
) -> "pd.DataFrame":
    """A whole file, without its titles and summary rows.

    Args:
        path: A file in any format that popnoise reads, or a DataFrame.
        table: Chooses among several worksheets, R tables or wells. By default all are stacked,
            with their names in a column "table".
        decimal: "." or ",", for a file that leaves the decimal mark in doubt.

    Returns:
        A DataFrame, indexed by the file's row numbers.

    Raises:
        DataError: The file cannot be read, or has text among its numbers.

    Example:
        >>> "strain" in popnoise.read_table("examples/simulated.csv")
        True
    """
    import pandas as pd

    tables = {table: open_table(path, table, decimal)} if table else open_tables(path, decimal)
    whole = {}
    for name, opened in tables.items():
        numeric = dict.fromkeys(opened.numeric)
        columns = opened.read(numeric, [c for c in opened.columns if c not in numeric])
        labels = {c: np.array(x.values, object)[x.codes] for c, x in columns.labels.items()}
        frame = pd.DataFrame(columns.numbers | labels, pd.Index(columns.rows, name="row"))
        whole[name] = frame[list(opened.columns)].infer_objects()
    if len(whole) == 1:
        return whole.popitem()[1]
    return pd.concat(whole, names=["table"]).reset_index("table", allow_duplicates=True)
