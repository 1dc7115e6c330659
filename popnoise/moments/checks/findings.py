"""The notes and warnings that go with a closed-form estimate."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from popnoise.bias import require_accepted
from popnoise.cells.expression import MANY_DARK
from popnoise.cells.preparation import DARK
from popnoise.cells.prepared import Cells
from popnoise.moments.estimators import Estimator
from popnoise.moments.influence import TINY
from popnoise.moments.intervals import variances_of
from popnoise.moments.per_reporter import factor_warnings
from popnoise.moments.size_share import covariate_shares
from popnoise.remarks import Remark

if TYPE_CHECKING:
    from popnoise.moments.closed_form import NoiseEstimate
    from popnoise.moments.noise import Noise

FEW_CELLS, FEW_CLUSTERS = 20, 10
LONG_TAIL = 0.8  # the log-SD from which the fitted tail widens intervals enough to mention
NEGATIVE_LEVEL = 0.9999  # so that no plate of groups without noise is refused by chance
MATTERS = 0.05
"""The change in an estimate that is worth a warning."""


def notes_on(result: "NoiseEstimate") -> Iterator[Remark]:
    cells = result.data
    yield Remark(f"normalize-{cells.normalize}")
    if cells.by_mean and not cells.scaled:
        yield Remark("variances-are-scaled")
    if cells.blank is not None:
        yield Remark("blank-removed", cells=np.min(cells.blank.n))
    if result.size_share is not None and cells.used.ndim == 1:
        yield Remark(
            "size-removed",
            share=result.size_share,
            names=cells.covariates,
            component=_shared(cells),
        )
        if len(shares := covariate_shares(cells)) > 1:
            yield Remark(
                "size-parts", parts=[f"{name} {share:.0%}" for name, share in shares.items()]
            )
    if cells.single:
        yield Remark("one-reporter")
    if result.fano:
        yield Remark("fano-for-counts")
    if cells.signal is not None:
        yield Remark("expressing-corrected", fraction=result.nonexpressing_fraction)
    elif DARK in cells.left_out:
        yield Remark("expressing-kept", share=cells.dark_share)
    elif cells.dark_share is not None and not _has_many_dark_cells(result):
        yield Remark("dark-share", share=cells.dark_share)
    if cells.clusters and not _has_row_blocks(cells):
        yield Remark("clustered", clusters=cells.clusters)
    if cells.blank is not None and cells.blank.clusters:
        yield Remark("blank-clustered", clusters=cells.blank.clusters)
    yield from cells.notes
    if result.tail_log_sd and result.tail_log_sd >= LONG_TAIL:
        yield Remark("long-tail", log_sd=result.tail_log_sd)
    if result.equivalence and result.equivalence.equivalent:
        yield result.equivalence.describe(cells.names)


def warnings_on(result: "NoiseEstimate", dominant: np.ndarray) -> Iterator[Remark]:
    """`dominant` are the positions of any cells on which the estimate hangs."""
    cells, rule = result.data, result.rule
    if cells.unusable:
        index, why = next(iter(cells.unusable.items()))
        yield Remark("sets-unusable", count=len(cells.unusable), first=list(index), why=why)
    yield from cells.warnings
    yield from _suspect_cells(cells, rule, dominant)
    extrinsic = "cause-competition" if cells.blank is None else "cause-blank-settings"
    causes = {"intrinsic": "cause-blank-channels", "extrinsic": extrinsic}
    yield from negative_components(result, **{"total": extrinsic} if cells.single else causes)
    if DARK not in cells.left_out and _has_many_dark_cells(result):
        yield Remark("many-dark", share=cells.dark_share)
    if cells.sample.third is not None:
        yield from factor_warnings(result.per_reporter)
    if (fewest := min(np.min(part.n) for part in cells.parts)) < FEW_CELLS:
        yield Remark("few-cells", cells=fewest)
    if unbounded := np.count_nonzero(np.isinf(result.total.upper)):
        sets = np.size(result.total.upper)
        yield (
            Remark("unbounded-in-sets", count=unbounded, sets=sets)
            if cells.used.ndim > 1
            else Remark("unbounded")
        )
    worth = np.min(cells.sample.degrees_of_freedom) + 1
    if cells.clusters and worth < FEW_CLUSTERS - 0.5:
        yield Remark("few-clusters", clusters=cells.clusters, worth=worth)
    if result.equivalence and not result.equivalence.equivalent:
        yield result.equivalence.describe(cells.names)
    yield from _blank_warnings(cells)
    yield from quantile_warnings(cells)
    yield from _estimator_warnings(cells, rule)


def _has_many_dark_cells(result: "NoiseEstimate") -> bool:
    """Return False if the cells that look like the blank are few, or are known to be only dim."""
    if result.nonexpressing_fraction is not None:
        return result.nonexpressing_fraction.upper > MANY_DARK
    return (result.data.dark_share or 0) > MANY_DARK


def _shared(cells: Cells) -> str:
    """What the noise is called that both reporters have."""
    return "total" if cells.single else "extrinsic"


def _without(cells: Cells, dominant: np.ndarray, rule: Estimator) -> dict[str, Any]:
    others = cells.take(np.delete(np.arange(cells.sample.n), dominant))
    values = np.array(rule(others))
    if cells.signal is not None:  # keep the correction for truncation, which `take` drops
        values += np.subtract(rule(cells), rule(replace(cells, signal=None)))
    found = dict(zip(("intrinsic", "extrinsic"), values.tolist(), strict=True))
    found = {"total": found["extrinsic"]} if others.single else found
    return found | {"would": Remark("total-would-be" if others.single else "would-be", **found)}


def _suspect_cells(cells: Cells, rule: Estimator, dominant: np.ndarray) -> Iterator[Remark]:
    if rows := cells.rows[dominant].tolist() if len(dominant) else []:
        with np.errstate(all="ignore"):  # the others may all be zero
            rest = _without(cells, dominant, rule)
        code = "dominant-cells" if rows[1:] else "dominant-cell"
        yield Remark(code, count=len(rows), rows=rows, **rest)


def _blank_warnings(cells: Cells) -> Iterator[Remark]:
    if cells.blank is None or cells.blank.clusters:
        return
    if cells.clusters and not _has_row_blocks(cells):
        yield Remark("blank-without-clusters")


def _has_row_blocks(cells: Cells) -> bool:
    """Return whether the cells' clusters are blocks of rows, which the user did not name."""
    blocked = [note for note in cells.notes if note.code == "rows-blocked"]
    return any(note.values["sample"] == "the cells" for note in blocked)


