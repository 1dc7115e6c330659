"""Formats whose columns have types: Parquet and pandas."""

from collections.abc import Collection
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from popnoise.data.containers import to_arrow_buffer
from popnoise.data.table import PREVIEW_ROWS, Block, Table, distinct_names, require_few_columns
from popnoise.data.values import holds_numbers, to_texts

if TYPE_CHECKING:
    import pandas as pd


def open_parquet(data: bytes, source: str) -> Table:
    from pyarrow import parquet

    file = parquet.ParquetFile(pa.BufferReader(to_arrow_buffer(data)))
    schema = file.schema_arrow
    require_few_columns(len(schema), source)

    def fetch(names: Collection[str], _: Collection[str]) -> Block:
        table = file.read(list(names))
        return np.arange(1, table.num_rows + 1), {name: table[name] for name in names}

    @cache
    def preview(name: str) -> list[str]:
        batch = next(file.iter_batches(PREVIEW_ROWS, columns=[name]), None)
        return [] if batch is None else to_texts(batch[name])

    flat = [field for field in schema if not pa.types.is_nested(field.type)]
    numeric = [
        field.name
        for field in flat
        if holds_numbers(field.type) and not field.name.startswith("__index_level_")
    ]
    nested = [field.name for field in schema if pa.types.is_nested(field.type)]
    columns = [field.name for field in flat]
    return Table(source, columns, numeric, fetch, preview, decimal=None, nested_columns=nested)


def open_frame(frame: "pd.DataFrame", source: str) -> Table:
    """Rows are numbered from 1, whatever the index. Named index levels count as columns."""
    require_few_columns(frame.shape[1], source)
    if levels := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(levels)
    columns, aliases = distinct_names(
        ["_".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame]
    )
    positions = {name: position for position, name in enumerate(columns)}

    def fetch(names: Collection[str], _: Collection[str]) -> Block:
        arrays = {n: pa.chunked_array([_arrow(frame.iloc[:, positions[n]])]) for n in names}
        return np.arange(1, len(frame) + 1), arrays

    def preview(name: str) -> list[str]:
        return to_texts(_arrow(frame.iloc[:PREVIEW_ROWS, positions[name]]))

    numeric = [name for name, kind in zip(columns, frame.dtypes, strict=True) if kind.kind in "iuf"]
    names = None if frame.index.dtype.kind in "iu" else frame.index.tolist()
    return Table(source, columns, numeric, fetch, preview, aliases, decimal=None, row_names=names)


def _arrow(column: "pd.Series[Any]") -> Any:
    if column.dtype.kind not in "iuf":
        text = pa.array(column.astype("str"))
        return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    # Arrow takes no sparse, big-endian or extended-precision columns.
    kind = np.dtype(column.dtype.type if hasattr(column.dtype.type, "dtype") else float)
    kind = np.dtype(float) if kind.itemsize > 8 or (column.hasnans and kind.kind != "f") else kind
    values = column.to_numpy(kind, na_value=np.nan) if column.hasnans else column.to_numpy(kind)
    return pa.array(values, from_pandas=True)
