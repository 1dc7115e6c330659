"""The part of a group's noise that is variation between the means of a column's values."""

from collections.abc import Iterator

import numpy as np

from popnoise.bias import is_material
from popnoise.cells.prepared import Cells
from popnoise.data.design_columns import combine_codes
from popnoise.data.values import Integers
from popnoise.moments.intervals import variances_of
from popnoise.remarks import Remark
from popnoise.results import Floats

MAX_BATCH_SHARE = 0.5
"""Wells or days that make more of a component than this may be different conditions."""


def compute_pooled_shares(
    cells: Cells, levels: Integers, clusters: Integers | None = None
) -> dict[str, float]:
    """Return the share of each component that lies between `levels`, where that is material.

    `levels` and `clusters` have a code for each cell of the group, used or not.
    """
    if clusters is None:
        clusters = np.arange(len(levels))
    variances = variances_of(cells)
    estimates, errors = variances.components(), variances.standard_errors()
    return {
        component: float(np.clip(bias / abs(estimates[component]), 0, 1))
        for component, bias in _compute_biases(cells, levels[cells.used], clusters[cells.used])
        if bias > 0 and is_material(bias, errors[component])
    }


def describe_shares(shares: dict[str, float]) -> list[Remark]:
    """Return a phrase such as "much of the extrinsic noise (20%)" for each component."""
    extents = {0.5: "most", 0.15: "much", 0: "part"}
    phrases = []
    for component, share in shares.items():
        extent = next(word for least, word in extents.items() if share >= least)
        phrases.append(Remark("share-of-noise", extent=extent, component=component, share=share))
    return phrases


def _compute_biases(cells: Cells, levels: Integers, units: Integers) -> Iterator[tuple[str, float]]:
    """Yield each component with the part of it that is covariance between the levels' means.

    Only products of different units count, so that the levels' sampling error drops out.
    """
    levels = combine_codes(levels)
    units = combine_codes(levels, units)
    level_sizes = np.bincount(levels)

    def compute_between(x: Floats, y: Floats) -> float:
        all_pairs = np.bincount(levels, x) @ (np.bincount(levels, y) / level_sizes)
        own_pairs = np.bincount(units, x) @ np.bincount(units, y / level_sizes[levels])
        return float((all_pairs - own_pairs) / len(x) / cells.scale)

    first, second = cells.sample.centred()
    if cells.single:
        yield "total", compute_between(first, first)
    else:
        yield "extrinsic", compute_between(first, second)
        yield "intrinsic", compute_between(first - second, first - second) / 2
