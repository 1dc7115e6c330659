"""Sampling units become clusters, cell states stay in the noise, and a refusal's advice works."""

import ast
import re

import numpy as np
import pandas as pd
import pytest

import popnoise
from popnoise.errors import BiasError

REPORTERS = ["a", "b"]


def analyse(table, **options):
    return popnoise.analyse(table, reporters=REPORTERS, **options)


def pool_means(cells, column, means, labels=None, cell_count=1000):
    labelled = zip(labels or range(len(means)), means, strict=True)
    return pd.concat(
        cells(seed, cell_count, mean=mean, **{column: label})
        for seed, (label, mean) in enumerate(labelled)
    )


def parse_advice(table, **options):
    """Return the keyword arguments that the refusal of `table` names, except `accept`."""
    with pytest.raises(BiasError) as refusal:
        analyse(table, **options)
    pairs = re.findall(r"\b(by|keep|cluster)=('.*?')", str(refusal.value))
    return {name: ast.literal_eval(value) for name, value in pairs}


@pytest.mark.parametrize("column", ["well", "day", "Metadata_Plate", "pos"])
def test_sampling_units_become_clusters(cells, column):
    table = pool_means(cells, column, [100, 118, 88, 106])
    detected, named = (analyse(table, cluster=cluster) for cluster in (None, column))
    assert detected.options["cluster"] == column
    noise = detected.groups[0].noise
    assert vars(noise.extrinsic) == pytest.approx(vars(named.groups[0].noise.extrinsic))
    assert noise.extrinsic.lower < 0.05 < noise.extrinsic.upper
    assert ("batches-included" in [x.code for x in noise.warnings]) == (column != "pos")


def test_wells_that_make_most_of_the_noise_are_refused(cells):
    table = pool_means(cells, "well", [100] * 11 + [1000], cell_count=200)
    assert set(parse_advice(table)) == {"by", "keep", "cluster"}


def test_wells_do_not_hide_their_doses(cells):
    table = pool_means(cells, "well", np.repeat([100, 120], 6), cell_count=500)
    assert parse_advice(table.assign(dose=table.well // 6))["by"] == "dose"


def test_replicates_allow_for_the_two_wells_in_each(cells):
    table = pool_means(cells, "well", [100, 120] * 6)
    table = table.assign(day=table.well // 2, drug=table.well // 6)
    result = popnoise.compare(table, reporters=REPORTERS, by="drug")
    assert result.design.replicate == "day"
    assert result.contrasts[0].extrinsic.verdict == "no clear difference"


@pytest.mark.parametrize(
    ("column", "labels", "expected"),
    [
        ("day", ["Mon", "Tue"], {"by", "keep"}),
        ("dose", [0, 1, 10], {"by", "keep"}),
        ("lot", ["x", "y", "z"], {"by", "keep", "cluster"}),
        ("QC", [True, False], {"keep"}),
        ("lot", [None, "y", "z"], {"by", "keep", "cluster"}),
        ("size", ["small", "large"], {"by", "keep"}),
        ("lot", ["G1", "G2"], {"by", "keep"}),
    ],
)
def test_each_advised_option_works(cells, column, labels, expected):
    table = pool_means(cells, column, [100, 150, 200][: len(labels)], labels)
    advice = parse_advice(table)
    assert set(advice) == expected
    if None in labels:
        del advice["cluster"]  # two labelled clusters remain
    for name, value in advice.items():
        assert not analyse(table, **{name: value}).failures


@pytest.mark.parametrize(
    "classify",
    [
        lambda t: np.where(t.a > 100, "high", "low"),
        lambda t: t.a + t.b > 290,
        lambda t: pd.qcut(t.a * t.b, 3, labels=False),
        lambda t: 2 * (t.a > 90) + (t.b > 110),
        lambda t: t.a / t.b > 1.1,
    ],
)
def test_a_class_derived_from_the_reporters_is_part_of_the_noise(cells, classify):
    table = cells(1, 3000)
    expected = analyse(table).groups[0].noise.extrinsic
    assert analyse(table.assign(kind=classify(table))).groups[0].noise.extrinsic == expected


@pytest.mark.parametrize("cell_count", [25, 100, 2000])
def test_conditions_that_do_not_overlap_are_no_derived_class(cell_count):
    rng = np.random.default_rng(1)
    for fold_change in (5, 10, 30, 100, 1000):
        table = pd.DataFrame({"kind": rng.permutation(np.repeat(["x", "y"], cell_count))})
        means = np.where(table.kind == "x", 1, fold_change) * rng.lognormal(0, 0.3, len(table))
        table[REPORTERS] = means[:, None] * rng.lognormal(0, 0.1, (len(table), 2))
        assert parse_advice(table)["by"] == "kind"


@pytest.mark.parametrize(
    ("column", "labels", "is_shuffled"),
    [
        ("phase", ["G1", "S", "G2/M"], False),
        ("area_bin", ["small", "medium", "large"], True),
        ("bin", ["(0, 1]", "(1, 2]", "(2, 3]"], True),
        ("cell_cycle", [0, 1, 2], False),
    ],
)
def test_a_cell_state_is_part_of_extrinsic_noise(cells, column, labels, is_shuffled):
    table = pool_means(cells, column, [100, 130, 160], labels)
    if is_shuffled:
        table = table.sample(frac=1, random_state=0)
    between = np.var([100, 130, 160]) / 130**2
    extrinsic = analyse(table).groups[0].noise.extrinsic
    assert extrinsic.value == pytest.approx(between + 0.05 * (1 + between), rel=0.1)


def test_sorting_by_a_cell_state_does_not_hide_repeated_frames(cells):
    table = pool_means(cells, "phase", [100, 130, 160], ["G1", "S", "G2/M"], cell_count=100)
    table = pd.concat(rows for _, rows in table.groupby("phase") for _ in range(10))
    table[REPORTERS] *= np.random.default_rng(0).lognormal(0, 0.02, (len(table), 2))
    with pytest.raises(BiasError) as refusal:
        analyse(table)
    assert refusal.value.remark.code == "rows-dependent"
