"""Saturation, missing-value codes and transformed columns are corrected or refused."""

import pickle
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import popnoise
from popnoise import BiasError, OptionError, estimate
from popnoise.plots.geometry import noise_geometry

POPULATIONS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/populations.py"))
REPORTERS = ["CFP", "YFP"]


def draw_pair(cell_count, seed=1, log_sd=0.2, noise=0.15):
    cells = POPULATIONS["log_normal"](cell_count, np.random.default_rng(seed), log_sd, noise)
    return 1000 * np.array([cells.first, cells.second])


def clip_top(pair, share):
    return np.minimum(pair, np.quantile(pair.max(axis=0), 1 - share))


def get_remarks(result):
    return {remark.code: remark for remark in (*result.notes, *result.warnings)}


def to_table(pair, columns=REPORTERS):
    return pd.DataFrame(pair.T, columns=columns)


@pytest.mark.parametrize("share", [0.002, 0.009, 0.2, 0.4])
def test_saturation_that_biases_noise_is_refused_in_arrays_and_tables(share):
    pair = clip_top(draw_pair(20_000, log_sd=0.8), share)
    with pytest.raises(BiasError, match="saturated='drop'") as caught:
        estimate(*pair)
    assert pickle.loads(pickle.dumps(caught.value)).remark.code == "looks-saturated"
    with pytest.raises(BiasError, match="saturated='drop'"):
        popnoise.analyse(to_table(pair))
    with pytest.raises(BiasError, match="two-copy"):
        popnoise.estimate_copies(draw_pair(500)[0], pair[0])


def test_the_choice_on_saturation_is_applied_and_reported():
    pair = clip_top(draw_pair(2000), 0.05)
    saturated = pair.max(axis=0) == pair.max()
    dropped = estimate(*pair, saturated="drop")
    assert dropped.intrinsic == estimate(*pair[:, ~saturated]).intrinsic
    assert dropped.left_out == {"saturated": saturated.sum()}
    for options in ({"saturated": "keep"}, {"accept": "looks-saturated"}):
        kept = estimate(*pair, **options)
        assert (kept.n, kept.warnings[0].code) == (2000, "many-saturated")


def test_saturation_without_an_effect_is_only_noted():
    pair = 1000 + 200 * np.random.default_rng(1).uniform(-1, 1, (2, 5000))
    noise = estimate(*clip_top(pair, 0.002))
    assert get_remarks(noise)["few-saturated"] in noise.notes


def test_rows_resampled_with_replacement_are_not_saturated():
    rows = np.random.default_rng(1).integers(1000, size=(1000, 1000))
    assert len(estimate(*draw_pair(1000, log_sd=0.8)[:, rows]).unusable) < 5


def test_one_saturated_data_set_does_not_stop_the_others():
    pairs = np.stack([draw_pair(500), clip_top(draw_pair(500, seed=2), 0.2)], axis=1)
    noise = estimate(*pairs)
    assert list(noise.unusable) == [(1,)]
    assert noise.extrinsic.value[0] == pytest.approx(estimate(*pairs[:, 0]).extrinsic.value)


def test_fifteen_saturated_events_of_a_real_control_are_refused(real_data):
    with pytest.raises(BiasError, match="15 of 10,000"):
        popnoise.analyse(
            real_data / "cytometry/controls/mkate.fcs", reporters=["PE-Tx-Red-YG-A", "PE-YG-A"]
        )


@pytest.mark.parametrize("whole_numbers", [False, True])
@pytest.mark.parametrize(
    ("code", "columns"), [(0, [0, 1]), (-1, [0, 1]), (-999, [0, 1]), (-1, [0]), (-999, [1])]
)
def test_rows_with_a_missing_value_code_are_left_out(code, columns, whole_numbers):
    pair = draw_pair(500)
    if whole_numbers:
        pair = pair.round()
    failed = np.arange(500) % 33 == 7
    expected = estimate(*pair[:, ~failed])
    pair[np.ix_(columns, failed)] = code
    (group,) = popnoise.analyse(to_table(pair)).groups
    for noise in (estimate(*pair), group.noise):
        assert (noise.intrinsic, noise.extrinsic) == (expected.intrinsic, expected.extrinsic)
        assert noise.left_out == {"missing-value code": 15}
    warning = estimate(*pair).warnings[0]
    assert warning.values["rows"] == np.flatnonzero(failed).tolist()
    assert estimate(*pair, accept=warning.code).n == 500


@pytest.mark.parametrize("code", [0, -1, -999])
def test_codes_are_found_in_one_reporter_and_along_leading_axes(code):
    pair = draw_pair(500)
    coded = pair.copy()
    coded[:, 100:115] = code
    rest = np.delete(pair, np.s_[100:115], axis=1)
    assert estimate(coded[0]).total == estimate(rest[0]).total
    expected = [estimate(*each).extrinsic.value for each in (pair, rest)]
    stacked = estimate(*np.stack([pair, coded], axis=1))
    assert stacked.extrinsic.value == pytest.approx(expected)


