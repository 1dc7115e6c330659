"""Known causes of bias in allele counts are corrected or refused, and clean counts are not."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from popnoise import estimate_genes
from popnoise.cli.app import app
from popnoise.data.files import open_table
from popnoise.errors import BiasError


def get_warning_codes(result):
    return [warning.code for warning in result.warnings]


@pytest.mark.parametrize("means", [(0.3, 1) * 100, (5000,) * 60, (3,) * 2])
@pytest.mark.parametrize("order", [1, -1])
def test_allele_with_total_is_refused(simulated, means, order):
    first, second, depth = simulated(means=means)
    pair = [first, first + second][::order]
    with pytest.raises(BiasError, match="Subtract") as error:
        estimate_genes(*pair, counts="umi", size_factors=depth)
    assert error.value.remark.code == "counts-nested"
    result = estimate_genes(*pair, counts="umi", size_factors=depth, accept="counts-nested")
    assert "counts-nested" in get_warning_codes(result)


def test_total_with_a_few_inconsistent_entries_is_refused(simulated):
    first, second, _ = simulated()
    total = first + second
    total.iloc[::30, ::10] = 0
    with pytest.raises(BiasError, match="total of both"):
        estimate_genes(first, total, counts="umi")


def test_imbalanced_and_imprinted_genes_are_not_taken_for_a_total():
    rng = np.random.default_rng(0)
    for means in ([[2] * 100, [8] * 100], [[0.2] * 30, [50] * 30], [[20] * 3, [200] * 3]):
        first, second = rng.poisson(np.array(means)[:, None], (2, 200, len(means[0])))
        result = estimate_genes(first, second, counts="umi", size_factors=np.ones(200))
        assert "counts-nested" not in get_warning_codes(result)


@pytest.mark.parametrize("logarithm", [np.log, np.log10, lambda depth: np.log1p(depth / 2000)])
def test_logged_size_factors_are_refused(simulated, logarithm):
    first, second, depth = simulated()
    options = {"counts": "umi", "size_factors": logarithm(1000 * depth)}
    with pytest.raises(BiasError, match="proportional to depth"):
        estimate_genes(first, second, **options)
    result = estimate_genes(first, second, accept=["sizes-logged"], **options)
    assert get_warning_codes(result) == ["sizes-logged"]


def test_genome_wide_noise_is_not_taken_for_logged_size_factors():
    rng = np.random.default_rng(1)
    depth, shared = rng.lognormal(0, [[0.1], [0.5]], (2, 2400))
    first, second = rng.poisson(5 * (depth * shared)[:, None], (2, 2400, 40))
    result = estimate_genes(
        first, second, counts="umi", size_factors=depth, by=np.arange(2400) % 96
    )
    assert "sizes-logged" not in get_warning_codes(result)


@pytest.mark.parametrize("means", [(1, 3, 10, 50) * 50, (0.5,) * 150, (20,) * 40])
@pytest.mark.parametrize("misassigned_share", [0, 0.02])
def test_parental_cells_are_left_out(simulated, means, misassigned_share):
    first, second, depth = simulated(means=means)
    expected = estimate_genes(first[30:], second[30:], counts="umi", size_factors=depth)
    rng = np.random.default_rng(2)
    first.iloc[:20] = rng.binomial(second[:20], misassigned_share)
    second.iloc[20:30] = rng.binomial(first[20:30], misassigned_share)
    result = estimate_genes(first, second, counts="umi", size_factors=depth)
    assert get_warning_codes(result) == ["one-sided-cells-removed"]
    assert 24 <= result.left_out["one allele only"] <= 30  # the shallowest cells are undecidable
    actual_mean = result.to_frame().intrinsic.mean()
    assert actual_mean == pytest.approx(expected.to_frame().intrinsic.mean(), abs=0.015)
    kept = estimate_genes(first, second, counts="umi", size_factors=depth, accept="cells-one-sided")
    assert (get_warning_codes(kept), kept.left_out) == (["cells-one-sided"], {})


def test_mostly_one_sided_cells_are_refused(simulated):
    first, second, _ = simulated()
    first.iloc[:140] = 0
    second.iloc[140:280] = 0
    with pytest.raises(BiasError, match="280 cells lack one allele"):
        estimate_genes(first, second, counts="umi")


def test_one_dominant_monoallelic_gene_removes_no_cell(simulated):
    first, second, _ = simulated(means=(2,) * 100 + (50_000,))
    first.iloc[:150, -1] = 0
    second.iloc[150:, -1] = 0
    assert estimate_genes(first, second, counts="umi").left_out == {}


@pytest.mark.parametrize("means", [(1,) * 80, (20,) * 54, (0.2, 1, 5, 50) * 20])
def test_size_factors_from_few_genes_do_not_bias_extrinsic_noise(simulated, means):
    """Uncorrected, the difference from the true depths is -0.008 to -0.013."""
    first, second, depth = simulated(4000, means)
    inferred = estimate_genes(first, second, counts="umi")
    known = estimate_genes(first, second, counts="umi", size_factors=depth)
    difference = inferred.to_frame().extrinsic - known.to_frame().extrinsic
    assert abs(difference.mean()) < 0.004
    assert inferred.warnings == ()


def test_size_factors_from_few_heavy_tailed_genes_do_not_bias_noise():
    """A first-order correction for each gene's own part in the size factors fails here."""
    rng = np.random.default_rng(8)
    depth = rng.lognormal(0, 0.5, 3000)
    shared = 10 * depth[:, None] * rng.lognormal(0, 0.75, (3000, 64))
    first, second = rng.poisson(shared * rng.lognormal(0, 0.75, (2, 3000, 64)))
    inferred, known = (
        estimate_genes(first, second, counts="umi", size_factors=sizes).to_frame()
        for sizes in (None, depth)
    )
    for component in ("intrinsic", "extrinsic"):
        assert inferred[component].mean() == pytest.approx(known[component].mean(), rel=0.02)


