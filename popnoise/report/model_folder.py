"""Write an identifiability analysis as a report, JSON, text, tables and figures."""

from pathlib import Path

from popnoise.display import Section
from popnoise.identify.by_group import GroupedIdentification
from popnoise.identify.estimated.quantile_intervals import INTERVALS
from popnoise.identify.identification import Identification
from popnoise.report.folder import staged
from popnoise.report.model_prose import BACKGROUND, get_caption, headline, model_methods
from popnoise.report.page import Picture, filled_page, picture
from popnoise.writing import file_stem, to_json, write_csv

MOST_DRAWN = 6  # with more groups, only the figure of them all is drawn

type Identified = Identification | GroupedIdentification


def save_identification(result: Identified, folder: Path, overwrite: bool) -> None:
    with staged(folder, "identify", overwrite, result.inputs) as stage:
        (stage / "identify.json").write_text(to_json(result.to_dict()), encoding="utf-8")
        (stage / "identify.txt").write_text(f"{result!r}\n", encoding="utf-8")
        for name, table in result.tables().items():
            write_csv(table, stage / f"identify-{name}.csv")
        (stage / "identify-report.html").write_text(_page(result, stage), encoding="utf-8")


def _pictures(result: Identified, stage: Path, stem: str = "") -> dict[str, Picture]:
    pictures = {}
    for name, figure in result.figures():
        figure.savefig(stage / f"identify-{name}{stem}.pdf")
        path = stage / f"identify-{name}{stem}.png"
        pictures[name] = picture(figure, get_caption(result, name), path, dpi=200)
    return pictures


def _page(result: Identified, stage: Path) -> str:
    pictures, groups, parts = _pictures(result, stage), [], []
    if isinstance(result, Identification):
        first, tables, checks = result, result.answer_sections(), result.model_sections()
        main = next((s for s in tables if s.title == INTERVALS), tables[0])
        tables, later_tables = [main], [section for section in tables if section is not main]
        checks += [Section("Warnings", warnings=result.warnings)] if result.warnings else []
        later = [pictures.pop(name) for name in ("fuv", "sweep") if name in pictures]
        parts.append(("What would narrow the bounds", result.advice_sections(), later))
    else:
        first, tables, later_tables = result.groups[0], [result.overview()], []
        warnings = [f"{name}: {w}" for name, each in result.by_name.items() for w in each.warnings]
        checks = [result.accounting(), *([Section("Warnings", warnings=warnings)] * bool(warnings))]
        for number, (name, group) in enumerate(result.by_name.items(), 1):
            stem, few = f"-{number}-{file_stem(name)}", len(result.groups) <= MOST_DRAWN
            own = _pictures(group, stage, stem) if few else {}
            groups.append((name, group.sections(), own.values()))
    return filled_page(
        title=f"What {', '.join(first.feasible.outputs[:6])} say about their parameters",
        answer=headline(result),
        warned=any(section.warnings for section in checks),
        background=BACKGROUND,
        tables=tables,
        pictures=pictures.values(),
        later_tables=later_tables,
        checks=checks,
        parts=parts,
        groups=groups,
        methods=model_methods(first, grouped=first is not result),
        files=[path.name for path in result.inputs],
    )
