"""A bound as one assumption's limit takes several values."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from popnoise.display import Section
from popnoise.errors import InfeasibleError, ModelError, printable
from popnoise.identify.assumptions import Assumption, Stated
from popnoise.identify.bounds import Bounds
from popnoise.identify.infinities import spelt_out
from popnoise.identify.inputs import as_array
from popnoise.identify.subjects import Query
from popnoise.progress import progress_bars
from popnoise.results import Floats, Result

if TYPE_CHECKING:
    from popnoise.identify.feasible import FeasibleSet
    from popnoise.identify.tipping import TippingPoint
    from popnoise.plots.style import Figure


@dataclass(frozen=True, repr=False)
class Sweep(Result):
    """A quantity's bounds as one assumption's limit is varied."""

    label: str
    varied: str
    """What `values` are, such as "upper limit on var(theta2)"."""
    values: Floats
    assumptions: tuple[Assumption, ...]
    bounds: tuple[Bounds | None, ...]
    """None where no covariance is feasible, or a variance that divides can only be zero."""
    kind: str = "fuv"
    caption: str = ""
    """What a figure must say of the scale."""
    tipping: "TippingPoint | None" = None

    def to_dict(self) -> dict[str, Any]:
        steps = self.to_frame().to_dict("records")
        return spelt_out({"label": self.label, "varied": self.varied, "steps": steps})

    def to_frame(self) -> pd.DataFrame:
        ends = [(b.lower, b.upper, b.gap) if b else (np.nan,) * 3 for b in self.bounds]
        table = pd.DataFrame(ends, columns=["lower", "upper", "gap"])
        table.insert(0, "limit", self.values)
        return table.assign(feasible=[b is not None for b in self.bounds])

    def plot(self) -> "Figure":
        from popnoise.plots.ranges import plot_sweep

        return plot_sweep(self)

    def sections(self) -> Sequence[Section]:
        rows = [
            [str(assumption), b.text() if b else "infeasible"]
            for assumption, b in zip(self.assumptions, self.bounds, strict=True)
        ]
        header = ["assuming", "FUV" if self.kind == "fuv" else self.label]
        return [Section(f"{self.label}, as one assumption varies", header, rows)]


def sweep(
    feasible: "FeasibleSet",
    query: Query,
    keys: dict[str, Any],
    progress: bool,
    rest: list[Stated] | None = None,
) -> Sweep:
    """`keys` are an assumption's, with a list for a limit. `rest` are the others to keep."""
    words = {"max": "upper limit on", "equals": "value of", "min": "lower limit on"}
    lists = {k: as_array(keys[k], k, 1) for k in words if isinstance(keys.get(k), Iterable)}
    if len({len(values) for values in lists.values()}) != 1:
        raise ModelError(
            "A sweep needs a list of values for min, max or equals; two must be equally long."
        )
    steps = tuple(
        Assumption.of(keys | dict(zip(lists, map(float, limits), strict=True)))
        for limits in zip(*lists.values(), strict=True)
    )
    label, rest = feasible.label(query), feasible.parted(steps[0])[0] if rest is None else rest
    bounds: list[Bounds | None] = [None] * len(steps)
    with progress_bars(progress) as bars:
        for index in bars.track(range(len(steps)), description=printable(label)):
            with suppress(InfeasibleError):
                narrowed = feasible.on(feasible.structure, [*rest, steps[index]])
                bounds[index] = narrowed.bounds_of(**query.keys)
    key = next(iter(lists))
    varied, caption = f"{words[key]} {steps[0].subject}", feasible.structure.model.caption
    return Sweep(label, varied, lists[key], steps, tuple(bounds), query.kind, caption)
