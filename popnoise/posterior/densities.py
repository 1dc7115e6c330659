"""A model's posterior density, in the form that the sampler needs."""

from typing import TYPE_CHECKING, Protocol

import numpy as np

from popnoise.posterior.fitted_model import FittedModel, ParameterDraws
from popnoise.posterior.mixture.kernel.compiled_density import CompiledDensity
from popnoise.posterior.mixture.kernel.packing import pack_data
from popnoise.posterior.mixture.kernel.softplus import (
    SOFTPLUS_SCALES,
    convert_from_logarithm,
    convert_to_logarithm,
)
from popnoise.posterior.mixture.model import MixtureModel
from popnoise.posterior.mixture.parameters import (
    compute_initial_vector,
    constrain_vectors,
    locate_parameters,
)
from popnoise.posterior.whitening import Whitening
from popnoise.results import Floats

if TYPE_CHECKING:
    from nutpie.sample import CompiledModel

    from popnoise.posterior.models.priors import Priors


class PosteriorDensity(Protocol):
    """A log density of an unconstrained vector."""

    initial_vector: Floats
    prior_texts: dict[str, str]

    def evaluate(self, vector: Floats, /) -> tuple[float, Floats]:
        """Return the log density, up to a constant, and its gradient."""

    def create_sampler_model(self, whitening: Whitening) -> "CompiledModel":
        """Return the density of the whitened vector. It stores each draw as "point"."""

    def constrain(self, vectors: Floats) -> ParameterDraws:
        """Return the free parameters of each row of `vectors`."""


class DefaultDensity(CompiledDensity):
    """The default model under its default priors, which needs neither PyMC nor compilation."""

    def __init__(self, model: MixtureModel) -> None:
        self._parameters = model.parameters
        others = compute_initial_vector(model.parameters)[len(model.basis.mode) :]
        self.initial_vector = np.concatenate([model.basis.mode, others])
        self.prior_texts = {each.name: each.describe_prior() for each in model.parameters}
        slices = locate_parameters(model.parameters)
        self._softplus_elements = [
            (slices[name], scale) for name, scale in SOFTPLUS_SCALES.items() if name in slices
        ]
        for elements, scale in self._softplus_elements:
            logarithm = self.initial_vector[elements]
            self.initial_vector[elements] = convert_from_logarithm(logarithm, scale)
        data = pack_data(model.likelihood, model.clusters, model.parameters, SOFTPLUS_SCALES)
        super().__init__(data, len(self.initial_vector))

    def constrain(self, vectors: Floats) -> ParameterDraws:
        vectors = vectors.copy()
        for elements, scale in self._softplus_elements:
            vectors[..., elements] = convert_to_logarithm(vectors[..., elements], scale)
        return constrain_vectors(self._parameters, vectors)


def create_density(model: FittedModel, priors: "Priors | None") -> PosteriorDensity:
    if isinstance(model, MixtureModel) and not priors:
        return DefaultDensity(model)
    from popnoise.posterior.pymc_density import PymcDensity

    return PymcDensity(model, priors)
