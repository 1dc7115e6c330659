"""The data frames and matrices of an R file. Objects and columns are converted only on demand."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from rdata.parser import RObjectType

from popnoise.data.formats.r_parser import RValue, parse_r_data
from popnoise.data.table import PREVIEW_ROWS, Block, Table, distinct_names, require_few_columns
from popnoise.data.values import to_texts
from popnoise.errors import DataError

if TYPE_CHECKING:
    from scipy.sparse import csc_array

_NUMERIC_TYPES = (RObjectType.INT, RObjectType.REAL)
_VECTOR_TYPES = (*_NUMERIC_TYPES, RObjectType.LGL, RObjectType.STR)
_GENERAL_MATRIX_CLASS = re.compile("[dln]g[CRTe]Matrix")


class _RColumn(NamedTuple):
    name: str
    is_numeric: bool
    convert: Callable[[], pa.Array] | None
    """None if the column has no single number or text in each row."""


def open_r(data: bytes, source: str) -> dict[str, Table]:
    """Return every data frame and every matrix with dimnames, however deep in lists."""
    root = parse_r_data(data)
    # A model fit holds copies of its data, which must not count as further samples.
    found = _find_tables(root, enter_classes=False) or _find_tables(root, enter_classes=True)
    names = [path[-1] if path else "" for path, _ in found]
    if len(set(names)) < len(names):
        names, _ = distinct_names(["$".join(path) for path, _ in found])
    return {
        name: _open_table(value, f"{source} ({name})" if name else source)
        for name, (_, value) in zip(names, found, strict=True)
    }


def _find_tables(root: RValue, enter_classes: bool) -> list[tuple[tuple[str, ...], RValue]]:
    """Return each table with its path. `enter_classes` searches S3 and S4 objects too."""
    found = []
    visited = set()
    stack: list[tuple[tuple[str, ...], RValue]] = [((), root)]
    while stack:
        path, value = stack.pop()
        if id(value.node) in visited:  # an environment may contain itself
            continue
        visited.add(id(value.node))
        if _is_data_frame(value) or any(_get_dimnames(value)):
            found.append((path, value))
        elif enter_classes or "class" not in value.attributes:
            children = [
                ((*path, name or str(index)), child)
                for index, (name, child) in enumerate(value.get_children(), 1)
            ]
            stack += reversed(children)
    return found


def _is_data_frame(value: RValue) -> bool:
    # An S4 class records the S3 class that it extends.
    classes = value.get_string_attribute(".S3Class") or value.get_string_attribute("class")
    return value.type is RObjectType.VEC and "data.frame" in classes


def _get_shape(value: RValue) -> list[int]:
    """Return the dimensions of an array, or of a general matrix of the Matrix package."""
    if value.type in _VECTOR_TYPES and "dim" in value.attributes:
        return value.attributes["dim"].to_array().tolist()
    if any(map(_GENERAL_MATRIX_CLASS.fullmatch, value.get_string_attribute("class"))):
        return value.attributes["Dim"].to_array().tolist()
    return []


def _get_dimnames(value: RValue) -> tuple[list[str], list[str]]:
    """Return the row and column names of a matrix, and none for any other object."""
    dimnames = value.attributes.get("dimnames") or value.attributes.get("Dimnames")
    if dimnames is None or len(_get_shape(value)) != 2:
        return [], []
    rows, columns = (names.to_names() for _, names in dimnames.get_children())
    return rows, columns


def _open_table(value: RValue, source: str) -> Table:
    if _is_data_frame(value):
        columns = list(_list_frame_columns(value))
        table = _build_table(source, columns, value.get_string_attribute("row.names"))
        try:
            require_few_columns(len(columns), source)
        except DataError as error:  # the workspace's other tables stay readable
            return replace(table, header_problem=str(error))
        return table
    row_names, column_names = _get_dimnames(value)
    column_names = column_names or list(map(str, range(_get_shape(value)[1])))
    if value.type is not RObjectType.S4:
        return _build_table(source, _list_matrix_columns(value, column_names), row_names)
    matrix = _convert_sparse_matrix(value)

    def convert_column(index: int) -> pa.Array:
        return pa.array(matrix[:, [index]].toarray().ravel(), from_pandas=True)

    columns = [
        _RColumn(name, True, partial(convert_column, index))
        for index, name in enumerate(column_names)
    ]
    return replace(_build_table(source, columns, row_names), sparse_matrix=matrix)


def _list_frame_columns(frame: RValue, prefix: str = "") -> Iterator[_RColumn]:
    """Yield the columns, with nested frames and matrices named as `write.csv` names them."""
    for own_name, value in frame.get_children():
        name = prefix + own_name
        shape = _get_shape(value)
        if _is_data_frame(value):
            yield from _list_frame_columns(value, f"{name}.")
        elif value.type not in _VECTOR_TYPES or len(shape) > 2:
            yield _RColumn(name, False, None)
        elif len(shape) == 2 and shape[1] != 1:
            suffixes = _get_dimnames(value)[1] or map(str, range(1, shape[1] + 1))
            yield from _list_matrix_columns(value, [f"{name}.{suffix}" for suffix in suffixes])
        else:
            yield _RColumn(name, _is_numeric(value), partial(_convert_vector, value))


def _list_matrix_columns(matrix: RValue, names: Sequence[str]) -> list[_RColumn]:
    row_count = _get_shape(matrix)[0]
    convert_all = cache(partial(_convert_vector, matrix))

    def convert_column(index: int) -> pa.Array:
        return convert_all().slice(index * row_count, row_count)

    is_numeric = _is_numeric(matrix)
    return [
        _RColumn(name, is_numeric, partial(convert_column, index))
        for index, name in enumerate(names)
    ]


def _is_numeric(vector: RValue) -> bool:
    return vector.type in _NUMERIC_TYPES and "factor" not in vector.get_string_attribute("class")


def _convert_vector(vector: RValue) -> pa.Array:
    if vector.type is RObjectType.STR:
        return pa.array(vector.to_strings(), pa.string())
    values = vector.to_array()
    classes = vector.get_string_attribute("class")
    if "factor" in classes:
        levels = pa.array(vector.attributes["levels"].to_strings(), pa.string())
        return levels.take(pa.array(values - 1))
    if "integer64" in classes:  # bit64 keeps its integers in the bits of doubles
        values = np.ma.masked_equal(values.view(np.int64), np.iinfo(np.int64).min)
    if vector.type is RObjectType.LGL:
        return pa.array(["False", "True"]).take(pa.array(values.astype(np.int8)))
    return pa.array(values, from_pandas=True)


def _convert_sparse_matrix(value: RValue) -> "csc_array":
    from scipy import sparse

    def get_slot(name: str) -> NDArray[Any]:
        return value.attributes[name].to_array()

    shape = tuple(_get_shape(value))
    storage = value.get_string_attribute("class")[0][2]
    if "x" in value.attributes:
        entries = np.ma.filled(get_slot("x").astype(float, copy=False), np.nan)
    else:  # a pattern matrix
        entries = np.ones(len(get_slot("j" if storage == "R" else "i")))
    match storage:
        case "C":
            matrix = sparse.csc_array((entries, get_slot("i"), get_slot("p")), shape)
        case "R":
            matrix = sparse.csr_array((entries, get_slot("j"), get_slot("p")), shape)
        case "T":
            return sparse.csc_array((entries, (get_slot("i"), get_slot("j"))), shape)
        case _:
            return sparse.csc_array(entries.reshape(shape, order="F"))
    matrix.check_format()  # SciPy's compiled code trusts the indices
    return matrix.tocsc()


def _build_table(source: str, columns: Sequence[_RColumn], row_names: list[str]) -> Table:
    names, aliases = distinct_names([column.name for column in columns])
    by_name = dict(zip(names, columns, strict=True))
    converters = {name: column.convert for name, column in by_name.items() if column.convert}

    def fetch(requested: Collection[str], _: Collection[str]) -> Block:
        arrays = {name: pa.chunked_array([converters[name]()]) for name in requested}
        row_count = max(map(len, arrays.values()), default=0)
        return np.arange(1, row_count + 1), arrays

    @cache
    def preview(name: str) -> list[str]:
        return to_texts(converters[name]()[:PREVIEW_ROWS])

    return Table(
        source,
        list(converters),
        [name for name in converters if by_name[name].is_numeric],
        fetch,
        preview,
        aliases,
        decimal=None,
        row_names=row_names or None,
        nested_columns=[name for name in names if name not in converters],
    )
