"""What became of each group of cells, and what to call it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from popnoise.data.dataset import Group
from popnoise.data.density import DensityGate
from popnoise.data.values import Integers, Label
from popnoise.moments.closed_form import NoiseEstimate
from popnoise.moments.noise import Noise
from popnoise.remarks import Remark, some_of

UNUSABLE = "in a group that could not be used"


@dataclass(frozen=True, kw_only=True, eq=False)
class Outcome:
    """A group's identity and its rows. Each row read is either used or left out."""

    labels: dict[str, Label]
    """Its file, its row of the sample sheet and its `by` values."""
    name: str
    """Enough of the labels to tell it from the other groups, such as "strain=D22"."""
    read: int = 0
    left_out: dict[str, int] = field(default_factory=dict)

    @property
    def used(self) -> int:
        return self.read - sum(self.left_out.values())

    def values(self, keys: Iterable[str]) -> tuple[str, ...]:
        return label_values(self.labels, keys)


@dataclass(frozen=True, kw_only=True, eq=False)
class GroupResult(Outcome):
    """A group that gave an answer."""

    noise: Noise
    """The answer: the closed form, or the posterior of a fit."""
    closed_form: NoiseEstimate
    gate: DensityGate | None = None
    clusters: Integers | None = None
    """A code for each used cell's cluster, which the groups of one table share."""
    blank_index: int | None = None
    """The same for all groups that share a blank."""


@dataclass(frozen=True, kw_only=True, eq=False)
class FailedGroup(Outcome):
    """A group, or a whole file, that gave none."""

    message: str

    def __str__(self) -> str:
        return f"{self.name}: {self.message}" if self.labels else self.message

    def to_dict(self) -> dict[str, Any]:
        rows = {"rows_read": self.read, "left_out": self.left_out}
        return {"group": self.labels, "message": self.message, **rows}


def failed(group: Group | GroupResult, name: str, message: str) -> FailedGroup:
    """A failure that still accounts for the group's rows."""
    rest = group.read - sum(group.left_out.values())
    if rest < group.read / 2:  # then the gates are the likely cause
        message += "".join(f" Left out, {why}: {n:,}." for why, n in group.left_out.items())
    left_out = group.left_out | ({UNUSABLE: rest} if rest else {})
    return FailedGroup(
        labels=group.labels, name=name, read=group.read, left_out=left_out, message=message
    )


def label_values(labels: Mapping[str, Label], keys: Iterable[str]) -> tuple[str, ...]:
    return tuple(str(labels.get(key, "–")) for key in keys)


def telling_keys(labels: Sequence[Mapping[str, Label]], asked: Sequence[str]) -> tuple[str, ...]:
    """The labels asked for, then as few others as tell the groups apart. File names come last."""

    def distinct(keys: Sequence[str]) -> int:
        return len({label_values(each, keys) for each in labels})

    keys = list(asked)
    present = dict.fromkeys(key for each in labels for key in each)
    for key in sorted(present, key=lambda key: key == "file"):
        if distinct([*keys, key]) > distinct(keys):
            keys.append(key)
    return tuple(keys)


def digest(remarks: Sequence[tuple[str, Sequence[Remark]]]) -> list[str]:
    """Each named group's remarks, with those that differ only in their figures said once."""
    kinds: dict[tuple[str, ...], list[tuple[str, Remark]]] = defaultdict(list)
    for name, own in remarks:
        for remark in own:
            kinds[remark.gist].append((name, remark))
    lines: list[str] = []
    for cases in kinds.values():
        names, texts = zip(*cases, strict=True)
        everywhere = len(set(names)) == len(remarks)
        if len(set(texts)) == 1:
            lines.append(texts[0] if everywhere else texts[0].about(some_of(names)))
        else:
            others = "every other group" if everywhere else some_of(names[1:])
            lines.append(Remark("likewise", remark=texts[0], others=others).about(names[0]))
    return lines
