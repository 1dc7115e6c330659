"""The correction of `expressing` for truncation, against simulated truth."""

import json

import numpy as np
import pandas as pd
import pytest

import popnoise
from popnoise import BiasError, estimate
from popnoise.cells.signal_moments import SignalEstimate
from popnoise.report.prose import answer

TRUTH = {"intrinsic": 0.04, "extrinsic": 0.16}
BLANK_SD = 30


def draw_blank(rng, count, reporter_count=2):
    shared = rng.normal(60, BLANK_SD / 2, count)
    return shared + rng.normal(0, BLANK_SD * 0.75**0.5, (reporter_count, count))


def draw_signal(rng, count, shape="gamma", reporter_count=2):
    own = rng.gamma(29, 1 / 29, (reporter_count, count))
    if shape == "normal":
        return rng.normal(1, 0.4, count) + rng.normal(0, 0.2, own.shape)
    if shape == "log-normal":
        return own * rng.lognormal(-np.log(1.16) / 2, np.log(1.16) ** 0.5, count)
    return own * rng.gamma(6.25, 0.16, count)


def draw_cells(rng, count, level, dark_fraction=0.5, shape="gamma", reporter_count=2):
    signal = level * BLANK_SD * draw_signal(rng, count, shape, reporter_count)
    return signal * (rng.random(count) >= dark_fraction) + draw_blank(rng, count, reporter_count)


def assert_calibrated(intervals, truth, max_bias=0.1):
    assert np.mean([interval.value for interval in intervals]) == pytest.approx(truth, rel=max_bias)
    assert np.mean([interval.lower <= truth <= interval.upper for interval in intervals]) >= 0.85
    assert np.median([interval.upper - interval.lower for interval in intervals]) < truth


@pytest.mark.statistical
@pytest.mark.parametrize(
    ("level", "dark_fraction", "shape"),
    [(3, 0, "gamma"), (3, 0.5, "log-normal"), (5, 0.8, "gamma"), (7, 0.3, "normal")],
)
def test_dim_signals_are_unbiased_and_covered(level, dark_fraction, shape):
    results = []
    for rng in np.random.default_rng(1).spawn(40):
        cells = draw_cells(rng, 6000, level, dark_fraction, shape)
        results.append(estimate(*cells, background=draw_blank(rng, 4000), expressing=True))
    for name, truth in TRUTH.items():
        assert_calibrated([getattr(result, name) for result in results], truth)
    fractions = [result.nonexpressing_fraction.value for result in results]
    assert np.mean(fractions) == pytest.approx(dark_fraction, abs=0.02)
    means = np.mean([result.means for result in results], axis=0)
    assert means == pytest.approx(level * BLANK_SD, rel=0.03)


@pytest.mark.statistical
def test_one_reporter_is_corrected():
    totals = []
    for rng in np.random.default_rng(2).spawn(40):
        cells, blank = draw_cells(rng, 6000, 5)[0], draw_blank(rng, 4000)[0]
        totals.append(estimate(cells, background=blank, expressing=True).total)
    assert_calibrated(totals, 0.2)


@pytest.mark.statistical
def test_size_is_removed_when_dark_expressing_and_blank_cells_differ_in_size():
    results = []
    for rng in np.random.default_rng(3).spawn(40):
        expresses = rng.random(6000) < 0.5
        size = rng.normal(1.2 + 0.2 * expresses, 0.2)
        signal = 5 * BLANK_SD * (draw_signal(rng, 6000) + size - 1.4)
        cells = signal * expresses + draw_blank(rng, 6000) + 80 * size
        blank_size = rng.normal(1, 0.2, 4000)
        blank = (*draw_blank(rng, 4000) + 80 * blank_size, blank_size)
        results.append(estimate(*cells, size=size, background=blank, expressing=True))
    for name, truth in (TRUTH | {"size_share": 0.2}).items():
        assert_calibrated([getattr(result, name) for result in results], truth)


