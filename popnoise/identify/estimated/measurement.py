"""An estimate of Σy with its uncertainty, whatever it was made from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import special
from scipy.stats import qmc

from popnoise.errors import ModelError
from popnoise.identify.estimated.error_likelihood import ErrorLikelihood
from popnoise.remarks import Remark
from popnoise.results import Floats

MOST_DRAWS, MOST_OUTPUTS = 20_000, 60
EDGE = 1e-12  # keeps a quasi-random number off 0 and 1, where normal quantiles are infinite


@dataclass(frozen=True)
class Measurement:
    covariance: Floats
    """The estimate. With measurement error taken out, it need not be semidefinite."""
    draws: Floats
    error: Floats
    """The covariance of the estimate's `entries`."""
    source: Remark
    """Says what it was made from."""
    means: Floats | None = None
    noise: Floats | float = 0.0
    """What measurement error adds to the covariance of single cells."""
    cells: int | None = None
    incomplete: int = 0
    """Rows left out because a value was missing."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """Complete rows that were left out, by reason."""
    freedom: float = math.inf
    """The degrees of freedom of `error`."""
    warnings: Sequence[Remark] = ()
    likelihood: ErrorLikelihood | None = None
    """Set if the cells were weighted by their own error covariances."""

    def stand_in(self) -> Floats:
        """A true covariance of about the right size, for the solver's scales."""
        return self.covariance + self.noise


def normal_error(covariance: Floats) -> Floats:
    """The covariance of the `entries` of yyᵀ, for one normal y."""
    i, j = np.tril_indices(len(covariance))
    return covariance[i][:, i] * covariance[j][:, j] + covariance[i][:, j] * covariance[j][:, i]


def even_normals(covariance: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Normal draws from a Sobol sequence, whose quantiles vary less than random ones' do."""
    spread = np.sqrt(np.maximum(np.diag(covariance), 0))
    unit = np.where(spread > 0, spread, 1)
    values, vectors = np.linalg.eigh(covariance / np.outer(unit, unit))
    root = spread[:, None] * (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1]
    points = qmc.Sobol(len(root), rng=rng).random_base2(math.ceil(math.log2(count)))[:count]
    return special.ndtri(np.clip(points, EDGE, 1 - EDGE)) @ root.T


def require_few_outputs(count: int) -> None:
    if count > MOST_OUTPUTS:
        raise ModelError(
            f"An estimated covariance may have {MOST_OUTPUTS} outputs, not {count}. Drop those "
            "that are combinations of others."
        )
