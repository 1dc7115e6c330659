"""Arrays with the labels and masks that pandas, xarray and NumPy gave them."""

from collections.abc import Hashable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from popnoise.errors import DataError

BY_POSITION = "To pair them by position, pass .to_numpy() of each."


@dataclass(frozen=True)
class Labelled:
    values: Any
    """With NaN or None in place of masked values."""
    axes: tuple[Any, ...] = ()
    """A pandas index or None for each of the last axes."""
    dims: tuple[Hashable, ...] = ()
    """The names of those axes, in xarray."""

    def axis(self, position: int) -> Any:
        """The labels along an axis counted from the end, if it has any."""
        return self.axes[position] if -position <= len(self.axes) else None

    def reindexed(self, position: int, labels: Any) -> Self:
        """In the order of `labels`, with NaN for those that it lacks."""
        order = _levels_like(self.axes[position], labels).get_indexer(labels)
        values = np.take(np.asarray(self.values), order, position)
        if (order < 0).any():
            values = values.astype(float if values.dtype.kind == "f" else object)
            np.moveaxis(values, position, 0)[order < 0] = np.nan
        axes = list(self.axes)
        axes[position] = labels
        return replace(self, values=values, axes=tuple(axes))


def labelled(values: Any, name: str) -> Labelled:
    """Take apart an array, a Series, a DataFrame, a DataArray or a list of these."""
    if isinstance(values, np.ma.MaskedArray):
        wide = values.astype(float if values.dtype.kind in "biuf" else object)
        return Labelled(np.ma.filled(wide, np.nan))
    if hasattr(values, "iloc"):
        return Labelled(values, tuple(values.axes))
    if hasattr(values, "dims") and hasattr(values, "indexes"):
        return Labelled(
            values, tuple(_coordinate(values, d) for d in values.dims), tuple(values.dims)
        )
    part = values[0] if isinstance(values, list | tuple) and values else ""
    if isinstance(part, Sized) and not isinstance(part, str | tuple):
        return _stacked([labelled(part, name) for part in values], name)
    return Labelled(values)


def _coordinate(array: Any, dim: Hashable) -> Any:
    """A dimension's index in xarray, or else a coordinate along it that names each element."""
    along = sorted(
        (c for c in array.coords.values() if c.dims == (dim,)), key=lambda c: str(c.name)
    )
    naming = (c.to_index() for c in along if c.dtype.kind != "f")
    return array.indexes.get(dim, next((index for index in naming if index.is_unique), None))


def _stacked(parts: Sequence[Labelled], name: str) -> Labelled:
    first = next((part for part in parts if part.axes), parts[0])
    named = {f"{name}[{k}]": transposed(part, first.dims, name) for k, part in enumerate(parts)}
    for position in range(-len(first.axes), 0):
        named = aligned(named, position, len(named))
    first = next((part for part in named.values() if part.axes), first)
    return replace(first, values=[part.values for part in named.values()])


def transposed(array: Labelled, dims: Sequence[Hashable], name: str) -> Labelled:
    """With its named axes in the order of `dims`."""
    if not set(array.dims) & set(dims) or array.dims == tuple(dims[-len(array.dims) :]):
        return array
    wanted = dims[-len(array.dims) :]
    if set(wanted) != set(array.dims):
        raise DataError(f"{name} has the dimensions {array.dims}, where {wanted} were expected.")
    order = [array.dims.index(dim) for dim in wanted]
    ends = range(-len(order), 0)
    values = np.moveaxis(np.asarray(array.values), [ends[k] for k in order], ends)
    return Labelled(values, tuple(array.axes[k] for k in order), tuple(wanted))


def aligned(arrays: Mapping[str, Labelled], position: int, joined: int) -> dict[str, Labelled]:
    """The arrays with one axis in a common order: that of the labels of the first `joined`.

    Refuses if the labels differ and may not say which values belong together.
    """
    labels = {name: array.axis(position) for name, array in arrays.items()}
    labels = {name: index for name, index in labels.items() if index is not None}
    lead, own = next(iter(labels.items()), ("", None))
    labels = {name: _levels_like(index, own) for name, index in labels.items()}
    if not (other := next((n for n, index in labels.items() if not index.equals(own)), None)):
        return dict(arrays)
    problem = f"{lead} and {other} have different labels"
    for name, array in arrays.items():
        if name not in labels and np.ndim(array.values) >= -position:
            raise DataError(f"{problem}, and {name} has none to be matched by. {BY_POSITION}")
    every: Any = own
    for index in list(labels.values())[1:joined]:
        rising = every.is_monotonic_increasing and index.is_monotonic_increasing
        every = every.union(index, sort=None if rising else False)
    for name, index in labels.items():
        if not index.is_unique:
            raise DataError(f"{problem}, and those of {name} repeat. {BY_POSITION}")
        if len(index) and not index.isin(own).any():
            raise DataError(f"{lead} and {name} have no label in common. {BY_POSITION}")
        # Rows that were numbered afresh no longer name the cells that they came from.
        if is_numbering(index) and any(
            not each.equals(index) and (is_numbering(each) or not each.isin(index).all())
            for each in labels.values()
        ):
            raise DataError(
                f"{problem}. Those of {name} are 0, 1, 2, … and may have been reset. Take both "
                f"from one table, with missing values left in. {BY_POSITION}"
            )
    return {n: a.reindexed(position, every) if n in labels else a for n, a in arrays.items()}


def _levels_like(index: Any, other: Any) -> Any:
    """A MultiIndex with its levels in the order of another's, if they have the same names."""
    same = index.names != other.names and set(index.names) == set(other.names)
    return index.reorder_levels(other.names) if same and index.nlevels > 1 else index


def is_numbering(index: Any) -> bool:
    """Whether the labels are just the positions, as pandas gives them by default."""
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))
