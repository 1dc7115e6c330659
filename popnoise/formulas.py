"""Arithmetic that users type. It is parsed into steps, and never run as Python."""

import ast
import functools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from popnoise.errors import ModelError, OptionError

LONGEST, DEEPEST = 2000, 100

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|`(?P<quoted>[^`]+)`|(?P<name>[^\W\d][\w.]*)|(?P<sign>\*\*|[-+*/^()−×·])|(?P<other>\S)"
)
_SPELLINGS = {"^": "**", "−": "-", "×": "*", "·": "*"}
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}

type Step = tuple[str, Any]
"""("name", text), ("number", value), or an operation and how many operands it takes."""
type Operations = Mapping[str, Callable[..., Any]]

_FUNCTIONS: dict[str, list[Step]] = {
    "exp": [("exp", 1)],
    "log": [("log", 1)],
    "ln": [("log", 1)],
    "log2": [("log", 1), ("number", math.log(2)), ("/", 2)],
    "log10": [("log", 1), ("number", math.log(10)), ("/", 2)],
    "sqrt": [("number", 0.5), ("^", 2)],
}
NUMERIC: Operations = {
    "number": np.float64,
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "exp": np.exp,
    "log": np.log,
}


class FormulaError(ModelError, OptionError):
    """A formula cannot be read. It may be part of a model, or the value of an option."""


@dataclass(frozen=True)
class Formula:
    text: str
    steps: tuple[Step, ...]
    """Operands come before their operation."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(value for kind, value in self.steps if kind == "name"))

    def compute(self, values: Mapping[str, Any], operations: Operations = NUMERIC) -> Any:
        """The result for `values` of the names: NaN or infinite where it is undefined."""
        stack: list[Any] = []
        with np.errstate(all="ignore"):
            for kind, value in self.steps:
                if kind in ("name", "number"):
                    stack.append(values[value] if kind == "name" else operations[kind](value))
                else:
                    stack[-value:] = [operations[kind](*stack[-value:])]
        return stack[0]


def definition(text: str) -> tuple[str | None, str]:
    """The two sides of "name = formula"; None for the name if there is only a formula."""
    if found := re.fullmatch(r"\s*(?:`([^`]+)`\s*|([^`=]+))=(.*)", text, re.DOTALL):
        return (found[1] or found[2]).strip(), found[3].strip()
    return None, text


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> Formula:
    """Read numbers, names, + - * / ^, brackets and a few functions. Odd names go in backticks."""
    if len(text) > LONGEST:
        raise FormulaError(f"A formula has {len(text):,} characters, and the limit is {LONGEST:,}.")

    def refusal(reason: str) -> FormulaError:
        shown = text if len(text) < 80 else f"{text[:77]}…"
        return FormulaError(
            f"Cannot read the formula {shown!r}: {reason}. Use numbers, names, + - * / ^, brackets "
            f"and {', '.join(_FUNCTIONS)}. Put a name with other characters in `backticks`."
        )

    # Python's parser sees only signs and stand-ins, so a parameter may be called lambda.
    leaves: dict[str, Step] = {}
    words: list[str] = []
    for token in _TOKEN.finditer(text):
        if token["other"]:
            raise refusal(f"it holds {token[0]!r}")
        if token["number"] and math.isinf(float(token[0])):
            raise refusal("a number is too large")
        words.append(_SPELLINGS.get(token[0], token[0]) if token["sign"] else f"_{len(words)}")
        name = token["quoted"] or token["name"]
        if not token["sign"]:
            leaves[words[-1]] = ("name", name) if name else ("number", float(token[0]))

    def steps(node: ast.expr, depth: int) -> Iterator[Step]:
        if depth > DEEPEST:
            raise RecursionError
        match node:
            case ast.Name(word):
                yield leaves[word]
            case ast.BinOp(left, sign, right) if type(sign) in _SIGNS:
                yield from steps(left, depth + 1)
                yield from steps(right, depth + 1)
                yield _SIGNS[type(sign)], 2
            case ast.UnaryOp(sign, operand):
                yield from steps(operand, depth + 1)
                yield from [("number", -1.0), ("*", 2)] if isinstance(sign, ast.USub) else []
            case ast.Call(ast.Name(word), [argument], []) if leaves[word][1] in _FUNCTIONS:
                yield from steps(argument, depth + 1)
                yield from _FUNCTIONS[leaves[word][1]]
            case ast.Call(ast.Name(word)) if leaves[word][1] not in _FUNCTIONS:
                raise refusal(f"{leaves[word][1]!r} is no function, or lacks a * after it")
            case _:
                raise SyntaxError

    try:
        return Formula(text, tuple(steps(ast.parse(" ".join(words), mode="eval").body, 0)))
    except RecursionError, MemoryError:
        raise refusal(f"it nests over {DEEPEST} operations") from None
    except SyntaxError:
        raise refusal("a sign, a value or a bracket is missing or out of place") from None
