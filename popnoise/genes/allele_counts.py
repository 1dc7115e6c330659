"""Two matrices of counts, visited in sparse blocks so that neither is ever dense or whole."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from popnoise.data.values import Integers
from popnoise.errors import DataError
from popnoise.genes.count_matrix import compress_block
from popnoise.remarks import Remark
from popnoise.results import Floats

BLOCK = 2_000_000  # stored values of one allele
LARGEST_COUNT = 1e12


class CountBlock(NamedTuple):
    cells: slice
    genes: slice
    alleles: tuple[Any, Any]
    """CSR arrays of floats, cells × genes."""
    unknown: int
    """How many values were NaN, and are now 0."""


@dataclass(frozen=True, eq=False)
class AlleleCounts:
    opened: Callable[[], AbstractContextManager[Sequence[Any]]]
    """Gives both matrices, cells × genes, in memory or on disk."""
    stored: int
    """About how many values each one stores."""
    names: Sequence[str]
    genes: "pd.Index[Any]"
    cells: "pd.Index[Any]"
    rows: Integers
    """The cells in use, in ascending order."""

    @classmethod
    def from_matrices(
        cls, matrices: Sequence[Any], names: Sequence[str], cells: Any, genes: Any
    ) -> Self:
        """Wrap two CSR arrays of cells × genes that are in memory."""
        stored = max(matrix.nnz for matrix in matrices)
        opened: Any = partial(nullcontext, matrices)
        return cls(opened, stored, names, genes, cells, np.arange(len(cells)))

    def blocks(self) -> Iterator[CountBlock]:
        with self.opened() as matrices:
            by_gene = getattr(matrices[0], "format", "") == "csc"
            length, whole = matrices[0].shape[by_gene], slice(None)
            step = max(BLOCK * length // max(self.stored, 1), 1)
            for start in range(0, length if by_gene else len(self.rows), step):
                part = slice(start, start + step)
                if by_gene:
                    pieces = [compress_block(each[:, part])[self.rows] for each in matrices]
                else:
                    rows: Any = self.rows[part]
                    if rows[-1] - rows[0] == len(rows) - 1:
                        rows = slice(int(rows[0]), int(rows[-1]) + 1)
                    pieces = [each[rows] for each in matrices]
                (first, a), (second, b) = map(_tidied, pieces)
                cells, genes = (whole, part) if by_gene else (part, whole)
                yield CountBlock(cells, genes, (first, second), a + b)

    def columns(self, positions: Sequence[int]) -> Floats:
        """The counts of a few genes, as alleles × cells × genes."""
        found = np.zeros((2, len(self.rows), len(positions)))
        chosen = sparse.eye_array(len(self.genes), format="csr")[:, list(positions)]
        for block in self.blocks():
            found[:, block.cells] += [(x @ chosen[block.genes]).toarray() for x in block.alleles]
        return found


@dataclass
class GeneInput:
    counts: AlleleCounts
    metadata: pd.DataFrame | None = None
    notes: list[Remark] = field(default_factory=list)
    warnings: list[Remark] = field(default_factory=list)
    all_genes: "pd.Index[Any] | None" = None
    """With those that one table lacks, if there are any."""
    unmatched_cells: int = 0


def _tidied(piece: Any) -> tuple[Any, int]:
    piece = compress_block(piece)
    piece = sparse.csr_array((piece.data.astype(float), piece.indices, piece.indptr), piece.shape)
    if not piece.has_canonical_format:
        piece = piece.copy()  # its indices may still be the user's
        piece.sum_duplicates()
    unknown = np.isnan(piece.data)
    piece.data[unknown] = 0
    return piece, int(np.count_nonzero(unknown))


class Census(NamedTuple):
    """Each array has a row for each allele, and a column for each gene or cell."""

    totals: Floats
    detected: Floats
    """In how many cells."""
    by_cell: Floats
    notes: list[Remark]


def census(counts: AlleleCounts) -> Census:
    """Count each gene's molecules, and refuse values that are no counts."""
    totals, detected = np.zeros((2, 2, len(counts.genes)))
    by_cell, unknown = np.zeros((2, len(counts.rows))), 0
    for block in counts.blocks():
        unknown += block.unknown
        for k, own in enumerate(block.alleles):
            _require_counts(own, counts.names[k], counts.genes[block.genes])
            totals[k, block.genes] += own.sum(axis=0)
            by_cell[k, block.cells] += own.sum(axis=1)
            detected[k, block.genes] += np.bincount(own.indices, own.data > 0, own.shape[1])
    notes = []
    if unknown:
        notes.append(Remark("counts-unknown", count=unknown))
    return Census(totals, detected, by_cell, notes)


def _require_counts(block: Any, name: str, genes: "pd.Index[Any]") -> None:
    values = block.data
    if (wrong := (values < 0) | (values > LARGEST_COUNT) | (values != np.rint(values))).any():
        value, gene = values[wrong][0], genes[block.indices[wrong][0]]
        kind = "scaled or centred" if value < 0 else "normalised, logged or rescaled to a total"
        raise DataError(
            f"{name} holds {value:g} for gene {gene}, which is no count. Values that were {kind} "
            "have lost the Poisson sampling that must be taken out. Give raw counts."
        )
