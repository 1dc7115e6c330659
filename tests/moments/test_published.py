"""Fu and Pachter's tables, and the values that CRAN noise 1.0.1 returns."""

import numpy as np
import pandas as pd
import pytest

from popnoise import estimate, prepare, simulate, subsample

# The paper's rows, in its order: component, estimator and whether means are taken as equal.
ROWS = [
    (component, estimator, equal_means)
    for component, equal_means in (("intrinsic", False), ("intrinsic", True), ("extrinsic", False))
    for estimator in ("unbiased", "min-mse-published", "asymptotic")
]
TABLE_4 = {
    "D22": ([0.79, 0.78, 0.78, 0.78, 0.78, 0.78, 0.78, 0.76, 0.77], [0.50, 0.50]),
    "M22": ([0.36, 0.35, 0.35, 0.35, 0.35, 0.35, 0.34, 0.33, 0.34], [0.49, 0.49]),
    "Yang": ([5.44] * 3 + [13.72] * 3 + [30.29] * 3, [0.85, 0.69]),
    "Yang, log2": ([0.11] * 6 + [0.68] * 3, [0.86, 0.86]),
}
TABLE_5 = {  # means, then SDs, in hundredths of the printed numbers
    ("D22", 200): ([79, 78, 78, 78, 78, 78, 78, 76, 78], [6] * 6 + [7] * 3),
    ("D22", 100): ([79, 77, 78, 78, 77, 78, 77, 73, 76], [13] + [12] * 5 + [14] * 3),
    ("D22", 50): ([78, 75, 77, 78, 75, 78, 78, 70, 76], [21, 20, 20, 21, 20, 21, 24, 24, 23]),
    ("M22", 200): ([36, 35, 35, 35, 35, 35, 34, 33, 34], [2] * 9),
    ("M22", 100): ([36, 35, 35, 35, 35, 35, 34, 32, 34], [4] * 6 + [5] * 3),
    ("M22", 50): ([36, 35, 35, 36, 34, 36, 34, 30, 33], [7] * 6 + [9] * 3),
    ("Yang, log2", 200): ([11] * 6 + [68, 67, 68], [2] * 6 + [9, 8, 8]),
    ("Yang, log2", 100): ([11] * 6 + [69, 67, 68], [3] * 6 + [12] * 3),
    ("Yang, log2", 50): ([11] * 6 + [68, 65, 66], [4] * 6 + [16, 15, 16]),
}
UNSCALED = {"normalize": "none", "scaled": False}
MODEL = {"intrinsic": 0.7, "extrinsic": 0.8, "seed": 1}


@pytest.fixture(scope="module")
def raw(real_data):
    elowitz = pd.read_csv(real_data / "elowitz_2002.csv")
    yang = pd.read_csv(real_data / "yang_2014.csv")
    strains = {strain: (cells.CFP, cells.YFP) for strain, cells in elowitz.groupby("strain")}
    return strains | {"Yang": (yang.CFP, yang.mCherry)}


@pytest.fixture(scope="module")
def as_in_the_paper(raw):
    logged = prepare(*raw["Yang"], normalize="log2-quantile")
    return {"Yang": raw["Yang"], "Yang, log2": (logged.first, logged.second)} | {
        strain: [(x - x.mean()) / (factor * x.std()) + 1 for x in raw[strain]]
        for strain, factor in (("D22", 8), ("M22", 12))
    }


def test_every_cran_value(real_data, raw):
    reference = pd.read_csv(real_data / "cran_noise_values.csv")
    assert len(reference) == 33
    for data, component, name, variance in reference.itertuples(index=False):
        base = name.removesuffix("General").removesuffix("EqualMean")
        found = estimate(
            *raw["Yang" if data.startswith("yang") else data.split()[1]],
            estimator={"ELSS": "elss", "minMSE": "min-mse-published"}.get(base, base),
            equal_means=name.endswith("EqualMean"),
            **UNSCALED,
        )
        assert getattr(found, component).value == pytest.approx(variance, rel=1e-9)


@pytest.mark.parametrize(
    ("data", "normalize", "n", "intrinsic", "extrinsic", "tolerance"),
    [
        ("D22", "mean", 284, 0.00664292, 0.00656945, 2e-6),
        ("M22", "mean", 250, 0.00308623, 0.00292540, 2e-6),
        ("Yang", "none", 40683, 0.0543827, 0.302921, 2e-6),
        ("Yang", "mean", 40683, 0.0562185, 0.302921, 2e-6),
        ("Yang", "quantile", 40683, 0.04694, 0.3072, 2e-4),
        ("Yang", "log2-quantile", 40658, 0.001139, 0.006767, 5e-4),
    ],
)
def test_normalisations_on_real_data(raw, data, normalize, n, intrinsic, extrinsic, tolerance):
    found = estimate(*raw[data], normalize=normalize)
    assert found.n == n
    assert found.intrinsic.value == pytest.approx(intrinsic, rel=tolerance)
    assert found.extrinsic.value == pytest.approx(extrinsic, rel=tolerance)


