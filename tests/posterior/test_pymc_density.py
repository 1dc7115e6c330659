"""The sampler's density under replaced priors is that of the PyMC model."""

import numpy as np
import pymc as pm
import pytest

import popnoise
from popnoise.posterior.compiled_prior import compile_prior
from popnoise.posterior.models.hierarchy import MODELS
from popnoise.posterior.pymc_density import PymcDensity
from popnoise.posterior.pytensor_settings import override_pytensor_settings

BOUNDED = pm.Uniform.dist(0.1, 2)
UNBOUNDED = pm.StudentT.dist(4, mu=1, sigma=0.5)


@pytest.mark.parametrize(
    ("model_name", "priors"),
    [
        ("normal", {}),
        ("normal", {"variance_spread": BOUNDED, "mean": UNBOUNDED}),
        ("mixture", {"variance_spread": BOUNDED, "variance_shape": UNBOUNDED}),
    ],
)
def test_density_and_gradient_equal_those_of_the_pymc_model(model_name, priors):
    truth = popnoise.simulate(100, seed=1, means="lognormal")
    model = MODELS[model_name].from_cells(popnoise.prepare(truth.first, truth.second))
    density = PymcDensity(model, priors)
    with override_pytensor_settings():
        pymc_model = model.build(priors)
        compute_logp = pymc_model.compile_logp(mode="FAST_COMPILE")
        outputs = pymc_model.replace_rvs_by_values(pymc_model.free_RVs)
        constrain = pymc_model.compile_fn(
            outputs, inputs=pymc_model.value_vars, mode="FAST_COMPILE"
        )

    def split_vector(vector):
        point = {}
        for variable in pymc_model.value_vars:
            elements, vector = np.split(vector, [int(np.prod(variable.type.shape))])
            point[variable.name] = elements.reshape(variable.type.shape)
        return point

    rng = np.random.default_rng(1)
    start = density.initial_vector
    vector, direction = rng.normal(0, 0.1, (2, len(start)))
    vector += start
    log_density, gradient = density.evaluate(vector)
    expected_change = compute_logp(split_vector(vector)) - compute_logp(split_vector(start))
    assert log_density - density.evaluate(start)[0] == pytest.approx(expected_change, abs=0.01)
    below, above = (compute_logp(split_vector(vector + step * direction)) for step in (-1e-4, 1e-4))
    assert gradient @ direction == pytest.approx((above - below) / 2e-4, rel=0.002)
    draws = density.constrain(vector[np.newaxis])
    for variable, expected in zip(
        pymc_model.free_RVs, constrain(split_vector(vector)), strict=True
    ):
        np.testing.assert_allclose(draws[variable.name][0], expected, strict=True)


def test_prior_is_compiled_once():
    assert compile_prior(BOUNDED) is compile_prior(BOUNDED)
    assert compile_prior(BOUNDED) is not compile_prior(UNBOUNDED)
