"""A very small or very large number in the solver has a name that says what it guards."""

import ast
from pathlib import Path

import pytest

import popnoise.identify

FOLDER = Path(popnoise.identify.__file__).parent


def bare_literals(source):
    return {
        (node.lineno, node.value)
        for function in ast.walk(ast.parse(source))
        if isinstance(function, ast.FunctionDef | ast.Lambda)
        for node in ast.walk(function)
        if isinstance(node, ast.Constant) and isinstance(node.value, float)
        if 0 < node.value < 0.01 or node.value > 1000
    }


@pytest.mark.parametrize("path", sorted(FOLDER.rglob("*.py")), ids=lambda path: path.stem)
def test_no_function_holds_a_bare_tolerance(path):
    assert not bare_literals(path.read_text(encoding="utf-8"))


def test_the_scan_finds_only_bare_tolerances():
    source = "NAMED = 1e-9\ndef f(x):\n    return -1e-7 < x + 0.0 + 0.5 < 1e4"
    assert bare_literals(source) == {(3, 1e-7), (3, 1e4)}
