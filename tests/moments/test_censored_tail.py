"""The tail under a detector's maximum: its moments, its bound, and the intervals' coverage."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

import popnoise
from popnoise.moments.censored_tail import compute_censored_moment, compute_saturation_brightness
from popnoise.moments.tails import Tail

POPULATIONS = runpy.run_path(Path(__file__).parents[2] / "benchmarks/populations.py")


def draw_log_normal(shape, seed, log_sd):
    truth = POPULATIONS["log_normal"](shape, np.random.default_rng(seed), log_sd)
    return np.array([truth.first, truth.second])


def prepare_with_maximum(reporters, first_max, second_max, **options):
    """Set the maxima directly, which allows one per data set, or one below the values."""
    cells = popnoise.prepare(*reporters, saturated="keep", **options)
    first_unit, second_unit = 1, 1
    if cells.by_mean:
        first_unit, second_unit = cells.means
    return replace(cells, detector_max=(first_max / first_unit, second_max / second_unit))


def estimate_with_maximum(reporters, maximum):
    return popnoise.estimate(*reporters, saturated="keep", detector_max=maximum)


def compute_coverage(interval, true_value):
    usable = np.isfinite(interval.value)
    covered = (interval.lower <= true_value) & (true_value <= interval.upper)
    return covered[usable].mean()


def compute_relative_width(interval, true_value):
    return np.nanmedian(interval.upper - interval.lower) / true_value


@pytest.mark.parametrize("power", [0, 1, 1.4, 2])
@pytest.mark.parametrize("log_sd", [0.6, 2, 15])
@pytest.mark.parametrize("score", [-1, 0.7, 3])
@pytest.mark.parametrize("bound", [1, 3, 1e4])
def test_censored_moment_matches_quadrature(power, log_sd, score, bound):
    def evaluate_integrand(z):
        log_value = min(log_sd * (z - score), np.log(bound))
        return np.exp(power * log_value - z**2 / 2) / np.sqrt(2 * np.pi)

    kink = score + np.log(bound) / log_sd
    below_kink, _ = integrate.quad(evaluate_integrand, score, kink, epsabs=0)
    above_kink, _ = integrate.quad(evaluate_integrand, kink, np.inf, epsabs=0)
    moment = compute_censored_moment(power, log_sd, score, bound)
    assert moment == pytest.approx(below_kink + above_kink, rel=1e-7)


@pytest.mark.parametrize("power", [0, 1, 2])
def test_moment_with_infinite_bound_matches_log_normal(power):
    log_sd, score = 1.2, 0.8
    distribution = stats.lognorm(log_sd, scale=np.exp(-log_sd * score))
    expected = distribution.expect(lambda value: value**power, lb=1)
    assert compute_censored_moment(power, log_sd, score, np.inf) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("maxima", "expected"),
    [((100, 100), 200 / 3), ((100, 900), 200), ((np.inf, 900), 600), ((np.inf, np.inf), np.inf)],
)
def test_first_reporter_to_saturate_sets_the_bound(maxima, expected):
    reporters = draw_log_normal(20_000, 1, log_sd=0.8) * [[1], [3]]
    cells = prepare_with_maximum(reporters, *maxima, normalize="none")
    brightness = compute_saturation_brightness(cells, np.array(2.0))
    assert brightness == pytest.approx(expected, rel=0.03)


def test_infinite_maximum_leaves_intervals_unchanged():
    reporters = draw_log_normal((50, 200), 2, log_sd=1.5)
    expected = popnoise.estimate(*reporters, saturated="keep").quantities()
    cells = prepare_with_maximum(reporters, np.inf, np.inf)
    for name, interval in popnoise.estimate_cells(cells).quantities().items():
        np.testing.assert_array_equal(interval.lower, expected[name].lower)
        np.testing.assert_array_equal(interval.upper, expected[name].upper)


def test_maximum_leaves_light_tail_unchanged():
    reporters = draw_log_normal(2000, 3, log_sd=0.2)
    noise = estimate_with_maximum(reporters, reporters.max())
    assert noise.quantities() == popnoise.estimate(*reporters).quantities()


def test_maximum_makes_upper_limit_finite():
    rng = np.random.default_rng(3)
    reporters = rng.pareto(0.8, 3000) * rng.lognormal(0, 0.2, (2, 3000))
    uncensored = popnoise.estimate(*reporters)
    near = estimate_with_maximum(reporters, 2 * reporters.max())
    far = estimate_with_maximum(reporters, 1e6 * reporters.max())
    assert uncensored.total.upper == np.inf
    assert near.total.value == uncensored.total.value
    assert near.total.value < near.total.upper < far.total.upper < np.inf
    assert "unbounded" not in [warning.code for warning in far.warnings]


def test_bound_is_at_least_the_brightest_cell():
    reporters = draw_log_normal(500, 4, log_sd=1.5)
    tail = Tail.of(prepare_with_maximum(reporters, 1, 1))
    assert tail.upper_bound + tail.origin == pytest.approx(
        np.max(np.mean(reporters / reporters.mean(axis=1, keepdims=True), axis=0))
    )


def test_stacked_data_sets_match_separate_ones():
    data_sets = [draw_log_normal(300, 5, log_sd) for log_sd in (0.1, 1.5, 1.6)]
    data_sets[1][0, ::7] = np.nan
    maxima = np.array([2, 200, np.inf])
    cells = prepare_with_maximum(np.stack(data_sets, axis=1), maxima, maxima)
    stacked = popnoise.estimate_cells(cells).quantities()
    for index, reporters in enumerate(data_sets):
        cells = prepare_with_maximum(reporters, maxima[index], maxima[index])
        separate = popnoise.estimate_cells(cells)
        for name, interval in separate.quantities().items():
            assert interval.lower == pytest.approx(stacked[name].lower[index])
            assert interval.upper == pytest.approx(stacked[name].upper[index])


@pytest.mark.statistical
@pytest.mark.parametrize("cell_count", [100, 300])
@pytest.mark.parametrize("quantile", [0.99, 0.9995])
def test_censored_log_normal_is_covered_by_narrower_intervals(quantile, cell_count):
    pool = draw_log_normal(300_000, 6, log_sd=1.6)
    maximum = np.quantile(pool, quantile)
    rng = np.random.default_rng(cell_count)
    truth = POPULATIONS["resampled"]((1000, cell_count), rng, np.minimum(pool, maximum))
    censored = estimate_with_maximum((truth.first, truth.second), maximum)
    uncensored = popnoise.estimate(truth.first, truth.second, saturated="keep")
    assert compute_coverage(censored.intrinsic, truth.intrinsic) > 0.93
    assert compute_coverage(censored.extrinsic, truth.extrinsic) > 0.93
    width = compute_relative_width(censored.extrinsic, truth.extrinsic)
    assert width < compute_relative_width(uncensored.extrinsic, truth.extrinsic) / 3


@pytest.mark.statistical
def test_one_censored_reporter_is_covered():
    pool = np.minimum(draw_log_normal(300_000, 7, log_sd=1.6)[0], 40)
    values = np.random.default_rng(7).choice(pool, (1000, 100))
    total = estimate_with_maximum([values], 40).total
    true_total = pool.var() / pool.mean() ** 2
    assert compute_coverage(total, true_total) > 0.93
    assert compute_relative_width(total, true_total) < 2


@pytest.mark.statistical
def test_maximum_narrows_extrinsic_interval_of_transfected_cells(real_data):
    draw_cells = POPULATIONS["real"]("cytometry/controls/rby.fcs", "FITC-A", "PE-Tx-Red-YG-A")
    truth = draw_cells((1000, 100), np.random.default_rng(8))
    noise = estimate_with_maximum((truth.first, truth.second), 2**18 - 1)
    assert compute_coverage(noise.extrinsic, truth.extrinsic) > 0.93
    assert compute_relative_width(noise.extrinsic, truth.extrinsic) < 1.4


def test_fcs_file_supplies_the_bound(real_data):
    path = real_data / "cytometry/controls/eyfp.fcs"
    analysis = popnoise.analyse(path, reporters=("FITC-A", "PE-Tx-Red-YG-A"), saturated="keep")
    (group,) = analysis.groups
    noise = group.closed_form
    uncensored = popnoise.estimate_cells(replace(noise.data, detector_max=None))
    assert noise.total.value < noise.total.upper < uncensored.total.upper
