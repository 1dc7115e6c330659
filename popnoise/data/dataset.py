"""What reading gives: groups of cells, with every row accounted for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from popnoise.data.density import DensityGate
from popnoise.data.design_columns import DesignColumns
from popnoise.data.table import Spillover, fold
from popnoise.data.values import Integers, Label
from popnoise.detector_limits import DetectorLimits
from popnoise.errors import BiasError
from popnoise.remarks import Remark
from popnoise.results import Floats


@dataclass(frozen=True, eq=False)
class Blank:
    """An unlabelled control. The fields are as in a `Group`, for its complete rows."""

    name: str
    signals: tuple[Floats, ...]
    sizes: dict[str, Floats]
    """Empty unless it has all of the cells' covariates."""
    third: Floats | None
    cluster: Integers | None
    """None unless it has the columns that name clusters."""
    gate: DensityGate | None
    design_columns: DesignColumns | None = None
    table_indices: Integers = field(default_factory=lambda: np.arange(0))


@dataclass(frozen=True)
class Group:
    """The cells of one condition. `read == len(first) + sum(left_out.values())`."""

    labels: dict[str, Label]
    """What sets the group apart: its file, its row of the sample sheet, and its `by` values."""
    signals: tuple[Floats, ...]
    """Each reporter, compensated, and NaN where missing."""
    sizes: dict[str, Floats]
    cluster: Integers | None
    """A code that the cells of one cluster share."""
    rows: Integers
    """The row numbers that a user sees in the file, or FCS event numbers, counted from 1."""
    read: int
    """The group's rows before any gate."""
    left_out: dict[str, int] = field(default_factory=dict)
    """Rows by the first reason that removed them."""
    notes: tuple[Remark, ...] = ()
    warnings: tuple[Remark, ...] = ()
    extras: dict[str, Floats] = field(default_factory=dict)
    """Any further columns of numbers that were asked for."""
    third: Floats | None = None
    gate: DensityGate | None = None
    drifts: Floats | None = None
    """As in `Cells`."""
    blank: Blank | None = None
    uncompensated: bool = False
    """Whether these are a cytometer's channels, with no spillover taken out."""
    counted: bool = True
    """False if whole numbers among them are a detector's steps, and cannot be counts."""
    design_columns: DesignColumns | None = None
    """The table's columns that no option names, but that may label its cells."""
    table_indices: Integers = field(default_factory=lambda: np.arange(0))
    """The index of each cell in those columns."""
    limits: DetectorLimits = field(default_factory=DetectorLimits)
    """On the scale of `signals`."""

    @property
    def size(self) -> Floats | None:
        """The first covariate."""
        return next(iter(self.sizes.values()), None)

    @property
    def first(self) -> Floats:
        return self.signals[0]

    @property
    def second(self) -> Floats:
        return self.signals[1]


@dataclass(frozen=True)
class Failure:
    """A file or worksheet that could not be read, among others that could."""

    labels: dict[str, Label]
    message: str


@dataclass(frozen=True)
class Dataset:
    """An experiment's cells. `read == sum(g.read for g in groups) + sum(left_out.values())`."""

    reporters: tuple[str, ...]
    groups: tuple[Group, ...]
    read: int
    left_out: dict[str, int]
    """Rows that belong to no group, by reason."""
    notes: tuple[Remark, ...]
    warnings: tuple[Remark, ...]
    sources: tuple[str, ...]
    failures: tuple[Failure, ...] = ()
    gates: tuple[str, ...] = ()
    """As they were applied, one for each column."""
    paths: tuple[Path, ...] = ()
    """Every file that was used, which no result may replace."""
    spillover: Spillover | None = None
    """The matrix that was estimated from controls."""

    @cached_property
    def blanks(self) -> list[Blank]:
        return list(dict.fromkeys(group.blank for group in self.groups if group.blank))

    @cached_property
    def blank_indices(self) -> dict[Blank | None, int]:
        return {blank: index for index, blank in enumerate(self.blanks)}

    @property
    def blank(self) -> tuple[Floats, ...] | None:
        """If there is one unlabelled control, its reporters, then any sizes that it has."""
        return (
            (*found[0].signals, *found[0].sizes.values())
            if len(found := self.blanks) == 1
            else None
        )

    @property
    def blank_cluster(self) -> Integers | None:
        """A code for the cluster of each of its cells."""
        return self.blanks[0].cluster if self.blank else None


def group_name(labels: Mapping[str, Label], keys: Sequence[str] = ()) -> str:
    shown = keys if keys and all(key in labels for key in keys) else labels
    return ", ".join(f"{key}={labels[key]}" for key in shown) or "all cells"


def describe_case_variants(key: str, labels: Sequence[Mapping[str, Label]]) -> Remark | None:
    """Return a remark on the first values of `key` in `labels` that differ only as typos do."""
    spellings = defaultdict(set)
    for label in (group_labels.get(key) for group_labels in labels):
        if isinstance(label, str):
            spellings[fold(label).rstrip(".,;")].add(label)
    for variants in spellings.values():
        if len(variants) > 1:
            return Remark("labels-differ-in-case", column=key).about(", ".join(sorted(variants)))
    return None


@contextmanager
def name_refusals(labels: Mapping[str, Label], source: str | None = None) -> Iterator[None]:
    """Prefix any `BiasError`'s message with the group that has `labels`, or else with `source`."""
    try:
        yield
    except BiasError as error:
        subject = group_name(labels) if labels else source
        if subject is None or str(error).startswith(f"In {subject},"):
            raise
        raise BiasError(f"{subject}: {error}", error.remark) from None
