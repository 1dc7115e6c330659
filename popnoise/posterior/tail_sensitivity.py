"""Detect noise that depends on cells brighter than any observed, which only the prior describes."""

import numpy as np
import xarray as xr

from popnoise.posterior.fitted_model import FittedModel, extract_draws, thin_draws
from popnoise.posterior.mixture.model import MixtureModel
from popnoise.remarks import Remark

MAX_UPPER_LIMIT_RATIO = 1.5
MAX_DRAW_COUNT = 375


def check_tail_sensitivity(trace: xr.DataTree, model: FittedModel, level: float) -> list[Remark]:
    """Return a warning if the unobserved tail raises an upper limit by over the maximum ratio."""
    if not isinstance(model, MixtureModel):
        return []
    posterior = trace["posterior"]
    components = ["total"]
    if "intrinsic" in posterior:
        components = ["intrinsic", "extrinsic"]
    draws = thin_draws(extract_draws(posterior), MAX_DRAW_COUNT)
    truncated_noise = model.compute_truncated_noise(draws)
    probability = (1 + level) / 2
    truncated_limits = {}
    ratios = {}
    for name in components:
        truncated_limits[name] = float(np.quantile(truncated_noise[name], probability))
        ratios[name] = np.quantile(posterior[name].to_numpy(), probability) / truncated_limits[name]
    sensitive = [name for name in components if ratios[name] > MAX_UPPER_LIMIT_RATIO]
    if not sensitive:
        return []
    component = max(sensitive, key=ratios.__getitem__)
    remark = Remark(
        "tail-prior-sensitive",
        components=sensitive,
        component=component,
        truncated_upper=truncated_limits[component],
    )
    return [remark]
