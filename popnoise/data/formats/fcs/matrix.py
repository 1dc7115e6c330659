"""The spillover matrix among a data set's keywords, in the forms that people write it."""

import re
from collections.abc import Sequence

import numpy as np

from popnoise.data.formats.fcs.segments import AGAIN, DataSet, to_number
from popnoise.data.table import SCATTER, Spillover, matrix_error

_KEYWORDS = (("SPILLOVER", "SPILL"), ("COMP",))
"""By rank. Files that have both kinds may keep the inverse in $COMP."""


def spillover_of(found: DataSet, columns: Sequence[str], source: str) -> Spillover | None:
    for rank in _KEYWORDS:
        matrices = {}
        for keyword in (
            key for key in found.keywords if key.removesuffix(AGAIN).lstrip("$#") in rank
        ):
            try:
                if matrix := _parse(found.keywords[keyword], columns):
                    matrices[keyword] = matrix
            except ValueError as error:
                raise matrix_error(
                    f"The spillover matrix ({keyword}) of {source} cannot be applied: {error}."
                ) from None
        if matrices:
            first, *rest = matrices.values()
            if not all(map(first.agrees_with, rest)):
                raise matrix_error(
                    f"{source} holds spillover matrices that differ: {' and '.join(matrices)}."
                )
            return first
    return None


def _parse(text: str, columns: Sequence[str]) -> Spillover | None:
    """n, then n channels by name or number, then the rows. None if there is nothing to apply."""
    separator = ";" if re.match(r"[0-9]+\s*;", text) else ","
    count, *fields = (field.strip().strip('"') for field in text.strip(",; ").split(separator))
    if count.casefold() in ("0", "na", "n/a", "none") and not fields:
        return None
    if not count.isdecimal() or not 0 < (size := int(count)) <= len(fields):
        raise ValueError(f"it starts with {count[:20]!r}, not with its number of channels")
    named = len(fields) != size**2 or None in map(to_number, fields)
    names, fields = (fields[:size], fields[size:]) if named else ([], fields)
    if not (fields := " ".join(fields).split()):
        return None  # MACSQuant lists the channels of a matrix that was never set.
    if len(fields) == 2 * size**2 and all(map(str.isdecimal, fields[1::2])):  # decimal commas
        fields = [".".join(pair) for pair in zip(fields[::2], fields[1::2], strict=True)]
    numbers = list(map(to_number, fields))
    if len(numbers) != size**2 or None in numbers:
        raise ValueError(f"{size} channels need {size**2} numbers, not {','.join(fields)[:60]!r}")
    matrix = np.reshape(np.array(numbers), (size, size))
    if not named and not matrix.diagonal().any():
        return None  # FCS 3.0's record of what the electronics have already subtracted
    if not named:
        dyes = [c for c in columns if not SCATTER.match(c) and "time" not in c.casefold()]
        names = list(columns) if size == len(columns) else dyes
        if len(names) != size or matrix.min() < 0:
            raise ValueError("it names no channels, or may be the inverse")
    by_number = {str(n): name for n, name in enumerate(columns, 1) if str(n) not in columns}
    channels = [by_number.get(name, name) for name in names]
    return Spillover.of(channels, matrix, "the file's own spillover matrix")
