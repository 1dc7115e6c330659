"""Check cells' outputs, errors and clusters, and put them on the model's scale."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from popnoise.data.values import Integers
from popnoise.errors import DataError
from popnoise.identify.estimated.measurement import require_few_outputs
from popnoise.identify.estimated.row_checks import (
    check_conditional_variances,
    check_repeated_rows,
    find_diverged_estimates,
    find_invalid_errors,
    find_unobserved_subjects,
    repair_rounding,
    report_diverged_estimates,
    report_failed_fits,
)
from popnoise.identify.estimated.triangles import entries
from popnoise.identify.naming import arranged
from popnoise.identify.outputs import LinearModel
from popnoise.labelled import BY_POSITION, is_numbering, labelled
from popnoise.remarks import FORMS, Remark
from popnoise.results import Floats, Mask
from popnoise.spelling import option

FEWEST_CELLS, FEWEST_CLUSTERS = 20, 5
MAX_ERROR_VARIANCE = 1e100  # replaces any greater one, so that products cannot overflow


@dataclass(frozen=True)
class CellTable:
    outputs: Sequence[str]
    values: Floats
    """A row for each complete cell, with logarithms taken where the model asks for them."""
    errors: Floats
    """The `entries` of each cell's error covariance, or one row for them all."""
    clusters: Integers | None
    shrunken: bool
    centered: bool
    """Whether the values were declared to be deviations from typical values."""
    incomplete: int
    left_out: dict[str, int]
    notes: Sequence[Remark]
    warnings: Sequence[Remark]


def cell_table(
    cells: ArrayLike,
    model: LinearModel,
    errors: ArrayLike | None,
    cluster: ArrayLike | None,
    *,
    shrunken: bool,
    centered: bool,
    accept: Collection[str],
) -> CellTable:
    outputs = model.output_axis.names
    require_few_outputs(len(outputs))
    table = _numbers(arranged(cells, "The table of cells", model.output_axis), "The cells")
    if table.shape[1:] != (len(outputs),) or np.isinf(table).any():
        raise DataError(
            f"The cells must be finite numbers, with a column for each of {', '.join(outputs)}. "
            f"They have shape {table.shape}, and {np.isinf(table).sum()} are infinite."
        )
    rows = _get_row_labels(cells, len(table))
    covariances = _read_error_covariances(errors, model, cells, len(table))
    complete = ~np.isnan(table).any(axis=1) & ~np.isnan(covariances).any(axis=(1, 2))
    codes = None
    if cluster is not None:
        codes = _cluster_codes(cluster, cells, len(table))
        complete &= codes >= 0
    _require_enough_cells(int(complete.sum()), len(outputs))
    indices = np.flatnonzero(complete)
    values = _take_logarithms(table[indices], model, rows[indices])
    if len(covariances) > 1:
        covariances = covariances[indices]

    notes, warnings = [], []
    unobserved = find_unobserved_subjects(values, covariances, shrunken, centered)
    if unobserved.any():
        labels = rows[indices[unobserved]].tolist()
        notes.append(Remark("subjects-unobserved", count=len(labels), rows=labels))
    diverged = find_diverged_estimates(values, covariances)
    if diverged.any() and not shrunken:
        warnings.append(report_diverged_estimates(diverged.any(axis=1), rows[indices], accept))
        _mark_unmeasured(covariances, diverged)
    failed = find_invalid_errors(covariances, len(values)) & ~unobserved
    if failed.any():
        warnings.append(report_failed_fits(failed, rows[indices], accept))
    usable = ~(unobserved | failed)
    indices, values = indices[usable], values[usable]
    _require_enough_cells(len(values), len(outputs))
    if len(covariances) > 1:
        covariances = covariances[usable]
    if codes is not None:
        codes = _renumber_clusters(codes[indices])
    if shrunken:
        warnings += check_conditional_variances(values, covariances, rows[indices], outputs, accept)
    warnings += check_repeated_rows(values, codes, rows[indices], accept)
    own_errors = entries(repair_rounding(covariances))
    incomplete = int(np.count_nonzero(~complete))
    reasons = {"without observations": unobserved, "failed fits": failed}
    left_out = {reason: int(mask.sum()) for reason, mask in reasons.items() if mask.any()}
    return CellTable(
        outputs,
        values,
        own_errors,
        codes,
        shrunken,
        centered,
        incomplete,
        left_out,
        notes,
        warnings,
    )


