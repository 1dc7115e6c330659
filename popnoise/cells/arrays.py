"""Turn what users pass into float arrays, and refuse what is not a measurement."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from popnoise.errors import DataError, OptionError, printable
from popnoise.results import Floats

type RowNames = NDArray[Any]
type Unusable = Mapping[tuple[int, ...], str]
"""Why data sets cannot be used, by their place along the leading axes."""

MIN_CELLS = 4


class DataSetsError(DataError):
    """Some of `count` data sets cannot be used."""

    def __init__(self, reasons: Unusable, count: int) -> None:
        super().__init__(reasons, count)
        self.reasons, self.count = reasons, count

    def __str__(self) -> str:
        index, reason = next(iter(self.reasons.items()))
        return printable(f"Data set {list(index)}: {reason}")


def measurements(
    values: ArrayLike, name: str, rows: RowNames | None = None, in_sets: bool = False
) -> Floats:
    """`values` as float64, with NaN for each missing value.

    With `in_sets`, the caller refuses infinite values along leading axes, one data set at a time.
    """
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"The rows of {name} differ in length. Pad them with NaN.") from None
    if array.ndim == 0 or array.dtype.kind in "cmMV":
        found = type(values).__name__ if array.ndim == 0 else array.dtype
        raise DataError(f"{name} must be an array of real numbers, one per cell, not {found}.")
    if 0 in array.shape[:-1]:
        raise DataError(f"{name} has shape {array.shape}, which holds no data set.")
    if array.shape[1:] == (1,):  # a table of one column
        array = array[:, 0]
    if rows is not None and rows.shape != array.shape[-1:]:
        raise DataError(
            f"Unequal lengths: {name} has {array.shape[-1]:,} values for {rows.size:,} rows."
        )
    if array.dtype.kind not in "biuf":
        array = _from_objects(array.astype(object), name, rows)
    array = array.astype(np.float64, copy=False)
    if not (in_sets and array.ndim > 1) and (infinite := np.isinf(array)).any():
        raise DataError(
            f"{name} is infinite in {_place(np.argwhere(infinite)[0], rows)} "
            f"({infinite.sum():,} in all). Remove such cells or mark them as missing."
        )
    return array


def _from_objects(array: RowNames, name: str, rows: RowNames | None) -> Floats:
    import pandas as pd

    numbers = np.full(array.shape, np.nan)
    for index in map(tuple, np.argwhere(~pd.isna(array))):
        try:
            numbers[index] = float(array[index])
        except TypeError, ValueError, OverflowError:
            raise DataError(
                f"{name} holds {array[index]!r} in {_place(index, rows)}, where a number is "
                "expected. Correct it or mark it as missing."
            ) from None
    return numbers


def _place(index: Any, rows: RowNames | None) -> str:
    *leading, position = map(int, index)
    row = position if rows is None else rows[position]
    return f"row {row}" + (f" of data set {leading}" if leading else "")


def cluster_codes(cluster: ArrayLike) -> NDArray[np.intp]:
    """A whole number for each distinct label, and -1 for a missing one."""
    import pandas as pd

    if np.ndim(cluster) != 1:
        raise DataError(f"cluster must hold one label per cell, not shape {np.shape(cluster)}.")
    plain = isinstance(cluster, list | tuple)  # NumPy would turn ["a", nan] into two texts
    labels = np.asarray(cluster, object if plain else None)
    return pd.factorize(labels.astype(labels.dtype.newbyteorder("="), copy=False))[0]


def refuse(faulty: ArrayLike, message: str, *values: ArrayLike, **names: object) -> None:
    """Raise for any faulty data sets, each with its own `values` formatted into `message`."""
    if np.any(faulty):
        spread = [np.broadcast_to(value, np.shape(faulty)) for value in values]
        reasons = {
            index: message.format(*(each[index] for each in spread), **names)
            for index in map(tuple, np.argwhere(faulty).tolist())
        }
        raise DataSetsError(reasons, np.size(faulty)) if np.ndim(faulty) else DataError(reasons[()])


def with_stand_ins(values: Floats, unusable: Unusable) -> Floats:
    """A usable data set takes the place of each unusable one, so the arithmetic goes through."""
    if not unusable or values.ndim == 1:
        return values
    first = next(index for index in np.ndindex(values.shape[:-1]) if index not in unusable)
    values = values.copy()
    values[*np.transpose(list(unusable))] = values[first]
    return values


def require_positive(or_zero: bool = False, /, **values: float) -> None:
    wanted = "positive or zero" if or_zero else "positive"
    for name, value in values.items():
        if not (0 < value < np.inf or (or_zero and value == 0)):
            raise OptionError(f"{name} must be {wanted}, not {value}.")
