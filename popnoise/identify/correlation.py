"""Global bounds on a correlation, which is neither convex nor concave in Σθ.

Divide Σθ by the second variance. The set stays convex, and the squared correlation becomes the
explained share of one predictor, which the search for the FUV bounds.
"""

import math
from functools import partial

import numpy as np

from popnoise.errors import InfeasibleError
from popnoise.identify.bounds import Bounds, End
from popnoise.identify.convex.blocks import split_space
from popnoise.identify.convex.floor import least_share
from popnoise.identify.convex.region import REACH, Region
from popnoise.identify.convex.search import Watch, greatest_share
from popnoise.identify.convex.share import Share
from popnoise.identify.convex.space import Space
from popnoise.identify.convex.tolerances import ACCURACY
from popnoise.identify.fuv import GAP, LOOSER, WHOLE
from popnoise.results import Floats

NO_CORRELATION = 1e-6  # a covariance that cannot exceed this, in the centre's SDs, is not positive
AT_INFINITY = 1e-7  # a witness with a smaller first coordinate, of 1 at the centre, is too far out
WIDE = 1e-4  # an end with a wider gap is not called attained


def correlation_bounds(
    space: Space, first: Floats, second: Floats, label: str, gap: float, watch: Watch = None
) -> Bounds:
    ends = (_end(space, first, second, sign, label, gap, watch) for sign in (-1, 1))
    return Bounds(label, *ends)


def _end(
    space: Space, first: Floats, second: Floats, sign: int, label: str, gap: float, watch: Watch
) -> End:
    """The greatest correlation if `sign` is 1, and the least if it is -1."""
    region = space.region
    pairs = (first, first), (second, second), (sign * first, second)
    *variances, link = (region.chart @ space.linear(np.outer(*pair)) for pair in pairs)
    if min(variance[0] for variance in variances) <= 0:
        raise InfeasibleError(f"A variance in {label} can only be zero, so it is undefined.")
    link = link / math.sqrt(variances[0][0] * variances[1][0])
    # The variance that varies less is the divisor.
    divisor, variance = sorted((v / v[0] for v in variances), key=lambda v: np.linalg.norm(v[1:]))
    centre = np.eye(len(link))[0]
    value, point, attained = float(link[0]), centre, True
    if np.any([divisor[1:], variance[1:], link[1:]]):
        value, point, attained = _greatest(region, divisor, variance, link, gap, watch)
    if point[0] < AT_INFINITY:
        point, attained = point + AT_INFINITY * (centre - point), False
    witness = space.witness(point / point[0] @ region.chart)
    value = float(round(value)) if abs(value - round(value)) < WHOLE else min(max(value, -1), 1)
    reached = point @ link / math.sqrt((point @ divisor) * (point @ variance))
    left = max(value - float(reached), 0.0)
    loosens = partial(_passes, first, second, sign, value + LOOSER)
    explain = tuple if value == 1 else partial(space.binding, witness, loosens)
    return End(sign * value + 0.0, witness, left, attained and left <= WIDE, explain, left <= WIDE)


def _greatest(
    region: Region, divisor: Floats, variance: Floats, link: Floats, gap: float, watch: Watch
) -> tuple[float, Floats, bool]:
    """Over the multiples of the region's points at which the divisor is 1."""
    centre, plane = np.eye(len(link))[0], split_space(divisor[:, None], 0)[1]
    blocks = [centre[:, None, None], *region.blocks]
    scaled = Region.around(blocks, centre, plane)
    best = scaled.climb(link, ACCURACY, REACH).point
    if best @ link <= NO_CORRELATION:
        share, point, attained = least_share(Share(scaled, variance, link[None]), gap)
        return -math.sqrt(share), point, attained
    # Halfway between the best point and where the covariance turns positive.
    stride = 0.5 if link[0] >= 0 else (1 - link[0] / (best @ link - link[0])) / 2
    inside = centre + stride * (best - centre)
    positive = Region.around([*blocks, link[:, None, None]], inside, plane)
    unit = inside @ variance
    found = Share(positive, variance / unit, link[None] / math.sqrt(unit))
    share, point, attained = greatest_share(found, gap, watch)
    return math.sqrt(share), point, attained


def _passes(first: Floats, second: Floats, sign: int, mark: float, wider: Space) -> bool:
    return sign * _end(wider, first, second, sign, "", GAP, None).value > mark
