"""Σy as a fitting program reports it: typed in, perhaps with the errors of its estimates."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from popnoise.errors import ModelError
from popnoise.identify.estimated.measurement import (
    Measurement,
    even_normals,
    normal_error,
    require_few_outputs,
)
from popnoise.identify.estimated.triangles import entries, matrices
from popnoise.identify.estimated.vcov_labels import align_vcov
from popnoise.identify.inputs import as_array, covariance_factor, from_correlations, symmetric
from popnoise.identify.naming import Axis, arranged
from popnoise.identify.subjects import entry_label
from popnoise.remarks import Remark
from popnoise.results import Floats, Mask
from popnoise.spelling import option

SURVEYED = 2048  # draws from which the share outside the cone is judged
OUTSIDE = 1e-9  # a draw whose correlations have an eigenvalue this far below 0 is no covariance
FIXED_MARKER = 1e10  # the standard error that NONMEM reports for a fixed element
MARKER_TOLERANCE = 1e-6  # the marker of a fixed element may be the root of a rounded variance
MISTYPED = 1e-3  # rounding explains a covariance of estimates this far from semidefinite


@dataclass(frozen=True, eq=False)
class Reported:
    """The keys of a model file that give Σy. A matrix is in full, or a lower triangle.

    Args:
        output_covariance: The fitted Σy. Give this, or `output_sd` and `output_correlation`.
        output_covariance_se: The standard error of each entry; 0 or 1e10 for one that was fixed.
        output_covariance_vcov: Or the covariance of the estimates of Σy's lower triangle, taken
            row by row, or labelled as "OMEGA(2,1)" or "cov(a, b)" in any order.
        output_sd: The outputs' standard deviations.
        output_correlation: Their correlations, with the diagonal of ones.
        output_sd_se: The standard errors of `output_sd`.
        output_correlation_se: Those of `output_correlation`, with a diagonal of zeros.
    """

    output_covariance: ArrayLike | None = None
    output_covariance_se: ArrayLike | None = None
    output_covariance_vcov: ArrayLike | None = None
    output_sd: ArrayLike | None = None
    output_correlation: ArrayLike | None = None
    output_sd_se: ArrayLike | None = None
    output_correlation_se: ArrayLike | None = None

    def __post_init__(self) -> None:
        whole, parts = {"output_covariance"}, {"output_sd", "output_correlation"}
        allowed = [whole, parts, parts | {f"{key}_se" for key in parts}]
        allowed += [whole | {f"output_covariance_{kind}"} for kind in ("se", "vcov")]
        if set(given := self._given) not in allowed:
            raise ModelError(
                "The model needs either output_covariance, or output_sd with output_correlation, "
                f"and has {' and '.join(given) or 'neither'}. Errors go with the same keys: "
                "output_covariance_se or _vcov, or both output_sd_se and output_correlation_se. "
                f"Or estimate the covariance from a table of cells, with {option('--data')}."
            )

    @classmethod
    def among(cls, keys: Mapping[str, Any]) -> Self:
        return cls(**{field.name: keys.get(field.name) for field in fields(cls)})

    @property
    def _given(self) -> list[str]:
        return [key for key, value in vars(self).items() if value is not None]

    @property
    def has_errors(self) -> bool:
        return any(key.endswith(("_se", "_vcov")) for key in self._given)

    def covariance(self, axis: Axis) -> Floats:
        if self.output_covariance is not None:
            return self._matrix("output_covariance", axis)
        return from_correlations(
            self._vector("output_sd", axis), self._matrix("output_correlation", axis)
        )

    def measurement(
        self, axis: Axis, count: int, level: float, rng: np.random.Generator
    ) -> Measurement:
        """With `count` normal draws of the entries; see docs/theory/estimated-covariances.md."""
        if not self.has_errors:
            raise ModelError("Intervals need the fit's errors, such as output_covariance_se.")
        require_few_outputs(size := len(axis.names))
        covariance = covariance_factor(self.covariance(axis), axis.names, size)[0]
        error = self._error(covariance, axis)
        draws = covariance + matrices(even_normals(error, max(SURVEYED, 2 * count), rng))
        spread = np.sqrt(np.diag(covariance))
        spread[spread == 0] = 1
        outside = np.linalg.eigvalsh(draws / np.outer(spread, spread))[:, 0] < -OUTSIDE
        # So few are the normal curve's tail. More mean that Σy may be singular, so they stay.
        draws = draws[~outside] if outside.mean() < (1 - level) / 2 else draws
        whole = self.output_covariance_vcov is not None
        source = Remark("from-vcov", draws=count) if whole else Remark("from-se", draws=count)
        places = zip(*np.tril_indices(size), np.diag(error), strict=True)
        fixed = [entry_label(axis.names[j], axis.names[i]) for i, j, doubt in places if not doubt]
        warnings = [Remark("entries-fixed", entries=fixed)] if fixed else []
        return Measurement(covariance, draws[:count], error, source, warnings=warnings)

    def _error(self, covariance: Floats, axis: Axis) -> Floats:
        i, j = np.tril_indices(len(covariance))
        if self.output_covariance_vcov is not None:
            vcov = align_vcov(self.output_covariance_vcov, self.output_covariance, axis)
            return _checked_vcov(symmetric(vcov, "output_covariance_vcov"), covariance)
        if self.output_covariance_se is not None:
            errors, slopes = entries(self._matrix("output_covariance_se", axis)), np.eye(len(i))
            magnitudes = _compute_magnitudes(covariance)
        else:
            table = self._matrix("output_correlation_se", axis)
            np.fill_diagonal(table, self._vector("output_sd_se", axis))
            errors, slopes = entries(table), _slopes_of_entries(covariance)
            magnitudes = np.where(i == j, np.sqrt(entries(np.abs(covariance))), 1)
        errors[_is_fixed_marker(errors, magnitudes)] = 0
        if errors.min() < 0:
            raise ModelError(f"A standard error cannot be negative, and one is {errors.min():g}.")
        # Estimates are correlated as those from normal cells with errors of their own would be.
        # The best-determined variance tells how many cells, and each other one the errors.
        variances, own = np.diag(covariance), (errors * np.diag(slopes))[i == j]
        known = (own > 0) & (variances > 0)
        least = (own[known] / variances[known]).min(initial=np.inf)
        noisy = covariance + np.diag(np.maximum(own / least - variances, 0))
        back = np.linalg.pinv(slopes)
        shape = back @ normal_error(noisy) @ back.T
        spread = np.sqrt(np.diag(shape).clip(0))
        shape /= np.outer(*[np.where(spread > 0, spread, 1)] * 2)
        np.fill_diagonal(shape, 1)
        return slopes @ (shape * np.outer(errors, errors)) @ slopes.T

    def _vector(self, key: str, axis: Axis) -> Floats:
        values = as_array(arranged(vars(self)[key], key, axis), key, 1)
        return _shaped(values, key, (len(axis.names),))

    def _matrix(self, key: str, axis: Axis) -> Floats:
        values = symmetric(arranged(vars(self)[key], key, axis, axis), key)
        return _shaped(values, key, (len(axis.names),) * 2)


def _shaped(values: Floats, key: str, shape: tuple[int, ...]) -> Floats:
    if values.shape != shape:
        wanted, found = (" × ".join(map(str, each)) for each in (shape, values.shape))
        raise ModelError(f"L has {shape[0]} rows, so {key} must be {wanted}, not {found}.")
    return values


def _slopes_of_entries(covariance: Floats) -> Floats:
    """Of Σy's entries, along a triangle with SDs on its diagonal and correlations below it."""
    sd, (i, j) = np.sqrt(np.diag(covariance)), np.tril_indices(len(covariance))
    slopes: Any = np.diag(np.where(i == j, 0, sd[i] * sd[j]))
    for k in np.flatnonzero(sd):
        slopes[:, np.flatnonzero(i == j)[k]] = (
            entries(covariance) / sd[k] * (1.0 * (i == k) + (j == k))
        )
    return slopes


