"""An output covariance that is estimated: where it comes from, its error, and its fit."""
