"""What the figures of a feasible set show, with all the sampling and solving done."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from popnoise.errors import InfeasibleError, OptionError, SolverError, UnboundedError
from popnoise.identify.bounds import linear_end
from popnoise.identify.convex.outline import Outline, outline
from popnoise.identify.convex.space import Space
from popnoise.identify.subjects import entry_label
from popnoise.results import Floats

if TYPE_CHECKING:
    from popnoise.identify.enumeration import Enumerable

MOST_ENTRIES, DEFAULT_ENTRIES = 8, 4  # in one figure
INDEPENDENT = 1e-6  # an entry whose slope is this near the span of others' is fixed by them
COARSE = 0.008  # the resolution of the edges at draws of Σy

type Entry = tuple[str, str]


@dataclass(frozen=True)
class PairView:
    """Uniform draws of some entries of Σθ, and the exact edge of each pair of them."""

    labels: list[str]
    values: list[Floats]
    outlines: dict[tuple[int, int], Outline]  # by the pair's places in `labels`
    others: dict[tuple[int, int], list[Outline]]  # at draws of Σy
    max_variance: float | None  # None if no cap cuts the set
    caption: str


@dataclass(frozen=True)
class SurfaceView:
    """The exact edge of two variances and their covariance."""

    labels: list[str]
    outline: Outline
    max_variance: float | None  # None if no cap made any of the edge
    caption: str


@dataclass(frozen=True)
class SegmentView:
    """Entries of which the first fixes the rest."""

    labels: list[str]
    ends: Floats  # their values at its least and at its greatest
    others: list[Floats]  # the same at draws of Σy
    max_variance: float | None
    caption: str


def independent(space: Space, positions: Sequence[tuple[int, int]]) -> list[int]:
    """Which of these entries are not fixed, by the model or by earlier ones."""
    axes, basis, kept = np.eye(len(space.scales)), np.zeros((0, space.region.dimension)), []
    for index, (i, j) in enumerate(positions):
        objective = space.linear(np.outer(axes[i], axes[j]))
        slope = space.region.chart[1:] @ objective
        rest = slope - basis @ slope @ basis
        if objective[1:].any() and np.linalg.norm(rest) > INDEPENDENT * np.linalg.norm(slope):
            basis = np.vstack([basis, rest / np.linalg.norm(rest)])
            kept.append(index)
    return kept


def region_view(
    feasible: "Enumerable",
    entries: Sequence[Entry],
    others: Sequence["Enumerable"],
    n: int,
    seed: int | None,
    cap: float | None,
) -> PairView | SegmentView:
    """Pairs of entries, or a segment if they have only one dimension between them."""
    if not 1 <= (k := len(entries)) <= MOST_ENTRIES:
        raise OptionError(f"A pair plot needs 1 to {MOST_ENTRIES} entries that vary, not {k}.")
    positions, (space, caps) = feasible.positions(entries), feasible.capped(cap)
    labels, caption = [entry_label(*entry) for entry in entries], feasible.structure.model.caption
    nearby, cap = list(_capped(others, cap)), cap if np.isfinite(caps).any() else None
    if len(free := independent(space, positions)) == 1 < k:
        order = [*free, *(index for index in range(k) if index not in free)]
        labels, positions = [labels[i] for i in order], [positions[i] for i in order]
        ends = [_ends(each, positions) for each in (space, *(other for other, _ in nearby))]
        return SegmentView(labels, ends[0], ends[1:], cap, caption)
    draws = feasible.sample(n, seed=seed, max_variance=cap)
    pairs = {(i, j): [positions[i], positions[j]] for i, j in itertools.combinations(range(k), 2)}
    return PairView(
        labels,
        [draws[:, i, j] for i, j in positions],
        {place: outline(space, pair, caps) for place, pair in pairs.items()},
        {place: list(_outlines(nearby, pair)) for place, pair in pairs.items()},
        cap,
        caption,
    )


def _capped(sets: Sequence["Enumerable"], cap: float | None) -> Iterator[tuple[Space, Floats]]:
    for each in sets:
        with suppress(InfeasibleError, UnboundedError, SolverError):  # the legend counts the rest
            yield each.capped(cap)


def _outlines(
    spaces: Sequence[tuple[Space, Floats]], pair: list[tuple[int, int]]
) -> Iterator[Outline]:
    for space, caps in spaces:
        with suppress(SolverError):
            yield outline(space, pair, caps, COARSE)


def _ends(space: Space, positions: Sequence[tuple[int, int]]) -> Floats:
    axes = np.eye(len(space.scales))
    weights = np.outer(*axes[list(positions[0])])
    witnesses = np.array([linear_end(space, weights, sign).witness for sign in (-1, 1)])
    return witnesses[:, *np.transpose(positions)]
