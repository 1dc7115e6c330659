"""How precision depends on the number of cells (Fu and Pachter, section 7 and Table 5)."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from popnoise.bias import parse_accepted_codes
from popnoise.cells.arrays import MIN_CELLS
from popnoise.cells.preparation import DARK, prepare
from popnoise.cells.prepared import Cells
from popnoise.display import Section
from popnoise.errors import DataError, OptionError, require_count
from popnoise.keywords import takes_options
from popnoise.moments.closed_form import NoiseEstimate, estimate_cells
from popnoise.moments.estimators import every_estimator
from popnoise.moments.intervals import blank_shifts, variances_of
from popnoise.moments.listing import Listing
from popnoise.moments.noise import COMPONENTS
from popnoise.moments.student import critical_value
from popnoise.options import Context, Scaling
from popnoise.randomness import generator
from popnoise.remarks import Remark, records
from popnoise.results import Floats, Result, plain

if TYPE_CHECKING:
    import pandas as pd

MOST_DRAWN = 2_000_000_000
DRAWN_AT_ONCE = 1_000_000


@takes_options
def subsample(
    first: ArrayLike,
    second: ArrayLike,
    sizes: Sequence[int] = (200, 100, 50),
    *,
    repeats: int = 1000,
    replace: bool = False,
    seed: int | None = 0,
    saturated: str | None = None,
    accept: str | Sequence[str] = (),
    scaling: Scaling,
) -> Listing:
    """Each estimator's mean and SD over random subsets of the cells, for each size of subset.

    Quantiles are matched once, on all the cells, and means anew in each subset.

    Args:
        first: One reporter, with a value for each cell.
        second: The other.
        sizes: The numbers of cells in a subset.
        repeats: How many subsets of each size.
        replace: The paper draws without replacement. Subsets of a small data set then overlap,
            and their SD understates a new experiment's. With True it does not.
        seed: Of the subsets.
        saturated: "keep" or "drop". Needed when saturated cells bias the estimate.
        accept: Codes of refusals to override. Each cause is then reported as a warning.

    Returns:
        A table like the paper's Table 5, with `to_frame`.

    Raises:
        DataError: The cells cannot be used, or some subset has a constant reporter.
        OptionError: A size is under 4, or more than the cells allow.

    Example:
        >>> cells = popnoise.simulate(100, seed=1)
        >>> list(popnoise.subsample(cells.first, cells.second, [20]).to_frame())
        ['intrinsic', 'intrinsic_sd', 'extrinsic', 'extrinsic_sd']
    """
    # Random subsets do not depend on the order of the rows.
    accepted_codes = (*parse_accepted_codes(accept), "rows-dependent")
    context = Context(saturated=saturated, accept=accepted_codes)
    cells = _single(prepare(first, second, scaling=scaling, context=context))
    require_count("repeats", repeats, 2, 1_000_000)
    if not (sizes := np.ravel(sizes).tolist()):
        raise OptionError("sizes is empty. Give at least one number of cells.")
    most = MOST_DRAWN // repeats // len(sizes)
    for size in sizes:
        require_count("Each size", size, MIN_CELLS, most if replace else min(most, cells.sample.n))
    rng, rows = generator(seed), []
    for size in sizes:
        with np.errstate(all="ignore"):
            found = np.concatenate(list(_draws(cells, size, repeats, replace, rng)), axis=-1)
        if not np.isfinite(found).all():
            raise DataError(f"Some subsets of {size} cells have a constant reporter. Take more.")
        for rule, (intrinsic, extrinsic) in zip(every_estimator(), found, strict=True):
            rows.append({"cells": size, **rule.key})
            for name, values in (("intrinsic", intrinsic), ("extrinsic", extrinsic)):
                rows[-1] |= {name: values.mean(), f"{name}_sd": values.std(ddof=1)}
    how = "with" if replace else "without"
    notes = list(cells.notes)
    if not replace:
        notes.append(Remark("subsets-overlap"))
    return Listing(
        f"Means and SDs over {repeats:,} subsets of {cells.sample.n:,} cells, {how} replacement",
        rows,
        ("cells", "estimator", "equal_means"),
        ("intrinsic", "intrinsic_sd", "extrinsic", "extrinsic_sd"),
        notes,
        [warning for warning in cells.warnings if warning.code != "rows-dependent"],
    )


def _draws(
    cells: Cells, size: int, repeats: int, replace: bool, rng: np.random.Generator
) -> Iterator[Floats]:
    """Blocks of estimates, with shape (estimators, 2, subsets)."""
    step = max(DRAWN_AT_ONCE // size, 1)
    for start in range(0, repeats, step):
        count = min(step, repeats - start)
        subsets = cells.take(
            np.array([rng.choice(cells.sample.n, size, replace) for _ in range(count)])
        )
        yield np.array([rule(subsets) for rule in every_estimator()])


@dataclass(frozen=True, repr=False)
class CellsNeeded(Result):
    """Cells to measure for each component. None where the pilot cannot tell it from zero.

    With one reporter, `intrinsic` and `extrinsic` are None, and the dictionaries have only `total`.
    """

    intrinsic: int | None
    extrinsic: int | None
    total: int | None
    precision: float
    level: float
    pilot_cells: int
    pilot_precision: dict[str, float]
    """The relative error that each of the pilot's own estimates stays within."""
    warnings: tuple[Remark, ...]
    blank_cells: dict[str, int | None] | None = None
    """For each component, the size of the blank that its count assumes. None without a blank."""

    @property
    def notes(self) -> list[Remark]:
        if self.blank_cells is None:
            return [Remark("small-pilot")]
        return [Remark("blank-needed"), Remark("small-pilot")]

    def sections(self) -> Sequence[Section]:
        header = ["", f"with the pilot's {self.pilot_cells:,} cells", "cells needed"]
        columns = [self._get_counts()]
        if self.blank_cells is not None:
            header.append("blank cells needed")
            columns.append(self.blank_cells)
        rows = []
        for name in self.pilot_precision:
            reached = "not clearly above zero"
            if math.isfinite(self.pilot_precision[name]):
                reached = f"±{self.pilot_precision[name]:.1%}"
            rows.append([name, reached, *(_format_count(column[name]) for column in columns)])
        title = f"Cells for η² within ±{self.precision * 100:g}%, {self.level * 100:g}% of the time"
        return [Section(title, header, rows, self.notes, self.warnings)]

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self) | records(self.notes, self.warnings))

    def to_frame(self) -> "pd.DataFrame":
        """One row for each component."""
        import pandas as pd

        needed = self._get_counts()
        table = pd.DataFrame({"pilot_precision": self.pilot_precision, "cells_needed": needed})
        if self.blank_cells is not None:
            table["blank_cells_needed"] = pd.Series(self.blank_cells)
        return table.rename_axis("component")

    def _get_counts(self) -> dict[str, int | None]:
        """Return the cell count of each component that the pilot measured."""
        return {name: getattr(self, name) for name in self.pilot_precision}


