"""The methods paragraph's account of what was done to the cells, in the order that it was done."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import TYPE_CHECKING

from popnoise.cells.preparation import DARK
from popnoise.cells.screening import MISSING_CODE_REASON
from popnoise.data.debris import DEBRIS_REASON
from popnoise.data.derived import definitions
from popnoise.remarks import Remark

if TYPE_CHECKING:
    from popnoise.experiment.analysis import Analysis

AUTOMATIC_EXCLUSIONS = {
    DEBRIS_REASON: "Dim events that were identified as debris",
    MISSING_CODE_REASON: "Records that held a code for a missing value",
}
"""By the key in `left_out`. No option records these, so the paragraph has to."""


def preparation(analysis: "Analysis") -> Iterator[str]:
    reading, rows, names = analysis.settings.reading, analysis.rows(), analysis.reporters
    groups = f" in {len(analysis.groups):,} groups" if len(analysis.groups) > 1 else ""
    done = "decomposed from the reporters" if names[1:] else "measured in the reporter"
    yield (
        f"Noise was {done} {' and '.join(names)} with popnoise {version('popnoise')}, using "
        f"{rows['used']:,} of {rows['read']:,} records{groups}."
    )
    yield from _compensation(analysis)
    if derived := [f"{name} = {formula}" for name, formula in definitions(reading.derive)]:
        yield f"Columns were derived as {'; '.join(derived)}."
    if reading.keep:
        yield f"Cells were kept if they met {' and '.join(reading.keep)}."
    if reading.densest and (gate := analysis.groups[0].gate):
        yield (
            f"In each group and control, the {reading.densest * 100:g}% of events that were "
            f"densest in {' and '.join(gate.names)} were kept."
        )
    for reason, description in AUTOMATIC_EXCLUSIONS.items():
        if reason in rows["left_out"]:
            yield f"{description} ({rows['left_out'][reason]:,}) were left out."
    if saturated := rows["left_out"].get("saturated"):
        yield f"Saturated events ({saturated:,}) were dropped."
    elif reading.saturated == "keep":
        yield "Saturated events were kept."
    yield from _describe_censoring(analysis)
    if reading.expressing and analysis.settings.fits:
        yield (
            "The noise is that of the expressing cells. Non-expressing cells were a component of "
            "the model, with the distribution of the unlabelled control."
        )
    elif reading.expressing:
        yield (
            f"Cells that did not stand out from the unlabelled control "
            f"({rows['left_out'].get(DARK, 0):,}) were left out: those whose weighted signal was "
            "below a threshold of at least four robust SDs above its median."
        )
        if any(group.closed_form.data.signal for group in analysis.groups):
            yield (
                "Where that threshold truncated the expressing cells, their moments were instead "
                "derived from those of all cells and the fraction of non-expressing cells. That "
                "fraction came from a mixture of the control's distribution and its convolution "
                "with a Box-Cox normal signal, and its error was carried into the intervals."
            )
    if reading.sizes:
        each = "both reporters" if names[1:] else "the reporter"
        yield f"Cell size ({', '.join(reading.sizes)}) was regressed out of {each} in each group."
    if (blank := analysis.groups[0].closed_form.data.blank) is not None:
        which = f"an unlabelled control ({blank.n:,} cells)"
        if len(analysis.blank_gates) > 1:
            which = f"each sample's own unlabelled control ({len(analysis.blank_gates)} in all)"
        moments = "means, variances and covariance" if names[1:] else "mean and variance"
        yield (
            f"The {moments} of {which} were subtracted, and its sampling error was carried into "
            "the intervals."
        )
        if reading.sizes and blank.size is None:
            yield "The background was assumed to be unrelated to size."
    yield Remark(f"normalize-{analysis.settings.scaling.normalize}")


def _describe_censoring(analysis: "Analysis") -> Iterator[str]:
    group_cells = [group.closed_form.data for group in analysis.groups]
    masks = [cells.censored for cells in group_cells if cells.censored is not None]
    censored_count = sum(int(mask.any(axis=0).sum()) for mask in masks)
    if analysis.settings.fits and censored_count:
        yield f"Saturated events ({censored_count:,}) were treated as right-censored."


def _compensation(analysis: "Analysis") -> Iterator[str]:
    reading = analysis.settings.reading
    if reading.controls:
        yield (
            f"Values were compensated with a spillover matrix that was estimated from "
            f"single-colour controls for {', '.join(reading.controls)}, by a robust mean of the "
            "ratios in their brightest unsaturated cells; its error was carried into the intervals."
        )
    elif compensated := [note for note in analysis.notes if note.code == "compensated"]:
        matrix = "the cytometer's" if reading.spillover is None else "a supplied"
        where = ", in some of the files" if "subject" in compensated[0].values else ""
        yield f"Values were compensated with {matrix} spillover matrix{where}."
    elif not reading.compensate:
        yield "No spillover matrix was applied."
