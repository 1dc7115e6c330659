"""Whether a range on a reporter cuts through the population, or lies in a gap beside it."""

import numpy as np

from popnoise.data.gates import Gate
from popnoise.results import Floats, Mask
from popnoise.sensitivity import is_exclusion_material

BAND_WIDTH_IN_SDS = 0.5
MIN_KEPT_CELL_COUNT = 10


def is_truncation_material(gate: Gate, gated: Floats, is_kept: Mask, signals: Floats) -> bool:
    """Return whether the cells that `gate` cuts off the kept population change its noise.

    Beyond each limit, the population is taken to continue within a narrow band, with at most as
    many cells as the band inside the limit has. A limit in a gap therefore cuts off none.

    Args:
        gate: The gate, whose column has the values `gated`.
        gated: A value for each cell that passes the other gates.
        is_kept: Which of those pass `gate`.
        signals: Their reporters, with a row for each.
    """
    if np.count_nonzero(is_kept) < MIN_KEPT_CELL_COUNT:
        return False
    is_cut_off = np.zeros(len(gated), bool)
    for limit in filter(np.isfinite, np.ravel(gate.ranges)):
        with np.errstate(all="ignore"):
            distances = gated - limit
            if limit > 0 and gated[is_kept].min() > 0:  # expression varies by factors
                distances = np.log(gated / limit)
            in_band = abs(distances) < BAND_WIDTH_IN_SDS * distances[is_kept].std()
        outside = np.flatnonzero(in_band & ~is_kept)
        nearest_first = outside[np.argsort(abs(distances[outside]))]
        is_cut_off[nearest_first[: np.count_nonzero(in_band & is_kept)]] = True
    in_population = is_kept | is_cut_off
    if not is_cut_off.any():
        return False
    return is_exclusion_material(list(signals[:, in_population]), is_cut_off[in_population])
