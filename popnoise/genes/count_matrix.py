"""One allele's counts as a sparse matrix with optional labels."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from popnoise.errors import DataError
from popnoise.genes.memory_budget import require_memory

CONVERSION_BLOCK_SIZE = 250_000  # dense entries, so that temporary arrays stay in the CPU cache
DENSITY_SAMPLE_ROW_COUNT = 200
BYTES_PER_NONZERO = 24  # a value and its index, and one copy of both
BYTES_PER_LABEL = 150  # of the arrays that have an entry for each cell or gene


@dataclass(frozen=True, eq=False)
class CountMatrix:
    source: str
    """How messages name the matrix."""
    values: Any
    """A CSR array. Until it is oriented, it may be in another sparse format."""
    labels: tuple[Any, Any] = (None, None)
    """The `pd.Index` of the rows and of the columns; None for an axis without labels."""
    omits_zeros: bool = False
    """Whether an absent label means that its counts are 0, as in a long table."""

    def transpose(self) -> Self:
        return replace(self, values=self.values.T, labels=self.labels[::-1])

    def relabel(self, axis: int, labels: Any) -> Self:
        both = list(self.labels)
        both[axis] = labels
        return replace(self, labels=(both[0], both[1]))

    def take(self, axis: int, indices: Any) -> Self:
        """Return the rows (`axis` 0) or columns (`axis` 1) at `indices`."""
        if np.array_equal(indices, np.arange(self.values.shape[axis])):
            return self
        selector = [slice(None), slice(None)]
        selector[axis] = indices
        selected = replace(self, values=self.values[tuple(selector)])
        return selected.relabel(axis, self.labels[axis][indices])

    def extend(self, axis: int, labels: Any) -> Self:
        """Return the matrix with a row or column of zeros for each of `labels`."""
        shape = list(self.values.shape)
        shape[axis] += len(labels)
        values = self.values.copy()
        values.resize(shape)
        return replace(self, values=values).relabel(axis, self.labels[axis].append(labels))


def build_count_matrix(data: Any, source: str) -> CountMatrix:
    """Return an array, a sparse matrix or a data frame as a `CountMatrix`."""
    if hasattr(data, "to_pandas"):
        data = data.to_pandas()
    values = convert_to_csr(data, source)
    if isinstance(data, pd.DataFrame):
        return CountMatrix(
            source, values, (data.index.to_flat_index(), data.columns.to_flat_index())
        )
    return CountMatrix(source, values)


def convert_to_csr(data: Any, source: str) -> Any:
    """Return any numeric matrix as a CSR array. NaN is kept."""
    try:
        matrix = _unwrap_matrix(data)
        if matrix.ndim != 2:
            raise DataError(
                f"{source} must be a matrix of cells × genes, not of shape {matrix.shape}."
            )
        row_count, column_count = matrix.shape
        task = f"Reading {source} ({row_count:,} × {column_count:,})"
        require_memory(BYTES_PER_LABEL * (row_count + column_count), task)
        if not sparse.issparse(matrix):
            return _compress_dense(matrix, task)
        if matrix.format != "csr":
            require_memory(BYTES_PER_NONZERO / 2 * matrix.nnz, task)
        return sparse.csr_array(matrix)
    except DataError:
        raise
    except (TypeError, ValueError, IndexError) as error:
        raise DataError(
            f"{source} must hold numbers alone, with names as its index ({error})."
        ) from None


def compress_block(block: Any) -> Any:
    """Return a dense or sparse block as a CSR array, in a dtype that SciPy supports."""
    if sparse.issparse(block):
        return sparse.csr_array(block)
    if block.dtype.kind not in "iu" or not block.dtype.isnative:
        block = block.astype(float, copy=False)
    # This is several times faster than SciPy's conversion, which goes through coordinates.
    offsets = np.flatnonzero(block != 0)
    index_type = sparse.get_index_dtype(maxval=block.size)
    row_starts = np.arange(len(block) + 1) * block.shape[1]
    indptr = np.searchsorted(offsets, row_starts).astype(index_type)
    indices = offsets.astype(index_type) % max(block.shape[1], 1)
    return sparse.csr_array((block.ravel()[offsets], indices, indptr), block.shape)


def replace_nan(values: Any) -> Any:
    """Return a CSR array with 0 for each NaN."""
    if not np.isnan(values.data).any():
        return values
    data = np.where(np.isnan(values.data), 0, values.data)
    return sparse.csr_array((data, values.indices.copy(), values.indptr.copy()), values.shape)


def _unwrap_matrix(data: Any) -> Any:
    if hasattr(data, "to_memory"):  # the sparse X of a backed AnnData
        return data.to_memory()
    if sparse.issparse(data):
        return data
    if hasattr(data, "sparse") and all(dtype.fill_value == 0 for dtype in data.dtypes):
        return data.sparse.to_coo()
    if isinstance(data, pd.DataFrame) and not isinstance(data.dtypes.iloc[0], np.dtype):
        return data.to_numpy(float, na_value=np.nan)
    if np.ma.isMA(data):
        return np.ma.filled(data, 0)
    return np.asarray(data)


def _compress_dense(matrix: Any, task: str) -> Any:
    """Convert in blocks, since SciPy's temporary coordinates are larger than the result."""
    if matrix.size <= CONVERSION_BLOCK_SIZE:
        return compress_block(matrix)
    sample = matrix[:: max(len(matrix) // DENSITY_SAMPLE_ROW_COUNT, 1)]
    nonzero_count = np.count_nonzero(sample) / sample.size * matrix.size
    require_memory(BYTES_PER_NONZERO * nonzero_count, task)
    step = max(CONVERSION_BLOCK_SIZE // matrix.shape[1], 1)
    starts = range(0, len(matrix), step)
    return sparse.vstack([compress_block(matrix[start : start + step]) for start in starts], "csr")
