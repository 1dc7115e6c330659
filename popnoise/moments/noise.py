"""What every noise result shares, whether closed-form or posterior."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from popnoise.display import Section, number, span
from popnoise.remarks import Remark, records
from popnoise.results import Interval, Result, plain

if TYPE_CHECKING:
    import pandas as pd

COMPONENTS = ("intrinsic", "extrinsic", "total")
QUANTITIES = (*COMPONENTS, "extrinsic_fraction", "extrinsic_ratio")
SHOWN_DATA_SETS = 10


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Noise(Result):
    """Noise components with intervals. They are η² if `scaled`, and else variances."""

    intrinsic: Interval[Any]
    """With one reporter, this and all but the `total` are None."""
    extrinsic: Interval[Any]
    total: Interval[Any]
    extrinsic_fraction: Interval[Any]
    """Extrinsic over total noise."""
    extrinsic_ratio: Interval[Any]
    """Extrinsic over intrinsic noise."""
    n: Any
    """The number of cells used."""
    means: tuple[Any, ...]
    """The reporters' means after corrections and before normalisation."""
    level: float = 0.95
    left_out: dict[str, int] = field(default_factory=dict)
    """How many rows were left out, by reason."""
    warnings: tuple[Remark, ...] = ()
    notes: tuple[Remark, ...] = ()
    scaled: bool = True

    @property
    def options(self) -> dict[str, Any]:
        """The settings that gave this result."""
        return {"scaled": self.scaled}

    @property
    def title(self) -> str:
        return "Noise"

    def quantities(self) -> dict[str, Interval[Any]]:
        """Every reported interval, by name."""
        return {name: found for name in QUANTITIES if (found := getattr(self, name))}

    def sections(self) -> Sequence[Section]:
        header, rows = self.table()
        lost = [f"Left out, {reason}: {count:,}." for reason, count in self.left_out.items()]
        return [Section(self.title, header, rows, [*lost, *self.notes], self.warnings)]

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The printed header and rows: each estimate, with η beside η²."""
        scaled, within = self.scaled, f"{self.level * 100:g}% interval"
        if shape := np.shape(self.total.value):
            names = COMPONENTS[:2] if self.intrinsic else ("total",)
            header = ["data set", *(text for name in names for text in (name, within))]
            return header, self._data_set_rows(shape, names)
        rows = []
        for name, found in self.quantities().items():
            ends = found.value, found.lower, found.upper
            root = _text(*(x**0.5 if x >= 0 else np.nan for x in ends))
            rows.append([name.replace("_", " "), *_text(*ends)])
            rows[-1] += root if name in COMPONENTS else ["", ""]
        return ["", "η²" if scaled else "variance", within, "η" if scaled else "SD", within], rows

    def _data_set_rows(self, shape: tuple[int, ...], names: Sequence[str]) -> list[list[str]]:
        count, rows = int(np.prod(shape)), []
        for position in range(min(count, SHOWN_DATA_SETS)):
            index = np.unravel_index(position, shape)
            rows.append([", ".join(map(str, index))])
            for found in (getattr(self, name) for name in names):
                rows[-1] += _text(found.value[index], found.lower[index], found.upper[index])
        if count > len(rows):
            rows.append([f"{count - len(rows):,} more", *["", ""] * len(names)])
        return rows

    def to_frame(self) -> "pd.DataFrame":
        """One row per quantity, and per data set if there are leading axes: value, lower, upper."""
        import pandas as pd

        found, shape = self.quantities(), np.shape(self.total.value)
        index = pd.Index(list(found), name="quantity")
        if shape:
            axes = [f"axis {axis}" for axis in range(len(shape))]
            index = pd.MultiIndex.from_product(
                [index, *map(range, shape)], names=[index.name, *axes]
            )
        columns = {
            end: np.ravel([getattr(each, end) for each in found.values()])
            for end in ("value", "lower", "upper")
        }
        return pd.DataFrame(columns, index=index)

    def to_dict(self) -> dict[str, Any]:
        found = {
            "cells": self.n,
            "means": self.means,
            **dict.fromkeys(QUANTITIES),
            **self.quantities(),
        }
        found |= {"level": self.level, "left_out": self.left_out}
        return plain(found | records(self.notes, self.warnings) | {"options": self.options})


def _text(value: float, lower: float, upper: float) -> list[str]:
    return [number(value), span(lower, upper)]
