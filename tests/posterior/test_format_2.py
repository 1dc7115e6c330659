"""Stored draws are evaluated with the installed model, so its density and priors must not change.

The JSON file beside each posterior has what the release that stored it computed.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import popnoise
from popnoise.posterior.fitted_model import extract_draws

PATHS = sorted((Path(__file__).parent / "stored").glob("format-2-*.nc"))
ROW_STEP = 8  # the JSON files hold every eighth row, with 0 for NaN


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_stored_posterior_gives_its_own_numbers(path):
    post = popnoise.load(path)
    expected = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    draws = extract_draws(post.trace["posterior"])
    for name, values in post.fitted_model.compute_deterministics(draws).items():
        np.testing.assert_allclose(values, post.draws(name), rtol=1e-5)
    np.testing.assert_allclose(post.cells().fillna(0)[::ROW_STEP], expected["cells"], rtol=1e-4)
    np.testing.assert_allclose(post.noise_curve()[::ROW_STEP], expected["noise_curve"], rtol=1e-4)
    log_prior = {
        name: float(values.mean()) for name, values in post.to_arviz()["log_prior"].items()
    }
    assert log_prior == pytest.approx(expected["log_prior"])
