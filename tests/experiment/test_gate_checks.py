"""Density gates hold the cells and not the debris, and gates on reporters do not truncate."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import popnoise
from popnoise.errors import BiasError

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/design_checks.py"))
simulate_debris = BENCHMARK["simulate_debris"]


def analyse(table, **options):
    return popnoise.analyse(table, reporters=["a", "b"], **options)


@pytest.mark.parametrize("share", [0.1, 0.35, 0.45, 0.6])
@pytest.mark.parametrize(("ratio", "log_sd"), [(10, 0.1), (10, 0.25), (4, 0.8), (2, 0.25)])
def test_the_gate_holds_the_cells(share, ratio, log_sd):
    table = simulate_debris(np.random.default_rng(1), 10_000, share, ratio, log_sd)
    noise, was_refused = BENCHMARK["estimate_with_advice"](table)
    assert noise.extrinsic.value == pytest.approx(0.04, abs=0.006)
    assert noise.means == pytest.approx([1000, 1000], rel=0.02)
    assert share > 0.4 or not was_refused


def test_a_majority_of_small_particles_is_refused_with_both_gates():
    table = simulate_debris(np.random.default_rng(1), 5000, 0.6, 10, 0.2)
    with pytest.raises(BiasError, match=r"keep='FSC-A=\d+:'.*keep='FSC-A=:\d+'"):
        analyse(table, densest=0.5)
    (group,) = analyse(table, densest=0.5, accept="gate-ambiguous").groups
    assert "gate-ambiguous" in [warning.code for warning in group.noise.warnings]


def test_doublets_and_aggregates_are_not_taken_for_the_cells():
    rng = np.random.default_rng(1)
    table = simulate_debris(rng, 10_000, 0, 1, 1)
    table *= rng.choice([1, 2, 8], (len(table), 1), p=[0.8, 0.12, 0.08])
    (group,) = analyse(table, densest=0.5).groups
    assert group.used == 5000
    assert group.noise.means == pytest.approx([1000, 1000], rel=0.03)


def test_cells_that_express_nothing_are_not_debris():
    rng = np.random.default_rng(1)
    table = simulate_debris(rng, 10_000, 0.3, 4, 0.8)
    table.loc[rng.random(len(table)) < 0.3, ["a", "b"]] *= 0.02
    (group,) = analyse(table, densest=0.5).groups
    assert group.used == 5000
    assert group.noise.means == pytest.approx([700, 700], rel=0.05)


@pytest.mark.parametrize("silent_share", [0, 0.1])
def test_dim_cells_that_are_somewhat_smaller_are_not_debris(silent_share):
    rng, well_count, cell_count = np.random.default_rng(3), 96, 500
    shape = well_count * cell_count
    means = rng.lognormal(0, 0.3 if silent_share else 1.5, shape)
    means[rng.random(shape) < silent_share] *= 0.02
    sizes = np.exp(0.6 * pd.Series(means).rank(pct=True) + rng.normal(0, 0.15, shape))
    table = pd.DataFrame({"well": np.arange(shape) // cell_count, "FSC-A": 3e4 * sizes})
    table["SSC-A"] = 1e4 * sizes * rng.lognormal(0, 0.2, shape)
    table[["a", "b"]] = means[:, None] * rng.lognormal(0, 0.2, (shape, 2))
    analysis = analyse(table, by="well", densest=0.5)
    assert sum(group.used < cell_count / 2 for group in analysis.groups) <= 1


def test_debris_inside_the_gate_is_reported_and_can_be_kept():
    table = simulate_debris(np.random.default_rng(1), 10_000, 0.35, 1.5, 1)
    dropped, kept = (
        analyse(table, densest=0.5, accept=x).groups[0] for x in ((), "debris-in-gate")
    )
    (warning,) = (x for x in dropped.noise.warnings if x.code == "debris-in-gate")
    assert (dropped.used + warning.values["count"], kept.used) == (5000, 5000)
    assert kept.noise.extrinsic.lower > 0.06


def test_a_well_of_debris_is_refused_until_a_gate_excludes_it():
    rng, shares = np.random.default_rng(1), {"A1": 0.1, "A2": 0.2, "A3": 1}
    table = pd.concat(
        simulate_debris(rng, 1000, x, 20, 0.3).assign(well=w) for w, x in shares.items()
    )
    with pytest.raises(BiasError, match=r"^well=A3: .*keep='FSC-A=1\d{4}:'"):
        analyse(table, by="well", densest=0.5)
    analysis = analyse(table, by="well", densest=0.5, keep="FSC-A=16000:")
    assert [failure.name for failure in analysis.failures] == ["well=A3"]


@pytest.mark.statistical
def test_clean_scatter_is_seldom_refused():
    outcomes = BENCHMARK["count_clean_outcomes"](np.random.default_rng(5), 60, 1000, 1, densest=0.5)
    assert outcomes.total() <= 1


def test_a_gate_through_the_population_is_refused(cells):
    table = cells(1, 5000)
    with pytest.raises(BiasError, match="a=70: is on a reporter"):
        analyse(table, keep="a=70:")
    (group,) = analyse(table, keep="a=70:", accept="gate-on-reporter").groups
    assert group.noise.extrinsic.upper < 0.04  # for a true 0.05


@pytest.mark.parametrize("gate", ["a=10:", "a=0:", "a=:1000"])
def test_a_gate_in_a_gap_is_not_refused(cells, gate):
    table = cells(1, 5000)
    outliers = np.random.default_rng(1).normal(-5 if gate.endswith(":") else 5000, 1, (2000, 2))
    mixed = pd.concat([table, pd.DataFrame(outliers, columns=["a", "b"])])
    expected = popnoise.estimate(table.a, table.b).extrinsic.value
    assert analyse(mixed, keep=gate).groups[0].noise.extrinsic.value == pytest.approx(
        expected, 0.01
    )


def get_remark_codes(analysis):
    return {remark["code"] for remark in analysis.to_dict()["groups"][0]["remarks"]}


@pytest.mark.parametrize("seed", range(3))
def test_debris_that_overlaps_the_cells_in_brightness_is_refused(seed):
    rng = np.random.default_rng(seed)
    table = simulate_debris(rng, 10_000, 0, 1, 1)
    assert "debris-unresolved" not in get_remark_codes(analyse(table, densest=0.5))
    is_debris = rng.random(len(table)) < 0.35
    shape = (is_debris.sum(), 2)
    table.loc[is_debris, ["a", "b"]] = 300 * rng.lognormal(0, 0.5, shape)
    table.loc[is_debris, ["FSC-A", "SSC-A"]] = 20_000 * rng.lognormal(0, 0.7, shape)
    with pytest.raises(BiasError, match="viability stain"):
        analyse(table, densest=0.5)
    analysis = analyse(table, densest=0.5, accept="debris-unresolved")
    assert analysis.groups[0].noise.extrinsic.lower > 0.04
    assert "debris-unresolved" in get_remark_codes(analysis)


def test_a_dim_tail_with_the_scatter_of_the_cells_gets_no_debris_warning():
    rng = np.random.default_rng(1)
    table = simulate_debris(rng, 10_000, 0, 1, 1)
    is_dim = rng.random(len(table)) < 0.1
    table.loc[is_dim, ["a", "b"]] = 300 * rng.lognormal(0, 0.5, (is_dim.sum(), 2))
    assert "debris-unresolved" not in get_remark_codes(analyse(table, densest=0.5))
