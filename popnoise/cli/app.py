"""The `popnoise` command."""

import gc
import io
import os
import sys
from typing import Annotated

import typer

from popnoise.cli.common import Command, say
from popnoise.cli.example_command import new_example
from popnoise.cli.gene_commands import genes
from popnoise.cli.model_commands import combinations, identify, new_model
from popnoise.cli.noise_commands import cells_needed, compare, copies, estimate, fit
from popnoise.errors import PopnoiseError

app = typer.Typer(
    help="Intrinsic and extrinsic noise, and what a population says about its parameters.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
COMMANDS = (
    estimate,
    fit,
    compare,
    cells_needed,
    copies,
    genes,
    identify,
    combinations,
    new_model,
    new_example,
)
for command in COMMANDS:
    app.command(cls=Command)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"popnoise {version('popnoise')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows could not carry η otherwise
    gc.set_threshold(100_000)  # imports and results make many objects, and next to no garbage
    try:
        app(prog_name="popnoise")
    except PopnoiseError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except MemoryError:
        say("Error: There is not enough memory. Analyse the input in parts, or allow more memory.")
        sys.exit(2)
    except OSError as error:  # such as a full disk under standard output or a library's cache
        say(f"Error: {error.filename or 'Cannot write'}: {error.strerror or error}.")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python tries that output again at exit
        sys.exit(2)
    finally:
        gc.freeze()  # collecting the libraries' objects at exit would take up to a second
