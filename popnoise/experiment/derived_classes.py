"""Classes that were assigned by thresholds on the reporters, such as "low" and "high"."""

from itertools import combinations

import numpy as np

from popnoise.data.values import Integers
from popnoise.results import Floats

MAX_CLASS_COUNT, MIN_CLASS_SIZE = 12, 10
MAX_BOUNDARY_DISTANCE = 0.6
"""From a boundary to a class's 20% quantile, in its interquartile ranges. That is 0.3 for half of a
normal distribution, and over 1 for a whole one."""


@np.errstate(all="ignore")  # a ratio may be undefined
def is_derived_from_signals(codes: Integers, signals: Floats) -> bool:
    """Return whether thresholds separate all classes in `codes`, and one cuts a population.

    Conditions overlap or have a gap between them, as each has tails of its own.
    """
    features = list(signals)
    if len(signals) == 2:
        first, second = signals
        features += [first + second, first - second, first * second, first / second]
    is_complete = np.isfinite(signals).all(axis=0)
    codes, values = codes[is_complete], np.array(features)[:, is_complete]
    levels = np.unique(codes)
    if len(levels) > MAX_CLASS_COUNT:
        return False
    has_cut = False
    for one, other in combinations((values[:, codes == level] for level in levels), 2):
        separated = [
            (lower, upper)
            for lower, upper in (*zip(one, other, strict=True), *zip(other, one, strict=True))
            if lower.max() < upper.min()
        ]
        if not separated:
            return False
        has_cut |= any(_is_population_cut(lower, upper) for lower, upper in separated)
    return has_cut


def _is_population_cut(lower: Floats, upper: Floats) -> bool:
    """Return whether either class is still dense where the other one begins."""
    if lower.min() > 0:  # on the log scale, a skewed condition has tails on both sides
        lower, upper = np.log(lower), np.log(upper)
    return _is_dense_at(lower.max(), upper) or _is_dense_at(-upper.min(), -lower)


def _is_dense_at(boundary: float, values: Floats) -> bool:
    near, first_quartile, third_quartile = np.quantile(values, [0.2, 0.25, 0.75])
    max_distance = MAX_BOUNDARY_DISTANCE * (third_quartile - first_quartile)
    return len(values) >= MIN_CLASS_SIZE and bool(near - boundary < max_distance)
