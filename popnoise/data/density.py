"""The gate that keeps the cells whose scatter is densest."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from popnoise.bias import require_accepted
from popnoise.data.option_text import format_option
from popnoise.data.populations import ScatterPopulation, label_populations, list_populations
from popnoise.data.table import SCATTER, Table
from popnoise.data.values import Integers
from popnoise.errors import DataError
from popnoise.remarks import Remark
from popnoise.results import Floats, Mask
from popnoise.spelling import option

BINS, SURVEYED = 128, 5000
REACH = 6  # robust SDs around the median that the grid covers; nothing farther is dense
MIN_PARTICLE_RATIO = 1.5
"""The factor in scatter from which a separate peak is another kind of particle."""
MAX_DOUBLET_RATIO, MAX_DOUBLET_SHARE = 2.3, 0.3
MAX_AGGREGATE_SHARE = 0.15
"""With more events than these shares, larger particles may be the cells."""
MAX_POPULATION_SHARE = 0.9
"""The fringe of a population overlaps its neighbours, and is never kept."""
ADJACENT_AREA = 2


@dataclass(frozen=True)
class DensityGate:
    """A grid over asinh(scatter / `widths`), which is logarithmic but for the smallest values."""

    names: tuple[str, str]
    widths: Floats
    edges: Floats
    counts: NDArray[np.float32]
    density: NDArray[np.float32]
    threshold: float
    centre: Floats
    """The scatter where it is densest."""
    overview: "DensityGate | None" = None
    """The grid of all events, if this one is of a single population."""


def scatter_columns(table: Table) -> tuple[str, str]:
    """Forward and side scatter, by their areas if the table has those."""
    found = []
    for kind in "fs":
        own = [c for c in table.numeric if SCATTER.match(c) and c[0].casefold() == kind]
        own.sort(
            key=lambda c: (not c.casefold().endswith(("-a", "area")), c.casefold().endswith("w"))
        )
        found += own[:1]
    if len(found) < 2:
        raise DataError(
            f"{table.source} has no forward and side scatter. Name the two columns for the gate, "
            f"as in {option('--scatter FSC-A SSC-A')}."
        )
    return found[0], found[1]


@dataclass(frozen=True)
class GateResult:
    """The outcome of a density gate for the events of one group."""

    is_kept: Mask
    is_core: Mask
    """The denser half of the kept events."""
    gate: DensityGate | None = None
    is_adjacent: Mask | None = None
    """The events in the next densest bins, which have `ADJACENT_AREA` times the gate's area."""
    adjacent_area: float = 0
    """Their actual area, as a multiple of the gate's."""
    notes: tuple[Remark, ...] = ()
    warnings: tuple[Remark, ...] = ()


