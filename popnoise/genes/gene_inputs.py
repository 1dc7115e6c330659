"""Whatever holds two alleles' counts, as a matched pair of matrices."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from popnoise.errors import DataError, OptionError
from popnoise.genes.allele_counts import GeneInput
from popnoise.genes.anndata_inputs import read_anndata, read_h5ad
from popnoise.genes.count_alignment import align_matrices
from popnoise.genes.count_matrix import build_count_matrix
from popnoise.genes.count_tables import read_count_matrices, table_pair
from popnoise.genes.orientation import orient_matrices, reject_ambiguous_triplets
from popnoise.remarks import Remark
from popnoise.spelling import option

MOST_GENES = 250_000
ALLELES = ("the first allele", "the second allele")


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def gene_input(
    first: Any,
    second: Any,
    layers: Sequence[str] | None,
    rows: str | None,
    decimal: str | None,
    has_cell_values: bool,
) -> GeneInput:
    """Return both alleles' counts as cells × genes.

    `rows` is "genes", "cells", or None to infer it. `has_cell_values` is whether size factors or
    groups are given.
    """
    if layers is not None and (isinstance(layers, str) or len(layers) != 2):
        raise OptionError(f"Name two layers, one for each allele, as in {option('--layers A B')}.")
    on_disk = is_path(first) and Path(first).suffix.lower() == ".h5ad"
    if on_disk or hasattr(first, "obs_names"):
        if second is not None or rows == "genes":
            raise OptionError(
                "AnnData has cells in its rows, and both alleles among its layers. Give one, "
                f"with {option('--layers A B')}, or two matrices such as adata.X or adata.raw.X."
            )
        if on_disk:
            found = read_h5ad(Path(first).expanduser(), layers)
        else:
            found = read_anndata(first, layers)
    elif is_path(first) and (second is None or is_path(second)):
        if ".mtx" in Path(first).suffixes:
            raise DataError(
                f"{Path(first).name} is a Matrix Market file, which has no labels. Load it with "
                "scipy.io.mmread, and pass it to popnoise.estimate_genes with rows='genes' or "
                "rows='cells'."
            )
        matrices, notes = read_count_matrices(table_pair(first, second, layers, decimal), rows)
        matrices = orient_matrices(matrices, rows, "genes", has_cell_values)
        found = align_matrices(matrices)
        found.notes += notes
    elif second is None or layers or is_path(first) or is_path(second):
        raise OptionError("Give two matrices, two files, or AnnData with two of its layers.")
    else:
        if rows is None:
            reject_ambiguous_triplets([first, second], has_cell_values)
        matrices = list(map(build_count_matrix, (first, second), ALLELES, strict=True))
        matrices = orient_matrices(matrices, rows, "cells", has_cell_values)
        found = align_matrices(matrices)
    genes, cells = found.counts.genes, found.counts.cells
    if not 0 < len(genes) <= MOST_GENES or not len(cells):
        raise DataError(
            f"The counts were read as {len(genes):,} genes × {len(cells):,} cells. Give from 1 to "
            f"{MOST_GENES:,} genes, and say which way round they are with {option('--rows')}."
        )
    shape = {"genes": len(genes), "cells": len(cells), "gene": str(genes[0]), "cell": str(cells[0])}
    found.notes.insert(0, Remark("counts-read", names=list(found.counts.names), **shape))
    return found
