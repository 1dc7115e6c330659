"""What an assumption or a question is about: a variance, a correlation and so on."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from popnoise.errors import ModelError, OptionError, near_matches

type Quantity = str | Mapping[str, float]
"""A parameter or an output by name, a formula in them, or a combination as {name: weight}."""
type Given = Sequence[Quantity] | str | None

SYMBOLS = {"variance": "var", "sd": "sd", "cv": "cv", "covariance": "cov", "correlation": "corr"}
PAIRED = ("covariance", "correlation")


class Combination(dict[str, float]):
    """Weights by name, as part of something that is hashed."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self))


@dataclass(frozen=True, kw_only=True)
class Subject:
    """Exactly one of these fields is given."""

    variance: Quantity | None = None
    sd: Quantity | None = None
    cv: Quantity | None = None
    covariance: Sequence[Quantity] | None = None
    correlation: Sequence[Quantity] | None = None

    KINDS: ClassVar[tuple[str, ...]] = tuple(SYMBOLS)
    NOUN: ClassVar[str] = "a quantity"

    def __post_init__(self) -> None:
        if len(kinds := [kind for kind in self.KINDS if vars(self)[kind] is not None]) != 1:
            raise ModelError(
                f"{self.NOUN.capitalize()} needs exactly one of {', '.join(self.KINDS[:-1])} and "
                f"{self.KINDS[-1]}, not {' and '.join(kinds) or 'none'}."
            )
        kind, named = kinds[0], vars(self)[kinds[0]]
        named = named.tolist() if isinstance(named, np.ndarray) else named
        listed = isinstance(named, list | tuple)
        if kind in PAIRED and not (listed and len(named) == 2):
            raise ModelError(f"{kind} needs a list of two parameter names, not {named!r}.")
        several = listed and kind in (*PAIRED, "independent")
        parts = named if several else [named]
        if not all(isinstance(part, str | Mapping) for part in parts):
            raise ModelError(f"{kind} takes parameter names as text, not {named!r}.")
        kept = tuple(part if isinstance(part, str) else Combination(part) for part in parts)
        object.__setattr__(self, kind, kept if several else kept[0])
        if self.correlation and kept[0] == kept[1]:
            raise ModelError(f"{self.subject} is always 1. Name two different parameters.")

    @classmethod
    def of(cls, keys: Any) -> Self:
        """From a table of its keys."""
        if not isinstance(keys, Mapping):
            raise ModelError(
                f'Write {cls.NOUN} as a table such as {{variance = "a"}}, not {keys!r}.'
            )
        require_keys(keys, [field.name for field in fields(cls)], cls.NOUN)
        return cls(**keys)

    @property
    def kind(self) -> str:
        return next(kind for kind in self.KINDS if vars(self)[kind] is not None)

    @property
    def keys(self) -> dict[str, Any]:
        """The one key that names the subject."""
        return {self.kind: vars(self)[self.kind]}

    @property
    def pair(self) -> tuple[Quantity, Quantity]:
        named = vars(self)[self.kind]
        return named if self.kind in PAIRED else (named, named)

    @property
    def subject(self) -> str:
        first, second = map(describe, self.pair)
        if self.kind == "covariance":
            return entry_label(first, second)
        return f"{SYMBOLS[self.kind]}({f'{first}, {second}' if self.correlation else first})"


@dataclass(frozen=True, kw_only=True)
class Query(Subject):
    """Something to be bounded, which may be the FUV of one quantity given others."""

    fuv: Quantity | None = None
    given: Given = None

    KINDS = (*SYMBOLS, "fuv")
    NOUN = "a question"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.given is not None and self.fuv is None:
            raise ModelError(f"given belongs to an FUV, not to {self.subject}.")

    @property
    def keys(self) -> dict[str, Any]:
        return super().keys | ({"given": self.given} if self.fuv else {})


def entry_label(first: str, second: str) -> str:
    return f"var({first})" if first == second else f"cov({first}, {second})"


def describe(quantity: Quantity) -> str:
    """A quantity as text, such as "a - 2 b"."""
    if not isinstance(quantity, Mapping):
        return quantity
    try:
        terms = [
            f"{'-' if weight < 0 else '+'} {f'{abs(weight):.4g} '.removeprefix('1 ')}{name}"
            for name, weight in quantity.items()
        ]
    except TypeError:
        raise ModelError(f"A combination's weights must be numbers, not {quantity!r}.") from None
    return " ".join(terms).removeprefix("+ ")


def product(powers: Mapping[str, float]) -> str:
    """Powers of names as text, such as "a^2*b/c"."""

    def factors(sign: int) -> list[str]:
        own = {name: sign * power for name, power in powers.items() if sign * power > 0}
        return [f"{name}^{power:.4g}".removesuffix("^1") for name, power in own.items()]

    return "/".join(["*".join(factors(1)) or "1", *factors(-1)])


class UnknownKeyError(ModelError, OptionError):
    """A misspelt key of a model, which may have been given as a Python keyword."""


def require_keys(table: Mapping[str, Any], keys: Collection[str], where: str) -> None:
    for key in table:
        if key not in keys:
            offer = near_matches(str(key), keys)
            raise UnknownKeyError(f"Unknown key {key!r} in {where}. {offer}")
