"""Every result has `to_dict` and `save`, and `to_frame` if it is a table."""

import json
from pathlib import Path

import pandas as pd
import pytest

import popnoise
from popnoise.display import Displayable
from popnoise.results import Result

DRAWN = popnoise.simulate(200, seed=1)
PAIR = DRAWN.first, DRAWN.second
TABLE = pd.DataFrame({"a": PAIR[0], "b": PAIR[1], "strain": ["x", "=y"] * 100})
TABLES = {
    "estimate": lambda: popnoise.estimate(*PAIR),
    "copies": lambda: popnoise.estimate_copies(PAIR[0], sum(PAIR)),
    "estimators": lambda: popnoise.estimate(*PAIR).estimators(),
    "cells needed": lambda: popnoise.cells_needed(*PAIR),
    "for each group": lambda: popnoise.analyse(TABLE, by="strain").cells_needed(),
    "predictive check": lambda: popnoise.prior_predictive(*PAIR),
}


def descendants(kind):
    return {kind}.union(*map(descendants, kind.__subclasses__()))


def test_whatever_prints_itself_is_a_result():
    for name in popnoise.__all__:
        getattr(popnoise, name)
    assert descendants(Displayable) - descendants(Result) == {Displayable}


@pytest.mark.parametrize("name", TABLES)
def test_results_save_as_json_and_csv(name, tmp_path):
    result = TABLES[name]()
    result.save(tmp_path / "result.json")
    stored = json.loads((tmp_path / "result.json").read_bytes(), parse_constant=pytest.fail)
    assert stored.items() >= (result.to_dict() | {"format_version": 1}).items()
    result.save(tmp_path / "result.csv")
    assert pd.read_csv(tmp_path / "result.csv").shape == result.to_frame().reset_index().shape
    for path, message in (("result.csv", "exists"), ("result.xlsx", "must end in")):
        with pytest.raises(popnoise.OutputError, match=message):
            result.save(tmp_path / path)


def test_results_that_are_no_tables_save_as_json(tmp_path):
    feasible = popnoise.FeasibleSet([[1, 1]], [[1]])
    predictor = feasible.predictor([[0.5, 0], [0, 0.5]], "theta1")
    for result in (DRAWN, feasible.draw(5, seed=1, max_variance=2), predictor):
        result.save(tmp_path / "result.json", overwrite=True)
        stored = json.loads((tmp_path / "result.json").read_bytes())
        assert stored.items() > result.to_dict().items()


def test_a_name_never_belies_its_format(tmp_path):
    post = popnoise.load(Path(__file__).parent / "posterior/stored/format-1.nc")
    post.save(tmp_path / "post.json")
    assert json.loads((tmp_path / "post.json").read_bytes())["cells"] == post.n
    with pytest.raises(popnoise.OutputError, match="fill a folder"):
        popnoise.analyse(TABLE).save(tmp_path / "analysis.json")


def test_a_long_table_is_laid_out_as_a_short_one(monkeypatch):
    from popnoise import display

    cells = popnoise.simulate(600, seed=1)
    labels = [f"井{k % 12 * 9}" for k in range(600)]
    table = pd.DataFrame({"CFP": cells.first, "YFP": cells.second, "well": labels})
    analysis = popnoise.analyse(table, by="well")
    by_rich = repr(analysis)
    monkeypatch.setattr(display, "MANY_ROWS", 3)
    assert repr(analysis) == by_rich
