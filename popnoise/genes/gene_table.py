"""The table of one group of cells: each gene's status, noise and place beside the trend."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr

from popnoise.errors import SmallSampleError
from popnoise.genes.allele_counts import AlleleCounts, Census, census
from popnoise.genes.borrowing import FEWEST_POOLED, borrowed, false_discovery_rates
from popnoise.genes.count_checks import (
    SILENT_SHARE,
    check_nested_counts,
    check_one_sided_cells,
    check_size_factors,
)
from popnoise.genes.gene_moments import GeneMoments, depths, fold_sums, jackknife_error
from popnoise.moments.noise import COMPONENTS
from popnoise.moments.student import critical_value
from popnoise.remarks import Remark
from popnoise.results import Floats, Interval, Mask

PARTS = COMPONENTS[:2]
OK, FEW, SILENT = "ok", "too few counts", "one allele silent"
EXCLUSIVE, LONE = "alleles exclude each other", "in one table only"
COLUMNS = [
    *("mean", "poisson"),
    *(part + end for part in PARTS for end in ("", "_lower", "_upper", "_pooled")),
    *(part + end for part in PARTS for end in ("_trend", "_distance", "_q")),
    "first_allele_share",
]
FEWEST_CELLS = 20
FEWEST_DETECTED = 5  # cells for each allele
FEWEST_PAIRS = 3  # of molecules, one from each allele, that chance would put in the same cell
EXCLUDING = -0.5  # halfway from independent alleles to ones that are never on together
WELL_MEASURED = 1  # the least mean of the genes in a summary
UNBOUNDED = 100  # times the variance: a limit beyond that hangs on one cell, and says nothing
FEW_VOTES = 150


@dataclass(frozen=True, eq=False)
class GeneGroup:
    table: pd.DataFrame
    counts: AlleleCounts
    sizes: Floats
    summary: dict[str, Interval[float]]
    """The mean and the median of each component, over the well measured genes."""
    summarised: int
    notes: list[Remark]
    warnings: list[Remark]
    one_sided_count: int = 0
    """How many cells were left out because they lack one allele."""


def gene_group(
    counts: AlleleCounts,
    sizes: Floats | None,
    reads: bool,
    level: float,
    fdr: float,
    accept: Collection[str] = (),
) -> GeneGroup:
    _require_cells(counts)
    found = census(counts)
    warnings = check_nested_counts(counts, found, accept)
    keep, one_sided_warnings = check_one_sided_cells(counts, found, accept)
    warnings += one_sided_warnings
    if not keep.all():
        counts = replace(counts, rows=counts.rows[keep])
        _require_cells(counts)
        found = census(counts)
    notes = list(found.notes)
    sizes_from_matrix = sizes is None
    if sizes is None:
        sizes, coefficients, votes = depths(counts, found.totals)
        if votes < FEW_VOTES:
            notes.append(Remark("few-genes-for-depth", votes=votes))
        _require_cells(counts := replace(counts, rows=counts.rows[sizes > 0]))
        sizes = sizes[sizes > 0]
    else:
        sizes, coefficients = sizes[keep], np.zeros(len(counts.genes))
        warnings += check_size_factors(sizes, found.by_cell.sum(axis=0), accept)
    sizes, coefficients = sizes / sizes.mean(), coefficients / sizes.mean()
    columns = {name: np.full(len(counts.genes), np.nan) for name in COLUMNS}
    means = columns["mean"] = found.totals.mean(axis=0) / len(sizes)
    np.divide(found.totals[0], found.totals.sum(axis=0), columns[COLUMNS[-1]], where=means > 0)
    status, summary = _statuses(found, sizes), {}
    if (usable := status == OK).any():
        depth_genes = None
        if sizes_from_matrix:
            depth_genes = means, usable
        sums = fold_sums(counts, sizes, coefficients, means, usable)
        moments = GeneMoments.of(sums, depth_genes)
        exclusive = _exclusive(moments, fdr)
        status[np.flatnonzero(usable)[exclusive]] = EXCLUSIVE
        for name, values in _noise_columns(
            moments, means[usable], ~exclusive, reads, level
        ).items():
            columns[name][usable] = values
        summary = _summary(moments, ~exclusive & (means[usable] >= WELL_MEASURED), reads, level)
    if (ordinary := status == OK).sum() < FEWEST_POOLED:
        warnings.append(Remark("few-genes-to-pool", count=int(ordinary.sum()), least=FEWEST_POOLED))
    calls = sum(k * (columns[f"{part}_q"] <= fdr) for k, part in enumerate(PARTS, 1))
    unusual = np.array(["", *PARTS, "both"], object)[calls]
    table = pd.DataFrame({"status": status, **columns, "unusual": unusual}, counts.genes)
    summarised = int(np.sum(ordinary & (means >= WELL_MEASURED)))
    return GeneGroup(table, counts, sizes, summary, summarised, notes, warnings, int((~keep).sum()))


def _require_cells(counts: AlleleCounts) -> None:
    if len(counts.rows) < FEWEST_CELLS:
        raise SmallSampleError(
            f"Too few cells: {len(counts.rows)} usable, and {FEWEST_CELLS} are needed."
        )


def _statuses(found: Census, sizes: Floats) -> Any:
    pairs = found.totals.prod(axis=0) * np.mean(sizes**2) / len(sizes)
    enough = (found.detected.min(axis=0) >= FEWEST_DETECTED) & (pairs >= FEWEST_PAIRS)
    silent = found.totals.min(axis=0) < SILENT_SHARE * found.totals.sum(axis=0)
    silent &= found.detected.max(axis=0) >= 3 * FEWEST_DETECTED  # or one allele may be unlucky
    return np.array([FEW, OK, SILENT], object)[np.where(silent, 2, enough)]


def _exclusive(moments: GeneMoments, fdr: float) -> Mask:
    """The error is that of independent alleles: with no cell that has both, a gene's own is 0."""
    p_values = ndtr(moments.correlation * np.sqrt(moments.effective_cells))
    return (false_discovery_rates(p_values) <= fdr) & (moments.noise[1] < EXCLUDING)


