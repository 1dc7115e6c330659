import numpy as np
import pandas as pd
import pytest

import popnoise
from popnoise import DataError, OptionError, estimate, prepare, simulate

CELLS = simulate(40, mean=10, seed=1)
C, Y = CELLS.first, CELLS.second
BLANK = C / 10, Y / 10


def with_value(value, values=C):
    return [*values[:7], value, *values[8:]]


@pytest.mark.parametrize(
    "first",
    [
        with_value(np.nan),
        with_value(None),
        with_value(pd.NA),
        pd.Series(with_value(None), dtype="Float64"),
        pd.Series(with_value(None), dtype="float64[pyarrow]"),
        np.ma.masked_invalid(with_value(np.inf)),
    ],
)
def test_missing_values_are_left_out_and_counted(first):
    found = estimate(first, Y)
    assert (found.n, found.left_out) == (39, {"missing reporter": 1})
    assert found.data.rows.tolist() == [*range(7), *range(8, 40)]
    assert found.total == estimate(np.delete(C, 7), np.delete(Y, 7)).total


def test_each_row_is_counted_once():
    size = [np.nan] * 10 + [*range(30)]
    cells = prepare(with_value(None), Y, size=size, cluster=[*"abc" * 13, None])
    assert cells.left_out == {"missing reporter": 1, "missing size": 9, "missing cluster": 1}
    assert cells.used.sum() == len(cells.first) == 29


def test_small_integers_do_not_overflow_and_inputs_are_not_shared():
    first, second = (10 * C).astype(np.uint8), (10 * Y).astype(np.uint8)
    assert estimate(first, second).total == estimate(first * 1.0, second * 1.0).total
    assert not np.shares_memory(prepare(C, Y, normalize="none").first, C)


