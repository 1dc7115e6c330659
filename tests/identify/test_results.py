"""Results as JSON, tables and files, and the words of their messages."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import popnoise
from popnoise import MeasuredSet, ModelError, OptionError, PopnoiseError
from popnoise.identify import enumeration
from popnoise.spelling import as_flags

PARTS = {
    "bounds": lambda result: result.fuvs[0],
    "measured bounds": lambda result: result.intervals[0],
    "distribution": lambda result: result.distribution,
    "sweep": lambda result: result.sweep,
    "structure": lambda result: result.feasible.structure,
    "feasible": lambda result: result.feasible,
}


@pytest.fixture(scope="module")
def result(models, tmp_path_factory):
    """An unbounded set, under a limit that some resamples break."""
    cells = np.random.default_rng(0).normal(size=(50, 2))
    limit = f'\n[[assume]]\nvariance = "theta3"\nmax = {1.1 * cells[:, 1].var(ddof=1)}\n'
    path = tmp_path_factory.mktemp("model") / "model.toml"
    path.write_text((models / "text_s5.toml").read_text(encoding="utf-8") + limit, encoding="utf-8")
    return popnoise.identify_model(path, cells, draws=200, resamples=19, level=0.6, seed=1)


@pytest.mark.parametrize("name", PARTS)
def test_every_part_saves_strict_json_and_a_table(result, name, tmp_path):
    part = PARTS[name](result)
    document = part.to_dict()
    assert json.loads(json.dumps(document, allow_nan=False)) == document
    part.save(tmp_path / "part.json")
    assert document.items() <= json.loads((tmp_path / "part.json").read_bytes()).items()
    part.save(tmp_path / "part.csv")
    assert pd.read_csv(tmp_path / "part.csv").shape == part.to_frame().shape


def test_infinite_bounds_are_text(result):
    bounds = result.feasible.bounds("theta1", "theta2")
    assert (bounds.to_dict()["lower"], bounds.to_frame().lower[0]) == ("-Infinity", -np.inf)
    assert result.feasible.to_dict()["entries"][0]["upper"] == "Infinity"
    assert set(result.intervals[0].to_dict()["upper"].values()) == {"Infinity"}


def test_remarks_carry_their_codes(result):
    document = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    source, remark = document["remarks"]
    assert (remark["code"], remark["values"]["draws"]) == ("draws-moved", 19)
    assert document["notes"] == [source["text"], remark["text"]]
    assert document["options"] == result.options
    assert pickle.loads(pickle.dumps(result)).notes[1].values == remark["values"]


def test_a_misspelt_plot_option_is_refused(paper):
    with pytest.raises(OptionError, match="Did you mean 'max_variance'"):
        paper.plot_pairs(max_varience=5)


def test_one_call_chooses_one_seed(paper, monkeypatch):
    seeds, draw = [], enumeration.draw
    monkeypatch.setattr(enumeration, "draw", lambda *a: seeds.append(a[-1]) or draw(*a))
    paper.fuv_distribution("theta1", n=50, max_variance=5)
    assert seeds[0] is not None
    assert seeds == [seeds[0]] * 3


@pytest.mark.parametrize(
    ("slip", "keyword", "flag"),
    [
        (lambda s: s.sample(5), "max_variance=5", "--max-variance 5"),
        (lambda s: s.sample(5, max_variance=0.1), "max_variance=0.1 is", "--max-variance 0.1 is"),
        (lambda s: s.sample(5, max_variance=-1), "max_variance must", "--max-variance must"),
        (lambda s: s.sample(5, max_variance=5, seed=-1), "^seed must", "--seed must"),
        (lambda s: MeasuredSet.from_cells([[1]], [[1]], resamples=0), "^resamples", "--resamples"),
    ],
)
def test_errors_name_keywords_or_flags(paper, slip, keyword, flag):
    with pytest.raises(PopnoiseError, match=keyword):
        slip(paper)
    with as_flags(), pytest.raises(PopnoiseError, match=flag):
        slip(paper)


def test_advice_names_keywords_or_flags(tmp_path):
    (path := tmp_path / "model.toml").write_text("L = [[1]]\n", encoding="utf-8")
    with pytest.raises(ModelError, match="with data="):
        popnoise.identify_model(path)
    path.write_text("L = [[1]]\noutput_covariance = [[1]]\n", encoding="utf-8")
    result = popnoise.identify_model(path, draws=0)
    assert "pass draws=1000" in repr(result)
    with as_flags():
        assert "pass --draws 1000" in repr(result)
