"""Fit the hierarchical model to one set of cells, or to many on every core."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from popnoise.bias import parse_accepted_codes
from popnoise.cells.preparation import prepare
from popnoise.errors import ConvergenceError, PopnoiseError, require_count
from popnoise.keywords import takes_options
from popnoise.moments.censoring import enable_censoring, report_censoring
from popnoise.moments.closed_form import NoiseEstimate, estimate
from popnoise.options import Context, Modelling, Sampling, Scaling
from popnoise.posterior.agreement import require_agreement
from popnoise.posterior.densities import create_density
from popnoise.posterior.models.hierarchy import MODELS, require_fittable
from popnoise.posterior.predictive import PredictiveCheck, check_prior
from popnoise.posterior.result import NoisePosterior
from popnoise.posterior.sampling import CHAINS, DRAWS, sample
from popnoise.progress import progress_bars
from popnoise.randomness import chosen_seed

if TYPE_CHECKING:
    import pymc as pm

MOST_DRAWS = 25_000


@takes_options
def fit(
    first: ArrayLike,
    second: ArrayLike | None = None,
    *,
    level: float = 0.95,
    scaling: Scaling,
    modelling: Modelling,
    sampling: Sampling,
    context: Context,
) -> NoisePosterior:
    """The posterior of intrinsic and extrinsic noise (Fu and Pachter's model, section 2).

    Args:
        first: One reporter, with a value for each cell. NaN, None and masked values are missing.
        second: The other. Labelled arrays are matched by label, as is `size`. Without it
            there is only a `total`.
        level: The intervals' probability.

    Returns:
        A `NoisePosterior`, with medians and intervals, the `trace`, and `cells()` for each cell.

    Raises:
        BiasError: The posterior contradicts the closed form, so the model does not suit the cells.
        ConvergenceError: The most careful settings failed too. Its `result` holds that fit.
        DataError: The cells are too few, cannot be paired, or hold no two signals.
        OptionError: An option or a prior is not a possible one.

    Example:
        >>> cells = popnoise.simulate(2000, intrinsic=0.02, seed=1)
        >>> round(popnoise.fit(cells.first, cells.second, seed=1).intrinsic.value, 2)
        0.02
    """
    context = enable_censoring(context, scaling, modelling)
    closed_form = estimate(first, second, level=level, scaling=scaling, context=context)
    (result,) = fit_many(
        [closed_form], accept=context.accept, modelling=modelling, sampling=sampling
    )
    if isinstance(result, PopnoiseError):
        raise result
    return result


@takes_options
def fit_many(
    estimates: Sequence[NoiseEstimate],
    *,
    accept: str | Sequence[str] = (),
    modelling: Modelling,
    sampling: Sampling,
) -> list[NoisePosterior | PopnoiseError]:
    """Fit the cells of several closed-form estimates, on every core.

    Args:
        estimates: Results of `estimate`. Fit i uses `seed + i`, so that `fit` can repeat it.
        accept: Codes of refusals to override. Each cause is then reported as a warning.

    Returns:
        A `NoisePosterior` for each, or the error of a fit that failed.

    Raises:
        OptionError: An estimate has leading axes, or an option is not possible.

    Example:
        >>> wells = [popnoise.simulate(200, seed=well) for well in (1, 2)]
        >>> estimates = [popnoise.estimate(well.first, well.second) for well in wells]
        >>> [post.options["seed"] for post in popnoise.fit_many(estimates, seed=7)]
        [7, 8]
    """
    seed, model = chosen_seed(sampling.seed), modelling.model
    draws = DRAWS if sampling.draws is None else sampling.draws
    require_count("--draws", draws, 10, MOST_DRAWS)
    for closed_form in estimates:
        require_fittable(closed_form.data, model)
    estimates = [report_censoring(closed_form, modelling) for closed_form in estimates]
    accepted_codes = parse_accepted_codes(accept)

    def attempt(position: int) -> NoisePosterior | PopnoiseError:
        try:
            result = _fit(estimates[position], modelling, seed + position, int(draws))
            if not modelling.priors:  # a user's priors may be meant to move the posterior
                require_agreement(result, result.closed_form, accepted_codes)
            return result
        except PopnoiseError as error:
            return error

    # The chains run outside Python's lock, so threads keep every core busy on one compilation.
    with (
        progress_bars(sampling.progress) as bars,
        ThreadPoolExecutor((os.cpu_count() or 1) // CHAINS + 2) as pool,
    ):
        count = len(estimates)
        task = bars.add_task("Compiling and sampling", total=count if count > 1 else None)
        results = []
        # A lone fit stays in this thread, where Ctrl-C reaches it at once.
        for result in pool.map(attempt, range(count)) if count > 1 else map(attempt, range(count)):
            results.append(result)
            bars.advance(task)
    return results


def _fit(closed_form: NoiseEstimate, modelling: Modelling, seed: int, draws: int) -> NoisePosterior:
    model = MODELS[modelling.model].from_cells(closed_form.data)
    density = create_density(model, modelling.priors)
    # A stream of its own: data simulated under the same seed must not steer the draws.
    rng = np.random.default_rng([seed, 1])
    trace, diagnostics = sample(model, density, draws, rng)
    result = NoisePosterior.from_trace(
        trace,
        closed_form,
        diagnostics,
        density.prior_texts,
        modelling.model,
        seed,
        draws,
        fitted_model=model,
        replaced_priors=modelling.priors,
    )
    if diagnostics.faults:
        remedy = "Ask for more draws, or use the closed form from estimate."
        raise ConvergenceError(f"{diagnostics.describe()} {remedy}", result)
    return result


@takes_options
def build_model(
    first: ArrayLike,
    second: ArrayLike | None = None,
    *,
    scaling: Scaling,
    modelling: Modelling,
    context: Context,
) -> "pm.Model":
    """The PyMC model that `fit` samples, given the same arguments.

    Args:
        first: One reporter, as for `fit`.
        second: The other, if there are two.

    Returns:
        A `pm.Model` to inspect, extend or sample. The default model's noise is conditional on the
        cells: call its `set_data("count_weight", 0.0)` before drawing from the prior.

    Raises:
        DataError: The cells cannot be used.
        OptionError: An option or a prior is not a possible one.

    Example:
        >>> cells = popnoise.simulate(200, seed=1)
        >>> popnoise.build_model(cells.first, cells.second).free_RVs[0].name
        'mean_shift'
    """
    context = enable_censoring(context, scaling, modelling)
    cells = prepare(first, second, scaling=scaling, context=context)
    require_fittable(cells, modelling.model)
    from popnoise.posterior.pytensor_settings import override_pytensor_settings

    model = MODELS[modelling.model].from_cells(cells)
    with override_pytensor_settings():
        return model.build(modelling.priors)


@takes_options
def prior_predictive(
    first: ArrayLike,
    second: ArrayLike | None = None,
    *,
    seed: int | None = 0,
    scaling: Scaling,
    modelling: Modelling,
    context: Context,
) -> PredictiveCheck:
    """Data sets simulated from the priors alone, beside the observed cells.

    Args:
        first: One reporter, as for `fit`.
        second: The other, if there are two.
        seed: Of the simulations.

    Returns:
        A table of statistics, observed and simulated, with `to_frame` and `plot`.

    Raises:
        DataError: The cells cannot be used.
        OptionError: An option or a prior is not a possible one.

    Example:
        >>> cells = popnoise.simulate(200, seed=1)
        >>> list(popnoise.prior_predictive(cells.first, cells.second).to_frame())
        ['observed', 'lower', 'upper', 'inside']
    """
    context = enable_censoring(context, scaling, modelling)
    cells = prepare(first, second, scaling=scaling, context=context)
    require_fittable(cells, modelling.model)
    return check_prior(cells, MODELS[modelling.model].from_cells(cells), modelling.priors, seed)
