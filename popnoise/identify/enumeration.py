"""Uniform draws and figures of a feasible set (Text S5, Figure 1)."""

import functools
import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from popnoise.errors import InfeasibleError, OptionError, UnboundedError
from popnoise.identify import fuv
from popnoise.identify.assumptions import Assumption
from popnoise.identify.bounds import linear_end
from popnoise.identify.convex.draws import Draws, draw
from popnoise.identify.convex.outline import Outline, outline
from popnoise.identify.convex.space import Space, build_space
from popnoise.identify.distribution import FuvDistribution
from popnoise.identify.limits import limit_of
from popnoise.identify.naming import Names, position
from popnoise.identify.structure import Structure
from popnoise.identify.subjects import Given, Quantity, entry_label
from popnoise.identify.views import (
    DEFAULT_ENTRIES,
    MOST_ENTRIES,
    Entry,
    SurfaceView,
    independent,
    region_view,
)
from popnoise.keywords import checks_keywords
from popnoise.randomness import chosen_seed
from popnoise.results import Floats, Result
from popnoise.spelling import option, option_name

if TYPE_CHECKING:
    from popnoise.plots.style import Figure

PAIR_DRAWS = 5000
UNCUT = 1e-6  # a cap within this share of a variance's own bound cuts nothing


@checks_keywords
class Enumerable(Result):
    """The part of `FeasibleSet` that samples and draws it."""

    structure: Structure
    parameters: Names
    _space: Space

    def free_entries(self) -> list[Entry]:
        """The entries that are not fixed, those among the first parameters first."""
        names, axes = self.parameters, np.eye(len(self.parameters))
        return [
            (names[i], names[j])
            for j, i in zip(*np.tril_indices(len(names)), strict=True)
            if self._space.linear(np.outer(axes[i], axes[j]))[1:].any()
        ]

    def independent_entries(self, preferred: Sequence[Entry] = ()) -> list[Entry]:
        """Entries that vary independently and fix the rest, as many as the set has dimensions.

        They are chosen from `preferred` first, and variances before covariances, starting with
        the parameters that enter the most outputs.
        """
        reach = dict(zip(self.parameters, np.count_nonzero(self.structure.L, axis=0), strict=True))
        hidden = sorted(self.structure.hidden, key=lambda name: -reach[name])
        pairs = itertools.combinations([*hidden, *self.structure.identifiable], 2)
        asked = sorted(preferred, key=lambda entry: entry[0] != entry[1])
        ordered = [*asked, *((name, name) for name in hidden), *pairs]
        return [ordered[k] for k in independent(self._space, self.positions(ordered))]

    def drawn_entries(self, preferred: Sequence[Entry] = ()) -> list[Entry]:
        """The first few `independent_entries`; or if there is only one, those that it fixes too."""
        if len(chosen := self.independent_entries(preferred)) != 1:
            return chosen[:DEFAULT_ENTRIES]
        free = self.free_entries()
        asked = [entry for entry in preferred if entry in free or entry[::-1] in free]
        unique = {frozenset(entry): entry for entry in [*chosen, *asked, *free][::-1]}
        order = dict.fromkeys(map(frozenset, [*chosen, *asked, *free]))
        return [unique[key] for key in order][:MOST_ENTRIES]

    def dimension(self, *entries: Entry) -> int:
        """Of the set's shadow on these `entries`."""
        return len(independent(self._space, self.positions(entries)))

    @property
    def typical_variances(self) -> dict[str, float]:
        """For each parameter, a variance of the size that the outputs suggest."""
        return dict(zip(self.parameters, (self._space.scales**2).tolist(), strict=True))

    def sample(
        self, n: int, *, seed: int | None = None, max_variance: float | None = None
    ) -> Floats:
        """The covariances of `draw`, of shape (`n`, p, p), for that `seed` and `max_variance`."""
        return self.draw(n, seed=seed, max_variance=max_variance).covariances

    def draw(self, n: int, *, seed: int | None = None, max_variance: float | None = None) -> Draws:
        """`n` uniform draws, which `seed` makes repeatable, and how independent they are.

        An unbounded set needs `max_variance`, a cap on each unknown variance.
        """
        space, caps = self.capped(max_variance)
        covariances, chains = draw(space, np.minimum(caps, self._variances[1]), n, seed)
        return Draws(covariances, max_variance if np.isfinite(caps).any() else None, chains)

    def fuv_distribution(
        self,
        target: Quantity,
        given: Given = None,
        *,
        n: int = 20_000,
        seed: int | None = None,
        max_variance: float | None = None,
    ) -> FuvDistribution:
        """The FUV over uniform draws, and its average under half and four times the cap.

        `target` and `given` are as in `fuv_bounds`; `n`, `seed` and `max_variance` as in `draw`.
        """
        question, seed = fuv.ask(self.structure, target, given), chosen_seed(seed)
        bounds = fuv.fuv_bounds(self._space, question)
        draws = self.draw(n, seed=seed, max_variance=max_variance)
        values, means = question.fuv(draws.covariances), {}
        if (cap := draws.max_variance) is not None:
            means[cap] = float(values.mean())
            for other in (cap / 2, cap * 4):
                with suppress(InfeasibleError):
                    more = self.sample(n, seed=seed, max_variance=other)
                    means[other] = float(question.fuv(more).mean())
        effective = draws.effective_size(values)
        return FuvDistribution(bounds, values, effective, cap, dict(sorted(means.items())))

    def suggested_cap(self) -> float | None:
        """Five times the largest variance that the outputs suggest; None for a bounded set."""
        least, greatest = self._variances
        if np.isfinite(greatest).all():
            return None
        suggested = np.maximum(least, self._space.scales**2)
        typical = np.where(np.isinf(greatest), suggested, greatest / 5)
        return float(f"{5 * typical[greatest > least].max():.2g}")

    def outline(self, *entries: Entry, max_variance: float | None = None) -> Outline:
        """The exact edge of the set's shadow on two or three `entries`, under `max_variance`."""
        if len(entries) not in (2, 3):
            raise OptionError(f"An outline needs two or three entries, not {len(entries)}.")
        space, caps = self.capped(max_variance)
        return outline(space, self.positions(entries), caps)

    def positions(self, entries: Sequence[Entry]) -> list[tuple[int, int]]:
        """The row and column of each of `entries`, which are pairs of parameter names."""
        if not all(np.shape(entry) == (2,) for entry in entries):
            raise OptionError(f"Each entry must be a pair of parameter names, not {entries!r}.")
        return [(position(a, self.parameters), position(b, self.parameters)) for a, b in entries]

    def plot_pairs(
        self,
        entries: Sequence[Entry] | None = None,
        *,
        n: int = PAIR_DRAWS,
        seed: int | None = None,
        max_variance: float | None = None,
    ) -> "Figure":
        """Text S5's Figure 1, left: uniform draws of each pair of entries, under the exact edge.

        `entries` are pairs of parameter names, by default the `drawn_entries`. If one of them fixes
        the rest, they are drawn against it. `n`, `seed` and `max_variance` are as in `draw`.
        """
        from popnoise.plots.regions import plot_region

        entries = self.drawn_entries() if entries is None else entries
        return plot_region(region_view(self, entries, (), n, seed, max_variance))

    def plot_surface(
        self, first: str, second: str, *, max_variance: float | None = None
    ) -> "Figure":
        """Text S5's Figure 1, right: the variances of `first` and `second`, and their covariance.

        If they have one dimension between them, it is drawn flat. `max_variance` is as in `draw`.
        """
        from popnoise.plots.regions import plot_surface

        entries = [(first, first), (second, second), (first, second)]
        if self.dimension(*entries) == 1:
            return self.plot_pairs(entries, max_variance=max_variance)
        edge = self.outline(*entries, max_variance=max_variance)
        cap = max_variance if edge.cap_made.any() else None
        labels = [entry_label(*entry) for entry in entries]
        return plot_surface(SurfaceView(labels, edge, cap, self.structure.model.caption))

    @functools.cached_property
    def _variances(self) -> Floats:
        """The least variance of each parameter, and the greatest."""
        units = [np.diag(unit) for unit in np.eye(len(self.parameters))]
        return np.array(
            [[linear_end(self._space, unit, sign).value for unit in units] for sign in (-1, 1)]
        )

    def capped(self, cap: float | None) -> tuple[Space, Floats]:
        """A bounded space, and each variance's cap: infinite where the cap cuts nothing."""
        require_cap(cap)
        (least, greatest), names = self._variances, np.array(self.parameters)
        if cap is None:
            if loose := ", ".join(names[np.isinf(greatest)]):
                raise UnboundedError(
                    f"The variance of {loose} has no upper bound, so the set cannot be enumerated. "
                    f"Cap it, for example with {_cap_option(self.suggested_cap())}."
                )
        elif (cut := (greatest > cap * (1 + UNCUT)) & (greatest > least)).any():
            stated = [Assumption(variance=str(name), max=cap) for name in names[cut]]
            caps = [limit_of(assumption, self.structure) for assumption in stated]
            try:
                space = build_space(self.structure, [*self._space.assumptions, *caps])
            except InfeasibleError as error:
                raise InfeasibleError(f"{_cap_option(cap)} is too low. {error}") from None
            return space, np.where(cut, cap, np.inf)
        return self._space, np.full(len(names), np.inf)


def require_cap(cap: object) -> None:
    if cap is not None and not (isinstance(cap, Real) and 0 < float(cap) < math.inf):
        name = option_name("--max-variance")
        raise OptionError(f"{name} must be a positive, finite number, not {cap!r}.")


def _cap_option(cap: float | None) -> str:
    return option(f"--max-variance {cap:g}")
