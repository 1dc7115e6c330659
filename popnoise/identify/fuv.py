"""The range of the fraction of unexplained variance (Text S5, second part).

Let s be the target's variance and b its covariance with the whitened predictors. The explained
share |b|²/s is convex in Σθ, so its least value is a convex problem. Its greatest is not; see
`popnoise.identify.convex.search` and docs/theory/fuv-search.md.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from popnoise.errors import InfeasibleError, ModelError
from popnoise.identify.bounds import Bounds, End
from popnoise.identify.convex.ascent import Ascent
from popnoise.identify.convex.floor import least_share
from popnoise.identify.convex.search import Watch, greatest_share
from popnoise.identify.convex.share import Share
from popnoise.identify.convex.space import Space
from popnoise.identify.structure import Structure
from popnoise.identify.subjects import Quantity, describe
from popnoise.results import Floats, Saveable

GAP = 5e-6  # the search stops once the true bound is proven to lie within this of a witness
WIDE = 2 * GAP  # an end with a wider gap is not called attained
ROUGH_GAP = 1e-4  # enough where many sets are solved, for advice and for intervals
LEAST_GAP = 1e-6  # the least that may be asked for; single solves need a hundredth of the gap
LOOSER = 1e-4  # an assumption binds if the FUV's end moves by more without it
WHOLE = 1e-7  # an FUV this near 0 or 1 is reported as 0 or 1
REDUNDANT = 1e-7  # a combination of standardised predictors with a smaller SD is left out
FOREIGN = 1e-4  # a matrix that misses Σy by more, relative to its SDs, is not of this model


@dataclass(frozen=True)
class Predictor(Saveable):
    """The best linear predictor of a quantity's deviation from its mean, under one Σθ."""

    coefficients: dict[str, float]
    """The weight of each given quantity's deviation from its own mean."""
    residual_variance: float
    fuv: float


@dataclass(frozen=True)
class Question:
    """A target to be predicted from identifiable quantities."""

    target: Floats
    predictors: Floats
    """Rows of weights on θ that give uncorrelated predictors of variance 1."""
    whitener: Floats
    """The same rows as weights on the given quantities."""
    name: str
    given: tuple[str, ...]

    @property
    def label(self) -> str:
        return f"FUV of {self.name} given {', '.join(self.given)}"

    def fuv(self, covariances: Floats) -> Floats:
        links = covariances @ self.target
        return 1 - ((links @ self.predictors.T) ** 2).sum(axis=-1) / (links @ self.target)

    def predictor(self, covariance: Floats, structure: Structure) -> Predictor:
        fitted = structure.L @ covariance @ structure.L.T
        spread = np.abs(structure.L) @ np.sqrt(np.abs(np.diag(covariance)))
        misfit = np.abs(fitted - structure.output_covariance)
        if (misfit > FOREIGN * np.outer(spread, spread)).any():
            raise ModelError(
                f"This covariance gives the outputs {fitted.round(6).tolist()}, not the model's "
                f"{structure.output_covariance.tolist()}. Pass a feasible one, such as a witness."
            )
        variance = float(self.target @ covariance @ self.target)
        if variance <= 0:
            raise ModelError(f"{self.name} has no variance in this matrix, so it has no FUV.")
        weights = self.predictors @ covariance @ self.target @ self.whitener
        fuv = float(self.fuv(covariance))
        return Predictor(dict(zip(self.given, weights.tolist(), strict=True)), fuv * variance, fuv)

    def share(self, space: Space) -> Share:
        """s and b as objectives, in units that make s equal 1 at the region's centre."""
        variance = space.linear(np.outer(self.target, self.target))
        region = space.region.scaled_to(variance)
        if (unit := region.chart[0] @ variance) <= 0:
            raise InfeasibleError(
                f"The variance of {self.name} can only be zero, so it has no FUV."
            )
        links = [space.linear(np.outer(row, self.target)) for row in self.predictors]
        scaled = np.reshape(links, (-1, len(variance))) / np.sqrt(unit)
        return Share(region, variance / unit, scaled)


def ask(structure: Structure, target: Quantity, given: Sequence[Quantity] | str | None) -> Question:
    """By default, predict from the other identifiable parameters, or failing those the outputs."""
    if given is None:
        given = [name for name in structure.identifiable if name != target] or structure.outputs
    quantities = [given] if isinstance(given, str | dict) or not np.iterable(given) else list(given)
    if not quantities:
        raise ModelError("given is empty. Name at least one output or identifiable parameter.")
    for quantity in quantities:
        if not structure.is_identifiable(quantity):
            choices = ", ".join(dict.fromkeys(structure.outputs + structure.identifiable))
            raise ModelError(
                f"{describe(quantity)} is not identifiable, so a cell's value of it is never "
                f"known and it cannot be given. Choose from {choices}."
            )
    weights = np.array([structure.weights(quantity) for quantity in quantities])
    spread = np.sqrt([structure.covariance(quantity) or np.inf for quantity in quantities])
    standardised = weights @ structure.factor / spread[:, None]
    vectors, values, _ = np.linalg.svd(standardised, full_matrices=False)
    whitener = (vectors[:, values > REDUNDANT] / values[values > REDUNDANT]).T / spread
    name, names = describe(target), tuple(map(describe, quantities))
    return Question(structure.weights(target), whitener @ weights, whitener, name, names)


def fuv_bounds(space: Space, question: Question, gap: float = GAP, watch: Watch = None) -> Bounds:
    share = question.share(space)
    if not len(share.links) or not np.vstack([share.variance, share.links])[:, 1:].any():
        centre = share.region.chart[0]
        least = greatest = _end(space, question, share(centre), centre, True, +1)
    else:
        least = _end(space, question, *greatest_share(share, gap, watch), +1)
        greatest = _end(space, question, *least_share(share, gap), -1)
    return Bounds(question.label, least, greatest)


def _end(
    space: Space, question: Question, share: float, point: Floats, attained: bool, sign: int
) -> End:
    """The FUV's end from a proven limit on the share: its greatest if `sign` is 1."""
    witness = space.witness(point)
    value = float(np.clip(1 - share, 0, 1))
    if abs(value - round(value)) < WHOLE:
        value = float(round(value))

    trivial = value == (1 if sign < 0 else 0)
    loosens = partial(_passes, question, witness, share, sign)
    explain = tuple if trivial else partial(space.binding, witness, loosens)
    gap = abs(float(question.fuv(witness)) - value)
    return End(value, witness, gap, attained and gap <= WIDE, explain, settled=gap <= WIDE)


def _passes(question: Question, witness: Floats, share: float, sign: int, wider: Space) -> bool:
    """Whether a wider set has a share clearly beyond the witness's."""
    freed = question.share(wider)
    if sign < 0:
        return least_share(freed, GAP)[0] < share - LOOSER
    variance = question.target @ witness @ question.target
    unit = question.target @ wider.covariance(freed.region.chart[0]) @ question.target
    slopes = question.predictors @ witness @ question.target / variance * np.sqrt(unit)
    ascent = Ascent(freed, GAP)
    ascent.ascend(slopes, share + 2 * LOOSER)
    return ascent.best > share + LOOSER
