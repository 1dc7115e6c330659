"""Noise from one reporter in a one-copy and a two-copy strain (equations 17 and 18)."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from popnoise.bias import is_material, require_accepted
from popnoise.cells.gathering import Gathered, gathered
from popnoise.cells.pairing import paired
from popnoise.cells.sample import Sample
from popnoise.cells.screening import screen_cells
from popnoise.cells.validation import require_positive_means
from popnoise.errors import DataError, require_level
from popnoise.keywords import checks_keywords
from popnoise.labelled import Labelled
from popnoise.moments.checks.findings import negative_components
from popnoise.moments.influence import Errors, covariance
from popnoise.moments.intervals import Variances, tail_weight
from popnoise.moments.noise import Noise
from popnoise.options import Context
from popnoise.remarks import Remark
from popnoise.results import Floats, plain

STRAINS = ("the one-copy strain", "the two-copy strain")
WEIGHTS = np.array([[2, -1 / 2], [-1, 1 / 2]])


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CopyNoise(Noise):
    """The result of `estimate_copies`. `means` are the strains', and `n` counts both."""

    strain_cells: tuple[Any, Any]

    @property
    def title(self) -> str:
        one, two = map(np.min, self.strain_cells)
        return f"Noise of one copy: {one:,} one-copy and {two:,} two-copy cells"

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"strain_cells": plain(self.strain_cells)}


@checks_keywords
def estimate_copies(
    one_copy: ArrayLike,
    two_copy: ArrayLike,
    *,
    scaled: bool = True,
    level: float = 0.95,
    saturated: str | None = None,
    accept: str | Sequence[str] = (),
) -> CopyNoise:
    """One gene copy's noise, from strains that carry one and two copies of the same reporter.

    With variances V1 and V2, intrinsic noise is 2 V1 - V2/2 and extrinsic noise V2/2 - V1.

    Args:
        one_copy: The reporter in each cell of the one-copy strain.
        two_copy: The same in the two-copy strain, which may have another number of cells.
        scaled: First divide each strain by its own mean per copy, which gives η² and cancels a
            difference in instrument gain.
        level: The intervals' probability.
        saturated: "keep" or "drop". Needed when saturated cells bias the estimate.
        accept: Codes of refusals to override. Each cause is then reported as a warning.

    Returns:
        A `Noise`, with the strains' numbers of cells in `strain_cells`.

    Raises:
        DataError: A strain has too few cells, is constant, or has no positive mean.
        BiasError: A known cause, such as saturation, would bias the result.

    Example:
        >>> one, two = popnoise.simulate(9000, seed=1), popnoise.simulate(8000, seed=2)
        >>> round(popnoise.estimate_copies(one.first, two.first + two.second).total.value, 2)
        0.06
    """
    require_level(level)
    (first,) = paired({STRAINS[0]: one_copy}).values()
    (second,) = paired({STRAINS[1]: two_copy}, like=first).values()
    context = Context(saturated=saturated, accept=accept)
    strains = [
        _prepare_strain(first, STRAINS[0], scaled, context),
        _prepare_strain(second, STRAINS[1], scaled, context),
    ]
    one, two = (strain.sample for strain in strains)
    if one.first.shape[:-1] != two.first.shape[:-1]:
        raise DataError(
            f"The strains have leading axes {one.first.shape[:-1]} and {two.first.shape[:-1]}. "
            "Give the same data sets for both."
        )
    (v1, errors1, tail1), (v2, errors2, tail2) = _strain(one, 1, scaled), _strain(two, 2, scaled)
    values, tails = np.stack([v1, v2], axis=-1), np.stack([tail1, tail2], axis=-1)
    variances = Variances(values, WEIGHTS, errors1 + errors2, tails)
    intrinsic, extrinsic = (values @ row for row in WEIGHTS)
    result = CopyNoise(
        **variances.noise(intrinsic, extrinsic, level),
        n=one.n + two.n,
        strain_cells=(one.n, two.n),
        means=(one.means[0], two.means[0]),
        level=level,
        left_out=dict(Counter(strains[0].left_out) + Counter(strains[1].left_out)),
        notes=(Remark("copies-alike"), *strains[0].notes, *strains[1].notes),
        scaled=scaled,
    )
    warnings = [*strains[0].warnings, *strains[1].warnings]
    warnings += negative_components(result, intrinsic="cause-strains", extrinsic="cause-strains")
    warnings += _check_mean_ratio(one, two, result, variances, context.accept)
    return replace(result, warnings=tuple(warnings))


def _check_mean_ratio(
    one: Sample, two: Sample, result: CopyNoise, variances: Variances, accept: Collection[str]
) -> list[Remark]:
    """Return a warning if the two-copy mean is clearly not twice the one-copy mean.

    A difference in gain does that, and scaling cancels it, so the ratio alone is not refused.

    Raises:
        BiasError: It biases plain variances, or a component is clearly negative as well.
    """
    ratios = two.means[0] / one.means[0]
    excess = abs(two.means[0] - 2 * one.means[0])
    is_clear = excess > 3 * np.sqrt(4 * one.moments.first / one.n + two.moments.first / two.n)
    is_large = is_clear & (excess > 0.1 * abs(one.means[0]))
    warnings = []
    if np.any(is_large):
        warnings.append(Remark("copies-not-double", ratio=np.extract(is_large, ratios)[0]))
    if np.ndim(ratios) or not is_clear:
        return warnings
    if result.scaled:
        advice = Remark("copies-contradict")
        is_biased = is_large and min(result.intrinsic.upper, result.extrinsic.upper) < 0
    else:
        advice = Remark("copies-unscaled")
        bias = two.moments.first / 2 * (1 - 4 / ratios**2)
        is_biased = is_material(bias, variances.standard_errors()["extrinsic"])
    if is_biased:
        remark = Remark("copies-unequal", ratio=float(ratios), advice=advice)
        return [require_accepted(remark, accept)]
    return warnings


def _prepare_strain(values: Labelled, name: str, scaled: bool, context: Context) -> Gathered:
    """Return one strain's checked cells, with remarks that name the strain."""
    context = replace(context, names=[name])
    strain = gathered(values.values, None, context, positive=False, unusable={})
    strain = screen_cells(strain, context, judge_saturation=True)
    if scaled:
        require_positive_means(strain.sample, None, np.ones(2), strain.names, logged=False)
    notes = tuple(note.about(name) for note in strain.notes)
    warnings = tuple(warning.about(name) for warning in strain.warnings)
    return replace(strain, notes=notes, warnings=warnings)


def _strain(strain: Sample, copies: int, scaled: bool) -> tuple[Floats, Errors, Floats]:
    """A strain's variance, the error of its logarithm, and its tail weight."""
    variance, mean = strain.moments.first, strain.means[0]
    spread = covariance(strain, lambda part, block, u, v: [u**2 / variance[..., None], u])
    gradient = np.zeros((*np.shape(mean), 2, 2))
    gradient[..., copies - 1, 0] = 1
    if scaled:
        variance = variance / (mean / copies) ** 2
        gradient[..., copies - 1, 1] = -2 / mean
    errors = Errors.within(strain, gradient @ spread @ gradient.mT)
    return variance, errors, tail_weight(spread, strain.n)
