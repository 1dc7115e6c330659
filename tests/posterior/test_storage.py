import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import popnoise
from popnoise.posterior.fitted_model import extract_draws

STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def post():
    rng = np.random.default_rng(1)
    cells = popnoise.simulate(80, seed=rng, mean=100)
    cells.first[5] = np.nan
    return popnoise.fit(
        cells.first,
        cells.second,
        background=(*rng.normal(5, 2, (2, 50)), rng.normal(1, 0.1, 50)),
        size=rng.normal(1, 0.1, 80),
        rows=[f"cellule n°{i}" for i in range(80)],
        names=("$x^$", "<b>"),
        level=0.9,
        seed=1,
    )


def test_a_saved_posterior_comes_back_whole(post, tmp_path):
    post.save(tmp_path / "fit.nc")
    loaded = popnoise.load(tmp_path / "fit.nc")
    assert loaded.to_dict() == post.to_dict()
    assert repr(loaded) == repr(post)
    pd.testing.assert_frame_equal(loaded.cells(), post.cells())
    trace = az.from_netcdf(tmp_path / "fit.nc")
    np.testing.assert_array_equal(trace["posterior/total"].to_numpy().ravel(), post.draws("total"))
    pd.testing.assert_frame_equal(loaded.noise_curve(), post.noise_curve())
    assert loaded.posterior_predictive().to_dict() == post.posterior_predictive().to_dict()
    assert trace.attrs["format_version"] == 2
    assert json.loads(trace.attrs["options"])["seed"] == 1
    assert [file.name for file in tmp_path.iterdir()] == ["fit.nc"]


def simulate_experiment(kind):
    """Return the reporters and the options of `fit`."""
    rng = np.random.default_rng(1)
    means = 100 * rng.lognormal(0, 0.3, 400)
    signals = means * rng.normal(1, 0.1, (2, 400))
    background, blank = rng.normal(10, 2, (2, 2, 400))
    cluster = np.arange(400) % 8
    is_expressing = rng.random(400) < 0.7
    experiments = {
        "clusters": (signals * rng.lognormal(0, 0.1, 8)[cluster], {"cluster": cluster}),
        "expressing": (
            signals * is_expressing + background,
            {"background": tuple(blank), "expressing": True},
        ),
        "censored": (np.minimum(signals, [[150], [np.inf]]), {"detector_max": (150, 1000)}),
        "counts": (rng.poisson(means / 20, (2, 400)), {}),
        "one reporter of counts": (rng.poisson(means / 20, (1, 400)), {}),
    }
    return experiments[kind]


@pytest.mark.parametrize(
    "kind", ["clusters", "expressing", "censored", "counts", "one reporter of counts"]
)
def test_loaded_model_is_the_fitted_one(kind, tmp_path):
    reporters, options = simulate_experiment(kind)
    post = popnoise.fit(*reporters, seed=1, **options)
    post.save(tmp_path / "fit.nc")
    loaded = popnoise.load(tmp_path / "fit.nc")
    assert loaded.to_dict() == post.to_dict()
    assert repr(loaded) == repr(post)
    recomputed = loaded.fitted_model.compute_deterministics(
        extract_draws(loaded.trace["posterior"])
    )
    np.testing.assert_allclose(recomputed["total"], post.draws("total"), rtol=1e-9)
    assert loaded.posterior_predictive().to_dict() == post.posterior_predictive().to_dict()
    tree = loaded.to_arviz(max_cells=100)
    assert np.mean(az.loo(tree, pointwise=True).pareto_k > 0.7) < 0.05
    assert np.isfinite(tree["prior/total"]).all()
    if len(reporters) == 2:
        pd.testing.assert_frame_equal(loaded.cells(), post.cells())
        pd.testing.assert_frame_equal(loaded.noise_curve(), post.noise_curve())


def test_unknown_detector_max_is_stored(post, tmp_path):
    cells = replace(post.closed_form.data, detector_max=(450.0, np.inf))
    replace(post, closed_form=replace(post.closed_form, data=cells)).save(tmp_path / "fit.nc")
    assert popnoise.load(tmp_path / "fit.nc").closed_form.data.detector_max == (450, np.inf)


