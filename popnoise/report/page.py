"""The report: one HTML page that needs no other file and no network."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from popnoise.display import MANY_ROWS, Section
from popnoise.experiment.side_tables import reporter_overview
from popnoise.remarks import Remark
from popnoise.report.prose import answer, methods

if TYPE_CHECKING:
    from popnoise.experiment.analysis import Analysis
    from popnoise.experiment.comparison import Comparison
    from popnoise.plots.style import Figure

BACKGROUND = (
    "Intrinsic noise makes two reporters differ within a cell. Extrinsic noise moves both "
    "together, from one cell to the next. Instrument noise that is not shared by the reporters "
    "counts as intrinsic."
)


@dataclass(frozen=True)
class Picture:
    caption: str
    png: bytes
    wide: bool

    @property
    def address(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"


def picture(figure: "Figure", caption: str, path: Path, dpi: int = 130) -> Picture:
    """Save a figure as a PNG file, which the page then holds too."""
    figure.savefig(path, dpi=dpi)
    return Picture(caption, path.read_bytes(), wide=figure.get_figwidth() > 6)


def filled_page(**parts: Any) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("popnoise.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("report.html").render(version=version("popnoise"), **parts)


def render_page(
    analysis: "Analysis",
    comparison: "Comparison | None",
    overall: Sequence[Picture],
    own: Sequence[Sequence[Picture]],
) -> str:
    """`overall` are the figures of the whole experiment, and `own` those of each group."""
    overview, checks = analysis.overview(analysis.components), analysis.checks()
    tables, later_tables = [overview], []
    if comparison:
        tables, later_tables = [comparison.ratios_table(), comparison.conditions_table()], tables
    if comparison and comparison.trend:  # nothing may stand between the trend and its figure
        later_tables = [*reversed(tables), *later_tables]
        tables = [comparison.trend.table(analysis.interval_name)]
    own_noise, others = reporter_overview(analysis), analysis.side_tables()
    if comparison:
        later_tables += others
    else:
        tables, later_tables = [*own_noise, *tables], others[len(own_noise) :]
    # Hundreds of rows would push the figures and the checks out of sight.
    long = [each for each in (*tables, *later_tables) if len(each.rows) > MANY_ROWS]
    rows, *failures = analysis.accounting()
    rows_by_group = [_rows_by_group(analysis)] if analysis.keys else []
    return filled_page(
        title=f"Noise of {' and '.join(analysis.reporters)}",
        background=BACKGROUND if analysis.reporters[1:] else Remark("one-reporter"),
        answer=answer(analysis, comparison),
        warned=bool(checks.warnings or failures),
        tables=[each for each in tables if each not in long],
        later_tables=[each for each in later_tables if each not in long],
        pictures=overall,
        checks=[*failures, checks],
        parts=[("Long tables", long, []), ("Where every row went", [rows, *rows_by_group], [])],
        groups=[
            (group.name, analysis.details(group), pictures)
            for group, pictures in zip(analysis.groups, own, strict=True)
        ],
        methods=methods(analysis, comparison),
        files=analysis.files,
    )


def _rows_by_group(analysis: "Analysis") -> Section:
    outcomes = [each for each in (*analysis.groups, *analysis.failures) if each.read]
    reasons = list(dict.fromkeys(reason for each in outcomes for reason in each.left_out))
    rows = [
        [each.name]
        + [f"{n:,}" for n in (each.read, *(each.left_out.get(r, 0) for r in reasons), each.used)]
        for each in outcomes
    ]
    return Section("By group", ["", "read", *reasons, "used"], rows)
