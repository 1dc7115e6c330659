"""Labelled arrays are matched by label or refused."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from popnoise import DataError, estimate, estimate_copies, simulate

DRAWN, RNG = simulate(60, mean=10, seed=1), np.random.default_rng(2)
CELLS = pd.DataFrame(
    {"a": DRAWN.first, "b": DRAWN.second, "size": RNG.normal(size=60), "fov": [*"uvwxyz"] * 10}
)
SETS = simulate((3, 60), mean=10, seed=3)


def noise(*reporters, **options):
    found = estimate(*reporters, **options)
    return pytest.approx(np.ravel([found.intrinsic.value, found.extrinsic.upper]).tolist())


@given(st.permutations(range(60)), st.sampled_from(["b", "size", "fov"]), st.booleans())
def test_the_order_of_a_series_does_not_matter(order, moved, as_xarray):
    def run(columns):
        return noise(columns["a"], columns["b"], size=columns["size"], cluster=columns["fov"])

    columns = dict(CELLS.items()) | {moved: CELLS[moved].iloc[order]}
    if as_xarray:
        columns = {name: column.to_xarray() for name, column in columns.items()}
    assert run(columns).expected == run({name: CELLS[name].to_numpy() for name in CELLS})


def test_series_after_separate_dropna():
    holed = CELLS.copy()
    holed.loc[[3, 9], "a"] = holed.loc[[20, 41], "b"] = np.nan
    found = estimate(holed.a.dropna(), holed.b.dropna(), size=holed["size"])
    assert found.left_out == {"missing reporter": 4}
    assert found.total == estimate(holed.a, holed.b, size=holed["size"]).total
    assert list(found.data.rows) == list(holed.dropna().index)


def test_data_sets_are_matched_too():
    a, b = (pd.DataFrame(values, list("xyz")) for values in (SETS.first, SETS.second))
    turned, expected = b.iloc[::-1, ::-1], noise(SETS.first, SETS.second)
    assert noise(a, turned).expected == expected
    first, second = (xr.DataArray(frame, dims=("gene", "cell")) for frame in (a, turned))
    assert noise(first, second.T).expected == expected
    rows = [[row for _, row in frame.iterrows()] for frame in (a, b.iloc[:, ::-1])]
    assert noise(*rows).expected == expected
    blank = (a / 5, b / 5)
    assert noise(a, b, background=(blank[0][::-1], blank[1])).expected == noise(
        a, b, background=blank
    )
    assert estimate_copies(a, 2 * turned).total.value == pytest.approx(
        estimate_copies(a, 2 * b).total.value
    )


@pytest.mark.parametrize(
    ("first", "second", "options", "message"),
    [
        (CELLS.a, CELLS.b.rename(str), {}, "different labels|no label in common"),
        (CELLS.a.rename(str), CELLS.b.rename(chr)[:40], {}, "no label in common"),
        (CELLS.a.set_axis(CELLS.fov), CELLS.b.set_axis(CELLS.fov)[::-1], {}, "repeat"),
        (CELLS.a[1:].reset_index(drop=True), CELLS.b[2:].reset_index(drop=True), {}, "reset"),
        (CELLS.a[1:].reset_index(drop=True), CELLS.b[1:], {}, "reset"),
        (CELLS.a, CELLS.b[::-1], {"size": np.arange(60)}, "size has none"),
        (CELLS.a, CELLS.b, {"background": (CELLS.b / 9, CELLS.a / 9)}, "Swap"),
        (pd.DataFrame(SETS.first), pd.DataFrame(SETS.second, list("xyz")), {}, "data sets"),
    ],
)
def test_doubtful_pairings_are_refused(first, second, options, message):
    with pytest.raises(DataError, match=message):
        estimate(first, second, **options)


def test_masks_survive_in_lists_and_clusters():
    masked = [np.ma.array(row, mask=np.arange(60) == k) for k, row in enumerate(SETS.first)]
    assert list(estimate(masked, SETS.second).n) == [59] * 3
    fov = np.ma.array(CELLS.fov.to_numpy(str), mask=np.arange(60) < 2)
    assert estimate(CELLS.a, CELLS.b, cluster=fov).left_out == {"missing cluster": 2}


@pytest.mark.parametrize("kind", [">i4", pd.SparseDtype(int), "category"])
def test_unusual_clusters(kind):
    fov = pd.Series(np.arange(60) % 6)
    expected = noise(CELLS.a, CELLS.b, cluster=fov)
    assert noise(CELLS.a, CELLS.b, cluster=fov.astype(kind)).expected == expected


def test_levels_and_coordinates_are_labels_too():
    expected = noise(CELLS.a, CELLS.b)
    indexed = CELLS.set_axis(pd.MultiIndex.from_product([range(6), range(10)], names=["f", "c"]))
    assert noise(indexed.a, indexed.b.swaplevel()).expected == expected
    first, second = (
        xr.DataArray(CELLS[name].to_numpy(), {"id": ("cell", range(100, 160))}, "cell")
        for name in "ab"
    )
    assert noise(first, second[::-1]).expected == expected
    both = xr.DataArray(CELLS[["a", "b"]].T, dims=("channel", "cell"))
    with pytest.raises(DataError, match="Swap"):
        estimate(*both, background=both[::-1] / 9)
