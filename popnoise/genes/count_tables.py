"""Labelled tables of counts, and of the cells' metadata, from files."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from popnoise.data.files import open_table, open_tables
from popnoise.data.table import Columns, Table, fold
from popnoise.data.values import NOT_A_NUMBER, is_number, tidy
from popnoise.errors import DataError, near_matches
from popnoise.genes.count_matrix import (
    BYTES_PER_NONZERO,
    CONVERSION_BLOCK_SIZE,
    CountMatrix,
    compress_block,
    convert_to_csr,
)
from popnoise.genes.memory_budget import get_available_bytes, require_memory
from popnoise.genes.orientation import (
    classify_labels,
    infer_row_kind,
    is_label_heading,
)
from popnoise.remarks import Remark
from popnoise.results import FilePath
from popnoise.spelling import option

BYTES_PER_PARSED_ENTRY = 100  # two dense copies, with a margin for the parser and the result
MIN_BATCH_ENTRY_COUNT = 2_000_000
MIN_NUMERIC_LABEL_COUNT = 10
_GENE_ANNOTATIONS = {"start", "end", "length", "width", "chr", "chromosome"}


def table_pair(
    first: FilePath, second: FilePath | None, layers: Sequence[str] | None, decimal: str | None
) -> Sequence[Table]:
    """Two files' tables, or two tables of one R file or workbook."""
    if second is not None and not layers:
        return [open_table(file, None, decimal) for file in (first, second)]
    own = open_tables(first, decimal)
    if layers:
        pairs = list(
            zip(layers, (own, open_tables(second, decimal) if second else own), strict=True)
        )
        for name, tables in pairs:
            if name not in tables:
                raise DataError(f"There is no table {name!r}. {near_matches(name, tables)}")
        return [tables[name] for name, tables in pairs]
    alike = [t for t in own.values() if [o.columns for o in own.values()].count(t.columns) > 1]
    if len(found := list(own.values()) if len(own) == 2 else alike) != 2:
        raise DataError(
            "Two tables are needed, one for each allele. Give a second file, or name two of this "
            f"one's with {option('--layers A B')}. {near_matches('', own) if len(own) > 1 else ''}"
        )
    return found


def read_count_matrices(
    tables: Sequence[Table], rows: str | None
) -> tuple[list[CountMatrix], list[Remark]]:
    """Return both tables' counts in the files' own orientation, and notes on their layout."""
    tables = _mark_numeric_labels(tables)
    is_headerless = _detect_missing_headers(tables)
    matrices, notes = [], []
    for table in tables:
        matrix, layout_notes = _read_count_matrix(table, rows, is_headerless)
        matrices.append(matrix)
        notes += [note.about(table.source) for note in [*table.notes, *layout_notes]]
    return matrices, notes


def metadata_frame(file: FilePath, wanted: Sequence[str], decimal: str | None) -> pd.DataFrame:
    """Some columns of a table that has a row for each cell."""
    table = open_table(file, None, decimal, names_row=lambda text: False)
    found = {name: table.find(name) for name in wanted}
    index = _read_labels(table, _find_label_column(table))
    labels = _read_columns(table, labels=list(found.values()), key=table.columns[0]).labels
    values = {name: np.array(x.values, object)[x.codes] for name, x in labels.items()}
    return pd.DataFrame({name: values[column] for name, column in found.items()}, index)


def _read_count_matrix(
    table: Table, rows: str | None, is_headerless: bool
) -> tuple[CountMatrix, list[Remark]]:
    if table.sparse_matrix is not None:
        row_labels = None
        if table.row_names is not None:
            row_labels = _read_labels(table, None)
        labels = row_labels, pd.Index([_get_heading(table, column) for column in table.columns])
        values = convert_to_csr(table.sparse_matrix, table.source)
        return CountMatrix(table.source, values, labels), []
    notes = []
    if is_headerless:
        notes.append(Remark("counts-without-header"))
    long_columns = _find_long_columns(table)
    if long_columns:
        matrix = _read_long_table(table, long_columns, is_headerless)
        used: set[str | None] = set(long_columns)
        notes.append(Remark("counts-long-format", columns=long_columns))
    else:
        matrix, used = _read_wide_table(table, rows, is_headerless)
    unused = [column for column in table.columns if column not in used]
    if unused:
        notes.append(Remark("columns-not-counts", columns=unused))
    return matrix, notes


def _get_heading(table: Table, column: str) -> str:
    """Return the name of `column` as the file has it, which may be empty or repeated."""
    return table.aliases.get(column, [column])[0]


def _mark_numeric_labels(tables: Sequence[Table]) -> Sequence[Table]:
    """Take the first column of all-numeric tables as text if it holds IDs, such as Entrez's."""
    for table in tables:
        if table.row_names is not None or list(table.numeric) != list(table.columns):
            return tables
    first, second = (list(table.preview(table.columns[0])) for table in tables)
    if first != second or len(set(first)) < max(len(first), MIN_NUMERIC_LABEL_COUNT):
        return tables
    return [replace(table, numeric=table.numeric[1:]) for table in tables]


