"""The largest value that a detector can record: the option `detector_max`, and what it bounds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from popnoise.errors import OptionError
from popnoise.results import Floats, Mask
from popnoise.spelling import option_name

type DetectorMax = float | Sequence[float] | None

MAXIMUM_TOLERANCE = 1e-7
"""The relative difference within which a value equals a maximum, for single-precision files."""


@dataclass(frozen=True, eq=False)
class DetectorLimits:
    """The limits of a pair of reporters, before any blank, size correction or normalisation."""

    maxima: tuple[float, float] = (math.inf, math.inf)
    """Infinite where unknown."""
    censored: Mask | None = None
    """Which values are lower bounds, with shape (2, input rows). None if none is."""


def parse_detector_max(detector_max: Any) -> float | tuple[float, ...] | None:
    """Return the option as one positive float, or a tuple with one for each reporter."""
    if detector_max is None:
        return None
    error = OptionError(
        f"{option_name('--detector-max')} must be a positive number, or one for each reporter; "
        f"got {detector_max!r}."
    )
    try:
        values = np.asarray(detector_max)
    except ValueError:  # a ragged sequence
        raise error from None
    is_numeric = values.dtype.kind in "iuf" and values.ndim <= 1 and values.size > 0
    if not is_numeric or not (values > 0).all():
        raise error
    if values.ndim == 0:
        return float(values)
    return tuple(map(float, values))


def expand_detector_max(
    detector_max: DetectorMax, reporter_count: int, signal_count: int
) -> list[float]:
    """Return a maximum for each of `signal_count` signals: the reporters, then any third one."""
    if detector_max is None:
        return [math.inf] * signal_count
    if not isinstance(detector_max, Sequence):
        return [detector_max] * signal_count
    if len(detector_max) not in (reporter_count, signal_count):
        raise OptionError(
            f"{option_name('--detector-max')} has {len(detector_max)} values for {signal_count} "
            "reporters. Give one number, or one for each reporter."
        )
    return [*detector_max, math.inf][:signal_count]


def exceeds_maximum(values: Floats, maximum: float) -> bool:
    """Return whether any of `values` is above `maximum` by more than rounding error."""
    return maximum < math.inf and bool((values > maximum * (1 + MAXIMUM_TOLERANCE)).any())


def validate_detector_max(values: Floats, maximum: float, name: str) -> None:
    """Raise an `OptionError` if the column `name` has `values` above the user's `maximum`."""
    if exceeds_maximum(values, maximum):
        raise OptionError(
            f"{option_name('--detector-max')} is {maximum:.10g}, but {name} has values up to "
            f"{np.nanmax(values):.10g}. Give the instrument's maximum in the units of that column."
        )
