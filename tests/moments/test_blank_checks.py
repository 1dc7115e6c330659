"""Blanks that misdescribe the background, and the planning of a blank's size."""

import numpy as np
import pytest

import popnoise
from popnoise import BiasError, cells_needed, estimate, simulate

TRUTH = {"intrinsic": 0.02, "extrinsic": 0.04}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def draw_blank(rng, count):
    return rng.normal(60, 25, (2, count)) + rng.normal(0, 15, count)


def draw_cells(rng, count, mean=400):
    signal = simulate(count, mean=mean, seed=int(rng.integers(2**32)), **TRUTH)
    return np.array([signal.first, signal.second]) + draw_blank(rng, count)


def assert_near_truth(result):
    for name, truth in TRUTH.items():
        assert getattr(result, name).value == pytest.approx(truth, rel=0.12)


def get_codes(remarks):
    return [remark.code for remark in remarks]


@pytest.mark.parametrize(
    ("count", "values"),
    [
        (60, (-999, -999)),
        (600, (-999, -999)),
        (3, (-999, 60)),
        (1, (262_143, 9e4)),
        (20, (2e3, 3e3)),
    ],
)
def test_codes_and_outliers_in_a_blank_are_dropped(rng, count, values):
    cells, blank = draw_cells(rng, 5000), draw_blank(rng, 2000)
    rows = rng.choice(2000, count, replace=False)
    expected = estimate(*cells, background=np.delete(blank, rows, axis=1))
    blank[:, rows] = np.array(values)[:, None]
    result = estimate(*cells, background=blank)
    assert vars(result.total) == pytest.approx(vars(expected.total))
    assert result.warnings[0].startswith("Blank: ")


@pytest.mark.parametrize("count", [2, 20, 100])
def test_labelled_cells_carried_over_are_dropped(rng, count):
    cells, blank = draw_cells(rng, 5000, 2000), draw_blank(rng, 2000)
    blank[:, rng.choice(2000, count, replace=False)] = draw_cells(rng, count, 2000)
    result = estimate(*cells, background=blank)
    assert_near_truth(result)
    assert result.data.blank.n == 2000 - count
    kept = estimate(*cells, background=blank, accept="blank-dominated")
    assert (kept.data.blank.n, get_codes(kept.warnings)[0]) == (2000, "blank-dominated")


def test_debris_in_both_samples_is_refused(rng):
    cells, blank = draw_cells(rng, 2000), draw_blank(rng, 2000)
    for values in (cells, blank):
        values[:, rng.choice(2000, 5, replace=False)] += rng.uniform(5e3, 2e4, (2, 5))
    with pytest.raises(BiasError, match="may be debris"):
        estimate(*cells, background=blank)


def test_outliers_are_dropped_from_one_of_several_data_sets(rng):
    cells = np.stack([draw_cells(rng, 3000) for _ in range(3)], axis=1)
    blank = np.stack([draw_blank(rng, 1000) for _ in range(3)], axis=1)
    blank[:, 1, 500] = 50_000
    result = estimate(*cells, background=blank)
    assert result.data.blank.n.tolist() == [1000, 999, 1000]
    assert result.extrinsic.value == pytest.approx(0.04, rel=0.15)


def test_a_marker_beyond_the_blanks_range_is_refused(rng):
    blank, cells = draw_blank(rng, 3000), draw_cells(rng, 3000, 2000)
    blank_marker = blank.mean(axis=0) + rng.normal(0, 20, 3000)
    options = {"size": rng.normal(2000, 300, 3000), "background": (*blank, blank_marker)}
    with pytest.raises(BiasError, match="extrapolated"):
        estimate(*cells, **options)
    accepted = estimate(*cells, **options, accept="blank-extrapolated")
    assert accepted.intrinsic.lower > 2 * TRUTH["intrinsic"]


@pytest.mark.parametrize(("ratio", "cv"), [(1.3, 0.3), (1.5, 0.1), (2, 0.25)])
def test_larger_cells_than_the_blanks_are_corrected(rng, ratio, cv):
    blank_size, size = rng.gamma(cv**-2, cv**2, (2, 10_000)) * [[1], [ratio]]
    cells = draw_cells(rng, 10_000) + 100 * size
    blank = (*draw_blank(rng, 10_000) + 100 * blank_size, blank_size)
    assert_near_truth(estimate(*cells, size=size, background=blank))