def test_codes_are_found_among_negative_values_and_in_a_covariate():
    pair = draw_pair(500, log_sd=0.5) - 500
    size = np.random.default_rng(2).normal(50, 5, 500)
    pair[:, 10:40] = -1
    size[70] = -999
    assert estimate(*pair, size=size).left_out == {"missing-value code": 31}


def test_zeros_in_one_reporter_are_refused_unless_they_are_frequent():
    pair = draw_pair(500)
    chance = np.random.default_rng(2).random(500)
    expected = estimate(*pair[:, chance >= 0.03])
    pair[0, chance < 0.03] = 0
    with pytest.raises(BiasError, match=r"first reporter is exactly 0.*keep="):
        estimate(*pair)
    (group,) = popnoise.analyse(to_table(pair), keep="CFP=1:").groups
    assert group.noise.intrinsic.value == pytest.approx(expected.intrinsic.value)
    pair[0, chance < 0.4] = 0
    assert estimate(*pair).n == 500


def test_many_zeros_may_be_cells_and_are_refused():
    pair = draw_pair(500)
    pair[:, np.random.default_rng(2).random(500) < 0.4] = 0
    with pytest.raises(BiasError, match="do not express"):
        estimate(*pair)
    assert estimate(*pair, accept=["zero-rows"]).n == 500


@given(st.integers(0, 10**6), st.sampled_from([0.3, 3, 40]), st.sampled_from([30, 300]))
def test_zeros_among_counts_or_clipped_values_are_kept(seed, mean, cell_count):
    rng = np.random.default_rng(seed)
    rates = mean * rng.gamma(4, 0.25, cell_count) * (rng.random(cell_count) < 0.9) + 0.01
    clipped = np.maximum(draw_pair(300, seed, log_sd=0.5, noise=0.03) - 500, 0)
    for pair in (rng.poisson(rates, (2, cell_count)) + np.eye(2, cell_count), clipped):
        assert not estimate(*pair).left_out


@pytest.mark.parametrize("units", [(1, 1), (1, 2), (48_800, 51_400)])
def test_a_numeric_units_row_is_refused(units):
    pair = np.column_stack([units, draw_pair(60)])
    with pytest.raises(BiasError, match=r"first row \(row 0"):
        estimate(*pair)
    assert estimate(*pair, accept="first-row-outlier").warnings[0].code == "first-row-outlier"


def test_logarithms_are_refused_unless_they_are_made_linear():
    pair = draw_pair(300)
    table = to_table(np.log2(pair), ["log2_CFP", "log2_YFP"])
    with pytest.raises(BiasError, match="derive="):
        popnoise.analyse(table)
    derive = ["CFP = 2^log2_CFP", "YFP = 2^log2_YFP"]
    (group,) = popnoise.analyse(table, derive=derive, reporters=REPORTERS).groups
    assert group.noise.extrinsic.value == pytest.approx(estimate(*pair).extrinsic.value)
    assert popnoise.analyse(table, accept="looks-logarithmic").warnings


def test_a_log_amplifiers_floor_is_refused_only_where_it_matters(real_data):
    with pytest.raises(BiasError, match="bottom of a reporter's log scale"):
        popnoise.read_groups(real_data / "fcs/coulter.lmd", reporters=["FL1 Log", "FL2 Log"])
    assert popnoise.read_groups(real_data / "fcs/data1.fcs", reporters=["FL1-H", "FL2-H"]).groups


@pytest.mark.parametrize("accept", ["zero-row", 3, ["zero-rows", None]])
def test_accept_takes_only_remark_codes(accept):
    with pytest.raises(OptionError, match="accept"):
        estimate(*draw_pair(30), accept=accept)


@pytest.mark.statistical
def test_clean_cells_are_seldom_refused_or_left_out():
    rng = np.random.default_rng(1)
    altered = []
    for draw in (POPULATIONS["ORDINARY"] | POPULATIONS["HEAVY"]).values():
        for cell_count in [30, 100, 1000] * 20:
            cells = draw(cell_count, rng)
            try:
                altered.append(bool(popnoise.prepare(cells.first, cells.second).left_out))
            except BiasError:
                altered.append(True)
    assert np.mean(altered) < 0.01


@pytest.mark.parametrize("codes", [[-1, -999], [-99.9], [-9999, -99.9, -1]])
@pytest.mark.parametrize("decimals", [0, 6])
def test_several_codes_and_fractional_codes_are_excluded(codes, decimals):
    cells = popnoise.simulate(3000, mean=1000, means="gamma", seed=1)
    first, second = np.round([cells.first, cells.second], decimals)
    is_failed = np.random.default_rng(1).random(3000) < 0.03
    first[is_failed] = np.resize(codes, is_failed.sum())
    expected = popnoise.estimate(first[~is_failed], second[~is_failed])
    assert popnoise.estimate(first, second).intrinsic.value == pytest.approx(
        expected.intrinsic.value
    )


