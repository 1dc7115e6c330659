"""Which groups are which condition, and which of them are replicates."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from popnoise.bias import require_accepted
from popnoise.data.dataset import describe_case_variants
from popnoise.data.gates import matching
from popnoise.data.option_text import format_option
from popnoise.data.table import fold
from popnoise.data.values import Label, natural_order
from popnoise.errors import DataError, OptionError, near_matches
from popnoise.experiment.analysis import Analysis
from popnoise.experiment.groups import GroupResult, Outcome, failed
from popnoise.experiment.replicate_detection import (
    SOURCE_KEYS,
    compute_label_p_value,
    find_replicate_label,
    get_condition_keys,
    is_label_effect_clear,
)
from popnoise.remarks import Remark
from popnoise.spelling import option

type Replicates = dict[str, list[GroupResult]]
"""The groups of each replicate. There are several when it was measured in several files."""


@dataclass(frozen=True, eq=False)
class Condition:
    """The groups that share their `by` values."""

    labels: dict[str, Label]
    replicates: Replicates

    @property
    def name(self) -> str:
        return "/".join(map(str, self.labels.values()))

    @property
    def groups(self) -> list[GroupResult]:
        return [group for groups in self.replicates.values() for group in groups]

    @property
    def cells(self) -> int:
        return sum(group.used for group in self.groups)

    def values(self, field: str) -> list[float]:
        """Each replicate's estimate of a component."""
        return [
            fmean([getattr(group.noise, field).value for group in groups])
            for groups in self.replicates.values()
        ]


@dataclass(frozen=True)
class Design:
    """The conditions, with the reference first."""

    by: tuple[str, ...]
    replicate: str | None
    conditions: tuple[Condition, ...]
    notes: tuple[Remark, ...]
    warnings: tuple[Remark, ...]


def as_number(label: Label | None) -> float | None:
    """A label's number, if it is one. A column that also holds words keeps its numbers as text."""
    if isinstance(label, str) and not re.fullmatch(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}", label):
        label = label.replace(",", ".")  # a decimal comma, as it cannot separate thousands
    try:
        value = math.nan if label is None or isinstance(label, bool) else float(label)
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def fully_labelled(analysis: Analysis) -> Analysis:
    """The analysis, with any group whose condition or replicate is unknown counted as failed."""
    by, replicate = _roles(analysis)
    accept = analysis.settings.reading.accept
    notes, warnings = list(analysis.notes), list(analysis.warnings)
    if replicate is None:
        replicate = find_replicate_label(analysis.groups, by, accept)
        if replicate is not None:
            notes.append(Remark("replicates-detected", column=replicate))
    outcomes = [*analysis.groups, *analysis.failures]
    for key in filter(None, (*by, replicate)):
        remark = describe_case_variants(key, [outcome.labels for outcome in outcomes])
        if remark and key not in SOURCE_KEYS:
            warnings.append(require_accepted(remark, accept))
    analysis = replace(analysis, notes=tuple(notes), warnings=tuple(dict.fromkeys(warnings)))
    groups, failures = [], list(analysis.failures)
    for group in analysis.groups:
        if absent := [key for key in (*by, replicate) if key and key not in group.labels]:
            why = f"It has no {absent[0]}. Fill that in, in the sample sheet."
            failures.append(failed(group, group.name, why))
        else:
            groups.append(group)
    reading = replace(analysis.settings.reading, by=by, replicate=replicate)
    settings = replace(analysis.settings, reading=reading)
    return replace(analysis, groups=tuple(groups), failures=tuple(failures), settings=settings)


