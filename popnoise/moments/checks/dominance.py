"""Find the few cells on which an estimate hangs."""

import numpy as np
from numpy.typing import NDArray

from popnoise.cells.sample import Sample

MOST_NAMED = 10
EACH = 0.005
"""The least share of a sum of squares that a named cell carries."""
RULES = ((50, 0.4), (100, 0.2), (500, 0.02))
"""Cells whose squares are this many times the typical one, and that together carry this share."""


def dominant_cells(sample: Sample) -> NDArray[np.intp]:
    """Positions of the cells that dominate the spread along the diagonal or across it."""
    moments, n = sample.moments, sample.n
    totals = (moments.n - 1) * np.array([moments.sum, moments.difference])
    candidates: tuple[list[tuple[float, int]], ...] = [], []
    for block, u, v in sample.blocks():
        for found, values, total in zip(candidates, (u + v, u - v), totals, strict=True):
            if values @ values > EACH * total:  # rarely true of a block in a large data set
                shares = values**2 / total
                found += [(shares[i], block.start + i) for i in np.flatnonzero(shares > EACH)]

    named: dict[int, float] = {}
    for found in candidates:
        largest = sorted(found, reverse=True)[: min(MOST_NAMED, n // 20 + 1)]
        # Setting all the largest aside stops outliers from hiding one another.
        typical = (1 - sum(share for share, _ in largest)) / (n - len(largest))
        for times, together in RULES:
            far = {i: share for share, i in largest if share > times * typical}
            if sum(far.values()) > together:
                named |= far
    return np.array(list(named), np.intp)
