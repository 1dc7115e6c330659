"""The unlabelled control, treated like the samples wherever that makes sense."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice

import numpy as np

from popnoise.data.dataset import Blank
from popnoise.data.derived import sources
from popnoise.data.gates import Gate
from popnoise.data.measuring import Request, read_cells
from popnoise.data.selection import split
from popnoise.data.table import SCATTER, Spillover, Table, fold
from popnoise.data.values import Label
from popnoise.errors import DataError
from popnoise.independence import MIN_CLUSTERS
from popnoise.remarks import Remark


def read_blank(
    table: Table, request: Request, spillover: Spillover | None, labels: Mapping[str, Label | None]
) -> tuple[Blank, list[Remark], list[Remark]]:
    """The blank's cells, with notes and warnings. `labels` are for derived columns."""
    request = replace(request, known=set(map(fold, labels)), censorable=False)
    sized = all(request.has(table, name) for name in request.sizes)
    gates = [gate for gate in request.gates if _selects_particles(gate, table, request)]
    unused = [gate for gate in request.gates if gate not in gates]
    cluster = [name for name in request.cluster if request.has(table, name)]
    wanted = replace(
        request, by=(), gates=gates, sizes=request.sizes if sized else (), cluster=cluster
    )
    own = {name: label for name, label in labels.items() if not table.matches(name)}
    cells = read_cells(table, wanted, spillover, own)
    # A gate such as strain=D22 picks among the samples, and no blank could pass it.
    gates = [g for g in cells.request.gates if _is_size(g, table, request) or cells.passes(g).any()]
    unused += [gate for gate in cells.request.gates if gate not in gates]
    wanted = replace(cells.request, gates=gates)
    # A blank from one field, or with its labels left empty, still serves.
    if not all(cells.labels[name].present().all() for name in cluster):
        wanted = replace(wanted, cluster=())
    (group,), summaries = split(replace(cells, request=wanted), {})
    third = [] if group.third is None else [group.third]
    whole = ~np.isnan([*group.signals, *group.sizes.values(), *third]).any(axis=0)
    codes = None if group.cluster is None else group.cluster[whole]
    if codes is not None and len(np.unique(codes)) < MIN_CLUSTERS:
        codes = None
    lost = summaries | group.left_out | {"with a missing value": int((~whole).sum())}
    reasons = "".join(f"; {count:,} {reason}" for reason, count in lost.items() if count)
    if not whole.any():
        raise DataError(f"No cell of the blank {table.source} is left{reasons}. Widen the gates.")
    accounting = f"{group.read + sum(summaries.values()):,} rows read{reasons}"
    notes = [Remark("blank-rows", accounting=accounting, kept=int(whole.sum()))]
    notes += [note.about("Blank") for note in (*table.notes, *group.notes)]
    notes += [Remark("gate-not-on-blank", gate=str(gate)) for gate in unused]
    warnings = [warning.about("Blank") for warning in (*cells.warnings, *group.warnings)]
    signals = tuple(values[whole] for values in group.signals)
    sizes = {name: values[whole] for name, values in group.sizes.items()}
    blank = Blank(
        table.source,
        signals,
        sizes,
        third[0][whole] if third else None,
        codes,
        group.gate,
        design_columns=group.design_columns,
        table_indices=group.table_indices[whole],
    )
    return blank, notes, warnings


def particle_gates(table: Table, request: Request) -> list[Gate]:
    """The gates on scatter and size, which suit any control."""
    return [
        g for g in request.gates if request.has(table, g.column) and _is_size(g, table, request)
    ]


def columns_under(names: Iterable[str], table: Table, request: Request) -> list[str]:
    return sorted({column for name in names for column in _columns(name, table, request)})


def _columns(name: str, table: Table, request: Request) -> set[str]:
    return {c for each in sources(name, request.derived, ()) for c in table.matches(each)}


def _is_size(gate: Gate, table: Table, request: Request) -> bool:
    sizes = columns_under(request.sizes, table, request)
    return all(SCATTER.match(c) or c in sizes for c in _columns(gate.column, table, request))


def _selects_particles(gate: Gate, table: Table, request: Request) -> bool:
    """Whether the gate is about the particle. A range of fluorescence would cut the blank away."""
    if not request.has(table, gate.column):
        return False
    if on_signal(gate, table, request):
        return False
    return not (table.from_cytometer and gate.spans) or _is_size(gate, table, request)


def on_signal(gate: Gate, table: Table, request: Request) -> bool:
    """Whether a gate selects by a reporter, or by the first column that one is derived from."""
    own = _columns(gate.column, table, request)
    found = (filter(table.matches, sources(name, request.derived, ())) for name in request.signals)
    signals = {c for names in found for name in islice(names, 1) for c in table.matches(name)}
    return fold(gate.column) in map(fold, request.signals) or bool(own & signals)
