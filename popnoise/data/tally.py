"""Gathers the groups of many tables, with their remarks and their failures."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from popnoise.bias import require_accepted
from popnoise.data.blank import columns_under, on_signal, particle_gates, read_blank
from popnoise.data.compensation_checks import is_matrix_change_material, rescale_to_voltages
from popnoise.data.dataset import Dataset, Failure, Group, describe_case_variants, name_refusals
from popnoise.data.detectors import require_same_voltages
from popnoise.data.files import open_table, open_tables
from popnoise.data.gates import Gate, matching
from popnoise.data.measuring import Measurements, Request, read_cells
from popnoise.data.selection import check_gate_positions, split
from popnoise.data.sources import SampleFile, full_path
from popnoise.data.spillover import Unmixing, uncovered
from popnoise.data.table import Spillover, Table, fold, is_compensated
from popnoise.data.values import Label, natural_order
from popnoise.errors import DataError, OptionError, near_matches
from popnoise.remarks import Remark
from popnoise.results import Source
from popnoise.spelling import option

type Constants = dict[str, Label | None]

MOST_GROUPS_IN_ALL = 100_000


def _known(constants: Constants) -> dict[str, Label]:
    return {name: value for name, value in constants.items() if value is not None}


def shared_labels(samples: Sequence[Constants]) -> dict[str, Label | None]:
    """Those that all samples have. Their blank's and controls' derived columns may use them."""
    return {n: x for n, x in samples[0].items() if all(each.get(n) == x for each in samples)}


def _key(source: Source) -> object:
    return full_path(source) if isinstance(source, str | os.PathLike) else id(source)


class Sharer(NamedTuple):
    places: range
    """Of its groups."""
    weights: Unmixing
    spillover: Spillover | None
    labels: Constants


@dataclass
class Tally:
    """What has been read so far."""

    compensate: bool
    spillover: Spillover | None
    read: int = 0
    groups: list[Group] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    failures: list[Failure] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)
    warnings: list[Remark] = field(default_factory=list)
    remarks: list[tuple[str, list[Remark]]] = field(default_factory=list)
    uncompensated_sources: list[str] = field(default_factory=list)
    is_any_compensated: bool = False
    is_compensation_material: bool = False
    is_voltage_change_material: bool = False
    """Whether one matrix, given for all tables, is materially wrong at some table's voltages."""
    first_voltages: Mapping[str, float] = field(default_factory=dict)
    control_alternatives: list[tuple[Remark, Spillover]] = field(default_factory=list)
    """Each warning on the controls, with the other matrix that they support."""
    voltages: dict[str, set[int]] = field(default_factory=dict)
    controls: list[Table] = field(default_factory=list)
    """The controls, or the table of a matrix that was saved with their voltages."""
    blank_tables: dict[object, Table] = field(default_factory=dict)
    sharing: dict[object, list[Sharer]] = field(default_factory=dict)
    """The tables that each blank serves."""
    decimal: str | None = None
    least_columns: int = 2
    """Of numbers, in a table that is a sample."""
    gates: dict[str, Gate] = field(default_factory=dict)
    gated_values: dict[str, set[Label | None]] = field(default_factory=dict)
    used: list[object] = field(default_factory=list)

    def tables(
        self, samples: Iterable[SampleFile]
    ) -> Iterator[tuple[SampleFile, Table, Constants]]:
        for sample in samples:
            try:
                if sample.problem:
                    raise DataError(sample.problem)
                tables = open_tables(
                    sample.source, self.decimal, name=str(sample.labels.get("file", ""))
                )
            except DataError as error:
                self.fail(sample.labels, str(error))
                continue
            # A sheet of remarks is no sample, as long as another sheet is.
            usable = {
                name: table
                for name, table in tables.items()
                if len(table.numeric) >= self.least_columns
            } or tables
            self.warnings += [
                Remark("table-not-read", table=table.source)
                for name, table in tables.items()
                if name not in usable
            ]
            for name, table in usable.items():
                yield sample, table, sample.labels | ({"table": name} if len(usable) > 1 else {})

    def fail(self, constants: Constants, message: str) -> None:
        self.failures.append(Failure(_known(constants), message))

    def add(
        self, table: Table, request: Request, constants: Constants, blank: Source | None = None
    ) -> None:
        spillover = (self.spillover or table.spillover()) if self.compensate else None
        with name_refusals(_known(constants)):
            cells = read_cells(table, request, spillover, constants)
        signal_gates = [gate for gate in cells.request.gates if on_signal(gate, table, request)]
        if request.paired:
            gated_columns = [gate.column for gate in signal_gates]
            cells = replace(cells, request=replace(cells.request, reporter_gates=gated_columns))
        reporters = list(cells.detectors.signals)
        left = uncovered(spillover, table, reporters) if spillover else []
        if self.spillover and left == reporters:
            raise DataError(
                f"{table.source} has none of the channels of {self.spillover.origin} as a "
                f"reporter: {', '.join(self.spillover.channels)}. Name them as the file does."
            )
        weights = {c: cells.unmixing[c] for c in reporters if c in cells.unmixing}
        channels = [*reporters, *(source for shares in weights.values() for source in shares)]
        gates = particle_gates(table, replace(request, known=set(map(fold, constants))))
        gated = columns_under([gate.column for gate in gates], table, request)
        for control in self.controls:
            require_same_voltages(table, control, [*channels, *gated])
        if blank is not None:
            sizes = columns_under(request.sizes, table, request)
            require_same_voltages(table, self.blank_table(blank), [*channels, *gated, *sizes])
        groups, left_out = split(cells, _known(constants))
        by_machine = any(note.code == "compensated-by-cytometer" for note in table.notes)
        compensated = bool(weights) or by_machine or any(map(is_compensated, reporters))
        raw = bool(table.limits) and not compensated
        self._check_compensation(cells, groups, compensated)
        groups = [replace(g, uncompensated=raw, counted=not table.from_cytometer) for g in groups]
        self.read += len(cells.columns.rows) + cells.columns.summary_rows
        if blank is not None:
            places = range(len(self.groups), len(self.groups) + len(groups))
            self.sharing.setdefault(_key(blank), []).append(
                Sharer(places, weights, spillover, constants)
            )
        self.groups += groups
        if len(self.groups) > MOST_GROUPS_IN_ALL:
            raise OptionError(
                f"There are over {MOST_GROUPS_IN_ALL:,} groups. Analyse them in parts."
            )
        self.left_out.update(left_out)
        for channel in set(channels) & set(table.voltages):
            self.voltages.setdefault(channel, set()).add(round(table.voltages[channel]))
        self.warnings += cells.warnings
        if spillover and left:
            self.warnings.append(
                Remark(
                    "outside-matrix",
                    reporters=left,
                    matrix=spillover.origin,
                    channels=spillover.channels,
                )
            )
        self.remarks.append((table.source, [*table.notes, *self._notes(cells, spillover, left)]))
        numeric = set(table.numeric)
        texts = [c for c in table.columns if c not in numeric and all(table.aliases.get(c, c))]
        if texts and not (request.by or request.gates or request.cluster or constants):
            self.notes.append(Remark("rows-pooled", columns=texts[:4]))
        for gate in cells.request.gates:
            if gate.values or gate.column not in self.gates:
                self.gates[gate.column] = gate
            if gate.column in cells.labels:
                seen = self.gated_values.setdefault(gate.column, set())
                seen.update(cells.labels[gate.column].values)
            if gate in signal_gates:
                code = "gate-on-reporter" if request.paired else "gate-on-output"
                self.warnings.append(Remark(code, gate=str(gate)))

    def _check_compensation(
        self, cells: Measurements, groups: Sequence[Group], compensated: bool
    ) -> None:
        """Refuse doubtful controls, and record what `dataset` needs to compare the tables."""
        self.is_any_compensated |= compensated
        if not compensated:
            self.uncompensated_sources.append(cells.table.source)
        if cells.spillover is None or not cells.unmixing:
            return
        if not self.is_compensation_material:
            self.is_compensation_material = is_matrix_change_material(cells, groups, None)
        for warning, alternative in self.control_alternatives:
            if is_matrix_change_material(cells, groups, alternative):
                require_accepted(warning, cells.request.accept)
        self.first_voltages = self.first_voltages or cells.table.voltages
        if self.spillover and cells.table.voltages != self.first_voltages:
            rescaled = rescale_to_voltages(self.spillover, cells.table, self.first_voltages)
            self.is_voltage_change_material |= is_matrix_change_material(cells, groups, rescaled)

    def _notes(
        self, cells: Measurements, spillover: Spillover | None, left: Sequence[str]
    ) -> Iterator[Remark]:
        table = cells.table
        if spillover and cells.unmixing:
            yield Remark("compensated", matrix=spillover.origin)
            if spillover.errors is not None:
                yield Remark("spillover-estimated")
        elif spillover and not left:
            yield Remark("compensation-needless", matrix=spillover.origin)
        elif table.limits and not self.compensate and cells.request.paired:
            yield Remark("compensation-off")
        elif table.limits and not spillover:
            yield Remark("no-matrix")
        for column in (*cells.columns.numbers, *cells.columns.labels):
            if column in table.units:
                yield table.units[column]

    def check_gates(self) -> None:
        """Refuse a value that no row has, since it is probably misspelt."""
        for gate in self.gates.values():
            for value in gate.values:
                seen = self.gated_values[gate.column] - {None}
                if not matching(value, seen):
                    known = sorted(map(str, seen), key=lambda text: natural_order([text]))
                    offer = near_matches(value, known) if known else "The column is empty."
                    raise OptionError(f"No row has {gate.column}={value}. {offer}")
        if not self.groups:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.left_out.items())
            raise DataError(f"None of the {self.read:,} rows is in a group: {reasons}.")

    def blank_table(self, source: Source) -> Table:
        if _key(source) not in self.blank_tables:
            self.blank_tables[_key(source)] = open_table(source, None, self.decimal)
            self.used.append(source)
        return self.blank_tables[_key(source)]

    def read_blanks(self, request: Request, own: Callable[[object], Constants]) -> None:
        """Give each group its blank. `own` finds a blank's labels in the sample sheet."""
        request = replace(request, gates=list(self.gates.values()))
        for key, (first, *rest) in self.sharing.items():
            if any(other.weights != first.weights for other in rest):
                raise DataError(
                    "The samples have different spillover matrices, so one blank cannot match "
                    f"them all. Give one matrix with {option('--spillover')}, or analyse them "
                    "separately."
                )
            shared = shared_labels([sharer.labels for sharer in (first, *rest)])
            table = self.blank_tables[key]
            blank, notes, warnings = read_blank(table, request, first.spillover, shared | own(key))
            if len(self.sharing) > 1:
                notes, warnings = (
                    [r.about(table.source) for r in each] for each in (notes, warnings)
                )
            self.warnings += warnings
            self.notes += notes
            for place in (place for sharer in (first, *rest) for place in sharer.places):
                self.groups[place] = replace(self.groups[place], blank=blank)

    def dataset(self, request: Request, sources: Sequence[str]) -> Dataset:
        counts = Counter(note for _, notes in self.remarks for note in notes)
        remarks = [
            note if counts[note] == len(self.remarks) else note.about(source)
            for source, notes in self.remarks
            for note in notes
        ]
        if self.is_any_compensated and self.uncompensated_sources:
            uneven = Remark("compensated-unevenly", sources=self.uncompensated_sources)
            if self.is_compensation_material:
                require_accepted(uneven, request.accept)
            self.warnings.append(uneven)
        if varied := sorted(channel for channel, volts in self.voltages.items() if len(volts) > 1):
            fixed = self.spillover and self.spillover.errors is None
            matrix = Remark("one-matrix-many-voltages") if fixed else ""
            self.warnings.append(Remark("voltages-vary", channels=varied, matrix=matrix))
            if self.is_voltage_change_material:
                require_accepted(self.warnings[-1], request.accept)
        for name in request.by:
            if lost := self.left_out[f"no value for {name}"]:
                self.warnings.append(Remark("rows-unlabelled", column=name, count=lost))
            variants = describe_case_variants(name, [group.labels for group in self.groups])
            if variants:
                self.warnings.append(variants)
        order = [*request.by, "file"]
        groups = sorted(
            check_gate_positions(self.groups, request.accept),
            key=lambda g: natural_order(map(g.labels.get, order)),
        )
        return Dataset(
            request.reporters,
            tuple(groups),
            self.read,
            dict(self.left_out),
            tuple(dict.fromkeys([*remarks, *self.notes])),
            tuple(dict.fromkeys(self.warnings)),
            tuple(sources),
            tuple(self.failures),
            tuple(map(str, self.gates.values())),
            tuple(
                dict.fromkeys(full_path(p) for p in self.used if isinstance(p, str | os.PathLike))
            ),
            self.spillover if self.spillover and self.spillover.errors is not None else None,
        )
