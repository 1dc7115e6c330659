"""Figures of a posterior: its densities, its cells and its predictive check."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import LogLocator, MaxNLocator

from popnoise.errors import DataError
from popnoise.plots.scales import scale_axis
from popnoise.plots.style import BLUE, GREY, RED, Figure, log_scale, styled

if TYPE_CHECKING:
    from popnoise.posterior.predictive import PredictiveCheck
    from popnoise.posterior.result import NoisePosterior

MOST_POINTS = 5000
WIDE = 8  # values that span this ratio get a log axis
LONGEST_BAND = 10  # how many times the drawn band may pass the curve's extremes
AXIS_LABELS = {"variance": "cell variance", "intrinsic": "intrinsic η²"}


@styled
def densities(result: "NoisePosterior") -> Figure:
    """The posterior of each component, with its interval shaded and the closed form marked."""
    unit = "η²" if result.scaled else "variance"
    labels = {name: f"{name} {unit}" for name in ("intrinsic", "extrinsic", "total")}
    labels["extrinsic_fraction"] = "extrinsic fraction"
    labels = {name: label for name, label in labels.items() if name in result.quantities()}
    figure = Figure(figsize=(max(2.25 * len(labels), 5.5), 2.6))
    panels = figure.subplots(1, len(labels), squeeze=False)[0]
    for axes, (name, label) in zip(panels, labels.items(), strict=True):
        draws, found = result.draws(name), result.quantities()[name]
        ends = np.quantile(draws, [0.001, 0.999])
        logged = ends[1] > WIDE * found.value > 0  # as under a long tail
        edges = (np.geomspace if logged else np.linspace)(ends[0], ends[1], 37)
        heights = np.histogram(draws, edges)[0]
        axes.stairs(heights, edges, fill=True, color=BLUE, alpha=0.35, label="posterior")
        bar = -0.05 * heights.max()
        interval = f"median and {result.level * 100:g}% interval"
        upper = min(found.upper, ends[1])
        axes.plot([found.lower, upper], [bar, bar], color=BLUE, lw=2.5, label=interval)
        if upper < found.upper:
            axes.plot(upper, bar, ">", color=BLUE)
        axes.plot(found.value, bar, "o", color=BLUE, markerfacecolor="white")
        closed_form = result.closed_form.quantities()[name].value
        axes.axvline(closed_form, color=RED, linestyle="--", label="closed form")
        axes.set(xlabel=label, yticks=[])
        if logged:
            log_scale(axes, "x")
        axes.xaxis.set_major_locator(LogLocator(numticks=4) if logged else MaxNLocator(4))
        axes.spines["left"].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


@styled
def variance_against_mean(result: "NoisePosterior") -> Figure:
    """Each cell's posterior variance against its posterior mean, and the noise curve."""
    cells = result.cells()
    scale, cells = cells.attrs["scale"], cells.dropna()
    try:
        curve = result.noise_curve()
    except DataError:
        curve = None
    names = ["variance", "intrinsic"] if curve is not None and result.scaled else ["variance"]
    figure = Figure(figsize=(4.5 * len(names), 3.6))
    panels = figure.subplots(1, len(names), squeeze=False)[0]
    least, most = (0, 0) if curve is None else curve["mean"].iloc[[0, -1]]
    wide = most > WIDE * least > 0
    shown = cells[cells["mean"] > least / WIDE] if wide else cells  # dark cells have no logarithm
    shown = shown.sample(min(len(shown), MOST_POINTS), random_state=0)
    label = "cells" if len(shown) == len(cells) else f"{len(shown):,} of {len(cells):,} cells"
    size = np.clip(3000 / len(shown), 3, 18)
    panels[0].scatter(shown["mean"], shown["variance"], size, BLUE, alpha=0.5, lw=0, label=label)
    less = "" if result.closed_form.data.blank is None else ", less the blank's"
    for axes, name in zip(panels, names, strict=True):
        axes.set(xlabel=f"cell mean, {scale}", ylabel=AXIS_LABELS[name])
        if curve is not None:
            x, value, lower, upper = curve[
                ["mean", name, f"{name}_lower", f"{name}_upper"]
            ].T.values
            axes.plot(x, value, color=RED, label=f"average at that mean{less}")
            top = LONGEST_BAND * abs(value).max()
            lower = np.where(lower > 0, lower.clip(min=value.min() / LONGEST_BAND), lower)
            band = f"{result.level * 100:g}% band"
            axes.fill_between(x, lower, upper.clip(max=top), color=RED, alpha=0.2, lw=0, label=band)
        if wide:
            log_scale(axes, "x")
        else:
            scale_axis(axes, "x", shown["mean"])
        if wide and lower.min() > 0 and (name == "variance" or value.max() > WIDE * value.min()):
            log_scale(axes, "y")
        elif name != "variance" or scale_axis(axes, "y", shown[name]).kind == "linear":
            axes.set_ylim(bottom=min(0, axes.dataLim.y0))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


@styled
def predictive_check(check: "PredictiveCheck") -> Figure:
    """Histograms of the observed cells over the band that simulated data sets span."""
    labels = list(check.names)
    if len(check.names) == 2:
        first, second = check.names
        labels = [f"average of {first} and {second}", f"{first} − {second}"]
    figure = Figure(figsize=(3.5 + 2 * len(labels), 3))
    all_axes = figure.subplots(1, len(labels), squeeze=False)[0]
    # One reporter has no panel for the differences.
    panels = zip(all_axes, labels, check.observed, check.simulated, strict=False)
    for axes, label, observed, simulated in panels:
        ends = [*np.quantile(observed, [0.001, 0.999]), *np.quantile(simulated, [0.005, 0.995])]
        # The ends are among the values, since a simulation may go below zero where no cell does.
        scale = scale_axis(axes, "x", np.append(np.clip(observed, *ends[:2]), ends))
        edges = scale.edges(
            min(ends), max(ends), min(41, int(len(observed) ** 0.5) + 6) // 2 * 2 - 1
        )
        counts = [np.histogram(values, edges)[0] for values in simulated]
        lower, median, upper = np.quantile(counts, [0.025, 0.5, 0.975], axis=0)
        band = f"95% of {check.kind} simulations"
        axes.stairs(upper, edges, baseline=lower, fill=True, color=BLUE, alpha=0.25, label=band)
        axes.stairs(median, edges, color=BLUE, label="their median")
        centres = scale.edges(edges[0], edges[-1], 2 * len(edges) - 2)[1::2]
        axes.plot(
            centres, np.histogram(observed, edges)[0], "o", color=GREY, ms=4, label="observed"
        )
        axes.set(xlabel=f"{label}, normalised", ylabel="cells")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
