"""Compare the observed cells with data sets simulated from the prior or the posterior."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.stats import kurtosis, pearsonr, skew

from popnoise.cells.prepared import Cells
from popnoise.display import Section, number, span
from popnoise.posterior.fitted_model import (
    FittedModel,
    ParameterDraws,
    count_draws,
    rotate_cells,
    select_draws,
)
from popnoise.posterior.prior_draws import draw_prior
from popnoise.randomness import generator
from popnoise.results import Floats, Result, plain

if TYPE_CHECKING:
    from popnoise.plots.style import Figure
    from popnoise.posterior.models.priors import Priors

type CellSimulator = Callable[[int, int, np.random.Generator], tuple[Floats, Floats]]
"""Takes the numbers of data sets and of cells, and returns averages and differences."""

DATA_SET_COUNT = 200
MAX_CELL_COUNT = 2000
AVERAGE_STATISTICS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "SD of the average": lambda s, d: s.std(axis=-1),
    "skewness of the average": lambda s, d: skew(s, axis=-1),
}
DIFFERENCE_STATISTICS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "SD of the difference": lambda s, d: d.std(axis=-1),
    "excess kurtosis of the difference": lambda s, d: kurtosis(d, axis=-1),
    "correlation of average and |difference|": lambda s, d: pearsonr(s, abs(d), axis=-1)[0],
}


@dataclass(frozen=True, repr=False, eq=False)
class PredictiveCheck(Result):
    """The reporters' average and difference in each cell, observed and simulated."""

    kind: str
    """Either "prior" or "posterior"."""
    names: tuple[str, ...]
    """Of the one or two reporters. One reporter is its own average, and has no difference."""
    observed: tuple[Floats, Floats]
    """A random choice of the cells, where there are more than 2,000."""
    simulated: tuple[Floats, Floats]
    """One row for each simulated data set, with as many cells as `observed`."""

    def to_frame(self) -> pd.DataFrame:
        """Each statistic's observed value, and the central 95% of its simulated values."""
        statistics = AVERAGE_STATISTICS
        if len(self.names) == 2:
            statistics = AVERAGE_STATISTICS | DIFFERENCE_STATISTICS
        rows = {
            name: [float(of(*self.observed)), *np.quantile(of(*self.simulated), [0.025, 0.975])]
            for name, of in statistics.items()
        }
        table = pd.DataFrame.from_dict(rows, "index", columns=["observed", "lower", "upper"])
        return table.assign(
            inside=table["observed"].between(table["lower"], table["upper"])
        ).rename_axis("statistic")

    def to_dict(self) -> dict[str, Any]:
        return plain({"kind": self.kind, "statistics": self.to_frame().to_dict("index")})

    def sections(self) -> Sequence[Section]:
        rows = [
            [name, number(observed), span(lower, upper), "yes" if inside else "no"]
            for name, observed, lower, upper, inside in self.to_frame().itertuples()
        ]
        title = f"{self.kind.capitalize()} predictive check: {len(self.observed[0]):,} cells"
        return [Section(title, ["", "observed", "95% of simulations", "inside"], rows)]

    def plot(self) -> "Figure":
        from popnoise.plots.fits import predictive_check

        return predictive_check(self)


def check_prior(
    cells: Cells, model: FittedModel, priors: "Priors | None", seed: int | None
) -> PredictiveCheck:
    def simulate(
        set_count: int, cell_count: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        draws = draw_prior(model, priors, set_count, rng)
        return model.simulate_cells(draws, cell_count, rng)

    return build_check("prior", cells, simulate, seed)


def check_posterior(
    cells: Cells, model: FittedModel, draws: ParameterDraws, seed: int | None
) -> PredictiveCheck:
    def simulate(
        set_count: int, cell_count: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        draw_indices = rng.choice(count_draws(draws), set_count)
        return model.simulate_cells(select_draws(draws, draw_indices), cell_count, rng)

    return build_check("posterior", cells, simulate, seed)


def build_check(
    kind: str, cells: Cells, simulate: CellSimulator, seed: int | None
) -> PredictiveCheck:
    rng = generator(seed)
    average, difference = rotate_cells(cells)
    cell_count = min(len(average), MAX_CELL_COUNT)
    cell_indices = rng.choice(len(average), cell_count, replace=False)
    observed = average[cell_indices], difference[cell_indices]
    simulated = simulate(DATA_SET_COUNT, cell_count, rng)
    names: tuple[str, ...] = cells.names
    if cells.single:
        names = names[:1]
    return PredictiveCheck(kind, names, observed, simulated)
