"""Users' arrays, matched cell by cell, less the rows that lack a value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from popnoise.cells.arrays import (
    RowNames,
    Unusable,
    cluster_codes,
    measurements,
    refuse,
    with_stand_ins,
)
from popnoise.cells.pairing import paired, require_same_order
from popnoise.cells.sample import Sample
from popnoise.cells.validation import require_enough, require_variation
from popnoise.detector_limits import DetectorLimits
from popnoise.errors import DataError, OptionError
from popnoise.labelled import Labelled, labelled
from popnoise.options import NAMES, Context
from popnoise.remarks import Remark
from popnoise.results import Mask

MOST_COVARIATES = 20


@dataclass(frozen=True)
class Gathered:
    """Cells and their blank before any correction. The fields are as in `Cells`."""

    sample: Sample
    blank: Sample | None
    used: Mask
    labels: RowNames | None
    left_out: dict[str, int]
    names: tuple[str, str]
    single: bool
    covariates: tuple[str, ...]
    third_name: str
    notes: tuple[Remark, ...] = ()
    warnings: tuple[Remark, ...] = ()
    limits: DetectorLimits = field(default_factory=DetectorLimits)
    dark: Sample | None = None

    def exclude_cells(self, excluded: Mask, reason: str) -> Self:
        """Return a copy without the `excluded` cells of `sample`, counted under `reason`."""
        count = int(np.count_nonzero(excluded))
        if not count:
            return self
        if self.used.ndim == 1:
            used = self.used.copy()
            used[self.used] = ~excluded
            sample = self.sample.take(~excluded)
        else:
            used = self.used & ~excluded
            first = np.where(used, self.sample.first, np.nan)
            second = np.where(used, self.sample.second, np.nan)
            sample = replace(self.sample, first=first, second=second, present=used)
        left_out = self.left_out | {reason: count}
        require_enough(sample, self.names, left_out)
        return replace(self, sample=sample, used=used, left_out=left_out)

    def with_third_second(self) -> Self:
        """The first and the third reporter, as a pair."""

        def swapped(part: Any) -> Any:
            return part and replace(part, second=part.third, third=None)

        names = self.names[0], self.third_name
        return replace(
            self,
            sample=swapped(self.sample),
            blank=swapped(self.blank),
            dark=swapped(self.dark),
            names=names,
            limits=DetectorLimits(),
        )


def gathered(
    first: Any, second: Any, context: Context, positive: bool, unusable: Unusable
) -> Gathered:
    single, given = second is None, [str(name) for name in context.names]
    if single:
        second, given = first, ["reporter" if given[0] == NAMES[0] else given[0]] * 2
    names, sizes = (given[0], given[1]), _covariates(context.size, first)
    arrays = paired(
        dict(zip(_roles(names), (first, second), strict=True))
        | _keyed(sizes)
        | {"third": context.third, "cluster": context.cluster, "rows": context.rows}
    )
    labels = _row_labels(arrays, first)
    sample, used, left_out = usable(arrays, names, labels, positive, unusable)
    require_variation(sample, names)
    blank = None
    if (background := context.background) is not None:
        if single:
            background = _doubled(background)
        require_same_order((first, second), list(background)[:2])
        lead = next(iter(arrays.values()))
        blank = _blank(background, context, names, list(sizes), used.shape[:-1], lead, unusable)
    third = given[2] if given[2:] else getattr(context.third, "name", None) or "third reporter"
    return Gathered(sample, blank, used, labels, left_out, names, single, tuple(sizes), str(third))


def _doubled(background: Any) -> tuple[Any, ...]:
    """One reporter's blank comes as its values, or as (values, size)."""
    if isinstance(background, tuple | list) and 0 < len(background) < 3 and np.ndim(background[0]):
        return background[0], *background
    return background, background


def _covariates(size: Any, first: Any) -> dict[str, Any]:
    """Each covariate by name, from one array, a table or mapping of them, or rows or columns."""
    if size is None:
        return {}
    if isinstance(size, Mapping) or (hasattr(size, "columns") and _is_flat(first)):
        found = {str(name): values for name, values in size.items()}
    elif _is_flat(first) and not _is_flat(size) and np.ndim(size) == 2:
        rows = size if len(size) != len(first) else np.transpose(size)
        found = {f"size {k}": row for k, row in enumerate(rows, 1)}
    else:
        name = getattr(size, "name", None)
        found = {name if isinstance(name, str) else "size": size}
    if not 0 < len(found) <= MOST_COVARIATES:
        raise OptionError(f"size takes 1 to {MOST_COVARIATES} covariates, not {len(found):,}.")
    return found


def _is_flat(values: Any) -> bool:
    """Judged without building an array, since a list may be ragged."""
    if isinstance(values, list | tuple):
        return not values or not np.ndim(values[0])
    return np.ndim(values) <= 1 or np.shape(values)[1:] == (1,)


def _keyed(sizes: Mapping[str, Any]) -> dict[str, Any]:
    """Under the names that messages give them."""
    return {f"size ({n})" if len(sizes) > 1 else "size": values for n, values in sizes.items()}


