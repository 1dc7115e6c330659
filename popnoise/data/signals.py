"""Measurements that are not a pair of reporters, checked as reporters are."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from popnoise.data.dataset import Dataset
from popnoise.data.files import open_table
from popnoise.data.gates import parse_gates
from popnoise.data.measuring import Request
from popnoise.data.spillover import read_spillover
from popnoise.data.table import Table
from popnoise.data.tally import Tally
from popnoise.options import Reading


def read_strains(strains: Sequence[tuple[Path, str]], reading: Reading) -> Dataset:
    """Read a group for each file and column, in order, compensated as by `read_groups`."""
    tally = Tally(reading.compensate, None)
    if reading.spillover is not None:
        tally.spillover, matrix_table = read_spillover(reading.spillover)
        tally.controls = [matrix_table]
    request = Request((), saturated=reading.saturated, accept=reading.accept)
    files = dict.fromkeys(file for file, _ in strains)
    tables = {file: open_table(file, None, reading.decimal) for file in files}
    for file, column in strains:
        tally.add(tables[file], replace(request, reporters=(column,)), {})
    return tally.dataset(request, [table.source for table in tables.values()])


def read_signals(
    table: Table, signals: Sequence[str], extras: Sequence[str], reading: Reading
) -> Dataset:
    """Any columns, uncompensated, grouped and gated by `reading`. `extras` cannot saturate."""
    gates, clusters = parse_gates(reading.keep or ()), reading.clusters
    request = Request(
        tuple(signals),
        by=reading.splits,
        gates=gates,
        cluster=clusters,
        saturated=reading.saturated,
        extras=extras,
        paired=False,
        accept=reading.accept,
    )
    tally = Tally(compensate=False, spillover=None)
    tally.add(table, request, {})
    tally.check_gates()
    return tally.dataset(request, [table.source])
