"""The warning that cells brighter than any observed decide the upper limit."""

import numpy as np
import pytest

import popnoise
from popnoise.posterior.fitted_model import extract_draws


def fit_and_get_tail_warning(cell_count, log_sd, seed, is_bounded=False):
    rng = np.random.default_rng(seed)
    means = rng.lognormal(0, log_sd, cell_count)
    pair = means * rng.lognormal(0, 0.2, (2, cell_count))
    detector_max = None
    if is_bounded:
        detector_max = 1.1 * pair.max()
    post = popnoise.fit(*pair, seed=seed, detector_max=detector_max)
    warnings = {warning.code: warning for warning in post.warnings}
    return post, warnings.get("tail-prior-sensitive")


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_small_sample_of_a_long_tail_is_reported(seed):
    post, warning = fit_and_get_tail_warning(200, 1.5, seed)
    assert "extrinsic" in warning.values["components"]
    component = warning.values["component"]
    # Without the unobserved tail, the limit is near the sample's own value.
    sample_value = getattr(post.closed_form, component).value
    assert sample_value / 2 < warning.values["truncated_upper"] < 3 * sample_value


@pytest.mark.parametrize(
    ("cell_count", "log_sd", "is_bounded"),
    [(200, 0.3, False), (20_000, 0.8, False), (200, 1.5, True)],
)
def test_tail_that_the_data_determine_is_not_reported(cell_count, log_sd, is_bounded):
    _, warning = fit_and_get_tail_warning(cell_count, log_sd, 1, is_bounded=is_bounded)
    assert warning is None


def test_censored_cells_count_as_observed():
    rng = np.random.default_rng(4)
    pair = rng.lognormal(0, 0.5, 600) * rng.lognormal(0, 0.2, (2, 600))
    post = popnoise.fit(*np.minimum(pair, 2), seed=1)
    truncated = post.fitted_model.compute_truncated_noise(extract_draws(post.trace["posterior"]))
    assert np.median(truncated["extrinsic"]) == pytest.approx(post.extrinsic.value, rel=0.1)
