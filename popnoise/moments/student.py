"""Critical values of two-sided intervals."""

from statistics import NormalDist
from typing import Any

import numpy as np


def critical_value(level: float, freedom: Any = np.inf) -> Any:
    """Student's t, which is the normal z when the degrees of freedom are endless."""
    tail = (1 + level) / 2
    if not np.all(freedom >= 200):
        from scipy.special import stdtrit

        return stdtrit(freedom, tail)
    # Importing SciPy takes a third of a small command's time. Fisher's series is good to 1e-6.
    z = NormalDist().inv_cdf(tail)
    terms = [3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z, 20 * z**5 + 64 * z**3 + 12 * z]
    return z + ((z**3 + z) / 4 + (terms[1] + terms[0] / freedom) / 384 / freedom) / freedom


def variance_limit(level: float, freedom: Any) -> Any:
    """How many times their mean squared deviation the variance of normal values may be."""
    from scipy.special import chdtri

    return (freedom + 1) / chdtri(freedom, (1 + level) / 2)
