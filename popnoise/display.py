"""One description of a result's tables, shown alike in a terminal, in Jupyter and in reports."""

import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from popnoise.errors import printable

MANY_ROWS = 100


def number(value: float, digits: int = 3) -> str:
    """A number to `digits` significant figures; a dash where it is undefined."""
    if math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if 10 ** (digits - 1) <= abs(value) < 1e7:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".rstrip(".") if value else "0"


def span(lower: float, upper: float) -> str:
    """An interval as text."""
    return f"{number(lower)} to {number(upper)}"


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


@dataclass(frozen=True)
class Section:
    """A titled table with remarks under it. All of it is plain text, never markup."""

    title: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()

    def renderables(self, width: int) -> Iterator[RenderableType]:
        yield _text(self.title, "bold")
        if len(self.rows) > MANY_ROWS and cell_len((lines := self._aligned())[0]) <= width:
            yield Segments(Segment(f"{line}\n") for line in lines)
        elif self.rows:
            table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            for position, name in enumerate(self.header):
                table.add_column(
                    _text(name), justify="right" if position else "left", overflow="fold"
                )
            for row in self.rows:
                table.add_row(*map(_text, row))
            yield table
        yield from map(_text, self.notes)
        yield from (_text(f"Warning: {warning}", "yellow") for warning in self.warnings)

    def _aligned(self) -> list[str]:
        """The table's lines, unwrapped. Rich takes a second to lay out a thousand rows."""
        columns = []
        for position, column in enumerate(zip(self.header, *self.rows, strict=True)):
            texts = list(map(printable, column))
            sizes = list(map(cell_len, texts))
            widest = max(sizes)
            pairs = zip(texts, (" " * (widest - size) for size in sizes), strict=True)
            columns.append([pad + text if position else text + pad for text, pad in pairs])
        header, *rows = map("   ".join, zip(*columns, strict=True))
        return [header, "─" * cell_len(header), *rows]

    def html(self) -> str:
        def line(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        parts = [f"<h4>{escape(self.title)}</h4>"]
        if self.rows:
            body = "".join(line("td", row) for row in self.rows)
            parts.append(
                f"<table><thead>{line('th', self.header)}</thead><tbody>{body}</tbody></table>"
            )
        parts += [f"<p>{escape(note)}</p>" for note in self.notes]
        parts += [f'<p class="warning"><b>Warning:</b> {escape(w)}</p>' for w in self.warnings]
        # These classes stop Jupyter from typesetting a name such as $x$.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Displayable:
    """A result that prints itself from its `sections`. Dataclasses need `repr=False`."""

    def sections(self) -> Sequence[Section]:
        raise NotImplementedError

    def __rich_console__(
        self, console: Console, options: ConsoleOptions
    ) -> Iterator[RenderableType]:
        for position, section in enumerate(self.sections()):
            if position:
                yield Text()
            yield from section.renderables(options.max_width)

    def __repr__(self) -> str:
        text = io.StringIO()
        Console(file=text, width=100, color_system=None, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def _repr_html_(self) -> str:
        return "".join(section.html() for section in self.sections())
