"""Each feature of a real experiment, against simulated truth."""

import numpy as np
import pymc as pm
import pytest

import popnoise

CELL_COUNT = 4000
EXTRINSIC = np.expm1(0.5**2)
INTRINSIC = np.expm1(0.15**2) * (1 + EXTRINSIC)


def draw_pair(rng, count=CELL_COUNT):
    means = rng.lognormal(-(0.5**2) / 2, 0.5, count)
    return means * rng.lognormal(-(0.15**2) / 2, 0.15, (2, count))


def assert_covers(interval, truth, max_relative_width):
    assert interval.lower < truth < interval.upper
    assert interval.upper - interval.lower < max_relative_width * truth


def test_saturated_values_are_censored():
    pair = np.minimum(draw_pair(np.random.default_rng(1)), 1.8)
    post = popnoise.fit(*pair, seed=1)
    assert_covers(post.extrinsic, EXTRINSIC, 0.6)
    assert_covers(post.intrinsic, INTRINSIC, 0.5)
    assert post.closed_form.extrinsic.upper < 0.75 * EXTRINSIC
    assert post.cells()["mean"].isna().tolist() == (pair == 1.8).any(axis=0).tolist()


def test_saturated_counts_are_censored():
    rng = np.random.default_rng(2)
    counts = rng.poisson(rng.lognormal(np.log(5) - 0.125, 0.5, CELL_COUNT), (2, CELL_COUNT))
    post = popnoise.fit(*np.minimum(counts, 10), detector_max=10, seed=1)
    assert_covers(post.extrinsic, EXTRINSIC, 0.6)
    assert_covers(post.intrinsic, 1 / 5, 0.25)


def test_saturation_with_a_size_covariate_is_refused():
    rng = np.random.default_rng(3)
    pair = np.minimum(draw_pair(rng), 1.8)
    with pytest.raises(popnoise.BiasError) as caught:
        popnoise.fit(*pair, size=rng.normal(1, 0.1, CELL_COUNT))
    assert caught.value.remark.code == "looks-saturated"


def test_dark_cells_do_not_truncate_the_expressing_ones():
    rng = np.random.default_rng(4)
    signal = draw_pair(rng) * (rng.random(CELL_COUNT) < 0.5)
    measured, blank = rng.normal(0.3, 0.2, (2, 2, CELL_COUNT))
    options = {"background": blank, "expressing": True}
    post = popnoise.fit(*(signal + measured), **options, seed=1)
    assert_covers(post.extrinsic, EXTRINSIC, 0.6)
    assert np.median(post.trace["posterior/dark_odds"]) == pytest.approx(1, rel=0.12)
    truncated = popnoise.estimate(*(signal + measured), **options, accept="expressing-truncated")
    assert truncated.extrinsic.value < post.extrinsic.lower


def test_detector_max_bounds_the_tail():
    rng = np.random.default_rng(5)
    pair = rng.lognormal(0, 1.5, 150) * rng.lognormal(0, 0.2, (2, 150))
    unbounded = popnoise.fit(*pair, seed=1)
    bounded = popnoise.fit(*pair, detector_max=1.5 * pair.max(), seed=1)
    assert bounded.extrinsic.upper < 0.7 * unbounded.extrinsic.upper


def test_one_reporter_gives_the_total_noise():
    post = popnoise.fit(draw_pair(np.random.default_rng(6))[0], seed=1)
    assert_covers(post.total, EXTRINSIC + INTRINSIC, 0.25)
    assert post.intrinsic is None


def test_unequal_reporters():
    rng = np.random.default_rng(7)
    factor = rng.gamma(8, 1 / 8, CELL_COUNT) - 1
    pair = 1 + np.outer([1, 0.5], factor) + rng.normal(0, [[0.05], [0.1]], (2, CELL_COUNT))
    post = popnoise.fit(*pair, seed=1)
    assert_covers(post.intrinsic, (0.5**2 / 8 + 0.05**2 + 0.1**2) / 2, 0.15)
    assert_covers(post.extrinsic, 0.5 / 8, 0.15)


def test_cell_variances_of_unequal_counts_average_to_the_intrinsic_noise():
    rng = np.random.default_rng(8)
    counts = rng.poisson(np.outer([5, 20], rng.gamma(4, 1 / 4, CELL_COUNT)))
    post = popnoise.fit(*counts, seed=1)
    assert post.cells()["variance"].mean() == pytest.approx((1 / 5 + 1 / 20) / 2, rel=0.06)


def test_rounded_intensities():
    rng = np.random.default_rng(9)
    pair = np.round(rng.normal(100, 5, CELL_COUNT) + rng.normal(0, 1, (2, CELL_COUNT)))
    post = popnoise.fit(*pair, seed=1)
    assert_covers(post.intrinsic, (1 + 1 / 12) / 100**2, 0.12)


def test_shared_cluster_effects_widen_the_interval():
    rng = np.random.default_rng(10)
    cluster = np.arange(CELL_COUNT) % 8
    pair = 1 + rng.normal(0, 0.1, 8)[cluster] + rng.normal(0, 0.1, (2, CELL_COUNT))
    interval = popnoise.fit(*pair, cluster=cluster, seed=1).extrinsic
    assert interval.lower < 0.01 < interval.upper
    # With seven degrees of freedom, a variance's 95% limits are a factor of 9.5 apart.
    assert 6 < interval.upper / interval.lower < 16


def test_opposite_cluster_effects_are_intrinsic_noise():
    rng = np.random.default_rng(11)
    cluster = np.arange(CELL_COUNT) % 40
    effects = np.outer([1, -1], rng.normal(0, 0.15, 40)[cluster])
    post = popnoise.fit(
        *(1 + effects + rng.normal(0, 0.15, (2, CELL_COUNT))), cluster=cluster, seed=1
    )
    assert post.intrinsic.value == pytest.approx(post.closed_form.intrinsic.value, rel=0.1)


def test_reported_noise_is_the_pymc_models_deterministics():
    rng = np.random.default_rng(12)
    measured, blank = rng.normal(0.3, 0.1, (2, 2, 500))
    pair = draw_pair(rng, 500) + measured
    options = {"background": blank, "cluster": np.arange(500) % 10}
    post = popnoise.fit(*pair, **options, seed=1)
    draws = post.trace["posterior"].to_dataset().isel(draw=slice(0, 10))
    recomputed = pm.compute_deterministics(
        draws,
        model=popnoise.build_model(*pair, **options),
        progressbar=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    for name, interval in post.quantities().items():
        np.testing.assert_allclose(recomputed[name], draws[name], rtol=1e-9)
        expected = np.quantile(post.draws(name), [0.5, 0.025, 0.975])
        assert [interval.value, interval.lower, interval.upper] == pytest.approx(expected)
