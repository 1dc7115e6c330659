"""Debris inside a density gate: its scatter overlaps that of the cells, but it is far dimmer.

Cells that express nothing are dim too. They have nearly the scatter of the other cells, and debris
does not.
"""

from collections.abc import Collection

import numpy as np

from popnoise.bias import require_accepted
from popnoise.data.density import MIN_PARTICLE_RATIO, GateResult, describe_ambiguous_gate
from popnoise.remarks import Remark
from popnoise.results import Floats, Mask
from popnoise.sensitivity import is_exclusion_material
from popnoise.spelling import option

DEBRIS_REASON = "debris inside the density gate"
"""The key under which `left_out` counts these events."""
MIN_DIMNESS_IN_SDS = 4
MIN_EXCESS_Z_SCORE = 4
MIN_REFUSAL_Z_SCORE = 10
"""A tail of small, dim cells can give a modest excess of dim events outside the gate."""
MAX_BRIGHTNESS_RATIO = 0.3
"""Of debris to cells. Single cells have half the brightness of doublets."""
MIN_SEPARATION = 0.85
"""The probability that a cell has more forward scatter than a particle of small debris."""
MIN_GAP_WIDTH, MIN_GAP_CONTRAST = 1.25, 8
"""A band above the dim events, this factor or one log-SD wide, has that many times fewer events."""
MIN_DIM_COUNT = 8
MIN_EVENT_COUNT = 50


def find_debris(
    result: GateResult, scatter: Floats, signals: Floats, accept: Collection[str]
) -> tuple[Mask, list[Remark]]:
    """Return which of the gate's events are debris, and any warning.

    Raises:
        BiasError: Most of them are, so that they might be the cells, or they cannot be separated.
    """
    brightness, forward_scatter = signals.sum(axis=0), scatter[0]
    is_kept = result.is_kept & np.isfinite(brightness)
    if result.gate is None or result.is_adjacent is None or is_kept.sum() < MIN_EVENT_COUNT:
        return np.zeros(len(is_kept), bool), []
    is_adjacent = result.is_adjacent & np.isfinite(brightness)
    is_nearby = is_kept | is_adjacent
    is_small = _find_small_debris(brightness, scatter, is_nearby)
    if 2 * np.count_nonzero(is_small & is_kept) > is_kept.sum():
        classes = is_small & is_nearby, ~is_small & is_nearby
        small, large = (float(np.median(forward_scatter[members])) for members in classes)
        shares = [float(members.mean()) for members in classes]
        limit = np.sqrt(abs(small * large))
        remark = describe_ambiguous_gate(result.gate.names[0], [small, large], shares, limit)
        return np.zeros(len(is_kept), bool), [require_accepted(remark, accept)]
    is_measured = np.isfinite(brightness)
    is_dim = _find_dim_events(brightness, is_kept, is_measured)
    is_diffuse = _find_diffuse_debris(is_dim, is_measured, scatter, is_kept, is_adjacent, result)
    is_debris = (is_small | is_diffuse) & is_kept
    if not is_debris.any():
        if is_dim.any():  # a gap separates them, so they were judged above
            return is_debris, []
        return is_debris, _check_overlapping_debris(signals, scatter, is_kept, accept)
    action = Remark("code-rows-dropped", override=option("--accept debris-in-gate"))
    count = int(is_debris.sum())
    if "debris-in-gate" in accept:
        action, is_debris = Remark("code-rows-kept"), np.zeros_like(is_debris)
    return is_debris, [Remark("debris-in-gate", count=count, action=action)]


def _check_overlapping_debris(
    signals: Floats, scatter: Floats, is_kept: Mask, accept: Collection[str]
) -> list[Remark]:
    """Return a warning if dim events in the gate matter and resemble debris, but leave no gap.

    Without a gap they may be a tail of small, dim cells, and no threshold would remove them all.

    Raises:
        BiasError: Their excess outside the gate is too large for such a tail.
    """
    brightness = signals.sum(axis=0)
    is_measured = np.isfinite(brightness)
    median, upper = np.quantile(brightness[is_kept], [0.5, 0.8413])
    if median <= 0:
        return []
    is_dim = brightness < _compute_dim_limit(median, upper)
    count = int(np.count_nonzero(is_dim & is_kept))
    is_outside = is_measured & ~is_kept
    if count < MIN_DIM_COUNT or not is_outside.any():
        return []
    excess, error = _count_excess(is_dim, is_kept, is_outside)
    if excess <= MIN_EXCESS_Z_SCORE * error or not _has_distinct_scatter(scatter, is_dim):
        return []
    if not is_exclusion_material(list(signals[:, is_kept]), is_dim[is_kept]):
        return []
    remark = Remark("debris-unresolved", count=count)
    if excess > MIN_REFUSAL_Z_SCORE * error:
        require_accepted(remark, accept)
    return [remark]


