"""Files that earlier commits stored give the numbers that those commits gave.

Each file's name has its commit, and the JSON file beside it has what that commit computed.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import popnoise

STORED = Path(__file__).parent / "stored"
NAMES = [
    "f29c31f-blank-size",
    "f29c31f-normal",
    "1374b3b-clusters-blank",
    "1374b3b-long-tail",
    "911f6d9-clusters-sizes",
    "911f6d9-normal",
]
CELL_STEP = 4  # the JSON files hold every fourth cell and every sixth point of the curve
CURVE_STEP = 6


@pytest.fixture(scope="module", params=NAMES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def post(name):
    return popnoise.load(STORED / f"format-1-{name}.nc")


@pytest.fixture(scope="module")
def expected(name):
    return json.loads((STORED / f"format-1-{name}.json").read_text(encoding="utf-8"))


def test_summary_and_draws_are_unchanged(post, expected):
    document = post.to_dict()
    assert {key: document[key] for key in expected["summary"]} == expected["summary"]
    for component, draws in expected["draws"].items():
        assert post.draws(component).tolist() == draws


def test_cells_are_unchanged(post, expected):
    np.testing.assert_allclose(post.cells()[::CELL_STEP], expected["cells"], rtol=1e-6)


def test_noise_curve_is_unchanged(name, post, expected):
    curve = post.noise_curve()
    if name.startswith("f29c31f"):  # that commit had no curve
        assert (curve["variance_lower"] < curve["variance_upper"]).all()
    else:
        np.testing.assert_allclose(curve[::CURVE_STEP], expected["noise_curve"], rtol=1e-6)


def test_predictive_check_is_unchanged(post, expected):
    table = post.posterior_predictive().to_frame()[["observed", "lower", "upper"]]
    np.testing.assert_allclose(table, expected["predictive"], rtol=1e-6)


def test_saving_again_keeps_the_format_and_the_numbers(post, tmp_path):
    path = tmp_path / "copy.nc"
    post.save(path)
    copy = popnoise.load(path)
    assert xr.load_datatree(path).attrs["format_version"] == 1
    assert copy.to_dict() == post.to_dict()
    pd.testing.assert_frame_equal(copy.cells(), post.cells())


def test_plots_have_their_panels(post):
    assert len(post.plot_posterior().axes) == 4
    assert len(post.plot_cells().axes) == 1 + post.scaled
    assert len(post.plot_predictive().axes) == 2


def test_infinite_upper_limit_is_kept():
    post = popnoise.load(STORED / "format-1-1374b3b-long-tail.nc")
    assert post.extrinsic.upper == np.inf


def test_to_arviz_asks_for_a_new_fit():
    with pytest.raises(popnoise.DataError, match="Fit the cells again"):
        popnoise.load(STORED / "format-1-911f6d9-normal.nc").to_arviz()
