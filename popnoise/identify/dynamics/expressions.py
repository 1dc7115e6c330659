"""The subexpressions of an ODE's formulas as text, with only the brackets that they need."""

from typing import NamedTuple

from popnoise.identify.dynamics.ode_system import OdeSystem
from popnoise.identify.dynamics.rewriting import quoted

PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "^": 3}
ATOMIC = 4


class Expression(NamedTuple):
    text: str
    precedence: int
    is_constant: bool
    has_parameter: bool
    is_transcendental: bool = False

    def format_operand(self, min_precedence: int) -> str:
        if self.precedence < min_precedence:
            return f"({self.text})"
        return self.text


def format_name(system: OdeSystem, name: str) -> Expression:
    return Expression(quoted(name), ATOMIC, name in system.constants, name in system.parameters)


def format_number(value: float) -> Expression:
    precedence = PRECEDENCE["-"] if value < 0 else ATOMIC
    return Expression(repr(value).removesuffix(".0"), precedence, True, False)


def combine_expressions(sign: str, *operands: Expression) -> Expression:
    """Apply the operator or function `sign` to `operands`."""
    first, last = operands[0], operands[-1]
    is_constant = first.is_constant and last.is_constant
    has_parameter = first.has_parameter or last.has_parameter
    is_transcendental = first.is_transcendental or last.is_transcendental
    if len(operands) == 1:
        text, precedence, is_transcendental = f"{sign}({first.text})", ATOMIC, True
    elif sign == "*" and last.text == "-1":  # how the parser writes a negation
        text, precedence = f"-{first.format_operand(PRECEDENCE['*'])}", PRECEDENCE["*"]
    elif sign == "^":
        exponent, precedence = last.format_operand(ATOMIC), PRECEDENCE[sign]
        text = f"{first.format_operand(ATOMIC)}^{exponent}"
        is_transcendental |= not exponent.isdecimal()
    else:
        precedence = PRECEDENCE[sign]
        separator = sign.center(3 if sign in "+-" else 1)
        text = first.format_operand(precedence) + separator + last.format_operand(precedence + 1)
    return Expression(text, precedence, is_constant, has_parameter, is_transcendental)
