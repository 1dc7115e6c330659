"""Whether the two reporters have the same distribution (Fu and Pachter, section 6.2)."""

from dataclasses import dataclass

import numpy as np

from popnoise.cells.prepared import Cells
from popnoise.cells.sample import Sample
from popnoise.cells.signal_moments import Numbers, SignalMoments
from popnoise.moments.influence import Errors, errors_of, on_means
from popnoise.moments.intervals import interval
from popnoise.moments.mixture_errors import propagate_mixture_errors
from popnoise.remarks import Remark
from popnoise.results import Floats, Interval, Mask

MOST_CELLS = 100_000
"""Larger data sets are checked on a fixed random choice of this many cells."""
# A difference matters when it passes its own limit, or explains this much intrinsic noise.
SPREAD_LIMIT, SKEWNESS_LIMIT, SHARE_LIMIT = 1.1, 0.5, 0.05
MANY_CELLS = 1000  # with more, doubt comes of a long tail or a gap near its limit
SURE, LIKELY = 0.9995, 0.95
UNKNOWN_SKEWNESS_ERROR = 100.0


@dataclass(frozen=True)
class Equivalence:
    """How far the reporters' distributions differ, after corrections and normalisation."""

    equivalent: bool
    """False when a difference is both statistically clear and large enough to matter."""
    conclusive: bool
    """False when the data neither show a difference that matters nor rule one out."""
    measure: str
    """What `spreads` holds: "CV", or "SD" when the reporters were not normalised."""
    spreads: tuple[float, float]
    spread_ratio: Interval[float]
    skewness: tuple[float, float]
    skewness_gap: Interval[float]
    intrinsic_share: float
    """The part of the intrinsic estimate that the unequal spreads alone produce."""
    cells: int
    """How many cells the check used."""

    def describe(self, names: tuple[str, str]) -> Remark:
        shapes = {"spreads": self.spreads, "ratio": self.spread_ratio, "skewness": self.skewness}
        sizes = Remark("spreads", measure=self.measure, **shapes)
        if self.equivalent:
            doubt = "equivalence-unclear" if self.cells < MANY_CELLS else "equivalence-borderline"
            return Remark("equivalent" if self.conclusive else doubt, sizes=sizes)
        code = "not-equivalent" if self.measure == "CV" else "not-equivalent-unnormalised"
        return Remark(code, names=names, sizes=sizes, share=self.intrinsic_share)


def thinned(cells: Cells) -> Cells:
    """`cells`, or a repeatable random choice of them when there are more than checks need."""
    if cells.sample.n <= MOST_CELLS or cells.signal is not None:
        return cells
    chosen = np.random.default_rng(0).choice(cells.sample.n, MOST_CELLS, False, shuffle=False)
    return cells.take(np.sort(chosen))


def check_equivalence(cells: Cells, level: float) -> Equivalence | None:
    """Compare spread and skewness. None when the blank is noisier than a reporter."""
    cells = thinned(cells)
    moments = cells.moments
    if min(float(moments.first), float(moments.second)) <= 0:
        return None
    spreads = np.sqrt([moments.first, moments.second])

    def cubed(part: Sample) -> Floats:
        blocks = (np.divide((u, v), spreads[:, None]) for _, u, v in part.blocks())
        return np.sum([np.vecdot(z * z, z) for z in blocks], axis=0) / part.n

    # Third moments of independent noise add, as variances do.
    skewness = cubed(cells.sample) - (0 if cells.blank is None else cubed(cells.blank))

    def influence(part: Sample, block: slice, u: Floats, v: Floats) -> list[Floats]:
        z = np.divide((u, v), spreads[:, None])
        squares, own = z * z, _get_variances(part) / spreads**2
        log_spread = squares / 2 - (on_means(cells, part, block, u, v) if cells.by_mean else 0)
        skew = z * (squares - 3 * own[:, None]) - 1.5 * skewness[:, None] * squares
        return [log_spread[0] - log_spread[1], skew[0] - skew[1]]

    errors = errors_of(cells, influence)
    if cells.signal is not None:
        skewness = cubed(cells.sample) * (spreads**2 / _get_variances(cells.sample)) ** 1.5
        errors = _estimate_mixture_errors(cells)
    gaps = np.array([np.log(spreads[0] / spreads[1]), skewness[0] - skewness[1]])
    limits = np.array([np.log(SPREAD_LIMIT), SKEWNESS_LIMIT])

    def shares(gaps: Floats) -> Floats:
        """Each gap's part of Var(first - second). The second is a Cornish-Fisher expansion."""
        apart = 2 * np.sinh(min(abs(gaps[0]), 100) / 2)
        added = spreads.prod() * np.array([apart**2, gaps[1] ** 2 / 18])
        return added / np.maximum(moments.difference, added.max() + 1e-300)

    def matter(gaps: Floats) -> Mask:
        return (abs(gaps) > limits) | (shares(gaps) > SHARE_LIMIT)

    margins = errors.margin(LIKELY)
    clear = abs(gaps) > errors.margin(SURE)
    # Few cells are seldom sure. Their skewness is too unsteady for this second chance.
    clear[0] |= abs(gaps[0]) - margins[0] > limits[0]
    differ = bool((matter(gaps) & clear).any())
    ends = gaps + np.outer([0, -1, 1], errors.margin(level))
    return Equivalence(
        equivalent=not differ,
        conclusive=differ or not matter(abs(gaps) + margins).any(),
        measure="CV" if cells.by_mean else "SD",
        spreads=tuple(spreads.tolist()),
        spread_ratio=interval(*np.exp(np.minimum(ends[:, 0], 700))),
        skewness=tuple(skewness.tolist()),
        skewness_gap=interval(*ends[:, 1]),
        intrinsic_share=float(shares(gaps)[0]),
        cells=cells.sample.n,
    )


def _get_variances(sample: Sample) -> Floats:
    return np.array([sample.moments.first, sample.moments.second])


def _estimate_mixture_errors(cells: Cells) -> Errors:
    """Return the errors of both gaps. The mixture gives no skewness, so that gap cannot count."""

    def compute_gaps(moments: SignalMoments) -> Numbers:
        log_spreads = np.log(np.diagonal(moments.covariance)[:2]) / 2
        if cells.by_mean:
            log_spreads -= np.log(moments.means[:2])
        return np.array([log_spreads[0] - log_spreads[1], 0])

    unknown = Errors.from_shifts(np.array([[0], [UNKNOWN_SKEWNESS_ERROR]]))
    return propagate_mixture_errors(cells, compute_gaps) + unknown
