"""Corrections of raw measurements, against simulated truth and real files."""

import json

import flowio
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import popnoise
from popnoise import DataError, OptionError, analyse, compare, estimate

PAIR = {"reporters": ["a", "b"]}
SPILLOVER = np.array([[1, 0.3], [0.1, 1]])


def signal(rng, n, mean=2000):
    """Intrinsic noise is 0.04, and extrinsic noise 0.16."""
    return mean * rng.gamma(6.25, 0.16, (n, 1)) * rng.gamma(29, 1 / 29, (n, 2))


def glowing(rng, values, glow=60):
    return pd.DataFrame(values + rng.normal(glow, 25, values.shape), columns=["a", "b"])


def noise_of(cells, **keys):
    return analyse(cells, **PAIR | keys).groups[0].noise


def assert_true(noise):
    assert [noise.intrinsic.value, noise.extrinsic.value] == pytest.approx([0.04, 0.16], rel=0.08)


def codes(remarks):
    return [remark.code for remark in remarks]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def fcs(tmp_path):
    def write(name, table, volts=400):
        keys = {f"p{k}v": str(v) for k, v in enumerate(np.broadcast_to(volts, table.shape[1]), 1)}
        with (tmp_path / name).open("wb") as file:
            flowio.create_fcs(file, table.to_numpy().ravel().tolist(), list(table), None, keys)
        return tmp_path / name

    return write


def test_derived_columns_are_the_same_arithmetic(rng):
    area = rng.gamma(20, 20, 3000)
    cells = pd.DataFrame((signal(rng, 3000, 80) + 100) * area[:, None], columns=["f.a", "f b"])
    cells = cells.assign(area=area, half=np.arange(3000) % 2)
    cells.loc[5, "area"] = 0
    derive = ["a = f.a/area", "a = a - 100", "b = `f b`/area - 100", "side = 2*half - 1"]
    analysis = analyse(cells, **PAIR, derive=derive, by="side", keep="side=0:")
    own = cells[(cells.half == 1) & (cells.area > 0)]
    expected = estimate(own["f.a"] / own.area - 100, own["f b"] / own.area - 100)
    (group,) = analysis.groups
    assert (group.labels, group.left_out) == ({"side": 1}, {"missing reporter": 1})
    assert vars(group.noise.extrinsic) == pytest.approx(vars(expected.extrinsic))
    assert codes(analysis.warnings) == ["derived-undefined"] * 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"derive": "a - 1"}, "NAME = FORMULA"),
        ({"derive": "a = a - ofset"}, "no column 'ofset'"),
        ({"derive": "a = __import__(b)"}, "no function"),
        ({"derive": ["a = a + a"] * 20}, "over 10,000 steps"),
        ({"densest": 50}, "share above 0"),
        ({"densest": 0.5}, "no forward and side scatter"),
        ({"expressing": True}, "stand out from a blank"),
        ({"control": "a.fcs"}, "CHANNEL=FILE"),
        ({"control": "a=a.fcs", "compensate": False}, "contradict"),
        ({"reporter": "a"}, "contradict"),
        ({"third": "a"}, "Name different columns"),
    ],
)
def test_slips_are_named(rng, keys, message):
    with pytest.raises(popnoise.PopnoiseError, match=message):
        analyse(glowing(rng, signal(rng, 50)), **PAIR | keys)


def test_each_day_has_its_own_blank_and_offset(rng, tmp_path):
    rows = []
    for day, glow, offset in ((1, 100, 50), (2, 900, 700)):
        for name, mean in (("wt", 600), ("mutant", 600), ("blank", 0)):
            table = glowing(rng, signal(rng, 8000, mean) + offset, glow)
            table.to_csv(tmp_path / f"{name}{day}.csv", index=False)
            rows.append([f"{name}{day}.csv", name, day, offset, f"blank{day}.csv"])
    sheet = pd.DataFrame(rows, columns=["file", "condition", "replicate", "offset", "blank"])
    sheet[sheet.condition != "blank"].to_csv(tmp_path / "sheet.csv", index=False)
    keys = PAIR | {"derive": {"a": "a - offset", "b": "b - offset"}}
    found = compare(tmp_path, sample_sheet=tmp_path / "sheet.csv", **keys)
    assert len(found.analysis.groups) == 4
    assert not found.analysis.failures
    for group in found.analysis.groups:
        assert group.noise.means == pytest.approx([600, 600], rel=0.03)
        assert_true(group.noise)
    assert found.contrasts[0].total.verdict == "no clear difference"


