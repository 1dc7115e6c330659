"""The columns that a request needs of one table: compensated, derived and ready for its gates."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from popnoise.data.density import scatter_columns
from popnoise.data.derived import Derived, as_labels, computed, main_source, sources
from popnoise.data.design_columns import select_design_columns
from popnoise.data.detectors import Detectors, require_linear
from popnoise.data.gates import Gate, merged
from popnoise.data.spillover import Unmixing, unmixing
from popnoise.data.table import SCATTER, Columns, Spillover, Table, fold
from popnoise.data.values import Integers, Label, Labels, Selection
from popnoise.detector_limits import DetectorMax, expand_detector_max
from popnoise.errors import DataError
from popnoise.remarks import Remark
from popnoise.results import Floats, Mask

SURVEYED = 5000  # cells that show how an error of the spillover matrix moves the reporters


@dataclass(frozen=True)
class Request:
    """The columns and gates wanted, named as the user names them."""

    reporters: tuple[str, ...]
    by: Sequence[str] = ()
    gates: Sequence[Gate] = ()
    sizes: Sequence[str] = ()
    cluster: Sequence[str] = ()
    saturated: str | None = None
    extras: Sequence[str] = ()
    """Further columns of numbers."""
    paired: bool = True
    """False for measurements other than reporters, which may well be logarithms."""
    third: str | None = None
    derived: Derived = field(default_factory=dict)
    densest: float | None = None
    scatter: Sequence[str] = ()
    known: Collection[str] = ()
    """The folded names of a blank's or a control's labels, which stand in for columns."""
    accept: Collection[str] = ()
    reporter_gates: Collection[str] = ()
    """The columns of the gates that select cells by a reporter."""
    detector_max: DetectorMax = None
    censorable: bool = False
    """Whether a fit could treat the reporters' saturated values as censored. False for a blank."""

    @property
    def signals(self) -> list[str]:
        return [*self.reporters, *filter(None, [self.third])]

    def has(self, table: Table, name: str) -> bool:
        """Whether the table has a column, or all those that it is derived from."""
        return all(map(table.matches, sources(name, self.derived, self.known)))


