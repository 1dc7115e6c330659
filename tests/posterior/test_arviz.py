"""ArviZ's functions work on `to_arviz()` with their default arguments."""

from dataclasses import replace

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import popnoise
from popnoise.posterior.fitted_model import extract_draws

MODELS = ["mixture", "normal"]
CELL_COUNT = 150


@pytest.fixture(scope="module")
def reporters():
    """Skewed cells, which the normal model does not describe. Row 2 is left out."""
    truth = popnoise.simulate(
        CELL_COUNT + 1, seed=1, means="lognormal", extrinsic=0.4, variance_power=2
    )
    truth.first[2] = np.nan
    return truth.first, truth.second


@pytest.fixture(scope="module")
def posteriors(reporters):
    options = {"seed": 1, "accept": "posterior-misses"}
    return {model: popnoise.fit(*reporters, model=model, **options) for model in MODELS}


@pytest.fixture(scope="module")
def trees(posteriors):
    return {model: post.to_arviz() for model, post in posteriors.items()}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("model", MODELS)
def test_loo_is_reliable(trees, model):
    loo = az.loo(trees[model], pointwise=True)
    assert loo.n_data_points == CELL_COUNT
    assert np.mean(loo.pareto_k > 0.7) < 0.02
    assert 1 < loo.p < 30


def test_compare_prefers_the_mixture_for_skewed_cells(trees):
    table = az.compare(trees)
    assert list(table.index) == ["mixture", "normal"]
    assert abs(table["elpd_diff"]["normal"]) > 2 * table["dse"]["normal"]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("group", ["posterior_predictive", "prior_predictive"])
def test_plot_ppc_dist_draws_both_variables(trees, model, group):
    plots = az.plot_ppc_dist(trees[model], group=group)
    assert list(plots.viz["plot"].data_vars) == ["average", "difference"]


@pytest.mark.parametrize("model", MODELS)
def test_plot_prior_posterior_draws_the_noise(trees, model):
    plots = az.plot_prior_posterior(trees[model])
    assert {"intrinsic", "extrinsic", "variance_spread"} <= set(plots.viz["plot"].data_vars)


@pytest.mark.parametrize("model", MODELS)
def test_psense_summary_shows_an_informative_likelihood(trees, model):
    table = az.psense_summary(trees[model])
    assert table["likelihood"]["intrinsic"] > 0.05
    assert np.isfinite(table["prior"]).all()


@pytest.mark.parametrize("model", MODELS)
def test_log_likelihood_has_each_cell_under_its_input_row(posteriors, trees, model):
    post = posteriors[model]
    log_likelihood = trees[model]["log_likelihood/cells"]
    assert log_likelihood["cell"].to_numpy().tolist() == [0, 1, *range(3, CELL_COUNT + 1)]
    first_draws = extract_draws(post.trace["posterior"].to_dataset().isel(draw=[0]))
    expected = post.fitted_model.compute_log_likelihood(first_draws, np.arange(CELL_COUNT))
    np.testing.assert_allclose(log_likelihood.isel(draw=0), expected, rtol=1e-5)


def test_folds_keep_the_whole_likelihood_and_agree_between_models(posteriors, trees):
    folded = {model: post.to_arviz(max_cells=40) for model, post in posteriors.items()}
    for model, tree in folded.items():
        assert tree["posterior_predictive"].sizes["cell"] == 40
        assert tree["log_likelihood"].sizes["fold"] == 40
        expected = trees[model]["log_likelihood/cells"].sum("cell")
        xr.testing.assert_allclose(tree["log_likelihood/cells"].sum("fold"), expected)
    xr.testing.assert_equal(folded["mixture"]["observed_data"], folded["normal"]["observed_data"])
    assert az.compare(folded).index[0] == "mixture"


def test_vector_parameters_are_included_on_request(posteriors):
    post = posteriors["mixture"]
    tree = post.to_arviz(vector_parameters=True)
    xr.testing.assert_equal(tree["posterior"], post.trace["posterior"])
    assert list(tree["prior"].data_vars) == list(tree["posterior"].data_vars)
    expected_names = {name for name in post.priors if not name.endswith("_error")}
    assert set(tree["log_prior"].data_vars) == expected_names


@pytest.mark.parametrize("model", MODELS)
def test_loaded_posterior_gives_the_same_groups(posteriors, trees, model, tmp_path):
    posteriors[model].save(tmp_path / "fit.nc")
    xr.testing.assert_equal(popnoise.load(tmp_path / "fit.nc").to_arviz(), trees[model])


def test_replaced_priors_are_used_before_and_after_saving(posteriors, tmp_path):
    priors = {"variance_spread": pm.Gamma.dist(400, 200)}
    post = replace(posteriors["normal"], replaced_priors=priors)
    post.save(tmp_path / "first.nc")
    popnoise.load(tmp_path / "first.nc").save(tmp_path / "second.nc")
    for tree in (post.to_arviz(), popnoise.load(tmp_path / "second.nc").to_arviz()):
        expected = stats.gamma.logpdf(tree["posterior/variance_spread"], 400, scale=1 / 200)
        np.testing.assert_allclose(tree["log_prior/variance_spread"], expected, rtol=1e-4)
        assert tree["prior/variance_spread"].mean() == pytest.approx(2, abs=0.03)
