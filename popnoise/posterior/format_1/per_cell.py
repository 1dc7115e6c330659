"""Each cell's posterior mean and variance, given the population's class weights."""

import numpy as np
from scipy.interpolate import RegularGridInterpolator
from scipy.special import ndtr, ndtri, softmax

from popnoise.posterior.format_1.classes import Classes
from popnoise.results import Floats

VARIANCE_STEP = 0.7  # between the log variances of adjacent classes
GRID = (160, 24)
"""Past this many cells, results are interpolated from a grid of averages and differences."""
BLOCK = 100_000
LIKELIEST = 96
"""Classes per cell that count towards its intervals."""
EVEN_SHARE = 0.25  # of a grid's nodes, spaced evenly so that valleys and tails get some
TAIL_RANKS, TAIL_DOUBT = (0.4, 0.8), 2.5
"""Between these ranks, shrinking is undone by up to this many times the tail's weight."""
ENOUGH_CLUSTERS = 10
BISECTIONS = 14  # locate a quantile to 2⁻¹⁴ of its first bracket
TINY = 1e-300  # keeps the logarithm of an empty class's weight finite


def summarise(
    classes: Classes,
    weights: Floats,
    average: Floats,
    difference: Floats,
    level: float,
    tail_weight: float = 0.0,
    clusters: float = np.inf,
) -> Floats:
    """One row per cell: its mean and that interval's ends, then the same for its variance."""
    find = exact if len(average) <= np.prod(GRID) else interpolated
    table = find(classes, weights, average, np.abs(difference), level)
    # Shrinking would add error in a long tail, where the classes lie far apart, and when a few
    # clusters are all that shows the population.
    few = max(1 - clusters / ENOUGH_CLUSTERS, 0)
    if tail_weight or few:
        doubt = (few, min(max(TAIL_DOUBT * tail_weight, few), 1))
        undone = np.interp(average, np.quantile(average, TAIL_RANKS), doubt)
        table[:, :3] += (undone * (average - table[:, 0]))[:, None]
    return table


def interpolated(
    classes: Classes, weights: Floats, average: Floats, distance: Floats, level: float
) -> Floats:
    axes = [_nodes(values, count) for values, count in zip((average, distance), GRID, strict=True)]
    s, d = (grid.ravel() for grid in np.meshgrid(*axes, indexing="ij"))
    table = exact(classes, weights, s, d, level).reshape(*map(len, axes), -1)
    interpolate, points = RegularGridInterpolator(axes, table), np.column_stack([average, distance])
    return np.vstack([interpolate(points[i : i + BLOCK]) for i in range(0, len(points), BLOCK)])


def _nodes(values: Floats, count: int) -> Floats:
    """Dense where cells are, and evenly spaced through the valleys and tails."""
    ranked, spaced = np.sort(values), int(count * EVEN_SHARE)
    ranks = ndtr(np.linspace(-1, 1, count - spaced) * ndtri(1 - 1 / len(ranked))) * len(ranked)
    even = np.linspace(ranked[0], ranked[-1], spaced)
    return np.unique([*ranked[ranks.astype(int)], *even, np.nextafter(ranked[-1], np.inf)])


def exact(
    classes: Classes, weights: Floats, average: Floats, distance: Floats, level: float
) -> Floats:
    chances = softmax(classes.log_density(average, distance**2) + np.log(weights + TINY), axis=1)
    trust = classes.width**2 / classes.average_variance
    means = classes.mean + trust * (average[:, None] - classes.mean)
    k = np.argpartition(chances, -LIKELIEST, axis=1)[:, -LIKELIEST:]
    top, top_means = (np.take_along_axis(values, k, axis=1) for values in (chances, means))
    top /= top.sum(axis=1, keepdims=True)
    sds, logs = np.sqrt(trust * classes.variance / 2)[k], np.log(classes.variance)[k]
    step_sd = VARIANCE_STEP / np.sqrt(12)  # a class stands for all the variances in its step
    tails = (1 - level) / 2, (1 + level) / 2
    return np.column_stack(
        [
            np.vecdot(chances, means),
            *(_mixture_quantile(top, top_means, sds, tail) for tail in tails),
            chances @ classes.variance,
            *(np.exp(_mixture_quantile(top, logs, step_sd, tail)) for tail in tails),
        ]
    )


def _mixture_quantile(chances: Floats, means: Floats, sds: Floats | float, p: float) -> Floats:
    """Bisect each row's mixture of normals. Chebyshev's inequality gives the first bracket."""
    guess = np.vecdot(chances, means)
    variance = np.vecdot(chances, (means - guess[:, None]) ** 2 + sds**2)
    step = np.sqrt(variance / min(p, 1 - p))
    for _ in range(BISECTIONS):
        step /= 2
        guess += step * np.sign(p - np.vecdot(chances, ndtr((guess[:, None] - means) / sds)))
    return guess
