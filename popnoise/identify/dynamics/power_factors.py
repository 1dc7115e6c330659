"""Factors such as `D^n` or `K^n + D^n`, of which identifiable products may be made."""

from functools import partial

from popnoise.formulas import NUMERIC
from popnoise.identify.dynamics.expressions import (
    ATOMIC,
    PRECEDENCE,
    Expression,
    combine_expressions,
    format_name,
    format_number,
)
from popnoise.identify.dynamics.ode_system import OdeSystem
from popnoise.identify.dynamics.rewriting import quoted


def find_power_factors(system: OdeSystem) -> list[str]:
    """Return formulas in the constants, each of which can be multiplied without brackets.

    They are the ODE's transcendental subexpressions, and then each constant raised to each of its
    unknown exponents, since `(A/V)^h` passes its exponent on to whatever the state A is made of.
    """
    factors: list[str] = []
    exponents: list[str] = []

    def apply_operation(sign: str, *operands: Expression) -> Expression:
        result, last = combine_expressions(sign, *operands), operands[-1]
        if sign == "^" and last.is_constant and last.has_parameter:
            exponents.append(last.format_operand(ATOMIC))
        is_factor = result.is_constant and result.has_parameter and result.is_transcendental
        if is_factor and sign not in "*/":
            factors.append(result.format_operand(PRECEDENCE["^"]))
        return result

    operations = {sign: partial(apply_operation, sign) for sign in NUMERIC}
    for formula in system.formulas:
        names = {name: format_name(system, name) for name in formula.names}
        formula.compute(names, operations | {"number": format_number})
    # A numeric initial value is raised to the exponent as a dose is.
    numbers = [formula.compute({}) for formula in system.initial.values() if not formula.names]
    bases = [format_number(float(number)).text for number in numbers if number > 0]
    bases += map(quoted, system.constants)
    powers = [f"{base}^{exponent}" for exponent in exponents for base in bases]
    return list(dict.fromkeys(factors + powers))
