"""Run NUTS, and retry with smaller steps and more draws until the diagnostics pass."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import nutpie
import pyarrow as pa
import xarray as xr

from popnoise.errors import OptionError
from popnoise.posterior.densities import PosteriorDensity
from popnoise.posterior.diagnostics import Diagnostics, diagnose
from popnoise.posterior.fitted_model import FittedModel
from popnoise.posterior.whitening import Whitening
from popnoise.results import Floats

CHAINS, DRAWS, WARMUP_DRAWS = 4, 750, 100
ATTEMPTS = ((0.8, 1), (0.95, 2), (0.995, 4))
"""The target acceptance rate of each attempt, and how many times longer it runs."""
MIN_DRAWS_PER_DIMENSION = 20  # to estimate a covariance matrix
KEPT_STATS = ["diverging", "energy", "depth", "n_steps", "step_size", "logp"]


def sample(
    model: FittedModel, density: PosteriorDensity, draws: int, rng: np.random.Generator
) -> tuple[xr.DataTree, Diagnostics]:
    """Return the first trace that passes its checks, or else the last."""
    whitening = Whitening.from_mode(density.evaluate, density.initial_vector)
    for attempt, (acceptance, length_factor) in enumerate(ATTEMPTS, start=1):
        draw_count = draws * length_factor
        try:
            raw_trace = nutpie.sample(
                density.create_sampler_model(whitening),
                draws=draw_count,
                tune=WARMUP_DRAWS * length_factor,
                chains=CHAINS,
                seed=int(rng.integers(1, 2**63)),
                target_accept=acceptance,
                return_raw_trace=True,  # nutpie's conversion takes a third as long as sampling
                progress_bar=False,
                blocking=False,  # a blocking run hides Ctrl-C and returns half a trace
            ).wait()
        except RuntimeError as error:
            raise OptionError(
                f"The sampler could not start: {str(error).splitlines()[0]}. If you replaced "
                "priors, check that they allow the values that these cells need."
            ) from error
        point_chains, statistic_chains = raw_trace.get_arrow_trace()
        points = _join_chains(point_chains, ["point"], draw_count)["point"].flatten().to_numpy()
        vectors = whitening.unwhiten(points.reshape(CHAINS * draw_count, -1))
        parameters = density.constrain(vectors)
        posterior = {**parameters, **model.compute_deterministics(parameters)}
        table = _join_chains(statistic_chains, KEPT_STATS, draw_count)
        statistics = {name: np.array(table[name]) for name in KEPT_STATS}
        groups = {"posterior": _split_chains(posterior), "sample_stats": _split_chains(statistics)}
        trace = xr.DataTree.from_dict(groups)
        diagnostics = diagnose(trace, attempt)
        if not diagnostics.faults:
            break
        if len(vectors) >= MIN_DRAWS_PER_DIMENSION * vectors.shape[1]:
            whitening = Whitening.from_draws(vectors)
    return trace, diagnostics


def _join_chains(chains: Sequence[Any], names: Sequence[str], draw_count: int) -> pa.RecordBatch:
    """Return the last `draw_count` rows of each chain. The others are its warm-up."""
    batches = [pa.record_batch(chain).select(names)[-draw_count:] for chain in chains]
    return pa.concat_batches(batches)


def _split_chains(draws: Mapping[str, Floats]) -> xr.Dataset:
    variables = {}
    for name, values in draws.items():
        dimensions = ("chain", "draw", f"{name}_dim_0")[: values.ndim + 1]
        variables[name] = dimensions, values.reshape(CHAINS, -1, *values.shape[1:])
    dataset = xr.Dataset(variables)
    return dataset.assign_coords({name: np.arange(size) for name, size in dataset.sizes.items()})
