import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import popnoise

SKEWED = {"means": "lognormal", "extrinsic": 0.25, "intrinsic": 0.05, "variance_power": 2}


def contains(interval, value):
    return interval.lower <= value <= interval.upper


@pytest.fixture(scope="module")
def truth():
    return popnoise.simulate(400, seed=1, mean=500, **SKEWED)


@pytest.fixture(scope="module")
def post(truth):
    return popnoise.fit(truth.first, truth.second, seed=1)


def test_recovers_the_truth(post, truth):
    for name in ("intrinsic", "extrinsic", "total", "extrinsic_fraction"):
        assert contains(getattr(post, name), getattr(truth, name))
    assert post.draws("total") == pytest.approx(post.draws("intrinsic") + post.draws("extrinsic"))
    assert post.warnings == ()


def test_diagnostics_agree_with_arviz(post):
    names = ["intrinsic", "extrinsic", "total"]
    ess = az.ess(post.trace, var_names=names).to_dataset().to_dataarray().min()
    assert post.diagnostics.noise_ess == pytest.approx(float(ess), rel=1e-3)
    worst = max(float(found.max()) for found in az.rhat(post.trace).data_vars.values())
    assert post.diagnostics.r_hat == pytest.approx(worst, abs=0.002)


def test_a_seed_repeats_the_draws_and_units_do_not_matter(post, truth):
    again = popnoise.fit(truth.first, truth.second, seed=1)
    np.testing.assert_array_equal(again.draws("extrinsic"), post.draws("extrinsic"))
    unseeded = popnoise.fit(truth.first * 1e6, truth.second * 1e-3)
    assert unseeded.extrinsic.value != post.extrinsic.value
    assert unseeded.extrinsic.value == pytest.approx(post.extrinsic.value, rel=0.02)
    repeated = popnoise.fit(truth.first * 1e6, truth.second * 1e-3, seed=unseeded.options["seed"])
    assert repeated.extrinsic == unseeded.extrinsic


@pytest.mark.parametrize(
    "options",
    [
        {"normalize": "none"},
        {"normalize": "none", "scaled": False},
        {"normalize": "quantile"},
        {"normalize": "log2-quantile"},
    ],
    ids=str,
)
def test_large_samples_agree_with_the_closed_form(options):
    cells = popnoise.simulate(20_000, seed=2, mean=300, gain=1.3, noise_ratio=1.3, **SKEWED)
    post = popnoise.fit(cells.first, cells.second, seed=1, **options)
    for name in ("intrinsic", "extrinsic"):
        found, closed = getattr(post, name), getattr(post.closed_form, name)
        assert found.value == pytest.approx(closed.value, rel=0.005)
        assert found.upper - found.lower == pytest.approx(closed.upper - closed.lower, rel=0.25)


@pytest.fixture(scope="module")
def varied_post():
    cells = popnoise.simulate(100_000, seed=3, mean=50, intrinsic=0.02, variance_cv=0.7)
    return popnoise.fit(cells.first, cells.second, seed=1)


def test_epsilon_is_the_variance_of_the_cell_variances(varied_post):
    assert contains(varied_post.epsilon, (0.02 * 0.7) ** 2)


def test_epsilon_is_as_precise_as_the_closed_form(varied_post):
    epsilon = varied_post.epsilon
    assert epsilon.upper < 1.3 * epsilon.lower
    assert epsilon.value == pytest.approx((0.02 * 0.7) ** 2, rel=0.02)
    assert contains(epsilon, varied_post.closed_form_values()["epsilon"])


def test_skewed_reporters_do_not_pass_for_extrinsic_noise():
    counts = np.random.default_rng(4).poisson(2, (2, 20_000))
    post = popnoise.fit(*counts, seed=1)
    assert post.extrinsic.upper < 0.015
    assert contains(post.intrinsic, 0.5)


def test_a_negative_covariance_is_reported():
    rng = np.random.default_rng(5)
    first, second = rng.multivariate_normal([10, 10], [[1, -0.6], [-0.6, 1]], 3000).T
    post = popnoise.fit(first, second, seed=1)
    assert 0 < post.extrinsic.upper < 0.01 * post.intrinsic.value
    assert post.closed_form.extrinsic.upper < 0
    assert "negative" in post.warnings[0]


