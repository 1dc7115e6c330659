"""What genes of like expression say about each other: a trend, and how far genes stray from it."""

from dataclasses import dataclass

import numpy as np

from popnoise.results import Floats

FEWEST_POOLED = 30
TRIMMED = 0.01  # of the neighbours at each end are pulled in, so that no one gene bends the trend
KNOTS = 20
REACH = np.log(2.5)  # where genes are scarce, a wider neighbourhood would straighten a real bend


@dataclass(frozen=True)
class Borrowed:
    """Each field has a value for each gene."""

    trend: Floats
    sampling: Floats
    """The sampling variance of genes with this mean. A gene's own grows with its estimate."""
    spread: Floats
    """The variance of those genes' true values around the trend."""
    doubt: Floats
    """The sampling variance of the trend."""

    def pooled(self, values: Floats) -> Floats:
        return self.trend + self.spread / (self.spread + self.sampling) * (values - self.trend)


def borrowed(means: Floats, values: Floats, errors: Floats) -> Borrowed:
    """Local straight lines through the estimates, against the logarithm of the mean."""
    x, steps = np.log(means), np.linspace(0, 1, KNOTS)
    knots = np.unique([np.quantile(x, steps), x.min() + np.ptp(x) * steps])
    most = max(6 * len(x) ** 0.5, len(x) / 6)
    rows = []
    for knot in knots:
        size = int(np.clip(np.count_nonzero(abs(x - knot) < REACH), FEWEST_POOLED, most))
        near = np.argpartition(abs(x - knot), size - 1)[:size]
        gap = x[near] - knot
        weights = (1 - (abs(gap) / (1.1 * abs(gap).max() + 1e-9)) ** 3) ** 3
        weights /= weights.sum()
        own, variances = _pulled_in(values[near]), _pulled_in(errors[near] ** 2)
        centred = gap - weights @ gap
        on_slope = weights * centred / (weights @ centred**2 + 1e-9)
        on_height = weights - on_slope * (weights @ gap)
        scatter = weights @ (own - on_height @ own - gap * (on_slope @ own)) ** 2
        scatter /= 1 - 2 * weights @ weights
        sampling = weights @ variances + 1e-12
        doubt = max(scatter, sampling) * on_height @ on_height
        height = np.clip(on_height @ own, own.min(), own.max())  # a line overshoots at a bend
        rows.append([height, sampling, max(scatter - sampling, doubt), doubt])
    return Borrowed(*(np.interp(x, knots, column) for column in np.transpose(rows)))


def _pulled_in(values: Floats) -> Floats:
    ordered, count = np.sort(values), max(round(TRIMMED * len(values)), 1)
    return values.clip(ordered[count], ordered[-1 - count])


def false_discovery_rates(p_values: Floats) -> Floats:
    """Benjamini and Hochberg's, over the whole array. Importing SciPy's would take a second."""
    order = np.argsort(p_values, axis=None)[::-1]
    rates = np.empty(p_values.size)
    steps = p_values.ravel()[order] * len(order) / np.arange(len(order), 0, -1)
    rates[order] = np.minimum.accumulate(steps)
    return rates.reshape(p_values.shape)
