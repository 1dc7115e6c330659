"""Add to a trace the groups that ArviZ's checks, plots and comparisons read."""

import math
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from numpy.random import Generator
from numpy.typing import NDArray

from popnoise.errors import require_count
from popnoise.posterior.fitted_model import (
    FittedModel,
    count_draws,
    extract_draws,
    rotate_cells,
    select_draws,
)
from popnoise.posterior.log_likelihood import compute_fold_log_likelihood
from popnoise.posterior.prior_draws import draw_prior, evaluate_log_prior
from popnoise.randomness import generator

if TYPE_CHECKING:
    from popnoise.posterior.result import NoisePosterior

SAMPLE_DIMS = ("chain", "draw")
PRIOR_DRAW_COUNT = 500
MAX_SIMULATED_CELL_COUNT = 2_000_000
"""Over all the draws of a predictive group, which are thinned to respect it."""
SIMULATION_BLOCK_LENGTH = 100  # draws


def build_arviz_tree(
    result: "NoisePosterior", max_cells: int, vector_parameters: bool, seed: int | None
) -> xr.DataTree:
    require_count("max_cells", max_cells, 10, 10**9)
    cells = result.closed_form.data
    rng = generator(seed)
    # The first use of the generator, so that every model of these cells gets the same folds.
    order = np.arange(len(cells.first))
    if len(order) > max_cells:
        order = rng.permutation(order)
    observed = _build_observed_data(result, np.sort(order[: int(max_cells)]))
    groups = {name: result.trace[name].to_dataset() for name in result.trace.children}
    groups["observed_data"] = observed
    groups["log_likelihood"] = _build_log_likelihood(result, order, observed)
    groups |= build_prior_groups(result, rng)
    for name in ("posterior", "prior"):
        groups[f"{name}_predictive"] = _simulate_cells(
            result.fitted_model, groups[name], observed, rng
        )
        if not vector_parameters:
            vector_dims = [dim for dim in groups[name].dims if dim not in SAMPLE_DIMS]
            groups[name] = groups[name].drop_dims(vector_dims)
    return xr.DataTree.from_dict(groups)


def build_prior_groups(result: "NoisePosterior", rng: Generator) -> dict[str, xr.Dataset]:
    """Return the groups `prior` and `log_prior`."""
    if result.stored_prior is not None:
        return {name: group.to_dataset() for name, group in result.stored_prior.children.items()}
    model = result.fitted_model
    priors = result.replaced_priors
    posterior = result.trace["posterior"].to_dataset()

    coordinates = {dim: posterior[dim] for dim in posterior.dims if dim not in SAMPLE_DIMS}
    prior = xr.Dataset(coords={"chain": [0], "draw": np.arange(PRIOR_DRAW_COUNT), **coordinates})
    prior_draws = draw_prior(model, priors, PRIOR_DRAW_COUNT, rng, deterministics=True)
    for name, variable in posterior.data_vars.items():
        prior[name] = variable.dims, prior_draws[str(name)][np.newaxis]

    log_prior = xr.Dataset(coords={dim: posterior[dim] for dim in SAMPLE_DIMS})
    for name, values in evaluate_log_prior(
        model, priors, extract_draws(result.trace["posterior"])
    ).items():
        log_prior[name] = SAMPLE_DIMS, values.reshape(posterior.sizes["chain"], -1)
    return {"prior": prior, "log_prior": log_prior}


def _build_observed_data(result: "NoisePosterior", cell_indices: NDArray[np.intp]) -> xr.Dataset:
    cells = result.closed_form.data
    average, difference = rotate_cells(cells)
    observed = xr.Dataset(coords={"cell": np.flatnonzero(cells.used)[cell_indices]})
    observed["average"] = "cell", average[cell_indices]
    if not cells.single:
        observed["difference"] = "cell", difference[cell_indices]
    return observed


def _build_log_likelihood(
    result: "NoisePosterior", order: NDArray[np.intp], observed: xr.Dataset
) -> xr.Dataset:
    """Deal the cells, in `order`, into as many folds as `observed` has cells.

    A subset of the cells would bound the memory too, but power-scaling needs the whole likelihood.
    """
    fold_count = observed.sizes["cell"]
    fold_indices = np.empty_like(order)
    fold_indices[order] = np.arange(len(order)) % fold_count
    draws = extract_draws(result.trace["posterior"])
    values = compute_fold_log_likelihood(result.fitted_model, draws, fold_indices)
    coordinates = {dim: result.trace["posterior"][dim].to_numpy() for dim in SAMPLE_DIMS}
    if fold_count == len(order):
        coordinates["cell"] = observed["cell"].to_numpy()
    else:
        coordinates["fold"] = np.arange(fold_count)
    values = values.reshape(len(coordinates["chain"]), -1, fold_count)
    return xr.Dataset({"cells": (list(coordinates), values)}, coordinates)


def _simulate_cells(
    model: FittedModel, parameters: xr.Dataset, observed: xr.Dataset, rng: Generator
) -> xr.Dataset:
    """Return a data set like `observed` for each draw of `parameters` that thinning keeps."""
    cell_count = observed.sizes["cell"]
    chain_count = parameters.sizes["chain"]
    simulated_count = chain_count * parameters.sizes["draw"] * cell_count
    step = math.ceil(simulated_count / MAX_SIMULATED_CELL_COUNT)
    thinned = parameters.isel(draw=slice(None, None, step))
    draws = extract_draws(thinned)
    values = np.empty((2, count_draws(draws), cell_count))
    for start in range(0, count_draws(draws), SIMULATION_BLOCK_LENGTH):
        block = slice(start, start + SIMULATION_BLOCK_LENGTH)
        values[:, block] = model.simulate_cells(select_draws(draws, block), cell_count, rng)
    coordinates = {"chain": thinned["chain"], "draw": thinned["draw"], "cell": observed["cell"]}
    simulated = xr.Dataset(coords=coordinates)
    for name, array in zip(observed.data_vars, values, strict=False):  # one reporter has one
        simulated[name] = list(coordinates), array.reshape(chain_count, -1, cell_count)
    return simulated
