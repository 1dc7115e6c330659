"""The report's sentences on a comparison and its trend: the answer, and the methods."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from popnoise.display import number, span
from popnoise.remarks import some_of

if TYPE_CHECKING:
    from popnoise.experiment.comparison import Comparison
    from popnoise.experiment.slopes import Slope
    from popnoise.experiment.trend import Trend

MOST_STATED = 4
REPLICATES = {
    "paired": "Replicates were paired by {replicate}, and the intervals use Student's t on the "
    "variation between pairs, or on the sampling error of the cells where that was larger.",
    "nested": "Replicates ({replicate}) were treated as independent, and the intervals use "
    "Welch's t on their variation, or on the sampling error of the cells where that was larger.",
    "unreplicated": "Where there were no replicates, the intervals reflect the sampling of cells "
    "only, and not variation between experiments.",
}
TREND_REPLICATES = {
    "paired": "the variation between the slopes of replicates ({replicate})",
    "nested": "the variation between replicates ({replicate})",
}


def comparison_answer(comparison: "Comparison") -> str:
    """The trend if one was asked for, and otherwise the ratios that differ from 1."""
    if comparison.trend:
        return " ".join(_trend_answer(comparison.trend, comparison.analysis.interval_name))
    return _differences(comparison)


def comparison_methods(comparison: "Comparison") -> Iterator[str]:
    if comparison.trend:
        yield from _trend_methods(comparison, comparison.trend)
    if not comparison.shows_ratios:
        return
    yield (
        f"Each condition's noise was divided by that of {'/'.join(comparison.design.by)}="
        f"{comparison.reference.name}, giving equal weight to any replicates."
    )
    for pairing in dict.fromkeys(contrast.pairing for contrast in comparison.contrasts):
        yield REPLICATES[pairing].format(replicate=comparison.design.replicate)
    risk = 1 - comparison.analysis.settings.level
    yield (
        f"Differences were called at a family-wise error rate of {risk:.2g} "
        f"over all {comparison.ratio_count} ratios, by Holm's method; "
        "the intervals are those of single ratios."
    )


def _differences(comparison: "Comparison") -> str:
    by, within = "/".join(comparison.design.by), comparison.analysis.interval_name
    cases = [(c, *item) for c in comparison.contrasts for item in c.ratios().items()]
    clear = [case for case in cases if case[2].verdict in ("higher", "lower")]
    undefined = sum(ratio.verdict == "no ratio" for _, _, ratio in cases)
    text = f"Compared with {by}={comparison.reference.name}, "
    if not clear:
        text += f"no component of noise clearly differs, allowing for all {len(cases)} ratios."
    elif len(clear) > MOST_STATED:
        places = list(dict.fromkeys(contrast.condition.name for contrast, _, _ in clear))
        text += f"noise clearly differs in {by}={some_of(places)}. "
        text += f"{len(clear)} of {len(cases)} ratios differ from 1, allowing for their number."
    else:
        text += "; ".join(
            f"{name} noise is {ratio.verdict} in {by}={contrast.condition.name} "
            f"({number(ratio.value)} times; {within} {span(ratio.lower, ratio.upper)})"
            for contrast, name, ratio in clear
        )
        text += ". No other ratio clearly differs from 1." if len(clear) < len(cases) else "."
    if undefined:
        text += f" {undefined} of {len(cases)} ratios cannot be formed, for want of positive noise."
    if any(contrast.pairing == "unreplicated" for contrast in comparison.contrasts):
        text += " Without replicates, a difference may be no more than day-to-day variation."
    return text


def _trend_answer(trend: "Trend", within: str) -> Iterator[str]:
    slopes = trend.slopes()
    moving = {n: s for n, s in slopes.items() if s.verdict.endswith(("rises", "falls"))}
    series = "/".join(trend.series[0].labels) if trend.series else ""
    if series:
        yield f"These slopes are common to all {len(trend.series):,} values of {series}."
    for name, slope in moving.items():
        yield (
            f"{name.capitalize()} noise {slope.verdict} with {trend.column}: "
            f"{_step(trend, slope)} (slope of ln(noise) on {trend.against} "
            f"{number(slope.value)}; {within} {span(slope.lower, slope.upper)})."
        )
    if any(slope.verdict.startswith("probably") for slope in moving.values()):
        yield f'"Probably" marks a slope that is not clear once all {len(slopes)} are allowed for.'
    if flat := [name for name, slope in slopes.items() if slope.verdict == "no clear trend"]:
        listed = " or ".join(
            f"{name} noise (slope {span(slopes[name].lower, slopes[name].upper)})" for name in flat
        )
        yield f"There is no clear trend with {trend.column} in {listed}."
    if undefined := [name for name, slope in slopes.items() if math.isnan(slope.value)]:
        yield f"There is no slope for {' or '.join(undefined)} noise: it is not clearly above zero."
    if series:
        clear = [
            f"{name} noise {slope.verdict} in {series}={line.name}"
            for line in trend.series
            for name, slope in line.slopes().items()
            if slope.verdict in ("rises", "falls")
        ]
        yield f"One at a time, {some_of(clear) or f'no {series} has a clear trend'}."
    if trend.left_out:
        yield f"Left out of the trend: {_left_out(trend)}."
    if trend.pairing == "unreplicated":
        yield "Without replicates, a trend may be no more than a drift within one experiment."


def _step(trend: "Trend", slope: "Slope") -> str:
    """The slope as a factor that a reader can picture."""
    if trend.scale == "log":
        return f"each doubling multiplies it by {number(2**slope.value)}"
    values = [float(each.labels[trend.column]) for each in trend.conditions]
    factor = math.exp(slope.value * (max(values) - min(values)))
    return (
        f"from {min(values):g} to {max(values):g} the line changes by a factor of {number(factor)}"
    )


def _left_out(trend: "Trend") -> str:
    return f"{'/'.join(trend.left_out[0].labels)}={some_of(each.name for each in trend.left_out)}"


def _trend_methods(comparison: "Comparison", trend: "Trend") -> Iterator[str]:
    unit = "sample" if trend.pairing == "unreplicated" else "replicate"
    yield (
        f"The natural logarithm of each {unit}'s noise, corrected for the bias that sampling error "
        f"gives it, was regressed on {trend.against} by least squares, over "
        f"{len(trend.conditions):,} conditions."
    )
    if trend.series:
        yield (
            f"A line was fitted for each {'/'.join(trend.series[0].labels)}, and parallel lines "
            "gave the common slope."
        )
    if trend.left_out:
        yield f"The regression left out {_left_out(trend)}."
    sources = ["the sampling error of the cells"]
    if trend.repeated:
        sources[0] += " (allowing for clusters that recur between conditions)"
    if trend.pairing in TREND_REPLICATES:
        sources.append(
            TREND_REPLICATES[trend.pairing].format(replicate=comparison.design.replicate)
        )
    if len(trend.conditions) > max(len(trend.series), 1) + 1:
        sources.append("the conditions' scatter about the line")
    listed = f"{', '.join(sources[:-1])} and {sources[-1]}"
    basis = (
        f"is the widest of those from {listed}" if sources[1:] else f"reflects only {sources[0]}"
    )
    yield f"Each slope's {comparison.analysis.interval_name} {basis}."
    if trend.series or len(trend.slopes()) > 1:
        yield "Trends were called by Holm's method; the intervals are those of single slopes."
