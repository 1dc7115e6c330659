"""Quantile normalisation (Fu and Pachter, section 6.2)."""

from dataclasses import replace

import numpy as np

from popnoise.cells.sample import Sample
from popnoise.results import Floats


def match_quantiles(sample: Sample) -> Sample:
    """Give both reporters the average of their two distributions, keeping each one's ranks.

    Tied values share the mean of the quantiles they span. So the order of the rows does not
    matter and the mean is kept.
    """
    # Absent cells are NaN, and sort last in both reporters.
    target = (np.sort(sample.first) + np.sort(sample.second)) / 2
    first, second = (_by_rank(values, target) for values in (sample.first, sample.second))
    return replace(sample, first=first, second=second)


def _by_rank(values: Floats, target: Floats) -> Floats:
    order = np.argsort(values)
    starts = np.flatnonzero(np.diff(np.take_along_axis(values, order, -1), prepend=np.nan))
    lengths = np.diff(starts, append=values.size)  # of each run of tied values
    ranked = np.repeat(np.add.reduceat(target.ravel(), starts) / lengths, lengths)
    matched = np.empty_like(values)
    np.put_along_axis(matched, order, ranked.reshape(values.shape), -1)
    return matched