def _compute_magnitudes(covariance: Floats) -> Floats:
    """Return the greatest absolute value that each of the `entries` can have."""
    sds = np.sqrt(np.diag(covariance))
    return entries(np.outer(sds, sds))


def _is_fixed_marker(errors: Floats, magnitudes: Floats) -> Mask:
    """Return where `errors` hold NONMEM's marker, and the `magnitudes` rule out a real error."""
    is_marker = np.isclose(errors, FIXED_MARKER, rtol=MARKER_TOLERANCE)
    return is_marker & (magnitudes < FIXED_MARKER / 10)


def _checked_vcov(vcov: Floats, covariance: Floats) -> Floats:
    what, magnitudes = "output_covariance_vcov", _compute_magnitudes(covariance)
    count = len(magnitudes)
    if vcov.shape != (count, count):
        raise ModelError(
            f"The output covariance has {count} entries in its lower triangle, so {what} must be "
            f"{count} × {count}, not {vcov.shape[0]} × {vcov.shape[1]}."
        )
    # The marker stands for a variance of an estimate, or was squared as a standard error.
    variances = np.abs(np.diag(vcov))
    fixed = _is_fixed_marker(variances, magnitudes**2)
    fixed |= _is_fixed_marker(np.sqrt(variances), magnitudes)
    vcov[fixed] = vcov[:, fixed] = 0
    spread = np.sqrt(np.abs(np.diag(vcov)))
    standard = vcov / np.outer(*[np.where(spread > 0, spread, 1)] * 2)
    if abs(standard - standard.T).max() > MISTYPED or np.linalg.eigvalsh(standard)[0] < -MISTYPED:
        raise ModelError(f"{what} is not symmetric and semidefinite. Check it for typing errors.")
    return (vcov + vcov.T) / 2