def test_a_genetic_background_stays_a_label(rng, tmp_path):
    for name in ("BY4741", "W303"):
        glowing(rng, signal(rng, 50)).to_csv(tmp_path / f"{name}.csv", index=False)
    sheet = pd.DataFrame({"file": ["BY4741", "W303"], "background": ["BY4741", "W303"]})
    assert len(analyse(tmp_path, sample_sheet=sheet, by="background").groups) == 2


def control(rng, dye, n=3000):
    """Most cells are dark, and the brightest saturate."""
    bright = rng.lognormal(9, 1.2, (n, 1)) * (rng.random((n, 1)) < 0.3)
    return glowing(rng, bright * np.eye(2)[dye] @ SPILLOVER).clip(upper=30_000)


@pytest.mark.parametrize("with_blank", [True, False])
def test_controls_give_the_true_spillover(rng, with_blank):
    keys = {"control": {"b": control(rng, 1), "a": control(rng, 0)}}
    blank = glowing(rng, np.zeros((3000, 2))) if with_blank else None
    cells = glowing(rng, signal(rng, 10_000, 6000) @ SPILLOVER)
    analysis = analyse(cells, **PAIR, **keys, background=blank)
    assert analysis.spillover.matrix[::-1, ::-1] == pytest.approx(SPILLOVER, abs=0.002)
    assert_true(analysis.groups[0].noise)
    assert not analysis.warnings
    assert noise_of(cells).intrinsic.value < 0.025
    with pytest.raises(DataError, match="clearly bright in a"):
        noise_of(
            cells,
            control={"a": glowing(rng, np.zeros((500, 2)))},
            background=glowing(rng, np.zeros((500, 2))),
        )
    with pytest.raises(DataError, match="swapped"):
        noise_of(cells, control={"a": control(rng, 1), "b": control(rng, 0)})


def test_the_error_of_the_matrix_is_what_moving_it_does(rng):
    def dim(dye):
        return glowing(rng, rng.lognormal(6.6, 0.2, (40, 1)) * np.eye(2)[dye] @ SPILLOVER)

    cells, blank = glowing(rng, signal(rng, 50_000) @ SPILLOVER), glowing(rng, np.zeros((9000, 2)))
    keys = {"control": {"a": dim(0), "b": dim(1)}, "background": blank}
    analysis = analyse(cells, **PAIR, **keys)

    def under(matrix):
        return noise_of(
            cells, spillover=pd.DataFrame(matrix.matrix, columns=["a", "b"]), background=blank
        )

    exact, found = under(analysis.spillover), analysis.groups[0].noise
    moves = [
        under(m).intrinsic.value - exact.intrinsic.value for m in analysis.spillover.variants()
    ]
    expected = np.linalg.norm([exact.standard_error("intrinsic"), *moves])
    assert expected > 2 * exact.standard_error("intrinsic")
    assert found.standard_error("intrinsic") == pytest.approx(expected, rel=0.1)
    fitted = noise_of(cells, **keys, method="fit", seed=1, progress=False)
    assert fitted.draws("intrinsic").std() == pytest.approx(expected, rel=0.15)


def test_voltages_must_match_and_bleed_through_is_sized(rng, fcs):
    one_colour = glowing(rng, signal(rng, 5000)[:, :1] * [1, 0.02])
    sample, blank = fcs("cells.fcs", one_colour), glowing(rng, np.zeros((500, 2)))
    with pytest.raises(DataError, match=r"400 for cells\.fcs and 550 for other\.fcs"):
        noise_of(sample, background=fcs("other.fcs", blank, 550))
    with pytest.raises(DataError, match="voltage"):
        noise_of(sample, control={"a": fcs("control.fcs", one_colour, 550)})
    warnings = noise_of(sample, background=fcs("blank.fcs", blank)).warnings
    values = next(each.values for each in warnings if each.code == "bleed-through")
    assert values == {"share": pytest.approx(0.02, rel=0.1), "source": "a", "into": "b"}
    both = analyse([sample, fcs("later.fcs", one_colour, 550)], **PAIR)
    assert codes(both.warnings) == ["voltages-vary"]


