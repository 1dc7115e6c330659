"""Slopes against SciPy's regressions, a bootstrap and simulated truth."""

import io
import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import popnoise
from popnoise.experiment import comparison as comparing
from popnoise.experiment.ratios import Side, interval_of
from popnoise.experiment.slope_errors import TrendPoints
from popnoise.experiment.slopes import slope_of
from popnoise.report.prose import answer, methods

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/trend.py"))
Plan, experiment = BENCHMARK["Plan"], BENCHMARK["experiment"]
DOSES = np.array([0.0, 1, 2, 4, 7])


def trend(tables, **options):
    table = pd.concat(tables) if isinstance(tables, list) else tables
    return popnoise.compare(table, reporters=("a", "b"), **{"trend": "dose"} | options)


def codes(found):
    return {remark.code: remark for remark in (*found.trend.warnings, *found.trend.notes())}


def exact(logs, paired=False):
    """The slope through a row of replicates for each dose, with no sampling error."""
    count = logs.shape[1]
    sides = [Side("", np.exp(row), np.zeros((count, 3)), np.zeros((count, 1))) for row in logs]
    condition, points = np.repeat(range(len(logs)), count), np.arange(logs.size)
    placement = TrendPoints(
        DOSES[condition], condition, 0 * points, points % count if paired else points
    )
    return slope_of(placement, sides, None, 0.95)


@pytest.mark.parametrize("replicates", [1, 3])
def test_scattered_conditions_give_the_regression_of_their_means(replicates):
    rng = np.random.default_rng(1)
    logs = 0.2 * DOSES[:, None] + rng.normal(0, 0.3, (5, 1)) + rng.normal(0, 0.01, (5, replicates))
    slope, line = exact(logs), stats.linregress(DOSES, logs.mean(axis=1))
    assert (slope.value, slope.intercept) == pytest.approx((line.slope, line.intercept))
    assert slope.p_value == pytest.approx(line.pvalue)
    assert slope.upper - slope.value == pytest.approx(stats.t.ppf(0.975, 3) * line.stderr)


def test_conditions_on_the_line_give_the_regression_of_their_replicates():
    logs = 0.2 * DOSES[:, None] + np.outer([1, 3, 3, 3, 1], [-0.1, 0, 0.1])
    slope, line = exact(logs), stats.linregress(np.repeat(DOSES, 3), logs.ravel())
    assert (slope.limited_by, slope.p_value) == ("replicates", pytest.approx(line.pvalue))


def test_paired_replicates_give_the_t_test_of_their_slopes():
    slopes = [0.1, 0.25, 0.18]
    slope, test = (
        exact(np.outer(DOSES, slopes) + np.array([0, 2, -1]), True),
        stats.ttest_1samp(slopes, 0),
    )
    assert (slope.lower, slope.upper) == pytest.approx(test.confidence_interval())
    assert slope.p_value == pytest.approx(test.pvalue)


