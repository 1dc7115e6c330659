"""A log-normal tail that is censored at the detector's maximum; see docs/theory/tails.md."""

import math
from typing import Any

import numpy as np

from popnoise.cells.prepared import Cells
from popnoise.results import Floats

_normal_survival = np.vectorize(lambda score: math.erfc(score / math.sqrt(2)) / 2, otypes=[float])


def compute_censored_moment(power: Any, log_sd: Any, score: Any, bound: Any) -> Floats:
    """Return E[min(x, bound)^power; x > 1] for a log-normal x with P(x > 1) = Φ(−score).

    `bound` is at least 1, and may be infinite.
    """
    shift = power * log_sd
    bound_score = score + np.log(bound) / log_sd
    probability = _compute_normal_probability(score - shift, bound_score - shift)
    below_bound = np.exp(shift**2 / 2 - shift * score) * probability
    # An infinite bound has probability 0, and its term must be 0, not NaN.
    finite_bound = np.where(np.isfinite(bound), bound, 0)
    at_bound = finite_bound**power * _normal_survival(bound_score)
    return below_bound + at_bound


def compute_saturation_brightness(cells: Cells, threshold: Floats) -> Floats:
    """Return the reporters' average at which the first of them reaches `cells.detector_max`.

    The reporters are extrapolated in their ratio among the cells whose average reaches
    `threshold`. The result is infinite if neither maximum is known.
    """
    brightness = np.full(np.shape(threshold), np.inf)
    if cells.detector_max is None:
        return brightness
    average = (cells.first + cells.second) / 2
    in_tail = average >= threshold[..., None]
    average_total = np.sum(average, axis=-1, where=in_tail)
    for values, maximum in zip((cells.first, cells.second), cells.detector_max, strict=True):
        total = np.sum(values, axis=-1, where=in_tail)
        with np.errstate(all="ignore"):
            candidate = maximum * average_total / total
        # A reporter that is not positive in the tail never reaches its maximum.
        brightness = np.where(total > 0, np.fmin(brightness, candidate), brightness)
    return brightness


def _compute_normal_probability(lower: Floats, upper: Floats) -> Floats:
    """Return P(lower < Z < upper), reflected if `upper` is negative to prevent cancellation."""
    sign = np.where(upper < 0, -1, 1)
    return sign * (_normal_survival(sign * lower) - _normal_survival(sign * upper))
