from pathlib import Path

import numpy as np
import pytest

from popnoise import FeasibleSet


@pytest.fixture(scope="session")
def models():
    return Path(__file__).parents[2] / "models"


@pytest.fixture(scope="session")
def paper(models):
    return FeasibleSet.from_toml(models / "text_s5.toml")


@pytest.fixture(scope="session")
def assert_feasible():
    """Check matrices against the definition of the set, with none of the package's algebra."""

    def check(feasible, matrices, tolerance=1e-7):
        matrices, L = np.asarray(matrices), feasible.structure.L
        assert np.linalg.eigvalsh(matrices).min() > -tolerance
        assert np.abs(L @ matrices @ L.T - feasible.structure.output_covariance).max() < tolerance
        for assumption in feasible.assumptions:
            i, j = map(feasible.parameters.index, assumption.pair)
            value, (low, high) = matrices[..., i, j], assumption.limits
            if assumption.correlation:
                spread = np.sqrt(np.abs(matrices[..., i, i] * matrices[..., j, j]))
                low, high = max(low, -1) * spread, min(high, 1) * spread
            assert (value > low - tolerance).all()
            assert (value < high + tolerance).all()

    return check


@pytest.fixture(scope="session")
def oral():
    """The pharmacokinetic fit, taken as exact, with no assumption."""
    covariance = [[0.218746], [0.066783, 0.082359], [0.121400, 0.070349, 0.114403]]
    return FeasibleSet(["KA", "V/F", "CL/F"], covariance, parameters=["CL", "V", "F", "KA"])