def test_repeated_cells_in_clusters_add_no_information():
    rng = np.random.default_rng(4)
    cells, blank = draw_cells(rng, 3000, 5), draw_blank(rng, 3000)
    once = estimate(*cells, background=blank, expressing=True)
    repeated, cluster = np.repeat(cells, 5, axis=1), np.arange(15_000) // 5
    clustered = estimate(*repeated, cluster=cluster, background=blank, expressing=True)
    for name in TRUTH:
        assert 0.85 < clustered.standard_error(name) / once.standard_error(name) < 1.4
    assert clustered.extrinsic.lower < TRUTH["extrinsic"] < clustered.extrinsic.upper


def test_unscaled_variances_and_a_third_reporter_are_corrected():
    rng = np.random.default_rng(5)
    cells, blank = draw_cells(rng, 40_000, 5, reporter_count=3), draw_blank(rng, 40_000, 3)
    options = {"background": blank[:2], "expressing": True}
    three = estimate(*cells[:2], third=cells[2], background_third=blank[2], **options)
    for reporter in three.per_reporter:
        assert reporter.extrinsic.value == pytest.approx(0.16, rel=0.1)
        assert reporter.intrinsic.value == pytest.approx(0.04, rel=0.15)
    assert three.equivalence.equivalent
    plain = estimate(*cells[:2], normalize="none", scaled=False, equal_means=True, **options)
    assert plain.extrinsic.value == pytest.approx(0.16 * 150**2, rel=0.1)
    assert plain.intrinsic.lower < plain.intrinsic.value < 1.2 * 0.04 * 150**2
    assert plain.intrinsic.upper < 1.5 * plain.intrinsic.value


@pytest.mark.statistical
def test_compare_finds_no_difference_between_equal_noise_at_two_levels():
    ratios = []
    for rng in np.random.default_rng(6).spawn(20):
        tables = [
            pd.DataFrame(draw_cells(rng, 4000, level).T, columns=["a", "b"]).assign(level=name)
            for name, level in (("bright", 30), ("dim", 5))
        ]
        blank = pd.DataFrame(draw_blank(rng, 2000).T, columns=["a", "b"])
        options = {"reporters": ["a", "b"], "background": blank, "expressing": True}
        ratios.append(
            popnoise.compare(pd.concat(tables), by="level", **options).contrasts[0].extrinsic
        )
    assert_calibrated(ratios, 1)


def test_the_side_table_and_the_headline_are_corrected():
    rng = np.random.default_rng(7)
    cells, blank = (
        pd.DataFrame(values.T, columns=["a", "b"])
        for values in (draw_cells(rng, 20_000, 5), draw_blank(rng, 20_000))
    )
    analysis = popnoise.analyse(cells, background=blank)
    noise = analysis.groups[0].noise
    assert noise.expressing.extrinsic.value == pytest.approx(0.16, rel=0.1)
    assert f"extrinsic noise is {noise.expressing.extrinsic.value:.3f}" in answer(analysis, None)
    assert "For comparison: the expressing cells" in repr(noise)
    document = json.loads(json.dumps(analysis.to_dict(), allow_nan=False))["groups"][0]
    assert document["nonexpressing_fraction"]["value"] == pytest.approx(0.5, abs=0.02)

    signal = noise.data.expressing.signal
    restored = SignalEstimate.from_dict(json.loads(json.dumps(signal.to_dict())))
    errors = [each.compute_standard_errors(lambda m: m.flatten()) for each in (signal, restored)]
    np.testing.assert_allclose(*errors, atol=1e-9)


def test_dim_cells_are_not_reported_as_dark():
    rng = np.random.default_rng(8)
    result = estimate(*draw_cells(rng, 5000, 4, 0), background=draw_blank(rng, 5000))
    assert result.data.dark_share > 0.25
    assert not result.warnings


