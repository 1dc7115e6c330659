"""Options with their values, as a refusal advises them."""

import shlex

from popnoise.spelling import option


def format_option(flag: str, *values: str) -> str:
    """Return `flag` with `values` in a form that can be pasted, in the shell or in Python."""
    prefix = option(flag)
    if prefix == flag:
        return " ".join(f"{flag} {shlex.quote(value)}" for value in values)
    if len(values) == 1:
        return f"{prefix}{values[0]!r}"
    return f"{prefix}{list(values)!r}"
