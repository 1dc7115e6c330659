"""From two matrices of allele counts to a table of genes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from popnoise.bias import parse_accepted_codes
from popnoise.data.values import natural_order
from popnoise.errors import (
    DataError,
    OptionError,
    SmallSampleError,
    near_matches,
    require_choice,
    require_level,
)
from popnoise.genes.allele_counts import GeneInput
from popnoise.genes.count_tables import metadata_frame
from popnoise.genes.gene_inputs import gene_input, is_path
from popnoise.genes.gene_noise import GeneNoise
from popnoise.genes.gene_table import LONE, gene_group
from popnoise.genes.label_matching import match_tagged_labels
from popnoise.genes.memory_budget import require_memory, translate_memory_error
from popnoise.keywords import checks_keywords
from popnoise.progress import progress_bars
from popnoise.remarks import Remark
from popnoise.spelling import option, option_name

MOST_CELL_GROUPS = 200
BYTES_PER_RESULT_ROW = 400  # in a group's table, and in the frame that joins the groups


@checks_keywords
@translate_memory_error()
def estimate_genes(
    first: Any,
    second: Any = None,
    *,
    counts: str | None = None,
    layers: Sequence[str] | None = None,
    size_factors: Any = None,
    by: Any = None,
    cells: Any = None,
    rows: str | None = None,
    level: float = 0.95,
    fdr: float = 0.05,
    decimal: str | None = None,
    accept: str | Iterable[str] | None = None,
    progress: bool = True,
) -> GeneNoise:
    """Every gene's intrinsic and extrinsic noise, from single-cell counts of its two alleles.

    Args:
        first: One allele's raw counts, as an array, a sparse matrix, a DataFrame or a file. Or
            both alleles', as AnnData, an .h5ad file or an R file. NaN counts as 0.
        second: The other allele's. DataFrames and files are matched by name.
        counts: "umi" or "reads". It has no default, since reads only bound intrinsic noise.
        layers: The two layers of AnnData, or tables of an R file.
        size_factors: Each cell's depth, or a column of the metadata. By default they come from
            the matrix, and extrinsic noise is then relative to the transcriptome.
        by: Each cell's type, or a column of the metadata. Each type is analysed by itself.
        cells: The metadata, as a DataFrame or a file with a row for each cell. AnnData has `.obs`.
        rows: "genes" or "cells". By default the labels decide. If they do not, it is genes in a
            table's file, and else cells. The result of `scipy.io.mmread` needs it.
        level: The intervals' probability.
        fdr: The false discovery rate of the calls on genes.
        decimal: "." or ",", for a file that leaves the decimal mark in doubt.
        accept: The codes of refusals to override. Each becomes a warning.
        progress: Whether to show the progress of long work.

    Returns:
        A `GeneNoise`, whose `to_frame()` has a row and a status for every gene.

    Raises:
        BiasError: One matrix is the total of both alleles, the size factors are logarithms, or
            most cells lack one allele.
        DataError: The values are no raw counts, the tables do not match, the genes are too few
            to give size factors, or the work does not fit in memory.
        OptionError: `counts` is not given, the orientation is unknown, or a layer or a column does
            not exist.

    Example:
        >>> first, second = np.random.default_rng(1).poisson(5, (2, 300, 200))
        >>> genes = popnoise.estimate_genes(first, second, counts="umi").to_frame()
        >>> f"{genes.poisson.median():.2f}, {abs(genes.intrinsic.median()):.2f}"
        '0.20, 0.00'
    """
    if counts is None:
        raise OptionError(
            f"Say what was counted, with {option('--counts umi')} or {option('--counts reads')}. "
            "Amplification adds to the intrinsic noise of reads."
        )
    require_choice("--counts", counts := str(counts).lower(), ("umi", "reads"))
    require_choice("--rows", rows or "genes", ("genes", "cells"))
    require_level(level)
    if not isinstance(fdr, float) or not 0 < fdr < 1:
        raise OptionError(f"{option_name('--fdr')} must lie between 0 and 1, not {fdr!r}.")
    accepted = parse_accepted_codes(accept)
    has_cell_values = size_factors is not None or by is not None
    given = gene_input(first, second, layers, rows, decimal, has_cell_values)
    if cells is not None:
        named = [each for each in (size_factors, by) if isinstance(each, str)]
        given.metadata = metadata_frame(cells, named, decimal) if is_path(cells) else cells
    sizes = (
        None if size_factors is None else _sizes(_per_cell(given, size_factors, "--size-factors"))
    )
    labels = np.full(len(given.counts.cells), "") if by is None else _per_cell(given, by, "--by")
    left_out = {"in one table only": given.unmatched_cells, "no group": int(pd.isna(labels).sum())}
    kept = ~pd.isna(labels) & (True if sizes is None else sizes > 0)
    left_out["no size factor"] = int((~kept).sum()) - left_out["no group"]
    codes, names = pd.factorize(labels[kept])
    if not 0 < len(names) <= MOST_CELL_GROUPS:
        raise DataError(
            f"The cells that have a size factor and a label fall into {len(names):,} groups. "
            f"Give 1 to {MOST_CELL_GROUPS}, and name the cells alike in counts and metadata."
        )
    gene_count = len(given.counts.genes)
    task = f"A table of {gene_count:,} genes in {len(names):,} groups"
    require_memory(BYTES_PER_RESULT_ROW * gene_count * len(names), task)

    groups, failures = {}, {}
    with progress_bars(progress) as bars:
        order = sorted(enumerate(names.tolist()), key=lambda pair: natural_order([str(pair[1])]))
        for code, name in bars.track(order, description="Estimating"):
            own = replace(given.counts, rows=np.flatnonzero(kept)[codes == code])
            depth = None if sizes is None else sizes[own.rows]
            try:
                group = gene_group(own, depth, counts == "reads", level, fdr, accepted)
            except SmallSampleError as error:
                failures[name] = str(error)
                left_out[f"in group {name}"] = len(own.rows)
                continue
            empty_count = len(own.rows) - len(group.sizes) - group.one_sided_count
            for reason, count in (
                ("no counts", empty_count),
                ("one allele only", group.one_sided_count),
            ):
                left_out[reason] = left_out.get(reason, 0) + count
            if given.all_genes is not None and len(given.all_genes) > len(own.genes):
                whole = group.table.reindex(given.all_genes)
                group = replace(group, table=whole.fillna({"status": LONE, "unusual": ""}))
            groups[name] = group
    if not groups:
        raise DataError(next(iter(failures.values())))

    grouping = None if by is None else by if isinstance(by, str) else "group"
    remarks = [
        *([Remark("relative-to-transcriptome")] if sizes is None else []),
        *([Remark("reads-bound")] if counts == "reads" else []),
        *([Remark("cell-types-pooled")] if by is None else []),
    ]
    lost = [Remark("group-unusable", name=str(name), why=why) for name, why in failures.items()]
    depth_name = size_factors if isinstance(size_factors, str | None) else "given"
    return GeneNoise(
        groups=groups,
        options={"counts": counts, "size_factors": depth_name, "by": grouping}
        | {"level": level, "fdr": fdr},
        left_out={reason: count for reason, count in left_out.items() if count},
        own_notes=(*given.notes, *remarks),
        own_warnings=(*given.warnings, *lost),
        inputs=tuple(Path(f).expanduser().absolute() for f in (first, second, cells) if is_path(f)),
    )


def _per_cell(given: GeneInput, values: Any, flag: str) -> Any:
    """A value for each cell, from a column's name, a Series matched by name, or an array."""
    cells, name = given.counts.cells, option_name(flag)
    if isinstance(values, str):
        if given.metadata is None:
            raise OptionError(
                f"{name} names the column {values!r}. Give its table, with {option('--cells')}."
            )
        known = {str(column).casefold(): column for column in given.metadata}
        column = values if values in given.metadata else known.get(values.casefold())
        if column is None:
            offer = near_matches(values, map(str, given.metadata))
            raise OptionError(f"The cells' metadata have no column {values!r}. {offer}")
        values = given.metadata[column]
    if isinstance(values, pd.Series) and not values.index.equals(cells):
        own, wanted = values.index.to_flat_index().astype(str), cells.astype(str)
        # The metadata may name the cells without the allele's tag that the counts have.
        tagged = {
            label: cell for label, cell in match_tagged_labels(wanted, own).items() if label in cell
        }
        if tagged and not wanted.isin(own).any():
            own = pd.Index([tagged.get(label, label) for label in own])
        if own.has_duplicates or wanted.has_duplicates or not wanted.isin(own).any():
            raise DataError(
                f"{name} is labelled {[*own[:2]]}, …, and the cells {[*wanted[:2]]}, …. Name each "
                "cell once and alike in both, or pair them by position with .to_numpy()."
            )
        values = values.astype(object).set_axis(own).reindex(wanted)
    if (values := np.squeeze(np.asarray(values, object))).shape != (len(cells),):
        raise DataError(
            f"{name} has shape {values.shape}, and there are {len(cells):,} cells. Check which way "
            f"round the counts are, and see {option('--rows')}."
        )
    return values


def _sizes(values: Any) -> Any:
    sizes = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(float, na_value=np.nan)
    if (wrong := ~pd.isna(values) & ~((sizes >= 0) & (sizes < np.inf))).any():
        raise DataError(
            f"A size factor is {values[wrong][0]!r}. Give each cell's depth as a positive number, "
            "and not its logarithm."
        )
    return sizes
