"""The names of a model's parameters and outputs, and labelled input put in their order."""

from collections.abc import Collection, Hashable, Sequence, Set
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from popnoise.errors import ModelError, near_matches
from popnoise.labelled import BY_POSITION, is_numbering, labelled

type Names = tuple[str, ...]


def position(name: str, names: Names, role: str = "parameter") -> int:
    """Where a name stands among the model's names."""
    if not isinstance(name, str) or name not in names:
        raise ModelError(f"There is no {role} {name!r}. {near_matches(str(name), names)}")
    return names.index(name)


@dataclass
class Axis:
    """The parameters, or the outputs."""

    names: Names
    named: bool
    """False for the default names, such as y1 and y2."""
    labels: Sequence[Hashable] | None = None
    """Without names, the labels of the first table that had any. Later ones must have them too."""

    @classmethod
    def of(cls, names: Sequence[str] | None, what: str, stem: str, count: int, axis: str) -> Self:
        if names is None:
            return cls(tuple(f"{stem}{index + 1}" for index in range(count)), False)
        listed = isinstance(names, Collection) and not isinstance(names, str | Set)
        if not listed or not all(isinstance(name, str) for name in names):
            raise ModelError(f"{what} must be a list of names, not {names!r}.")
        if len(names) != count:
            raise ModelError(f"L has {count} {axis}, but {what} lists {len(names)} names.")
        if repeated := [name for name in names if list(names).count(name) > 1]:
            raise ModelError(f"{what} lists {repeated[0]!r} more than once. Names must differ.")
        return cls(tuple(map(str, names)), True)

    def positions(self, index: Any, what: str) -> list[int]:
        """Where each parameter or output stands among a table's labels."""
        given, count = list(index), len(self.names)
        numbered = range(count) if len(given) == count else None
        for wanted in filter(None, [self.labels, self.names, numbered]):
            if all(given.count(label) == 1 for label in wanted):
                return list(map(given.index, wanted))
        if self.named or self.labels or set(given) & set(self.names) or not index.is_unique:
            raise ModelError(
                f"{what} is labelled {given[:12]}, where the model has "
                f"{list(self.labels or self.names)[:12]}. Use each of those once. {BY_POSITION}"
            )
        if len(given) == count:
            self.labels = given
        return list(range(len(given)))


def arranged(values: Any, what: str, *axes: Axis) -> Any:
    """`values` in the model's order, along each of its last axes that has labels."""
    found = labelled(values, what)
    values = found.values
    for position, axis in enumerate(axes, -len(axes)):
        if (index := found.axis(position)) is not None and not is_numbering(index):
            order = axis.positions(index, what)
            if isinstance(values, pd.DataFrame):
                values = values.take(order, axis=position % 2)  # type: ignore[arg-type]
            else:
                values = np.take(np.asarray(values), order, position)
    return values


def with_labels(values: Any, *axes: Axis | None) -> Any:
    """A vector or matrix under the labels that its axes came with, if any did."""
    labels: list[Any] = [axis and axis.labels for axis in axes]
    if values is None or not any(labels):
        return values
    return pd.Series(values, *labels) if len(axes) == 1 else pd.DataFrame(values, *labels)
