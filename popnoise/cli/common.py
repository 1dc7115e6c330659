"""Options and printing that every command shares."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from typer.core import TyperCommand

from popnoise.display import Displayable
from popnoise.errors import OptionError, printable
from popnoise.spelling import as_flags

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document instead of tables.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Write the results here.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results in --out.")]
Seed = Annotated[int | None, typer.Option(min=0, help="Makes the random draws repeatable.")]
Level = Annotated[float, typer.Option(help="Probability of the intervals.")]
Saturated = Annotated[
    str | None, typer.Option(metavar="keep|drop", help="Needed if saturation biases the estimate.")
]
Accept = Annotated[
    list[str] | None,
    typer.Option(metavar="CODE", help="Override the refusal with this code. Repeatable."),
]
Decimal = Annotated[
    str | None, typer.Option(metavar=".|,", help="The decimal mark, if a file leaves it in doubt.")
]
By = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="Split the cells by this. Repeatable.")
]
Gates = Annotated[
    list[str] | None,
    typer.Option(
        metavar="GATE", help="Keep rows with COLUMN=VALUE or COLUMN=LOW:HIGH. Repeatable."
    ),
]
Cluster = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Lineages, fields or tracked cells. Repeatable."),
]


class Command(TyperCommand):
    """Refuses an option that is given twice, where Typer would let the last one win."""

    def invoke(self, ctx: Any) -> Any:
        with as_flags():
            return super().invoke(ctx)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            names = [*option.opts, *option.secondary_opts]
            harmless = getattr(option, "is_flag", False) and len(set(args) & set(names)) == 1
            if count > 1 and not option.multiple and not harmless:
                raise OptionError(f"{' or '.join(names)} was given {count} times. Give it once.")
        return super().parse_args(ctx, args)


def say(message: str) -> None:
    """Print a line on standard error."""
    typer.echo(printable(message), err=True)


def show(result: Displayable) -> None:
    """Print a result: to the terminal's width there, and 100 columns wide elsewhere."""
    if (console := Console()).is_terminal:
        console.print(result)
    else:
        typer.echo(repr(result))


def print_result(result: Any, json: bool) -> None:
    from popnoise.writing import to_json

    if json:
        typer.echo(to_json(result.to_dict()))
    else:
        show(result)
