"""The array functions that the model's formulas use, so that NumPy and PyTensor share them."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import special

type Array = Any
"""A NumPy array with draws along its leading axes, or a PyTensor variable of one draw."""
type Backend = SimpleNamespace

NUMPY = SimpleNamespace(
    clip=np.clip,
    concatenate=np.concatenate,
    cumsum=np.cumsum,
    exp=np.exp,
    gammaincinv=special.gammaincinv,
    log=np.log,
    ndtr=special.ndtr,
    ndtri=special.ndtri,
    softmax=special.softmax,
    sqrt=np.sqrt,
    stack=np.stack,
)
