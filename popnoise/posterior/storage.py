"""Posteriors as netCDF files. docs/reference/stored-formats.md describes the layout."""

import json
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from popnoise.cells.prepared import Cells
from popnoise.cells.sample import Sample
from popnoise.cells.signal_moments import SignalEstimate
from popnoise.errors import DataError
from popnoise.keywords import checks_keywords
from popnoise.moments.closed_form import estimate_cells
from popnoise.posterior.arviz_groups import build_prior_groups
from popnoise.posterior.diagnostics import Diagnostics
from popnoise.posterior.fitted_model import DETERMINISTICS
from popnoise.posterior.format_1.stored_posterior import Format1Posterior
from popnoise.posterior.models.hierarchy import MODELS
from popnoise.posterior.netcdf import read_tree, write_tree
from popnoise.posterior.result import NoisePosterior
from popnoise.remarks import restored
from popnoise.results import FilePath, Interval, plain

POSTERIOR_FORMAT_VERSION = 2
TRACE_GROUPS = ("posterior", "sample_stats", "classes")  # only format 1 has classes
PRIOR_GROUPS = ("prior", "log_prior")
CELL_FIELDS = (
    *("means", "names", "normalize", "scaled", "left_out", "slopes", "size_gap"),
    *("covariates", "third_name", "dark_share", "drifts", "third_mean"),
)
OPTIONAL_CELL_FIELDS = ("single", "counted", "detector_max")
"""Written only if set, so that a file of format 1 is saved again as that format."""


def save(result: NoisePosterior, path: FilePath, overwrite: bool) -> None:
    path, cells = Path(path).expanduser(), result.closed_form.data
    tree = result.trace.copy()
    format_version = 1
    if not isinstance(result, Format1Posterior):
        format_version = POSTERIOR_FORMAT_VERSION
        tree["model"] = result.fitted_model.to_dataset()
    # PyMC distributions have no stored form, so the file keeps what `to_arviz` needs of them.
    if result.replaced_priors or result.stored_prior is not None:
        for name, group in build_prior_groups(result, np.random.default_rng(0)).items():
            tree[name] = group
    _store_cells(tree, cells)
    if cells.expressing:
        tree["expressing"] = xr.DataTree(xr.Dataset(attrs={"cells": _described(cells.expressing)}))
        _store_cells(tree["expressing"], cells.expressing)
    described = {
        "options": result.options,
        "summary": result.to_dict(),
        "closed_form": result.closed_form.to_dict(),
    }
    tree.attrs = {"format_version": format_version, "popnoise_version": version("popnoise")}
    tree.attrs |= {name: json.dumps(plain(value)) for name, value in described.items()}
    tree.attrs["cells"] = _described(cells)
    write_tree(tree, path, overwrite)


def _described(cells: Cells) -> str:
    fields = {name: getattr(cells, name) for name in CELL_FIELDS}
    for name in OPTIONAL_CELL_FIELDS:
        if getattr(cells, name):
            fields[name] = getattr(cells, name)
    if cells.signal is not None:
        fields["signal"] = cells.signal.to_dict()
    return json.dumps(plain(fields))


def _store_cells(tree: Any, cells: Cells) -> None:
    tree["observed_data"] = _stored(cells.sample)
    if cells.censored is not None:
        tree["censored"] = xr.Dataset({"censored": (("reporter", "cell"), cells.censored)})
    if cells.dark is not None:
        tree["dark"] = _stored(cells.dark)
    if cells.blank is not None:
        tree["blank"] = _stored(cells.blank)
    rows = xr.Dataset({"used": ("row", cells.used)})
    if (labels := cells.labels) is not None:
        rows["label"] = "row", labels if labels.dtype.kind in "iuf" else labels.astype(str)
    tree["rows"] = rows


def _stored(sample: Sample) -> xr.Dataset:
    dataset = xr.Dataset()
    for name in ("first", "second", "size", "cluster", "third"):
        values = getattr(sample, name)
        if values is None:
            continue
        if values.ndim == 2 and len(values) == 1:  # one covariate is stored without its axis
            values = values[0]
        dataset[name] = ("covariate", "cell")[-values.ndim :], values
    return dataset


