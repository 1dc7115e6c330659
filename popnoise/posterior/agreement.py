"""Compare a posterior with what assumes no model: the closed form and the cells' histogram."""

from collections.abc import Collection, Mapping

import numpy as np
import xarray as xr

from popnoise.bias import is_material, require_accepted
from popnoise.moments.closed_form import NoiseEstimate
from popnoise.moments.noise import Noise
from popnoise.moments.student import critical_value
from popnoise.remarks import Remark
from popnoise.results import Interval


def compare_with_closed_form(
    intervals: Mapping[str, Interval[float]], closed_form: NoiseEstimate
) -> list[Remark]:
    """Return a warning for each component whose closed form is negative, or disagrees."""
    components = ["intrinsic", "extrinsic"]
    if closed_form.data.single:
        components = ["total"]
    # The closed form takes censored values as exact, so it is no reference where they matter.
    is_comparable = all(remark.code != "closed-form-saturated" for remark in closed_form.warnings)
    warnings = []
    for component in components:
        estimate = getattr(closed_form, component)
        if estimate.value < 0:
            warnings.append(Remark("posterior-near-zero", component=component))
        elif is_comparable and _exclude_each_other(intervals[component], estimate):
            remark = Remark("posterior-misses", component=component, closed_form=estimate.value)
            warnings.append(remark)
    return warnings


def _exclude_each_other(posterior: Interval[float], estimate: Interval[float]) -> bool:
    excludes_estimate = estimate.value < posterior.lower or estimate.value > posterior.upper
    # Under a long tail, a correct interval often excludes the closed form's value.
    excludes_median = posterior.value < estimate.lower or posterior.value > estimate.upper
    return excludes_estimate and excludes_median


def require_agreement(
    posterior: Noise, closed_form: NoiseEstimate, accept: Collection[str]
) -> None:
    """Refuse a posterior that misses the closed form by a material bias."""
    for remark in posterior.warnings:
        if remark.code != "posterior-misses":
            continue
        component = remark.values["component"]
        estimate = getattr(closed_form, component)
        bias = getattr(posterior, component).value - estimate.value
        # The interval is asymmetric, so the standard error is that of the side with the bias.
        margin = estimate.value - estimate.lower
        if bias > 0:
            margin = estimate.upper - estimate.value
        if is_material(bias, margin / critical_value(closed_form.level)):
            require_accepted(remark, accept)


def describe_misfit(trace: xr.DataTree, cell_count: int) -> list[Remark]:
    """Return a note if the cells' histogram has more weight in the noise than the mixture has."""
    if "concentration" not in trace["posterior"]:
        return []
    concentration = float(np.median(trace["posterior/concentration"].to_numpy()))
    if concentration >= cell_count:
        return []
    return [Remark("mixture-misfits", weight=cell_count / (concentration + cell_count))]
