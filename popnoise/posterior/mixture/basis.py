"""Fix the model's basis functions at a preliminary fit, before any sampling."""

import math
from dataclasses import dataclass, replace

import numpy as np

from popnoise.posterior.mixture.array_backend import NUMPY
from popnoise.posterior.mixture.design import round_features
from popnoise.posterior.mixture.discrepancy import orthogonalize_features
from popnoise.posterior.mixture.expression import compute_population
from popnoise.posterior.mixture.kernel.compiled_density import CompiledDensity
from popnoise.posterior.mixture.kernel.packing import pack_data
from popnoise.posterior.mixture.likelihood import CellLikelihood
from popnoise.posterior.mixture.overdispersion import compute_shape_terms
from popnoise.posterior.mixture.parameters import (
    Parameter,
    compute_initial_vector,
    locate_parameters,
)
from popnoise.posterior.whitening import Whitening
from popnoise.results import Floats

MIN_STEP_SDS = {"mean_shape": 0.05, "variance_shape": 0.1}
INITIAL_STEP_SD, MAX_STEP_SD = 0.4, 1.2
OWN_STEP_WEIGHT, MEAN_STEP_WEIGHT = 0.25, 0.5
"""A step's prior variance gains these fractions of its own square, and of G's mean square step."""
VARIANCE_STEP_WEIGHT = 1.0
"""A step of the variance curve also gains this fraction of that curve's mean square step."""
DISCREPANCY_PARAMETERS = ("discrepancy", "reporter_difference", "reporter_shape")
TAIL_BENDS = ("mean_bend", "variance_bend")
MIN_DEPARTURE, REFERENCE_DEPARTURE = 0.15, 0.5
"""Ranges of G's log scale between its median and its last knot. A log-normal's is 0."""
MAX_TAIL_FLEXIBILITY = 1.5
ITERATION_COUNT = 3
DIFFERENCE_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class Basis:
    column_scales: Floats
    """A factor on each column of the design. It is the SD of each step of a curve, and else 1."""
    features: Floats
    """The discrepancy's basis functions, once they are orthogonal to the other parameters."""
    dispersion_weights: Floats
    shape_offsets: Floats
    tail_flexibility: float
    """It multiplies the prior SDs of the `TAIL_BENDS`, and its square the median `tail_decay`."""
    mode: Floats
    """The unconstrained vector of the preliminary fit."""

    def apply(self, likelihood: CellLikelihood) -> CellLikelihood:
        design = likelihood.design
        flexibility = float(self.tail_flexibility)
        design = replace(
            design,
            parameters=tuple(_scale_tail_prior(each, flexibility) for each in design.parameters),
            matrix=design.matrix * self.column_scales,
            features=self.features,
            dispersion_weights=self.dispersion_weights,
            shape_offsets=self.shape_offsets,
        )
        return replace(likelihood, design=design)


def fit_basis(likelihood: CellLikelihood) -> tuple[Basis, float]:
    """Return the basis, and the log posterior density at the preliminary fit.

    The steps' scales are reweighted iteratively, as in an adaptive ridge regression. So a step
    gets a wide prior only where the cells need one, as in a valley between two modes.
    """
    parameters = likelihood.design.parameters
    slices = locate_parameters(parameters)
    mode = compute_initial_vector(parameters)
    min_sds = np.zeros(len(mode))
    for name in slices.keys() & MIN_STEP_SDS.keys():
        min_sds[slices[name]] = MIN_STEP_SDS[name]
    is_step = min_sds > 0
    scales = np.where(is_step, INITIAL_STEP_SD, 1)
    basis = Basis(
        column_scales=scales,
        features=np.zeros_like(likelihood.design.features),
        dispersion_weights=likelihood.design.dispersion_weights,
        shape_offsets=likelihood.design.shape_offsets,
        tail_flexibility=1.0,
        mode=mode,
    )

    for iteration in range(ITERATION_COUNT):
        density = CompiledDensity(pack_data(basis.apply(likelihood), None, parameters), len(mode))
        mode = Whitening.from_mode(density.evaluate, basis.mode).centre
        steps = mode * basis.column_scales
        variances = min_sds**2 + OWN_STEP_WEIGHT * steps**2
        variances += MEAN_STEP_WEIGHT * np.mean(steps[slices["mean_shape"]] ** 2)
        if "variance_shape" in slices:
            variance_steps = steps[slices["variance_shape"]]
            variances[slices["variance_shape"]] += VARIANCE_STEP_WEIGHT * np.mean(variance_steps**2)
        scales = np.where(is_step, np.minimum(np.sqrt(variances), MAX_STEP_SD), 1)
        basis = replace(basis, column_scales=scales, mode=steps / scales)
        if iteration > 0:
            basis = replace(basis, features=_project_features(likelihood, basis))

    fitted = basis.apply(likelihood)
    population = compute_population(NUMPY, basis.mode, fitted)
    weights, offsets = compute_shape_terms(population, fitted.observations)
    basis = replace(
        basis,
        dispersion_weights=weights,
        shape_offsets=offsets,
        tail_flexibility=_estimate_tail_flexibility(fitted, basis.mode),
    )
    return basis, density.evaluate(mode)[0]


def _project_features(likelihood: CellLikelihood, basis: Basis) -> Floats:
    parameters = likelihood.design.parameters
    shifts = DIFFERENCE_STEP * np.eye(len(basis.mode))
    slices = locate_parameters(parameters)
    for name in slices.keys() & DISCREPANCY_PARAMETERS:
        shifts[slices[name]] = 0
    vectors = np.vstack([basis.mode, basis.mode + shifts])
    population = compute_population(NUMPY, vectors, basis.apply(likelihood))
    log_probabilities = np.log(population.bin_probabilities)
    scores = (log_probabilities[1:] - log_probabilities[0]) / DIFFERENCE_STEP

    counts = likelihood.observations.bin_counts
    expected_counts = counts.sum() * population.bin_probabilities[0]
    element_counts = [parameter.element_count for parameter in parameters]
    precisions = np.repeat([parameter.sd**-2 for parameter in parameters], element_counts)
    features = likelihood.design.features
    features = orthogonalize_features(features, scores, expected_counts, precisions, counts)
    return round_features(features)


def _estimate_tail_flexibility(likelihood: CellLikelihood, mode: Floats) -> float:
    """Return a factor that grows with the range of G's log scale above its median."""
    grid = likelihood.grid
    design = likelihood.design
    stop = int(np.searchsorted(grid.level_positions, grid.knots[-1]))
    start = min(design.anchor_index, stop - 1)
    log_scales = design.matrix[start:stop] @ mode
    departure = np.hypot(MIN_DEPARTURE, np.ptp(log_scales))
    return min(float(departure) / REFERENCE_DEPARTURE, MAX_TAIL_FLEXIBILITY)


def _scale_tail_prior(parameter: Parameter, flexibility: float) -> Parameter:
    """A G that is far from log-normal below its last knot may be so above it too."""
    if parameter.name in TAIL_BENDS:
        return replace(parameter, sd=round(parameter.sd * flexibility, 3))
    if parameter.name == "tail_decay":
        location = parameter.location + 2 * math.log(flexibility)
        return replace(parameter, location=round(location, 2))
    return parameter
