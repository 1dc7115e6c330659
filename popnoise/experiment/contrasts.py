"""Each condition against the reference: which replicates are paired, and the ratios."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from popnoise.errors import OptionError
from popnoise.experiment.design import Condition
from popnoise.experiment.ratios import Ratio, Side, judged, ratio_of
from popnoise.moments.noise import COMPONENTS
from popnoise.spelling import option


@dataclass(frozen=True, eq=False)
class Contrast:
    """One condition against the reference."""

    condition: Condition
    pairing: str
    """One of "paired", "nested" and "unreplicated"."""
    unpaired: tuple[str, ...]
    """Replicates left out of a paired ratio, because only one of the two conditions has them."""
    intrinsic: Ratio | None
    """None with one reporter, as is `extrinsic`."""
    extrinsic: Ratio | None
    total: Ratio

    def ratios(self) -> dict[str, Ratio]:
        return {name: ratio for name in COMPONENTS if (ratio := getattr(self, name))}


def contrast_of(
    condition: Condition,
    base: Condition,
    paired: bool | None,
    level: float,
    sides: Callable[[Condition], dict[str, Side]],
) -> Contrast:
    shared = [name for name in base.replicates if name in condition.replicates]
    every = list(base.replicates | condition.replicates)
    if paired and len(shared) < 2:
        raise OptionError(
            f"Pairing needs two replicates with the same names in {base.name} and "
            f"{condition.name}, and they share {len(shared)}. Check {option('--replicate')}, "
            f"or use {option('--unpaired')}."
        )
    if paired is None:
        paired = len(shared) >= 3 or len(shared) == len(every) == 2
    both = [
        replace(each, replicates={name: each.replicates[name] for name in shared})
        if paired and list(each.replicates) != shared
        else each
        for each in (condition, base)
    ]
    top, bottom = map(sides, both)
    replicated = any(len(each.replicates) > 1 for each in both)
    ratios = {name: ratio_of(top[name], bottom[name], paired, level) for name in top}
    return Contrast(
        condition,
        "paired" if paired else "nested" if replicated else "unreplicated",
        tuple(name for name in every if paired and name not in shared),
        ratios.get("intrinsic"),
        ratios.get("extrinsic"),
        ratios["total"],
    )


def with_holm(contrasts: Sequence[Contrast], level: float) -> tuple[Contrast, ...]:
    """The contrasts with verdicts that allow for all of their ratios."""
    ratios = iter(judged([r for each in contrasts for r in each.ratios().values()], level))
    own: list[dict[str, Any]] = [{n: next(ratios) for n in each.ratios()} for each in contrasts]
    return tuple(replace(each, **new) for each, new in zip(contrasts, own, strict=True))
