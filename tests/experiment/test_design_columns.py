"""Columns that no option names: conditions, replicates and clusters."""

import io
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import popnoise
from popnoise.data.design_columns import ColumnRole, classify_column_name
from popnoise.errors import BiasError
from popnoise.experiment.anova import analyse_variance

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/design_checks.py"))
REPORTERS = ["a", "b"]


def analyse(table, **options):
    return popnoise.analyse(table, reporters=REPORTERS, **options)


def compare(table, **options):
    return popnoise.compare(table, reporters=REPORTERS, **options)


def get_remarks(result):
    return {remark.code: remark for remark in (*result.notes, *result.warnings)}


def simulate_days(column, day_sd=0.4):
    """Return two equal conditions, each with three days of its own in `column`."""
    rng = np.random.default_rng(2)
    table = BENCHMARK["COMPARISON"]["experiment"](rng, (3, 3), "nested", day_sd, 1)
    return table.rename(columns={"day": column})


@pytest.fixture
def write_samples(cells, tmp_path):
    """Writes a file for each intrinsic noise, and returns their sample sheet."""

    def write(intrinsic_noises, **labels):
        names = [f"{index}.csv" for index in range(len(intrinsic_noises))]
        for seed, (name, intrinsic) in enumerate(zip(names, intrinsic_noises, strict=True)):
            cells(seed, 1000, intrinsic=intrinsic).to_csv(tmp_path / name, index=False)
        return pd.DataFrame({"file": names, **labels})

    return write


@pytest.mark.parametrize(
    ("role", "names"),
    [
        (ColumnRole.REPLICATE, ["day", "Rep", "bio_rep", "BioRep", "Replicate ID", "exp.date"]),
        (ColumnRole.BATCH, ["Metadata_Well", "tech_rep", "batch"]),
        (ColumnRole.CONDITION, ["t.frame", "POSITION_T", "IPTG conc", "strain_id"]),
        (ColumnRole.CLUSTER, ["TRACK_ID", "cellID", "ucid", "ImageNumber", "fov", "pos"]),
        (ColumnRole.MEASUREMENT, ["POSITION_X", "track length", "cell_area"]),
        (ColumnRole.QUALITY, ["QC", "passed_qc", "Error", "is_outlier"]),
        (ColumnRole.UNKNOWN, ["reporter", "prep", "lifetime", "second", "brightfield", "1"]),
    ],
)
def test_names_are_classified_by_whole_words(role, names):
    assert [classify_column_name(name) for name in names] == [role] * len(names)


def test_the_analysis_of_variance_agrees_with_scipy():
    rng = np.random.default_rng(0)
    strata, levels, clusters = np.arange(240) // 120, np.arange(240) % 3, np.arange(240) % 12
    scores = rng.normal(0.2 * levels, 1, (1, 240))
    table = pd.DataFrame({"x": scores[0], "stratum": strata, "level": levels, "unit": clusters})
    means = table.groupby(["stratum", "level", "unit"], as_index=False).mean()
    for units, observations in ((None, table), (clusters, means)):
        expected = [
            stats.f_oneway(*(level.x for _, level in stratum.groupby("level"))).pvalue
            for _, stratum in observations.groupby("stratum")
        ]
        effects = analyse_variance(scores, strata, levels, units)
        assert effects.compute_stratum_p_values() == pytest.approx(expected)


@pytest.mark.parametrize("column", ["dose", "IPTG", "my drug"])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_pooled_conditions_are_refused_with_their_share(cells, column, is_shuffled):
    means = {0: 100, 10: 150, 100: 200}
    table = pd.concat(cells(dose, 2000, mean=x, **{column: dose}) for dose, x in means.items())
    if is_shuffled:
        table = table.sample(frac=1, random_state=0)
    with pytest.raises(BiasError, match=f"pools 3 values.*most of the extrinsic.*by='{column}'"):
        analyse(table)
    (group,) = analyse(table, accept="conditions-pooled").groups
    between = np.var(list(means.values())) / 150**2
    share = get_remarks(group.noise)["conditions-pooled"].values["parts"][0].values["share"]
    assert share == pytest.approx(between / (between + 0.05 * (1 + between)), abs=0.03)
    assert len(analyse(table, by=column).groups) == 3


def test_pooling_is_judged_against_the_standard_error(cells):
    def pool(cell_count, mean):
        return pd.concat(
            [cells(1, cell_count, well="A1"), cells(2, cell_count, mean=mean, well="A2")]
        )

    with pytest.raises(BiasError, match="part of the extrinsic"):
        analyse(pool(10_000, 110))  # 4% of the noise, and 4 standard errors
    analyse(pool(10_000, 102))  # clear at z = 6, but 0.2 standard errors