@pytest.mark.parametrize(
    ("first", "second", "options", "words"),
    [
        (C, Y[1:], {}, "has 40 values and second reporter has 39"),
        (C, Y, {"size": C[1:]}, "size has 39"),
        (C, Y, {"cluster": [1, 2]}, "cluster has 2"),
        (C, Y, {"rows": [1, 2]}, "40 values for 2 rows"),
        (C[:2], Y[:2], {}, "Too few cells: 2"),
        ([], [], {}, "Too few cells: 0"),
        (C * np.nan, Y, {}, "missing reporter: 40"),
        (np.c_[C, Y], np.c_[Y, C], {}, "last axis"),
        (C, Y, {"cluster": C > 10}, "Too few clusters"),
        (with_value("dim"), Y, {"rows": range(2, 42)}, "'dim' in row 9"),
        (C, with_value(-np.inf), {"names": ("CFP", "{YFP}")}, r"\{YFP\} is infinite in row 7"),
        (3.0, 4.0, {}, "not float"),
        (C * 1j, Y, {}, "real numbers"),
        ([[1, 2], [3]], Y, {}, "differ in length"),
        (C, [0.1] * 40, {}, "second reporter is constant"),
        ([C * 0, Y], [Y, Y], {}, r"Data set \[0\]: first reporter is constant"),
        (C, C, {}, "duplicates"),
        (C, 3 * C + 1, {}, "duplicates"),
        (C, Y, {"size": C}, "constant once size"),
        (C, Y, {"size": np.ones(40)}, "size explains nothing"),
        (-C, Y, {}, "negative or indistinguishable"),
        (C - C.mean() + 0.01, Y, {}, "negative or indistinguishable"),
        (C, Y, {"background": (C, Y)}, "less the blank's"),
        (C, Y, {"background": (C[:1], Y[:1])}, "Too few cells: 1 usable for the blank's"),
        (C / 100, Y / 100, {"normalize": "log2-quantile"}, "mean of log2"),
        (C * 1e200, Y, {"normalize": "none"}, "Change its units"),
    ],
)
def test_bad_data(first, second, options, words):
    with pytest.raises(DataError, match=words):
        estimate(first, second, **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"normalize": "quantil"}, "Did you mean 'quantile'"),
        ({"estimator": "minmse"}, "Did you mean 'min-mse'"),
        ({"level": 95}, "between 0 and 1"),
        ({"correlation": 0.5}, "Only the min-MSE"),
        ({"estimator": "min-mse", "correlation": 2}, "between -1 and 1"),
        ({"background": BLANK, "normalize": "log2-quantile"}, "background cannot be removed"),
        ({"background": 3.0}, "blank's arrays"),
        ({"size": C, "normalize": "log2-quantile"}, "Size cannot"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(OptionError, match=words):
        estimate(C, Y, **options)


@pytest.mark.parametrize(
    ("name", "arguments", "options", "words"),
    [
        ("subsample", (C, Y, [41]), {}, "from 4 to 40"),
        ("subsample", (C, Y, [10**9]), {"replace": True}, "Each size"),
        ("subsample", (C, Y, [10]), {"seed": -1}, "seed"),
        ("cells_needed", (C, Y), {"precision": 10}, "such as 0.1"),
        ("cells_needed", ([C, C], [Y, Y]), {}, "one data set"),
        ("estimate_copies", (C, [2] * 9), {}, "two-copy strain is constant"),
        ("estimator_theory", (10, -1, 1), {}, "intrinsic must be positive"),
        ("simulate", (10**12,), {}, "whole number"),
        ("simulate", (10,), {"reporters": "poisson"}, "positive cell means"),
        ("simulate", (10,), {"reporters": "poisson", "intrinsic": 0.1}, "their own variance"),
    ],
)
def test_bad_input_elsewhere(name, arguments, options, words):
    with pytest.raises(popnoise.PopnoiseError, match=words):
        getattr(popnoise, name)(*arguments, **options)


def test_plain_variances_need_no_positive_mean():
    found = estimate(C - C.mean(), -Y, normalize="none", scaled=False)
    assert found.extrinsic.value == pytest.approx(-np.cov(C, Y)[0, 1])


def test_sparse_counts_have_a_positive_mean():
    assert estimate([0] * 28 + [1, 2], [0] * 27 + [1, 0, 3]).means == pytest.approx((0.1, 4 / 30))


def test_a_few_on_cells_among_dark_ones_have_a_positive_mean():
    dark = np.random.default_rng(0).normal(0.03, 0.05, (2, 16))
    first, second = np.hstack([dark, [[5, 4, 6, 5], [4, 5, 5, 6]]])
    assert first.min() < 0
    assert popnoise.estimate(first, second).extrinsic_fraction.value > 0.9


@pytest.mark.parametrize("corrected", [False, True])
def test_an_unusable_data_set_leaves_the_others_as_they_were(corrected):
    rng = np.random.default_rng(0)
    first, second = rng.gamma(9, 1, (2, 3, 200)) * rng.gamma(20, 1, (2, 2, 3, 200))
    blank, size = rng.normal(5, 1, (2, 2, 3, 100)), rng.gamma(9, 1, (2, 3, 200))
    first[0, 0], second[0, 1], first[1, 0] = 0, first[0, 1], np.inf if corrected else np.nan
    second[1, 1], first[0, 2, :3] = -second[1, 1], np.nan

    def of(index):
        keys = {"background": tuple(blank[:, *index]), "size": size[index]} if corrected else {}
        return estimate(first[index], second[index], **keys)

    found = of((...,))
    assert list(found.unusable) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert "constant" in found.unusable[0, 0]
    assert found.warnings[0].code == "sets-unusable"
    assert found.left_out == {"missing reporter": 3}
    assert found.n.tolist() == [[0, 0, 197], [0, 0, 200]]
    for name, each in found.quantities().items():
        for end, values in vars(each).items():
            assert np.isnan(values[:, :2]).all()
            alone = [getattr(getattr(of((k, 2)), name), end) for k in (0, 1)]
            assert values[:, 2] == pytest.approx(alone)
    assert "–" in repr(found)
