"""The default model in PyMC."""

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from popnoise.errors import OptionError
from popnoise.posterior.mixture.parameters import Parameter
from popnoise.posterior.models.priors import Priors, register

if TYPE_CHECKING:
    from popnoise.posterior.mixture.model import MixtureModel

OUTLIER_PARAMETERS = ("mean_outliers", "variance_outliers")
PYTENSOR = SimpleNamespace(
    clip=pt.clip,
    concatenate=pt.concatenate,
    cumsum=pt.cumsum,
    exp=pt.exp,
    gammaincinv=pt.gammaincinv,
    log=pt.log,
    ndtr=lambda scores: pt.erfc(-scores / np.sqrt(2)) / 2,
    ndtri=lambda probabilities: -np.sqrt(2) * pt.erfcinv(2 * probabilities),
    softmax=pt.special.softmax,
    sqrt=pt.sqrt,
    stack=pt.stack,
)


def build_pymc_model(model: "MixtureModel", priors: Priors | None) -> pm.Model:
    defaults = {parameter.name: _create_prior(parameter) for parameter in model.parameters}
    # One set of priors must serve groups with outliers and groups without.
    absent_names = set(OUTLIER_PARAMETERS) - defaults.keys()
    priors = {name: prior for name, prior in (priors or {}).items() if name not in absent_names}
    counts = model.likelihood.observations.counts.astype(int)
    with pm.Model(model=None) as pymc_model:
        values = register(defaults, priors)
        population = model.compute_population(PYTENSOR, values)
        pm.NegativeBinomial(
            "cell_counts", mu=population.expected_counts, alpha=population.shapes, observed=counts
        )
        if model.clusters is not None:
            clusters = model.clusters
            variances = clusters.compute_contrast_variances(PYTENSOR, values)[:, None]
            pm.Gamma(
                "cluster_sums_of_squares",
                alpha=clusters.contrast_counts / 2,
                beta=0.5 / (variances + clusters.sampling_variances),
                observed=clusters.sums_of_squares,
            )
        count_weight = pm.Data("count_weight", 1.0)
        for name, value in model.compute_noise(PYTENSOR, values, population, count_weight).items():
            pm.Deterministic(name, value)

    for parameter in model.parameters:
        if parameter.is_positive and _allows_negative_values(priors.get(parameter.name)):
            raise OptionError(
                f"{parameter.name} is positive, but its prior allows negative values. Use one "
                "such as pm.HalfNormal.dist(0.5) or pm.LogNormal.dist(0, 1)."
            )
    return pymc_model


def _allows_negative_values(prior: Any) -> bool:
    if prior is None:
        return False
    return bool(np.isfinite(pm.logp(prior, -1e-9).eval(mode="FAST_COMPILE")))


def _create_prior(parameter: Parameter) -> Any:
    distribution = getattr(pm, parameter.family)
    if parameter.family == "HalfNormal":
        return distribution.dist(parameter.sd, size=parameter.size)
    return distribution.dist(parameter.location, parameter.sd, size=parameter.size)