def test_a_refusal_names_its_group(cells):
    tables = [cells(seed, strain=f"s{seed}", dose=np.arange(400) % 2) for seed in range(30)]
    tables[17].loc[tables[17].dose == 1, REPORTERS] *= 2
    with pytest.raises(BiasError, match=r"^strain=s17: This pools 2 values of dose"):
        analyse(pd.concat(tables), by="strain")
    tables[17]["a"] = tables[17].a.clip(upper=200)
    with pytest.raises(BiasError, match=r"^strain=s17: .*saturated"):
        analyse(pd.concat(tables), by="strain")


def test_clusters_do_not_hide_the_conditions_that_they_are_nested_in(cells):
    table = pd.concat(
        cells(field, 100, mean=100 * (1 + field // 6), fov=field, dose=field // 6)
        for field in range(18)
    )
    for options in ({}, {"cluster": "fov"}):
        with pytest.raises(BiasError, match="3 values of dose"):
            analyse(table, **options)


@pytest.mark.parametrize("column", ["area", "pixels", "QUALITY"])
def test_a_whole_number_size_is_part_of_extrinsic_noise(cells, column):
    table = cells(1, 5000)
    table[column] = np.round((table.a + table.b) / 30).astype(int)
    assert analyse(table).options["cluster"] is None


@pytest.mark.parametrize("column", ["day", "Rep", "bio_rep", "batch"])
def test_a_replicate_column_is_used(column):
    table = simulate_days(column)
    detected, named = (compare(table, by="condition", replicate=x) for x in (None, column))
    pd.testing.assert_frame_equal(detected.to_frame(), named.to_frame())
    assert set(detected.to_frame()["verdict"]) == {"no clear difference"}
    assert detected.analysis.options["replicate"] == column
    assert "replicates-detected" in get_remarks(detected.analysis)
    pooled = compare(table.drop(columns=column).sample(frac=1, random_state=0), by="condition")
    assert set(pooled.to_frame()["verdict"]) != {"no clear difference"}


def test_three_batches_are_replicates_without_evidence_but_two_are_not():
    table = simulate_days("batch", 0)
    assert compare(table, by="condition").design.replicate == "batch"
    table["batch"] = np.arange(len(table)) % 2
    assert compare(table, by="condition").design.replicate is None


def test_replicates_under_any_other_name_are_refused():
    with pytest.raises(BiasError, match="replicate='lot'"):
        compare(simulate_days("lot"), by="condition")
    assert compare(simulate_days("lot", 0), by="condition").design.replicate is None


def test_the_outer_replicate_is_chosen_and_crossed_ones_are_refused():
    table = simulate_days("day")
    halves = np.arange(len(table)) % 2
    nested = compare(table.assign(rep=2 * table.day + halves), by="condition")
    assert nested.design.replicate == "day"
    with pytest.raises(BiasError, match=r"replicate='rep' and replicate='day'"):
        compare(table.assign(rep=halves), by="condition")


def test_replicates_on_standard_input_must_be_named(monkeypatch):
    text = simulate_days("day").to_csv(index=False).encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    with pytest.raises(BiasError, match="replicate='day'"):
        compare("-", by="condition")


@pytest.mark.parametrize("column", ["day", "plate", "lot"])
def test_a_sheets_replicates_are_used_or_refused(write_samples, tmp_path, column):
    labels = {"condition": np.repeat(["x", "y"], 9), column: np.repeat(range(6), 3)}
    sheet = write_samples(np.repeat([0.01, 0.014, 0.02, 0.016, 0.024, 0.033], 3), **labels)
    if column == "lot":
        with pytest.raises(BiasError, match="replicate='lot'"):
            compare(tmp_path, sample_sheet=sheet)
        result = compare(tmp_path, sample_sheet=sheet, accept="groups-combined")
        assert result.contrasts[0].intrinsic.lower > 1  # the files are pseudoreplicates
    else:
        result = compare(tmp_path, sample_sheet=sheet)
        assert result.design.replicate == column
        assert result.contrasts[0].intrinsic.verdict == "no clear difference"


@pytest.mark.parametrize("typo", ["CONTROL", "control."])
def test_a_misspelt_condition_does_not_become_the_reference(write_samples, tmp_path, typo):
    sheet = write_samples([0.02] * 5, condition=["control", typo, "control", "drug", "drug"])
    with pytest.raises(BiasError, match=r"(?i)control, control.*letter case"):
        compare(tmp_path, sample_sheet=sheet)
    accepted = compare(tmp_path, sample_sheet=sheet, accept="labels-differ-in-case")
    assert len(accepted.design.conditions) == 3


def test_a_condition_called_na_is_compared_but_is_no_default_reference(cells, tmp_path):
    table = pd.concat(cells(seed, drug=drug) for seed, drug in enumerate(["NA", "none", "tet"]))
    table.to_csv(tmp_path / "cells.csv", index=False)
    result = compare(tmp_path / "cells.csv", by="drug")
    assert [condition.name for condition in result.design.conditions] == ["none", "NA", "tet"]
    assert result.analysis.rows()["used"] == len(table)
    assert compare(tmp_path / "cells.csv", by="drug", reference="NA").reference.name == "NA"


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_two_columns_together_name_a_track(is_shuffled):
    table = BENCHMARK["simulate_tracks"](np.random.default_rng(1))
    if is_shuffled:
        table = table.sample(frac=1, random_state=0)
    detected, named = analyse(table), analyse(table, cluster=["fov", "cell"])
    assert detected.options["cluster"] == ["fov", "cell"]
    noise = detected.groups[0].noise
    assert noise.to_frame().to_numpy() == pytest.approx(named.groups[0].noise.to_frame().to_numpy())
    (independent,) = analyse(table, accept="column-dependent").groups
    widening = max(
        noise.standard_error(name) / independent.noise.standard_error(name)
        for name in ("intrinsic", "extrinsic", "total")
    )
    assert get_remarks(noise)["column-clustered"].values["widening"] == pytest.approx(widening)
    warning = get_remarks(independent.noise)["column-dependent"]
    assert warning.values["widening"] == pytest.approx(widening)
    assert "cluster=['fov', 'cell']" in warning


def test_an_unnamed_track_column_is_detected_and_untracked_cells_stay():
    table = BENCHMARK["simulate_tracks"](np.random.default_rng(1), 40, frame_count=5)
    table["label"] = (15 * table.pop("fov") + table.pop("cell")).astype("Int64")
    table.loc[::30, "label"] = pd.NA
    analysis = analyse(table)
    assert (analysis.options["cluster"], analysis.rows()["used"]) == ("label", len(table))
    assert analysis.groups[0].noise.data.clusters == table.label.nunique() + 100


@pytest.mark.parametrize("template", ["{}", "roi-{}"])
def test_long_tracks_under_any_name_are_clusters(template):
    table = BENCHMARK["simulate_tracks"](np.random.default_rng(1), 4, frame_count=30)
    table["ROI"] = (15 * table.pop("fov") + table.pop("cell")).map(template.format)
    assert analyse(table).options["cluster"] == "ROI"


def test_the_outermost_dependent_level_is_the_cluster():
    rng = np.random.default_rng(1)
    table = BENCHMARK["simulate_tracks"](rng, 30, frame_count=6)
    table[REPORTERS] *= rng.lognormal(0, 0.2, 30)[table.fov, None]
    assert analyse(table).options["cluster"] == "fov"


def test_detected_clusters_apply_to_the_blank():
    rng = np.random.default_rng(1)
    table, blank = (BENCHMARK["simulate_tracks"](rng) for _ in range(2))
    blank[REPORTERS] *= 0.2
    detected, named = (analyse(table, background=blank, cluster=x) for x in (None, ["fov", "cell"]))
    assert detected.groups[0].noise.data.blank.clusters == 150
    expected = vars(named.groups[0].noise.extrinsic)
    assert vars(detected.groups[0].noise.extrinsic) == pytest.approx(expected)


@pytest.mark.statistical
def test_detected_tracks_restore_coverage():
    rng = np.random.default_rng(5)
    noises = [analyse(BENCHMARK["simulate_tracks"](rng)).groups[0].noise for _ in range(60)]
    assert np.mean(list(map(BENCHMARK["is_truth_covered"], noises))) > 0.87


@pytest.mark.statistical
def test_irrelevant_columns_are_seldom_refused_or_used():
    rng = np.random.default_rng(5)
    outcomes = BENCHMARK["count_clean_outcomes"](rng, 80, 300, 1)
    outcomes += BENCHMARK["count_clean_outcomes"](rng, 3, 100, 96)
    assert outcomes.total() <= 2


def test_the_real_movies_are_clustered(real_data):
    path, reporters = real_data / "movies/ejs1.csv.gz", ["cfp", "yfp"]
    detected, by_track = (
        popnoise.analyse(path, reporters=reporters, cluster=cluster).groups[0].noise
        for cluster in (None, ["fov", "cell"])
    )
    assert detected.standard_error("total") >= by_track.standard_error("total")
    yeast = popnoise.analyse(
        real_data / "tables/colman_lerner_2005.csv",
        reporters=["f.tot.c", "f.tot.y"],
        keep=["AF.nM=20", "t.frame=10:13", "QC=True"],
        accept="conditions-pooled",
    )
    assert yeast.options["cluster"] == "ucid"
