"""Cells that are not independent: honoured when named, and pointed out when not."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import popnoise

KNOWN = runpy.run_path(Path(__file__).parents[2] / "benchmarks/populations.py")
PAIR = ["CFP", "YFP"]
UNCHECKED = {"accept": "rows-dependent"}
"""Treats cells without `cluster` as independent, whatever the order of their rows."""


def lineages(shape, seed, clusters=20, **design):
    return KNOWN["lineages"](shape, np.random.default_rng(seed), clusters, **design)


def table_of(truth, column="lineage"):
    return pd.DataFrame({"CFP": truth.first, "YFP": truth.second, column: truth.cluster})


def remarks(result):
    return {remark.code: remark for remark in (*result.notes, *result.warnings)}


def width(found):
    return found.upper - found.lower


def covers(noise, truth):
    pairs = [(getattr(noise, name), getattr(truth, name)) for name in ("intrinsic", "extrinsic")]
    return [np.mean((found.lower <= true) & (true <= found.upper)) for found, true in pairs]


@pytest.mark.statistical
@pytest.mark.parametrize("clusters", [3, 5, 20])
@pytest.mark.parametrize("spread", [0, 1])
def test_the_closed_form_covers_with_few_clusters(clusters, spread):
    truths = [lineages((100, 600), seed, clusters, spread=spread) for seed in range(10)]
    rates = [covers(popnoise.estimate(t.first, t.second, cluster=t.cluster), t) for t in truths]
    assert np.mean(rates, axis=0).min() > 0.93


@pytest.mark.statistical
def test_the_posterior_covers_only_when_it_is_given_the_clusters():
    truths = [lineages(2000, seed) for seed in range(20)]
    rates = []
    for named in (True, False):
        estimates = [
            popnoise.estimate(t.first, t.second, cluster=t.cluster if named else None, **UNCHECKED)
            for t in truths
        ]
        fits = popnoise.fit_many(estimates, seed=1)
        rates.append(np.mean(list(map(covers, fits, truths, strict=True))))
    assert rates[0] >= 0.9
    assert rates[1] < 0.5


def test_repeating_every_cell_adds_nothing():
    cells = popnoise.simulate(400, seed=1)
    once = popnoise.fit(cells.first, cells.second, seed=1)
    frames = np.tile([cells.first, cells.second], 12)
    repeated = popnoise.fit(*frames, cluster=np.arange(4800) % 400, seed=1)
    for name in ("intrinsic", "extrinsic"):
        assert width(getattr(repeated, name)) == pytest.approx(width(getattr(once, name)), rel=0.15)


@pytest.mark.statistical
def test_a_blanks_clusters_enter_the_interval():
    rates = []
    for seed in range(100):
        cells = popnoise.simulate(3000, seed=seed)
        glow, blank = lineages(3000, [seed, 1], 3000), lineages(2000, [seed, 2], 12)
        pair = [cells.first + 0.5 * glow.first, cells.second + 0.5 * glow.second]
        options = {"background": (0.5 * blank.first, 0.5 * blank.second), **UNCHECKED}
        rates.append(
            [
                covers(popnoise.estimate(*pair, background_cluster=c, **options), cells)
                for c in (blank.cluster, None)
            ]
        )
    named, ignored = np.mean(rates, axis=0)
    assert named.min() >= 0.9
    assert ignored.max() < 0.7


def test_clusters_of_cells_and_blank_are_read_fitted_compared_and_stored(tmp_path):
    cells = pd.concat(table_of(lineages(900, seed)).assign(strain=seed) for seed in (1, 2))
    cells[PAIR] += 0.3
    blank = table_of(lineages(600, 3, 8))
    blank[PAIR] *= 0.3
    options = {"reporters": PAIR, "by": "strain", "cluster": "lineage", "method": "fit", "seed": 1}
    found, plain = (
        popnoise.compare(cells, background=each, **options, **UNCHECKED)
        for each in (blank, blank[PAIR])
    )
    post, other = found.analysis.groups[0].noise, plain.analysis.groups[0].noise
    assert remarks(post)["blank-clustered"].values == {"clusters": 8}
    assert "blank-without-clusters" in remarks(other)
    assert width(post.extrinsic) > width(other.extrinsic)
    found.save(tmp_path)
    loaded = popnoise.load(tmp_path / "posterior-1-1.nc")
    assert loaded.to_dict() == post.to_dict()
    assert (loaded.closed_form.data.clusters, loaded.closed_form.data.blank.clusters) == (20, 8)
    pd.testing.assert_frame_equal(loaded.noise_curve(), post.noise_curve())
    assert "Clusters (lineage) were assumed" in (tmp_path / "report.html").read_text("utf-8")


def test_a_blank_from_one_field_still_serves():
    cells, blank = table_of(lineages(900, 1)), table_of(lineages(300, 2)).assign(lineage=1)
    blank[PAIR] *= 0.1
    blank = blank.sample(frac=1, random_state=0)
    (group,) = popnoise.analyse(cells, reporters=PAIR, cluster="lineage", background=blank).groups
    assert "blank-without-clusters" in remarks(group.noise)


def test_a_measurement_in_whole_numbers_is_no_cluster():
    cells = popnoise.simulate(1000, mean=100, means="lognormal", extrinsic=0.2, seed=1)
    area = np.round(3 * cells.cell_means**0.5 + np.random.default_rng(1).normal(0, 2, 1000))
    table = pd.DataFrame({"CFP": cells.first, "YFP": cells.second, "area": area})
    (group,) = popnoise.analyse(table.sort_values("area"), reporters=PAIR).groups
    assert not {"column-clustered", "rows-blocked"} & set(remarks(group.noise))


def test_unlabelled_cells_of_a_blank_are_not_dropped():
    cells, labels = popnoise.simulate(200, seed=1), [None, *np.arange(199) % 9]
    blank = cells.first[::-1] / 10, cells.second / 10
    with pytest.raises(popnoise.DataError, match="1 of the blank's cells have no cluster"):
        popnoise.estimate(cells.first, cells.second, background=blank, background_cluster=labels)
