"""Every public function says what it takes, gives and raises, with an example that runs."""

import doctest
import inspect
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import popnoise

BUILT_BY_USERS = ["Assumption", "Constraint", "FeasibleSet", "MeasuredSet"]
CALLS = {
    name: call
    for name in popnoise.__all__
    if inspect.isfunction(call := getattr(popnoise, name)) or name in BUILT_BY_USERS
}
CALLS |= {
    name: getattr(popnoise.MeasuredSet, name) for name in ("from_cells", "from_draws", "from_fit")
}


@pytest.mark.parametrize("name", CALLS)
def test_every_argument_is_described(name):
    text = inspect.getdoc(CALLS[name])
    arguments = re.search(r"^Args:\n(.*?)\n\n", text, re.M | re.S)[1]
    described = re.findall(r"^    \**(\w+):", arguments, re.M)
    assert sorted(described) == sorted(inspect.signature(CALLS[name]).parameters)
    assert "\nRaises:\n" in text
    assert name in BUILT_BY_USERS or "\nReturns:\n" in text


@pytest.mark.parametrize("name", CALLS)
def test_the_example_runs(name, tmp_path, monkeypatch):
    for folder in ("models", "examples"):
        shutil.copytree(Path(__file__).parent.parent / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    names = {"popnoise": popnoise, "np": np}
    example = doctest.DocTestParser().get_doctest(CALLS[name].__doc__, names, name, None, None)
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted
    assert not outcome.failed
