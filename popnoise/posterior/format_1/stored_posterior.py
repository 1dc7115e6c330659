"""A posterior loaded from a file of format 1, whose models this release no longer samples."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from numpy.random import Generator
from numpy.typing import NDArray

from popnoise.errors import DataError
from popnoise.keywords import checks_keywords
from popnoise.posterior.fitted_model import rotate_cells
from popnoise.posterior.format_1 import per_cell
from popnoise.posterior.format_1.classes import Classes
from popnoise.posterior.format_1.curve import noise_curve
from popnoise.posterior.models.normal import PARAMETERS, simulate_normal_cells
from popnoise.posterior.predictive import PredictiveCheck, build_check
from popnoise.posterior.result import NoisePosterior
from popnoise.results import Floats


@checks_keywords
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Format1Posterior(NoisePosterior):
    """Computes from the stored trace what the release that wrote it did."""

    fitted_model: None = None  # type: ignore[assignment]

    @cached_property
    def _cell_table(self) -> Floats:
        if self.model == "normal":
            return self._summarise_latent_draws()
        cells = self.closed_form.data
        stored = self.trace["classes"]
        weights = stored["weights"].to_numpy().mean(axis=0, dtype=float)
        tail_weight = float(stored.to_dataset().get("tail", 0))  # the first release stored none
        cluster_count = np.inf
        if cells.cluster is not None:
            cluster_count = float(cells.sample.degrees_of_freedom)
        classes = Classes.from_dataset(stored)
        average, difference = rotate_cells(cells)
        return per_cell.summarise(
            classes, weights, average, difference, self.level, tail_weight, cluster_count
        )

    def _summarise_latent_draws(self) -> Floats:
        probabilities = [(1 - self.level) / 2, (1 + self.level) / 2]
        columns = []
        for name in ("cell_mean", "cell_variance"):
            draws = self.trace["posterior"][name].to_numpy().reshape(-1, self.n)
            columns.append(draws.mean(axis=0))
            columns.extend(np.quantile(draws, probabilities, axis=0))
        return np.column_stack(columns)

    def noise_curve(self) -> pd.DataFrame:
        return noise_curve(self.closed_form.data, self._cell_table, self.level)

    def posterior_predictive(self, seed: int | None = 0) -> PredictiveCheck:
        return build_check("posterior", self.closed_form.data, self._simulate_cells, seed)

    def _simulate_cells(
        self, set_count: int, cell_count: int, rng: Generator
    ) -> tuple[Floats, Floats]:
        if self.model == "normal":
            draws = [self.trace["posterior"][name].to_numpy().ravel() for name in PARAMETERS]
            mean, mean_sd, variance, spread = rng.choice(draws, set_count, axis=1)[..., np.newaxis]
            shape = (set_count, cell_count)
            return simulate_normal_cells(mean, mean_sd, variance, spread, shape, rng)
        stored = self.trace["classes"]
        weights = rng.choice(stored["weights"].to_numpy().astype(float), set_count)
        weights /= weights.sum(axis=1, keepdims=True)
        if "tail" in stored:
            class_indices = _draw_by_search(weights, cell_count, rng)
        else:  # the first release consumed its random numbers differently
            class_indices = _draw_by_multinomial(weights, cell_count, rng)
        return Classes.from_dataset(stored).simulate_cells(class_indices, rng)

    def to_arviz(
        self, *, max_cells: int = 2000, vector_parameters: bool = False, seed: int | None = 0
    ) -> xr.DataTree:
        raise DataError(
            "to_arviz() needs the model's likelihood and priors, which a file of format version 1 "
            "does not hold. Fit the cells again with this release. The stored draws are in `trace`."
        )


def _draw_by_search(weights: Floats, cell_count: int, rng: Generator) -> NDArray[np.intp]:
    set_count, class_count = weights.shape
    offsets = np.arange(set_count)[:, np.newaxis]
    uniforms = np.sort(rng.random((set_count, cell_count)))
    indices = np.searchsorted(np.cumsum(weights), offsets + uniforms) - class_count * offsets
    return indices.clip(0, class_count - 1)


def _draw_by_multinomial(weights: Floats, cell_count: int, rng: Generator) -> NDArray[np.intp]:
    set_count, class_count = weights.shape
    counts = rng.multinomial(cell_count, weights)
    indices = np.tile(np.arange(class_count), set_count)
    return np.repeat(indices, counts.ravel()).reshape(set_count, cell_count)
