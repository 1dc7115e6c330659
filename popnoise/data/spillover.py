"""Compensation: undoing the spill of each dye into the other detectors."""

import os
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from popnoise.data.files import open_table
from popnoise.data.table import Spillover, Table, fold, is_compensated, matrix_error
from popnoise.errors import DataError, near_matches
from popnoise.results import Source

type Unmixing = dict[str, dict[str, float]]
"""For each compensated column, the weight of every measured column in it."""


def read_spillover(source: Source) -> tuple[Spillover, Table]:
    """A square table: a column for each detector and a row for each dye, in shares or percent.

    The table comes back too, with the voltages of any column "voltage".
    """
    if hasattr(source, "iloc") and not isinstance(source, str | os.PathLike):
        source = source.rename_axis("dye") if source.index.dtype.kind == "O" else source
    table = replace(open_table(source), may_summarise=False)
    channels = [column for column in table.numeric if fold(column) != "voltage"]
    titles = [column for column in table.columns if column not in table.numeric][:1]
    columns = table.read(table.numeric, titles)
    matrix = np.array([columns.numbers[channel] for channel in channels]).T
    if matrix.shape != (len(channels),) * 2:
        raise DataError(
            f"The spillover matrix in {table.source} must be square, but it has "
            f"{len(columns.rows)} rows and {len(channels)} columns of numbers."
        )
    detectors = [fold(_spellings(channel)[1]) for channel in channels]
    order = list(range(len(channels)))
    for labels in columns.labels.values():
        dyes = [fold(_spellings(str(labels.values[code]))[1]) for code in labels.codes]
        if set(dyes) == set(detectors):
            order = list(map(dyes.index, detectors))
    for volts in (columns.numbers[name][order] for name in table.numeric if name not in channels):
        table = replace(table, voltages=dict(zip(channels, volts.tolist(), strict=True)))
    try:
        return Spillover.of(
            channels, matrix[order], f"the spillover matrix in {table.source}"
        ), table
    except ValueError as error:
        raise DataError(f"The spillover matrix in {table.source} is refused: {error}.") from None


def _spellings(name: str) -> list[str]:
    """A channel as the matrix names it, its detector alone, and that as FlowJo renames it."""
    detector = name.split("::")[0].strip().strip("<>")
    detector = detector.partition("-")[2] if is_compensated(detector) else detector
    return [name, detector, detector.replace("/", "_")]


def _column(table: Table, name: str) -> str | None:
    """The column that a matrix's channel stands for, if the table has it."""
    for spelling in _spellings(name):
        if table.matches(spelling):
            return table.find(spelling)
    renamed = [c for c in table.columns if "/" in c and c.replace("/", "_") == _spellings(name)[2]]
    return renamed[0] if len(renamed) == 1 else None


def uncovered(spillover: Spillover, table: Table, reporters: Collection[str]) -> list[str]:
    """The reporters that the matrix says nothing of. Refuses a matrix that may mean them."""
    columns = {name: _column(table, name) for name in spillover.channels}
    left = [c for c in reporters if c not in columns.values() and not is_compensated(c)]
    mixing = spillover.matrix != np.eye(len(columns))
    mixes = mixing.any(axis=0) | mixing.any(axis=1)
    unknown = [name for name, on in zip(columns, mixes, strict=True) if on and not columns[name]]
    if left and unknown:
        which = "none of the channels" if len(unknown) == len(columns) else "no channel"
        raise matrix_error(
            f"{table.source} has {which} {', '.join(map(repr, unknown[:6]))} of "
            f"{spillover.origin}. {near_matches(unknown[0], table.columns)}"
        )
    return left if mixing.any() else []


def unmixing(spillover: Spillover, table: Table, wanted: Collection[str]) -> Unmixing:
    """The weights for those of the `wanted` columns that the matrix changes."""
    columns = [_column(table, name) for name in spillover.channels]
    if not set(columns) & set(wanted):
        return {}
    if repeated := [c for c in columns if c and columns.count(c) > 1]:
        raise matrix_error(f"{repeated[0]!r} of {table.source} is twice in {spillover.origin}.")
    if not np.isfinite(spillover.matrix).all() or np.linalg.cond(spillover.matrix) > 1e8:
        raise matrix_error(f"For {table.source}, {spillover.origin} cannot be inverted.")
    weights: Unmixing = {}
    for column, shares in zip(columns, np.linalg.inv(spillover.matrix).T, strict=True):
        if column is None or column not in wanted or is_compensated(column):
            continue
        sources = {}
        for name, source, share in zip(spillover.channels, columns, shares.tolist(), strict=True):
            if share and (source is None or is_compensated(source)):
                raise matrix_error(
                    f"{table.source} lacks the channel {name!r} of {spillover.origin}."
                )
            if share and source:
                sources[source] = share
        if sources != {column: 1}:
            weights[column] = sources
    return weights
