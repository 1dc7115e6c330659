"""Draws and densities of a model's priors, with a user's replacements.

PyMC is imported only where it is needed, since a default fit runs without it.
"""

from typing import TYPE_CHECKING

import numpy as np

from popnoise.posterior.fitted_model import DETERMINISTICS, FittedModel, ParameterDraws
from popnoise.results import Floats

if TYPE_CHECKING:
    from popnoise.posterior.models.priors import Priors


def draw_prior(
    model: FittedModel,
    priors: "Priors | None",
    draw_count: int,
    rng: np.random.Generator,
    *,
    deterministics: bool = False,
) -> dict[str, Floats]:
    """Return draws of the free parameters and, if `deterministics`, of the reported quantities."""
    import pymc as pm

    from popnoise.posterior.pytensor_settings import override_pytensor_settings

    with override_pytensor_settings():
        pymc_model = model.build(priors)
        if "count_weight" in pymc_model.named_vars:
            pymc_model.set_data("count_weight", 0.0)
        variables = list(pymc_model.free_RVs)
        if deterministics:
            variables += [each for each in pymc_model.deterministics if each.name in DETERMINISTICS]
        # For a few hundred draws, compiling would take longer than evaluating in Python.
        values = pm.draw(variables, draw_count, random_seed=rng, mode="FAST_COMPILE")
    return {variable.name: draws for variable, draws in zip(variables, values, strict=True)}


def evaluate_log_prior(
    model: FittedModel, priors: "Priors | None", draws: ParameterDraws
) -> dict[str, Floats]:
    """Return each parameter's log prior density, with one value for each draw."""
    densities = dict(model.compute_log_prior(draws))
    if priors:
        densities |= _evaluate_replaced_priors(priors, draws)
    return {name: values.reshape(len(values), -1).sum(axis=1) for name, values in densities.items()}


def _evaluate_replaced_priors(priors: "Priors", draws: ParameterDraws) -> dict[str, Floats]:
    import pymc as pm

    from popnoise.posterior.pytensor_settings import override_pytensor_settings

    densities = {}
    with override_pytensor_settings():
        for name in priors.keys() & draws.keys():
            densities[name] = pm.logp(priors[name], draws[name]).eval(mode="FAST_COMPILE")
    return densities