@pytest.mark.parametrize("step", [1, 0.5, 4])
def test_a_discrete_negative_tail_holds_no_codes(step):
    rng = np.random.default_rng(1)
    for _ in range(50):
        values = rng.gamma(10, 2, 300) + rng.normal(0, 6, (2, 300))
        assert popnoise.estimate(*np.round(values / step) * step).n == 300


@pytest.mark.parametrize(
    ("name", "is_logarithm"),
    [("logGFP", True), ("lnGFP", True), ("GFPlog2", True), ("meanLog10", True)]
    + [(name, False) for name in ("LNCaP", "analog", "ANALOG", "Logan")],
)
def test_a_logarithm_is_recognised_in_camel_case(name, is_logarithm):
    table = pd.DataFrame({name: popnoise.simulate(200, mean=5, seed=1).first})
    analysis = popnoise.analyse(table, reporter=name, accept="looks-logarithmic")
    codes = [warning.code for warning in analysis.warnings]
    assert ("looks-logarithmic" in codes) == is_logarithm


@pytest.mark.parametrize(
    ("name", "transform"),
    [
        ("log2 GFP-A", np.log2),
        ("log10_GFP", np.log10),
        ("meanLog2", np.log2),
        ("GFPlog2", np.log2),
        ("lnGFP", np.log),
        ("log1p(GFP)", np.log1p),
        ("logGFP", np.log10),
    ],
)
def test_the_formula_in_a_refusal_inverts_the_logarithm(name, transform):
    values = draw_pair(300)[0]
    table = pd.DataFrame({name: transform(values)})
    with pytest.raises(BiasError) as caught:
        popnoise.analyse(table, reporter=name)
    (formula,) = re.findall(r"'(linear = .*?)'", str(caught.value))
    (group,) = popnoise.analyse(table, derive=formula, reporter="linear").groups
    assert group.noise.total.value == pytest.approx(estimate(values).total.value)


def test_no_exponential_is_advised_for_an_arcsinh():
    table = pd.DataFrame({"asinh_GFP": np.arcsinh(draw_pair(300)[0] / 150)})
    with pytest.raises(BiasError) as caught:
        popnoise.analyse(table, reporter="asinh_GFP")
    assert caught.value.remark.values["advice"].code == "export-linear"


def draw_faulty_pair(code):
    """Return cells that `estimate` refuses with `code`."""
    pair = draw_pair(2000)
    match code:
        case "looks-saturated":
            pair = np.minimum(pair, np.quantile(pair, 0.9))
        case "missing-value-code":
            pair[0, ::40] = 0
        case "zero-rows":
            pair[:, np.random.default_rng(2).random(2000) < 0.4] = 0
        case "first-row-outlier":
            pair[:, 0] *= 30
        case "rows-dependent":
            pair[:, 1000:] *= 3
    with pytest.raises(BiasError) as caught:
        estimate(*pair)
    assert caught.value.remark.code == code
    return pair


@pytest.mark.parametrize("code", ["looks-saturated", "missing-value-code", "first-row-outlier"])
def test_subsample_takes_the_override_that_its_refusal_names(code):
    pair = draw_faulty_pair(code)
    with pytest.raises(BiasError, match=f"accept='{code}'"):
        popnoise.subsample(*pair, [100], repeats=10)
    listing = popnoise.subsample(*pair, [100], repeats=10, accept=code)
    assert "of 2,000 cells" in listing.title
    assert listing.to_dict()["warnings"]


def test_subsample_reports_the_cells_that_it_excludes():
    pair = draw_faulty_pair("looks-saturated")
    pair[:, 5::50] = -999
    listing = popnoise.subsample(*pair, [100], repeats=10, saturated="drop")
    codes = {warning.code for warning in listing.warnings}
    assert codes == {"many-saturated", "missing-value-code"}
    assert "-999" in str(listing)


def test_subsample_ignores_the_order_of_the_rows():
    pair = draw_faulty_pair("rows-dependent")
    listing = popnoise.subsample(*pair, [2000], repeats=2)
    expected = estimate(*pair, accept="rows-dependent").extrinsic.value
    assert listing.to_frame().loc[(2000, "unbiased", False), "extrinsic"] == pytest.approx(expected)
    assert not listing.warnings


@pytest.mark.parametrize(
    "code",
    ["looks-saturated", "missing-value-code", "zero-rows", "first-row-outlier", "rows-dependent"],
)
def test_the_geometry_figure_draws_cells_that_estimate_refuses(code):
    figure = noise_geometry(*draw_faulty_pair(code))
    assert len(figure.axes[0].collections[0].get_offsets()) == 2000