def _get_row_labels(cells: Any, count: int) -> pd.Index:
    """Return the labels of the rows of `cells`, or else their positions counted from 1."""
    labels = labelled(cells, "the cells").axis(-2)
    if labels is None or is_numbering(labels):
        return pd.RangeIndex(1, count + 1)
    return labels


def _require_enough_cells(count: int, output_count: int) -> None:
    minimum = max(FEWEST_CELLS, output_count + 2)
    if count < minimum:
        raise DataError(f"Only {count} cells have every output. Intervals need at least {minimum}.")


def _take_logarithms(values: Floats, model: LinearModel, rows: pd.Index) -> Floats:
    for column, name in zip(values.T, model.output_axis.names, strict=True):
        if name not in model.logged:
            continue
        invalid = rows[column <= 0].tolist()
        if invalid:
            raise DataError(
                f"{name} is analysed on the log scale, but {len(invalid):,} of its "
                f"{len(column):,} values are not positive (rows {FORMS['list'](invalid)}). Give it "
                "on its natural scale, not as a logarithm or a random effect."
            )
        np.log(column, out=column)
    return values


def _renumber_clusters(codes: Integers) -> Integers:
    distinct, renumbered = np.unique(codes, return_inverse=True)
    if len(distinct) < FEWEST_CLUSTERS:
        raise DataError(
            f"The cells are in {len(distinct)} clusters, and intervals need at least "
            f"{FEWEST_CLUSTERS}. Analyse each with {option('--by')} instead."
        )
    return renumbered


def _numbers(values: Any, what: str) -> Floats:
    try:
        return np.array(values.astype(float) if hasattr(values, "iloc") else values, float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{what} must be a table of numbers: {error}.") from error


def _by_cell(values: Any, labels: Any, cells: Any, what: str) -> Any:
    """`values` in the order of the cells, if both have labels for them."""
    if labels is None or (rows := labelled(cells, "the cells").axis(-2)) is None:
        return values
    if not rows.equals(labels) and not (
        rows.is_unique and rows.isin(labels).all() and labels.is_unique
    ):
        raise DataError(f"The cells and {what} have different labels. {BY_POSITION}")
    return values if rows.equals(labels) else values[labels.get_indexer(rows)]


def _cluster_codes(cluster: ArrayLike, cells: Any, count: int) -> Integers:
    own = labelled(cluster, "cluster")
    labels = _by_cell(np.asarray(own.values), own.axis(-1), cells, "cluster")
    if labels.shape != (count,):
        raise DataError(f"cluster needs a label for each of {count:,} cells, not {labels.shape}.")
    return pd.factorize(labels)[0]


def _read_error_covariances(errors: Any, model: LinearModel, cells: Any, count: int) -> Floats:
    """Return a matrix for each cell, or one for all, in the order of the model's outputs."""
    axis, size = model.output_axis, len(model.output_axis.names)
    if errors is None:
        return np.zeros((1, size, size))
    found = _numbers(arranged(errors, "errors", axis, axis), "errors")
    found = _by_cell(found, labelled(errors, "errors").axis(-3), cells, "errors")
    if found.shape not in ((size, size), (count, size, size)):
        raise DataError(
            f"errors must be covariances of shape {(count, size, size)}, or one of shape "
            f"{(size, size)} for all cells, not of shape {found.shape}. Square any standard errors."
        )
    found = found.reshape(-1, size, size)
    _mark_unmeasured(found, found.diagonal(0, 1, 2) > MAX_ERROR_VARIANCE)
    return found


def _mark_unmeasured(covariances: Floats, unmeasured: Mask) -> None:
    """Set `covariances` in place so that the `unmeasured` outputs of each cell get no weight."""
    cell_indices, output_indices = np.nonzero(unmeasured)
    covariances[cell_indices, output_indices] = covariances[cell_indices, :, output_indices] = 0
    covariances[cell_indices, output_indices, output_indices] = MAX_ERROR_VARIANCE