def test_gene_that_is_alone_in_its_cells_gets_a_finite_estimate(simulated):
    first, second, _ = simulated()
    for frame, count in ((first, 4), (second, 3)):
        frame.iloc[:30] = 0
        frame["alone"] = count * (np.arange(300) < 30)
    assert np.isfinite(estimate_genes(first, second, counts="umi").to_frame().extrinsic).all()


def test_noise_of_other_genes_does_not_enter_through_the_size_factors():
    """Without the correction, the constant genes have an extrinsic noise of about 0.025."""
    rng = np.random.default_rng(5)
    rates = np.hstack([np.full((500, 10), 5000), 5 * rng.gamma(0.5, 2, (500, 60))])
    first, second = rng.poisson(rng.uniform(0.5, 2, (500, 1)) * rates, (2, 500, 70))
    constant = estimate_genes(first, second, counts="umi").to_frame()[:10]
    assert constant.extrinsic.abs().max() < 0.008
    assert (constant.extrinsic_upper - constant.extrinsic_lower).max() < 0.02


def test_command_accepts_a_refusal_code(simulated, tmp_path):
    first, second, _ = simulated(40, (5,) * 70)
    first.to_csv(tmp_path / "first.csv")
    (first + second).to_csv(tmp_path / "total.csv")
    arguments = ["genes", *map(str, sorted(tmp_path.iterdir())), "--counts", "umi"]
    assert "--accept counts-nested" in str(CliRunner().invoke(app, arguments).exception)
    assert CliRunner().invoke(app, [*arguments, "--accept", "counts-nested"]).exit_code == 0


def test_organoids_are_refused_only_with_their_total(real_data):
    directory = real_data / "alleles/organoids"
    tables = [open_table(directory / f"Bl6_Cast_{name}.rda") for name in ("a1", "tot")]
    first, total = (
        pd.DataFrame(table.read(table.columns[::8]).numbers, table.row_names) for table in tables
    )
    with pytest.raises(BiasError, match="total of both"):
        estimate_genes(first, total, counts="umi")
    result = estimate_genes(first, total - first, counts="umi")
    assert (len(result.to_frame()), result.warnings, result.left_out) == (1551, (), {})


def test_logged_size_factors_are_refused_despite_genome_wide_noise():
    rng = np.random.default_rng(6)
    depth, shared = rng.lognormal(0, [[0.4], [0.6]], (2, 300))
    first, second = rng.poisson(5 * (depth * shared)[:, None], (2, 300, 40))
    with pytest.raises(BiasError, match="proportional to depth"):
        estimate_genes(first, second, counts="umi", size_factors=np.log(1000 * depth))


def test_parental_cells_with_ambient_counts_are_left_out(simulated):
    first, second, _ = simulated()
    total = (first + second)[:20]
    second.iloc[:20] = np.random.default_rng(7).binomial(total, 0.1)
    first.iloc[:20] = total - second[:20]
    assert estimate_genes(first, second, counts="umi").left_out == {"one allele only": 20}
