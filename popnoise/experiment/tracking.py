"""Clusters that recur in several groups, as the cells of a movie do in its frames."""

from collections.abc import Sequence

import numpy as np

from popnoise.cells.prepared import Cells
from popnoise.data.values import Integers
from popnoise.experiment.analysis import Analysis
from popnoise.experiment.groups import GroupResult
from popnoise.experiment.slope_errors import Tracks
from popnoise.results import Floats

TABLE = ("file", "table")

type ClusterCodes = dict[GroupResult, Integers]
"""A code for each used cell of each group. Groups of one table share them, and no others do."""


def shared_codes(analysis: Analysis) -> ClusterCodes:
    tables = {key: k for k, key in enumerate({g.values(TABLE) for g in analysis.groups})}
    known = [group.clusters for group in analysis.groups if group.clusters is not None]
    next_code = 1 + max((int(clusters.max()) for clusters in known), default=0)
    codes: ClusterCodes = {}
    for group in analysis.groups:
        clusters = group.clusters
        if clusters is None:  # it has too few values of a detected column
            clusters = next_code + np.arange(group.used)
            next_code += group.used
        codes[group] = clusters.astype(np.int64) * len(tables) + tables[group.values(TABLE)]
    return codes


def tracks_of(
    points: Sequence[Sequence[GroupResult]], codes: ClusterCodes, component: str
) -> Tracks | None:
    """How the errors of `points`, each the groups of one replicate, go together. None if not."""
    from scipy.sparse import coo_array

    rows, clusters, parts = [], [], []
    for row, groups in enumerate(points):
        for group in groups:
            own, members = np.unique(codes[group], return_inverse=True)
            rows.append(np.full(len(own), row))
            clusters.append(own)
            parts.append(np.bincount(members, _influence(group.closed_form.data, component)))
    distinct, columns = np.unique(np.concatenate(clusters), return_inverse=True)
    moves = coo_array((np.concatenate(parts), (np.concatenate(rows), columns))).tocsr()
    if moves.nnz == len(distinct):
        return None
    lengths = np.sqrt(moves.power(2).sum(axis=1))
    freedom = np.median([g.closed_form.degrees_of_freedom for groups in points for g in groups])
    return Tracks(moves.multiply(1 / np.where(lengths, lengths, 1)[:, None]).tocsr(), freedom)


def _influence(cells: Cells, component: str) -> Floats:
    """Each cell's part in a component's error. Only correlations are taken from it."""
    (u, v), m = cells.sample.centred(), cells.moments
    squares, by_means = {
        "intrinsic": ((u - v) ** 2 / 2, (m.first - m.shared, m.second - m.shared)),
        "extrinsic": (u * v, (m.shared, m.shared)),
        "total": ((u**2 + v**2) / 2, (m.first, m.second)),
    }[component]
    if cells.by_mean:
        squares = squares - by_means[0] * u - by_means[1] * v
    elif cells.scaled:
        first, second = cells.sample.means
        squares = squares - np.mean(by_means) * (u / first + v / second)
    return (squares - squares.mean()) / len(u)
