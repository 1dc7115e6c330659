"""The errors that groups share through a blank or an estimated spillover matrix.

`blank_shifts` gives each group a vector with an element for each blank cell. Comparisons need only
inner products of these vectors, and all those of one blank are combinations of the same few
statistics. Their coordinates in an orthonormal basis therefore give the same results, in memory
that does not grow with the number of blank cells.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from popnoise.experiment.groups import GroupResult
from popnoise.moments.intervals import blank_shifts
from popnoise.results import Floats

RANK_TOLERANCE = 1e-10
"""A residual below this fraction of a vector's norm is rounding error."""


class SharedErrors:
    """Each group's shared errors, as coordinates in one orthonormal basis for all groups."""

    def __init__(self, groups: Sequence[GroupResult], components: Sequence[str]) -> None:
        groups_by_blank = defaultdict(list)
        for group in groups:
            groups_by_blank[group.blank_index].append(group)
        self._coordinates: dict[tuple[GroupResult, str], tuple[Any, Floats]] = {}
        self._dimension = max(1, *map(_count_spillover_errors, groups))
        for members in groups_by_blank.values():
            self._add_blank(members, components)

    def get_norm(self, group: GroupResult, component: str) -> float:
        """Return the standard error that the blank and the matrix give to one estimate."""
        return float(np.linalg.norm(self._coordinates[group, component][1]))

    def build_matrix(self, replicates: Sequence[Sequence[GroupResult]], component: str) -> Any:
        """Return a sparse matrix with a row for each replicate: the mean over its groups."""
        from scipy.sparse import csr_array

        rows, columns, values = [], [], []
        for row, groups in enumerate(replicates):
            for group in groups:
                indices, coordinates = self._coordinates[group, component]
                rows.append(np.full(len(indices), row))
                columns.append(indices)
                values.append(coordinates / len(groups))
        entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))
        return csr_array(entries, shape=(len(replicates), self._dimension))

    def _add_blank(self, groups: Sequence[GroupResult], components: Sequence[str]) -> None:
        basis: list[Floats] = []
        for group in groups:
            shifts = blank_shifts(group.closed_form.data, group.closed_form.rule.about_zero)
            spillover_count = _count_spillover_errors(group)
            for component in components:
                by_spillover, by_blank = np.split(shifts[component], [spillover_count])
                coordinates = _project_and_extend(basis, by_blank)
                indices = np.r_[:spillover_count, self._dimension + np.arange(len(coordinates))]
                self._coordinates[group, component] = indices, np.r_[by_spillover, coordinates]
        self._dimension += len(basis)


def _count_spillover_errors(group: GroupResult) -> int:
    drifts = group.closed_form.data.drifts
    if drifts is None:
        return 0
    return len(drifts)


def _project_and_extend(basis: list[Floats], vector: Floats) -> Floats:
    """Return the coordinates of `vector`, after appending any new direction to `basis`."""
    norm = np.linalg.norm(vector)
    if not norm:
        return np.zeros(0)
    coordinates = np.zeros(len(basis))
    residual = vector.copy()
    for _ in range(2):  # the second pass of Gram-Schmidt restores orthogonality after cancellation
        for index, direction in enumerate(basis):
            projection = direction @ residual
            coordinates[index] += projection
            residual -= projection * direction
    residual_norm = np.linalg.norm(residual)
    if residual_norm <= RANK_TOLERANCE * norm:
        return coordinates
    basis.append(residual / residual_norm)
    return np.append(coordinates, residual_norm)
