"""The model's free parameters and their default priors, which need no PyMC to evaluate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from popnoise.posterior.mixture.array_backend import Array, Backend
from popnoise.results import Floats

type PriorFamily = Literal["Normal", "LogNormal", "HalfNormal"]


@dataclass(frozen=True)
class Parameter:
    """A scalar, or a vector whose elements have the same prior."""

    name: str
    family: PriorFamily
    location: float
    """PyMC's `mu`. It is zero for a half-normal."""
    sd: float
    size: int | None = None

    @property
    def is_positive(self) -> bool:
        """Whether the unconstrained value is the parameter's logarithm."""
        return self.family != "Normal"

    @property
    def element_count(self) -> int:
        return self.size or 1

    def describe_prior(self) -> str:
        return f"{self.family}({self.location:.3g}, {self.sd:.3g})"

    def compute_log_prior(self, values: Floats) -> Floats:
        """Return the log density of each of `values`, on the parameter's own scale."""
        log_constant = -np.log(self.sd * np.sqrt(2 * np.pi))
        if self.family == "HalfNormal":
            log_constant += np.log(2)
        elif self.family == "LogNormal":
            values = np.log(values)
            log_constant = log_constant - values
        return log_constant - ((values - self.location) / self.sd) ** 2 / 2


def locate_parameters(parameters: Sequence[Parameter]) -> dict[str, slice]:
    """Return where each parameter lies in the unconstrained vector."""
    slices = {}
    start = 0
    for parameter in parameters:
        slices[parameter.name] = slice(start, start + parameter.element_count)
        start += parameter.element_count
    return slices


def constrain_vectors(parameters: Sequence[Parameter], vectors: Floats) -> dict[str, Floats]:
    """Return the values by name, from unconstrained vectors along the last axis."""
    slices = locate_parameters(parameters)
    values = {}
    for parameter in parameters:
        value = vectors[..., slices[parameter.name]]
        if parameter.is_positive:
            value = np.exp(value)
        if parameter.size is None:
            value = value[..., 0]
        values[parameter.name] = value
    return values


def unconstrain_values(
    xp: Backend, parameters: Sequence[Parameter], values: Mapping[str, Array]
) -> Array:
    """Return the unconstrained vector, along the last axis."""
    parts = []
    for parameter in parameters:
        value = values[parameter.name]
        if parameter.is_positive:
            value = xp.log(value)
        if parameter.size is None:
            value = value[..., None]
        parts.append(value)
    return xp.concatenate(parts, axis=-1)


def compute_initial_vector(parameters: Sequence[Parameter]) -> Floats:
    """Return an unconstrained vector near the centre of each prior."""
    elements = []
    for parameter in parameters:
        value = parameter.location
        if parameter.family == "HalfNormal":
            value = np.log(parameter.sd / 2)
        elements += [value] * parameter.element_count
    return np.array(elements, float)
