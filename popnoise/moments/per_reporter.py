"""Each reporter's own noise, where the two need not be equivalent; see docs/theory/reporters.md.

Normalised, a reporter is 1 + aZ + e, with one shared Z. Two reporters fix only the product of their
a's, which leaves a range for each. A third fixes them all.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from popnoise.cells.prepared import Cells
from popnoise.cells.sample import Sample
from popnoise.cells.signal_moments import Numbers, SignalMoments, compute_jacobian
from popnoise.display import Section, number, span
from popnoise.moments.influence import Errors, compute_sampling_errors, on_means
from popnoise.moments.mixture_errors import propagate_mixture_errors
from popnoise.moments.spillover_error import compute_covariance_drifts, normalize_drifts
from popnoise.moments.student import critical_value
from popnoise.remarks import Remark
from popnoise.results import Floats

if TYPE_CHECKING:
    from popnoise.moments.closed_form import NoiseEstimate

SURE = 0.99  # the one-sided confidence at which a negative noise refutes one shared factor


@dataclass(frozen=True)
class Range:
    """The values that two reporters allow; or with a third, an estimate and its interval."""

    lower: float
    upper: float
    value: float | None = None
    limits: tuple[float, float] | None = None
    """Without a third reporter, the range widened by the sampling error of each end."""

    def text(self) -> str:
        ends = span(self.lower, self.upper)
        return ends if self.value is None else f"{number(self.value)} ({ends})"


@dataclass(frozen=True)
class ReporterNoise:
    name: str
    intrinsic: Range
    extrinsic: Range
    total: float
    refutes: bool = False
    """Whether a component is clearly negative, as it cannot be with one shared factor."""


def per_reporter(estimate: "NoiseEstimate") -> tuple[ReporterNoise, ...] | None:
    """None if a reporter has no variance beyond the blank's, or a covariance that divides is 0."""
    cells, level = estimate.data, estimate.level
    moments, relative = _moments(cells)
    if np.diag(moments).min() <= 0 or (len(moments) > 2 and not moments.all()):
        return None
    ends = _ends(moments)
    if cells.signal is None:
        errors = _estimate_errors(cells, moments, relative)
    else:
        errors = propagate_mixture_errors(
            cells, lambda signal: _ends(_normalize_signal(cells, signal)).ravel()
        )
    # The total's interval shows how far skew and a long tail stretch an error, down and up.
    total, plain = estimate.total, critical_value(level) * estimate.standard_error("total")
    down, up = np.array([total.value - total.lower, total.upper - total.value]) / plain
    margins, sure = (errors.margin(at).reshape(ends.shape) for at in (level, 2 * SURE - 1))
    names = (*cells.names, cells.third_name)
    found = []
    for k, ((outer, inner, whole), (by_outer, by_inner, by_whole)) in enumerate(
        zip(ends, margins, strict=True)
    ):
        if len(moments) == 2:
            inside = Range(
                min(inner, 0.0), max(inner, 0.0), None, (min(inner, 0.0), inner + up * by_inner)
            )
            limits = max(outer - down * by_outer, 0.0), whole + up * by_whole
            found.append(
                ReporterNoise(
                    names[k],
                    inside,
                    Range(min(outer, whole), max(outer, whole), None, limits),
                    whole,
                )
            )
            continue
        pair = (inner, by_inner), (outer, by_outer)
        ranges = [
            Range(value - margin, value + max(up, 1) * margin, value) for value, margin in pair
        ]
        refutes = bool((ends[k, :2] + sure[k, :2] < 0).any())
        found.append(ReporterNoise(names[k], ranges[0], ranges[1], whole, refutes))
    return tuple(found)


