"""`detector_max`, `censored` and `dark` of cells that come as arrays, against simulated truth."""

import numpy as np
import pytest

import popnoise
from popnoise import BiasError, OptionError, estimate, prepare
from popnoise.moments.censoring import enable_censoring, report_censoring
from popnoise.options import Context, Modelling, Scaling

MAXIMUM = 1500.0


def draw_reporters(cell_count=2000, reporter_count=2):
    rng = np.random.default_rng(1)
    return rng.lognormal(6.5, 0.4, cell_count) * rng.gamma(50, 0.02, (reporter_count, cell_count))


def estimate_for_fit(reporters, normalize="mean", model="mixture", **options):
    """Return the closed form as `fit` computes it, before any sampling."""
    scaling, modelling = Scaling(normalize), Modelling(model)
    context = enable_censoring(Context(**options), scaling, modelling)
    return report_censoring(estimate(*reporters, scaling=scaling, context=context), modelling)


def get_codes(remarks):
    return [remark.code for remark in remarks]


def test_detector_max_is_on_the_scale_of_the_sample():
    pair = draw_reporters()
    blank = np.random.default_rng(2).normal([[40], [70]], 5, (2, 500))
    maxima = np.array([9000, 12000])
    offsets = blank.mean(axis=1)
    cells = prepare(*pair, background=blank, detector_max=maxima)
    assert cells.detector_max == pytest.approx((maxima - offsets) / (pair.mean(axis=1) - offsets))
    assert cells.censored is None
    assert prepare(*pair, normalize="none", detector_max=9000).detector_max == (9000, 9000)
    assert prepare(*pair).detector_max is None
    one_known = prepare(*pair, detector_max=[np.inf, 9000]).detector_max
    assert one_known == pytest.approx((np.inf, 9000 / pair[1].mean()))
    single = prepare(pair[0], detector_max=9000).detector_max
    assert single == pytest.approx([9000 / pair[0].mean()] * 2)


@pytest.mark.parametrize("normalize", ["mean", "none", "quantile", "log2-quantile"])
def test_a_cell_at_both_maxima_is_normalised_to_detector_max(normalize):
    pair = draw_reporters()
    pair[:, 7] = 9000, 12000
    cells = prepare(*pair, normalize=normalize, detector_max=(9000, 12000), saturated="keep")
    assert cells.detector_max == pytest.approx((cells.first[7], cells.second[7]))


def test_detector_max_follows_the_quantile_normalised_side_result():
    pair = draw_reporters()
    pair[1] = pair[1] ** 1.5 / 30
    pair[:, 7] = 9000, 12000
    side = estimate(*pair, detector_max=(9000, 12000), saturated="keep").quantile_normalized
    assert side.data.detector_max == pytest.approx((side.data.first[7], side.data.second[7]))


def test_detector_max_after_a_size_correction_is_that_of_the_smallest_cell():
    size = np.random.default_rng(3).uniform(1, 2, 2000)
    pair = draw_reporters() * size
    cells = prepare(*pair, size=size, normalize="none", detector_max=20000)
    slopes = np.polyfit(size, pair.T, 1)[0]
    assert cells.detector_max == pytest.approx(20000 + slopes * (size.mean() - size.min()))


def test_each_data_set_along_leading_axes_has_its_own_detector_max():
    stacked = draw_reporters().reshape(2, 4, 500)
    stacked[0, 1, 3] = np.nan
    together = np.array(prepare(*stacked, detector_max=9000).detector_max)
    for index in range(4):
        separate = prepare(*stacked[:, index], detector_max=9000).detector_max
        assert together[:, index] == pytest.approx(separate)


@pytest.mark.parametrize("value", [0, -5, np.nan, "9000", True, [], [9000, None], [[9000], 1]])
def test_detector_max_must_be_a_positive_number(value):
    with pytest.raises(OptionError, match=r"detector_max.* must be a positive number"):
        estimate(*draw_reporters(), detector_max=value)


