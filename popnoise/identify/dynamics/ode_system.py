"""An ODE with its observations, and the roles of the names in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from popnoise.formulas import Formula
from popnoise.identify.naming import Names

TIME = ("t", "time")


@dataclass(frozen=True)
class OdeSystem:
    equations: Mapping[str, Formula]
    observed: Sequence[Formula]
    initial: Mapping[str, Formula]
    known: Names
    inputs: Names

    @property
    def formulas(self) -> list[Formula]:
        return [*self.initial.values(), *self.observed, *self.equations.values()]

    @cached_property
    def parameters(self) -> Names:
        """Those of the initial values and the observations first: they are often mere scales."""
        others = {*self.equations, *self.known, *self.inputs, *TIME}
        return tuple(dict.fromkeys(n for f in self.formulas for n in f.names if n not in others))

    @property
    def constants(self) -> Names:
        """The parameters, and then the known constants. A point has a value for each."""
        return (*self.parameters, *self.known)

    @property
    def free_states(self) -> Names:
        """The states whose initial values are unknown."""
        return tuple(state for state in self.equations if state not in self.initial)
