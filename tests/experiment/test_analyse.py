import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import popnoise
from popnoise.experiment.groups import digest
from popnoise.remarks import Remark

PAIR = ("a", "b")


def test_each_group_is_estimated_from_its_own_cells(cells):
    parts = {dose: cells(dose, intrinsic=0.001 * dose, dose=dose) for dose in (10, 2)}
    found = popnoise.analyse(pd.concat(parts.values()), reporters=PAIR, by="dose", level=0.8)
    assert [group.name for group in found.groups] == ["dose=2", "dose=10"]
    for group in found.groups:
        a, b = (parts[group.labels["dose"]][name] for name in PAIR)
        assert group.noise.intrinsic.value == pytest.approx(
            np.var(a / a.mean() - b / b.mean(), ddof=1) / 2
        )
        assert group.noise.level == 0.8


def test_an_unusable_group_does_not_lose_the_others(cells):
    table = pd.concat([cells(1, strain="good"), cells(2, strain="flat").assign(a=5.0)])
    found = popnoise.analyse(table, by="strain")
    document = found.to_dict()
    assert [entry["group"] for entry in document["groups"]] == [{"strain": "good"}]
    assert document["failures"][0]["group"] == {"strain": "flat"}
    assert "strain=flat: a is constant" in repr(found)
    assert "constant" in found.to_frame().set_index("strain").loc["flat", "problem"]
    with pytest.raises(popnoise.DataError, match="None of the 2 groups"):
        popnoise.analyse(table.assign(a=5.0), by="strain")


@given(st.integers(0, 10**6), st.floats(0, 0.4))
def test_every_row_is_accounted_for(seed, share):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.gamma(20, size=(200, 3)), columns=["a", "b", "area"])
    table["well"] = ["rare", *rng.choice(["x", "y"], 199)]
    table = table.mask(rng.random(table.shape) < share / 2)
    found = popnoise.analyse(table, reporters=PAIR, by="well", keep="area=17:")
    usable = table.dropna().query("area >= 17 and well != 'rare'")
    rows = found.rows()
    assert (rows["read"], rows["used"]) == (200, len(usable))
    assert sum(rows["left_out"].values()) == 200 - len(usable)
    for entry in found.to_dict()["groups"]:
        assert entry["cells"] + sum(entry["left_out"].values()) == entry["rows_read"]


def test_remarks_on_the_files_reach_every_group(cells):
    table = pd.concat([cells(seed, well=seed) for seed in range(5)])
    for part in (table, table.query("well == 0")):
        found = popnoise.analyse(
            part, reporters=PAIR, by="well", keep="a=60:", accept="gate-on-reporter"
        )
        assert "is on a reporter" in repr(found)
        assert all("is on a reporter" in g["warnings"][0] for g in found.to_dict()["groups"])


def test_many_groups_print_one_line_each(cells):
    table = pd.concat([cells(seed, 15, well=f"A{seed}") for seed in range(96)])
    text = repr(popnoise.analyse(table, by="well"))
    assert len(text.splitlines()) < 96 + 30
    assert text.count("With only 15 cells") == 1


def test_digest_keeps_each_kind_of_remark_and_its_groups():
    same, odd = Remark("normalize-none"), Remark("no-matrix")
    few, many = (Remark("comment-rows", count=count) for count in (3, 1200))
    assert digest([("x", [same, few]), ("y", [same, odd]), ("z", [same, many])]) == [
        same,
        f"x: {few} The same, with other figures, goes for z.",
        f"y: {odd}",
    ]


def test_a_label_named_like_a_result_survives(cells):
    table = pd.concat([cells(1, total="low"), cells(2, total="high")])
    frame = popnoise.analyse(table, by="total").to_frame()
    assert list(frame["total (label)"]) == ["high", "low"]
    assert frame["total"].between(0.05, 0.09).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "fit", "estimator": "elss"}, "option of the method 'estimate'"),
        ({"model": "normal"}, "option of the method 'fit'"),
        ({"method": "fitt"}, "Did you mean 'fit'"),
        ({"estimator": "unbaised"}, "Did you mean 'unbiased'"),
        ({"level": 95}, "between 0 and 1"),
    ],
)
def test_bad_options_are_refused_before_any_file_is_read(options, message):
    with pytest.raises(popnoise.OptionError, match=message):
        popnoise.analyse("absent.csv", **options)


def test_cells_needed_matches_the_direct_call(cells):
    table, blank = cells(1), cells(2, mean=10)
    (plan,) = popnoise.analyse(table, background=blank).cells_needed(0.05).results
    direct = popnoise.cells_needed(table.a, table.b, precision=0.05, background=(blank.a, blank.b))
    assert (plan.intrinsic, plan.extrinsic) == (direct.intrinsic, direct.extrinsic)


@pytest.mark.parametrize("blank", [False, True])
@pytest.mark.parametrize("size", [None, "area"])
@pytest.mark.parametrize("cluster", [None, ["fov", "lineage"]])
def test_files_frames_and_arrays_agree(cells, tmp_path, blank, size, cluster):
    rng, rows = np.random.default_rng(0), np.arange(400)
    table = cells(1, area=rng.normal(1, 0.2, 400), fov=rows // 100, lineage=rows % 10)
    table = table.eval("a = a * area + 20").eval("b = b * area + 20")
    control = cells(2, 100, mean=20, area=rng.normal(1, 0.2, 100))
    table.to_csv(tmp_path / "cells.csv", index=False)
    control.to_csv(tmp_path / "blank.csv", index=False)
    arrays = {
        "size": size and table.area.to_numpy(),
        "cluster": cluster and (10 * table.fov + table.lineage).to_numpy(),
        "background": control.to_numpy().T if blank else None,
    }
    noise = popnoise.estimate(table.a.to_numpy(), table.b.to_numpy(), **arrays)
    plan = popnoise.cells_needed(table.a.to_numpy(), table.b.to_numpy(), **arrays)
    for source, background in ((table, control), (tmp_path / "cells.csv", tmp_path / "blank.csv")):
        options = {"size": size, "cluster": cluster, "background": background if blank else None}
        found = popnoise.analyse(source, reporters=("a", "b"), **options)
        assert found.groups[0].noise.to_frame().to_numpy() == pytest.approx(noise.to_frame().values)
        (own,) = found.cells_needed().results
        assert (own.intrinsic, own.extrinsic) == (plan.intrinsic, plan.extrinsic)
