"""Every error that popnoise raises on purpose. Each message names a cause and a remedy."""

import difflib
import re
from collections.abc import Collection, Iterable
from numbers import Integral
from typing import Any

from popnoise.spelling import option_name

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with its control characters spelt out, so that no terminal obeys them."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


class PopnoiseError(Exception):
    """Base of all popnoise errors. The command line prints these and exits with status 2."""

    def __str__(self) -> str:
        return printable(super().__str__())


class DataError(PopnoiseError, ValueError):
    """A file or an array cannot be used as it is."""


class SmallSampleError(DataError):
    """A group has too few cells or genes. Other groups may still be used."""


class OptionError(PopnoiseError, ValueError):
    """An option has a value, or a combination of values, that cannot be honoured."""


class BiasError(OptionError):
    """A known cause would bias the result. `remark` has the cause's `code` and `values`."""

    def __init__(self, message: str, remark: Any = None) -> None:
        super().__init__(message)
        self.remark = remark


class OutputError(PopnoiseError):
    """Results cannot be written without losing something."""


class ConvergenceError(PopnoiseError):
    """Sampling failed its checks at every setting. `result` holds the untrustworthy fit."""

    def __init__(self, message: str, result: object = None) -> None:
        super().__init__(message)
        self.result = result


class ModelError(PopnoiseError, ValueError):
    """An identifiability model, or a question put to it, is malformed."""


class InfeasibleError(ModelError):
    """No covariance satisfies the data and the assumptions together."""


class UnboundedError(ModelError):
    """The feasible set is unbounded and the request needs a bounded one."""


class SolverError(PopnoiseError):
    """The convex solver did not reach an answer that can be trusted."""


def near_matches(name: str, known: Iterable[str], most: int = 12) -> str:
    """A sentence that offers the known names closest to `name`, or else lists them."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if close := difflib.get_close_matches(name.casefold(), by_folded, n=5):
        return f"Did you mean {' or '.join(repr(by_folded[match]) for match in close)}?"
    listed = [repr(candidate) for candidate in by_folded.values()]
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return f"The choices are {', '.join(listed[:most])}{rest}."


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not among the choices. `name` is a flag, if the option has one."""
    if not isinstance(value, str) or value not in choices:
        offer = near_matches(str(value), choices)
        raise OptionError(f"{option_name(name)} cannot be {value!r}. {offer}")


def require_count(name: str, value: object, least: int, most: int) -> None:
    """Refuse a value that is not a whole number in a range."""
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"from {least} to {most:,}" if most < 2**63 else f"of {least} or more"
        raise OptionError(f"{option_name(name)} must be a whole number {span}, not {value}.")


def require_level(level: float) -> None:
    """Refuse an interval level that is not a probability."""
    if not isinstance(level, float) or not 0 < level < 1:
        name = option_name("--level")
        raise OptionError(f"{name} must lie between 0 and 1, such as 0.95, not {level!r}.")
