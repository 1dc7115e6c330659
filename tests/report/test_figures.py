"""Figures stay readable, and their text editable."""

import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.colors import to_hex

import popnoise
from popnoise.plots.marks import shortened
from popnoise.plots.scales import scale_axis
from popnoise.plots.style import Figure

NORMAL = np.random.default_rng(1).normal(size=(3, 20_000))
BRIGHT = np.exp(2 * NORMAL[0])
TRANSFECTED = 1000 * BRIGHT * (NORMAL[1] > 0.3) + 30 * NORMAL[2]


def groups(**labels):
    table = pd.DataFrame(labels)
    drawn = popnoise.simulate(40 * len(table), seed=1)
    return table.loc[table.index.repeat(40)].assign(a=drawn.first, b=drawn.second)


def legend(figure):
    return [text.get_text() for each in figure.legends for text in each.get_texts()]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (100 + 20 * NORMAL[0], "linear"),
        (NORMAL[0], "linear"),
        (np.exp(0.4 * NORMAL[0]), "linear"),
        (BRIGHT, "log"),
        (TRANSFECTED, "asinh"),
        (np.floor(5 * BRIGHT), "asinh"),
        (BRIGHT * NORMAL[1], "asinh"),
    ],
)
def test_the_middle_half_of_the_cells_gets_room(values, kind):
    axes = Figure().subplots()
    axes.plot(values, values, ".")
    scale = scale_axis(axes, "y", [*values, np.nan])
    assert (scale.kind, axes.get_yscale(), axes.get_xscale()) == (kind, kind, "linear")
    axes.get_ylim()  # settles a linear axis's limits

    def heights(y):
        return (axes.transScale + axes.transLimits).transform(np.column_stack([y, y]))[:, 1]

    low, first, third, high = heights(np.quantile(values, [0, 0.25, 0.75, 1]))
    assert 0 < low < first < third - 0.05 < high < 1
    steps = np.diff(heights(scale.edges(values.min(), values.max(), 10)))
    assert steps == pytest.approx(steps[0])


@pytest.mark.parametrize("values", [[], [1], [0, 0, 0], [np.nan], [0] * 99 + [5]])
def test_any_values_get_an_axis(values):
    figure = Figure()
    scale_axis(figure.subplots(), "x", values)
    figure.savefig(io.BytesIO())


def test_cytometry_is_spread_out_and_the_legend_lists_what_is_drawn():
    figure = popnoise.estimate(TRANSFECTED, TRANSFECTED + 30 * NORMAL[2, ::-1]).plot()
    assert figure.axes[0].get_xscale() == figure.axes[0].get_yscale() == "asinh"
    assert figure.axes[0].collections[0].get_array().max() < 0.02 * len(TRANSFECTED)
    assert not any("η²" in entry for entry in legend(figure))
    opposed = popnoise.estimate(10 + NORMAL[0], 10 - 0.2 * NORMAL[0] + NORMAL[1]).plot()
    assert [entry.split()[0] for entry in legend(opposed)] == ["intrinsic"]
    assert "extrinsic η² = -" in opposed.legends[0].get_title().get_text()


def test_every_figure_is_also_a_vector_file_with_editable_text(tmp_path):
    found = popnoise.compare(groups(dose=[1, 2]), reporters=("a", "b"), trend="dose")
    found.save(tmp_path)
    pictures = list(tmp_path.glob("*.png"))
    assert len(pictures) == 6
    for picture in pictures:
        vector = picture.with_suffix(".pdf").read_bytes()
        assert b"/FontFile2" in vector
        assert b"/Type3" not in vector
    found.plot().savefig(svg := io.StringIO(), format="svg")
    assert ">dose</text>" in svg.getvalue()
    assert mpl.rcParams["pdf.fonttype"] == 3


def test_a_page_of_the_users_own_pdf_keeps_that_files_fonts():
    figure, files = popnoise.estimate(*(10 + NORMAL[:2, :50])).plot(), []
    figure.set_layout_engine(None)
    for save in (Figure.savefig, mpl.figure.Figure.savefig):
        with PdfPages(file := io.BytesIO(), metadata={"CreationDate": None}) as pages:
            save(figure, pages, format="pdf")
        files.append(file.getvalue())
    assert files[0] == files[1]


def test_two_hundred_frames_are_a_curve():
    found = popnoise.compare(groups(frame=range(200)), reporters=("a", "b"), by="frame")
    for figure in (found.analysis.plot_groups(), found.plot()):
        curve = figure.axes[0].lines[0]
        assert list(curve.get_xdata()) == list(range(200))
        assert list(curve.get_ydata()) == [g.noise.intrinsic.value for g in found.analysis.groups]
        assert figure.get_figheight() < 7
    assert found.analysis.plot_against_mean().axes[-1].get_ylabel() == "frame"  # a colour bar


def test_many_groups_can_be_told_apart():
    analysis = popnoise.analyse(groups(strain=[f"s{k}" for k in range(20)]), by="strain")
    handles = analysis.plot_against_mean().legends[0].legend_handles
    assert len({(to_hex(each.get_color()), each.get_marker()) for each in handles}) == 20
    names = [f"2024-05-01 plate one, well {k}, after induction overnight.fcs" for k in (1, 2, 10)]
    assert shortened(names) == ["…1…", "…2…", "…10…"]
