"""Whether the rows of a count matrix are genes or cells."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from popnoise.errors import OptionError
from popnoise.genes.count_matrix import CountMatrix, replace_nan
from popnoise.results import Floats
from popnoise.spelling import option

OTHER_AXIS = {"genes": "cells", "cells": "genes"}
LABEL_SAMPLE_SIZE = 200
MIN_SPREAD_SAMPLE_SIZE = 20
MIN_TRANSPOSED_SPREADS = (0.8, 0.2)
"""The SD of log total counts that real genes usually exceed, and that real cells exceed."""
MIN_TRANSPOSED_SPREAD_RATIO = 1.5
_QUALIFIERS = r"(s?[ _.-]?(gene|id|name|symbol|barcode|index|idx|label|number|num|no|#)){0,2}s?"
_HEADING_PATTERNS = {
    "genes": re.compile(
        rf"(gene|entrez|ensembl|(mgi[ _.]|hgnc[ _.])?symbol|feature){_QUALIFIERS}"
        r"|transcript([ _.]?id)?|var_names",
        re.IGNORECASE,
    ),
    "cells": re.compile(
        rf"((single[ _.-]?)?cell|barcode|sample|well|nucleus|droplet){_QUALIFIERS}|cb|bc|obs_names",
        re.IGNORECASE,
    ),
}
_NEUTRAL_HEADING = re.compile(rf"(id|name){_QUALIFIERS}", re.IGNORECASE)
_LABEL_PATTERNS = {
    "genes": re.compile(r"^(ENS[A-Z]*[GT]|FBgn|WBGene|AT[1-5]G|(?i:gene)[ _.-]?)[0-9]"),
    "cells": re.compile(r"[ACGT]{8}|^(GSM|[SED]RR|(?i:cell)[ _.-]?)[0-9]|\.bam$"),
}
_COMMON_GENE = re.compile(r"actb|gapdh|malat1|xist|eef1a1|rp[ls][0-9]{1,2}a?", re.IGNORECASE)


def classify_heading(heading: object) -> str | None:
    """Return "genes" or "cells" if `heading` is a usual name for a column of their labels."""
    for kind, pattern in _HEADING_PATTERNS.items():
        if pattern.fullmatch(str(heading).lstrip("# ")):
            return kind
    return None


def is_label_heading(heading: str) -> bool:
    """Return whether `heading` marks a column of labels, even if they are numbers."""
    return bool(classify_heading(heading) or _NEUTRAL_HEADING.fullmatch(heading))


def classify_labels(labels: Any) -> set[str]:
    """Return what the name and the values of an index indicate: "genes", "cells", both or none."""
    if labels is None:
        return set()
    kinds = set(filter(None, [classify_heading(labels.name)]))
    sample = list(map(str, labels[:: max(len(labels) // LABEL_SAMPLE_SIZE, 1)]))
    for kind, pattern in _LABEL_PATTERNS.items():
        if 2 * sum(bool(pattern.search(label)) for label in sample) > len(sample):
            kinds.add(kind)
    # One match could be a cell annotation, such as the expression of Xist.
    if len(set(filter(_COMMON_GENE.fullmatch, map(str, labels.tolist())))) >= 3:
        kinds.add("genes")
    return kinds


def infer_row_kind(labels: Sequence[Any], source: str) -> str | None:
    """Return what the rows are according to the row and column `labels`, or None if unknown."""
    kinds = classify_labels(labels[0]) | {OTHER_AXIS[kind] for kind in classify_labels(labels[1])}
    if len(kinds) > 1:
        raise OptionError(
            f"The labels of {source} indicate both genes and cells in its rows. "
            f"Give {option('--rows genes')} or {option('--rows cells')}."
        )
    return next(iter(kinds), None)


def orient_matrices(
    matrices: Sequence[CountMatrix], rows: str | None, default_rows: str, has_cell_values: bool
) -> list[CountMatrix]:
    """Return the matrices as cells × genes, by `rows`, else by their labels, else by default.

    Raises:
        OptionError: The orientation was assumed, and the counts contradict it. That is not checked
            if `has_cell_values`, since those values must then match the cells.
    """
    kinds = [rows or infer_row_kind(matrix.labels, matrix.source) for matrix in matrices]
    fallback = next(filter(None, kinds), default_rows)
    oriented = []
    for matrix, kind in zip(matrices, kinds, strict=True):
        if (kind or fallback) == "genes":
            matrix = matrix.transpose()
        oriented.append(replace(matrix, values=matrix.values.tocsr()))
    # The heading "sample" may name either the column below it or the row to its right.
    heading = str(getattr(matrices[0].labels[0], "name", ""))
    is_assumed = not any(kinds) or heading.casefold() == "sample"
    if is_assumed and not rows and not has_cell_values and all(map(_looks_transposed, oriented)):
        raise OptionError(
            f"With {fallback} in the rows of {matrices[0].source}, the cells' total counts would "
            "vary far more than the genes', so the counts are probably the other way round. Give "
            f"{option(f'--rows {OTHER_AXIS[fallback]}')} if so, or else "
            f"{option(f'--rows {fallback}')}."
        )
    return oriented


def _looks_transposed(matrix: CountMatrix) -> bool:
    """Return whether the totals of the cells vary as those of genes do, and vice versa."""
    values = replace_nan(matrix.values)
    # Unlike `sum`, a product leaves the user's arrays as they are if they have duplicate entries.
    cell_spread = _compute_log_spread(values @ np.ones(values.shape[1]))
    gene_spread = _compute_log_spread(np.ones(values.shape[0]) @ values)
    return (
        cell_spread > max(MIN_TRANSPOSED_SPREADS[0], MIN_TRANSPOSED_SPREAD_RATIO * gene_spread)
        and gene_spread > MIN_TRANSPOSED_SPREADS[1]
    )


def _compute_log_spread(totals: Floats) -> float:
    """Return the SD of the log totals, winsorized against margins and failed cells."""
    logarithms = np.log(totals[np.isfinite(totals) & (totals > 0)])
    if len(logarithms) < MIN_SPREAD_SAMPLE_SIZE:
        return np.nan
    return float(logarithms.clip(*np.quantile(logarithms, [0.025, 0.975])).std())


def reject_ambiguous_triplets(matrices: Sequence[Any], has_cell_values: bool) -> None:
    """Refuse matrices of raw (row, column, value) triplets, as `scipy.io.mmread` returns them.

    Matrix Market files come in both orientations and have no labels. If `has_cell_values`, the
    length of those values is checked against the row count, which settles a non-square matrix.
    """
    for matrix in matrices:
        if not sparse.issparse(matrix) or matrix.format != "coo" or matrix.has_canonical_format:
            return
    shape = matrices[0].shape
    if len(shape) != 2 or (has_cell_values and shape[0] != shape[1]):
        return
    raise OptionError(
        f"The counts are unlabelled COO matrices of shape {shape}, as scipy.io.mmread returns, so "
        f"their orientation is unknown. Give {option('--rows genes')} if each row is a gene, as "
        f"Cell Ranger and STARsolo write them, or {option('--rows cells')}."
    )
