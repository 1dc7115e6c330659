"""Separate expressing cells from dark ones: by a threshold if that suffices, else by a mixture."""

import math
from dataclasses import dataclass

import numpy as np

from popnoise.bias import is_material
from popnoise.cells.dark_fraction import DarkFraction, IndexArray, estimate_dark_fraction
from popnoise.cells.sample import Sample
from popnoise.cells.signal_moments import (
    SignalEstimate,
    estimate_signal_moments,
    stack_reporters,
    subtract_background,
)
from popnoise.remarks import Remark
from popnoise.results import Floats, Mask

THRESHOLD_QUANTILE = 0.999  # of the blank's scores
MIN_THRESHOLD_SDS = 4  # one dark cell among 200 expressing cells adds about 5% to the noise
MAD_TO_SD = 1.4826
MAX_THRESHOLD_RATIO = 2.5  # to the blank's 99th percentile, so that carry-over cannot raise it
MANY_DARK = 0.1
WINDOW_RATIO = 1.4
"""Scores above the threshold are counted in windows whose limits have this ratio."""
WINDOW_COUNT = 4
MAX_DARK_TAIL_FRACTION, MAX_UNSEEN_TAIL_COUNT = 0.004, 3
"""The fraction of dark cells that may pass the threshold, and more in units of 1 / blank size."""
MAX_DISCARDED_FRACTION = 0.1  # of the selected cells, by raising the threshold above that tail
LOST_CELL_LEVEL = 0.75  # the typical score of a misclassified cell, relative to the threshold
MAX_EXPRESSING_FRACTION_ERROR = 0.15
"""Beyond this relative standard error, first-order intervals are unreliable."""
MAX_NEGLIGIBLE_THRESHOLD = 0.15
"""Relative to the selected cells' mean. Below it, the cells that are lost carry no signal."""


@dataclass(frozen=True)
class ExpressionGate:
    """A threshold on the score, which is a weighted sum of the reporters."""

    scores: Floats
    """Relative to the blank's median."""
    threshold: float

    @property
    def selected(self) -> Mask:
        return self.scores > self.threshold


@dataclass(frozen=True)
class Truncation:
    """What to do about the expressing cells below a gate. All None if they do not matter."""

    correction: SignalEstimate | None = None
    warning: Remark | None = None
    refusal: Remark | None = None


def build_gate(sample: Sample, blank: Sample) -> ExpressionGate:
    """Place the threshold above the blank, and above any sparse tail of the dark cells."""
    scores, blank_scores = _compute_scores(stack_reporters(sample), stack_reporters(blank))
    median = np.median(blank_scores)
    scores, blank_scores = scores - median, blank_scores - median
    rank = min(math.ceil(THRESHOLD_QUANTILE * (blank.n + 1)), blank.n) - 1
    ceiling = MAX_THRESHOLD_RATIO * np.quantile(blank_scores, 0.99)
    floor = MIN_THRESHOLD_SDS * MAD_TO_SD * np.median(abs(blank_scores))
    threshold = max(min(np.partition(blank_scores, rank)[rank], ceiling), floor)

    counts = _count_in_windows(scores, threshold)
    dark_count = np.count_nonzero(scores <= threshold)
    tail_limit = math.ceil(dark_count * (MAX_DARK_TAIL_FRACTION + MAX_UNSEEN_TAIL_COUNT / blank.n))
    tail_limit = min(tail_limit, math.ceil(MAX_DISCARDED_FRACTION * (sample.n - dark_count)))
    reachable = np.cumsum(counts) - counts <= tail_limit
    threshold *= WINDOW_RATIO ** np.argmin(counts[reachable])
    return ExpressionGate(scores, float(threshold))


def assess_truncation(sample: Sample, blank: Sample, gate: ExpressionGate) -> Truncation:
    """Correct for the cells that `gate` misclassifies, if they are material."""
    selected_count = np.count_nonzero(gate.selected)
    nearest, following = _count_in_windows(gate.scores, gate.threshold)[:2]
    if not nearest:
        return Truncation()
    # Extrapolate the histogram two windows below the threshold.
    decay = min(nearest / max(following, 1), 1)
    misclassified_fraction = nearest * decay * (1 + decay) / selected_count
    if not _is_misclassification_material(gate, misclassified_fraction):
        return Truncation()

    scores, blank_scores = _compute_scores(*subtract_background(sample, blank))
    dark = estimate_dark_fraction(scores, blank_scores, sample.cluster, blank.cluster)
    reason = Remark("mixture-undetermined")
    if dark is not None and not dark.fits:
        reason = Remark("mixture-rejected")
    elif dark is not None:
        correction = _estimate_correction(sample, blank, dark)
        if correction is not None:
            return Truncation(correction=correction)
    selected_scores = gate.scores[gate.selected]
    relative_threshold = gate.threshold / selected_scores.mean()
    is_continuum = selected_scores.std() > selected_scores.mean()  # as after a transfection
    if is_continuum or relative_threshold < MAX_NEGLIGIBLE_THRESHOLD:
        remark = Remark("expressing-threshold", threshold=relative_threshold, reason=reason)
        return Truncation(warning=remark)
    return Truncation(refusal=Remark("expressing-unresolved", reason=reason))


def _compute_scores(values: Floats, blank_values: Floats) -> tuple[Floats, Floats]:
    """Weight each of two reporters by its signal over the blank's variance, and sum them.

    A gate on either reporter alone would favour cells in which the two disagree.
    """
    values, blank_values = values[:2], blank_values[:2]
    signal = np.maximum(values.mean(axis=1) - blank_values.mean(axis=1), 0)
    variances = blank_values.var(axis=1)
    weights = 1 / np.where(signal > 0, signal, np.inf)  # for a constant blank
    if variances.all():
        weights = signal / variances
    return weights @ values, weights @ blank_values


def _count_in_windows(scores: Floats, threshold: float) -> IndexArray:
    limits = threshold * WINDOW_RATIO ** np.arange(WINDOW_COUNT + 1)
    above = np.array([np.count_nonzero(scores > limit) for limit in limits])
    return above[:-1] - above[1:]


def _is_misclassification_material(gate: ExpressionGate, fraction: float) -> bool:
    """Return whether that `fraction` of cells near the threshold matters to the scores' CV²."""
    scores = gate.scores[gate.selected]
    mean = scores.mean()
    deviations = scores / mean - 1
    squared_cv = np.mean(deviations**2)

    def compute_influence(deviation: Floats) -> Floats:
        return deviation**2 - squared_cv * (1 + 2 * deviation)

    # The influence vanishes at one level, so bound it by that of either of two levels.
    levels = gate.threshold / mean * np.array([LOST_CELL_LEVEL, LOST_CELL_LEVEL**2])
    bias = fraction * np.maximum(abs(compute_influence(levels - 1)), squared_cv)
    return is_material(bias, compute_influence(deviations).std() / math.sqrt(len(scores)))


def _estimate_correction(
    sample: Sample, blank: Sample, dark: DarkFraction
) -> SignalEstimate | None:
    """Return the expressing cells' moments, or None if the data do not determine them."""
    with np.errstate(all="ignore"):
        estimate = estimate_signal_moments(sample, blank, dark)
        moments = estimate.moments
        errors = estimate.compute_standard_errors(lambda m: np.hstack([m.dark_fraction, m.means]))
    is_determined = (
        errors[0] < MAX_EXPRESSING_FRACTION_ERROR * (1 - moments.dark_fraction)
        and np.all(moments.means > 3 * errors[1:])
        and np.sum((moments.covariance + moments.blank_covariance)[:2, :2]) > 0
    )
    if not is_determined:
        return None
    return estimate