def test_only_the_yang_reporters_are_not_equivalent(raw):
    assert estimate(*raw["D22"]).warnings == estimate(*raw["M22"]).warnings == ()
    yang = estimate(*raw["Yang"])
    assert yang.equivalence.spreads == pytest.approx((0.66, 0.53), abs=0.005)
    assert yang.quantile_normalized.intrinsic.value == pytest.approx(0.04694, abs=5e-6)


@pytest.mark.parametrize(
    ("options", "mean", "sd", "mse"),
    [
        ({}, 0.80, 0.25, 0.0604),
        ({"estimator": "min-mse-published", "correlation": 0.8 / 1.5}, 0.73, 0.23, 0.0552),
        ({"estimator": "min-mse-published"}, 0.73, 0.24, 0.0634),
        # The printed SD, 0.06, contradicts the printed MSE, which implies this one.
        ({"estimator": "asymptotic"}, 0.78, np.sqrt(0.0582 - 0.02**2), 0.0582),
    ],
)
def test_table_2(options, mean, sd, mse):
    cells = simulate((10_000, 50), **MODEL)
    found = estimate(cells.first, cells.second, **UNSCALED, **options).extrinsic.value
    squared = (found - 0.8) ** 2
    assert found.mean() == pytest.approx(mean, abs=0.005 + 2 * sd / 500**0.5)
    assert found.std() == pytest.approx(sd, abs=0.005 + 2 * sd / 1000**0.5)
    assert squared.mean() == pytest.approx(mse, abs=2 * squared.std() / 500**0.5)


@pytest.mark.parametrize(
    ("scheme", "means", "sds"),
    [
        ({}, [0.70] * 6 + [0.80] * 3, [0.03] * 6 + [0.06] * 3),
        (  # the printed numbers need 1.5 times the SD, where the table says the variance
            {"gain": 2, "noise_ratio": 1.5},
            [1.54] * 3 + [2.04] * 3 + [1.60, 1.59, 1.60],
            [0.07] * 3 + [0.08] * 3 + [0.10] * 3,
        ),
    ],
)
def test_table_3(scheme, means, sds):
    cells = simulate((1000, 1000), **MODEL, **scheme)
    for (component, estimator, equal_means), mean, sd in zip(ROWS, means, sds, strict=True):
        options = UNSCALED | {"estimator": estimator, "equal_means": equal_means}
        found = getattr(estimate(cells.first, cells.second, **options), component).value
        assert found.mean() == pytest.approx(mean, abs=0.005 + 3 * sd / 500**0.5)
        assert found.std() == pytest.approx(sd, abs=0.005 + 3 * sd / 1000**0.5)


@pytest.mark.parametrize(
    ("scheme", "fractions"), [({}, [0.53, 0.53]), ({"gain": 2, "noise_ratio": 1.5}, [0.51, 0.44])]
)
def test_table_3_fractions(scheme, fractions):
    cells = simulate(500_000, **MODEL, **scheme)
    table = estimate(cells.first, cells.second, **UNSCALED).estimators().to_frame()
    assert list(table.extrinsic_fraction["unbiased"]) == pytest.approx(fractions, abs=0.007)


@pytest.mark.parametrize("data", TABLE_4)
def test_table_4_to_its_printed_digits(as_in_the_paper, data):
    table = estimate(*as_in_the_paper[data], normalize="none").estimators().to_frame()
    noise = [round(100 * table[component][*row], 2) for component, *row in ROWS]
    fractions = [round(table.extrinsic_fraction["unbiased", equal], 2) for equal in (False, True)]
    assert (noise, fractions) == TABLE_4[data]


@pytest.mark.parametrize(("data", "n"), TABLE_5)
def test_table_5(as_in_the_paper, data, n):
    table = 1e4 * subsample(*as_in_the_paper[data], [n], repeats=4000, normalize="none").to_frame()
    for (component, *row), mean, sd in zip(ROWS, *TABLE_5[data, n], strict=True):
        error = 0.5 + 3 * sd / 1000**0.5  # rounding, and the paper's 1,000 subsets
        assert table[component][n, *row] == pytest.approx(mean, abs=error)
        assert table[f"{component}_sd"][n, *row] == pytest.approx(sd, abs=error)