@dataclass(frozen=True)
class Measurements:
    """The requested columns of one table, under the user's names."""

    table: Table
    request: Request
    """With one gate for each column, and the scatter of any density gate named."""
    columns: Columns
    numbers: dict[str, Floats]
    labels: dict[str, Labels]
    unmixing: Unmixing
    detectors: Detectors
    """Of the table's columns that carry the signals."""
    warnings: list[Remark]
    spillover: Spillover | None
    constants: Mapping[str, Label | None]
    carriers: Mapping[str, Sequence[str]]
    """For each signal, its columns in `detectors`. The main one comes first."""

    def passes(self, gate: Gate) -> Mask:
        if gate.column not in self.numbers or gate.values:
            return gate.passes(self.labels[gate.column])
        precision = np.float64
        if fold(gate.column) not in self.request.derived:
            precision = self.columns.precision.get(self.table.find(gate.column), precision)
        return gate.passes(self.numbers[gate.column], precision)

    def drifts(self, kept: Selection) -> Floats | None:
        """Each error of an estimated matrix, as a linear function of the reporters."""
        if self.spillover is None or self.spillover.errors is None:
            return None
        rows = np.arange(len(self.columns.rows))[kept]
        rows = rows[:: len(rows) // SURVEYED + 1]
        raw = {name: values[rows] for name, values in self.columns.numbers.items()}
        names = self.request.signals
        base = np.array([self.numbers[name][rows] for name in names])
        moved = []
        for matrix in self.spillover.variants():
            values = _unmixed(raw, unmixing(matrix, self.table, list(self.unmixing)))
            moved.append([self._value(name, values) for name in names] - base)
        whole = np.isfinite(base).all(axis=0) & np.isfinite(moved).all(axis=(0, 1))
        design = np.vstack([base, np.ones(len(rows))])[:, whole]
        fitted = np.array(moved)[..., whole] @ np.linalg.pinv(design)
        if len(names) == 1:  # it stands as both of a pair
            fitted = fitted[:, [0, 0]][..., [0, 0, 1]] * [0.5, 0.5, 1]
        return fitted

    def compute_reporters(self, spillover: Spillover | None, indices: Integers) -> Floats:
        """Return the reporters of the rows at `indices`, under another matrix or none."""
        values = {name: column[indices] for name, column in self.columns.numbers.items()}
        if spillover is not None:
            values = _unmixed(values, unmixing(spillover, self.table, list(self.unmixing)))
        return np.array([self._value(name, values) for name in self.request.reporters])

    def compute_with_constant(self, name: str, column: str, value: float) -> Floats:
        """Return the signal `name` of every row, as if the raw `column` held `value` in each."""
        constant = np.broadcast_to(value, len(self.columns.rows))
        raw = {**self.columns.numbers, column: constant}
        return self._value(name, _unmixed(raw, self.unmixing))

    def _value(self, name: str, values: Mapping[str, Floats]) -> Floats:
        return _number(name, self.request, self.table, values, self.constants)[0]


def read_cells(
    table: Table,
    request: Request,
    spillover: Spillover | None,
    constants: Mapping[str, Label | None],
) -> Measurements:
    """`constants` are labels of the whole table, such as its file name or its condition."""
    fixed, derived = {fold(name): value for name, value in constants.items()}, request.derived

    def column_of(name: str) -> str:
        return fold(name) if fold(name) in (*fixed, *derived) else table.find(name, constants)

    def columns_under(name: str) -> list[str]:
        return [table.find(each, constants) for each in sources(name, derived, fixed)]

    if request.densest and not request.scatter:
        request = replace(request, scatter=scatter_columns(table))
    gates = merged(request.gates, column_of)
    ranged = [
        gate.column
        for gate in gates
        if not gate.values and (fold(gate.column) in derived or fold(gate.column) not in fixed)
        if fold(gate.column) in derived
        or not any(":" in text for text in table.preview(column_of(gate.column)))
    ]
    categorical = [*request.by, *request.cluster]
    categorical += [gate.column for gate in gates if gate.column not in ranged]
    numeric = [*request.signals, *request.sizes, *request.extras, *request.scatter, *ranged]
    numeric += [name for name in categorical if fold(name) in derived]
    wanted = list(dict.fromkeys(column for name in numeric for column in columns_under(name)))
    label_columns = {n: column_of(n) for n in categorical if fold(n) not in (*fixed, *derived)}
    _require_distinct(request, table)
    weights = unmixing(spillover, table, wanted) if spillover else {}
    measured = dict.fromkeys([*wanted, *(c for w in weights.values() for c in w)])
    if spillover and spillover.errors is not None:  # an error may bring in any of its channels
        measured |= dict.fromkeys(map(table.find, spillover.channels))
    used = [*request.signals, *request.sizes, *request.by, *request.cluster]
    used = [
        column
        for name in used
        for each in sources(name, derived, fixed)
        for column in table.matches(each)
    ]
    design = select_design_columns(table, used) if request.paired else []
    columns = table.read(measured, label_columns.values(), design)

    values, numbers, warnings = _unmixed(columns.numbers, weights), {}, []
    for name in dict.fromkeys(numeric):
        numbers[name], undefined = _number(name, request, table, values, fixed)
        warnings += [Remark("derived-undefined", name=name, count=undefined)] if undefined else []

    def labels_of(name: str) -> Labels:
        if name in label_columns:
            return columns.labels[label_columns[name]]
        if fold(name) in derived:
            return as_labels(numbers[name])
        return Labels(np.zeros(len(columns.rows), np.int8), [fixed[fold(name)]])

    labels = {name: labels_of(name) for name in categorical}
    for name in request.cluster:  # cells without a track are not one track called NA
        cluster_values = [None if value == "NA" else value for value in labels[name].values]
        labels[name] = Labels(labels[name].codes, cluster_values)
    gates = [g if g.column in ranged else g.on_labels(labels[g.column]) for g in gates]
    signals, analysed_values = {}, {}
    carriers = {}
    for name in request.signals:
        carrier_columns = _carriers(name, numbers[name], columns_under(name), values, table)
        carriers[name] = list(dict.fromkeys(carrier_columns))
        for column in carriers[name]:
            signals[column] = analysed_values[column] = columns.numbers[column]
            if fold(name) in derived:  # its formula may undo a logarithm
                analysed_values[column] = numbers[name]
    if request.paired or table.from_cytometer:
        warnings += require_linear(table, analysed_values, request.accept)
    user_maxima = _assign_maxima(request, carriers)
    detectors = Detectors.of(table, signals, user_maxima, request.saturated, request.accept)
    request = replace(request, gates=gates)
    return Measurements(
        table,
        request,
        columns,
        numbers,
        labels,
        weights,
        detectors,
        warnings,
        spillover,
        fixed,
        carriers,
    )


def _assign_maxima(request: Request, carriers: Mapping[str, Sequence[str]]) -> dict[str, float]:
    """Return `detector_max` by column. It applies to the raw column that carries each signal."""
    names = request.signals
    maxima = expand_detector_max(request.detector_max, len(request.reporters), len(names))
    pairs = zip(names, maxima, strict=True)
    return {carriers[name][0]: maximum for name, maximum in pairs if maximum < math.inf}


def _require_distinct(request: Request, table: Table) -> None:
    seen = [fold(n) if fold(n) in request.derived else table.find(n) for n in request.signals]
    if request.paired and len(set(seen)) < len(seen):
        twice = max(seen, key=seen.count)
        raise DataError(
            f"Two reporters are the column {twice!r} of {table.source}. Name different columns."
        )


def _unmixed(raw: Mapping[str, Floats], weights: Unmixing) -> dict[str, Floats]:
    return dict(raw) | {
        column: np.asarray(sum(weight * raw[source] for source, weight in shares.items()))
        for column, shares in weights.items()
    }


def _number(
    name: str,
    request: Request,
    table: Table,
    values: Mapping[str, Floats],
    fixed: Mapping[str, Label | None],
) -> tuple[Floats, int]:
    """A column, and in how many rows its formula is undefined."""
    if (formula := request.derived.get(fold(name))) is None:
        return values[table.find(name)], 0
    own = {each: values[table.find(each)] for each in sources(name, request.derived, fixed)}
    return computed(name, formula, own or values, fixed)


def _carriers(
    name: str, signal: Floats, columns: list[str], values: Mapping[str, Floats], table: Table
) -> Iterator[str]:
    """The columns whose saturation would spoil a reporter. An area or a background's does not."""
    if not columns:
        raise DataError(f"The reporter {name} uses no column of {table.source}.")
    yield main_source(signal, {c: values[c] for c in columns}) if columns[1:] else columns[0]
    yield from (c for c in columns if c in table.limits and not SCATTER.match(c))