def test_the_transfection_marker_as_size_is_refused(real_data):
    directory = real_data / "cytometry/controls"
    options = {"reporters": ["FITC-A", "PE-Tx-Red-YG-A"], "saturated": "drop"}
    options["background"] = directory / "blank.fcs"
    with pytest.raises(BiasError, match="Pacific Blue-A"):
        popnoise.analyse(directory / "rby.fcs", size="Pacific Blue-A", **options)
    assert popnoise.analyse(directory / "rby.fcs", size="FSC-A", **options).groups


def test_a_blank_without_sizes_is_refused_only_if_that_is_material(rng):
    blank_size, size = rng.gamma(10, 0.1, (2, 3000))
    blank = draw_blank(rng, 3000) + 200 * blank_size
    with pytest.raises(BiasError, match="has no sizes"):
        estimate(*draw_cells(rng, 3000) + 200 * size, size=size, background=blank)
    bright = estimate(*draw_cells(rng, 3000, 20_000) + 200 * size, size=size, background=blank)
    assert_near_truth(bright)
    assert "blank-size-independent" in get_codes(bright.notes)


@pytest.mark.statistical
@pytest.mark.parametrize("distribution", ["lognormal", "student", "counts"])
def test_clean_blanks_with_long_tails_are_not_refused(distribution):
    refusal_count = 0
    for rng in np.random.default_rng(1).spawn(150):
        shape = (2, 3, 500)
        parts = {
            "lognormal": rng.lognormal(0, 1, shape),
            "student": rng.standard_t(3, shape),
            "counts": rng.poisson(0.2, shape) * 4.5,
        }[distribution]
        background, blank = parts[:, :2] + parts[:, 2:]
        signal = rng.gamma(25, 1, 500) * rng.gamma(50, 0.02, (2, 500))
        try:
            estimate(*signal + background, background=blank)
        except BiasError:
            refusal_count += 1
    assert refusal_count <= 1


@pytest.mark.statistical
@pytest.mark.parametrize("component", ["intrinsic", "extrinsic"])
def test_the_advised_cells_and_blank_reach_the_precision(component):
    reached = []
    for rng in np.random.default_rng(2).spawn(150):
        plan = cells_needed(*draw_cells(rng, 2000, 150), background=draw_blank(rng, 500))
        cells = draw_cells(rng, getattr(plan, component), 150)
        blank = draw_blank(rng, plan.blank_cells[component])
        value = getattr(estimate(*cells, background=blank), component).value
        reached.append(abs(value / TRUTH[component] - 1) < 0.1)
    assert 0.89 <= np.mean(reached) < 1
    assert plan.blank_cells[component] > 500
    assert "blank cells needed" in repr(plan)
    assert plan.to_frame().blank_cells_needed[component] == plan.blank_cells[component]


@pytest.mark.parametrize(("count", "mean"), [(300, 3000), (200, 300), (300, 400)])
def test_carry_over_without_a_separating_limit_is_refused(rng, count, mean):
    cells, blank = draw_cells(rng, 5000, mean), draw_blank(rng, 2000)
    blank[:, rng.choice(2000, count, replace=False)] = draw_cells(rng, count, mean)
    with pytest.raises(BiasError, match="carried over"):
        estimate(*cells, background=blank)
    kept = estimate(*cells, background=blank, accept=["blank-dominated", "negative"])
    assert kept.extrinsic.upper < TRUTH["extrinsic"] / 2


def test_a_slope_too_small_to_detect_is_not_extrapolated_far(rng):
    blank, cells = draw_blank(rng, 1000), draw_cells(rng, 5000)
    blank_marker = 0.03 * blank.mean(axis=0) + rng.normal(40, 20, 1000)
    with pytest.raises(BiasError, match="extrapolated"):
        estimate(*cells, size=rng.normal(4000, 600, 5000), background=(*blank, blank_marker))


def test_a_small_blank_without_sizes_is_refused():
    refusal_count = 0
    for rng in np.random.default_rng(3).spawn(20):
        size, blank_size = rng.gamma(10, 0.1, 3000), rng.gamma(10, 0.1, 40)
        cells, blank = draw_cells(rng, 3000) + 90 * size, draw_blank(rng, 40) + 90 * blank_size
        try:
            estimate(*cells, size=size, background=blank)
        except BiasError:
            refusal_count += 1
    assert refusal_count >= 16
