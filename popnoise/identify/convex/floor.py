"""The least explained share |b|²/s, which is a convex problem. See docs/theory/fuv-search.md."""

import numpy as np

from popnoise.identify.convex.blocks import combine
from popnoise.identify.convex.region import REACH, Region
from popnoise.identify.convex.share import Share
from popnoise.identify.convex.tolerances import FUV_REACH
from popnoise.results import Floats

SMALL_VARIANCE = 1e-4  # below this s, of 1 at the centre, a witness may be on its way to s = 0
INWARD = 1e-2  # a point this share of the way to the centre has an s well clear of zero


def least_share(share: Share, gap: float) -> tuple[float, Floats, bool]:
    """A proven floor under |b|²/s, a point near it, and whether the floor is attained."""
    region, count = share.region, len(share.links)
    if count == 1 and (point := _uncorrelated(share, gap)) is not None:
        return 0, point, True
    # One more coordinate, t, with [[t I, b], [bᵀ, s]] ⪰ 0, that is t ≥ |b|²/s.
    size = region.dimension + 2
    arrow = np.zeros((size, count + 1, count + 1))
    arrow[-1, :count, :count] = np.eye(count)
    arrow[:-1, count, count] = region.chart @ share.variance
    arrow[:-1, count, :count] = arrow[:-1, :count, count] = region.chart @ share.links.T
    blocks = [*(combine(np.eye(size, size - 1), block) for block in region.blocks), arrow]
    axes = np.eye(size)
    epigraph = Region.around(blocks, axes[0] + 2 * axes[-1], axes[1:])
    best = epigraph.supremum(-axes[-1], gap / 100)
    floor, attained = max(-best.ceiling, 0), best.attained
    if not attained:
        best = epigraph.climb(-axes[-1], gap / 100, FUV_REACH, enough=-floor - gap)
        attained = best.attained and best.point[-1] < floor + gap / 200
    if floor > gap and np.isinf(share.greatest_variance):
        floor, attained = 0, False  # b stays as it is while s grows without limit.
    # A step towards the centre keeps the witness's variance clear of zero.
    point = best.point[:-1] @ region.chart
    if point @ share.variance < SMALL_VARIANCE and (not attained or share.can_vanish):
        point, attained = point + gap / 5 * (region.chart[0] - point), False
    return floor, point, attained


def _uncorrelated(share: Share, gap: float) -> Floats | None:
    """A point where the one predictor has b = 0, if a plain solve finds b of the other sign."""
    centre, (link,) = share.region.chart[0], share.links
    if not (here := centre @ link):
        return centre
    far = share.region.climb(-np.sign(here) * link, gap, REACH).point
    there = far @ link
    if there / here > -INWARD:
        return None
    return (there * centre - here * far) / (there - here)
