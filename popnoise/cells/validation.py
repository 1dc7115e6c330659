"""Refuse samples from which noise cannot be estimated."""

from collections.abc import Sequence

import numpy as np

from popnoise.cells.arrays import MIN_CELLS, refuse
from popnoise.cells.sample import Sample
from popnoise.independence import MIN_CLUSTERS
from popnoise.results import Floats
from popnoise.spelling import option


def require_enough(sample: Sample, names: Sequence[str], left_out: dict[str, int]) -> None:
    refuse(
        sample.n < MIN_CELLS,
        "Too few cells: {} usable for {names}, and at least {least} are needed.{lost}{axis}",
        sample.n,
        names=" and ".join(dict.fromkeys(names)),
        least=MIN_CELLS,
        axis=" Cells lie along the last axis." if sample.first.ndim > 1 else "",
        lost="".join(f" Left out, {reason}: {count:,}." for reason, count in left_out.items()),
    )
    if sample.cluster is not None:
        clusters = np.count_nonzero(sample.cluster_sizes, axis=-1)
        refuse(
            clusters < MIN_CLUSTERS,
            "Too few clusters: the cells of {names} fall into {}, and an interval needs at least "
            "{least}. Choose a finer grouping.",
            clusters,
            names=" and ".join(names),
            least=MIN_CLUSTERS,
        )


def require_variation(sample: Sample, names: Sequence[str]) -> None:
    for values, name in zip((sample.first, sample.second), names, strict=True):
        if (np.ptp(values[..., :32], axis=-1) > 0).all():  # settles nearly every case at once
            continue
        least = np.nanmin(values, axis=-1)
        refuse(
            least == np.nanmax(values, axis=-1),
            "{name} is constant: every cell has {:g}. Check that it is the right column.",
            least,
            name=name,
        )


def require_two_signals(sample: Sample, names: Sequence[str], single: bool) -> None:
    with np.errstate(all="ignore"):
        moments = sample.moments
    for variance, mean, name in zip(
        (moments.first, moments.second), sample.means, names, strict=True
    ):
        refuse(
            ~(variance < 1e100) | (variance < 1e-100) & (abs(mean) < 1e-30),
            "{name} is too large or too small to square safely. Change its units.",
            name=name,
        )
        refuse(
            np.sqrt(variance) <= 1e-14 * abs(mean),
            "{name} is constant{after}, to rounding error. Check that the columns are right.",
            name=name,
            after="" if sample.size is None else " once size is taken out",
        )
    refuse(
        (1 - abs(moments.correlation) < 1e-13) & (not single),
        "{names} are duplicates: one is the same as the other, or a rescaled copy. "
        "Choose two separately measured reporters.",
        names=" and ".join(names),
    )


def require_positive_means(
    sample: Sample, blank: Sample | None, factors: Floats, names: Sequence[str], logged: bool
) -> None:
    """Noise divides by the means, so each must lie three standard errors above zero."""
    parts = [part.moments for part in (sample, blank) if part is not None]
    errors = np.sqrt(np.sum([[m.first / m.n, m.second / m.n] for m in parts], axis=0))
    for k, values in enumerate((sample.first, sample.second)):
        mean = sample.means[k]
        doubtful = mean < 3 * errors[k]
        if doubtful.any() and blank is None:
            # A few bright cells among dark ones have a wide error, but surely a positive mean.
            doubtful &= mean < -10 * sample.mean(np.minimum(values, 0))
        refuse(
            doubtful,
            "The mean of {name}{after} is {:.3g} ± {:.2g}: negative or indistinguishable from "
            "zero, so noise relative to it is undefined. Check the background subtraction, or ask "
            f"for plain variances with {option('--normalize none')} and {option('--unscaled')}.",
            mean * factors[k],
            errors[k] * factors[k],
            name=f"log2 {names[k]}" if logged else names[k],
            after="" if blank is None else " less the blank's",
        )
