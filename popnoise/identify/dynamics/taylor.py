"""Taylor series in time, with the gradient of each coefficient, in `decimal` arithmetic.

A coefficient is a row of Decimals: its value, and then its derivative by each unknown.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from popnoise.formulas import Formula, Operations

type Decimals = NDArray[np.object_]

LOGARITHM_BASES = {math.log(base): base for base in (2, 10)}  # the divisors in log2 and log10


class SingularSeriesError(ArithmeticError):
    """A divisor, or the argument of a logarithm or non-integer power, starts at zero."""


@dataclass(eq=False)
class Series:
    """The coefficients computed so far, by order. A constant only ever has the first."""

    coefficients: Decimals
    is_constant: bool

    def get_coefficient(self, order: int) -> Decimals:
        if order < len(self.coefficients):
            return self.coefficients[order]
        return 0 * self.coefficients[0]

    def append(self, coefficient: Decimals) -> None:
        self.coefficients = np.vstack([self.coefficients, coefficient])


class Tape:
    """Records the operations of formulas, so that all their series can gain one order at a time.

    Args:
        unknown_count: The length of each gradient.
        tolerance: Smaller values are rounding error.
    """

    def __init__(self, unknown_count: int, tolerance: Decimal) -> None:
        self.unknown_count, self.tolerance = unknown_count, tolerance
        self._steps: list[tuple[Series, Callable[[Decimals, int], Decimals]]] = []
        # With the cache, a subexpression that recurs is expanded once.
        self._record = cache(self._record_operation)
        self._operations: Operations = {
            "number": cache(lambda value: self.create_series(_convert_literal(value))),
            "+": partial(self._record, partial(_combine, np.add, tolerance)),
            "-": partial(self._record, partial(_combine, np.subtract, tolerance)),
            "*": partial(self._record, _multiply),
            "/": self._record_quotient,
            "^": self._record_power,
            "exp": partial(self._record, _exponentiate),
            "log": self._record_logarithm,
        }

    def create_series(self, value: Decimal, index: int | None = None) -> Series:
        """Return a constant, which is the unknown `index` if that is given."""
        coefficients = np.full((1, 1 + self.unknown_count), Decimal(0))
        coefficients[0, 0] = value
        if index is not None:
            coefficients[0, 1 + index] = Decimal(1)
        return Series(coefficients, is_constant=True)

    def record_formula(self, formula: Formula, values: Mapping[str, Series]) -> Series:
        return formula.compute(values, self._operations)

    def extend(self, order: int) -> None:
        """Compute coefficient `order` of every result. The operands must already have theirs."""
        for result, compute_coefficient in self._steps:
            result.append(compute_coefficient(result.coefficients, order))

    def get_largest_magnitude(self, order: int) -> Decimal:
        """Return the size of the terms at `order`, which sets the size of their rounding error."""
        magnitudes = [abs(result.coefficients[order]).max() for result, _ in self._steps]
        return max(magnitudes, default=Decimal(0))

    def _record_operation(self, operation: Callable[..., Decimals], *operands: Series) -> Series:
        compute_coefficient = partial(operation, *operands)
        first = compute_coefficient(operands[0].coefficients[:0], 0)
        result = Series(first[None], all(operand.is_constant for operand in operands))
        if not result.is_constant:
            self._steps.append((result, compute_coefficient))
        return result

    def _require_nonzero(self, series: Series) -> None:
        if abs(series.coefficients[0, 0]) < self.tolerance:
            raise SingularSeriesError

    def _record_quotient(self, numerator: Series, denominator: Series) -> Series:
        self._require_nonzero(denominator)
        return self._record(_divide, numerator, denominator)

    def _record_logarithm(self, argument: Series) -> Series:
        self._require_nonzero(argument)
        return self._record(_take_logarithm, argument)

    def _record_power(self, base: Series, exponent: Series) -> Series:
        value, *gradient = exponent.coefficients[0]
        if exponent.is_constant and not any(gradient) and value == int(value):
            return self._record_integer_power(base, int(value))
        if base.is_constant and not base.coefficients.any():  # such as a dose of 0
            return base
        product = self._record(_multiply, exponent, self._record_logarithm(base))
        return self._record(_exponentiate, product)

    def _record_integer_power(self, base: Series, exponent: int) -> Series:
        one = self.create_series(Decimal(1))
        if exponent < 0:
            return self._record_quotient(one, self._record_integer_power(base, -exponent))
        result = one
        for bit in f"{exponent:b}":
            result = self._record(_multiply, result, result)
            if bit == "1":
                result = self._record(_multiply, result, base)
        return result


def _convert_literal(value: float) -> Decimal:
    """A rounded log(10) would break the symmetry between `log10(x) + p` and `10^p*x`."""
    if value in LOGARITHM_BASES:
        return Decimal(LOGARITHM_BASES[value]).ln()
    return Decimal(repr(float(value)))


# Each recurrence takes its operands, the result's lower coefficients, and the order to compute.


def _combine(
    operation: np.ufunc, tolerance: Decimal, first: Series, second: Series, _: Decimals, order: int
) -> Decimals:
    """Add or subtract. What cancels becomes exactly zero, or a steady state would drift."""
    left = first.get_coefficient(order)
    result = operation(left, second.get_coefficient(order))
    result[abs(result) < tolerance * abs(left).max()] = Decimal(0)
    return result


def _multiply(first: Series, second: Series, _: Decimals, order: int) -> Decimals:
    return _convolve(first.coefficients, second.coefficients, order)


def _divide(numerator: Series, denominator: Series, lower: Decimals, order: int) -> Decimals:
    """From numerator = denominator × result."""
    known_terms = _convolve(denominator.coefficients, lower, order)
    return _divide_rows(numerator.get_coefficient(order) - known_terms, denominator.coefficients[0])


def _exponentiate(argument: Series, lower: Decimals, order: int) -> Decimals:
    """From result′ = argument′ × result."""
    if order:
        return _convolve(_weight_by_order(argument.coefficients), lower, order) / order
    value, *gradient = argument.coefficients[0]
    return value.exp() * np.array([Decimal(1), *gradient])


def _take_logarithm(argument: Series, lower: Decimals, order: int) -> Decimals:
    """From argument′ = argument × result′. This is log |argument|, which has the same rank."""
    first = argument.coefficients[0]
    if not order:
        return np.array([abs(first[0]).ln(), *(first[1:] / first[0])])
    known_terms = _convolve(_weight_by_order(lower), argument.coefficients, order) / order
    return _divide_rows(argument.coefficients[order] - known_terms, first)


def _weight_by_order(coefficients: Decimals) -> Decimals:
    return coefficients * np.arange(len(coefficients), dtype=object)[:, None]


def _convolve(first: Decimals, second: Decimals, order: int) -> Decimals:
    """Return the sum of first[i] × second[order − i], over the coefficients that exist."""
    indices = np.arange(max(0, order - len(second) + 1), min(order + 1, len(first)))
    if not len(indices):
        return np.full(first.shape[1], Decimal(0))
    left, right = first[indices], second[order - indices]
    total = left[:, 0] @ right
    total[1:] += right[:, 0] @ left[:, 1:]
    return total


def _divide_rows(numerator: Decimals, denominator: Decimals) -> Decimals:
    quotient = numerator / denominator[0]
    quotient[1:] -= quotient[0] / denominator[0] * denominator[1:]
    return quotient