@pytest.mark.parametrize("direction", [(1, 1), (1, 0), (1, -1)])
def test_a_cell_50_sds_out_is_named_and_keeps_its_own_values(direction):
    cells = popnoise.simulate(500, seed=6, intrinsic=1e-4, extrinsic=1e-4)
    first, second = cells.first.copy(), cells.second.copy()
    first[17], second[17] = 1 + 50 * first.std() * np.array(direction)
    post = popnoise.fit(first, second, seed=1)
    assert any("row 17" in warning for warning in post.warnings)
    assert contains(post.total, post.closed_form.total.value)
    table = post.cells()
    assert table["mean" if direction == (1, 1) else "variance"].idxmax() == 17


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([1.0, 2, 3, 5], [1.5, 1.8, 3.6, 4.2]),
        ([0] * 90 + [1, 2, 1, 3, 0, 1, 0, 2, 1, 1], [0] * 90 + [1, 1, 0, 2, 1, 0, 1, 3, 1, 0]),
    ],
    ids=["four cells", "mostly zeros"],
)
def test_tiny_and_sparse_samples(first, second):
    post = popnoise.fit(first, second, seed=1)
    assert contains(post.total, post.closed_form.total.value)
    assert np.isfinite(post.cells()).all(axis=None)


def test_background_and_size_are_taken_out():
    rng = np.random.default_rng(7)
    size, blank_size = rng.normal(1, 0.2, 8000), rng.normal(1, 0.2, 300)
    cells = popnoise.simulate(8000, seed=rng, mean=100, intrinsic=0.02, extrinsic=0.03)

    def autofluorescence(size):
        noise = rng.multivariate_normal([0, 0], [[150, 80], [80, 200]], len(size)).T
        return 60 * size + noise

    first, second = [cells.first, cells.second] + autofluorescence(size) + 100 * (size - 1)
    blank = (*autofluorescence(blank_size), blank_size)
    post = popnoise.fit(first, second, background=blank, size=size, seed=1)
    for name in ("intrinsic", "extrinsic"):
        found, closed = getattr(post, name), getattr(post.closed_form, name)
        assert contains(found, getattr(cells, name))
        assert found.upper - found.lower == pytest.approx(closed.upper - closed.lower, rel=0.2)


def test_cell_means_beat_the_average(post, truth):
    means = truth.cell_means / np.mean(post.means)
    average = (truth.first / post.means[0] + truth.second / post.means[1]) / 2
    assert ((post.cells()["mean"] - means) ** 2).mean() < np.mean((average - means) ** 2)


def test_cells_keep_the_input_order(truth):
    first = truth.first.copy()
    first[[3, 200]] = np.nan
    post = popnoise.fit(first, truth.second, seed=1)
    table = post.cells()
    assert len(table) == 400
    assert list(table.index[table["mean"].isna()]) == [3, 200]
    assert "normalised" in repr(table)
    means = truth.cell_means / np.mean(post.means)
    assert 0.91 < ((table.mean_lower < means) & (means < table.mean_upper)).mean() < 0.98
    assert table["variance"].corr(pd.Series(truth.cell_variances)) > 0.75


def test_failed_checks_are_retried_and_then_raised(truth):
    with pytest.raises(popnoise.ConvergenceError, match=r"after 3 runs.*effective draws") as caught:
        popnoise.fit(truth.first, truth.second, seed=1, draws=20)
    assert "did not converge" in caught.value.result.warnings[0]
    assert popnoise.fit(truth.first, truth.second, seed=1, draws=200).diagnostics.attempts > 1


def test_fit_repeats_each_result_of_fit_many():
    sets = [popnoise.simulate(n, seed=n) for n in (30, 3000)]
    fits = popnoise.fit_many([popnoise.estimate(s.first, s.second) for s in sets], seed=5)
    assert fits[1].total == popnoise.fit(sets[1].first, sets[1].second, seed=6).total


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": np.arange(400) % 20, "model": "normal"}, "cannot honour clusters"),
        ({"model": "norml"}, "Did you mean 'normal'"),
        ({"seed": -1}, "seed must be"),
        ({"draws": 10**9}, "draws must be"),
        ({"estimator": "elss"}, "fit has no option"),
        ({"priors": {"mean_sprad": pm.HalfNormal.dist(1)}}, "Did you mean 'mean_spread'"),
        ({"priors": {"tail_decay": pm.Uniform.dist(-1, 1)}}, "allows negative values"),
        ({"priors": {"mean_spread": 3}}, "scalar PyMC distribution"),
        ({"model": "normal", "background": ([1, 2, 3, 5], [2, 1, 4, 3])}, "background"),
    ],
)
def test_bad_options(truth, options, message):
    with pytest.raises(popnoise.OptionError, match=message):
        popnoise.fit(truth.first, truth.second, **options)