def sized(rng, values):
    """Large cells glow more, so the blank must pass the cells' gate on size."""
    size = rng.uniform(2e4, 9e4, len(values))
    return glowing(rng, values + size[:, None] / 50).assign(**{"FSC-A": size})


@pytest.mark.parametrize("use", [{"size": "FSC-A"}, {"keep": "FSC-A=50000:"}])
def test_the_voltages_of_sizes_and_gates_must_match_too(rng, fcs, use):
    sample = fcs("cells.fcs", sized(rng, signal(rng, 500)))
    blank = fcs("blank.fcs", sized(rng, np.zeros((500, 2))), [400, 400, 600])
    noise_of(sample, background=blank)
    with pytest.raises(DataError, match="FSC-A had a voltage"):
        noise_of(sample, background=blank, **use)


def test_a_gate_that_uses_the_sheet_reaches_the_blank_and_the_controls(rng, fcs):
    sample = fcs("cells.fcs", sized(rng, signal(rng, 3000) @ SPILLOVER))
    blank = fcs("blank.fcs", sized(rng, np.zeros((3000, 2))))
    control = {
        name: fcs(f"{name}.fcs", sized(rng, signal(rng, 3000, 20_000)[:, :1] * dye))
        for name, dye in zip("ab", SPILLOVER, strict=True)
    }
    sheet = pd.DataFrame({"file": ["cells.fcs"], "unit": [0.001]})
    keys = {"sample_sheet": sheet, "background": blank, "control": control, "keep": "um=55:"}
    named, typed = (noise_of(sample, derive=f"um = {x}*`FSC-A`", **keys) for x in ("unit", 0.001))
    assert vars(named.extrinsic) == pytest.approx(vars(typed.extrinsic))


def test_controls_use_the_sheets_blank_and_their_matrix_keeps_its_voltages(rng, fcs, tmp_path):
    cells = glowing(rng, signal(rng, 20_000) @ SPILLOVER, 400)
    sample, other = fcs("cells.fcs", cells), fcs("other.fcs", cells, 650)
    (tmp_path / "blanks").mkdir()
    for day in (1, 2):
        fcs(f"blanks/day{day}.fcs", glowing(rng, np.zeros((5000, 2)), 400))
    control = {
        name: fcs(f"{name}.fcs", glowing(rng, rng.gamma(30, 70, (3000, 1)) * dye, 400))
        for name, dye in zip("ab", SPILLOVER, strict=True)
    }
    (sheet := tmp_path / "sheet.csv").write_text("file,blank\ncells,blanks/Day1\n")
    analysis = analyse(sample, **PAIR, control=control, sample_sheet=sheet)
    assert analysis.spillover.matrix == pytest.approx(SPILLOVER, abs=0.003)
    assert_true(analysis.groups[0].noise)

    analysis.spillover.to_frame().to_csv(saved := tmp_path / "spillover.csv", index=False)
    assert_true(noise_of(sample, spillover=saved, sample_sheet=sheet))
    with pytest.raises(DataError, match=r"650 for other\.fcs and 400 for spillover\.csv"):
        noise_of(other, spillover=saved)

    sheet.write_text("file,blank\ncells,blanks/day1\nother,blanks/day2\n")
    with pytest.raises(OptionError, match="sample sheet has several"):
        analyse([sample, other], **PAIR, control=control, sample_sheet=sheet)
    sheet.write_text("file,blank\ncells,nowhere\n")
    assert "blank-is-label" in codes(
        analyse(sample, **PAIR, sample_sheet=sheet, accept="blank-is-label").warnings
    )


@pytest.mark.parametrize(
    ("doses", "decimal"),
    [(["control", "0,5", "1,25", "2,5"], None), (["0,500", "1,250", "2,500"], ",")],
)
def test_doses_may_have_decimal_commas(rng, fcs, tmp_path, doses, decimal):
    files = [fcs(f"s{k}.fcs", glowing(rng, signal(rng, 300))) for k in range(len(doses))]
    rows = "".join(f"{file.name};{dose}\n" for file, dose in zip(files, doses, strict=True))
    (sheet := tmp_path / "sheet.csv").write_text(f"file;dose\n{rows}")
    found = compare(files, **PAIR, sample_sheet=sheet, trend="dose", decimal=decimal)
    assert len(found.trend.conditions) == 3