@dataclass(frozen=True)
class DensityGrid:
    """A kernel density estimate of events, over asinh(scatter / `widths`)."""

    widths: Floats
    edges: Floats
    counts: Floats
    density: Floats
    labels: Integers
    """The population of each bin."""
    event_bins: Integers
    """The flat index of each event's bin, or -1 if it is invalid or beyond the grid."""

    @classmethod
    def from_events(
        cls, scatter: Floats, is_valid: Mask, is_counted: Mask, is_focus: Mask
    ) -> "DensityGrid":
        """Estimate the density of `is_counted`, with a grid and a kernel that suit `is_focus`."""
        sample = scatter[:, is_focus][:, :: int(is_focus.sum()) // SURVEYED + 1]
        widths = np.median(abs(sample), axis=1, keepdims=True) / 20
        widths[widths == 0] = 1
        least, low, middle, high, most = np.quantile(
            np.arcsinh(sample / widths), [0, 0.16, 0.5, 0.84, 1], axis=1
        )
        spread = np.maximum((high - low) / 2, 1e-3)
        start = np.maximum(middle - REACH * spread, least - spread / 2)
        step = (np.minimum(middle + REACH * spread, most + spread / 2) - start) / BINS
        scaled = np.arcsinh(scatter / widths, dtype=np.float32)
        positions = (scaled - start[:, None]) / step[:, None]
        is_inside = is_valid & ((positions >= 0) & (positions < BINS)).all(axis=0)
        across, up = np.where(is_inside, positions, 0).astype(np.intp)
        event_bins = np.where(is_inside, across * BINS + up, -1)
        bin_counts = np.bincount(event_bins[is_inside & is_counted], minlength=BINS**2)
        counts = bin_counts.reshape(BINS, BINS).astype(float)
        # Scott's rule, with a kernel for each axis.
        bandwidths = spread / step * np.count_nonzero(is_inside & is_focus) ** (-1 / 6)
        offsets = np.subtract.outer(np.arange(BINS), np.arange(BINS))
        exponents = [np.minimum(0.5 * (offsets / width) ** 2, 100) for width in bandwidths]
        first, second = np.exp(-np.array(exponents))
        density = first @ counts @ second
        labels = label_populations(density, first**2 @ counts @ second**2)
        edges = start[:, None] + step[:, None] * np.arange(BINS + 1)
        return cls(widths[:, 0], edges, counts, density, labels, event_bins)

    def get_scatter(self, flat_index: int) -> Floats:
        """Return the scatter at the centre of a bin."""
        indices = np.array(np.unravel_index(flat_index, self.density.shape))
        centre = (self.edges[[0, 1], indices] + self.edges[[0, 1], indices + 1]) / 2
        return self.widths * np.sinh(centre)

    def build_gate(self, names: tuple[str, str], threshold: float = np.inf) -> DensityGate:
        counts, density = self.counts.astype(np.float32), self.density.astype(np.float32)
        centre = self.get_scatter(int(self.density.argmax()))
        return DensityGate(names, self.widths, self.edges, counts, density, threshold, centre)

    def select_events(self, population: ScatterPopulation) -> Mask:
        return (self.event_bins >= 0) & (self.labels.ravel()[self.event_bins] == population.peak)


def apply_density_gate(
    names: tuple[str, str], scatter: Floats, tops: Floats, share: float, accept: Collection[str]
) -> GateResult:
    """Keep `share` of the events: those of the largest population where it is densest.

    Events at the `tops` of their detectors pile up, so they are never kept.

    Raises:
        BiasError: The largest population may be debris, as another has far more forward scatter.
    """
    is_valid = ((scatter > -np.inf) & (scatter < tops[:, None])).all(axis=0)
    # Events below the range pile up too.
    is_valid &= ((scatter != 0).all(axis=0)) | (share == 1)
    count = min(round(share * len(is_valid)), int(is_valid.sum()))
    if not count:
        return GateResult(*np.zeros((2, len(is_valid)), bool))
    grid = DensityGrid.from_events(scatter, is_valid, is_valid, is_valid)
    is_eligible, overview, notes, warnings = is_valid, None, [], []
    main, *others = list_populations(grid.labels, grid.counts)
    others = [other for other in others if _is_other_particle(grid, main, other)]
    if others and share < 1:
        warnings = [
            require_accepted(x, accept) for x in _describe_rivals(grid, names, main, others)
        ]
        is_other = np.any([grid.select_events(other) for other in others], axis=0)
        is_eligible = is_valid & ~is_other
        count = min(count, round(MAX_POPULATION_SHARE * is_eligible.sum()))
        notes.append(Remark("gate-one-population", share=float(is_other.mean())))
        overview = grid.build_gate(names)
        # The kernel and the bins of all events are too coarse for one population.
        grid = DensityGrid.from_events(scatter, is_valid, is_eligible, grid.select_events(main))

    density = grid.density.ravel()
    event_densities = np.where(grid.event_bins >= 0, density[grid.event_bins], 0)
    ranking = np.where(is_eligible, -event_densities, 1)
    is_kept = np.zeros(len(is_valid), bool)
    is_kept[np.argpartition(ranking, count - 1)[:count]] = True
    threshold = float(event_densities[is_kept].min())
    gate_area = int(np.count_nonzero(density >= threshold))
    outer_area = min((1 + ADJACENT_AREA) * gate_area, density.size)
    is_adjacent = ~is_kept & (event_densities >= np.sort(density)[-outer_area])
    gate = replace(grid.build_gate(names, threshold), overview=overview)
    adjacent_area = outer_area / gate_area - 1
    is_core = is_kept & (event_densities >= np.median(event_densities[is_kept]))
    return GateResult(
        is_kept, is_core, gate, is_adjacent, adjacent_area, tuple(notes), tuple(warnings)
    )


def _is_other_particle(
    grid: DensityGrid, main: ScatterPopulation, other: ScatterPopulation
) -> bool:
    """Return whether two populations' scatter differs by more than the cell cycle explains."""
    peaks = abs(np.array([grid.get_scatter(main.peak), grid.get_scatter(other.peak)]))
    return bool((peaks.max(axis=0) > MIN_PARTICLE_RATIO * peaks.min(axis=0)).any())


def _describe_rivals(
    grid: DensityGrid,
    names: tuple[str, str],
    main: ScatterPopulation,
    others: Sequence[ScatterPopulation],
) -> Iterator[Remark]:
    """Yield a remark if a large population has so much more scatter that `main` may be debris."""
    main_scatter = grid.get_scatter(main.peak)[0]
    for other in others:
        other_scatter = grid.get_scatter(other.peak)[0]
        max_share = MAX_AGGREGATE_SHARE
        if other_scatter < MAX_DOUBLET_RATIO * abs(main_scatter):
            max_share = MAX_DOUBLET_SHARE
        if other.share < max_share or other_scatter < MIN_PARTICLE_RATIO * abs(main_scatter):
            continue
        start, stop = main.peak // BINS, other.peak // BINS
        valley = start + int(grid.density.sum(axis=1)[start : stop + 1].argmin())
        scatters, shares = [main_scatter, other_scatter], [main.share, other.share]
        yield describe_ambiguous_gate(
            names[0], scatters, shares, grid.get_scatter(valley * BINS)[0]
        )
        return


def describe_ambiguous_gate(
    column: str, scatters: Sequence[float], shares: Sequence[float], limit: float
) -> Remark:
    """Return the remark on two populations, the smaller particles first, that `limit` separates."""
    rounded = np.format_float_positional(limit, 3, fractional=False, trim="-")
    return Remark(
        "gate-ambiguous",
        column=column,
        share=shares[0],
        scatter=scatters[0],
        other_share=shares[1],
        other_scatter=scatters[1],
        keep_upper=format_option("--keep", f"{column}={rounded}:"),
        keep_lower=format_option("--keep", f"{column}=:{rounded}"),
    )
