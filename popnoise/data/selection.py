"""From one table's measurements to its groups: gates, saturation and the row accounting."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from popnoise.bias import require_accepted
from popnoise.data.dataset import Group, name_refusals
from popnoise.data.debris import DEBRIS_REASON, find_debris
from popnoise.data.density import GateResult, apply_density_gate
from popnoise.data.design_columns import DesignColumns, combine_codes
from popnoise.data.measuring import Measurements
from popnoise.data.option_text import format_option
from popnoise.data.reporter_gates import is_truncation_material
from popnoise.data.reporter_limits import ReporterLimits
from popnoise.data.table import fold
from popnoise.data.values import Integers, Label, Selection
from popnoise.errors import OptionError
from popnoise.remarks import Remark
from popnoise.results import Mask

MOST_GROUPS = 10_000
FAR_GATE = 3  # the factor in scatter from which a density gate may hold other particles


def split(cells: Measurements, own: Mapping[str, Label]) -> tuple[list[Group], dict[str, int]]:
    """The groups, which all carry the labels `own`, and counts of the rows in none of them."""
    request, columns = cells.request, cells.columns
    grouping = set(map(fold, [*own, *request.by]))
    tests = {f"outside the gate {gate}": (gate, cells.passes(gate)) for gate in request.gates}
    outer = {why: ok for why, (gate, ok) in tests.items() if fold(gate.column) in grouping}
    inner = {why: ok for why, (_, ok) in tests.items() if why not in outer}
    outer = {f"no value for {name}": cells.labels[name].present() for name in request.by} | outer
    inner |= {f"no value for {name}": cells.labels[name].present() for name in request.cluster}
    grouped, left_out = _sift(slice(None), outer)
    if columns.summary_rows:
        left_out["summary row"] = columns.summary_rows
    clusters = None
    if request.cluster:
        clusters = combine_codes(*(cells.labels[name].codes for name in request.cluster))
    limits = ReporterLimits.from_measurements(cells)
    groups = []
    for by_labels, members in _partition(cells, grouped):
        labels = {**own, **by_labels}
        with name_refusals(labels, cells.table.source):
            groups.append(_group(cells, labels, members, inner, clusters, limits))
    if columns.stored:
        numeric = set(cells.table.numeric) & set(columns.stored)
        design_columns = DesignColumns(columns.stored, numeric)
        groups = [replace(group, design_columns=design_columns) for group in groups]
    return groups, left_out


def _sift(members: Selection, tests: Mapping[str, Mask]) -> tuple[Selection, dict[str, int]]:
    """The members that pass every test, and how many each test was the first to remove."""
    left_out = {}
    for reason, passes in tests.items():
        kept = passes[members]
        if removed := len(kept) - int(np.count_nonzero(kept)):
            left_out[reason] = removed
            members = _among(members, kept)
    return members, left_out


def _among(members: Selection, kept: Mask) -> Integers:
    return np.flatnonzero(kept) if isinstance(members, slice) else members[kept]


def _get_indices(members: Selection, row_count: int) -> Integers:
    if isinstance(members, slice):
        return np.arange(row_count)[members]
    return members


def _partition(
    cells: Measurements, members: Selection
) -> Iterator[tuple[dict[str, Label], Selection]]:
    by = {name: cells.labels[name] for name in cells.request.by}
    if not len(cells.columns.rows[members]):
        return
    if not by:
        yield {}, members
        return
    members = _get_indices(members, len(cells.columns.rows))
    keys = [x.codes[members].astype(np.min_scalar_type(len(x.values))) for x in by.values()]
    order = np.lexsort(keys)  # stable, and a radix sort on such small types
    starts = np.flatnonzero(np.any([np.diff(key[order]) != 0 for key in keys], axis=0)) + 1
    if len(starts) >= MOST_GROUPS:
        raise OptionError(
            f"Grouping {cells.table.source} by {', '.join(by)} gives {len(starts) + 1:,} groups, "
            f"and the limit is {MOST_GROUPS:,}. Group by a column of conditions."
        )
    for part in np.split(members[order], starts):
        values = {name: labels.values[labels.codes[part[0]]] for name, labels in by.items()}
        yield {name: value for name, value in values.items() if value is not None}, part


def _group(
    cells: Measurements,
    labels: dict[str, Label],
    members: Selection,
    tests: Mapping[str, Mask],
    clusters: Integers | None,
    limits: ReporterLimits,
) -> Group:
    request = cells.request
    kept, left_out = _sift(members, tests)
    notes: list[Remark] = []
    warnings: list[Remark] = []
    _check_reporter_gates(cells, members, tests)
    gate = None
    if request.densest:
        result = _gate_by_density(cells, kept, request.densest)
        gate, is_kept = result.gate, result.is_kept
        notes += result.notes
        warnings += result.warnings
        removed = {f"outside the densest {request.densest * 100:g}%": ~is_kept}
        if request.paired:
            reporters = np.array([cells.numbers[name][kept] for name in request.reporters])
            scatter = np.array([cells.numbers[name][kept] for name in request.scatter])
            is_debris, debris_warnings = find_debris(result, scatter, reporters, request.accept)
            removed[DEBRIS_REASON] = is_debris
            warnings += debris_warnings
        left_out |= {reason: int(mask.sum()) for reason, mask in removed.items() if mask.any()}
        kept = _among(kept, ~np.any(list(removed.values()), axis=0))
    screening, censored = cells.detectors.judge(kept, limits.censorable)
    notes += screening.notes
    warnings += screening.warnings
    saturated = screening.excluded
    if saturated is not None:
        kept, left_out["saturated"] = _among(kept, ~saturated), int(saturated.sum())
    signals = tuple(cells.numbers[name][kept] for name in request.reporters)
    return Group(
        labels,
        signals,
        {name: cells.numbers[name][kept] for name in request.sizes},
        None if clusters is None else clusters[kept],
        cells.columns.rows[kept],
        len(signals[0]) + sum(left_out.values()),
        left_out,
        tuple(notes),
        tuple(warnings),
        {name: cells.numbers[name][kept] for name in request.extras},
        cells.numbers[request.third][kept] if request.third else None,
        gate,
        cells.drifts(kept) if request.paired and len(signals[0]) else None,
        table_indices=_get_indices(kept, len(cells.columns.rows)),
        limits=limits.select(kept, censored),
    )


def _gate_by_density(cells: Measurements, members: Selection, share: float) -> GateResult:
    request, table = cells.request, cells.table
    names = request.scatter[0], request.scatter[1]
    scatter = np.array([cells.numbers[name][members] for name in names])
    columns = [next(iter(table.matches(name)), "") for name in names]
    tops = np.array([table.limits.get(column, [np.inf])[-1] for column in columns])
    return apply_density_gate(names, scatter, tops, share, request.accept)


def _check_reporter_gates(
    cells: Measurements, members: Selection, tests: Mapping[str, Mask]
) -> None:
    """Refuse a range on a reporter that truncates the group, unless that is accepted."""
    request = cells.request
    for gate in request.gates:
        reason = f"outside the gate {gate}"
        if gate.column not in request.reporter_gates:
            continue
        if reason not in tests or gate.values or gate.column not in cells.numbers:
            continue
        others, _ = _sift(members, {name: test for name, test in tests.items() if name != reason})
        signals = np.array([cells.numbers[name][others] for name in request.reporters])
        gated = cells.numbers[gate.column][others]
        if is_truncation_material(gate, gated, tests[reason][others], signals):
            require_accepted(Remark("gate-on-reporter", gate=str(gate)), request.accept)


def check_gate_positions(groups: Sequence[Group], accept: Collection[str]) -> list[Group]:
    """Return `groups` with a warning on each density gate that is far from the median one.

    Raises:
        BiasError: A gate has far less forward scatter than that, as debris has.
    """
    centres = [group.gate.centre for group in groups if group.gate]
    if len(centres) < 2:
        return list(groups)
    median = abs(np.median(centres, axis=0))
    checked = []
    for group in groups:
        centre = abs(group.gate.centre) if group.gate else median
        is_far = np.maximum(centre, median) > FAR_GATE * np.minimum(centre, median)
        if group.gate and is_far.any():
            column, limit = group.gate.names[0], float(f"{median[0] / FAR_GATE:.2g}")
            keep = format_option("--keep", f"{column}={limit:.12g}:")
            warning = Remark("gate-elsewhere", keep=keep)
            if is_far[0] and centre[0] < median[0]:
                with name_refusals(group.labels):
                    require_accepted(warning, accept)
            group = replace(group, warnings=(*group.warnings, warning))
        checked.append(group)
    return checked
