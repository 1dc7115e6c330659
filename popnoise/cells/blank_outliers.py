"""Find rows of a blank that are not background, such as labelled cells that were carried over."""

from collections.abc import Collection

import numpy as np

from popnoise.bias import is_material, require_accepted
from popnoise.remarks import Remark
from popnoise.results import Floats, Mask
from popnoise.saturation import Screening

DECILE_Z_SCORE, LIMIT_Z_SCORE = 1.2816, 6
MAX_DECILE_RATIO = 6  # that of a log-normal distribution with a log-SD of 1.4
MIN_ISOLATION_RATIO = 3
MAX_P_VALUE = 1e-4
MIN_CARRY_OVER_COUNT = 5
MAX_OVERLAP_FRACTION = 0.02
TAIL_FRACTIONS = (0.004, 0.008, 0.016, 0.03, 0.06, 0.12, 0.25)


def screen_blank_outliers(
    values: Floats, blank_values: Floats, accept: Collection[str]
) -> Screening:
    """Exclude the blank's outliers if they are material, and clearly not the cells' background.

    Args:
        values: The cells, with a row for each reporter.
        blank_values: The same for the blank.
        accept: With "blank-dominated", the outliers are kept.

    Raises:
        BiasError: Material outliers may or may not be background.
    """
    screening = _screen_far_outliers(values, blank_values, accept)
    if screening.excluded is not None:
        blank_values = blank_values[:, ~screening.excluded]
    elif screening.warnings:
        return screening
    count = _count_unshared_tail(values, blank_values)
    if not count:
        return screening
    return Screening(warnings=(require_accepted(Remark("blank-dominated", count=count), accept),))


def _count_unshared_tail(values: Floats, blank_values: Floats) -> int:
    """Return the size of a material upper tail of the blank that the cells lack, or 0.

    Such a tail has no limit at which to cut it: it overlaps the background, or shifts the deciles.
    """
    offsets = blank_values - np.median(blank_values, axis=1, keepdims=True)
    scores = offsets.sum(axis=0)
    for limit in np.quantile(scores, 1 - np.array(TAIL_FRACTIONS)):
        tail = scores > limit
        if not tail.any() or not _is_absent_from_cells(values, offsets[:, tail], len(scores)):
            continue
        if _are_outliers_material(values, blank_values, tail):
            return int(tail.sum())
    return 0


def _screen_far_outliers(
    values: Floats, blank_values: Floats, accept: Collection[str]
) -> Screening:
    distances = _compute_distances(blank_values)
    outliers = distances > 1
    if not _are_outliers_material(values, blank_values, outliers):
        return Screening()
    isolated = _find_isolated(distances)
    offsets = blank_values[:, outliers] - np.median(blank_values, axis=1, keepdims=True)
    resembles_cells = _resembles_cells(values, blank_values, outliers)
    if _is_absent_from_cells(values, offsets, len(distances)):
        # Carried-over cells that are no brighter than the retained rows would remain among them.
        brightest = blank_values[:, ~outliers].max(axis=1, keepdims=True)
        overlap = np.all(values <= brightest, axis=0).mean()
        is_ambiguous = bool(resembles_cells and overlap > MAX_OVERLAP_FRACTION)
    elif _are_outliers_material(values, blank_values, isolated):
        if not resembles_cells:
            outliers = isolated
        # Outliers in both samples may be debris, whose variance does not cancel reliably.
        has_outlying_cells = np.any(_compute_distances(values) > MIN_ISOLATION_RATIO)
        is_ambiguous = bool(has_outlying_cells and not resembles_cells and outliers.sum() > 1)
    elif resembles_cells and outliers.sum() >= MIN_CARRY_OVER_COUNT:
        is_ambiguous = True
    else:
        return Screening()  # a long tail, whose sampling error is in the intervals

    count = int(outliers.sum())
    if is_ambiguous or "blank-dominated" in accept:
        return Screening(
            warnings=(require_accepted(Remark("blank-dominated", count=count), accept),)
        )
    return Screening(outliers, warnings=(Remark("blank-outliers-dropped", count=count),))


