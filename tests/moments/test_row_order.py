"""Dependence that the order of the rows shows widens the intervals, or is refused."""

import runpy
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import popnoise
from popnoise import BiasError, estimate
from popnoise.report.prose import methods

POPULATIONS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/populations.py"))


def draw_lineages(cell_count, lineage_count, seed):
    rng = np.random.default_rng(seed)
    return POPULATIONS["lineages"](cell_count, rng, lineage_count, spread=0.2, shared=0.9)


@pytest.mark.statistical
def test_intervals_cover_the_truth_on_tracks_in_consecutive_rows():
    corrected, uncorrected = [], []
    for seed in range(150):
        cells = draw_lineages(3000, 100, seed)
        for covered, accept in ((corrected, ()), (uncorrected, "rows-dependent")):
            extrinsic = estimate(cells.first, cells.second, accept=accept).extrinsic
            covered.append(extrinsic.lower < cells.extrinsic < extrinsic.upper)
    assert np.mean(corrected) > 0.9
    assert np.mean(uncorrected) < 0.6


def test_blocks_change_the_interval_and_not_the_estimate():
    cells = draw_lineages(3000, 100, seed=1)
    blocked = estimate(cells.first, cells.second)
    clustered = estimate(cells.first, cells.second, cluster=cells.cluster)
    assert blocked.extrinsic.value == clustered.extrinsic.value
    expected = clustered.standard_error("extrinsic")
    assert blocked.standard_error("extrinsic") == pytest.approx(expected, rel=0.4)
    assert "rows-blocked" in [note.code for note in blocked.notes]
    assert (blocked.serial_widening > 2, clustered.serial_widening) == (True, 1)


def test_a_few_long_runs_are_not_mistaken_for_a_trend():
    wrong_count = 0
    for seed in range(100):
        cells = POPULATIONS["lineages"](2000, np.random.default_rng(seed), 5)
        with suppress(BiasError):
            extrinsic = estimate(cells.first, cells.second).extrinsic
            wrong_count += not extrinsic.lower < cells.extrinsic < extrinsic.upper
    assert wrong_count <= 7


def test_clusters_never_lower_the_number_of_cells_needed():
    for seed in range(10):
        cells = popnoise.simulate(500, seed=seed)
        independent = popnoise.cells_needed(cells.first, cells.second)
        clustered = popnoise.cells_needed(cells.first, cells.second, cluster=np.arange(500) % 10)
        assert clustered.intrinsic >= independent.intrinsic


def test_the_methods_paragraph_states_the_automatic_corrections():
    cells = draw_lineages(3000, 100, seed=1)
    table = pd.DataFrame({"CFP": cells.first, "YFP": cells.second})
    table.iloc[5::100] = -999
    paragraph = methods(popnoise.analyse(table), None)
    assert "a code for a missing value (30) were left out" in paragraph
    assert "blocks of consecutive records were taken as the independent units" in paragraph


def test_a_blanks_rows_are_tested_too():
    cells, blank = popnoise.simulate(500, mean=20, seed=1), draw_lineages(3000, 100, seed=1)
    noise = estimate(cells.first, cells.second, background=(blank.first, blank.second))
    assert noise.data.blank.clusters >= 10


def test_repeated_frames_and_long_runs_are_refused():
    rng = np.random.default_rng(1)
    cells, runs = popnoise.simulate(150, seed=1), draw_lineages(2000, 12, seed=1)
    frames = np.tile([cells.first, cells.second], 10) + rng.normal(0, 0.02, (2, 1500))
    for pair, pattern in ((frames, "about 150 apart"), ([runs.first, runs.second], "neighbouring")):
        with pytest.raises(BiasError, match=f"{pattern}.*cluster="):
            estimate(*pair)
        assert estimate(*pair, accept="rows-dependent").serial_widening > 2
        assert estimate(*rng.permutation(pair, axis=1)).serial_widening == 1


@pytest.mark.parametrize("order", ["none", "first", "cell_means"])
def test_independent_rows_raise_no_alarm_even_if_sorted(order):
    alarm_count = 0
    for seed in range(100):
        cells = popnoise.simulate(300, means="gamma", extrinsic=0.2, seed=seed)
        rows = np.arange(300)
        if order != "none":
            rows = np.argsort(getattr(cells, order))
        alarm_count += estimate(cells.first[rows], cells.second[rows]).serial_widening > 1
    assert alarm_count <= 2


@pytest.mark.statistical
def test_a_plate_of_small_independent_groups_is_seldom_refused():
    refusal_count = 0
    for pair in np.random.default_rng(1).lognormal(0, 0.3, (3000, 2, 45)):
        try:
            popnoise.prepare(*pair)
        except BiasError:
            refusal_count += 1
    assert refusal_count <= 1


def test_counts_sorted_by_their_sum_raise_no_alarm():
    counts = np.random.default_rng(0).poisson(1, (2, 1000))
    assert estimate(*counts[:, np.argsort(counts.sum(axis=0))]).serial_widening == 1


def test_blocks_match_the_tracks_of_a_real_movie(real_data):
    movie = pd.read_csv(real_data / "movies/ejs1.csv.gz")
    tracks = movie.groupby(["fov", "cell"]).ngroup()
    expected = estimate(movie.cfp, movie.yfp, cluster=tracks).standard_errors
    assert estimate(movie.cfp, movie.yfp).standard_errors == pytest.approx(expected, rel=0.2)


def test_a_dependent_blank_is_refused_only_if_its_error_matters():
    cells, blank = popnoise.simulate(500, mean=1, seed=1), draw_lineages(2000, 12, seed=1)
    glow = np.random.default_rng(1).permutation([blank.first, blank.second], axis=1)[:, :500]

    def estimate_with_background(level):
        first, second = [cells.first, cells.second] + level * glow
        return estimate(first, second, background=(level * blank.first, level * blank.second))

    expected = estimate(cells.first, cells.second).extrinsic.value
    assert estimate_with_background(0.01).extrinsic.value == pytest.approx(expected, rel=0.02)
    with pytest.raises(BiasError, match=r"^The blank: .*background_cluster"):
        estimate_with_background(0.5)