def design_of(analysis: Analysis, reference: Label | None) -> Design:
    """Sort a `fully_labelled` analysis's groups into conditions and replicates."""
    by, replicate = _roles(analysis)
    members: dict[tuple[str, ...], list[GroupResult]] = defaultdict(list)
    for group in sorted(analysis.groups, key=lambda g: natural_order(map(g.labels.get, by))):
        members[group.values(by)].append(group)
    notes = []
    units = [replicate] if replicate else []
    if not replicate and any(groups[1:] for groups in members.values()):
        units = [key for key in ("file", "table") if any(key in g.labels for g in analysis.groups)]
        replicate = units[-1]
        notes.append(Remark("units-are-replicates", unit=replicate))
    conditions = []
    for groups in members.values():
        replicates: Replicates = defaultdict(list)
        for group in groups:
            replicates["/".join(group.values(units))].append(group)
        conditions.append(Condition({key: groups[0].labels[key] for key in by}, dict(replicates)))
    if any(len(each.groups) > len(each.replicates) for each in conditions):
        notes.append(Remark("files-averaged"))
    first = _reference(conditions, reference, analysis.failures, by)
    conditions.sort(key=lambda each: each is not first)
    mixtures = list(_mixtures(conditions, units))
    for mixture in mixtures:
        p_value = compute_label_p_value(analysis.groups, by, mixture.values["label"])
        if is_label_effect_clear(p_value, len(mixtures)):
            require_accepted(mixture, analysis.settings.reading.accept)
    warnings = tuple(mixtures)
    return Design(by, replicate, tuple(conditions), tuple(notes), warnings)


def _roles(analysis: Analysis) -> tuple[tuple[str, ...], str | None]:
    """The labels of conditions and of replicates: as asked, or else as the sample sheet has it."""
    keys = {fold(key): key for group in analysis.groups for key in group.labels}
    reading = analysis.settings.reading
    by = get_condition_keys([group.labels for group in analysis.groups], reading)
    replicate = reading.replicate if isinstance(reading.replicate, str) else None
    if not by:
        raise OptionError(
            "Nothing says which condition each cell is in. Name the column with "
            f"{option('--by')}, or give a sample sheet with a column called 'condition'."
        )
    if replicate in by:
        raise OptionError(f"{replicate!r} cannot name both the conditions and the replicates.")
    if not replicate and keys.get("replicate") not in by:
        replicate = keys.get("replicate")
    return tuple(by), replicate


def _reference(
    conditions: Sequence[Condition],
    wanted: Label | None,
    failures: Sequence[Outcome],
    by: Sequence[str],
) -> Condition:
    names = [condition.name for condition in conditions]
    if len(conditions) < 2:
        cause = (
            f" {failures[0]}" if failures else f" Check {option('--by')} and {option('--keep')}."
        )
        raise DataError(
            f"A comparison needs two conditions, and the usable ones are {names}.{cause}"
        )
    if wanted is None:  # NA may be R's missing value, so it is the reference only on request
        return min(conditions, key=lambda condition: "NA" in condition.labels.values())
    if found := matching(str(wanted), names):
        return conditions[names.index(str(found[0]))]
    for failure in failures:
        if matching(str(wanted), ["/".join(failure.values(by))]):
            raise DataError(f"The reference could not be used. {failure}")
    raise OptionError(f"No condition is called {wanted!r}. {near_matches(str(wanted), names)}")


def _mixtures(conditions: Sequence[Condition], units: Sequence[str]) -> Iterator[Remark]:
    """Warn of a label, such as a second factor, that varies among groups treated as alike."""
    mixed: dict[str, list[str]] = defaultdict(list)
    for condition in conditions:
        # Labels such as the date may differ between named replicates, but not within one.
        named = units and units[0] not in ("file", "table")
        sets = list(condition.replicates.values()) if named else [condition.groups]
        for key in dict.fromkeys(key for group in condition.groups for key in group.labels):
            varies = any(len({group.values([key]) for group in groups}) > 1 for groups in sets)
            if varies and key not in ("file", "table"):
                mixed[key].append(condition.name)
    for key, names in mixed.items():
        by, replicate = format_option("--by", key), format_option("--replicate", key)
        yield Remark("groups-combined", label=key, conditions=names, by=by, replicate=replicate)