def _noise_columns(
    moments: GeneMoments, means: Floats, ordinary: Mask, reads: bool, level: float
) -> dict[str, Floats]:
    limits, errors = moments.variances.limits(level), jackknife_error(moments.left_out)
    columns, p_values = {"poisson": moments.poisson}, {}

    def spread_out(values: Floats) -> Floats:
        whole = np.full(len(means), np.nan)
        whole[ordinary] = values
        return whole

    for k, part in enumerate(PARTS):
        value = moments.noise[k]
        lower, upper = np.array(limits[part]) + moments.offsets[k]
        upper = np.where(upper > UNBOUNDED * moments.positive_parts[k], np.inf, upper)
        lower = np.maximum(lower, np.minimum(value, -1)) if k else lower  # no rate is negative
        if reads and part == "intrinsic":
            columns |= {"intrinsic_lower": np.minimum(upper, 0), "intrinsic_upper": upper}
            continue
        columns |= {part: value, f"{part}_lower": lower, f"{part}_upper": upper}
        if ordinary.sum() < FEWEST_POOLED:
            continue
        own, error = value[ordinary], errors[k, ordinary]
        others = borrowed(means[ordinary], own, error)
        columns[f"{part}_pooled"] = spread_out(others.pooled(own)).clip(lower, upper)
        columns[f"{part}_trend"] = spread_out(others.trend)
        columns[f"{part}_distance"] = spread_out(distance := own - others.trend)
        # A variance's error grows with it, so the test is on its logarithm.
        positive = moments.positive_parts[k, ordinary]
        rise = -positive * np.log1p(-np.minimum(distance / positive, 1 - 1e-9))
        scale = np.sqrt(np.maximum(error**2, others.sampling) + others.doubt)
        p_values[f"{part}_q"] = stdtr(moments.folds - 1, -rise / scale)
    rates = false_discovery_rates(np.array(list(p_values.values())))
    return columns | dict(zip(p_values, map(spread_out, rates), strict=True))


def _summary(
    moments: GeneMoments, chosen: Mask, reads: bool, level: float
) -> dict[str, Interval[float]]:
    """Genes share their cells' errors, so the cells are resampled and not the genes."""
    found, t = {}, critical_value(level, moments.folds - 1)
    statistics: dict[str, Any] = {"mean": np.mean, "median": np.median} if chosen.any() else {}
    for name, statistic in statistics.items():
        values = statistic(moments.noise[:, chosen], axis=-1)
        margins = t * jackknife_error(statistic(moments.left_out[..., chosen], axis=-1))
        for part, value, margin in zip(PARTS, values.tolist(), margins.tolist(), strict=True):
            bound = reads and part == "intrinsic"
            lower = min(value + margin, 0) if bound else value - margin
            found[f"{part}_{name}"] = Interval(np.nan if bound else value, lower, value + margin)
    return dict(sorted(found.items(), key=lambda item: PARTS.index(item[0].partition("_")[0])))