def _format_count(count: int | None) -> str:
    if count is None:
        return "–"
    return f"{count:,}"


@takes_options
def cells_needed(
    first: ArrayLike,
    second: ArrayLike | None = None,
    *,
    precision: float = 0.1,
    level: float = 0.95,
    scaling: Scaling,
    context: Context,
) -> CellsNeeded:
    """How many cells like a pilot's put an estimate within `precision` of the truth.

    This extends subsampling with replacement to any size: the SD over subsets of m cells tends
    to the pilot's standard error times √(n/m). The number of clusters is taken to grow in step
    with the cells. A blank's error falls only with the blank's own size, which is planned too.

    Args:
        first: One reporter of the pilot experiment, with a value for each cell.
        second: The other. Without it, only the total noise is planned.
        precision: The relative error wanted in η². 0.1 is ±10%.
        level: How often the error should be that small.

    Returns:
        The counts `intrinsic`, `extrinsic` and `total`. Each is None if the pilot cannot tell that
        component from zero, or has one reporter and cannot measure it. With a `background`,
        `blank_cells` has the blank's size for each.

    Raises:
        DataError: The cells cannot be used, or are several data sets.
        OptionError: The precision is not a fraction.

    Example:
        >>> pilot = popnoise.simulate(500, seed=1)
        >>> 500 < popnoise.cells_needed(pilot.first, pilot.second).intrinsic < 1500
        True
    """
    cells = _single(prepare(first, second, scaling=scaling, context=context))
    return plan_from(estimate_cells(cells, level=level), precision)