def test_a_comparison_prints_each_reporters_own_noise(rng):
    cells = glowing(rng, signal(rng, 4000)).assign(strain=np.arange(4000) % 2)
    cells["b"] *= rng.gamma(4, 0.25, 4000)
    found = compare(cells, **PAIR, by="strain")
    assert found.analysis.side_tables()[0].title in repr(found)


def test_the_density_gate_drops_debris_from_cells_and_blank(rng):
    def with_debris(values, share=0.3):
        junk = rng.random((len(values), 1)) < share
        scatter = np.where(
            junk, rng.lognormal(7, 0.8, values.shape), rng.lognormal(10, 0.2, values.shape)
        )
        table = glowing(rng, np.where(junk, 400, values))
        return table.assign(**{"FSC-A": scatter[:, 0], "SSC-A": scatter[:, 1]})

    cells, blank = with_debris(signal(rng, 10_000)), with_debris(np.zeros((5000, 2)))
    analysis = analyse(cells, **PAIR, densest=0.5, background=blank)
    assert analysis.rows() == {
        "read": 10_000,
        "left_out": {"outside the densest 50%": 5000},
        "used": 5000,
    }
    assert_true(analysis.groups[0].noise)
    assert analysis.groups[0].noise.means == pytest.approx([2000, 2000], rel=0.02)
    assert [text.get_text() for text in analysis.plot_gates().axes[0].texts] == [
        "all cells",
        "blank: the DataFrame",
    ]
    wells = pd.concat([with_debris(signal(rng, 500), s).assign(well=s) for s in (0.1, 0.2, 0.99)])
    strays = [
        "gate-elsewhere" in codes(g.noise.warnings)
        for g in analyse(wells, **PAIR, by="well", densest=0.5, accept="gate-elsewhere").groups
    ]
    assert strays == [False, False, True]


def test_silent_cells_are_counted_and_can_be_left_out(rng):
    lit = rng.random((10_000, 1)) < 0.4
    cells, blank = glowing(rng, signal(rng, 10_000) * lit), glowing(rng, np.zeros((3000, 2)))
    whole = noise_of(cells, background=blank)
    assert whole.to_dict()["dark_share"] == pytest.approx(1 - lit.mean(), abs=0.002)
    assert "many-dark" in codes(whole.warnings)
    assert_true(whole.expressing)
    kept = estimate(cells.a, cells.b, background=(blank.a, blank.b), expressing=True)
    assert kept.total == whole.expressing.total
    assert kept.left_out == {"not told from the blank": 10_000 - kept.n}
    assert "dark-share" in codes(noise_of(cells[lit], background=blank).notes)


def test_a_posterior_keeps_all_of_it(rng, tmp_path):
    lit = rng.random((1500, 1)) < 0.7
    cells, blank = glowing(rng, signal(rng, 1500) * lit), glowing(rng, np.zeros((500, 2)))
    for table in (cells, blank):
        table[["x", "y"]] = rng.normal(size=(len(table), 2))
        table["c"] = table.a + table.b + rng.normal(0, 300, len(table))
    keys = {"control": {"a": control(rng, 0).assign(c=60), "b": control(rng, 1).assign(c=60)}}
    fitted = noise_of(
        cells, background=blank, size=["x", "y"], third="c", method="fit", seed=1, **keys
    )
    fitted.save(tmp_path / "posterior.nc")
    loaded = popnoise.load(tmp_path / "posterior.nc")
    assert loaded.to_dict() == fitted.to_dict()
    assert repr(loaded) == repr(fitted)


def test_one_reporter(rng):
    counts = rng.negative_binomial(4, 1 / 6, 20_000)
    found = estimate(counts)
    assert found.total.value == pytest.approx(counts.var(ddof=1) / counts.mean() ** 2)
    assert found.fano.value == pytest.approx(counts.var(ddof=1) / counts.mean())
    assert found.fano.lower < 6 < found.fano.upper < 6.3
    assert estimate(counts, normalize="none", scaled=False).fano.value == pytest.approx(
        found.fano.value
    )
    document = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert (document["intrinsic"], document["extrinsic"], len(document["means"])) == (None, None, 1)
    assert "cannot be split" in " ".join(repr(found).split())
    glow = rng.normal(50, 10, (2, 20_000))
    corrected = estimate(counts + glow[0], background=glow[1])
    assert (corrected.total.value, corrected.fano) == (pytest.approx(0.3, rel=0.05), None)
    assert estimate(counts.reshape(4, -1)).total.value.shape == (4,)
    (fitted,) = analyse(pd.DataFrame({"a": counts}), reporter="a", method="fit", seed=1).groups
    assert fitted.noise.total.value == pytest.approx(found.total.value, rel=0.02)
    assert fitted.noise.intrinsic is None


