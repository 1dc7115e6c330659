"""Each gene's noise, against simulated truth and the formulas written out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from popnoise import DataError, estimate_genes
from popnoise.genes.borrowing import false_discovery_rates


def table_of(first, second, **keys):
    return estimate_genes(first, second, **{"counts": "umi"} | keys).to_frame()


def test_the_estimates_are_the_weighted_moments(simulated):
    first, second, depth = simulated(means=[0.5, 2, 30])
    table, s = table_of(first, second, size_factors=depth), (depth / depth.mean()).to_numpy()
    for gene, row in table.iterrows():
        x = np.array([first[gene], second[gene]])
        expected = s * 2 ** (round(4 * np.log2(x.mean())) / 4)
        w = (expected / (1 + expected)) ** 2
        w /= w.sum()
        m = (x / s @ w)[:, None]
        a, scale = x / s / m, 1 - w @ w
        poisson = np.mean(a / (s * m) @ (w * (1 - w))) / scale
        extrinsic = (a[0] - 1) * (a[1] - 1) @ w / scale
        intrinsic = np.mean((a - 1) ** 2 @ w) / scale - poisson - extrinsic
        found = row[["mean", "poisson", "intrinsic", "extrinsic"]].tolist()
        assert found == pytest.approx([x.mean(), poisson, intrinsic, extrinsic])


def test_depth_and_sampling_are_removed_and_intervals_hold(simulated):
    first, second, _ = simulated(200, (1, 3, 10, 50) * 600)
    table = table_of(first, second)
    for part, true in (("intrinsic", 0.5), ("extrinsic", 0.2)):
        assert table[part].mean() == pytest.approx(true, rel=0.05)
        assert (
            0.93 < (table[f"{part}_lower"].le(true) & table[f"{part}_upper"].ge(true)).mean() < 0.97
        )
        assert (table[f"{part}_pooled"] - true).std() < 0.7 * (table[part] - true).std()
    assert set(table.unusual) == {""}


def test_molecules_dealt_at_random_have_no_intrinsic_noise(simulated):
    first, second, _ = simulated()
    dealt = np.random.default_rng(1).binomial(total := (first + second).to_numpy(), 0.4)
    result = estimate_genes(dealt, total - dealt, counts="umi")
    mean = result.summary().loc["intrinsic_mean"]
    assert mean.lower < 0 < mean.upper < 0.02
    assert (result.to_frame().intrinsic_lower > 0).mean() < 0.06


def test_one_huge_gene_does_not_set_the_size_factors(simulated):
    first, second, _ = simulated(means=(5,) * 300 + (1e5,))
    assert table_of(first, second).extrinsic.mean() == pytest.approx(0.2, rel=0.05)


def test_every_gene_has_a_status_and_the_noisy_are_called(simulated):
    first, second, _ = simulated(means=(10,) * 200)
    rng = np.random.default_rng(2)
    first["gene0"] = second["gene0"] = 0
    second["gene1"] = rng.binomial(first["gene1"], 0.01)
    active = rng.random(300) < 0.5
    first["gene2"], second["gene2"] = first["gene2"] * active, second["gene2"] * ~active
    first["gene3"], second["gene3"] = np.eye(300, 2, dtype=int).T
    first["gene4"], second["gene4"] = first["gene4"] * active, second["gene4"] * active
    table = table_of(first, second)
    assert table.status[:5].tolist() == [
        *("too few counts", "one allele silent", "alleles exclude each other"),
        *("too few counts", "ok"),
    ]
    assert table.extrinsic.iloc[[0, 1, 3]].isna().all()
    assert table.extrinsic["gene2"] == pytest.approx(-1, abs=0.01)
    assert table.index[table.unusual != ""].tolist() == ["gene4"]
    assert table.extrinsic_distance["gene4"] == pytest.approx(1.2, abs=0.4)


def test_reads_only_bound_intrinsic_noise(simulated):
    first, second, _ = simulated()
    rng = np.random.default_rng(3)
    reads = [rng.negative_binomial(each + 1e-9, 0.1) for each in (first, second)]
    table = table_of(*reads, counts="reads")
    assert table[["intrinsic", "intrinsic_pooled", "intrinsic_q"]].isna().all(axis=None)
    assert (table.intrinsic_lower == 0).all()
    assert (table.intrinsic_upper > 0.5).mean() > 0.95
    assert table.extrinsic.mean() == pytest.approx(0.2, rel=0.1)


def test_few_genes_need_size_factors(simulated):
    first, second, depth = simulated(means=[5] * 20)
    with pytest.raises(DataError, match="size_factors="):
        table_of(first, second)
    result = estimate_genes(first, second, counts="umi", size_factors=depth)
    assert result.to_frame().extrinsic.mean() == pytest.approx(0.2, rel=0.15)
    assert [warning.code for warning in result.warnings] == ["few-genes-to-pool"]


def test_mixed_cell_types_are_split(simulated):
    a, b = simulated(means=(2, 20) * 100), simulated(means=(20, 2) * 100, seed=1)
    pair = [np.vstack([a[k], b[k]]) for k in (0, 1)]
    types = ["x"] * 300 + ["y"] * 295 + ["rare"] * 4 + [None]
    assert table_of(*pair).extrinsic.mean() > 0.6
    result = estimate_genes(*pair, counts="umi", by=types)
    means = result.to_frame().extrinsic.groupby("group").mean()
    assert means.to_dict() == pytest.approx({"x": 0.2, "y": 0.2}, rel=0.1)
    assert result.left_out == {"no group": 1, "in group rare": 4}


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_false_discovery_rates_are_scipys(p_values):
    expected = stats.false_discovery_control(p_values)
    assert false_discovery_rates(np.array(p_values)) == pytest.approx(expected)


@given(st.integers(0, 1000))
def test_the_order_of_cells_and_alleles_is_nothing(seed):
    rng = np.random.default_rng(seed)
    depth, order = rng.gamma(4, 1, 80), rng.permutation(80)
    first, second = rng.poisson(depth[:, None] * rng.gamma(2, 1, (2, 80, 3)))
    own = table_of(first, second, size_factors=depth)
    other = table_of(second[order], first[order], size_factors=7 * depth[order])
    np.testing.assert_allclose(own.loc[:, "mean":"extrinsic_q"], other.loc[:, "mean":"extrinsic_q"])


def test_a_steep_trend_is_followed_to_its_end(simulated):
    means = np.random.default_rng(4).lognormal(1.5, 1.3, 3000)
    first, second, _ = simulated(400, means, intrinsic=(true := 0.02 + 2 / (1 + means)))
    table = table_of(first, second)
    top = np.argsort(means)[-20:]
    assert table.intrinsic_trend.to_numpy()[top] == pytest.approx(true[top], rel=0.2)
    assert (table.unusual != "").sum() <= 1
