"""The log density of `expression.py` and its gradient, in Numba."""
