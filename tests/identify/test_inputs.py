"""Input in other forms than the usual, and at the limit of floating point."""

import numpy as np
import pytest

from popnoise import FeasibleSet, ModelError, PopnoiseError


def close_outputs(small):
    """y2 - y1 = theta2 + theta3 has variance `small`, so sd(theta2) is within half of its SD."""
    limit = {"variance": "theta3", "max": small / 4}
    return FeasibleSet([[1, 0, 0], [1, 1, 1]], [[1], [1, 1 + small]], assumptions=limit)


@pytest.mark.parametrize("small", [1e-6, 1e-10, 3e-11])
def test_nearly_singular_outputs_give_right_bounds(small):
    bounds = close_outputs(small).bounds("theta2")
    assert [bounds.lower / small, bounds.upper / small] == pytest.approx([0.25, 2.25], rel=1e-4)


@pytest.mark.parametrize("small", [1e-11, 1e-13, 1e-14])
def test_outputs_lost_in_rounding_are_refused(small):
    with pytest.raises(ModelError, match="nearly singular: a combination of y1, y2"):
        close_outputs(small)


def test_singular_outputs_are_accepted():
    assert "is singular" in repr(close_outputs(0))
    redundant = FeasibleSet([[1, 1], [1, 1]], [[1], [1, 1 + 1e-12]])
    assert redundant.bounds("y2").upper == pytest.approx(1)


def test_arrays_serve_as_lists():
    names = np.array(["a", "b"])
    feasible = FeasibleSet([[1, 1]], [np.ones(1)], parameters=names, assumptions=None)
    assert feasible.assume(covariance=names, equals=0).bounds("a").upper == pytest.approx(1)


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda s: s.sample(10, max_variance="5"), "positive, finite number"),
        (lambda s: s.plot_pairs(["theta1", "theta2"]), "pair of parameter names"),
        (lambda s: s.bounds(np.ones(3)), "no parameter or output"),
        (lambda s: s.assume(lambda S: S[0, 0] < 1), "Strict inequalities"),
        (lambda s: s.replace(parameters={"a", "b", "c"}), "list of names"),
    ],
)
def test_slips_are_named(paper, slip, message):
    with pytest.raises(PopnoiseError, match=message):
        slip(paper)