def test_detector_max_must_fit_the_reporters():
    with pytest.raises(OptionError, match="is 1000, but second reporter has values up to"):
        estimate(*draw_reporters(), detector_max=(9000, 1000))
    with pytest.raises(OptionError, match="3 values for 2 reporters"):
        estimate(*draw_reporters(), detector_max=(9000, 9000, 9000))


def test_one_value_at_detector_max_is_saturated():
    pair = draw_reporters()
    pair[1, 7] = 9000
    assert prepare(*pair, saturated="drop").left_out == {}
    assert prepare(*pair, saturated="drop", detector_max=9000).left_out == {"saturated": 1}


def test_a_fit_censors_the_values_that_estimate_refuses():
    truth = draw_reporters()
    truth[0, :5] = np.nan
    recorded = np.minimum(truth, MAXIMUM)
    with pytest.raises(BiasError, match=r"use fit, .* censored"):
        estimate(*recorded)
    result = estimate_for_fit(recorded)
    expected = truth[:, 5:] >= MAXIMUM
    np.testing.assert_array_equal(result.data.censored, expected)
    assert result.warnings[0].code == "closed-form-saturated"
    assert result.notes[-1].code == "saturated-censored"
    assert result.notes[-1].values["count"] == expected.sum()
    assert "many-saturated" not in get_codes(result.warnings)


def test_one_reporter_counts_each_censored_value_once():
    truth = draw_reporters()[:1]
    result = estimate_for_fit(np.minimum(truth, MAXIMUM))
    np.testing.assert_array_equal(result.data.censored, truth[[0, 0]] >= MAXIMUM)
    assert result.notes[-1].values["count"] == np.sum(truth >= MAXIMUM)


@pytest.mark.parametrize("choice", ["keep", "drop"])
def test_an_explicit_choice_disables_censoring(choice):
    result = estimate_for_fit(np.minimum(draw_reporters(), MAXIMUM), saturated=choice)
    assert result.data.censored is None
    assert result.warnings[0].code == "many-saturated"


@pytest.mark.parametrize("options", [{"model": "normal"}, {"normalize": "quantile"}])
def test_a_fit_without_censoring_refuses_saturation(options):
    with pytest.raises(BiasError, match="are saturated"):
        estimate_for_fit(np.minimum(draw_reporters(), MAXIMUM), **options)


def test_a_saturated_third_reporter_is_refused_without_advice_to_fit():
    truth = draw_reporters(reporter_count=3)
    recorded = np.minimum(truth, MAXIMUM)
    assert estimate_for_fit(recorded[:2], third=truth[2]).data.censored.any()
    with pytest.raises(BiasError, match="top value of third reporter") as caught:
        estimate_for_fit(recorded[:2], third=recorded[2])
    assert "censored" not in str(caught.value)


def test_users_cannot_choose_censoring_for_the_closed_form():
    with pytest.raises(OptionError, match="keep"):
        estimate(*draw_reporters(), saturated="censor")


def test_an_estimate_with_immaterial_saturation_carries_the_mask():
    truth = np.random.default_rng(4).uniform(500, 1000, (2, 20_000))
    noise = estimate(*np.minimum(truth, 999.9), detector_max=999.9)
    np.testing.assert_array_equal(noise.data.censored, truth >= 999.9)
    assert "few-saturated" in get_codes(noise.notes)
    fitted = report_censoring(noise, Modelling())
    assert "few-saturated" not in get_codes(fitted.notes)
    assert "closed-form-saturated" not in get_codes(fitted.warnings)
    assert report_censoring(noise, Modelling("normal")).data.censored is None


def test_take_keeps_the_mask_and_the_maximum_aligned():
    truth = draw_reporters()
    recorded = np.minimum(truth, MAXIMUM)
    cells = prepare(*recorded, detector_max=MAXIMUM, accept="looks-saturated")
    index = np.arange(1999, 0, -3)
    subset = cells.take(index)
    np.testing.assert_array_equal(subset.censored, truth[:, index] >= MAXIMUM)
    assert subset.detector_max == pytest.approx(MAXIMUM / recorded[:, index].mean(axis=1))
    assert cells.take(np.flatnonzero(truth.max(axis=0) < MAXIMUM)).censored is None


