"""Install as users do, then run outside the checkout. `make wheel` runs the marked tests."""

import json
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from typer.testing import CliRunner

from popnoise import OutputError
from popnoise.cli.app import app

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
PYTHON_VERSION = (ROOT / ".python-version").read_text(encoding="utf-8").strip()


def run_command(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE).stdout


def test_every_file_names_the_same_python_version():
    specifier = SpecifierSet(PROJECT["requires-python"])
    assert list(specifier.filter(f"3.{minor}" for minor in range(8, 30))) == [PYTHON_VERSION]
    for page in (ROOT / "README.md", ROOT / "docs/tutorial.md"):
        commands = re.findall(r"python(3[.\d]*) -m venv", page.read_text(encoding="utf-8"))
        assert set(commands) == {PYTHON_VERSION}


def test_every_requirement_has_a_pin_that_meets_it():
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pins = dict(line.split(" ;")[0].split("==") for line in lines if not line.startswith("#"))
    for group in (PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()):
        for requirement in map(Requirement, group):
            assert pins[requirement.name] in requirement.specifier, requirement


def test_no_hint_installs_popnoise_from_an_index():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("notebooks/*.ipynb")]
    for path in [*pages, *ROOT.glob("popnoise/**/*.py"), *ROOT.glob("popnoise/**/*.toml")]:
        text = path.read_text(encoding="utf-8")
        assert not re.search(r"install ['\"]?popnoise(?![-\w])|example\.org", text), path


def test_new_example_writes_the_manuals_cells_and_replaces_nothing(tmp_path):
    command = ["new-example", str(tmp_path / "cells.csv")]
    assert CliRunner().invoke(app, command).exit_code == 0
    assert (tmp_path / "cells.csv").read_text() == (ROOT / "examples/simulated.csv").read_text()
    assert isinstance(CliRunner().invoke(app, command).exception, OutputError)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    run_command(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT, cwd=directory)
    return next(directory.glob("*.whl"))


@pytest.mark.install
def test_the_wheel_holds_the_package_alone(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {"popnoise/py.typed", "popnoise/__init__.pyi"} <= set(names)
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"popnoise"}


@pytest.mark.install
def test_the_wheel_runs_its_examples_without_a_clone(wheel, tmp_path):
    run_command(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    pins = ROOT / "constraints.txt"
    run_command("env/bin/pip", "install", "--quiet", "--constraint", pins, wheel, cwd=tmp_path)

    def run_popnoise(arguments):
        return run_command("env/bin/popnoise", *arguments.split(), cwd=tmp_path)

    run_popnoise("new-example cells.csv")
    options = "--reporters CFP YFP --by strain --seed 1 --json --out results"
    fitted = json.loads(run_popnoise(f"fit cells.csv {options}"))
    intrinsic = sorted(group["intrinsic"]["value"] for group in fitted["groups"])
    assert intrinsic == pytest.approx([0.01, 0.05], rel=0.2)
    assert (tmp_path / "results/report.html").exists()
    run_popnoise("new-model model.toml")
    assert b"FUV" in run_popnoise("identify model.toml --out results")
