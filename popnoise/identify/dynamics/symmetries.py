"""Closed forms of the directions in which an ODE's parameters can move unseen, from symident."""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from popnoise.errors import ModelError
from popnoise.formulas import Formula, FormulaError, parse
from popnoise.identify.dynamics.ode_system import OdeSystem
from popnoise.identify.dynamics.rewriting import Rewriter
from popnoise.identify.naming import Names
from popnoise.progress import progress_bars
from popnoise.results import Floats

SECONDS = 40


@dataclass(frozen=True)
class Symmetries:
    """symident's continuous symmetries, as they move the parameters. Some may be missing."""

    aliases: list[str]
    """symident's name for each of the system's constants."""
    derived: dict[str, Formula]
    """Further known constants, such as the logarithm of a dose, by alias."""
    generators: list[dict[str, Formula]]
    constants: Names

    def compute_directions(self, point: Floats, rng: np.random.Generator) -> Floats:
        """Return a row for each direction, at this point and a random initial state."""
        values = defaultdict(lambda: rng.uniform(0.5, 2), zip(self.aliases, point, strict=True))
        constants = dict(zip(self.constants, point, strict=True))
        values |= {alias: formula.compute(constants) for alias, formula in self.derived.items()}
        rows = [
            [generator[name].compute(values) if name in generator else 0 for name in self.aliases]
            for generator in self.generators
        ]
        return np.array(rows, float).reshape(-1, len(point))


def prepare_search(system: OdeSystem) -> Callable[[], Symmetries | None]:
    """Validate the formulas, and return a function that runs symident on them.

    That function returns None if symident fails, times out, or lacks a closed form.
    """
    if not find_spec("symident"):
        raise ModelError(
            "An ODE needs the optional package symident. Install popnoise's extra for it, with "
            'pip install ".[ode]" in a clone, or remove the [ode] table.'
        )
    write = Rewriter([*system.parameters, *system.equations, *system.inputs], system.known)
    alias = write.alias
    arguments = {
        "odes": {alias[state]: write(formula) for state, formula in system.equations.items()},
        "observables": {f"y{k}": write(formula) for k, formula in enumerate(system.observed)},
        "trafo": {alias[state]: write(formula) for state, formula in system.initial.items()}
        or None,
        "known_inputs": [alias[name] for name in system.inputs],
    }
    written = json.dumps(arguments)
    fixed = [alias[name] for name in (*write.known, *write.derived) if alias[name] in written]
    return partial(_search_symmetries, system, write, arguments | {"fixed": fixed})


def _search_symmetries(
    system: OdeSystem, write: Rewriter, arguments: dict[str, Any]
) -> Symmetries | None:
    found = _run(arguments)
    if found is None or not all(found["generators"]):
        return None
    own = [write.alias[name] for name in system.parameters]
    try:
        derived = {write.alias[text]: parse(text) for text in write.derived}
        generators = [
            {name: parse(text) for name, text in generator.items() if name in own}
            for generator in found["generators"]
        ]
    except FormulaError:  # a closed form that is too long, or uses another function
        return None
    # symident does not list a parameter that cancels, or that reaches nothing observed.
    generators += [{name: parse("1")} for name in own if name not in found["coordinates"]]
    aliases = [write.alias[name] for name in system.constants]
    return Symmetries(aliases, derived, generators, system.constants)


def _run(arguments: dict[str, Any]) -> dict[str, Any] | None:
    command = [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))]
    try:
        with progress_bars() as bars:
            bars.add_task("Searching the ODE for symmetries", total=None)
            text = json.dumps(arguments)
            done = subprocess.run(
                command, input=text, capture_output=True, text=True, timeout=SECONDS
            )
    except subprocess.TimeoutExpired:
        return None
    if done.returncode:
        return None
    return json.loads(done.stdout.splitlines()[-1])
