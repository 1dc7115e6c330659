"""`popnoise identify` on fits and on tables of cells: its answers, its report and its figures."""

import json

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from typer.testing import CliRunner

from popnoise import MeasuredSet, ModelError, OptionError, identify_model
from popnoise.cli.app import app

OUTPUTS = ["CL/F", "V/F", "Q/F"]
MODEL = f"""
parameters = ["CL", "V", "Q", "F"]
outputs = {OUTPUTS}
[[assume]]
independent = ["CL", "V", "Q", "F"]
[[bound]]
sd = "F"
"""


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return json.loads(result.stdout, parse_constant=pytest.fail)


@pytest.mark.statistical
def test_the_published_fit_in_one_command(models, tmp_path):
    document = run(
        "identify", models / "pharmacokinetics.toml", "--json", "--seed", 1, "--out", tmp_path
    )
    correlation, variance = document["bounds"]
    assert (correlation["lower"], correlation["upper"]) == pytest.approx((-1, 0.72474), abs=1e-5)
    assert variance["upper"] == pytest.approx(0.04258, abs=1e-5)
    assert document["tipping_points"][0]["value"] == pytest.approx(0.029607, abs=1e-6)
    ends = next(
        each["upper"] for each in document["intervals"] if each["label"] == variance["label"]
    )
    assert (ends["lower"], ends["upper"]) == pytest.approx((0.014, 0.057), abs=0.006)
    page = BeautifulSoup((tmp_path / "identify-report.html").read_bytes(), "html.parser")
    assert len(page.select("img[src^='data:image/png']")) == len(list(tmp_path.glob("*.pdf"))) == 3
    headline, tipping = page.select_one(".answer").text, document["tipping_points"][0]
    assert tipping["lower"] == pytest.approx(0.020, abs=0.003)
    assert f"for c below 0.02961 (95% interval {tipping['lower']:.4f} to" in headline
    assert f"c must be below {tipping['lower']:.4f}" in headline
    assert f"0 to 0.04258 (0 to {ends['upper']:.4f} with the 95% interval" in headline
    assert "proven" not in headline
    assert "omit its uncertainty" in page.text
    assert "natural logarithms" in page.text


@pytest.fixture
def table(tmp_path):
    rng, parts = np.random.default_rng(0), []
    for strain, count, spread in (("<b>", 400, 0.1), ("=x", 400, 0.4), ("few", 10, 0.1)):
        theta = rng.normal(size=(count, 4)) * [0.2, 0.2, 0.2, spread]
        part = pd.DataFrame(np.exp(theta[:, :3] - theta[:, 3:]), columns=OUTPUTS)
        parts.append(
            part.assign(
                strain=strain, QC=rng.random(count) > 0.1, field=rng.integers(40, size=count)
            )
        )
    cells = pd.concat(parts, ignore_index=True)
    cells.loc[~cells.QC, "V/F"] = -1
    cells.to_csv(tmp_path / "cells.csv", index=False)
    (tmp_path / "model.toml").write_text(MODEL, encoding="utf-8")
    return cells


def test_groups_gates_and_clusters(table, tmp_path):
    files = tmp_path / "model.toml", "--data", tmp_path / "cells.csv", "--out", tmp_path / "out"
    options = "--by strain --keep QC=True --cluster field --resamples 39 --seed 1 --json"
    document = run("identify", *files, *options.split())
    assert [group["group"] for group in document["groups"]] == [{"strain": "<b>"}, {"strain": "=x"}]
    assert [g["bounds"][0]["upper"] for g in document["groups"]] == pytest.approx(
        [0.1, 0.4], rel=0.15
    )
    first, kept = document["groups"][0], table[table.QC & (table.strain == "<b>")]
    assert first["measured_covariance"] == pytest.approx(np.log(kept[OUTPUTS]).cov().to_numpy())
    assert first["data"]["left_out"] == {"outside the gate QC=True": 400 - len(kept)}
    assert "40 clusters" in first["notes"][1]
    assert document["failures"][0]["group"] == {"strain": "few"}
    page = BeautifulSoup((tmp_path / "out/identify-report.html").read_bytes(), "html.parser")
    assert [summary.text for summary in page.select("summary")] == ["strain=<b>", "strain==x"]
    assert set(pd.read_csv(tmp_path / "out/identify-bounds.csv").strain) == {"<b>", "'=x"}
    with pytest.raises(OptionError, match="need a table"):
        identify_model(tmp_path / "model.toml", table[OUTPUTS].to_numpy(), by="strain")


def test_errors_come_from_columns_and_formulas(table, tmp_path):
    cells = table[table.QC & (table.strain == "=x")].assign(se=lambda t: 0.1 * t["CL/F"])
    data = '[data]\nerrors = [["(se/`CL/F`)^2"], [0, 0.02], [0, 0, 0]]\n'
    (path := tmp_path / "model.toml").write_text(MODEL + data, encoding="utf-8")
    with pytest.raises(ModelError, match="opposite corrections"):
        identify_model(path, cells)
    for kind, sign in (("separate", -1), ("shrunken", 1)):
        path.write_text(f'{MODEL}{data}estimates = "{kind}"', encoding="utf-8")
        found = identify_model(path, cells, resamples=39, seed=1).measurement.covariance
        assert found - np.log(cells[OUTPUTS]).cov().to_numpy() == pytest.approx(
            sign * np.diag([0.01, 0.02, 0])
        )


def test_figures_have_the_dimension_of_the_set(oral, models):
    known = oral.assume({"independent": ["F", "CL"]}, {"independent": ["F", "V"]})
    assert known.independent_entries() == [("F", "F"), ("F", "KA")]
    assert known.independent_entries([("CL", "V"), ("V", "V")]) == [("V", "V"), ("F", "KA")]
    (plane,) = MeasuredSet.from_toml(models / "pharmacokinetics.toml", seed=1).plot_pairs(n=50).axes
    assert (plane.get_xlabel(), plane.get_ylabel()) == ("var(F)", "cov(F, KA)")
    assert len(plane.collections) == 21
    for figure in (
        known.plot_surface("CL", "V"),
        known.assume(independent=["F", "KA"]).plot_pairs(),
    ):
        assert [axes.name for axes in figure.axes] == ["rectilinear"]
        assert "then fixes" in figure.axes[0].get_ylabel()
