"""What an analysis reports beside the usual split, across its groups."""

from typing import TYPE_CHECKING, Any

from popnoise.data.table import Spillover
from popnoise.display import Section, number, span
from popnoise.moments.closed_form import NoiseEstimate
from popnoise.moments.per_reporter import reporter_table
from popnoise.results import Interval

if TYPE_CHECKING:
    from popnoise.experiment.analysis import Analysis


def with_interval(found: Interval[Any]) -> str:
    """An estimate and its interval. A dash saves room, unless it would meet a minus sign."""
    ends = span(found.lower, found.upper)
    return f"{number(found.value)} ({ends if '-' in ends else ends.replace(' to ', '–')})"


def reporter_overview(analysis: "Analysis") -> list[Section]:
    rows = [
        (f"{group.name}: {each.name}" if group.labels else each.name, each)
        for group in analysis.groups
        for each in group.closed_form.reporters_shown
    ]
    return [reporter_table(rows, analysis.measure, analysis.settings.level)] if rows else []


def get_dark_fraction(estimate: NoiseEstimate) -> float:
    """Return the mixture's estimate if there is one, and else the fraction below the gate."""
    if estimate.nonexpressing_fraction is not None:
        return estimate.nonexpressing_fraction.value
    return estimate.data.dark_share or 0.0


def expressing_overview(analysis: "Analysis") -> list[Section]:
    names = analysis.components[:2]
    rows = [
        [group.name, f"{get_dark_fraction(group.closed_form):.0%}", f"{lit.n:,}"]
        + [with_interval(getattr(lit, name)) for name in names]
        for group in analysis.groups
        if (lit := group.closed_form.expressing)
    ]
    header = ["", "dark", "cells", *(f"{name} {analysis.measure}" for name in names)]
    return [Section("The expressing cells", header, rows)] if rows else []


def spillover_table(found: Spillover | None) -> list[Section]:
    if found is None or found.errors is None:
        return []
    rows = [
        [
            dye,
            *(
                f"{x:.3%} ± {error:.3%}" if error else f"{x:.0%}"
                for x, error in zip(*pair, strict=True)
            ),
        ]
        for dye, *pair in zip(found.channels, found.matrix, found.errors, strict=True)
    ]
    title = "Spillover from the single-colour controls, with standard errors"
    return [Section(title, ["from", *(f"into {name}" for name in found.channels)], rows)]


def side_columns(estimate: NoiseEstimate) -> dict[str, Any]:
    """Further columns of summary.csv, each only where it applies."""
    found: dict[str, Any] = {"fano": estimate.fano} if estimate.fano else {}
    for role, each in zip(("first", "second", "third"), estimate.reporters_shown, strict=False):
        found |= {f"{role}_intrinsic": each.intrinsic, f"{role}_extrinsic": each.extrinsic}
    if lit := estimate.expressing:
        found |= {f"expressing_{name}": each for name, each in list(lit.quantities().items())[:3]}
    if estimate.nonexpressing_fraction is not None:
        found["nonexpressing_fraction"] = estimate.nonexpressing_fraction
    dark = estimate.data.dark_share
    return ({} if dark is None else {"dark_share": dark}) | {
        name + suffix: number
        for name, each in found.items()
        for suffix, number in (("", each.value), ("_lower", each.lower), ("_upper", each.upper))
        if number is not None
    }