def test_a_bright_signal_is_gated_above_a_skewed_blanks_tail():
    rng = np.random.default_rng(9)
    expresses = rng.random(20_000) < 0.3
    cells = 5000 * rng.gamma(25, 0.04, 20_000) * rng.gamma(50, 0.02, (2, 20_000)) * expresses
    cells += rng.lognormal(4, 0.5, cells.shape)
    result = estimate(*cells, background=rng.lognormal(4, 0.5, (2, 1000)), expressing=True)
    assert result.data.signal is None
    # A threshold at the blank's maximum would admit about 14 dark cells.
    assert 0 <= result.n - expresses.sum() <= 3


def test_dark_cells_unlike_the_blank_are_refused():
    rng = np.random.default_rng(10)
    cells, blank = draw_cells(rng, 10_000, 4), draw_blank(rng, 10_000) + BLANK_SD
    with pytest.raises(BiasError, match="cannot be corrected"):
        estimate(*cells, background=blank, expressing=True)
    assert estimate(*cells, background=blank).expressing is None
    result = estimate(*cells, background=blank, expressing=True, accept="expressing-unresolved")
    assert "expressing-unresolved" in [warning.code for warning in result.warnings]


def test_fit_agrees_with_the_corrected_closed_form():
    rng = np.random.default_rng(11)
    cells, blank = draw_cells(rng, 3000, 5), draw_blank(rng, 3000)
    post = popnoise.fit(*cells, background=blank, expressing=True, seed=1)
    corrected = post.closed_form.extrinsic
    assert corrected.lower < TRUTH["extrinsic"] < corrected.upper
    assert post.extrinsic.value == pytest.approx(corrected.value, rel=0.15)
    gated = estimate(*cells, background=blank, expressing=True, accept="expressing-truncated")
    assert gated.extrinsic.upper < 0.13 < post.extrinsic.lower
    assert gated.warnings[0].code == "expressing-truncated"


def test_transfected_cells_get_the_noise_above_a_stated_threshold(real_data):
    directory = real_data / "cytometry/controls"
    options = {"reporters": ["FITC-A", "PE-Tx-Red-YG-A"], "saturated": "drop", "expressing": True}
    analysis = popnoise.analyse(
        directory / "rby.fcs", background=directory / "blank.fcs", **options
    )
    noise = analysis.groups[0].noise
    assert 0.09 < noise.intrinsic.value < 0.13
    assert "expressing-threshold" in [warning.code for warning in noise.warnings]


@pytest.mark.statistical
def test_a_signal_with_two_modes_is_corrected():
    """A third of the cells have replicated their DNA, and express twice as much."""
    results = []
    for rng in np.random.default_rng(12).spawn(20):
        shared = rng.choice([0.75, 0.75, 1.5], 10_000) * rng.gamma(36, 1 / 36, 10_000)
        signal = 6 * BLANK_SD * shared * rng.gamma(50, 1 / 50, (2, 10_000))
        cells = signal * (rng.random(10_000) < 0.6) + draw_blank(rng, 10_000)
        results.append(estimate(*cells, background=draw_blank(rng, 5000), expressing=True))
    expected = (1 + 1 / 8) * (1 + 1 / 36) - 1
    assert_calibrated([result.extrinsic for result in results], expected)


def test_the_scatter_centers_its_bars_on_the_corrected_means():
    rng = np.random.default_rng(13)
    result = estimate(*draw_cells(rng, 3000, 3), background=draw_blank(rng, 3000), expressing=True)
    assert result.data.first.mean() > 1.2
    axes = result.plot().axes[0]
    bar = next(line for line in axes.lines if line.get_label().startswith("extrinsic"))
    assert bar.get_xydata().mean(axis=0) == pytest.approx(1)
    assert axes.get_xlim()[0] < bar.get_xdata().min()


def test_planning_states_that_it_counts_cells_above_the_threshold():
    rng = np.random.default_rng(14)
    cells, blank = draw_cells(rng, 3000, 50), draw_blank(rng, 3000)
    plan = popnoise.cells_needed(*cells, background=blank, expressing=True)
    (warning,) = [each for each in plan.warnings if each.code == "counts-above-threshold"]
    assert warning.values["share"] == pytest.approx(0.5, abs=0.04)