def plan_from(pilot: NoiseEstimate, precision: float) -> CellsNeeded:
    if not 1e-6 <= precision < 1:
        raise OptionError(f"The precision is a fraction, such as 0.1 for ±10%, not {precision}.")
    cells = pilot.data
    measured = [name for name in COMPONENTS if getattr(pilot, name) is not None]
    shared_shifts = blank_shifts(cells, pilot.rule.about_zero)
    standard_errors = _estimate_planning_errors(pilot)
    drift_count = 0 if cells.drifts is None else len(cells.drifts)
    z = critical_value(pilot.level)
    reached = dict.fromkeys(measured, math.inf)
    needed: dict[str, int | None] = dict.fromkeys(COMPONENTS)
    blank_needed: dict[str, int | None] = dict.fromkeys(measured)
    unreachable = []
    for name in measured:
        estimate = getattr(pilot, name)
        if estimate.lower <= 0:
            continue
        # All variances are relative to the squared estimate.
        variance = (standard_errors[name] / estimate.value) ** 2
        squares = (shared_shifts[name] / estimate.value) ** 2
        of_spillover, of_blank = squares[:drift_count].sum(), squares[drift_count:].sum()
        of_cells = variance - of_spillover - of_blank
        if cells.blank is not None and cells.blank.clusters:  # `blank_shifts` widened these
            freedom = cells.blank.degrees_of_freedom
            of_cells += of_blank * (1 - (critical_value(0.95) / critical_value(0.95, freedom)) ** 2)
        reached[name] = float(z * math.sqrt(variance))
        # The blank's error also makes the pilot's estimate, and so the target, uncertain.
        predictive_z = z * (1 + of_blank * max(z**2 - 1, 0) / 2)
        target = (precision / predictive_z) ** 2 - of_spillover
        if target <= 0:
            unreachable.append(name)
            continue
        needed[name], blank_needed[name] = _allocate_cells(cells, of_cells, of_blank, target)
    warnings = list(pilot.warnings)
    if any(note.code == "long-tail" for note in pilot.notes):
        warnings.append(Remark("long-tailed-pilot"))
    if DARK in cells.left_out:
        warnings.append(Remark("counts-above-threshold", share=cells.dark_share))
    if unreachable:
        warnings.append(Remark("spillover-limits-precision", names=unreachable))
    return CellsNeeded(
        **needed,
        precision=precision,
        level=pilot.level,
        pilot_cells=pilot.n,
        pilot_precision=reached,
        warnings=tuple(warnings),
        blank_cells=None if cells.blank is None else blank_needed,
    )


def _estimate_planning_errors(pilot: NoiseEstimate) -> dict[str, float]:
    """Return the pilot's standard errors, raised to those of as many independent cells.

    An error that is estimated from a few clusters is often the smaller one by chance.
    """
    cells = pilot.data
    independent = pilot.standard_errors
    if cells.cluster is not None:
        sample = dataclasses.replace(cells.sample, cluster=None)
        unclustered = dataclasses.replace(cells, sample=sample)
        independent = variances_of(unclustered, pilot.rule.about_zero).standard_errors()
    return {name: max(pilot.standard_error(name), independent[name]) for name in COMPONENTS}


def _allocate_cells(
    cells: Cells, of_cells: float, of_blank: float, target: float
) -> tuple[int, int]:
    """Return the sizes of sample and blank at which the pilot's two variances sum to `target`.

    Neyman's allocation needs the fewest cells in all. A blank that is already larger is kept.
    """
    per_cell = max(of_cells, 0) * cells.sample.n
    blank_count = 0
    if cells.blank is not None:
        per_blank_cell = of_blank * cells.blank.n
        optimum = (per_blank_cell + math.sqrt(per_cell * per_blank_cell)) / target
        blank_count = max(math.floor(optimum) + 1, cells.blank.n)
        target -= per_blank_cell / blank_count
    return max(math.ceil(per_cell / target), MIN_CELLS), blank_count


def _single(cells: Cells) -> Cells:
    if cells.used.ndim > 1:
        raise DataError(f"Planning takes one data set, not arrays of shape {cells.used.shape}.")
    return cells
