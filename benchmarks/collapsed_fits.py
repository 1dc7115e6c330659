"""Bias from least-squares fits whose two rates collapse: python benchmarks/collapsed_fits.py"""

import numpy as np
from scipy import optimize, special

from popnoise import MeasuredSet
from popnoise.results import Floats

CELL_COUNT, NOISE_SD = 1000, 0.08
TIMES = np.linspace(0, 30, 180)
LOG_RATE_MEANS = ((-1.5, -4.0), (-2.0, -3.6), (-2.3, -3.3))
LOG_RATE_COVARIANCE = ((0.2, -0.1), (-0.1, 0.15))


def compute_log_trace(log_parameters: Floats) -> Floats:
    """Return the logarithm of the protein level after a pulse of mRNA."""
    synthesis, delta, gamma, onset, offset = np.exp(log_parameters)
    elapsed = (TIMES - onset).clip(0)
    protein = elapsed * np.exp(-gamma * elapsed) * special.exprel((gamma - delta) * elapsed)
    return np.log(synthesis * protein + offset)


def fit_cell(log_rates: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return the fitted `log_rates`, the greater first, and their linearised error covariance."""
    truth = np.r_[rng.normal(6, 0.7), log_rates, 0, 2.2]
    trace = compute_log_trace(truth) + rng.normal(0, NOISE_SD, len(TIMES))
    fit = optimize.least_squares(lambda guess: compute_log_trace(guess) - trace, truth, method="lm")
    covariance = np.linalg.pinv(fit.jac.T @ fit.jac) * NOISE_SD**2
    order = 1 + np.argsort(-fit.x[1:3])
    return fit.x[order], covariance[np.ix_(order, order)]


def main() -> None:
    print("| collapsed | true | maximum likelihood | errors ignored | warned |")
    print("|--:|--:|--:|--:|---|")
    rng = np.random.default_rng(0)
    for means in LOG_RATE_MEANS:
        log_rates = rng.multivariate_normal(means, LOG_RATE_COVARIANCE, CELL_COUNT)
        log_rates = -np.sort(-log_rates)  # a trace does not say which rate is which
        with np.errstate(all="ignore"):
            fits = [fit_cell(rates, rng) for rates in log_rates]
        cells, errors = map(np.array, zip(*fits, strict=True))
        measurement = MeasuredSet.from_cells(np.eye(2), cells, errors=errors, seed=0).measurement
        warned = any(warning.code == "errors-informative" for warning in measurement.warnings)
        print(
            f"| {np.mean(errors[:, 0, 0] > 1):.0%} | {np.cov(log_rates.T)[0, 1]:.3f} "
            f"| {measurement.covariance[0, 1]:.3f} ± {np.sqrt(measurement.error[1, 1]):.3f} "
            f"| {np.cov(cells.T)[0, 1]:.3f} | {warned} |"
        )


if __name__ == "__main__":
    main()
