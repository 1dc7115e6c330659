"""The Fano factor of one reporter whose values count molecules."""

from typing import TYPE_CHECKING

import numpy as np

from popnoise.cells.sample import Sample
from popnoise.cells.signal_moments import Numbers, SignalMoments
from popnoise.moments.influence import errors_of, on_means
from popnoise.moments.intervals import interval
from popnoise.moments.mixture_errors import propagate_mixture_errors
from popnoise.results import Floats, Interval

if TYPE_CHECKING:
    from popnoise.moments.closed_form import NoiseEstimate


def fano_factor(estimate: "NoiseEstimate") -> Interval[float] | None:
    """Variance over mean. Its interval has the total's shape, at its own standard error."""
    cells, total = estimate.data, estimate.total
    variance, mean = cells.moments.first, cells.normalized_means[0]
    if min(total.lower, mean, cells.means[0]) <= 0:
        return None

    def influence(part: Sample, block: slice, u: Floats, v: Floats) -> list[Floats]:
        return [u * u / variance - on_means(cells, part, block, u, v)[0] / mean]

    def compute_log_fano(moments: SignalMoments) -> Numbers:
        return np.log([moments.covariance[0, 0] / moments.means[0]])

    if cells.signal is None:
        errors = errors_of(cells, influence)
    else:
        errors = propagate_mixture_errors(cells, compute_log_fano)
    ratio = errors.standard[0] / estimate.standard_error("total") * total.value
    value = total.value * cells.scale / mean**2 * cells.means[0]
    return interval(value, *value * (np.array([total.lower, total.upper]) / total.value) ** ratio)