def _compute_distances(values: Floats) -> Floats:
    """Return each cell's largest deviation from the median, relative to the limit on that side.

    The limits are those of the shifted log-normal distribution with the same outer deciles.
    """
    distances = np.zeros(values.shape[1])
    for row in values:
        low, median, high = np.quantile(row, [0.1, 0.5, 0.9])
        steps = np.diff(np.unique(row))
        if not len(steps):
            continue
        # The smallest step stands in for a spread that ties have made zero.
        below, above = np.maximum([median - low, high - median], steps.min())
        for sign, near, opposite in ((1, above, below), (-1, below, above)):
            ratio = np.clip(near / opposite, 1.001, MAX_DECILE_RATIO)
            growth = (ratio ** (LIMIT_Z_SCORE / DECILE_Z_SCORE) - 1) / (ratio - 1)
            distances = np.maximum(distances, sign * (row - median) / (near * growth))
    return distances


def _find_isolated(distances: Floats) -> Mask:
    """Return the outliers beyond the innermost wide gap in `distances`."""
    ordered = np.sort(distances)
    gaps = (ordered[1:] > 1) & (ordered[1:] > MIN_ISOLATION_RATIO * ordered[:-1])
    return distances >= ordered[1:][gaps].min(initial=np.inf)


def _are_outliers_material(values: Floats, blank_values: Floats, outliers: Mask) -> bool:
    """Return whether `outliers` change η² of either reporter, or of their sum or difference."""
    if not outliers.any():
        return False
    cleaned = blank_values[:, ~outliers]
    identity = np.eye(len(values))
    contrasts = np.vstack([identity, identity[0] + identity[-1], identity[0] - identity[-1]])

    def normalize(blank: Floats) -> list[Floats]:
        means = values.mean(axis=1, keepdims=True) - blank.mean(axis=1, keepdims=True)
        parts = [contrasts @ (part / means) for part in (values, blank)]
        return [(part - part.mean(axis=1, keepdims=True)) ** 2 for part in parts]

    with np.errstate(all="ignore"):
        before, after = normalize(blank_values), normalize(cleaned)
        noise = [cells.mean(axis=1) - blank.mean(axis=1) for cells, blank in (before, after)]
        variance = sum(squares.var(axis=1) / squares.shape[1] for squares in after)
        return is_material(noise[0] - noise[1], np.sqrt(variance))


def _is_absent_from_cells(values: Floats, offsets: Floats, blank_count: int) -> bool:
    """Return whether far fewer cells are extreme than background with these `offsets` implies.

    Half of the offsets exceed their median, and half of those would add to a signal above its own.
    """
    from scipy.special import bdtr

    typical = np.median(offsets, axis=1)
    deviations = values - np.median(values, axis=1, keepdims=True)
    extreme = np.sign(typical)[:, None] * deviations >= abs(typical)[:, None]
    observed = int(extreme.sum(axis=1).min())
    exposure = values.shape[1] / 4
    probability = exposure / (exposure + blank_count)
    return bool(bdtr(observed, observed + offsets.shape[1], probability) < MAX_P_VALUE)


def _resembles_cells(values: Floats, blank_values: Floats, outliers: Mask) -> bool:
    """Return whether the outliers lie among the cells, and those lie apart from the blank."""
    low, high = np.quantile(values, [0.1, 0.9], axis=1)
    quartiles = np.quantile(blank_values[:, outliers], [0.25, 0.5], axis=1)
    # Extrapolated, because the blank's own 99th percentile may be among the carried-over cells.
    median, decile = np.quantile(blank_values[:, ~outliers], [0.5, 0.9], axis=1)
    top = median + 2 * (decile - median)
    is_separate = np.all(low > top) and np.all(quartiles[0] > top)
    return bool(is_separate and np.all((low <= quartiles[1]) & (quartiles[1] <= high)))
