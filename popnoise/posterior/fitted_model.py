"""What a result needs from the model behind its draws."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np
import xarray as xr
from numpy.random import Generator
from numpy.typing import NDArray

from popnoise.cells.prepared import Cells
from popnoise.moments.noise import QUANTITIES
from popnoise.results import Floats

if TYPE_CHECKING:
    import pymc as pm

    from popnoise.posterior.models.priors import Priors

DETERMINISTICS = (*QUANTITIES, "epsilon")
"""The reported quantities. A model of one reporter has only "total"."""

type ParameterDraws = Mapping[str, Floats]
"""Values of a model's free parameters by name, with the draws along the first axis."""


class FittedModel(Protocol):
    """A hierarchical model of one set of cells.

    An `average` is (C + Y) / 2 and a `difference` is C − Y less its sample mean, both on the
    normalised scale. With one reporter, the differences are zero.
    """

    @classmethod
    def from_cells(cls, cells: Cells) -> Self:
        """Return the model of `cells`, or raise `OptionError` if it cannot describe them."""

    @classmethod
    def from_dataset(cls, cells: Cells, dataset: xr.Dataset) -> Self:
        """Return the model whose `to_dataset` gave `dataset`."""

    def build(self, priors: "Priors | None") -> "pm.Model":
        """Return the PyMC model, with the noise components as Deterministics."""

    def to_dataset(self) -> xr.Dataset:
        """Return the constants that the model derived from the cells, for storage."""

    def simulate_cells(
        self, draws: ParameterDraws, cell_count: int, rng: Generator
    ) -> tuple[Floats, Floats]:
        """Return averages and differences, each with shape (draws, `cell_count`)."""

    def compute_deterministics(self, draws: ParameterDraws) -> dict[str, Floats]:
        """Return what the PyMC model's Deterministics are at each draw."""

    def compute_log_prior(self, draws: ParameterDraws) -> dict[str, Floats]:
        """Return each parameter's log density under its default prior, draws first."""

    def get_cell_categories(self) -> NDArray[np.intp]:
        """Return an integer for each cell. Cells that share one have the same log likelihood."""

    def compute_log_likelihood(
        self, draws: ParameterDraws, cell_indices: NDArray[np.intp]
    ) -> Floats:
        """Return the log probability of each cell's bin, with shape (draws, cells)."""

    def summarize_cells(self, draws: ParameterDraws, level: float) -> Floats:
        """Return a row for each cell: its mean and credible limits, then those of its variance."""

    def compute_variance_curve(self, draws: ParameterDraws) -> tuple[Floats, Floats]:
        """Return a grid of cell means, and E[Σ² | mean] with shape (draws, grid)."""


def rotate_cells(cells: Cells) -> tuple[Floats, Floats]:
    """Return each cell's average and difference."""
    mean_difference = np.subtract(*cells.sample.means)
    average = (cells.first + cells.second) / 2
    return average, cells.first - cells.second - mean_difference


def extract_draws(group: xr.Dataset | xr.DataTree | xr.DataArray) -> dict[str, Floats]:
    """Return the free parameters of a posterior or prior group, chain after chain."""
    draws = {}
    for name, variable in group.data_vars.items():
        if name not in DETERMINISTICS:
            draws[str(name)] = variable.to_numpy().reshape(-1, *variable.shape[2:])
    return draws


def count_draws(draws: ParameterDraws) -> int:
    return len(next(iter(draws.values())))


def select_draws(draws: ParameterDraws, index: slice | NDArray[np.intp]) -> dict[str, Floats]:
    return {name: values[index] for name, values in draws.items()}


def thin_draws(draws: ParameterDraws, max_count: int = 1000) -> ParameterDraws:
    """Return at most `max_count` equally spaced draws."""
    step = math.ceil(count_draws(draws) / max_count)
    return select_draws(draws, slice(None, None, step))
