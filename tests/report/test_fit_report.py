"""The folder and the report of a fit."""

import json

import numpy as np
import pandas as pd
import pytest

import popnoise
from popnoise.report.prose import answer, methods

TAIL_SENTENCE = "depends on the prior for cells brighter than those measured"


def simulate_table(cell_count, log_sd):
    rng = np.random.default_rng(1)
    means = 100 * rng.lognormal(0, log_sd, cell_count)
    first, second = means * rng.normal(1, 0.1, (2, cell_count))
    return pd.DataFrame({"a": first, "b": second})


@pytest.fixture(scope="module")
def one_reporter():
    return popnoise.analyse(simulate_table(300, 0.2), reporter="a", method="fit", seed=1)


def test_report_names_the_group_whose_tail_prior_matters(tmp_path):
    light = simulate_table(1000, 0.1).assign(strain="light")
    rng = np.random.default_rng(2)
    first, second = 100 * rng.lognormal(0, 1.5, 150) * rng.lognormal(0, 0.2, (2, 150))
    heavy = pd.DataFrame({"a": first, "b": second, "strain": "heavy"})
    table = pd.concat([light, heavy], ignore_index=True)
    analysis = popnoise.analyse(table, by="strain", method="fit", seed=1)
    analysis.save(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"The answer for strain=heavy {TAIL_SENTENCE}" in page
    assert "In 1 of 2 fits, an upper limit" in page
    assert page.count('alt="The observed cells beside data simulated') == 2


def test_methods_count_the_censored_events():
    table = simulate_table(400, 0.3).clip(upper=150)
    analysis = popnoise.analyse(table, detector_max=150, method="fit", seed=1)
    count = (table == 150).any(axis=1).sum()
    assert f"Saturated events ({count}) were treated as right-censored" in methods(analysis, None)


def test_folder_of_one_reporter_has_only_the_total(one_reporter, tmp_path):
    one_reporter.save(tmp_path)
    figures = {path.stem for path in tmp_path.glob("*.png")}
    assert figures == {"histogram", "posterior", "predictive"}
    assert [path.name for path in tmp_path.glob("*.csv")] == ["summary.csv"]
    (group,) = json.loads((tmp_path / "summary.json").read_bytes())["groups"]
    assert group["total"]["value"] == pytest.approx(0.05, rel=0.2)
    assert [group[name] for name in ("intrinsic", "extrinsic", "epsilon")] == [None] * 3
    assert "total noise" in answer(one_reporter, None)
    post = one_reporter.groups[0].noise
    loaded = popnoise.load(tmp_path / "posterior.nc")
    assert loaded.to_dict() == post.to_dict()
    assert repr(loaded) == repr(post)


def test_one_reporter_has_checks_but_no_single_cells(one_reporter):
    post = one_reporter.groups[0].noise
    assert list(post.to_frame().index) == ["total"]
    assert post.posterior_predictive().to_frame()["inside"].tolist() == [True, True]
    assert list(post.to_arviz()["posterior_predictive"].data_vars) == ["average"]
    for method in (post.cells, post.noise_curve, post.plot_cells):
        with pytest.raises(popnoise.OptionError, match="needs two reporters"):
            method()


def test_trend_of_one_fitted_reporter_of_counts(tmp_path):
    rng = np.random.default_rng(1)
    doses = np.repeat([1, 2, 3], 500)
    counts = rng.poisson(3 * doses * rng.gamma(20, 1 / 20, len(doses)))
    table = pd.DataFrame({"GFP": counts, "dose": doses})
    options = {"reporter": "GFP", "by": "dose", "trend": "dose", "method": "fit", "seed": 1}
    comparison = popnoise.compare(table, **options)
    assert "total" in repr(comparison)
    assert "Fano factor" in [row[0] for row in comparison.analysis.groups[0].noise.table()[1]]
    assert len(comparison.to_frame()) == 2
    with pytest.raises(popnoise.OptionError, match="needs two reporters"):
        comparison.analysis.cells()
    comparison.save(tmp_path)
    text = (tmp_path / "summary.json").read_text(encoding="utf-8")
    document = json.loads(text, parse_constant=pytest.fail)
    totals = [group["total"]["value"] for group in document["groups"]]
    assert totals == pytest.approx([1 / (3 * dose) + 1 / 20 for dose in (1, 2, 3)], rel=0.2)
    assert document["trend"]["total"]["value"] < 0
