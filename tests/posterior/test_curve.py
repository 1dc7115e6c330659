"""The noise curve and long tails, against simulated truth."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import popnoise

KNOWN = runpy.run_path(Path(__file__).parents[2] / "benchmarks/populations.py")


def fits(truths):
    return popnoise.fit_many([popnoise.estimate(t.first, t.second) for t in truths], seed=1)


def log_normal(n, seed, **model):
    return KNOWN["log_normal"](n, np.random.default_rng(seed), **model)


@pytest.mark.statistical
@pytest.mark.parametrize("power", [0, 1, 2])
def test_the_band_covers_the_true_curve(power):
    model = {"means": "lognormal", "extrinsic": 0.2, "intrinsic": 0.01, "variance_power": power}
    truths = [popnoise.simulate(1500, seed=seed, **model) for seed in range(10)]
    inside, band_ratios = [], []
    for post in fits(truths):
        curve, unit = post.noise_curve(), np.mean(post.means)
        true = 0.01 * (curve["mean"] * unit) ** (power - 2) / (1.2 if power == 2 else 1)
        inside.append((curve.intrinsic_lower < true) & (true < curve.intrinsic_upper))
        band_ratios.append(np.median(curve.intrinsic_upper / curve.intrinsic_lower))
    assert np.mean(inside) > 0.9
    assert np.mean(band_ratios) < 1.7


@pytest.fixture(scope="module")
def hump():
    def noise(mean):
        return 0.01 + 0.03 * np.exp(-2 * np.log(mean) ** 2)

    rng = np.random.default_rng(1)
    means = KNOWN["factors"](rng, 0.5, 30_000)
    glow, blank = rng.normal(0.5, 0.05, (2, 2, 30_000))
    pair = rng.normal(means, means * noise(means) ** 0.5, (2, 30_000)) + glow
    curve = popnoise.fit(*pair, background=blank, seed=1).noise_curve()
    return curve, noise(curve["mean"])


def test_the_band_covers_a_hump(hump):
    curve, true = hump
    assert np.mean((curve.intrinsic_lower < true) & (true < curve.intrinsic_upper)) > 0.8


def test_the_curve_follows_a_hump_and_leaves_out_the_blank(hump):
    curve, _ = hump
    assert curve["mean"][curve.intrinsic.idxmax()] == pytest.approx(1, abs=0.15)
    assert curve.intrinsic.max() == pytest.approx(0.04, rel=0.15)


def test_too_few_cells_have_no_curve_but_still_a_plot():
    post = popnoise.fit([1.0, 2, 3, 5], [1.5, 1.8, 3.6, 4.2], seed=1)
    with pytest.raises(popnoise.DataError, match="needs 10 cells"):
        post.noise_curve()
    assert len(post.plot_cells().axes) == 1


def test_centred_data_get_a_curve_of_plain_variances():
    cells = popnoise.simulate(3000, seed=2)
    post = popnoise.fit(cells.first - 1, cells.second - 1, normalize="none", scaled=False, seed=1)
    curve = post.noise_curve()
    assert curve["mean"].min() < 0 < curve["mean"].max()
    assert curve.intrinsic.to_numpy() == pytest.approx(0.02, rel=0.25)


def test_cells_of_a_long_tail_are_no_worse_than_their_averages():
    truths = [log_normal(n, n, log_sd=1.5) for n in (100, 1000, 10_000)]
    for truth, post in zip(truths, fits(truths), strict=True):
        means, data = truth.cell_means / np.mean(post.means), post.closed_form.data
        errors = [post.cells()["mean"] - means, (data.first + data.second) / 2 - means]
        assert np.mean(errors[0] ** 2) < 1.02 * np.mean(errors[1] ** 2)