def _compute_dim_limit(median: float, upper: float) -> float:
    """Return the brightness below which an event is dim. `upper` is one SD above `median`."""
    return median * np.minimum((median / upper) ** MIN_DIMNESS_IN_SDS, MAX_BRIGHTNESS_RATIO)


def _count_excess(is_dim: Mask, is_kept: Mask, is_outside: Mask) -> tuple[float, float]:
    """Return the dim events in `is_outside` beyond the gate's share, and the standard error."""
    size_ratio = is_outside.sum() / is_kept.sum()
    dim_kept = np.count_nonzero(is_dim & is_kept)
    dim_count = np.count_nonzero(is_dim & is_outside)
    return dim_count - dim_kept * size_ratio, np.sqrt(dim_count + dim_kept * size_ratio**2)


def _find_dim_events(brightness: Floats, is_reference: Mask, is_nearby: Mask) -> Mask:
    """Return the events far below the reference cells, if a gap separates the nearby ones.

    The cells' log-SD comes from their upper half, which debris does not reach.
    """
    median, upper = np.quantile(brightness[is_reference], [0.5, 0.8413])
    if median <= 0:
        return np.zeros_like(is_nearby)
    limit = _compute_dim_limit(median, upper)
    is_dim = brightness < limit
    gap_top = median * (median / upper) ** (MIN_DIMNESS_IN_SDS - 1)
    gap_top = min(gap_top, median * MIN_GAP_WIDTH * MAX_BRIGHTNESS_RATIO)
    gap_top = max(gap_top, MIN_GAP_WIDTH * limit)
    gap_count = np.count_nonzero(is_nearby & ~is_dim & (brightness < gap_top))
    dim_count = np.count_nonzero(is_nearby & is_dim)
    has_gap = dim_count >= MIN_DIM_COUNT and dim_count >= MIN_GAP_CONTRAST * gap_count
    return is_dim & has_gap


def _find_diffuse_debris(
    is_dim: Mask,
    is_measured: Mask,
    scatter: Floats,
    is_kept: Mask,
    is_adjacent: Mask,
    result: GateResult,
) -> Mask:
    """Return the dim events, if they abound outside the gate and explain those inside it."""
    dim_kept = np.count_nonzero(is_dim & is_kept)
    excess, error = _count_excess(is_dim, is_kept, is_measured & ~is_kept)
    if excess <= MIN_EXCESS_Z_SCORE * error or not _has_distinct_scatter(scatter, is_dim):
        return np.zeros_like(is_dim)
    # Silent cells would be as common in the gate's denser half as in its other half.
    dim_core = np.count_nonzero(is_dim & is_kept & result.is_core)
    if dim_kept - 2 * dim_core > max(dim_kept / 2, MIN_EXCESS_Z_SCORE * np.sqrt(dim_kept)):
        return is_dim
    # With d particles of debris in the gate, the adjacent bins have d × adjacent_area.
    excess, _ = _count_excess(is_dim, is_kept, is_adjacent)
    debris_count = max(excess, 0) / max(result.adjacent_area - is_adjacent.sum() / is_kept.sum(), 1)
    return is_dim & (dim_kept <= 2 * debris_count + 4 * np.sqrt(debris_count + 1))


def _find_small_debris(brightness: Floats, scatter: Floats, is_nearby: Mask) -> Mask:
    """Return the dim events, if they are those with the least forward scatter."""
    forward_scatter = scatter[0]
    is_large = is_nearby & (forward_scatter >= np.quantile(forward_scatter[is_nearby], 0.75))
    is_dim = _find_dim_events(brightness, is_large, is_nearby)
    if not is_dim.any():
        return is_dim
    dim, bright = forward_scatter[is_nearby & is_dim], forward_scatter[is_nearby & ~is_dim]
    separation = np.searchsorted(np.sort(dim), bright).mean() / len(dim)
    return is_dim & (separation >= MIN_SEPARATION and _has_distinct_scatter(scatter, is_dim))


def _has_distinct_scatter(scatter: Floats, is_dim: Mask) -> bool:
    """Return whether the dim events' scatter is that of another particle, in its level or spread.

    Cells that express little are often somewhat smaller. All events count, not only the gate's.
    """
    is_valid = np.isfinite(scatter).all(axis=0)
    logs = np.log(np.maximum(scatter, np.finfo(float).tiny, dtype=float))
    dim, bright = logs[:, is_valid & is_dim], logs[:, is_valid & ~is_dim]
    shifts = abs(np.median(dim, axis=1) - np.median(bright, axis=1))
    dim_spreads, bright_spreads = (
        np.ptp(np.quantile(values, [0.1, 0.9], axis=1), axis=0) for values in (dim, bright)
    )
    is_shifted = shifts >= np.log(MIN_PARTICLE_RATIO)
    return bool(np.any(is_shifted | (dim_spreads >= MIN_PARTICLE_RATIO * bright_spreads)))
