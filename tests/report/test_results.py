import json
import re
from html import escape

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import popnoise
from popnoise.report.prose import answer, methods

AWKWARD = ["<b>", "=1+1", "$x$", "$\\nope{$", "[red]", "_a", "../a", "A"]


def table(names, n=60, reporters=("a", "b")):
    drawn = popnoise.simulate(n * len(names), seed=1)
    columns = dict(zip(reporters, (drawn.first, drawn.second), strict=True))
    return pd.DataFrame(columns | {"strain": np.repeat(names, n)})


def test_awkward_names_stay_text_everywhere(tmp_path):
    reporters = ("<script>", "$\\bad{$")
    found = popnoise.compare(table(AWKWARD, reporters=reporters), by="strain", reference="<b>")
    found.save(folder := tmp_path / "results")
    assert list(tmp_path.iterdir()) == [folder]
    assert len({path.name.casefold() for path in folder.glob("scatter-*.png")}) == len(AWKWARD)

    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "<b>" not in page.replace("<b>Warning:</b>", "")
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    figure = found.analysis.plot_groups()
    drawn = {text.get_text() for text in figure.findobj(Text) if not text.get_parse_math()}
    for name in AWKWARD:
        assert escape(name) in page
        assert name in repr(found)
        assert name in drawn
    for name in ("summary.csv", "comparison.csv"):
        assert "'=1+1" in set(pd.read_csv(folder / name)["strain"])
    legend = popnoise.analyse(table(["_a", "$x$"]), by="strain").plot_against_mean().legends[0]
    assert {text.get_text() for text in legend.get_texts()} == {"_a", "$x$"}


def test_a_plate_stays_small_and_overwriting_leaves_no_stale_file(tmp_path):
    (tmp_path / "mine.txt").write_text("kept")
    popnoise.analyse(table(["x"]), by="strain").save(tmp_path)
    plate = popnoise.analyse(table([f"well {k}" for k in range(96)]), by="strain")
    with pytest.raises(popnoise.OutputError, match="earlier results"):
        plate.save(tmp_path)
    plate.save(tmp_path, overwrite=True)
    assert not list(tmp_path.glob("scatter*"))
    assert (tmp_path / "mine.txt").exists()
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 2e6
    summary = json.loads((tmp_path / "summary.json").read_bytes())
    frame = pd.read_csv(tmp_path / "summary.csv")
    assert summary["format_version"] == frame["format_version"][0] == 1
    assert json.loads(frame["options"][0]) | {"files": ["DataFrame"]} == summary["options"]
    assert list(frame["total"]) == pytest.approx([g["total"]["value"] for g in summary["groups"]])


def test_someone_elses_file_is_not_overwritten(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(popnoise.OutputError, match=r"summary\.csv"):
        popnoise.analyse(table(["x"]), by="strain").save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_methods_follow_the_options():
    cells = table(list("xyz") * 4).assign(area=lambda t: np.arange(len(t)) % 7)
    plain = methods(popnoise.analyse(cells, reporters=("a", "b")), None)
    options = {"size": "area", "cluster": "strain", "keep": "area=1:", "estimator": "min-mse"}
    full = methods(popnoise.analyse(cells, reporters=("a", "b"), level=0.9, **options), None)
    for phrase in ("size (area)", "Clusters (strain)", "area=1:", "mean-squared", "90%"):
        assert phrase in full
        assert phrase not in plain


def test_the_answer_names_only_what_differs():
    cells = table(["x", "y"], 2000)
    same = popnoise.compare(cells, by="strain")
    assert "no component of noise clearly differs" in answer(same.analysis, same)
    cells.loc[cells.strain == "y", "a"] += np.random.default_rng(0).normal(0, 0.2, 2000)
    changed = popnoise.compare(cells, by="strain")
    sentence = answer(changed.analysis, changed)
    assert "intrinsic noise is higher in strain=y" in sentence
    assert "extrinsic noise is" not in sentence.split("Without replicates")[0]
    assert "Without replicates" in sentence


@pytest.mark.parametrize("n", [20, 200_000])
def test_the_scatter_shows_or_counts_every_cell(n):
    drawn = popnoise.simulate(n, means="lognormal", extrinsic=0.3, seed=1)
    found = popnoise.estimate(drawn.first, drawn.second)
    figure = found.plot()
    axes, caption = figure.axes[0], figure.legends[0].get_title().get_text()
    if n > 3000:
        beyond = int(re.search(r"(\d+) beyond", caption)[1])
        assert axes.collections[0].get_array().sum() + beyond == n
    else:
        assert len(axes.collections[0].get_offsets()) == n
    (across,) = (line for line in axes.lines if line.get_label().startswith("intrinsic"))
    length = np.linalg.norm(np.diff(across.get_xydata(), axis=0))
    distances = (found.data.first - found.data.second) / np.sqrt(2)
    assert length == pytest.approx(4 * distances.std(ddof=1))


def test_the_answer_carries_what_could_make_it_mislead():
    cells = table(["x", "y"], n=500)
    cells.loc[:499, "b"] **= 3
    cells.loc[999, "strain"] = "lone"
    text = answer(popnoise.analyse(cells, by="strain"), None)
    assert "not equivalent in 1 of 2 groups" in text
    assert "Could not be used: strain=lone" in text