def _detect_missing_headers(tables: Sequence[Table]) -> bool:
    """Return whether the first row of both tables is data, as in the output of htseq-count."""
    first_rows = []
    for table in tables:
        headings = {column: _get_heading(table, column) for column in table.columns}
        numbers = [headings.pop(column) for column in table.numeric]
        if not any(map(is_number, numbers)):
            return False
        if not all(is_number(text) or text in NOT_A_NUMBER for text in numbers):
            return False
        texts = [text for text in headings.values() if text not in NOT_A_NUMBER]
        if not texts or table.row_names is not None or any(map(is_label_heading, texts)):
            return False
        first_rows.append(numbers)
    # Numbers that identify cells are distinct, and mostly the same in both tables.
    shared_count = len(set(first_rows[0]) & set(first_rows[1]))
    are_distinct = all(len(set(row)) == len(row) for row in first_rows)
    return not (are_distinct and 2 * shared_count > min(map(len, first_rows)) > 1)


def _parse_first_row(table: Table, columns: Sequence[str]) -> Any:
    """Return the counts of a headerless table that the reader took for column names."""
    texts = [_get_heading(table, column) for column in columns]
    decimal = table.decimal or "."
    numbers = pd.to_numeric([text.replace(decimal, ".") for text in texts], errors="coerce")
    for text, number in zip(texts, numbers, strict=True):
        if np.isnan(number) and text not in NOT_A_NUMBER:
            raise DataError(f"{table.source} has no header, and {text!r} in row 1 is no count.")
    return numbers


def _find_long_columns(table: Table) -> list[str] | None:
    """Return the two label columns and the count column, if each row is one gene in one cell."""
    columns = [c for c in table.columns if _get_heading(table, c) and c != "__index_level_0__"]
    numeric = set(table.numeric)
    count_columns = [c for c in columns if c in numeric and not is_label_heading(c)]
    label_columns = [c for c in columns if c not in numeric or is_label_heading(c)]
    if len(label_columns) < 2:
        return None
    kinds = {c: classify_labels(pd.Index(table.preview(c), name=c)) for c in label_columns}
    gene_columns = [c for c in label_columns if kinds[c] == {"genes"}]
    cell_columns = [c for c in label_columns if kinds[c] == {"cells"}]
    if gene_columns and cell_columns:
        # The finest labels identify the genes and cells. Others, such as a sample, group them.
        label_columns = [
            max(candidates, key=lambda column: _read_labels(table, column).nunique())
            for candidates in (gene_columns, cell_columns)
        ]
    elif len(label_columns) > 2 or len(count_columns) != 1:
        return None
    # A wide table has a column that identifies each row. Here only the pair does.
    for column in label_columns:
        labels = _read_labels(table, column)
        if 2 * labels.nunique() > len(labels):
            return None
    if len(count_columns) != 1:
        raise DataError(
            f"{table.source} has a row for each gene and cell, so it needs one column of counts. "
            f"It has {len(count_columns)}: {count_columns[:5]}. Keep only one allele's counts."
        )
    return [*sorted(label_columns, key=columns.index), *count_columns]


def _read_long_table(table: Table, columns: Sequence[str], is_headerless: bool) -> CountMatrix:
    *label_columns, count_column = columns
    counts = _read_columns(table, [count_column], key=label_columns[0]).numbers[count_column]
    if is_headerless:
        counts = np.append(_parse_first_row(table, [count_column]), counts)
    pairs = pd.MultiIndex.from_arrays(
        [_read_labels(table, column, is_headerless) for column in label_columns]
    )
    if pairs.has_duplicates:
        raise DataError(
            f"{table.source} has several rows for {pairs[pairs.duplicated()][0]}. "
            "Give one row for each gene and cell, and a table for each allele."
        )
    codes, labels = [], []
    for level, name in enumerate(pairs.names):
        level_codes, level_labels = pairs.get_level_values(level).factorize()
        codes.append(level_codes)
        labels.append(pd.Index(level_labels, name=name))
    values = sparse.csr_array((counts, tuple(codes)))
    values.eliminate_zeros()
    return CountMatrix(table.source, values, (labels[0], labels[1]), omits_zeros=True)


