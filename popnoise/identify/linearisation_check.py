"""Whether linearising the outputs matters, given the precision of the estimated Σy."""

from collections.abc import Collection

import numpy as np

from popnoise.bias import is_material, require_accepted
from popnoise.identify.estimated.measurement import Measurement, even_normals
from popnoise.identify.estimated.triangles import matrices
from popnoise.identify.feasible import FeasibleSet
from popnoise.remarks import Remark

DRAW_COUNT = 2**13


def check_linearisation(
    feasible: FeasibleSet, measurement: Measurement, accept: Collection[str]
) -> list[Remark]:
    """Refuse a linearised output whose variance is wrong even at the least variable feasible Σθ.

    The parameters are simulated as normal on the model's scale, around their typical values.
    """
    model = feasible.structure.model
    if not model.approximate:
        return []
    typical = np.array([model.typical.get(name, 1.0) for name in feasible.parameters])
    logged = np.array([name in model.logged for name in feasible.parameters])
    units = np.where(logged | (typical == 0), 1, typical)
    covariance = feasible.linear_bounds(np.diag(units**-2.0)).lower_witness
    if covariance is None:
        return []
    deviations = even_normals(covariance, DRAW_COUNT, np.random.default_rng(0))
    with np.errstate(over="ignore"):
        draws = np.where(logged, typical * np.exp(deviations), typical + deviations)
    parameters = dict(zip(feasible.parameters, draws.T, strict=True))
    error_variances = matrices(np.diag(measurement.error)).diagonal()
    for name in model.approximate:
        index = feasible.outputs.index(name)
        exact = model.formulas[name].compute(parameters)
        if name in model.logged:
            exact = np.log(np.where(exact > 0, exact, np.nan))
        defined = np.isfinite(exact)
        linear_variance = np.var(deviations[defined] @ model.L[index])
        exact_variance = np.var(exact[defined])
        standard_error = np.sqrt(error_variances[index])
        if standard_error > 0 and is_material(linear_variance - exact_variance, standard_error):
            change = float(linear_variance / exact_variance - 1)
            remark = Remark("linearisation-biased", output=name, change=change)
            return [require_accepted(remark, accept)]
    return []