def _estimate_errors(cells: Cells, moments: Floats, relative: Floats) -> Errors:
    """Return the errors of the flattened `_ends`, from sampling and from the spillover matrix."""
    count = len(moments)
    jacobian = compute_jacobian(lambda vector: _ends(vector.reshape(count, -1)), moments.ravel())
    rows, columns = np.indices(moments.shape).reshape(2, -1)
    is_relative = cells.scaled or cells.by_mean
    third_means = {id(part): part.third.mean() for part in cells.parts if part.third is not None}

    def compute_changes(products: Floats, mean_shifts: Floats) -> Floats:
        if is_relative:
            shifts = mean_shifts / relative[:, None]
            products = products - moments.reshape(-1, 1) * (shifts[rows] + shifts[columns])
        return jacobian @ products

    def influence(part: Sample, block: slice, u: Floats, v: Floats) -> list[Floats]:
        third = [] if part.third is None else [part.third[block] - third_means[id(part)]]
        own = np.array([u, v, *third]) / relative[:, None]
        mean_shifts = np.array([*on_means(cells, part, block, u, v), *third])
        return list(compute_changes(own[rows] * own[columns], mean_shifts))

    mixing, mean_shifts = normalize_drifts(cells)
    changes = compute_covariance_drifts(mixing * relative / relative[:, None], moments)
    drifts = compute_changes(changes.reshape(-1, moments.size).T, mean_shifts.T)
    return compute_sampling_errors(cells, influence) + Errors.from_shifts(drifts)


def _normalize_signal(cells: Cells, signal: SignalMoments) -> Numbers:
    if cells.scaled or cells.by_mean:
        return signal.covariance / np.outer(signal.means, signal.means)
    return signal.covariance


def _moments(cells: Cells) -> tuple[Floats, Floats]:
    """The reporters' covariances less the blank's, each over what it is relative to; and those."""
    if cells.signal is not None:
        return _normalize_signal(cells, cells.signal.moments), cells.reporter_means / cells.units
    own = cells.moments
    matrix, means = (
        np.array([[own.first, own.shared], [own.shared, own.second]]),
        [*cells.sample.means],
    )
    if (third := cells.sample.third) is not None:
        links = np.zeros(3)
        for part, sign in zip(cells.parts, (1, -1), strict=False):
            assert part.third is not None
            centred = part.third - part.third.mean()
            links += sign * np.array([*part.centred(), centred]) @ centred / (part.moments.n - 1)
        matrix, means = (
            np.vstack([np.c_[matrix, links[:2]], links]),
            [*means, cells.sample.mean(third)],
        )
    relative = np.array(means) if cells.scaled else np.ones(len(means))
    return matrix / np.outer(relative, relative), relative


def _ends(moments: Numbers) -> Numbers:
    """For each reporter: extrinsic, intrinsic and total noise. With two, the least extrinsic."""
    totals = np.diag(moments)
    if len(moments) == 2:
        outer = moments[0, 1] ** 2 / totals[::-1]
    else:
        opposite = moments[[1, 0, 0], [2, 2, 1]]
        outer = opposite.prod() / opposite**2
    return np.array([outer, totals - outer, totals]).T


def factor_warnings(found: Sequence[ReporterNoise] | None) -> Iterator[Remark]:
    """On a third reporter."""
    if found is None:
        yield Remark("third-unusable")
    elif refuting := [each for each in found if each.refutes]:
        yield Remark("one-factor-fails", names=[each.name for each in refuting])
    elif negative := [
        e.name for e in found if min(e.intrinsic.value or 0, e.extrinsic.value or 0) < 0
    ]:
        yield Remark("one-factor-strained", names=negative)


def reporter_table(
    found: Sequence[tuple[str, ReporterNoise]], measure: str, level: float
) -> Section:
    """Each entry has the label of its row."""
    rows = [[label, e.intrinsic.text(), e.extrinsic.text(), number(e.total)] for label, e in found]
    header = ["", f"intrinsic {measure}", f"extrinsic {measure}", "total"]
    if found[0][1].intrinsic.value is None:
        return Section(
            "Each reporter's own noise: what the data allow",
            header,
            rows,
            [Remark("reporter-ranges")],
        )
    title = f"Each reporter's own noise, from three reporters, with {level * 100:g}% intervals"
    return Section(title, header, rows)
