import math
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import popnoise
from popnoise.experiment.ratios import Ratio, Side, judged, ratio_of
from popnoise.moments.intervals import blank_shifts

PAIR = ("a", "b")


def compare(tables, **options):
    return popnoise.compare(pd.concat(tables), reporters=PAIR, by="drug", **options)


def side(values, reach=0.0):
    """Replicates whose mean has an interval of ±`reach` times itself."""
    count = len(values)
    errors = np.tile([0.5, 1, 1], (count, 1)) * reach * np.mean(values) * count**0.5
    return Side("x", np.array(values), errors, np.zeros((count, 1)))


@pytest.mark.parametrize("paired", [True, False])
def test_small_effects_agree_with_scipys_t_tests(paired):
    top, bottom = [1.004, 1.001, 1.0035], [1.0, 0.9985, 1.002]
    logs = np.log(top), np.log(bottom)
    test = stats.ttest_rel(*logs) if paired else stats.ttest_ind(*logs, equal_var=False)
    ratio = ratio_of(side(top), side(bottom), paired, 0.95)
    assert np.log([ratio.lower, ratio.upper]) == pytest.approx(test.confidence_interval(), abs=2e-5)
    assert ratio.probability_of_increase == pytest.approx(1 - test.pvalue / 2, abs=1e-3)


replicates = st.lists(st.floats(0.5, 2), min_size=1, max_size=5)


@given(replicates, replicates, st.floats(0.01, 0.5))
def test_ratios_invert_and_never_beat_the_sampling_error(top, bottom, reach):
    a, b = side(top, reach), side(bottom, reach)
    forward, back = ratio_of(a, b, False, 0.95), ratio_of(b, a, False, 0.95)
    assert forward.lower * back.upper == pytest.approx(1)
    assert forward.probability_of_increase + back.probability_of_increase == pytest.approx(1)
    assert (forward.probability_of_increase > 0.975) == (forward.lower > 1)
    alone = ratio_of(side([a.mean], reach), side([b.mean], reach), False, 0.95)
    assert forward.lower <= alone.lower * (1 + 1e-9) < alone.upper <= forward.upper * (1 + 1e-9)


def test_pairing_takes_out_the_days(cells):
    days = {1: 1, 2: 3, 3: 0.4}
    tables = [
        cells(10 * day + k, 3000, intrinsic=0.01 * effect * (1 + k / 2), drug=drug, day=day)
        for day, effect in days.items()
        for k, drug in enumerate(["none", "some"])
    ]
    (paired,) = compare(tables, replicate="day").contrasts
    assert paired.pairing == "paired"
    assert 1 < paired.intrinsic.lower < 1.5 < paired.intrinsic.upper
    assert paired.extrinsic.verdict == "no clear difference"
    (unpaired,) = compare(tables, replicate="day", paired=False).contrasts
    assert (unpaired.pairing, unpaired.intrinsic.verdict) == ("nested", "no clear difference")
    (inverse,) = compare(tables, replicate="day", reference="SOME").contrasts
    assert inverse.intrinsic.value == pytest.approx(1 / paired.intrinsic.value)

    extra = compare([*tables, cells(0, intrinsic=0.1, drug="some", day=4)], replicate="day")
    assert extra.contrasts[0].intrinsic == paired.intrinsic
    assert "without a partner" in repr(extra)


def test_without_replicates_it_says_so(cells):
    found = compare([cells(1, drug="none"), cells(2, intrinsic=0.04, drug="some")])
    assert found.contrasts[0].intrinsic.lower < 2 < found.contrasts[0].intrinsic.upper
    assert "sampling of cells only" in found.to_dict()["warnings"][0]


def test_a_component_that_is_not_positive_has_no_ratio(cells):
    opposed = cells(1, drug="some").eval("b = 300 - a + b / 10")
    found = compare([cells(2, drug="none"), opposed])
    record = found.to_dict()["comparisons"][0]
    assert record["extrinsic"]["value"] is record["extrinsic"]["probability_of_increase"] is None
    assert "no ratio" in record["extrinsic"]["note"]
    assert record["intrinsic"]["verdict"] == "higher"


def test_a_reference_near_zero_leaves_the_interval_open():
    ratio = ratio_of(side([1.0], 0.1), side([0.01], 2.0), False, 0.95)
    assert ratio.lower == pytest.approx(1 / 0.03, rel=0.01)
    assert ratio.upper == math.inf
    assert "open" in ratio.note


def test_a_design_that_cannot_be_compared_is_refused(cells):
    tables = [cells(1, drug="none", day=1), cells(2, drug="some", day=2)]
    for options, message in [
        ({"reference": "nonee"}, "Did you mean 'none'"),
        ({"replicate": "drug"}, "both the conditions and the replicates"),
        ({"replicate": "day", "paired": True}, "they share 0"),
        ({"keep": "drug=none"}, "needs two conditions"),
        ({"reference": "nonee", "method": "fit", "draws": -1}, "Did you mean 'none'"),
    ]:
        with pytest.raises(popnoise.PopnoiseError, match=message):
            compare(tables, **options)
    with pytest.raises(popnoise.DataError, match=r"reference could not be used.*Too few"):
        compare([*tables, cells(3, 1, drug="tiny")], reference="tiny")
    with pytest.raises(popnoise.OptionError, match="by="):
        popnoise.compare(tables[0], reporters=PAIR)


