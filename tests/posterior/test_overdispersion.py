"""The grouped gamma factors against one exact factor for each bin, and their effect on misfit."""

import arviz as az
import numpy as np
import pytest

import popnoise
from popnoise.posterior.mixture.array_backend import NUMPY
from popnoise.posterior.mixture.bin_moments import AVERAGE_SQUARE, DIFFERENCE_SQUARE
from popnoise.posterior.mixture.model import MixtureModel
from popnoise.posterior.mixture.overdispersion import compute_predictive_probabilities
from popnoise.posterior.mixture.parameters import constrain_vectors

DRAW_COUNT = 4000


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(1)
    pair = rng.lognormal(0, 0.9, 1000) * rng.lognormal(0, 0.2, (2, 1000))
    return MixtureModel.from_cells(popnoise.prepare(*pair))


def compute_population(model, concentration):
    values = constrain_vectors(model.likelihood.design.parameters, model.basis.mode[None])
    return model.compute_population(NUMPY, values | {"concentration": np.array([concentration])})


@pytest.mark.parametrize("concentration", [30.0, 1000.0, 30_000.0])
def test_grouped_factors_match_exact_conjugate_draws(model, concentration):
    rng = np.random.default_rng(2)
    population = compute_population(model, concentration)
    observations = model.likelihood.observations
    scales = population.expected_counts / (population.shapes + population.expected_counts)
    size = DRAW_COUNT, len(observations.counts)
    weights = rng.gamma(population.shapes + observations.counts, scales, size)
    expected = weights @ observations.moments.T / weights.sum(axis=1, keepdims=True)

    parameters = model.groups.parameters
    scores = {each.name: rng.normal(size=(DRAW_COUNT, each.size)) for each in parameters}
    grouped = model.groups.compute_moments(NUMPY, scores, population, 1.0)
    for index in (AVERAGE_SQUARE, DIFFERENCE_SQUARE):
        expected_limits = np.quantile(expected[:, index], [0.025, 0.5, 0.975])
        limits = np.quantile(grouped[:, index], [0.025, 0.5, 0.975])
        assert limits == pytest.approx(expected_limits, abs=0.08 * np.ptp(expected_limits))


def test_predictive_probability_leaves_out_the_cell(model):
    population = compute_population(model, 500.0)
    counts = model.likelihood.observations.counts
    probabilities = compute_predictive_probabilities(population, counts)[0]
    scales = population.expected_counts / (population.shapes + population.expected_counts)
    for category in np.flatnonzero(counts)[::40]:
        other_counts = counts - (np.arange(len(counts)) == category)
        intensities = ((population.shapes + other_counts) * scales)[0]
        assert probabilities[category] == pytest.approx(intensities[category] / intensities.sum())


def test_prior_noise_ignores_the_counts():
    rng = np.random.default_rng(3)
    pair = rng.lognormal(0, 0.3, 20_000) * rng.lognormal(0, 0.1, (2, 20_000))
    post = popnoise.fit(*pair, seed=1)
    prior = post.to_arviz(max_cells=10)["prior/intrinsic"].to_numpy()
    lower, upper = np.quantile(prior, [0.25, 0.75])
    assert upper > 5 * lower  # the prior of variance_level alone gives a ratio of 15


@pytest.fixture(scope="module")
def misspecified_post():
    """Cells resampled from 300 have a hard upper limit, and gaps that no smooth model has."""
    rng = np.random.default_rng(4)
    pool = rng.lognormal(0, 1, 300) * rng.lognormal(0, 0.25, (2, 300))
    return popnoise.fit(*pool[:, rng.integers(300, size=20_000)], seed=1, saturated="keep")


def test_misspecified_mixture_has_no_prior_sensitivity(misspecified_post):
    tree = misspecified_post.to_arviz(max_cells=200)
    table = az.psense_summary(tree, var_names=["intrinsic", "extrinsic"])
    assert (table["prior"] < 0.05).all()


def test_misspecified_mixture_matches_the_closed_form_in_a_large_sample(misspecified_post):
    post = misspecified_post
    assert "mixture-misfits" in [note.code for note in post.notes]
    for name in ("intrinsic", "extrinsic"):
        margin = 0.5 * post.closed_form.standard_error(name)
        expected = getattr(post.closed_form, name).value
        assert getattr(post, name).value == pytest.approx(expected, abs=margin)


def test_outlier_that_the_mixture_rejects_keeps_its_weight():
    rng = np.random.default_rng(5)
    pair = rng.lognormal(0, 0.8, 20_000) * rng.lognormal(0, 0.03, (2, 20_000))
    pair[:, 100] = 1, 40
    post = popnoise.fit(*pair, seed=1)
    # The cell is most of the intrinsic noise, and the posterior median of its count is log 2.
    ratio = post.intrinsic.value / post.closed_form.intrinsic.value
    assert 0.5 < ratio < 1.5