def test_replicates_that_run_through_every_series_count_once():
    logs = (0.2 * DOSES[:, None] + np.outer([1, 3, 3, 3, 1], [-0.1, 0, 0.1])).ravel()
    rows = np.exp(np.concatenate([logs + level for level in range(4)])).reshape(-1, 3)
    sides = [Side("", row, np.zeros((3, 3)), np.zeros((3, 1))) for row in rows]
    points = np.arange(60)
    placement = TrendPoints(DOSES[points // 3 % 5], points // 3, points // 15, points % 15)
    common, single = slope_of(placement, sides, None, 0.95), exact(logs.reshape(5, 3))
    assert common.value == pytest.approx(single.value)
    assert 0.6 < (common.upper - common.value) / (single.upper - single.value) <= 1


def test_a_conditions_interval_is_the_wider_of_its_cells_and_its_replicates():
    values = np.array([1.0, 1.002, 0.997])
    scattered = interval_of(Side("", values, np.zeros((3, 3)), np.zeros((3, 1))), 0.95)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (scattered.lower, scattered.upper) == pytest.approx(expected, abs=1e-4)
    vague = interval_of(Side("", values, np.tile([0.1, 0.2, 0.3], (3, 1)), np.zeros((3, 1))), 0.95)
    assert (vague.value - vague.lower, vague.upper - vague.value) == pytest.approx(
        np.array([0.2, 0.3]) / 3**0.5
    )


def test_a_power_law_is_recovered_and_a_dose_of_zero_is_named(cells):
    tables = [
        cells(k, 4000, intrinsic=0.04 / (dose or 1) ** 0.5, dose=dose)
        for k, dose in enumerate([0, 1, 2, 4, 8, 16])
    ]
    found = trend(tables, trend="DOSE", trend_scale="log")
    document = json.loads(json.dumps(found.to_dict()))
    slope = document["trend"]["intrinsic"]
    assert slope["lower"] < -0.5 < slope["upper"] < -0.4
    assert (slope["verdict"], found.trend.extrinsic.verdict) == ("falls", "no clear trend")
    assert [list(each.values()) for each in document["trend"]["left_out"]] == [[0]]
    assert codes(found)["trend-no-logarithm"] in document["warnings"]
    for text in (answer(found.analysis, found), methods(found.analysis, found)):
        assert "dose=0" in text.lower()
    for condition, group in zip(document["conditions"], document["groups"], strict=True):
        assert condition["intervals"]["total"] == group["total"]
        assert condition["total"] == group["total"]["value"]
    assert not trend(tables).trend.left_out
    assert trend(tables, trend=None, by="dose").to_dict()["trend"] is None


def test_words_are_left_out_by_name_and_a_column_of_words_is_refused(cells):
    tables = [cells(k, dose=dose) for k, dose in enumerate(["none", "1", "2", "10"])]
    assert codes(trend(tables))["trend-not-numeric"].values["conditions"] == ["none"]
    with pytest.raises(popnoise.DataError, match="two different numbers in dose"):
        trend(tables[:2])
    with pytest.raises(popnoise.OptionError, match="needs a column"):
        trend(tables, trend=None, by="dose", trend_scale="log")
    with pytest.raises(popnoise.OptionError, match="log"):
        trend(tables, trend_scale="log10")


def test_negative_estimates_stay_in_the_trend(cells):
    def opposed(seed, dose):
        table = cells(seed, extrinsic=1e-6, dose=dose)
        return table.assign(b=table.b - 0.05 * (table.a - 100))

    tables = [cells(k, extrinsic=0.02 * k, dose=k) for k in range(1, 8)]
    found = trend([opposed(0, 0), *tables])
    assert found.intervals[0]["extrinsic"].value < 0 < found.trend.extrinsic.lower
    assert codes(found)["trend-not-positive"].values["conditions"] == ["0"]
    one_end = trend([opposed(0, 0), *tables[:2]]).trend.extrinsic
    assert (one_end.upper, one_end.note.code) == (np.inf, "slope-open")
    nowhere = trend([opposed(k, k) for k in range(4)])
    assert (nowhere.trend.extrinsic.verdict, nowhere.trend.total.note) == ("no slope", None)
    assert "no slope for extrinsic" in answer(nowhere.analysis, nowhere)
    nowhere.plot().savefig(io.BytesIO())


def test_further_columns_are_series_with_a_common_slope(cells):
    tables = [
        cells(10 * k + dose, 3000, intrinsic=level * np.exp(rise * dose), dose=dose, strain=name)
        for k, (name, level, rise) in enumerate([("flat", 0.03, 0), ("rising", 0.005, 0.4)])
        for dose in range(5)
    ]
    found = trend([*tables, cells(99, dose=0, strain="lone")], by="strain")
    flat, rising = (line.intrinsic for line in found.trend.series)
    assert (flat.value, rising.value) == pytest.approx((0, 0.4), abs=0.03)  # 3.5 standard errors
    assert found.trend.intrinsic.value == pytest.approx((flat.value + rising.value) / 2)
    assert codes(found)["trend-alone"].values["conditions"] == ["lone/0"]
    assert "intrinsic noise rises in strain=rising" in answer(found.analysis, found)


def test_the_column_may_come_from_the_sample_sheet(cells, tmp_path):
    for k in range(4):
        cells(k, 2000, intrinsic=0.01 * 2**k).to_csv(tmp_path / f"{k}.csv", index=False)
    files = [f"{k}.csv" for k in range(4)]
    sheet = pd.DataFrame({"file": files, "condition": list("wxyz"), "dose": range(4)})
    for by in ((), "condition"):
        found = trend(tmp_path, sample_sheet=sheet, by=by).trend
        assert found.intrinsic.lower < np.log(2) < found.intrinsic.upper
        assert not found.series


def test_a_replicate_seen_once_still_counts(cells):
    tables = [cells(10 * day + k, dose=k, day=day) for day in range(3) for k in range(4)]
    slopes = [
        trend([*tables, cells(50, intrinsic=inner, dose=9, day=7)], replicate="day").trend.intrinsic
        for inner in (0.005, 0.05)
    ]
    assert slopes[0].value < -0.1
    assert slopes[1].value > 0.05


@pytest.mark.parametrize("scaling", [{}, {"normalize": "none"}])
def test_tracked_cells_agree_with_resampling_whole_tracks(scaling):
    rng = np.random.default_rng(3)
    table = experiment(rng, Plan(values=2, cells=4000, memory=0.9), 0)
    # The frames list their cells in different orders, and each misses some.
    shuffled = table.sample(frac=0.97, random_state=1)
    found = trend(shuffled, trend="x", cluster="cell", **scaling).trend
    wide = shuffled.pivot(index="cell", columns="x").to_numpy(float)[:, :4]
    a, b = np.split(wide[rng.integers(4000, size=(600, 4000))].swapaxes(1, 2), 2, axis=1)
    resampled = popnoise.estimate(a, b, **scaling)
    assert found.repeated == "matched"
    for name, slope in found.slopes().items():
        spread = np.diff(np.log(getattr(resampled, name).value)).std()
        assert (slope.upper - slope.value) / 1.96 == pytest.approx(spread, rel=0.12)


def test_clusters_in_separate_files_are_assumed_to_recur(tmp_path):
    table = experiment(np.random.default_rng(4), Plan(values=8, memory=0.9), 0)
    for x, frame in table.groupby("x"):
        frame.to_csv(tmp_path / f"{x:.2f}.csv", index=False)
    apart, together = (trend(each, trend="x", cluster="cell") for each in (tmp_path, table))
    assert "trend-unmatched" in codes(apart)
    assert apart.trend.total.lower < together.trend.total.lower
    assert trend(table, trend="x").trend.total == together.trend.total  # the column is detected
    assert "trend-untracked" in codes(trend(table.drop(columns="cell"), trend="x"))


def test_hundreds_of_ratios_do_not_swamp_a_trend(tmp_path):
    found = trend(experiment(np.random.default_rng(5), Plan(values=120, cells=60), 1), trend="x")
    found.save(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "P(increase)" not in page + repr(found)
    assert page.index("Trend: ") < page.index("<img") < page.index("by condition")
    assert len(pd.read_csv(tmp_path / "comparison.csv")) == 3 * 119
    assert (tmp_path / "trend.pdf").exists()


def test_one_reporter_gives_the_total_alone(cells, monkeypatch):
    def with_one(*sources, analyse=comparing.analyse, **options):
        return replace(analyse(*sources, **options), reporters=("a",))

    monkeypatch.setattr(comparing, "analyse", with_one)
    found = trend([cells(k, dose=k) for k in range(3)])
    document = found.to_dict()
    (condition, *_), (contrast, _) = document["conditions"], document["comparisons"]
    for entry in (condition, condition["intervals"], contrast, document["trend"]):
        assert entry["intrinsic"] is entry["extrinsic"] is None
        assert entry["total"]
    assert found.contrasts[0].intrinsic is None
    assert set(found.to_frame()["component"]) == {"total"}
    figures = found.plot(), replace(found, trend=None).plot(), found.analysis.plot_groups()
    assert [len(figure.axes) for figure in figures] == [1, 2, 1]


@pytest.mark.statistical
@pytest.mark.parametrize(
    "name", ["3 nested, conditions scatter", "same cells, 12 frames", "no replicates, shared blank"]
)
def test_false_trends_are_rare(name):
    rng = np.random.default_rng(6)
    slopes = [s for _ in range(80) for s in BENCHMARK["slopes"](rng, BENCHMARK["PLANS"][name], 0)]
    assert np.mean([s.p_value < 0.05 for s in slopes]) < 0.08


def test_colman_lerner_against_dose_and_time(real_data):
    raw = pd.read_csv(real_data / "tables/colman_lerner_2005.csv").query("QC")
    for name, colour in zip("ab", "cy", strict=True):
        raw[name] = raw[f"f.tot.{colour}"] - raw[f"f.bg.{colour}"] * raw["a.tot"]
    options = {"replicate": "pos", "size": "a.tot"}
    dose = trend(raw, trend="AF.nM", trend_scale="log", keep="t.frame=13", **options)
    groups = dose.analysis.to_frame()
    line = stats.linregress(np.log(groups["AF.nM"]), np.log(groups["intrinsic"]))
    assert dose.trend.intrinsic.value == pytest.approx(line.slope, rel=0.02)
    assert dose.trend.intrinsic.upper < 0
    time = trend(raw, trend="t.frame", by="AF.nM", cluster="ucid", **options).trend
    assert (time.pairing, time.repeated, len(time.series)) == ("paired", "matched", 5)
    assert time.intrinsic.upper < 0
