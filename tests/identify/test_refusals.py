"""Known causes of bias in tables of cells, limits on model files, and paths in stored results."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from popnoise import FeasibleSet, MeasuredSet, ModelError, identify_model
from popnoise.cli.app import app
from popnoise.errors import BiasError
from popnoise.identify.estimated.row_checks import check_repeated_rows

MODEL = """
parameters = ["a", "b", "c"]
outputs = ["x = a*b", "y = c"]
output_covariance = [[1], [0, 1]]
bound = [{variance = "x"}]
"""
OPTIONS = {"draws": 0, "resamples": 39, "seed": 1}


@pytest.fixture
def model_path(tmp_path):
    path = tmp_path / "model.toml"
    path.write_text(MODEL, encoding="utf-8")
    return path


@pytest.fixture
def cells():
    values = np.random.default_rng(0).lognormal(0, 0.3, (500, 2))
    return pd.DataFrame(values, columns=["x", "y"])


def test_repeated_rows_are_refused_unless_clustered(cells):
    subjects = np.arange(1500) // 3
    repeated = cells.to_numpy()[subjects]
    with pytest.raises(BiasError, match=r"rows 2, 3, 5, .*1\.7 times too narrow"):
        MeasuredSet.from_cells(np.eye(2), repeated)
    assert not MeasuredSet.from_cells(np.eye(2), repeated, cluster=subjects).warnings
    accepted = MeasuredSet.from_cells(np.eye(2), repeated, accept="rows-repeat")
    assert accepted.warnings[0].code == "rows-repeat"


@pytest.mark.parametrize("count", [20, 200, 5000])
@pytest.mark.parametrize("mean", [0.1, 1, 30])
def test_ties_of_counts_are_not_refused(count, mean):
    rng, rows = np.random.default_rng(count), pd.RangeIndex(count)
    for _ in range(20):
        counts = rng.poisson(mean, (count, 1)).astype(float)
        assert not check_repeated_rows(counts, None, rows, ())
        check_repeated_rows(np.sort(counts, axis=0), None, rows, ())


def test_gate_that_truncates_an_output_is_refused(model_path, cells, tmp_path):
    cells.to_csv(tmp_path / "cells.csv", index=False)
    arguments = ["identify", str(model_path), "--data", str(tmp_path / "cells.csv")]
    arguments += ["--keep", "x=0.8:", "--draws", "0", "--resamples", "39"]
    with pytest.raises(BiasError, match="gate-on-output"):
        identify_model(model_path, cells, keep="x=0.8:", **OPTIONS)
    accepted = CliRunner().invoke(app, [*arguments, "--accept", "gate-on-output"])
    assert accepted.exit_code == 0
    assert "is on an output" in accepted.stdout


def test_gate_that_removes_only_outliers_is_allowed(model_path, cells):
    cells.loc[:19, "x"] = [-1, 1e6] * 10
    result = identify_model(model_path, cells, keep="x=0.01:100", **OPTIONS)
    assert result.measurement.covariance[0, 0] == pytest.approx(0.09, abs=0.015)


def test_gate_that_removes_one_cell_of_a_small_sample_is_allowed(model_path, cells):
    cells = cells.head(30).copy()
    logarithms = np.log(cells.loc[1:, "x"])
    cells.loc[0, "x"] = np.exp(logarithms.mean() + 3.8 * logarithms.std(ddof=0))
    limit = 0.99 * cells.loc[0, "x"]
    result = identify_model(model_path, cells, keep=f"x=:{limit}", **OPTIONS)
    assert result.measurement.cells == 29


def test_linearisation_is_refused_only_where_it_matters(model_path):
    model_path.write_text(
        'parameters = ["a"]\noutputs = ["x = a/(1 + a)"]\ntypical = {a = 1}', encoding="utf-8"
    )
    normals = np.random.default_rng(0).normal(size=(2000, 1))
    narrow, wide = (1 / (1 + np.exp(sd * normals)) for sd in (0.1, 1.5))
    result = identify_model(model_path, narrow, **OPTIONS)
    assert result.feasible.bounds("a").upper == pytest.approx(0.01, rel=0.1)
    with pytest.raises(BiasError, match="Linearising x"):
        identify_model(model_path, wide, **OPTIONS)
    accepted = identify_model(model_path, wide, accept="linearisation-biased", **OPTIONS)
    relative_error = accepted.feasible.bounds("a").upper / np.var(1.5 * normals) - 1
    assert relative_error > 2 * np.sqrt(2 / len(normals))


def test_stored_results_hold_no_absolute_path(model_path, cells, tmp_path):
    table = cells.assign(strain=["few"] * 5 + ["a"] * 495)
    table.to_csv(tmp_path / "cells.csv", index=False)
    for name, by in (("pooled", ()), ("grouped", "strain")):
        result = identify_model(model_path, tmp_path / "cells.csv", by=by, **OPTIONS)
        result.save(tmp_path / name)
        assert result.to_dict()["options"]["model"] == "model.toml"
        for path in (tmp_path / name).iterdir():
            assert tmp_path.name.encode() not in path.read_bytes(), path.name


OVERSIZED = {
    "arrays": ("L = " + "[" * 5000 + "]" * 5000, "over 20 deep"),
    "inline tables": ("typical = " + "{a = " * 5000 + "1" + "}" * 5000, "over 20 deep"),
    "dotted keys": ("typical" + ".a" * 5000 + " = 1", "over 20 deep"),
    "table header": ("[typical" + ".a" * 900 + "]", "over 20 deep"),
    "integer": (f"L = [[{'9' * 5000}]]", "integer that is too large"),
    "integer beyond float": (f"L = [[{'9' * 400}]]", "integer that is too large"),
    "hexadecimal": (f"L = [[0x{'f' * 5000}]]", "integer that is too large"),
    "integer in a formula": (MODEL.replace("a*b", "a*" + "9" * 5000), "limit is 2,000"),
    "number in a formula": (MODEL.replace("a*b", "a*" + "9" * 400), "number is too large"),
    "assumptions": (MODEL + '[[assume]]\nvariance = "a"\nmax = 1\n' * 3000, "limit is 1,000"),
    "pairs": (
        f"{MODEL}[[assume]]\nindependent = {[f'a^{power}' for power in range(1, 3000)]}",
        "over 1,000 assumptions",
    ),
    "size": ("#" * 8_000_001, "over 8 MB"),
}


@pytest.mark.parametrize("case", OVERSIZED)
def test_oversized_model_file_is_refused(case, model_path):
    text, message = OVERSIZED[case]
    model_path.write_text(text, encoding="utf-8")
    with pytest.raises(ModelError, match=message):
        identify_model(model_path)


def test_assumption_limit_applies_in_python():
    with pytest.raises(ModelError, match="over 1,000 assumptions"):
        FeasibleSet([[1, 1]], [[1]], assumptions=[{"variance": "theta1", "max": 1}] * 3000)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
def test_command_refuses_under_a_memory_limit(model_path):
    model_path.write_text(OVERSIZED["assumptions"][0], encoding="utf-8")
    command = [sys.executable, "-m", "popnoise", "identify", str(model_path)]
    limited = ["sh", "-c", 'ulimit -v 3000000 && exec "$@"', "sh", *command]
    process = subprocess.run(limited, capture_output=True, text=True, check=False)
    assert process.returncode == 2
    assert "3,000 [[assume]] tables" in process.stderr
