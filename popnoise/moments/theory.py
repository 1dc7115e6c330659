"""Each estimator's exact bias, variance and mean squared error (Table 6, corrected)."""

from popnoise.cells.arrays import require_positive
from popnoise.errors import require_count
from popnoise.keywords import checks_keywords
from popnoise.moments.estimators import every_estimator
from popnoise.moments.listing import Listing


@checks_keywords
def estimator_theory(
    n: int, intrinsic: float, extrinsic: float, *, variance_of_variances: float = 0.0
) -> Listing:
    """How the unscaled estimators behave on `n` cells with normal means and normal reporters.

    Args:
        n: The number of cells.
        intrinsic: The true σ².
        extrinsic: The true σ_μ². The min-MSE divisors use the correlation that the two imply.
        variance_of_variances: The true ε.

    Returns:
        A table of each estimator's bias, variance and MSE. "published_variance" is Table 6 as
        printed, which takes ε = 0 and is right only for the equal-mean intrinsic estimators.

    Raises:
        OptionError: `n` is under 2, or a variance is negative.

    Example:
        >>> "mse" in popnoise.estimator_theory(20, intrinsic=0.7, extrinsic=0.8).to_frame()
        True
    """
    require_count("n", n, 2, 10**12)
    require_positive(intrinsic=intrinsic)
    require_positive(True, extrinsic=extrinsic, variance_of_variances=variance_of_variances)
    i, e, epsilon = float(intrinsic), float(extrinsic), variance_of_variances
    mixed = (6 - n) * i**2 + (4 - 2 * n) * i * e + e**2
    # For each sum of squares or products: its mean over the truth, its variance, and the paper's.
    general = (
        n - 1,
        2 * (n - 1) * i**2 + 3 * epsilon * (n - 1) ** 2 / n,
        (2 * n - 4) * i**2 + mixed / (2 * n),
    )
    equal = n, n * (2 * i**2 + 3 * epsilon), 2 * n * i**2
    products = (
        n - 1,
        (n - 1) * ((i + e) ** 2 + e**2) + epsilon * (n - 1) ** 2 / n,
        (n - 1) * (i + e) ** 2 + (n - 1) ** 2 / n * e**2,
    )
    rows = []
    for position, (component, truth) in enumerate((("intrinsic", i), ("extrinsic", e))):
        for rule in every_estimator():
            terms, variance, published = (
                products if position else equal if rule.about_zero else general
            )
            a = float(rule.divisors(n, e / (i + e))[position])
            bias = (terms / a - 1) * truth
            rows.append(
                {
                    "component": component,
                    **rule.key,
                    "divisor": a,
                    "mean": truth + bias,
                    "bias": bias,
                    "variance": variance / a**2,
                    "mse": variance / a**2 + bias**2,
                    "published_variance": published / a**2,
                }
            )
    title = f"Estimators in theory: {n:,} cells, σ² = {i:g}, σ_μ² = {e:g}, ε = {epsilon:g}"
    return Listing(
        title, rows, ("component", "estimator", "equal_means"), ("bias", "variance", "mse")
    )