@checks_keywords
def load(path: FilePath) -> NoisePosterior:
    """Read a posterior that `save` or `--out` wrote, in this release or any earlier one.

    Args:
        path: The netCDF file.

    Returns:
        The `NoisePosterior`, with its intervals and remarks as they were stored.

    Raises:
        DataError: The file is absent, damaged, another program's, or of a newer format.

    Example:
        >>> cells = popnoise.simulate(200, seed=1)
        >>> popnoise.fit(cells.first, cells.second, seed=1).save("posterior.nc")
        >>> popnoise.load("posterior.nc").n
        200
    """
    tree = read_tree(Path(path).expanduser())
    try:
        if (found := tree.attrs["format_version"]) <= POSTERIOR_FORMAT_VERSION:
            return _restored(tree)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise DataError(f"{path} is not a whole popnoise posterior ({error!r:.100}).") from error
    raise DataError(
        f"{path} has format version {found}, and this popnoise reads up to "
        f"{POSTERIOR_FORMAT_VERSION}. Upgrade popnoise."
    )


def _restored(tree: xr.DataTree) -> NoisePosterior:
    summary, closed, about = (
        json.loads(tree.attrs[k]) for k in ("summary", "closed_form", "cells")
    )
    cells = _cells(tree, about)
    rule = {key: closed["options"][key] for key in ("estimator", "equal_means", "correlation")}
    if "expressing" in tree:
        lit = tree["expressing"]
        cells = replace(cells, expressing=_cells(lit, json.loads(lit.attrs["cells"])))
    closed_form = estimate_cells(cells, level=closed["level"], **rule)
    closed_form = replace(closed_form, **_as_reported(closed))
    options = summary["options"]
    fields = {
        **_as_reported(summary),
        "n": closed_form.n,
        "means": closed_form.means,
        "level": closed_form.level,
        "left_out": closed_form.left_out,
        "scaled": closed_form.scaled,
        "closed_form": closed_form,
        "trace": _select_groups(tree, TRACE_GROUPS),
        "diagnostics": Diagnostics(**summary["diagnostics"]),
        "priors": summary["priors"],
        "model": options["model"],
        "seed": options["seed"],
        "chain_draws": options["draws"],
    }
    if tree.attrs["format_version"] == 1:
        return Format1Posterior(**fields)
    if "log_prior" in tree:
        fields["stored_prior"] = _select_groups(tree, PRIOR_GROUPS)
    fitted_model = MODELS[options["model"]].from_dataset(cells, tree["model"].to_dataset())
    return NoisePosterior(**fields, fitted_model=fitted_model)


def _select_groups(tree: xr.DataTree, names: tuple[str, ...]) -> xr.DataTree:
    return xr.DataTree.from_dict({name: tree[name].to_dataset() for name in names if name in tree})


def _cells(tree: Any, about: dict[str, Any]) -> Cells:
    rows = tree["rows"]
    sequences: dict[str, Any] = {k: tuple(v) for k, v in about.items() if isinstance(v, list)}
    if about["slopes"] is not None:  # with one covariate, the first release stored plain numbers
        sequences["slopes"] = tuple(np.reshape(about["slopes"], (2, -1)))
        sequences["size_gap"] = np.reshape(about["size_gap"], -1)
    if "drifts" in sequences:
        sequences["drifts"] = np.array(about["drifts"])
    if "signal" in about:
        sequences["signal"] = SignalEstimate.from_dict(about["signal"])
    if "detector_max" in about:  # JSON holds an infinite value as null
        limits = np.array(about["detector_max"], dtype=float)
        sequences["detector_max"] = tuple(np.nan_to_num(limits, nan=np.inf).tolist())
    if "censored" in tree:
        sequences["censored"] = tree["censored/censored"].to_numpy()
    if "dark" in tree:
        sequences["dark"] = _sample(tree["dark"])
    return Cells(
        sample=_sample(tree["observed_data"]),
        blank=_sample(tree["blank"]) if "blank" in tree else None,
        used=rows["used"].to_numpy(),
        labels=rows["label"].to_numpy() if "label" in rows else None,
        **(about | sequences),
    )


def _sample(stored: xr.DataTree | xr.DataArray) -> Sample:
    known = {n: stored[n].to_numpy() for n in ("size", "cluster", "third") if n in stored}
    if "size" in known:
        known["size"] = np.atleast_2d(known["size"])
    return Sample(stored["first"].to_numpy(), stored["second"].to_numpy(), **known)


def _as_reported(summary: dict[str, Any]) -> dict[str, Any]:
    """The numbers and remarks as first written, whatever a later release would compute."""
    undefined = {"value": np.nan, "lower": -np.inf, "upper": np.inf}
    intervals: dict[str, Any] = {}
    for name in summary.keys() & DETERMINISTICS:
        intervals[name] = None  # as for all but the total of one reporter
        if summary[name] is not None:
            finite = {key: value for key, value in summary[name].items() if value is not None}
            intervals[name] = Interval(**undefined | finite)
    return intervals | restored(summary)
