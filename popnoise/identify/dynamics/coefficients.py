"""The coefficients of an ODE's like terms: `g + 0.693/T` in `k - g*x - 0.693/T*x`.

The ODE depends on its parameters only through them, so they are likely to be identifiable.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from popnoise.formulas import NUMERIC
from popnoise.identify.dynamics.expressions import (
    Expression,
    combine_expressions,
    format_name,
    format_number,
)
from popnoise.identify.dynamics.ode_system import OdeSystem

ONE = format_number(1.0)
MAX_EXPANDED_TERMS = 20  # a product with more is not expanded


class _CoefficientTerm(NamedTuple):
    is_negative: bool
    coefficient: Expression
    variables: tuple[str, ...] = ()
    """The sorted factors that depend on time."""


class _Expansion(NamedTuple):
    expression: Expression
    terms: list[_CoefficientTerm]


def find_coefficients(system: OdeSystem) -> list[Expression]:
    """Return the coefficients that are sums, and the constant factors of exponentials."""
    coefficients: list[Expression] = []

    def record_sums(terms: Sequence[_CoefficientTerm]) -> None:
        like_terms = defaultdict(list)
        for term in terms:
            like_terms[term.variables].append(term)
        for group in like_terms.values():
            if len(group) > 1:
                coefficients.append(_sum_coefficients(group))

    def apply_operation(sign: str, *operands: _Expansion) -> _Expansion:
        expression = combine_expressions(sign, *(operand.expression for operand in operands))
        terms = _expand_operation(sign, operands[0], operands[-1])
        if sign == "/":
            record_sums(operands[-1].terms)
        if terms is not None:
            return _Expansion(expression, terms)
        for operand in operands:
            record_sums(operand.terms)
        constant_terms = [term for term in operands[0].terms if not term.variables]
        if sign == "exp" and constant_terms:  # exp(-a*(t - t0)) has the factor exp(a*t0)
            coefficients.append(combine_expressions("exp", _sum_coefficients(constant_terms)))
        return _create_atom(expression)

    operations = {sign: partial(apply_operation, sign) for sign in NUMERIC}
    for formula in system.formulas:
        names = {name: _create_atom(format_name(system, name)) for name in formula.names}
        record_sums(formula.compute(names, operations | {"number": _create_number}).terms)
    return [each for each in dict.fromkeys(coefficients) if each.has_parameter]


def _create_atom(expression: Expression) -> _Expansion:
    if expression.is_constant:
        return _Expansion(expression, [_CoefficientTerm(False, expression)])
    return _Expansion(expression, [_CoefficientTerm(False, ONE, (expression.text,))])


def _create_number(value: float) -> _Expansion:
    return _Expansion(
        format_number(value), [_CoefficientTerm(value < 0, format_number(abs(value)))]
    )


def _expand_operation(
    sign: str, first: _Expansion, last: _Expansion
) -> list[_CoefficientTerm] | None:
    """Return the terms of the result, or None if it does not expand."""
    if sign == "+":
        return first.terms + last.terms
    if sign == "-":
        return first.terms + [
            term._replace(is_negative=not term.is_negative) for term in last.terms
        ]
    if sign == "/" and len(last.terms) > 1:
        last = _create_atom(last.expression)
    if sign not in ("*", "/") or len(first.terms) * len(last.terms) > MAX_EXPANDED_TERMS:
        return None
    return [_combine_terms(sign, left, right) for left in first.terms for right in last.terms]


def _combine_terms(sign: str, left: _CoefficientTerm, right: _CoefficientTerm) -> _CoefficientTerm:
    """Multiply or divide."""
    if right.coefficient == ONE:
        coefficient = left.coefficient
    elif left.coefficient == ONE and sign == "*":
        coefficient = right.coefficient
    else:
        coefficient = combine_expressions(sign, left.coefficient, right.coefficient)
    variables = right.variables
    if sign == "/":
        variables = tuple(f"1/({variable})" for variable in variables)
    is_negative = left.is_negative != right.is_negative
    return _CoefficientTerm(is_negative, coefficient, tuple(sorted(left.variables + variables)))


def _sum_coefficients(terms: Sequence[_CoefficientTerm]) -> Expression:
    """Return the sum or its negative, whichever starts with a positive term."""
    total = terms[0].coefficient
    for term in terms[1:]:
        sign = "+" if term.is_negative == terms[0].is_negative else "-"
        total = combine_expressions(sign, total, term.coefficient)
    return total
