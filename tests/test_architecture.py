"""Imports run one way, and each heavy library has one home."""

import ast
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import popnoise

PACKAGE = Path(popnoise.__file__).parent
LAYERS = [
    {path.stem for path in PACKAGE.glob("[!_]*.py")},  # what everything shares
    {"data"},
    {"cells"},
    {"moments"},
    {"posterior", "identify", "genes"},
    {"experiment"},
    {"plots"},
    {"report"},
    {"cli"},
    {"__main__"},
]
HEIGHT = {part: height for height, layer in enumerate(LAYERS) for part in layer}
HOMES = {
    "pymc": {"posterior"},
    "pytensor": {"posterior"},
    "nutpie": {"posterior"},
    "arviz": {"posterior"},
    "arviz_stats": {"posterior", "identify"},
    "anndata": {"genes"},
    "symident": {"identify"},
    "cvxpy": {"identify"},
    "matplotlib": {"plots"},
    "typer": {"cli"},
}
MODULES = [path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py"]


def test_no_class_name_recurs():
    classes = [
        node.name if isinstance(node, ast.ClassDef) else node.name.id
        for path in MODULES
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(node, ast.ClassDef | ast.TypeAlias)
    ]
    assert [name for name, count in Counter(classes).items() if count > 1] == []


def imports(node, package, function=""):
    """Each name imported at run time, with the function that imports it."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, function) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package)
        yield from ((f"{module}.{alias.name}", function) for alias in node.names)
    elif not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)):
        for child in ast.iter_child_nodes(node):
            inside = node.name if isinstance(node, ast.FunctionDef) else function
            yield from imports(child, package, inside)


@pytest.mark.parametrize("path", MODULES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_imports_run_one_way(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    own, tree = parts[1], ast.parse(path.read_text(encoding="utf-8"))
    for name, function in imports(tree, ".".join(parts[:-1])):
        library, part, *_ = [*name.split("."), ""]
        assert own in HOMES.get(library, {own}), f"{name} belongs elsewhere"
        if library != "popnoise" or part == own or HEIGHT[part] == HEIGHT[own] == 0:
            continue
        # Results draw and save themselves, through an import inside that method.
        shows_itself = part in ("plots", "report") and function.startswith(("plot", "save"))
        assert HEIGHT[part] < HEIGHT[own] or shows_itself, f"{own} must not import {name}"
