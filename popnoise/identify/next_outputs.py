"""Which further output, measured in the same cells, would tell most."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from popnoise.display import Section, number
from popnoise.errors import ModelError, SolverError
from popnoise.identify.bounds import Bounds
from popnoise.identify.fuv import ROUGH_GAP, ask
from popnoise.identify.infinities import spelt_out
from popnoise.identify.naming import Axis
from popnoise.identify.structure import Structure
from popnoise.identify.subjects import Quantity, Query, describe
from popnoise.progress import progress_bars
from popnoise.remarks import Remark
from popnoise.results import Floats, Result

if TYPE_CHECKING:
    from popnoise.identify.feasible import FeasibleSet

TRUTHS, MOST_CANDIDATES = 15, 100
NO_WIDTH = 1e-6  # a range this narrow, beside its ends, is a single value


@dataclass(frozen=True)
class Candidate:
    output: str
    identifiable: tuple[str, ...]
    """The parameters that single cells would then fix, and now do not."""
    typical_width: float
    """Of the range that would remain. It depends on the true Σθ, so this is a median."""
    greatest_width: float


@dataclass(frozen=True, repr=False)
class OutputRanking(Result):
    """Candidate outputs, the most telling first."""

    now: Bounds
    candidates: tuple[Candidate, ...]
    max_variance: float | None
    """The cap on the matrices that stood in for the truth."""

    def to_dict(self) -> dict[str, Any]:
        rows = [vars(candidate) for candidate in self.candidates]
        document = {"now": self.now.record(), "candidates": rows, "max_variance": self.max_variance}
        return spelt_out(document)

    def to_frame(self) -> pd.DataFrame:
        rows = [vars(c) | {"identifiable": ", ".join(c.identifiable)} for c in self.candidates]
        return pd.DataFrame(rows)

    def sections(self) -> Sequence[Section]:
        rows = [
            [
                c.output,
                ", ".join(c.identifiable) or "–",
                *map(number, (c.typical_width, c.greatest_width)),
            ]
            for c in self.candidates
        ]
        header = ["if you also measured", "identifiable", "typical width", "greatest"]
        width = self.now.upper - self.now.lower
        note = Remark("widths-left", label=self.now.label, width=width, truths=TRUTHS)
        return [Section("What to measure next", header, rows, [note])]


def rank_outputs(
    feasible: "FeasibleSet", candidates: Sequence[Quantity], query: Query, seed: int, progress: bool
) -> OutputRanking:
    if isinstance(candidates, str) or not 0 < len(candidates) <= MOST_CANDIDATES:
        raise ModelError(
            f"candidates must list 1 to {MOST_CANDIDATES} outputs, not {candidates!r}."
        )
    structure, cap = feasible.structure, feasible.suggested_cap()
    keys = query.keys
    if query.fuv and query.given is None:  # a new output would change the default
        keys |= {"given": list(ask(structure, query.fuv, None).given)}
    ranked = []
    with progress_bars(progress) as bars:
        now = feasible.bounds_of(**keys, gap=ROUGH_GAP)
        truths = feasible.sample(TRUTHS, seed=seed, max_variance=cap)
        for candidate in bars.track(candidates, description="Candidate outputs"):
            widths, gained = [now.upper - now.lower], list[str]()
            if not structure.is_identifiable(candidate):
                wider = _with_output(structure, structure.weights(candidate), truths[0])
                gained = [name for name in structure.hidden if wider.is_identifiable(name)]
                widths = [_width(feasible, wider, truth, keys, widths[0]) for truth in truths]
            typical = float(np.median(widths))
            ranked.append(Candidate(describe(candidate), tuple(gained), typical, max(widths)))
    ranked.sort(
        key=lambda c: (float(f"{c.typical_width:.3g}"), -len(c.identifiable), c.greatest_width)
    )
    return OutputRanking(now, tuple(ranked), cap)


def _with_output(structure: Structure, weights: Floats, truth: Floats) -> Structure:
    L, model = np.vstack([structure.L, weights]), structure.model
    rows = Axis(
        (*structure.outputs, f"{' '.join(structure.outputs + structure.parameters)} …"), True
    )
    wider = replace(model, L=L, output_axis=rows, offsets=np.r_[model.offsets, 0])
    extended = Structure(wider, L @ truth @ L.T, None)
    extended.means = structure.means  # a CV that is assumed keeps its mean
    return extended


def _width(
    feasible: "FeasibleSet", wider: Structure, truth: Floats, keys: dict[str, Any], now: float
) -> float:
    """The range that would remain; as wide as `now` if that cannot be shown to shrink."""
    with suppress(ModelError, SolverError):
        after = feasible.on(wider.at(wider.L @ truth @ wider.L.T), feasible.assumptions)
        bounds = after.bounds_of(**keys, gap=ROUGH_GAP, progress=False)
        width = bounds.upper - bounds.lower
        return width if math.isinf(width) or width > NO_WIDTH * abs(bounds.upper) else 0.0
    return now
