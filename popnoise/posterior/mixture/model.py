"""The default model of one set of cells."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr
from numpy.random import Generator
from numpy.typing import NDArray

from popnoise.cells.prepared import Cells
from popnoise.moments.estimators import components
from popnoise.posterior.fitted_model import ParameterDraws, count_draws, select_draws, thin_draws
from popnoise.posterior.mixture.array_backend import NUMPY, Array, Backend
from popnoise.posterior.mixture.background import describe_background
from popnoise.posterior.mixture.basis import Basis, fit_basis
from popnoise.posterior.mixture.bin_moments import DIFFERENCE, DIFFERENCE_SQUARE
from popnoise.posterior.mixture.cell_posteriors import summarize_cells
from popnoise.posterior.mixture.cell_simulation import simulate_cells
from popnoise.posterior.mixture.clusters import summarize_clusters
from popnoise.posterior.mixture.edges import COLUMN_COUNT
from popnoise.posterior.mixture.expression import (
    CellPopulation,
    compute_population,
    compute_variance_of_variances,
)
from popnoise.posterior.mixture.grid import BinGrid, build_grid
from popnoise.posterior.mixture.likelihood import CellLikelihood
from popnoise.posterior.mixture.overdispersion import (
    compute_predictive_probabilities,
    group_categories,
)
from popnoise.posterior.mixture.parameters import unconstrain_values
from popnoise.posterior.mixture.variance_curve import compute_power_law, compute_variance_curve
from popnoise.results import Floats

if TYPE_CHECKING:
    import pymc as pm

    from popnoise.posterior.models.priors import Priors

MIN_SKEWED_SQUARED_CV = 0.005
MIN_SKEWED_LOG_DENSITY_GAIN = 2
BLOCK_DRAW_COUNT = 250


class MixtureModel:
    """M ~ G, Σ² | M ~ H and two reporters ~ F, with M and Σ² integrated out on a grid."""

    def __init__(self, cells: Cells, likelihood: CellLikelihood, basis: Basis) -> None:
        self.cells = cells
        self.basis = basis
        self.likelihood = basis.apply(likelihood)
        self.groups = group_categories(likelihood.observations)
        self.clusters = summarize_clusters(cells)
        self.background = describe_background(cells, likelihood.observations)
        # This is the order of the unconstrained vector.
        self.parameters = self.likelihood.design.parameters
        if self.clusters is not None:
            self.parameters += self.clusters.parameters
        self.parameters += (*self.groups.parameters, self.background.parameter)

    @classmethod
    def from_cells(cls, cells: Cells) -> Self:
        """Return the model with the family of reporters that fits the cells best."""
        grids = [build_grid(cells)]
        if _may_be_skewed(cells, grids[0]):
            grids.append(build_grid(cells, is_multiplicative=True))
        likelihoods = [CellLikelihood.from_grid(cells, grid) for grid in grids]
        bases, log_densities = zip(*map(fit_basis, likelihoods), strict=True)
        best = int(log_densities[-1] > log_densities[0] + MIN_SKEWED_LOG_DENSITY_GAIN)
        return cls(cells, likelihoods[best], bases[best])

    @classmethod
    def from_dataset(cls, cells: Cells, dataset: xr.Dataset) -> Self:
        arrays: dict[str, Any] = {
            str(name): dataset[name].to_numpy()[()] for name in dataset.data_vars
        }
        basis = Basis(**{field.name: arrays.pop(field.name) for field in fields(Basis)})
        return cls(cells, CellLikelihood.from_grid(cells, BinGrid.from_arrays(arrays)), basis)

    def to_dataset(self) -> xr.Dataset:
        variables = {}
        for name, value in (self.likelihood.grid.to_arrays() | vars(self.basis)).items():
            variables[name] = [f"{name}_dim_{axis}" for axis in range(np.ndim(value))], value
        return xr.Dataset(variables)

    def build(self, priors: "Priors | None") -> "pm.Model":
        from popnoise.posterior.mixture.pymc_model import build_pymc_model

        return build_pymc_model(self, priors)

    def compute_population(self, xp: Backend, values: Mapping[str, Array]) -> CellPopulation:
        vector = unconstrain_values(xp, self.likelihood.design.parameters, values)
        return compute_population(xp, vector, self.likelihood)

    def compute_noise(
        self,
        xp: Backend,
        values: Mapping[str, Array],
        population: CellPopulation,
        count_weight: Array = 1.0,
    ) -> dict[str, Array]:
        """Return the reported quantities, which are the PyMC model's Deterministics."""
        moments = self.groups.compute_moments(xp, values, population, count_weight)
        return self.convert_moments(xp, values, population, moments)

    def convert_moments(
        self, xp: Backend, values: Mapping[str, Array], population: CellPopulation, moments: Array
    ) -> dict[str, Array]:
        """Return the reported quantities, given the `moments` of the measured values."""
        signal = self.background.subtract(xp, moments, values["background_error"])
        extrinsic, intrinsic, factor = self.background.compute_noise(xp, signal)
        if self.clusters is not None:
            extrinsic = self.clusters.compute_extrinsic_noise(xp, values, extrinsic)
        if self.cells.single:
            return {"total": extrinsic}
        if self.clusters is not None:
            within, between = self.clusters.split_intrinsic_noise(xp, values, intrinsic)
            intrinsic = within + between
        epsilon = factor**2 * compute_variance_of_variances(population, self.likelihood)
        return components(intrinsic, extrinsic) | {"epsilon": epsilon}

    def compute_deterministics(self, draws: ParameterDraws) -> dict[str, Floats]:
        blocks = [self.compute_noise(NUMPY, *block) for block in self._iterate_populations(draws)]
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def compute_truncated_noise(self, draws: ParameterDraws) -> dict[str, Floats]:
        """Return the noise of the population without cells brighter than any in the sample."""
        population = self.compute_population(NUMPY, draws)
        observations = self.likelihood.observations
        rows = np.arange(len(observations.bin_counts)) // COLUMN_COUNT
        last_row = rows[observations.bin_counts > 0].max(initial=0)
        if self.cells.censored is not None:  # the brightest cell is at about this quantile
            cumulative = np.median(population.bin_probabilities.cumsum(axis=1), axis=0)
            last_row = rows[cumulative < 1 - 1 / self.cells.sample.n].max(initial=last_row)
        is_observed = rows <= last_row
        probabilities = population.bin_probabilities * is_observed
        truncated = replace(population, bin_probabilities=probabilities)
        return self.compute_noise(NUMPY, draws, truncated)

    def compute_log_prior(self, draws: ParameterDraws) -> dict[str, Floats]:
        # Normal scores of sampling errors carry data, so they must not be power-scaled as priors.
        priors = [each for each in self.parameters if not each.name.endswith("_error")]
        return {each.name: each.compute_log_prior(draws[each.name]) for each in priors}

    def get_cell_categories(self) -> NDArray[np.intp]:
        return self.likelihood.observations.cell_categories

    def compute_log_likelihood(
        self, draws: ParameterDraws, cell_indices: NDArray[np.intp]
    ) -> Floats:
        categories = self.get_cell_categories()[cell_indices]
        counts = self.likelihood.observations.counts
        blocks = []
        for _, population in self._iterate_populations(draws):
            probabilities = compute_predictive_probabilities(population, counts)
            blocks.append(np.log(probabilities[:, categories]))
        return np.concatenate(blocks)

    def simulate_cells(
        self, draws: ParameterDraws, cell_count: int, rng: Generator
    ) -> tuple[Floats, Floats]:
        blocks = [
            simulate_cells(self.cells, self.likelihood, population, cell_count, rng)
            for _, population in self._iterate_populations(draws)
        ]
        average, difference = np.concatenate(blocks, axis=1)
        return average, difference

    def summarize_cells(self, draws: ParameterDraws, level: float) -> Floats:
        population = self.compute_population(NUMPY, thin_draws(draws))
        return summarize_cells(self.cells, self.likelihood, population.mean_class_weights, level)

    def compute_variance_curve(self, draws: ParameterDraws) -> tuple[Floats, Floats]:
        draws = thin_draws(draws)
        population = self.compute_population(NUMPY, draws)
        moments = self.groups.compute_moments(NUMPY, draws, population, 1.0)
        signal = self.background.subtract(NUMPY, moments, draws["background_error"])
        means, variances = compute_variance_curve(self.cells, self.likelihood, population, moments)
        if self.cells.blank is not None:
            measured_variance = moments[:, DIFFERENCE_SQUARE] - moments[:, DIFFERENCE] ** 2
            blank_variance = (measured_variance - signal.difference_variance) / 2
            variances = np.maximum(variances - blank_variance[:, None], 0)
        if self.clusters is None:
            return means, variances

        # The law of total variance, over the population of clusters.
        _, intrinsic, factor = self.background.compute_noise(NUMPY, signal)
        within, between = self.clusters.split_intrinsic_noise(NUMPY, draws, intrinsic)
        power_law = compute_power_law(self.likelihood, means, draws["cluster_difference_trend"])
        variances *= (within / intrinsic)[:, None]
        return means, variances + (between / factor)[:, None] * power_law

    def _iterate_populations(
        self, draws: ParameterDraws
    ) -> Iterator[tuple[ParameterDraws, CellPopulation]]:
        for start in range(0, count_draws(draws), BLOCK_DRAW_COUNT):
            block = select_draws(draws, slice(start, start + BLOCK_DRAW_COUNT))
            yield block, self.compute_population(NUMPY, block)


def _may_be_skewed(cells: Cells, grid: BinGrid) -> bool:
    """Return whether the cells are positive, and noisy enough for F's skewness to matter."""
    if cells.single or grid.is_counted or cells.dark is not None:
        return False
    sums = cells.first + cells.second
    squared_cv = 2 * cells.sample.moments.difference / np.mean(sums**2)
    return bool(sums.min() > 0 and squared_cv > MIN_SKEWED_SQUARED_CV)
