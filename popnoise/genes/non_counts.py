"""Find the rows and columns of count tables that are neither cells nor genes."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from popnoise.genes.count_matrix import CountMatrix, replace_nan
from popnoise.results import Mask

MIN_IDENTICAL_COUNTS = (10, 5)
"""For a cell and for a gene: too many non-zero counts to be equal in both alleles by chance."""
MIN_MARGIN_LENGTH = 10
MIN_MARGIN_AGREEMENT = 0.9  # the corner, and the entries for annotations, may be left empty
MAX_EDGE_LENGTH = 5  # rows or columns at each edge that a margin may exclude
_SUMMARY_LABEL = re.compile(
    r"(.+ |grand[_.]?|sub|row[_.]?|col[_.]?)?(total|sum|mean|average|avg|median)s?"
    # HTSeq and DEXSeq. R prefixes their names with X, and Seurat replaces the underscores.
    r"|(X?[_.-]+)?(no.feature|ambiguous|too.low.aQual|not.aligned|alignment.not.unique)|X?__\w+"
    r"|X?_(empty|lowaqual|notaligned|ambiguous_\w+)"
    r"|N.(unmapped|multimapping|noFeature|ambiguous)|Unassigned_[a-z_]+"  # STAR and featureCounts
    r"|n(Count|Feature)_\w+|n_(genes|cells|counts)\w*|total_counts\w*"  # Seurat and Scanpy
    r"|n_?(UMI|gene|read)s?|lib(rary)?[ _.]?size",
    re.IGNORECASE,
)


def find_summary_labels(labels: Any) -> Mask:
    """Return which labels name a statistic, or the reads that were assigned to no gene."""
    return np.array([bool(_SUMMARY_LABEL.fullmatch(str(label))) for label in labels.tolist()], bool)


def find_margin(matrix: CountMatrix, axis: int) -> Mask:
    """Return which row (`axis` 0) or column is the sum of the others, whatever its label.

    Those at the matrix's edges that the sum excludes are marked too: they are further statistics.
    """
    matrix = replace(matrix, values=replace_nan(matrix.values))
    length = matrix.values.shape[axis]
    is_margin = np.zeros(length, bool)
    sums = matrix.values.sum(axis=axis, dtype=float)
    filled = np.flatnonzero(sums > 0)
    if length < 3 or len(filled) < MIN_MARGIN_LENGTH:
        return is_margin
    candidate = matrix.values.sum(axis=1 - axis, dtype=float).argmax()
    others = np.delete(np.arange(length), candidate)
    # In a short matrix, the few that remain could add up to the candidate by chance.
    edge_length = min(MAX_EDGE_LENGTH, length // 10)
    indices = np.r_[others[:edge_length], candidate, others[len(others) - edge_length :]]
    lines = np.moveaxis(matrix.take(axis, indices).values.toarray(), axis, 0)[:, filled]
    remainder = sums[filled] - 2.0 * lines[edge_length]
    leading = np.cumsum([np.zeros(len(filled)), *lines[:edge_length]], axis=0)
    trailing = np.cumsum([np.zeros(len(filled)), *lines[:edge_length:-1]], axis=0)
    agreement = np.array(
        [np.mean(np.abs(remainder - part - trailing) < 1e-6, axis=1) for part in leading]
    )
    if agreement.max() >= MIN_MARGIN_AGREEMENT:
        leading_count, trailing_count = np.unravel_index(agreement.argmax(), agreement.shape)
        is_margin[:] = True
        is_margin[others[leading_count : len(others) - trailing_count]] = False
    return is_margin


def find_annotations(first: CountMatrix, second: CountMatrix, axis: int) -> Mask:
    """Return which cells (`axis` 0) or genes of two aligned matrices have the same values in both.

    Those are annotations, such as a gene's length or a cell's cluster. If all are the same, the
    tables are copies, which is refused later.
    """
    pair = [replace(matrix, values=replace_nan(matrix.values)) for matrix in (first, second)]
    # Comparing the sums first saves comparing every entry.
    first_sums, second_sums = (matrix.values.sum(axis=1 - axis, dtype=float) for matrix in pair)
    candidates = np.flatnonzero(np.isclose(first_sums, second_sums))
    values, other_values = (matrix.take(axis, candidates).values for matrix in pair)
    is_identical = (values != other_values).count_nonzero(axis=1 - axis) == 0
    is_filled = (values != 0).count_nonzero(axis=1 - axis) >= MIN_IDENTICAL_COUNTS[axis]
    is_annotation = np.zeros(len(first_sums), bool)
    if is_identical.sum() < len(is_annotation):
        is_annotation[candidates] = is_identical & is_filled
    return is_annotation
