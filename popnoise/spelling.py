"""How messages name an option: as a flag on the command line, and as a keyword in Python."""

from collections.abc import Iterator
from contextlib import contextmanager

SWITCHES = {
    "--no-compensate": "compensate=False",
    "--overwrite": "overwrite=True",
    "--unpaired": "paired=False",
    "--unscaled": "scaled=False",
}
_commands_running: list[None] = []


@contextmanager
def as_flags() -> Iterator[None]:
    """While a command runs, in any of its threads."""
    _commands_running.append(None)
    try:
        yield
    finally:
        _commands_running.pop()


def option(flag: str) -> str:
    """A flag with any value, such as "--saturated drop", as this user would write it."""
    if _commands_running or not flag.startswith("--"):
        return flag
    name, *values = flag.removeprefix("--").split(" ")
    literals = ", ".join(value if value[:1].isdecimal() else repr(value) for value in values)
    value = f"[{literals}]" if values[1:] else literals
    return SWITCHES.get(flag, f"{name.replace('-', '_')}={value}")


def option_name(flag: str) -> str:
    """An option's bare name, as the subject of a sentence."""
    return option(flag).rstrip("=")
