"""The compiled kernel against the PyMC model, and F's tables against simulated cells."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.special import digamma, expit, gammaln

import popnoise
from popnoise.posterior.densities import DefaultDensity
from popnoise.posterior.mixture.coordinates import Points
from popnoise.posterior.mixture.grid import build_grid
from popnoise.posterior.mixture.kernel.softplus import SOFTPLUS_SCALES
from popnoise.posterior.mixture.kernel.special import compute_log1p, compute_log_rising_factorial
from popnoise.posterior.mixture.likelihood import CellLikelihood
from popnoise.posterior.mixture.model import MixtureModel
from popnoise.posterior.mixture.parameters import locate_parameters
from popnoise.posterior.mixture.reporters import CLASS_COUNT
from popnoise.posterior.pytensor_settings import override_pytensor_settings


def prepare_case(name):
    rng = np.random.default_rng(1)
    means = rng.lognormal(0, 0.5, 600)
    pair = means * rng.lognormal(0, 0.2, (2, 600))
    if name == "counts":
        return popnoise.prepare(*rng.poisson(4 * means, (2, 600)))
    if name == "one reporter":
        return popnoise.prepare(pair[0], cluster=np.arange(600) % 9)
    if name == "censored":
        return popnoise.prepare(*np.minimum(pair, 2), accept="looks-saturated")
    if name == "dark":
        pair = pair * (rng.random(600) < 0.6) + rng.normal(0, 0.05, (2, 600))
        return popnoise.prepare(*pair, background=rng.normal(0, 0.05, (2, 500)), expressing=True)
    pair = rng.normal(1, 0.05, 600) + rng.normal(0, 0.02, (2, 600))
    pair[:, 7] = 2.5
    pair[:, 9] = 1.3, 0.7
    return popnoise.prepare(*pair, cluster=rng.integers(12, size=600), detector_max=3)


@pytest.mark.parametrize(
    ("case", "expected_parameter"),
    [
        ("counts", "variance_level"),
        ("one reporter", "cluster_mean_sd"),
        ("censored", "tail_decay"),
        ("dark", "dark_odds"),
        ("outliers and clusters", "variance_outliers"),
    ],
)
def test_kernel_equals_the_pymc_density_and_gradient(case, expected_parameter):
    model = MixtureModel.from_cells(prepare_case(case))
    density = DefaultDensity(model)
    slices = locate_parameters(model.parameters)
    assert expected_parameter in slices
    with override_pytensor_settings():
        pymc_model = model.build(None)
        compute_logp = pymc_model.compile_logp(sum=False, mode="FAST_COMPILE")
    assert not pymc_model.potentials

    def evaluate_pymc(vector):
        point = {}
        for variable, index in zip(pymc_model.value_vars, slices.values(), strict=True):
            point[variable.name] = vector[index].reshape(variable.type.shape)
        log_jacobian = 0
        for name in SOFTPLUS_SCALES.keys() & slices.keys():  # PyMC's coordinate is the logarithm
            coordinate = point[f"{name}_log__"]
            softplus = np.logaddexp(0, coordinate)
            point[f"{name}_log__"] = np.log(SOFTPLUS_SCALES[name] * softplus)
            log_jacobian += np.log(expit(coordinate) / softplus)
        return log_jacobian + sum(term.sum() for term in compute_logp(point))

    rng = np.random.default_rng(2)
    first, second = density.initial_vector + rng.normal(0, 0.05, (2, len(density.initial_vector)))
    value, gradient = density.evaluate(first)
    expected_change = evaluate_pymc(second) - evaluate_pymc(first)
    assert density.evaluate(second)[0] - value == pytest.approx(expected_change, abs=1e-6)
    for step in 1e-5 * np.eye(len(first)):
        slope = (evaluate_pymc(first + step) - evaluate_pymc(first - step)) / 2e-5
        assert gradient @ step / 1e-5 == pytest.approx(slope, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("family", ["normal", "multiplicative", "counts"])
def test_tables_match_cells_simulated_from_one_class(family):
    rng = np.random.default_rng(3)
    cells = prepare_case("counts")
    if family != "counts":
        truth = popnoise.simulate(600, means="lognormal", variance_power=2, seed=3)
        cells = popnoise.prepare(truth.first, truth.second)
    grid = build_grid(cells, is_multiplicative=family == "multiplicative")
    likelihood = CellLikelihood.from_grid(cells, grid)
    level, variance_class, count = 25, 10, 400_000
    means = rng.uniform(*grid.level_edges[level : level + 2], count)
    variances = likelihood.family.compute_variances(np.full(count, level), means)
    variances = variances[:, variance_class]

    if family == "counts":
        shape = means**2 / (variances - means)
        shares = 2 * np.array([[1], [-1]]) * (likelihood.family.first_share - 0.5) + 1
        pair = rng.negative_binomial(shares * shape, shape / (shape + means))
        average, difference = pair.mean(axis=0), pair[0] - pair[1]
    else:
        average = rng.normal(means, np.sqrt(variances / 2))
        sds = np.sqrt(2 * variances)
        if family == "multiplicative":
            log_variance = np.log1p(variances / means**2 / 2)
            average = means * rng.lognormal(-log_variance / 2, np.sqrt(log_variance))
            sds *= average / means * np.exp(-log_variance / 2)
        difference = rng.normal(grid.pilot.compute_offset(average), sds)

    bins = grid.find_bins(Points(average, difference, np.zeros(count, bool)))
    class_weights = np.zeros((len(grid.level_centres), CLASS_COUNT))
    class_weights[level, variance_class] = 1
    expected = likelihood.quadrature.mix_classes(class_weights)
    frequencies = np.bincount(bins, minlength=len(expected)) / count
    assert abs(frequencies - expected).sum() < 0.03


def test_log1p_matches_numpy_at_every_magnitude():
    values = 10 ** np.random.default_rng(4).uniform(-30, 30, 2000)
    computed = [compute_log1p(value) for value in values]
    np.testing.assert_allclose(computed, np.log1p(values), rtol=1e-13)


def test_log_rising_factorial_matches_scipy():
    rng = np.random.default_rng(5)
    bases = 10 ** rng.uniform(-2, 5, 500)
    counts = np.floor(10 ** rng.uniform(-0.5, 5, 500))
    values, slopes = np.transpose(
        list(map(compute_log_rising_factorial, bases, counts, strict=True))
    )
    np.testing.assert_allclose(values, gammaln(bases + counts) - gammaln(bases), 1e-9, 1e-9)
    np.testing.assert_allclose(slopes, digamma(bases + counts) - digamma(bases), 1e-9, 1e-9)


def test_manual_lists_every_prior():
    manual = (Path(__file__).parents[2] / "docs/theory/methods.md").read_text("utf-8")
    table = manual.split("## Priors")[1].split("## Limits")[0]
    rows = [line.split("|") for line in table.splitlines() if line.startswith("| `")]
    documented = {name: row[2] for row in rows for name in re.findall(r"`(\w+)`", row[1])}
    models = [MixtureModel.from_cells(prepare_case(name)) for name in ("dark", "outliers")]
    parameters = {each.name: each for model in models for each in model.parameters}
    assert documented.keys() == parameters.keys()
    for name, prior in documented.items():
        if "*" not in prior:  # the others depend on the data
            expected = parameters[name].describe_prior().replace("HalfNormal(0, ", "HalfNormal(")
            assert prior.strip().replace("−", "-") == expected
