"""The report's answer and its methods paragraph, from the results and the options really used."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from popnoise.cells.expression import MANY_DARK
from popnoise.display import number, span
from popnoise.experiment.side_tables import get_dark_fraction
from popnoise.moments.per_reporter import ReporterNoise
from popnoise.remarks import some_of
from popnoise.report.comparison_prose import comparison_answer, comparison_methods
from popnoise.report.preparation_prose import preparation

if TYPE_CHECKING:
    from popnoise.experiment.analysis import Analysis
    from popnoise.experiment.comparison import Comparison

ESTIMATORS = {
    "unbiased": "the unbiased estimators",
    "min-mse": "the minimum mean-squared-error estimators, with exact divisors,",
    "min-mse-published": "the minimum mean-squared-error estimators, as published,",
    "asymptotic": "the asymptotic estimators",
    "elss": "the estimators of Elowitz et al. (2002), in the form",
}
MODELS = {
    "mixture": "a hierarchical model in which each cell has a mean and a variance, drawn from "
    "flexible distributions and integrated out, sampled with nutpie's No-U-Turn sampler",
    "normal": "a hierarchical model in which each cell has a normal mean and a log-normal "
    "variance, both integrated out, sampled with nutpie's No-U-Turn sampler",
}


def answer(analysis: "Analysis", comparison: "Comparison | None") -> str:
    """What was found, in a sentence or two, with what could make it mislead."""
    text = comparison_answer(comparison) if comparison else _noise(analysis)
    checks = [group.closed_form.equivalence for group in analysis.groups]
    if unequal := sum(not check.equivalent for check in checks if check):
        where = f" in {unequal:,} of {len(checks):,} groups" if checks[1:] else ""
        text += f" The reporters are not equivalent{where}, so that split belongs to neither."
    text += _own_noise(analysis) + _dark_cells(analysis)
    warnings = (warning for group in analysis.groups for warning in group.noise.warnings)
    if pooled := sorted({w.values["column"] for w in warnings if w.code == "conditions-pooled"}):
        text += f" Much of this noise is the difference between values of {' or '.join(pooled)}."
    if _dependent(analysis):
        text += " The cells do not look independent, so the intervals may be too narrow."
    text += _describe_tail_sensitivity(analysis)
    if analysis.failures:
        text += f" Could not be used: {some_of([lost.name for lost in analysis.failures])}."
    return text


def _find_tail_sensitive_groups(analysis: "Analysis") -> list[str]:
    return [
        group.name
        for group in analysis.groups
        if any(warning.code == "tail-prior-sensitive" for warning in group.noise.warnings)
    ]


def _describe_tail_sensitivity(analysis: "Analysis") -> str:
    group_names = _find_tail_sensitive_groups(analysis)
    if not group_names:
        return ""
    subject = "This answer"
    if len(analysis.groups) > 1:
        subject = f"The answer for {some_of(group_names)}"
    return f" {subject} depends on the prior for cells brighter than those measured."


def _own_noise(analysis: "Analysis") -> str:
    """Of each reporter: for one group in full, and for several as the whole span."""
    shown = [own for group in analysis.groups if (own := group.closed_form.reporters_shown)]
    if not shown:
        return ""

    def told(reporter: Sequence[ReporterNoise], name: str) -> str:
        found = [getattr(each, name) for each in reporter]
        if not found[1:]:
            return found[0].text()
        ends = [e for r in found for e in ((r.lower, r.upper) if r.value is None else [r.value])]
        return span(min(ends), max(ends))

    parts = [
        f"{each[0].name} has intrinsic noise of {told(each, 'intrinsic')} and extrinsic noise of "
        f"{told(each, 'extrinsic')}"
        for each in zip(*shown, strict=True)
    ]
    lead = "As far as two reporters can tell" if len(shown[0]) == 2 else "From three reporters"
    refuted = any(each.refutes for own in shown for each in own)
    doubt = " But one shared factor does not describe the three." if refuted else ""
    return f" {lead}, {'across these groups ' * bool(shown[1:])}{'; '.join(parts)}.{doubt}"


def _dark_cells(analysis: "Analysis") -> str:
    estimates = [group.closed_form for group in analysis.groups]
    shares = [get_dark_fraction(estimate) for estimate in estimates]
    if max(shares) <= MANY_DARK:
        return ""
    most = f"{'Up to ' * bool(shares[1:])}{max(shares):.0%}"
    text = f" {most} of the cells cannot be told from the blank"
    if estimates[shares.index(max(shares))].nonexpressing_fraction is not None:
        text = f" {most} of the cells are estimated to express nothing"
    if analysis.settings.reading.expressing:
        return f"{text}, and were left out."
    if shares[1:] or not (lit := estimates[0].expressing):
        return f"{text}."
    values = (
        f"{name} noise is {number(getattr(lit, name).value)}" for name in analysis.components[:2]
    )
    return f"{text}; in the others, {' and '.join(values)}."


def _dependent(analysis: "Analysis") -> bool:
    codes = {r.code for g in analysis.groups for r in (*g.noise.warnings, *g.noise.notes)}
    return bool(codes & {"column-dependent", "rows-dependent"})


def _noise(analysis: "Analysis") -> str:
    groups, measure = analysis.groups, analysis.measure
    population = f"{groups[0].used:,} cells"
    if groups[0].closed_form.data.signal is not None:  # more cells than passed the threshold
        population = "the expressing cells"
    if len(groups) == 1 and not analysis.reporters[1:]:
        total = groups[0].noise.total
        return (
            f"In {population}, total noise ({measure}) is {number(total.value)} "
            f"({analysis.interval_name} {span(total.lower, total.upper)})."
        )
    if len(groups) == 1:
        noise = groups[0].noise
        inner, outer = noise.intrinsic, noise.extrinsic
        share = f", which is {noise.extrinsic_fraction.value:.0%} of the total"
        return (
            f"In {population}, intrinsic noise ({measure}) is {number(inner.value)} "
            f"({analysis.interval_name} {span(inner.lower, inner.upper)}) and extrinsic noise is "
            f"{number(outer.value)} ({span(outer.lower, outer.upper)})"
            f"{share if min(inner.value, outer.value) > 0 else ''}."
        )

    def spread(name: str) -> str:
        ranked = sorted((getattr(group.noise, name).value, group.name) for group in groups)
        return " to ".join(f"{number(value)} ({who})" for value, who in (ranked[0], ranked[-1]))

    if not analysis.reporters[1:]:
        return (
            f"Across {len(groups):,} groups, total noise ({measure}) runs from {spread('total')}."
        )
    return (
        f"Across {len(groups):,} groups, intrinsic noise ({measure}) runs from "
        f"{spread('intrinsic')}, and extrinsic noise from {spread('extrinsic')}."
    )


def methods(analysis: "Analysis", comparison: "Comparison | None") -> str:
    """A paragraph to paste into a paper."""
    sentences = [*preparation(analysis), *_estimation(analysis)]
    if comparison:
        sentences += comparison_methods(comparison)
    return " ".join(sentences)


def _estimation(analysis: "Analysis") -> Iterator[str]:
    settings, rule = analysis.settings, analysis.settings.rule
    measure = "squared coefficients of variation (η²)" if settings.scaling.scaled else "variances"
    subject = f"Intrinsic and extrinsic noise, as {measure}, were"
    if not analysis.reporters[1:]:
        subject = f"Values of total noise, as {measure}, were"
    paper = "Fu and Pachter (2016, Stat Appl Genet Mol Biol 15:447)"
    if settings.fits:
        priors = "replaced priors" if settings.modelling.priors else "default priors"
        yield (
            f"{subject} defined as in {paper} and inferred with {MODELS[settings.modelling.model]} "
            f"({priors}; seed {settings.sampling.seed}). We report posterior medians with "
            f"equal-tailed {analysis.interval_name}s. Every reported fit passed checks of R-hat, "
            "effective sample size and divergences."
        )
        sensitive_count = len(_find_tail_sensitive_groups(analysis))
        if sensitive_count:
            yield (
                f"In {sensitive_count:,} of {len(analysis.groups):,} fits, an upper limit of the "
                "noise depended on the prior for cells brighter than those measured."
            )
    else:
        assumed = ["equal means"] if rule.equal_means else []
        if rule.correlation is not None:
            assumed.append(f"a correlation of {rule.correlation}")
        assuming = f", assuming {' and '.join(assumed)}" if assumed else ""
        yield f"{subject} computed with {ESTIMATORS[rule.estimator]} of {paper}{assuming}."
        yield (
            f"The {analysis.interval_name}s rest on empirical influence, with no assumption of "
            "normality among cells."
        )
    if third := settings.reading.third:
        yield f"Each reporter's own noise came from a third, {third}, assuming one shared factor."
    elif any(group.closed_form.reporters_shown for group in analysis.groups):
        yield (
            "Where the reporters were not equivalent, each one's own noise is given as the range "
            "that their variances and covariance allow under one shared factor."
        )
    yield from _assumptions(analysis)


def _assumptions(analysis: "Analysis") -> Iterator[str]:
    estimates = [group.closed_form for group in analysis.groups]
    blocked_count = sum(each.data.cluster is not None for each in estimates)
    if clusters := " and ".join(analysis.settings.reading.clusters):
        yield f"Clusters ({clusters}) were assumed to be independent, but not the cells within one."
        if (blank := estimates[0].data.blank) is not None:
            units = "clusters" if blank.clusters else "cells"
            yield f"In the control, {units} were assumed to be independent."
    elif blocked_count:
        yield (
            f"In {blocked_count:,} of {len(estimates):,} groups neighbouring records were "
            "correlated, so blocks of consecutive records were taken as the independent units. "
            "Any other cells were assumed to be independent."
        )
    else:
        doubt = ", although the data suggest otherwise" if _dependent(analysis) else ""
        yield f"Cells were assumed to be independent{doubt}."
    if not analysis.settings.fits and any(each.tail_log_sd for each in estimates):
        yield (
            "The intervals allow for cells brighter than those sampled, through a log-normal tail "
            "fitted to the brightest."
        )