def test_the_transfected_cells_from_raw_files(real_data):
    folder, red = real_data / "cytometry/controls", "PE-Tx-Red-YG-A"
    keys = {"reporters": ["FITC-A", red], "saturated": "drop"}
    keys["control"] = {"FITC-A": folder / "eyfp.fcs", red: folder / "mkate.fcs"}
    analysis = analyse(folder / "rby.fcs", **keys, background=folder / "blank.fcs")
    assert 0.5 < analysis.groups[0].closed_form.data.dark_share < 0.7
    # Cytoflow's 0.0097 is the slope through zero, which counts the cells' own glow as spillover.
    alone = analyse(folder / "eyfp.fcs", **keys)
    assert alone.spillover.matrix[[0, 1], [1, 0]] == pytest.approx([0.0097, 0.0014], abs=0.001)
    assert abs(alone.groups[0].noise.extrinsic_fraction.value) < 0.05


def test_camera_background_turns_the_course_of_noise(real_data):
    keys = {"reporters": ["c", "y"], "by": "t.frame", "size": "a.tot"}
    keys |= {"keep": {"QC": True, "AF.nM": 20, "t.frame": [0, 13]}}
    derive = [f"{k} = f.tot.{k} - f.bg.{k} * a.tot" for k in "cy"]
    groups = analyse(real_data / "tables/colman_lerner_2005.csv", derive=derive, **keys).groups
    assert [group.noise.intrinsic.value for group in groups] == pytest.approx(
        [0.0268, 0.0149], abs=2e-4
    )


def test_the_report_tells_every_step(rng, tmp_path):
    def measured(table):
        return table.assign(**{n: rng.lognormal(10, 0.2, len(table)) for n in ("FSC-A", "SSC-A")})

    values = signal(rng, 6000) * (rng.random((6000, 1)) < 0.5)
    values[:, 0] *= rng.lognormal(0, 0.5, 6000)
    cells = measured(glowing(rng, values @ SPILLOVER))
    keys = {"control": {name: measured(control(rng, k)) for k, name in enumerate("ab")}}
    keys |= {"background": measured(glowing(rng, np.zeros((3000, 2)))), "expressing": True}
    keys |= {"derive": "ratio = `FSC-A`/`SSC-A`", "size": ["ratio", "FSC-A"], "densest": 0.8}
    analysis = analyse(cells, **PAIR, **keys)
    analysis.save(tmp_path)
    page = BeautifulSoup((tmp_path / "report.html").read_bytes(), "html.parser")
    answer, methods = page.select_one(".answer").text, page.select("p")[-1].text
    assert (
        f"a has intrinsic noise of {analysis.groups[0].noise.per_reporter[0].intrinsic.text()}"
        in answer
    )
    assert "cannot be told from the blank, and were left out" in answer
    for step in (
        "single-colour",
        "ratio = `FSC-A`/`SSC-A`",
        "80% of events",
        "stand out",
        "(ratio, FSC-A)",
    ):
        assert step in methods
    assert {"gates.png", "gates.pdf"} <= {path.name for path in tmp_path.iterdir()}
    again = noise_of(cells, **keys | {"control": ()}, spillover=tmp_path / "spillover.csv")
    assert again.total.value == pytest.approx(analysis.groups[0].noise.total.value)


def test_one_reporter_along_a_dose(real_data, tmp_path):
    folder = real_data / "cytometry/yeast_dose"
    keys = {"reporter": "FITC-A", "densest": 0.5, "trend": "IP", "trend_scale": "log"}
    found = compare(folder, sample_sheet=folder / "sheet.csv", **keys)
    found.save(tmp_path)
    document = json.loads((tmp_path / "summary.json").read_bytes())
    doses, totals = zip(
        *((g["group"]["IP"], g["total"]["value"]) for g in document["groups"]), strict=True
    )
    slope = np.polyfit(np.log(doses), np.log(totals), 1)[0]
    assert document["trend"]["total"]["value"] == pytest.approx(slope, abs=0.01)
    assert document["trend"]["intrinsic"] is document["comparisons"][0]["extrinsic"] is None
