"""Align two alleles' matrices by their labels, without totals and annotations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from popnoise.errors import DataError
from popnoise.genes.allele_counts import AlleleCounts, GeneInput
from popnoise.genes.count_matrix import CountMatrix
from popnoise.genes.label_matching import match_case, match_tagged_labels
from popnoise.genes.non_counts import find_annotations, find_margin, find_summary_labels
from popnoise.remarks import MOST_LISTED, Remark

AXIS_NAMES = ("cells", "genes")
CELL_AXIS, GENE_AXIS = 0, 1


def align_matrices(matrices: Sequence[CountMatrix]) -> GeneInput:
    """Return two matrices of cells × genes with the same cells and genes in the same order.

    An axis is matched by label if both matrices have labels on it, and otherwise by position.
    """
    axes = [
        axis
        for axis in (GENE_AXIS, CELL_AXIS)
        if all(matrix.labels[axis] is not None for matrix in matrices)
    ]
    first, second = _label_by_position(matrices, axes)
    _reject_opposite_orientations(first, second)
    removed: tuple[list[Any], list[Any]] = ([], [])
    first, second = (_remove_summaries(matrix, axes, removed) for matrix in (first, second))

    notes = []
    for axis in axes:
        second, tag_notes = _match_labels(first, second, axis)
        notes += tag_notes
        if first.omits_zeros or second.omits_zeros:
            first, second = _add_omitted(first, second, axis), _add_omitted(second, first, axis)

    shared = _intersect_matrices(first, second, axes)
    annotations = {axis: shared[0].labels[axis][find_annotations(*shared, axis)] for axis in axes}
    if any(map(len, annotations.values())):
        for axis, labels in annotations.items():
            removed[axis].extend(labels)
            first, second = (
                matrix.take(axis, np.flatnonzero(~matrix.labels[axis].isin(labels)))
                for matrix in (first, second)
            )
        # An annotation hides a margin, which does not include it.
        first, second = (_remove_margins(matrix, axes, removed) for matrix in (first, second))
        shared = _intersect_matrices(first, second, axes)

    cells, genes = shared[0].labels
    counts = AlleleCounts.from_matrices(
        [matrix.values for matrix in shared], [first.source, second.source], cells, genes
    )
    result = GeneInput(counts, notes=notes)
    for axis in axes:
        if removed[axis]:
            names = list(dict.fromkeys(map(str, removed[axis])))
            result.notes.append(Remark("not-counts", what=AXIS_NAMES[axis], names=names))
        _record_unmatched(result, first.labels[axis], second.labels[axis], axis)
    return result


def _label_by_position(matrices: Sequence[CountMatrix], axes: Sequence[int]) -> list[CountMatrix]:
    """Give both matrices the same labels on each axis that is not in `axes`."""
    first, second = matrices
    for axis in {CELL_AXIS, GENE_AXIS} - set(axes):
        length = first.values.shape[axis]
        if length != second.values.shape[axis]:
            raise DataError(
                f"The alleles have shapes {first.values.shape} and {second.values.shape}, and "
                f"their {AXIS_NAMES[axis]} have no names to match. Give both the same cells and "
                "genes, or name them."
            )
        labels = first.labels[axis]
        if labels is None:
            labels = second.labels[axis]
        if labels is None and axes:
            # Plain numbers would match a metadata table that counts from another origin.
            labels = pd.Index([f"unnamed {number}" for number in range(1, length + 1)])
        if labels is None:
            labels = pd.RangeIndex(length)
        first, second = first.relabel(axis, labels), second.relabel(axis, labels)
    return [first, second]


def _reject_opposite_orientations(first: CountMatrix, second: CountMatrix) -> None:
    cells = first.labels[CELL_AXIS]
    if cells.equals(second.labels[CELL_AXIS]):
        return
    aligned_count, crossed_count = (cells.isin(labels).sum() for labels in second.labels)
    if crossed_count > max(2 * aligned_count, len(cells) / 2):
        raise DataError(
            f"The rows of {first.source} are the columns of {second.source}. "
            "Give both tables the same way round."
        )


def _remove_summaries(
    matrix: CountMatrix, axes: Sequence[int], removed: Sequence[list[Any]]
) -> CountMatrix:
    """Drop totals and counters, and append their labels to `removed[axis]`."""
    # A margin may or may not include the counters, so it is sought with and without them.
    matrix = _remove_margins(matrix, axes, removed)
    shape = matrix.values.shape
    for axis in axes:
        is_summary = find_summary_labels(matrix.labels[axis])
        if is_summary.all():  # a tag on every label, as in "c01 sum"
            continue
        removed[axis].extend(matrix.labels[axis][is_summary])
        matrix = matrix.take(axis, np.flatnonzero(~is_summary))
    if matrix.values.shape == shape:
        return matrix
    return _remove_margins(matrix, axes, removed)


def _remove_margins(
    matrix: CountMatrix, axes: Sequence[int], removed: Sequence[list[Any]]
) -> CountMatrix:
    for axis in axes:
        is_margin = find_margin(matrix, axis)
        removed[axis].extend(matrix.labels[axis][is_margin])
        matrix = matrix.take(axis, np.flatnonzero(~is_margin))
    return matrix


def _match_labels(
    first: CountMatrix, second: CountMatrix, axis: int
) -> tuple[CountMatrix, list[Remark]]:
    """Return `second` with its labels spelt as in `first`, and a note if they carried tags."""
    reference, labels = first.labels[axis], second.labels[axis]
    if reference.equals(labels):
        return second, []
    labels = match_case(reference, labels)
    mapping = match_tagged_labels(reference, labels)
    notes = []
    if mapping:
        example = [str(label) for label in next(iter(mapping.items()))[::-1]]
        notes.append(Remark("labels-tagged", what=AXIS_NAMES[axis], names=example))
        labels = pd.Index([mapping.get(label, label) for label in labels])
    if not reference.isin(labels).any():
        raise DataError(
            f"No name of the {AXIS_NAMES[axis]} is in both {first.source} (such as "
            f"{[*reference[:1]]}) and {second.source} (such as {[*labels[:1]]}). Name them alike, "
            "and give both tables the same way round."
        )
    return second.relabel(axis, labels), notes


def _add_omitted(matrix: CountMatrix, other: CountMatrix, axis: int) -> CountMatrix:
    if not matrix.omits_zeros:
        return matrix
    labels = other.labels[axis]
    return matrix.extend(axis, labels[~labels.isin(matrix.labels[axis])])


def _intersect_matrices(
    first: CountMatrix, second: CountMatrix, axes: Sequence[int]
) -> tuple[CountMatrix, CountMatrix]:
    """Return the cells and genes that both matrices have, in the order of `first`."""
    for axis in axes:
        reference, labels = first.labels[axis], second.labels[axis]
        if reference.equals(labels):
            continue
        repeated = [*reference[reference.duplicated()], *labels[labels.duplicated()]]
        if repeated:
            raise DataError(
                f"The {AXIS_NAMES[axis]} of the two alleles differ, and {repeated[0]!r} is listed "
                "twice, so they cannot be matched. Make the names unique."
            )
        indices = labels.get_indexer(reference)
        first = first.take(axis, np.flatnonzero(indices >= 0))
        second = second.take(axis, indices[indices >= 0])
    return first, second


def _record_unmatched(result: GeneInput, reference: Any, labels: Any, axis: int) -> None:
    if reference.equals(labels):
        return
    second_only = labels[~labels.isin(reference)]
    unmatched = reference[~reference.isin(labels)].append(second_only)
    if not len(unmatched):
        return
    names = list(map(str, unmatched[: MOST_LISTED + 1]))
    remark = Remark("unmatched", what=AXIS_NAMES[axis], count=len(unmatched), names=names)
    result.warnings.append(remark)
    if axis == GENE_AXIS:
        result.all_genes = reference.append(second_only)
    else:
        result.unmatched_cells = len(unmatched)
