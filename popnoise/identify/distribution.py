"""What is learnt about an FUV from uniform draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from popnoise.display import Section, number, span
from popnoise.identify.bounds import Bounds
from popnoise.identify.infinities import spelt_out
from popnoise.results import Floats, Result

if TYPE_CHECKING:
    from popnoise.plots.style import Figure

GEOMETRY = (
    "This describes the uniform measure on the feasible set, not the data: it is no estimate of "
    "the true FUV. Only the bounds are evidence."
)


@dataclass(frozen=True, repr=False)
class FuvDistribution(Result):
    """An FUV over uniform draws from the feasible set (Text S5's "average FUV")."""

    bounds: Bounds
    """The FUV's range with no cap."""
    values: Floats
    effective_size: float
    max_variance: float | None
    """The cap that the distribution depends on; None if no cap cuts the set."""
    mean_by_cap: dict[float, float]
    """The mean under this cap and under others, to show how much it matters."""

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def standard_error(self) -> float:
        """The Monte Carlo error of the mean."""
        return float(self.values.std() / math.sqrt(self.effective_size))

    @property
    def quantiles(self) -> dict[float, float]:
        return {p: float(np.quantile(self.values, p)) for p in (0.05, 0.25, 0.5, 0.75, 0.95)}

    def to_dict(self) -> dict[str, Any]:
        """The summary. `to_frame` has the draws."""
        names = ("mean", "standard_error", "quantiles", "effective_size", "max_variance")
        return spelt_out({name: getattr(self, name) for name in (*names, "mean_by_cap")})

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"fuv": self.values})

    def plot(self) -> "Figure":
        from popnoise.plots.ranges import plot_fuv

        return plot_fuv(self)

    def sections(self) -> Sequence[Section]:
        quantiles = self.quantiles
        row = [
            f"{self.mean:.4f} ± {self.standard_error:.4f}",
            number(quantiles[0.5]),
            span(quantiles[0.05], quantiles[0.95]),
            f"{len(self.values):,}",
            f"{self.effective_size:,.0f}",
        ]
        notes = [GEOMETRY]
        if self.max_variance is not None:
            means = ", ".join(f"{mean:.3f} at {cap:g}" for cap, mean in self.mean_by_cap.items())
            notes.append(
                f"It depends on capping variances at {self.max_variance:g}. The average is {means}."
            )
        header = ["average", "median", "central 90%", "draws", "effective"]
        return [Section(f"{self.bounds.label}, over uniform draws", header, [row], notes)]
