"""Find Σy among a trace's variables: whole, or as a precision, Cholesky factor or correlation."""

import re
from typing import Any

import numpy as np

from popnoise.errors import DataError
from popnoise.identify.inputs import ASYMMETRY
from popnoise.results import Floats

SAMPLE_DIMENSIONS = ("chain", "draw", "sample")
SINGLE_ROUNDING = 100 * ASYMMETRY  # a sampler may work in single precision
AGREEMENT_TOLERANCE = 1e-3  # between two forms of one covariance, on the scale of correlations

# A covariance and a precision are both positive definite, so only a name tells them apart.
COVARIANCE_NAME = re.compile(r"cov|sigma|omega|var|Σ|Ω|^s$", re.IGNORECASE)
PRECISION_NAME = re.compile(
    r"prec|inv(?!(erse)?_?wish|ar|_?vi)|^i_?(sigma|cov|omega)", re.IGNORECASE
)
AMBIGUOUS_NAME = re.compile(r"tau|lambda|τ|λ", re.IGNORECASE)
CHOLESKY_NAME = re.compile(r"(?i:chol|tril)|(^|_)L($|_|[A-Z]|corr|cov)")
CORRELATION_SUFFIX = "_corr"


def is_symmetric(values: Floats) -> bool:
    return _are_close(values, values.mT, SINGLE_ROUNDING)


def has_unit_diagonal(values: Floats) -> bool:
    return np.allclose(values.diagonal(0, -2, -1), 1)


def validate_variable_name(variable: Any) -> None:
    """Refuse a single `variable` that is named as a precision. It may be inverted already."""
    if PRECISION_NAME.search(str(variable.name)):
        raise DataError(
            f"The variable {variable.name} is named as a precision matrix, and the output "
            "covariance is needed. Pass the whole trace to have it inverted, or "
            'variable.rename("covariance") if it is a covariance.'
        )


def extract_covariance(posterior: Any, size: int) -> Any:
    """Return the draws of the one covariance that the variables of `posterior` define."""
    candidates, correlations = {}, []
    for name, variable in posterior.data_vars.items():
        matrix = _convert_variable(variable, size)
        if matrix is not None and has_unit_diagonal(matrix.values):
            correlations.append(str(name))
            matrix = _scale_correlation(matrix, str(name), posterior)
        if matrix is not None:
            candidates[matrix.name] = matrix
    # A covariance that is stored in several forms counts once, under its own name.
    names = sorted(candidates, key=lambda name: name not in posterior.data_vars)
    if not names and correlations:
        raise DataError(
            f"The trace has only correlations, in {', '.join(correlations)}. Multiply them by the "
            "outputs' standard deviations, and pass the resulting covariance."
        )
    sources = [candidates[name].attrs["source"] for name in names]
    draws = [candidates[name].values for name in names]
    if not names or not all(_are_close(draws[0], other, AGREEMENT_TOLERANCE) for other in draws):
        raise DataError(
            f"The trace has {len(names)} variables that could be a {size} × {size} covariance"
            f"{': ' * bool(names)}{', '.join(sources)}. "
            'Pass the right one, as in trace.posterior["name"].'
        )
    if not any(map(_is_known_form, sources)):
        source = sources[0]
        raise DataError(
            f"The name {source} does not say whether the trace holds a covariance or a precision "
            f'matrix. Pass trace.posterior["{source}"] if it is a covariance, or rename it to '
            '"precision" or "cholesky" to have it converted.'
        )
    return candidates[names[0]]


def _is_known_form(name: str) -> bool:
    if PRECISION_NAME.search(name) or name.endswith(CORRELATION_SUFFIX):
        return True
    if AMBIGUOUS_NAME.search(name):
        return False
    return bool(COVARIANCE_NAME.search(name) or CHOLESKY_NAME.search(name))


def _convert_variable(variable: Any, size: int) -> Any:
    """Return the covariance or correlation that `variable` defines, or None if there is none."""
    sample_dimensions = [dim for dim in SAMPLE_DIMENSIONS if dim in variable.dims]
    variable = variable.transpose(*sample_dimensions, ...)
    if variable.shape[len(sample_dimensions) :] != (size, size) or variable.dtype.kind != "f":
        return None
    source = name = str(variable.name)
    values = variable.values.astype(float)
    if CHOLESKY_NAME.search(source) and not np.triu(values, 1).any():
        values, name = values @ values.mT, f"the product of {name} and its transpose"
    elif not is_symmetric(values):
        return None
    if PRECISION_NAME.search(source):
        try:
            values, name = np.linalg.inv(values), f"the inverse of {name}"
        except np.linalg.LinAlgError:
            raise DataError(f"The precision matrix {source} is singular in some draws.") from None
    return variable.copy(data=values).rename(name).assign_attrs(source=source)


def _scale_correlation(correlation: Any, name: str, posterior: Any) -> Any:
    """Return the covariance that PyMC's LKJCholeskyCov stores in two parts, or else None."""
    sds_name = f"{name.removesuffix(CORRELATION_SUFFIX)}_stds"
    if sds_name not in posterior.data_vars:
        return None
    sds = posterior[sds_name].transpose(*correlation.dims[:-2], ...)
    covariance = correlation * sds.values[..., None] * sds.values[..., None, :]
    labels = sds.indexes.get(sds.dims[-1])
    if labels is not None and labels.dtype.kind != "i":
        covariance = covariance.assign_coords(
            dict.fromkeys(covariance.dims[-2:], labels.to_numpy())
        )
    return covariance.rename(f"{name} and {sds_name}").assign_attrs(source=name)


def _are_close(first: Floats, second: Floats, tolerance: float) -> bool:
    """Compare on the scale of correlations. NaN is left for a later check to report."""
    sds = np.sqrt(np.abs(first.diagonal(0, -2, -1)))
    return not (np.abs(first - second) > tolerance * sds[..., None] * sds[..., None, :]).any()
