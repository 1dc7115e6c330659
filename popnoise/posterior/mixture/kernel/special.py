"""Special functions without branches or library calls, so that loops over them are vectorised."""

from typing import Any

import numpy as np
from numba import njit

EXPONENT_LIMIT = 60.0
FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
"""Not "nnan" or "ninf": infinities and NaNs must survive, since they mark a divergence."""
compile_function = njit(fastmath=FAST_MATH, error_model="numpy")
compile_inline = njit(fastmath=FAST_MATH, error_model="numpy", forceinline=True)

MANTISSA_BIT_COUNT = np.uint64(52)
ROOT_HALF_BITS = np.float64(0.5**0.5).view(np.uint64)
LOG_TWO = np.log(2)


@compile_function
def sum_values(values: Any) -> float:
    total = 0.0
    for index in range(len(values)):
        total += values[index]
    return total


@compile_function
def exponentiate(values: Any) -> None:
    """Replace `values` by exp(values), by a Taylor series and repeated squaring."""
    for index in range(len(values)):
        x = min(max(values[index], -EXPONENT_LIMIT), EXPONENT_LIMIT) / 256
        result = 1 + x / 9
        for order in (8, 7, 6, 5, 4, 3, 2, 1):
            result = 1 + result * x * (1 / order)
        for _ in range(8):
            result *= result
        values[index] = result


@compile_inline
def compute_log1p(x: float) -> float:
    """Return log(1 + x) for x ≥ 0, from the binary exponent and the series of artanh."""
    bits = np.float64(1 + x).view(np.uint64)
    exponent = (bits - ROOT_HALF_BITS) >> MANTISSA_BIT_COUNT
    mantissa = np.uint64(bits - (exponent << MANTISSA_BIT_COUNT)).view(np.float64)
    fraction = x if exponent == 0 else mantissa - 1
    ratio = fraction / (2 + fraction)
    square = ratio * ratio
    series = 1 / 13 + square * (1 / 15 + square * (1 / 17))
    series = 1 / 7 + square * (1 / 9 + square * (1 / 11 + square * series))
    series = 1 + square * (1 / 3 + square * (1 / 5 + square * series))
    return LOG_TWO * np.int32(exponent) + 2 * ratio * series


@compile_inline
def _compute_stirling_terms(x: float) -> tuple[float, float, float]:
    """Return the parts of log Γ(x) that a shift by 6 and Stirling's series add.

    They are x(x + 1)…(x + 5), the series' sum, and the derivative of that sum less the product's
    logarithm and less log(x + 6) / 2.
    """
    pair = x * (x + 5)
    product = pair * (pair + 4) * (pair + 6)
    product_slope = (2 * x + 5) * (24 + pair * (20 + 3 * pair))
    inverse = 1 / (x + 6)
    square = inverse * inverse
    series = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square * (1 / 1680))))
    series_slope = -square * (1 / 12 - square * (1 / 120 - square * (1 / 252 - square * (1 / 240))))
    return product, series, series_slope - inverse / 2 - product_slope / product


@compile_inline
def compute_log_rising_factorial(base: float, count: float) -> tuple[float, float]:
    """Return log Γ(base + count) − log Γ(base), and its derivative in `base`."""
    lower_product, lower_series, lower_slope = _compute_stirling_terms(base)
    upper_product, upper_series, upper_slope = _compute_stirling_terms(base + count)
    log_ratio = compute_log1p(count / (base + 6))
    value = (base + 5.5) * log_ratio + count * (compute_log1p(base + count + 5) - 1)
    value += upper_series - lower_series - compute_log1p(upper_product / lower_product - 1)
    return value, log_ratio + upper_slope - lower_slope