def test_nothing_is_overwritten_unasked(post, tmp_path):
    path = tmp_path / "fit.nc"
    path.write_text("earlier")
    with pytest.raises(popnoise.OutputError, match="exists"):
        post.save(path)
    assert path.read_text() == "earlier"
    post.save(path, overwrite=True)
    assert popnoise.load(path).total == post.total


def test_format_1_still_opens():
    loaded = popnoise.load(STORED / "format-1.nc")
    expected = json.loads((STORED / "format-1.json").read_text(encoding="utf-8"))
    assert loaded.to_dict()["intrinsic"] == expected["intrinsic"]
    assert loaded.closed_form.extrinsic.upper == expected["closed_form"]["extrinsic"]["upper"]
    assert loaded.cells()["mean"].to_list() == pytest.approx(expected["cell_means"])


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_bytes((STORED / "format-1.nc").read_bytes()[:5000]), "cut short"),
        (lambda path: xr.Dataset().to_netcdf(path, engine="h5netcdf"), "not a popnoise"),
        (
            lambda path: xr.Dataset(attrs={"format_version": 99}).to_netcdf(
                path, engine="h5netcdf"
            ),
            "Upgrade",
        ),
    ],
)
def test_unreadable_files(tmp_path, write, message):
    write(tmp_path / "fit.nc")
    with pytest.raises(popnoise.DataError, match=message):
        popnoise.load(tmp_path / "fit.nc")


def test_figures_draw_and_keep_names_as_text(post, tmp_path):
    for figure in (post.plot_posterior(), post.plot_cells(), post.plot_predictive()):
        figure.savefig(tmp_path / "figure.png")  # "$x^$" would fail as mathtext
    assert "$x^$ − <b>" in figure.axes[1].get_xlabel()
    marked = [line.get_xdata()[0] for line in post.plot_posterior().axes[0].lines]
    assert post.closed_form.intrinsic.value in marked


def test_any_damage_to_a_sealed_file_is_found(post, tmp_path):
    post.save(path := tmp_path / "fit.nc")
    whole = path.read_bytes()
    for position in np.random.default_rng(0).integers(8, len(whole) - 30, 20):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        with pytest.raises(popnoise.DataError, match="damaged"):
            popnoise.load(path)


def test_damage_that_makes_hdf5_loop_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("popnoise.posterior.netcdf.SECONDS", 1)
    whole = (STORED / "format-1.nc").read_bytes()
    heap = whole.index(b"GCOL") + 16
    (tmp_path / "fit.nc").write_bytes(whole[:heap] + bytes(64) + whole[heap + 64 :])
    with pytest.raises(popnoise.DataError, match="damaged"):
        popnoise.load(tmp_path / "fit.nc")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_and_no_home_folder_give_one_message(tmp_path):
    script = f"""
import popnoise, resource
post = popnoise.load({str(STORED / "format-1.nc")!r})
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
try:
    post.save("fit.nc")
except popnoise.OutputError as error:
    print(error)
"""
    homeless = {k: v for k, v in os.environ.items() if not k.startswith(("XDG", "PYTENSOR"))}
    homeless["HOME"] = os.devnull
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=homeless, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "Cannot write fit.nc: File too large.\n")
    assert not list(tmp_path.iterdir())


def test_corrected_expressing_cells_are_stored(tmp_path):
    """A signal of five blank SDs is truncated by the threshold, which the closed form corrects."""
    rng = np.random.default_rng(0)
    cells = popnoise.simulate(10_000, seed=1, mean=5, means="lognormal", extrinsic=0.04)
    is_expressing = rng.random(10_000) < 0.5
    reporters = is_expressing * np.array([cells.first, cells.second])
    reporters += rng.normal(10, 1, reporters.shape)
    blank = tuple(rng.normal(10, 1, (2, 10_000)))
    post = popnoise.fit(*reporters, background=blank, seed=1)
    assert post.closed_form.data.expressing.signal is not None
    post.save(tmp_path / "fit.nc")
    loaded = popnoise.load(tmp_path / "fit.nc").closed_form.expressing
    assert loaded.extrinsic.value == pytest.approx(post.closed_form.expressing.extrinsic.value)
    assert loaded.extrinsic.upper == pytest.approx(post.closed_form.expressing.extrinsic.upper)
