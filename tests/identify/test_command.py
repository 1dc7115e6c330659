"""`popnoise identify`, its files and its figures."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from popnoise import FeasibleSet, OutputError, identify_model
from popnoise.cli.app import app

MODELS = sorted((Path(__file__).parents[2] / "models").glob("*.toml"))


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_paper_is_reproduced_and_stored(models, tmp_path):
    command = ["identify", models / "text_s5.toml", "--out", tmp_path]
    document = json.loads(run(*command, "--json").stdout, parse_constant=pytest.fail)
    assert (document["fuv"][0]["lower"], document["fuv"][0]["upper"]) == (0, 1)
    assert document["fuv_distribution"]["mean"] == pytest.approx(0.75, abs=0.01)
    assert document["fuv_distribution"]["max_variance"] == 5
    assert document["entries"][0]["upper"] == "Infinity"
    assert "var(theta2) ≤ 0.25" in [s["assumption"] for s in document["suggestions"]]
    assert "cov(theta1, theta3) = 0" not in [s["assumption"] for s in document["suggestions"]]
    assert json.loads((tmp_path / "identify.json").read_bytes()) == document
    assert len(list(tmp_path.glob("identify-*.pdf"))) == 4
    repeated = identify_model(models / "text_s5.toml", seed=document["options"]["seed"])
    assert repeated.distribution.mean == document["fuv_distribution"]["mean"]
    with pytest.raises(OutputError, match="earlier results"):
        run(*command)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_every_model_runs(path):
    data = path.parents[1] / "examples/fit/simulated.phi" if "subjects" in path.stem else None
    result = identify_model(path, data, draws=500, resamples=39, seed=1)
    if result.asked:
        assert all(bounds.lower < bounds.upper < np.inf for bounds in result.asked)
        return
    fuv, values = result.fuvs[0], result.distribution.values
    assert fuv.lower <= values.min() < values.max() <= fuv.upper
    assert (fuv.upper - fuv.lower < 0.9) == (path.stem != "text_s5")
    assert "not the data" in repr(result)


def test_intervals_from_data_are_stored(models, tmp_path):
    cells = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["y1", "y2"])
    cells.to_csv(tmp_path / "cells.csv")
    options = [
        "--resamples",
        9,
        "--level",
        0.8,
        "--draws",
        0,
        "--seed",
        1,
        "--out",
        tmp_path / "out",
    ]
    run("identify", models / "text_s5.toml", "--data", tmp_path / "cells.csv", *options)
    row = pd.read_csv(tmp_path / "out" / "identify-intervals.csv", index_col=0).loc["var(theta3)"]
    assert row.upper_lower < row.upper_value == pytest.approx(cells.y2.var())


def test_the_starter_runs_and_replaces_nothing(tmp_path):
    path = tmp_path / "mine.toml"
    run("new-model", path)
    assert "FUV of a given first" in run("identify", path, "--draws", 500, "--seed", 1).stdout
    with pytest.raises(OutputError, match="exists"):
        run("new-model", path)


def test_figures_carry_names_as_typed():
    names = ["$a^$", "b", "c"]
    feasible = FeasibleSet([[1, 1, 1]], [[1]], parameters=names)
    pairs = feasible.plot_pairs([(names[0], "b"), ("c", "c")], n=100, seed=1, max_variance=2)
    solid = feasible.plot_surface(*names[:2], max_variance=2)
    for figure in (pairs, solid):
        figure.savefig(io.BytesIO())
        assert any("$a^$" in axes.get_xlabel() for axes in figure.axes)
        assert "capping variances at 2" in figure.legends[0].get_texts()[-1].get_text()
