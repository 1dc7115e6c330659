"""Which values belong to the same cell: those with the same label, or else the same position."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from popnoise.errors import DataError
from popnoise.labelled import BY_POSITION, Labelled, aligned, labelled, transposed


def paired(arrays: Mapping[str, Any], like: Labelled | None = None) -> dict[str, Labelled]:
    """Two reporters, and those of the further arrays that are not None, in a common order.

    A cell that only one reporter has becomes a missing value. The data sets along any leading
    axes are put in the order of `like`.
    """
    given = {n: x for k, (n, x) in enumerate(arrays.items()) if k < 2 or x is not None}
    if _agree_in_each_data_set(list(given.values())):
        return {name: Labelled(values) for name, values in given.items()}
    found = {name: labelled(_single_column(values), name) for name, values in given.items()}
    first = next(iter(found.values()))
    found = {name: transposed(array, first.dims, name) for name, array in found.items()}
    found = aligned(found, -1, 2)
    for position in range(-max(len(array.axes) for array in found.values()), -1):
        sets = [array.axis(position) for array in (*filter(None, [like]), *found.values())]
        if (order := next((labels for labels in sets if labels is not None), None)) is not None:
            found = {name: _ordered(array, position, order, name) for name, array in found.items()}
    return found


def require_same_order(reporters: Sequence[Any], blank: Sequence[Any]) -> None:
    """Refuse a blank whose channels are named like the reporters', but the other way round."""

    def names(array: Any) -> set[str]:
        scalars = [c.item() for c in getattr(array, "coords", {}).values() if not c.ndim]
        return {str(name).casefold() for name in [getattr(array, "name", None), *scalars]}

    a, b, c, d = map(names, [*reporters, *blank])
    if (first := (a - b) & (d - c)) and (second := (b - a) & (c - d)):
        raise DataError(
            f"The reporters are {min(first)} and {min(second)}, but the blank's channels come the "
            "other way round. Swap the blank's."
        )


def _ordered(array: Labelled, position: int, order: Any, name: str) -> Labelled:
    if (own := array.axis(position)) is None or own.equals(order):
        return array
    if not (own.is_unique and order.is_unique) or len(own.symmetric_difference(order)):
        raise DataError(
            f"The data sets of {name} are {list(own[:5])}, where {list(order[:5])} were expected. "
            f"Cells lie along the last axis. {BY_POSITION}"
        )
    return array.reindexed(position, order)


def _single_column(values: Any) -> Any:
    """A table of one column stands for that column."""
    if getattr(values, "ndim", 0) != 2 or values.shape[1] != 1 or isinstance(values, np.ndarray):
        return values
    return values.iloc[:, 0] if hasattr(values, "iloc") else values[:, 0]


def _agree_in_each_data_set(arrays: list[Any]) -> bool:
    """Whether these are lists of Series, such as one for each strain, that need no matching."""
    if not all(isinstance(each, list | tuple) and len(each) == len(arrays[0]) for each in arrays):
        return False
    return all(
        hasattr(part, "iloc") and part.ndim == 1 and part.index.equals(parts[0].index)
        for parts in zip(*arrays, strict=True)
        for part in parts
    )