def _roles(names: Sequence[str]) -> Sequence[str]:
    """What messages on pairing call the reporters. No two arrays may share a name."""
    clash = {*names} & {"third", "cluster", "rows"} or any(n.startswith("size") for n in names)
    return NAMES if clash or names[0] == names[1] else names


def _row_labels(arrays: Mapping[str, Labelled], first: Any) -> RowNames | None:
    """The rows as given, or the index of reporters whose positions changed in matching."""
    if "rows" in arrays:
        return np.asarray(arrays["rows"].values)
    lead = next(iter(arrays.values()))
    if (index := lead.axis(-1)) is None or index.equals(labelled(first, "").axis(-1)):
        return None
    return np.asarray(index.map(str) if index.nlevels > 1 else index)


def usable(
    arrays: Mapping[str, Labelled],
    names: Sequence[str],
    labels: RowNames | None = None,
    positive: bool = False,
    unusable: Unusable | None = None,
) -> tuple[Sample, Mask, dict[str, int]]:
    """The complete rows, a mask of them, and a count of the others by their first fault."""
    c, y = (
        measurements(a.values, n, labels, True)
        for a, n in zip(arrays.values(), names, strict=False)
    )
    further = {
        name: measurements(array.values, name, labels, True)
        for name, array in list(arrays.items())[2:]
        if name not in ("cluster", "rows")
    }
    codes = cluster_codes(arrays["cluster"].values) if "cluster" in arrays else None
    for name, values in ((names[1], y), *further.items(), ("cluster", codes)):
        allowed = [c.shape] if values is y else [c.shape, c.shape[-1:]]
        if values is not None and values.shape not in allowed:
            expected, found = ("×".join(map(str, a.shape)) for a in (c, values))
            raise DataError(
                f"Unequal lengths: {names[0]} has {expected} values and {name} has {found}. "
                "Each needs one value per cell."
            )

    if unusable:
        c, y = (with_stand_ins(values, unusable) for values in (c, y))
        further = {name: with_stand_ins(values, unusable) for name, values in further.items()}
    for name, values in ((names[0], c), (names[1], y), *further.items()) if c.ndim > 1 else ():
        message = "{name} is infinite in some cells. Remove them or mark them as missing."
        refuse(np.isinf(values).any(axis=-1), message, name=name)
    third = further.pop("third", None)
    sizes = (
        np.array([np.broadcast_to(each, c.shape) for each in further.values()]) if further else None
    )
    faults = {"missing reporter": np.isnan(c) | np.isnan(y)}
    if third is not None:
        faults["missing third reporter"] = np.isnan(third)
    if sizes is not None:
        faults["missing size"] = np.isnan(sizes).any(axis=0)
    if codes is not None:
        faults["missing cluster"] = codes < 0
    if positive:
        faults["not positive, so no log2"] = (c <= 0) | (y <= 0)
    used, left_out = np.ones(c.shape, bool), {}
    for reason, faulty in faults.items():
        if count := int(np.count_nonzero(lost := faulty & used)):
            left_out[reason] = count - sum(int(lost[index].sum()) for index in unusable or ())
            used &= ~faulty

    sample = Sample(c, y, None, sizes, codes, third)
    if left_out and c.ndim == 1:
        sample = sample.take(used)
    elif left_out:
        codes = None if codes is None else np.maximum(codes, 0)
        sample = Sample(np.where(used, c, np.nan), np.where(used, y, np.nan), used, sizes, codes)
    require_enough(sample, names, left_out)
    return sample, used, left_out


def _blank(
    background: Any,
    context: Context,
    names: Sequence[str],
    covariates: Sequence[str],
    leading: tuple[int, ...],
    like: Labelled,
    unusable: Unusable,
) -> Sample:
    first, second, *size = background
    names = [f"the blank's {name}" for name in _roles(names)]
    sizes = _covariates(size[0] if size and covariates else None, first)
    if sizes and len(sizes) != len(covariates):
        raise DataError(
            f"The blank has {len(sizes)} size covariates, and the cells {len(covariates)}."
        )
    if set(sizes) == set(covariates):
        sizes = {name: sizes[name] for name in covariates}
    elif len(sizes) > 1 and not any(n.startswith("size ") for n in (covariates[0], *sizes)):
        raise DataError(f"The blank's covariates are {list(sizes)}, and the cells' {covariates}.")
    third = None if context.third is None else context.background_third
    arrays = {names[0]: first, names[1]: second} | _keyed(sizes)
    arrays |= {"third": third, "cluster": context.background_cluster}
    blank, _, lost = usable(paired(arrays, like), names, unusable=unusable)
    if unlabelled := lost.get("missing cluster"):
        raise DataError(
            f"{unlabelled:,} of the blank's cells have no cluster. Label or remove them."
        )
    if blank.first.shape[:-1] != leading:
        raise DataError(
            f"The blank has leading axes {blank.first.shape[:-1]} and the cells {leading}. "
            "Give one blank for each data set."
        )
    return blank
