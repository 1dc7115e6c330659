"""A posterior density that is evaluated from Python: the normal model, or any with replaced priors.

The model's own density has the likelihood and the default priors. PyTensor compiles only the
replaced priors, each of which brings its own transform to an unconstrained value.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from nutpie.compiled_pyfunc import from_pyfunc
from nutpie.sample import CompiledModel

from popnoise.posterior.compiled_prior import compile_prior
from popnoise.posterior.fitted_model import FittedModel, ParameterDraws
from popnoise.posterior.mixture.kernel.compiled_density import CompiledDensity
from popnoise.posterior.mixture.kernel.packing import pack_data
from popnoise.posterior.mixture.model import MixtureModel
from popnoise.posterior.mixture.parameters import compute_initial_vector, locate_parameters
from popnoise.posterior.models.normal import PARAMETERS, NormalModel
from popnoise.posterior.models.normal_density import NormalDensity
from popnoise.posterior.models.priors import Priors, describe
from popnoise.posterior.pytensor_settings import override_pytensor_settings
from popnoise.posterior.whitening import Evaluate, Whitening
from popnoise.results import Floats

FLAT_PRIOR_SD = 1e100  # the kernel's normal prior is then constant


class PymcDensity:
    """The posterior of `model.build(priors)`."""

    def __init__(self, model: FittedModel, priors: Priors | None) -> None:
        priors = priors or {}
        with override_pytensor_settings():
            pymc_model = model.build(priors)  # which validates the priors
            self.prior_texts = describe(pymc_model)
        self._shapes = {variable.name: variable.type.shape for variable in pymc_model.free_RVs}
        if isinstance(model, MixtureModel):
            self._evaluate_model, self.initial_vector = _create_mixture_density(model, priors)
            self._slices = locate_parameters(model.parameters)
            self._positive_names = {each.name for each in model.parameters if each.is_positive}
        else:
            assert isinstance(model, NormalModel)
            density = NormalDensity(model, priors)
            self._evaluate_model = density.evaluate
            self.initial_vector = density.initial_vector
            self._slices = {name: slice(index, index + 1) for index, name in enumerate(PARAMETERS)}
            self._positive_names = set(PARAMETERS) - {"mean"}
        self._priors = {
            name: compile_prior(priors[name]) for name in self._slices if name in priors
        }
        for name, prior in self._priors.items():
            self.initial_vector[self._slices[name]] = prior.initial_element

    # The sampler rejects a point whose density is not finite.
    @np.errstate(all="ignore")
    def evaluate(self, vector: Floats, /) -> tuple[float, Floats]:
        log_prior = 0.0
        prior_gradient = np.zeros(len(vector))
        model_vector = vector.copy()
        model_slopes = np.ones(len(vector))
        for name, prior in self._priors.items():
            elements = self._slices[name]
            log_density, gradient, values, slopes = prior.evaluate(vector[elements])
            if name in self._positive_names:
                slopes = slopes / values
                values = np.log(values)
            log_prior += float(log_density)
            prior_gradient[elements] = gradient
            model_vector[elements] = values
            model_slopes[elements] = slopes
        model_density, model_gradient = self._evaluate_model(model_vector)
        return float(log_prior + model_density), prior_gradient + model_slopes * model_gradient

    def create_sampler_model(self, whitening: Whitening) -> CompiledModel:
        def evaluate_point(point: Floats) -> tuple[float, Floats]:
            log_density, gradient = self.evaluate(whitening.unwhiten(point))
            return log_density, whitening.axes @ gradient

        def store_point(point: Floats) -> dict[str, Floats]:
            return {"point": point.copy()}

        size = len(self.initial_vector)
        return from_pyfunc(
            size,
            lambda: evaluate_point,
            lambda *seeds: store_point,
            [np.dtype(float)],
            [(size,)],
            ["point"],
            make_initial_point_fn=whitening.draw_initial_point,
        )

    def constrain(self, vectors: Floats) -> ParameterDraws:
        draws = {}
        for name, elements in self._slices.items():
            values = vectors[:, elements].ravel()
            if name in self._priors:
                _, _, values, _ = self._priors[name].evaluate(values)
            elif name in self._positive_names:
                values = np.exp(values)
            draws[name] = values.reshape(len(vectors), *self._shapes[name])
        return draws


def _create_mixture_density(
    model: MixtureModel, excluded_priors: Collection[str]
) -> tuple[Evaluate, Floats]:
    """Return the kernel without the priors in `excluded_priors`, and an initial vector."""
    parameters = []
    for parameter in model.parameters:
        if parameter.name in excluded_priors:
            parameter = replace(parameter, family="Normal", location=0, sd=FLAT_PRIOR_SD)
        parameters.append(parameter)
    initial_vector = compute_initial_vector(model.parameters)
    initial_vector[: len(model.basis.mode)] = model.basis.mode
    data = pack_data(model.likelihood, model.clusters, parameters)
    return CompiledDensity(data, len(initial_vector)).evaluate, initial_vector
