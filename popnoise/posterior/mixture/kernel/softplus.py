"""The sampler's coordinates for `tail_decay` and `variance_spread`, in place of their logarithms.

Where the data give only an upper bound, the log density is flat below it and falls exponentially in
the logarithm above it, so NUTS diverges.
With value = scale × softplus(coordinate), it falls as a polynomial.
"""

from typing import Any

import numpy as np

from popnoise.posterior.mixture.kernel.special import compile_function
from popnoise.results import Floats

SOFTPLUS_SCALES = {"tail_decay": 20.0, "variance_spread": 0.1}


def convert_to_logarithm(coordinate: Any, scale: float) -> Any:
    return np.log(scale * np.logaddexp(0.0, coordinate))


def convert_from_logarithm(logarithm: Floats, scale: float) -> Floats:
    softplus = np.exp(logarithm) / scale
    return softplus + np.log(-np.expm1(-softplus))


_convert_to_logarithm = compile_function(convert_to_logarithm)


@compile_function
def transform_coordinate(coordinate: float, scale: float) -> tuple[float, float, float]:
    """Return the logarithm, its derivative, and the derivative of that derivative's logarithm."""
    logarithm = _convert_to_logarithm(coordinate, scale)
    sigmoid = 1 / (1 + np.exp(-coordinate))
    slope = sigmoid * scale * np.exp(-logarithm)
    return logarithm, slope, 1 - sigmoid - slope