def test_priors_can_be_read_and_replaced(post, truth):
    assert post.priors["variance_level"] == "Normal(0, 2)"
    assert not any("<" in text for text in post.priors.values())
    priors = {"variance_level": pm.Normal.dist(-3, 0.01), "mean_shape": pm.Normal.dist(0, 0.1)}
    model = popnoise.build_model(truth.first, truth.second, priors=priors)
    assert {rv.name for rv in model.free_RVs} == set(post.priors)
    drawn = pm.draw(model["variance_level"], 50, random_seed=1, mode="FAST_COMPILE")
    assert drawn == pytest.approx(-3, abs=0.05)
    spread = "SD of the difference"
    default = popnoise.prior_predictive(truth.first, truth.second).to_frame()
    replaced = popnoise.prior_predictive(truth.first, truth.second, priors=priors).to_frame()
    assert default.inside.all()
    assert replaced.upper[spread] < default.upper[spread] / 1.5


def test_the_predictive_check_passes_a_fit_and_fails_a_misfit(post):
    assert post.posterior_predictive().to_frame().inside.all()
    rng = np.random.default_rng(8)
    mean, half = rng.normal(10, 1, 2000), rng.choice([-0.3, 0.3], 2000)
    misfit = popnoise.fit(mean + half, mean - half, seed=1).posterior_predictive().to_frame()
    assert not misfit.inside["excess kurtosis of the difference"]


@pytest.mark.statistical
def test_the_normal_model_with_a_replaced_prior(tmp_path):
    cells = popnoise.simulate(150, seed=9, mean=40, variance_cv=0.3)
    priors = {"variance_spread": pm.Gamma.dist(4, 12)}
    post = popnoise.fit(cells.first, cells.second, model="normal", priors=priors, seed=1)
    assert post.priors["variance_spread"].startswith("Gamma(4")
    assert contains(post.intrinsic, cells.intrinsic)
    assert contains(post.extrinsic, cells.extrinsic)
    assert post.cells()["mean"].corr(pd.Series(cells.cell_means)) > 0.8
    assert post.posterior_predictive().to_frame().inside["SD of the difference"]
    assert (
        popnoise.prior_predictive(cells.first, cells.second, model="normal").to_frame().inside.all()
    )
    post.save(tmp_path / "normal.nc")
    pd.testing.assert_frame_equal(popnoise.load(tmp_path / "normal.nc").cells(), post.cells())


@pytest.mark.statistical
@pytest.mark.parametrize(
    "population",
    [SKEWED, {"reporters": "poisson", "means": "gamma", "mean": 2.0, "extrinsic": 0.25}],
    ids=["skewed", "counts"],
)
def test_intervals_cover_the_truth(population):
    sets = [popnoise.simulate(100, seed=seed, **population) for seed in range(20)]
    fits = popnoise.fit_many(
        [popnoise.estimate(s.first, s.second, level=0.8) for s in sets], seed=0
    )
    covered = [
        contains(getattr(fit, name), getattr(sets[0], name))
        for fit in fits
        for name in ("intrinsic", "extrinsic")
    ]
    assert 26 <= sum(covered) <= 38  # the central 98% of Binomial(40, 0.8)


@pytest.mark.parametrize(
    ("file", "strain", "second", "closed_form"),
    [
        ("elowitz_2002.csv", "D22", "YFP", (0.00664292, 0.00656945)),
        ("elowitz_2002.csv", "M22", "YFP", (0.00308623, 0.00292540)),
        ("yang_2014.csv", None, "mCherry", (0.0562185, 0.302921)),
    ],
)
def test_real_data(real_data, file, strain, second, closed_form):
    table = pd.read_csv(real_data / file)
    table = table[table.strain == strain] if strain else table
    post = popnoise.fit(table["CFP"], table[second], seed=1)
    assert contains(post.intrinsic, closed_form[0])
    assert contains(post.extrinsic, closed_form[1])
    assert post.diagnostics.r_hat <= 1.01
    assert post.diagnostics.noise_ess >= 1000


def test_valleys_between_modes_are_not_read_as_noise():
    rng = np.random.default_rng(0)
    reporters = rng.choice([1.0, 3, 9], 5000) + rng.normal(0, 0.15, (2, 5000))
    post = popnoise.fit(*reporters, seed=1)
    assert post.intrinsic.value == pytest.approx(post.closed_form.intrinsic.value, rel=0.01)