def check_negative_variance(result: "NoiseEstimate") -> None:
    """Refuse a variance that subtracting the blank has made clearly negative, as none can be."""
    cells = result.data
    if cells.blank is None or cells.accept is None or cells.used.ndim > 1:
        return
    causes = {"total": "cause-blank-settings"}
    if not cells.single:
        causes = {"intrinsic": "cause-blank-channels"} | causes
    for name, cause in causes.items():
        estimate = getattr(result, name)
        if estimate.upper < 0 and variances_of(cells).limits(NEGATIVE_LEVEL)[name][1] < 0:
            remark = Remark("negative", component=name, found=estimate, cause=Remark(cause))
            require_accepted(remark, cells.accept)


def quantile_warnings(cells: Cells) -> Iterator[Remark]:
    """Noise too small to change a cell's rank is erased: about √(total / intrinsic) / n of it."""
    moments = cells.sample.moments
    erases = moments.first + moments.second > (MATTERS * moments.n) ** 2 * moments.difference
    if "quantile" in cells.normalize and np.any(erases):
        yield Remark("quantiles-erase-noise")


def negative_components(result: "Noise", **causes: str) -> Iterator[Remark]:
    """Explain each negative estimate, by chance if its interval allows and else by its cause."""
    for name, cause in causes.items():
        found = getattr(result, name)
        if (count := np.count_nonzero(found.value < 0)) and np.ndim(found.value):
            yield Remark("negative-in-sets", component=name, count=count, sets=found.value.size)
        elif count:
            why = Remark("cause-chance" if found.upper >= 0 else cause)
            yield Remark("negative", component=name, found=found, cause=why)


def _estimator_warnings(cells: Cells, rule: Estimator) -> Iterator[Remark]:
    moments = cells.sample.moments
    gap = np.subtract(*cells.sample.means) ** 2 / np.maximum(moments.difference, TINY)
    clear = np.any(gap > np.maximum(MATTERS, 16 / moments.n))  # sampling alone gives about 1/n
    if rule.about_zero and clear and cells.normalize == "none":
        yield Remark("unequal-means", excess=np.max(gap))
    if rule.estimator == "min-mse-published" and not rule.about_zero:
        shrinkage = np.min((moments.n + 1) / rule.divisors(moments.n, moments.correlation)[0])
        if shrinkage < 1 - MATTERS:
            yield Remark("published-divisor", share=shrinkage)
