"""A user's prior as a compiled function of the sampler's unconstrained values."""

import threading
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point

from popnoise.posterior.models.priors import register
from popnoise.posterior.pytensor_settings import override_pytensor_settings
from popnoise.results import Floats


class CompiledPrior:
    """It is applied to each element of a vector, so one compilation serves every data set."""

    def __init__(self, prior: Any) -> None:
        self._lock = threading.Lock()  # a compiled function reuses its buffers
        with pm.Model(model=None) as model:
            (variable,) = register({"value": prior}, None).values()
        elements = pt.dvector("elements")
        values = elements
        log_jacobian = pt.zeros(())
        centre = support_point(variable)
        transform = model.rvs_to_transforms[variable]
        if transform is not None:
            values = transform.backward(elements, *variable.owner.inputs)
            log_jacobian = transform.log_jac_det(elements, *variable.owner.inputs)
            centre = transform.forward(centre, *variable.owner.inputs)
        self.initial_element = float(centre.eval(mode="FAST_COMPILE"))
        log_density = (pm.logp(variable, values) + log_jacobian).sum()
        gradient = pt.grad(log_density, elements, disconnected_inputs="ignore")
        slopes = pt.grad(values.sum(), elements)
        outputs = [log_density, gradient, values, slopes]
        self._function = pm.compile([elements], outputs, mode="NUMBA", trust_input=True)
        self.evaluate(np.array([self.initial_element]))  # Numba compiles on the first call

    def evaluate(self, elements: Floats) -> list[Floats]:
        """Return the log density, its gradient, the parameter's values and their derivatives."""
        with self._lock:
            return [np.array(output) for output in self._function(np.array(elements, float))]


_COMPILED_PRIORS: WeakKeyDictionary[Any, CompiledPrior] = WeakKeyDictionary()


def compile_prior(prior: Any) -> CompiledPrior:
    """Return the compiled form of a scalar distribution, which is kept as long as that exists."""
    with override_pytensor_settings():
        if prior not in _COMPILED_PRIORS:
            _COMPILED_PRIORS[prior] = CompiledPrior(prior)
        return _COMPILED_PRIORS[prior]