def test_files_are_replicates_unless_the_sheet_says_otherwise(cells, tmp_path):
    names = [f"{well}.csv" for well in range(8)]
    for seed, name in enumerate(names):
        cells(seed).to_csv(tmp_path / name, index=False)
    sheet = pd.DataFrame({"file": names, "Condition": list("xxxxyyyy"), "lot": [1, 1, 2, 2] * 2})
    by_file = popnoise.compare(tmp_path, sample_sheet=sheet)
    assert (by_file.contrasts[0].pairing, len(by_file.reference.replicates)) == ("nested", 4)
    assert "differ in lot" in by_file.design.warnings[0]
    by_day = popnoise.compare(tmp_path, sample_sheet=sheet.rename(columns={"lot": "replicate"}))
    assert by_day.contrasts[0].intrinsic.degrees_of_freedom == 1
    assert not by_day.design.warnings
    sheet.loc[0, "Condition"] = None
    partial = popnoise.compare(tmp_path, sample_sheet=sheet).analysis
    assert "has no Condition" in str(partial.failures[0])
    assert (partial.rows()["read"], partial.rows()["used"]) == (3200, 2800)


@pytest.mark.parametrize("equal_means", [False, True])
@pytest.mark.parametrize(("normalize", "scaled"), [("mean", True), ("none", True), ("none", False)])
def test_blank_shifts_match_leaving_blank_cells_out(cells, normalize, scaled, equal_means):
    sample, blank = cells(1, mean=60).eval("b = 1.3 * b"), cells(2, 5000, mean=30).to_numpy()

    def estimate(rows):
        return popnoise.estimate(
            sample.a,
            sample.b,
            background=tuple(rows.T),
            normalize=normalize,
            scaled=scaled,
            equal_means=equal_means,
        )

    whole = estimate(blank)
    without = [estimate(np.delete(blank, row, axis=0)) for row in range(6)]
    for name, shifts in blank_shifts(whole.data, equal_means).items():
        moved = [getattr(whole, name).value - getattr(each, name).value for each in without]
        assert shifts[:6] == pytest.approx(moved, abs=0.01 * shifts.std())


@pytest.mark.statistical
def test_a_shared_blanks_error_does_not_average_out(cells):
    """Dim cells against bright ones of equal noise: a small blank sways only the dim."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(40):
        tables = [
            cells(rng, 2000, mean=mean, drug=drug, well=f"{drug}{well}")
            for drug, mean in (("bright", 1000), ("dim", 100))
            for well in range(3)
        ]
        for table in tables:
            table[list(PAIR)] += rng.normal(50, 15, (2000, 2))
        blank = pd.DataFrame(rng.normal(50, 15, (150, 2)), columns=list(PAIR))
        ratio = compare(tables, replicate="well", background=blank).contrasts[0].intrinsic
        covered.append(ratio.lower < 1 < ratio.upper)
    assert np.mean(covered) > 0.85


@pytest.mark.statistical
def test_day_to_day_variation_is_not_called_a_difference():
    rate = runpy.run_path(Path(__file__).parents[2] / "benchmarks/comparison.py")["rate"]
    assert rate(80, (3, 3), "nested", 0.2, 1) < 0.1  # 5%, plus three standard errors
    assert rate(80, (2, 2), "same days", 0.2, 1) < 0.1
    assert rate(40, (3, 3), "nested", 0.2, 1, replicate=None) < 0.13  # the column is detected
    assert rate(20, (5, 5), "nested", 0.2, 2) > 0.85


@pytest.mark.statistical
def test_days_that_no_column_names_are_called_a_difference():
    """The control for the test above: the same day effect, with no trace of the days."""
    simulate = runpy.run_path(Path(__file__).parents[2] / "benchmarks/comparison.py")["experiment"]
    rng, excludes_one = np.random.default_rng(0), []
    for _ in range(20):
        table = simulate(rng, (3, 3), "nested", 0.2, 1).drop(columns="day")
        shuffled = table.sample(frac=1, random_state=rng).rename(columns={"condition": "drug"})
        (contrast,) = compare([shuffled]).contrasts
        excludes_one += [
            not x.lower < 1 < x.upper for x in (contrast.intrinsic, contrast.extrinsic)
        ]
    assert np.mean(excludes_one) > 0.3


def test_a_tables_replicate_column_is_used(cells):
    tables = [
        cells(k, mean=100 + 60 * (k % 3) * (k > 2), drug=k // 3, Replicate=k % 3) for k in range(6)
    ]
    found, named = compare(tables), compare(tables, replicate="Replicate")
    assert found.contrasts[0].extrinsic == named.contrasts[0].extrinsic
    assert found.contrasts[0].extrinsic.verdict == "no clear difference"
    assert found.analysis.keys == ("drug", "replicate")


def test_verdicts_follow_holms_method():
    p_values = [0.01, 0.04, 0.03, 0.005]
    ratios = [Ratio(2, 1.1, 3, 1 - p / 2) for p in p_values[:3]] + [Ratio(0.5, 0.3, 0.9, 0.0025)]
    found = judged(ratios, 0.95)
    assert [r.adjusted_p_value for r in found] == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert [r.verdict for r in found] == ["higher", *["no clear difference"] * 2, "lower"]


@pytest.mark.statistical
def test_many_identical_conditions_seldom_get_a_verdict():
    rate = runpy.run_path(Path(__file__).parents[2] / "benchmarks/comparison.py")["any_verdict"]
    assert rate(60, 8, 1, "nested", 0, cells=200) < 0.14  # 5%, plus three standard errors
