"""Detect imprecise cells that are not a random sample, as when two rates of a fit collapse."""

import numpy as np
from scipy import stats

from popnoise.bias import is_material
from popnoise.identify.estimated.cell_estimators import CellEstimate
from popnoise.identify.estimated.per_cell_table import MAX_ERROR_VARIANCE, CellTable
from popnoise.identify.estimated.triangles import matrices
from popnoise.remarks import Remark

IMPRECISE_VARIANCE_RATIO = 10  # to the population's variance; such a cell has under 1% of a weight
MAX_MEDIAN_RESIDUAL = 0.1  # in standard errors; errors that are calibrated give 0.67
RANK_TEST_SIGNIFICANCE = 1e-4


def check_informative_errors(table: CellTable, estimate: CellEstimate) -> list[Remark]:
    """Warn if the cells that the likelihood ignores have values unlike those of the other cells.

    The table cannot show whether those values are near the truth, and `estimate` is biased, or are
    arbitrary, such as an optimizer's starting point, and `estimate` is right.
    """
    if estimate.likelihood is None:
        return []
    error_variances = matrices(table.errors).diagonal(0, 1, 2)
    standard_errors = matrices(estimate.standard_errors[len(table.outputs) :]).diagonal()
    for index, name in enumerate(table.outputs):
        column, variances = table.values[:, index], error_variances[:, index]
        precise = variances <= IMPRECISE_VARIANCE_RATIO * estimate.likelihood.scales[index] ** 2
        imprecise = ~precise & (variances < MAX_ERROR_VARIANCE)
        if not (precise.any() and imprecise.any()):
            continue
        residuals = column[imprecise] - estimate.means[index]
        # Values that scatter as their errors say carry no information on the true ones.
        if np.median(np.abs(residuals) / np.sqrt(variances[imprecise])) > MAX_MEDIAN_RESIDUAL:
            continue
        p_value = stats.mannwhitneyu(column[imprecise], column[precise]).pvalue
        fraction = imprecise.mean()
        between_variance = fraction * (1 - fraction) * np.median(residuals) ** 2
        if p_value < RANK_TEST_SIGNIFICANCE and is_material(
            between_variance, standard_errors[index]
        ):
            remark = Remark(
                "errors-informative",
                output=name,
                count=int(imprecise.sum()),
                total=len(column),
                variance=float(estimate.covariance[index, index]),
                unweighted=float(column[precise | imprecise].var(ddof=1)),
            )
            return [remark]
    return []
