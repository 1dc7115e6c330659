"""What is identifiable must not hang on how a number in L was rounded when it was typed."""

import functools
from decimal import Decimal
from fractions import Fraction

import numpy as np

from popnoise.errors import ModelError
from popnoise.results import Floats

NEGLIGIBLE = 1e-11  # in a balanced matrix, anything smaller is the computer's own rounding
FINE = 2e-5  # the most doubt that counts against the rank of L without one column
ROUNDED = 3  # a number with this many decimals and digits was rounded; a shorter one may be exact
LARGEST_SINGLE = 1e38  # a larger number would overflow in single precision


def balancing(matrix: Floats) -> tuple[Floats, Floats]:
    """Factors for the rows and the columns that make them alike in size."""
    rows, columns = np.ones((len(matrix), 1)), np.ones(matrix.shape[1])
    for _ in range(20):
        for scales, axis in ((rows[:, 0], 1), (columns, 0)):
            largest = np.abs(matrix * rows * columns).max(axis=axis)
            scales /= np.where(largest > 0, largest, 1)
    return rows, columns


def as_meant(L: Floats) -> tuple[Floats, str | None]:
    """L, with fractions in place of their rounded forms where that matters, and a note of it."""
    meant, note = _as_meant(L.tobytes(), len(L))
    return meant.copy(), note


@functools.lru_cache(maxsize=8)  # every draw of Σy comes with the same L
def _as_meant(data: bytes, count: int) -> tuple[Floats, str | None]:
    L = np.frombuffer(data).reshape(count, -1)
    values, where = np.unique(L, return_inverse=True)
    fractions, doubts = zip(*map(_reading, values.tolist()), strict=True)
    snapped, doubt = np.array(fractions, float)[where], np.array(doubts)[where]
    if (snapped == L).all() and not (doubt > NEGLIGIBLE * abs(L)).any():
        return L, None
    rows, columns = balancing(L)
    units = rows * columns
    ranks, fragile = _ranks(L * units, doubt * units)
    if (_ranks(snapped * units, 0 * doubt)[0] < ranks).any():
        pairs = [
            f"{x:.12g} as {f}" for x, f in zip(values, fractions, strict=True) if x != float(f)
        ]
        return snapped, (
            f"L was read with {', '.join(pairs[:6])}, because rounding would have changed what is "
            "identifiable."
        )
    if fragile:
        raise ModelError(
            "What is identifiable hangs on the rounding of the numbers in L: within their last "
            "digit, its rank or a parameter's status changes. If a row is a combination of "
            "others, drop that output or give 15 digits. If the numbers are exact, rescale the "
            "outputs to make them whole."
        )
    return L, None


def _reading(value: float) -> tuple[Fraction | float, float]:
    """The number that a typed one may stand for, and how far rounding may have moved it."""
    single = np.float32(value if abs(value) < LARGEST_SINGLE else 0)
    shown = Decimal(str(single if float(single) == value else value)).normalize()
    digits, exponent = len(shown.as_tuple().digits), int(shown.as_tuple().exponent)
    if exponent >= 0:
        return value, 0.0
    last, zeros = 10.0**exponent, 10 ** max(-exponent - digits, 0)
    fraction = (Fraction(shown) * zeros).limit_denominator(min(3 ** (digits - 1), 1000))
    meant = fraction / zeros
    recurs = 10**10 % fraction.denominator != 0 and abs(meant - value) < last
    doubt = last / 2 if min(digits, -exponent) >= ROUNDED else 0.0
    return meant if recurs else float(shown), max(doubt, 2 * abs(float(shown) - value))


def _ranks(matrix: Floats, doubt: Floats) -> tuple[Floats, bool]:
    """The rank of L and of L without each column, and whether the doubt could lower any.

    A parameter is identifiable if the rank falls without its column.
    """
    ranks, fragile = [], False
    for kept in (np.ones(matrix.shape[1]), *(1 - np.eye(matrix.shape[1]))):
        left, values, right = np.linalg.svd(matrix * kept, full_matrices=False)
        reach = ((abs(left.T) @ (doubt * kept)) * abs(right)).sum(axis=1)
        ranks.append(np.count_nonzero(values > NEGLIGIBLE))
        # Among so many smaller matrices, one is often within coarse rounding by chance.
        close = values <= (reach if kept.all() else np.minimum(reach, FINE))
        fragile |= bool(((values > NEGLIGIBLE) & close).any())
    return np.array(ranks), fragile
