"""Two layers of an AnnData object or of an .h5ad file."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from popnoise.errors import DataError, OptionError, PopnoiseError, near_matches
from popnoise.genes.allele_counts import AlleleCounts, GeneInput
from popnoise.genes.count_matrix import BYTES_PER_LABEL, convert_to_csr
from popnoise.genes.memory_budget import require_memory
from popnoise.spelling import option

_RAW_REMEDY = (
    "AnnData's .raw holds one matrix and no layers. Store each allele's raw counts in "
    "adata.layers, or pass two matrices such as adata.raw.X."
)


def read_anndata(data: Any, layers: Sequence[str] | None) -> GeneInput:
    """Return two layers of an AnnData object; "X" names its main matrix."""
    if not hasattr(data, "layers"):
        raise OptionError(_RAW_REMEDY)
    known = list(filter(None, data.layers))
    if data.X is not None:
        known.append("X")
    names = _validate_layers(layers, known)
    matrices = []
    for name in names:
        if name == "X":
            matrices.append(convert_to_csr(data.X, name))
        else:
            matrices.append(convert_to_csr(data.layers[name], name))
    counts = AlleleCounts.from_matrices(matrices, names, data.obs_names, data.var_names)
    return GeneInput(counts, data.obs)


def read_h5ad(path: Path, layers: Sequence[str] | None) -> GeneInput:
    """Return two layers that stay on disk. `anndata.read_h5ad` loads all, even in backed mode."""
    try:
        import h5py
        from anndata.io import read_elem
    except ImportError:
        raise OptionError("An .h5ad file needs anndata: pip install anndata") from None
    with _open_h5ad(path) as file:
        if isinstance(file["obs"], h5py.Dataset):
            return read_anndata(_load_legacy_h5ad(file, path), layers)
        keys = {name: f"layers/{name}" for name in file.get("layers", ())}
        if "X" in file:
            keys["X"] = "X"
        names = _validate_layers(layers, list(keys))
        selected = [keys[name] for name in names]
        shapes = [_open_matrix(file[key]).shape for key in selected]
        task = f"Reading {path.name} ({' × '.join(f'{length:,}' for length in shapes[0])})"
        require_memory(BYTES_PER_LABEL * sum(shapes[0]), task)
        stored = max((file.get(f"{key}/data") or file[key]).size for key in selected)
        cells, genes = (cast(pd.DataFrame, read_elem(file[key])) for key in ("obs", "var"))
    for name, shape in zip(names, shapes, strict=True):
        if shape != (len(cells), len(genes)):
            raise DataError(
                f"Layer {name!r} of {path.name} has shape {shape}, and obs and var have lengths "
                f"{len(cells):,} and {len(genes):,}. Write the file again."
            )
    opened = partial(_open_layers, path.absolute(), selected)
    counts = AlleleCounts(opened, stored, names, genes.index, cells.index, np.arange(len(cells)))
    return GeneInput(counts, cells)


def _validate_layers(layers: Sequence[str] | None, known: Sequence[str]) -> Sequence[str]:
    if not layers:
        raise OptionError(f"Give {option('--layers A B')}. {near_matches('', known)}")
    for name in layers:
        if name in known:
            continue
        if name in ("raw", "raw.X", "raw/X"):
            raise OptionError(f"There is no layer {name!r}. {_RAW_REMEDY}")
        raise OptionError(f"There is no layer {name!r}. {near_matches(str(name), known)}")
    return layers


def _load_legacy_h5ad(file: Any, path: Path) -> Any:
    """Load a file of anndata 0.6 or earlier whole: only `read_h5ad` decodes its obs and var."""
    import anndata

    sizes = []
    file.visititems(lambda _, element: sizes.append(getattr(element, "nbytes", 0)))
    require_memory(sum(sizes), f"Loading {path.name}, which has the layout of anndata 0.6,")
    with warnings.catch_warnings(action="ignore"):  # of the old layout
        return anndata.read_h5ad(path)


@contextmanager
def _open_h5ad(path: Path) -> Iterator[Any]:
    """Open the file. h5py and anndata raise many exception types for content they cannot decode."""
    import h5py

    try:
        with h5py.File(path, "r") as file:
            yield file
    except PopnoiseError, MemoryError:
        raise
    except Exception as error:
        raise DataError(f"{path.name} cannot be read as AnnData ({str(error)[:200]}).") from error


def _open_matrix(element: Any) -> Any:
    import h5py
    from anndata.io import sparse_dataset

    if not isinstance(element, h5py.Group):
        return element
    if element["data"].dtype == np.float16:
        raise DataError(
            f"{element.name} is a sparse matrix of float16, which SciPy does not support. "
            "Store the counts as integers or float32."
        )
    return sparse_dataset(element)


@contextmanager
def _open_layers(path: Path, keys: Sequence[str]) -> Iterator[Sequence[Any]]:
    with _open_h5ad(path) as file:
        yield [_open_matrix(file[key]) for key in keys]