def draw_mixture(level, dark_fraction=0.5):
    """Return three reporters of cells and of a blank, and which cells express."""
    rng = np.random.default_rng(5)
    is_expressing = rng.random(6000) >= dark_fraction
    signal = level * rng.gamma(6.25, 0.16, 6000) * rng.gamma(29, 1 / 29, (3, 6000))
    cells = signal * is_expressing + rng.normal(60, 30, (3, 6000))
    return cells, rng.normal(60, 30, (3, 4000)), is_expressing


@pytest.mark.parametrize(("level", "is_truncated"), [(5000, False), (120, True)])
def test_dark_cells_are_on_the_scale_of_the_sample(level, is_truncated):
    values, blank, _ = draw_mixture(level)
    cluster = np.random.default_rng(6).integers(0, 200, 6000)
    options = {"background": blank[:2], "cluster": cluster, "detector_max": 1e5}
    cells = prepare(*values[:2], expressing=True, **options)
    assert (cells.signal is not None) == is_truncated
    offsets = blank[:2].mean(axis=1, keepdims=True)
    means = np.array(cells.means)[:, None]
    expected = (values[:2] - offsets) / means
    np.testing.assert_allclose([cells.first, cells.second], expected[:, cells.used])
    np.testing.assert_allclose([cells.dark.first, cells.dark.second], expected[:, ~cells.used])
    assert cells.detector_max == pytest.approx(((1e5 - offsets) / means).ravel())
    codes = np.r_[cells.cluster, cells.dark.cluster]
    labels = np.r_[cluster[cells.used], cluster[~cells.used]]
    assert len(set(zip(codes, labels, strict=True))) == len(set(codes)) == 200
    pooled = prepare(*values[:2], **options)
    assert pooled.dark is None
    assert pooled.expressing.detector_max == cells.detector_max


def test_dark_cells_are_those_that_do_not_express():
    values, blank, is_expressing = draw_mixture(5000)
    options = {"background": blank[:2], "third": values[2], "background_third": blank[2]}
    cells = prepare(*values[:2], expressing=True, **options)
    assert cells.dark.n == np.sum(~is_expressing)
    for dark in (cells.dark.first, cells.dark.second, cells.dark.third):
        assert dark.mean() == pytest.approx(0, abs=5e-4)
        assert dark.std() == pytest.approx(30 / 5000, rel=0.06)


def test_dark_is_empty_if_all_cells_express_and_none_with_a_size():
    values, blank, _ = draw_mixture(50_000, dark_fraction=0)
    assert prepare(*values[:2], background=blank[:2], expressing=True).dark.n == 0
    rng = np.random.default_rng(7)
    background = (*blank[:2], rng.uniform(1, 2, 4000))
    size = rng.uniform(1, 2, 6000)
    assert prepare(*values[:2], background=background, size=size, expressing=True).dark is None


def test_build_model_accepts_saturated_values_unless_the_model_is_normal():
    recorded = np.minimum(draw_reporters(300), MAXIMUM)
    assert popnoise.build_model(*recorded, detector_max=MAXIMUM).free_RVs
    with pytest.raises(BiasError, match="are saturated"):
        popnoise.build_model(*recorded, model="normal")


def test_a_posterior_reports_its_censored_values():
    truth = draw_reporters(300)
    posterior = popnoise.fit(*np.minimum(truth, MAXIMUM), seed=1, progress=False)
    (note,) = [note for note in posterior.notes if note.code == "saturated-censored"]
    assert note.values["count"] == np.sum(truth >= MAXIMUM)
    assert "closed-form-saturated" in get_codes(posterior.warnings)
    assert "many-saturated" not in get_codes(posterior.warnings)
