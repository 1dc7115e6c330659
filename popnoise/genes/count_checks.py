"""Detect inputs that would bias every gene: a total, cells of one parent, logged size factors."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.special import bdtrc, rel_entr, stdtrit

from popnoise.bias import require_accepted
from popnoise.errors import DataError
from popnoise.genes.allele_counts import AlleleCounts, Census
from popnoise.genes.borrowing import false_discovery_rates
from popnoise.remarks import MOST_LISTED, Remark
from popnoise.results import Floats, Mask

SIGNIFICANCE_LEVEL = 1e-5
"""For each group of cells, so that 200 groups together stay below 1%."""
SILENT_SHARE = 0.05  # misassigned reads give a silent allele a few per cent
MAX_EXCEEDING_GENE_SHARE = 0.02
MIN_NESTED_GENE_COUNT = 10
MIN_EXPECTED_EXCEEDANCES = 20
MAX_EXCEEDANCE_RATIO = 0.1
ONE_SIDED_RATIO = 0.3  # of an allele's usual share; ambient RNA can give a parent's cells 0.2
ONE_SIDED_FDR = 1e-3
MIN_ONE_SIDED_COUNT = 10
MAX_DEPTH_SLOPE = 1.25


def check_nested_counts(
    counts: AlleleCounts, census: Census, accept: Collection[str]
) -> list[Remark]:
    """Refuse two matrices of which one is a copy of the other, or the total of both alleles.

    An allele exceeds the total in no cell, or in very few if they were counted separately. Two
    alleles exceed each other at least as often as binomial sampling predicts.
    """
    larger = int(census.totals.sum(axis=1).argmax())
    part_totals, whole_totals = census.totals[1 - larger], census.totals[larger]
    gene_count = np.count_nonzero(part_totals)
    exceeding_gene_count = np.count_nonzero(part_totals > whole_totals)
    if not gene_count or exceeding_gene_count > MAX_EXCEEDING_GENE_SHARE * gene_count:
        return []
    shares = part_totals / np.maximum(part_totals + whole_totals, 1)
    observed = sum(
        (block.alleles[1 - larger] > block.alleles[larger]).nnz for block in counts.blocks()
    )
    if not observed and np.array_equal(part_totals, whole_totals):
        raise DataError(f"{' and '.join(counts.names)} hold the same counts. Give one allele each.")
    # At high counts binomial sampling predicts no exceedance, and only the gene count is evidence.
    is_nested = not observed and np.sum(shares >= SILENT_SHARE) >= MIN_NESTED_GENE_COUNT
    if not is_nested:
        required = max(observed / MAX_EXCEEDANCE_RATIO, MIN_EXPECTED_EXCEEDANCES)
        is_nested = required <= census.detected.sum() and _predicts_exceedances(
            counts, shares, required
        )
    if not is_nested:
        return []
    names = {"name": counts.names[larger], "other": counts.names[1 - larger]}
    return [require_accepted(Remark("counts-nested", count=observed, **names), accept)]


def _predicts_exceedances(counts: AlleleCounts, shares: Floats, required: float) -> bool:
    """Return whether an allele with these `shares` should be the larger in `required` entries."""
    expected = 0.0
    for block in counts.blocks():
        total = block.alleles[0] + block.alleles[1]
        trials = np.minimum(total.data, 2**30).astype(int)
        expected += bdtrc(trials // 2, trials, shares[block.genes][total.indices]).sum()
        if expected >= required:
            return True
    return False


def find_one_sided_cells(counts: AlleleCounts, census: Census) -> Mask:
    """Return which cells lack one allele in all genes, as those of a parent do.

    The statistic is a cell's allelic share averaged over its genes, so that no single gene decides.
    Shares lie in [0, 1], so Hoeffding's bound holds however bursty the genes are.
    """
    is_one_sided = np.zeros(len(counts.rows), bool)
    cell_totals = census.by_cell.sum(axis=0)
    usual_shares = census.detected.sum(axis=1, keepdims=True) / max(census.detected.sum(), 1)
    is_candidate = (census.by_cell < 2 * ONE_SIDED_RATIO * usual_shares * cell_totals).any(axis=0)
    is_candidate &= cell_totals >= MIN_ONE_SIDED_COUNT
    if not is_candidate.any():
        return is_one_sided
    candidates = replace(counts, rows=counts.rows[is_candidate])
    share_sums, gene_counts = np.zeros((2, len(candidates.rows)))
    for block in candidates.blocks():
        inverse_total = block.alleles[0] + block.alleles[1]
        inverse_total.data = 1 / inverse_total.data
        share_sums[block.cells] += block.alleles[0].multiply(inverse_total).sum(axis=1)
        gene_counts[block.cells] += np.diff(inverse_total.indptr)
    first_shares = np.clip(share_sums / gene_counts, 0, 1)
    shares = np.array([first_shares, 1 - first_shares])
    p_values = np.ones(len(counts.rows))
    p_values[is_candidate] = np.exp(-gene_counts * rel_entr(shares, usual_shares).sum(axis=0))
    is_significant = false_discovery_rates(p_values)[is_candidate] < ONE_SIDED_FDR
    is_extreme = (shares < ONE_SIDED_RATIO * usual_shares).any(axis=0)
    is_one_sided[is_candidate] = is_significant & is_extreme
    return is_one_sided


def check_one_sided_cells(
    counts: AlleleCounts, census: Census, accept: Collection[str]
) -> tuple[Mask, list[Remark]]:
    """Return which cells to keep. Refuse if most are one-sided, as in a panel of X-linked genes."""
    is_one_sided = find_one_sided_cells(counts, census)
    keep_all = np.ones_like(is_one_sided)
    if not is_one_sided.any():
        return keep_all, []
    count = int(is_one_sided.sum())
    names = list(map(str, counts.cells[counts.rows[is_one_sided][: MOST_LISTED + 1]]))
    if "cells-one-sided" in accept or 2 * count > len(is_one_sided):
        remark = Remark("cells-one-sided", count=count, names=names)
        return keep_all, [require_accepted(remark, accept)]
    return ~is_one_sided, [Remark("one-sided-cells-removed", count=count, names=names)]


def check_size_factors(sizes: Floats, cell_totals: Floats, accept: Collection[str]) -> list[Remark]:
    """Refuse size factors that the cells' totals follow faster than in proportion."""
    has_counts = cell_totals > 0
    degrees_of_freedom = has_counts.sum() - 2
    if degrees_of_freedom < 1:
        return []
    covariance = np.cov(np.log(sizes[has_counts]), np.log(cell_totals[has_counts]))
    (size_variance, shared), (_, total_variance) = covariance
    if size_variance < 1e-12 or shared <= MAX_DEPTH_SLOPE * size_variance:
        return []
    slope = shared / size_variance
    residual_variance = max(total_variance - slope * shared, 0)
    standard_error = np.sqrt(residual_variance / size_variance / degrees_of_freedom)
    margin = stdtrit(degrees_of_freedom, 1 - SIGNIFICANCE_LEVEL) * standard_error
    if slope - margin <= 1:
        return []
    bias = (slope - 1) ** 2 * size_variance
    return [require_accepted(Remark("sizes-logged", slope=float(slope), bias=float(bias)), accept)]