def _read_wide_table(
    table: Table, rows: str | None, is_headerless: bool
) -> tuple[CountMatrix, set[str | None]]:
    """Return the counts, and the columns that they and their labels come from."""
    key = _find_label_column(table)
    row_labels = _read_labels(table, key, is_headerless)
    numeric = set(table.numeric)
    columns = [c for c in table.columns if c in numeric or _starts_missing(table, c)]
    columns = [column for column in columns if column != key]
    headings = pd.Index([_get_heading(table, column) for column in columns])
    if (rows or infer_row_kind((row_labels, headings), table.source)) != "cells":
        # These are excluded before parsing, since chromosomes start as numbers and end as text.
        is_count = [fold(column) not in _GENE_ANNOTATIONS for column in columns]
        columns = [column for column, keep in zip(columns, is_count, strict=True) if keep]
        headings = headings[is_count]
    if not columns:
        raise DataError(f"{table.source} has no column of counts.")
    values = _read_sparse_columns(table, columns, key, len(row_labels))
    if not is_headerless:
        return CountMatrix(table.source, values, (row_labels, headings)), {key, *columns}
    values = sparse.vstack([sparse.csr_array(_parse_first_row(table, columns)[None]), values])
    return CountMatrix(table.source, values, (row_labels, None)), {key, *columns}


def _starts_missing(table: Table, column: str) -> bool:
    """Return whether a named column has only missing values in its first rows."""
    return bool(_get_heading(table, column)) and set(table.preview(column)) <= set(NOT_A_NUMBER)


def _read_sparse_columns(
    table: Table, columns: Sequence[str], key: str | None, row_count: int
) -> Any:
    """Return `columns` as a CSC array, parsed in as many batches as the available memory needs."""
    batch_entry_count = max(get_available_bytes() // BYTES_PER_PARSED_ENTRY, MIN_BATCH_ENTRY_COUNT)
    batch_count = min(row_count * len(columns) // batch_entry_count + 1, len(columns))
    task = f"Reading {table.source} ({row_count:,} × {len(columns):,})"
    # Interleaved batches make the first one a fair sample of the table's density.
    batches = [np.arange(start, len(columns), batch_count) for start in range(batch_count)]
    blocks: list[Any] = []
    for batch in batches:
        is_first = not blocks
        blocks += _read_column_blocks(table, [columns[index] for index in batch.tolist()], key)
        if is_first:
            nonzero_count = sum(block.nnz for block in blocks) * batch_count
            require_memory(BYTES_PER_NONZERO * nonzero_count, task)
    stacked = sparse.vstack(blocks, "csr")
    blocks.clear()
    if batch_count > 1:
        stacked = stacked[np.argsort(np.concatenate(batches))]
    return stacked.T


def _read_column_blocks(table: Table, columns: Sequence[str], key: str | None) -> list[Any]:
    """Return CSR arrays whose rows are `columns`, without a dense copy of them all."""
    parsed = _read_columns(table, columns, key=key)
    block_length = max(CONVERSION_BLOCK_SIZE // len(parsed.rows), 1)
    blocks = batched(parsed.numbers.values(), block_length, strict=False)
    return [compress_block(np.array(block)) for block in blocks]


def _find_label_column(table: Table) -> str | None:
    """Return the column that labels the rows, or None for the row names of an R table."""
    row_names = list(map(str, table.row_names or ()))
    if not all(map(is_number, row_names)):
        return None
    numeric = set(table.numeric)
    ranks = {}
    for column in table.columns:
        has_heading = is_label_heading(column)
        if column in numeric and not has_heading:
            continue
        labels = table.preview(column)
        distinct_count = len(set(labels))
        # A few repeats are usual among gene symbols. Many mark an annotation, such as a chromosome.
        is_identifier = 2 * distinct_count > len(labels)
        is_index = column == "__index_level_0__" or not _get_heading(table, column)
        is_text = not all(map(is_number, labels))
        is_marked = has_heading or (is_text and is_index)
        is_leading = is_text and column == table.columns[0]
        if any(labels) and (is_identifier or is_marked or is_leading):
            is_unique = distinct_count == len(labels)
            ranks[column] = (is_text or has_heading, is_identifier, is_marked, is_unique)
    if not ranks and not row_names:
        raise DataError(
            f"The rows of {table.source} have no names. Give a table whose first column names them."
        )
    return max(ranks, key=ranks.__getitem__, default=None)


def _read_labels(table: Table, column: str | None, is_headerless: bool = False) -> "pd.Index[str]":
    """Return the texts of `column`, or the row names for None, named after the column."""
    if column is None:
        return pd.Index([tidy(str(name)) for name in table.row_names or ()])
    texts = _read_columns(table, key=column).stored[column].to_pandas()
    codes, distinct = pd.factorize(texts, use_na_sentinel=False)
    labels = pd.Index([tidy(str(text)) for text in distinct])[codes]
    if is_headerless:
        return labels.insert(0, tidy(_get_heading(table, column)))
    return labels.rename(column)


def _read_columns(
    table: Table, numbers: Sequence[str] = (), labels: Sequence[str] = (), key: str | None = None
) -> Columns:
    """Read every row: the reader's search for summary rows does not apply to counts."""
    return replace(table, may_summarise=False).read(numbers, labels, list(filter(None, [key])))
