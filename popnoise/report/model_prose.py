"""The words of an identifiability report: its answer, its captions and its methods paragraph."""

from importlib.metadata import version

from popnoise.display import number, span
from popnoise.identify.assumptions import in_words
from popnoise.identify.bounds import Bounds
from popnoise.identify.by_group import GroupedIdentification
from popnoise.identify.estimated.quantile_intervals import MeasuredBounds
from popnoise.identify.identification import Identification

MOST_TOLD = 3
AT_ESTIMATE = "It is drawn at the estimated output covariance, and omits its uncertainty."
BACKGROUND = (
    "A range holds every value that the outputs and the assumptions allow, and more cells would "
    "not narrow it. The interval around each end of a range shows how well the data fix that end."
)
CAPTIONS = {
    "ranges": "The values that the outputs and the assumptions allow.",
    "pairs": "The feasible set, on entries of the parameters' covariance that vary independently.",
    "surface": "The feasible variances and covariance of two parameters. If two of those fix the "
    "third, it is left out.",
    "fuv": "The unexplained share of variance over uniform draws. Only its bounds are evidence.",
    "sweep": "How the bounds change with one assumption.",
    "tipping": "Where the conclusion is lost as the assumption is loosened.",
}


def headline(result: Identification | GroupedIdentification) -> str:
    if isinstance(result, GroupedIdentification):
        lost = f", and {len(result.failures)} gave no answer" if result.failures else ""
        return f"The model was analysed in {len(result.groups)} groups of cells{lost}."
    feasible, hidden = result.feasible, result.feasible.structure.hidden
    told = [f"No single cell reveals {', '.join(hidden)}."] if hidden else []
    variances = [feasible.entry_bounds[name, name] for name in hidden or feasible.parameters]
    ranges = list(result.asked) or [*variances[:MOST_TOLD], *result.fuvs[:1]]
    intervals = {interval.label: interval for interval in result.intervals}
    told += [_describe_range(each, intervals.get(each.label)) for each in ranges[: MOST_TOLD + 1]]
    told += [point.text() for point in result.tipping_points[:MOST_TOLD]]
    told.append(f"Assuming {in_words(feasible.assumptions)}.")
    told += [scenario.caption for scenario in result.scenarios]
    if not result.measured:
        told.append("The output covariance was taken as exact.")
    return " ".join([*told, feasible.structure.model.caption]).strip()


def _describe_range(bounds: Bounds, interval: MeasuredBounds | None) -> str:
    text = bounds.text()
    is_range = " to " in text
    claim = f"{bounds.label} is {text}"
    if is_range:
        claim = f"{bounds.label} can be anything from {text}"
    if interval is None:
        return f"{claim}."
    name = f"{interval.level * 100:g}% interval"
    outer = span(interval.lower.lower, interval.upper.upper)
    if is_range:
        return f"{claim} ({outer} with the {name} of each end)."
    return f"{claim} ({name} {outer})."


def get_caption(result: Identification | GroupedIdentification, figure_name: str) -> str:
    kind = figure_name.partition("-")[0]
    is_estimated = isinstance(result, Identification) and result.measured
    if is_estimated and kind in ("surface", "fuv", "sweep", "tipping"):
        return f"{CAPTIONS[kind]} {AT_ESTIMATE}"
    return CAPTIONS[kind]


def model_methods(result: Identification, grouped: bool) -> str:
    """With several groups, `result` is the first, and its own figures are left out."""
    feasible, measured, used = result.feasible, result.measured, result.settings
    model, assumed = feasible.structure.model, feasible.assumptions
    sentences = [
        f"The covariance of the parameters {', '.join(feasible.parameters)} across cells was "
        f"bounded from that of the outputs {', '.join(feasible.outputs)} with popnoise "
        f"{version('popnoise')}, over all positive-semidefinite matrices that reproduce it "
        "(Llamosi et al. 2016, PLoS Comput Biol 12:e1004706, Text S5).",
        *model.notes,
        *model.warnings,
        f"It was assumed that {in_words(assumed)}." if assumed else "Nothing else was assumed.",
        *map(str, result.scenarios),
        "Bounds on variances and covariances are solutions of semidefinite programs, and those on "
        "correlations and unexplained variance come from a global search with a proven gap.",
    ]
    if result.ode:
        sentences.append("The outputs were checked against the ODE's Lie symmetries with symident.")
    if used.keep:
        sentences.append(f"Rows were kept if {' and '.join(used.keep)}.")
    if grouped:
        sentences.append(
            f"The output covariance was estimated, and fitted under the assumptions, for each "
            f"value of {' and '.join(used.by)}; each group's section says from what."
        )
    elif measured:
        sentences.append(measured.measurement.source)
        if (test := measured.test).statistic:
            sentences.append(
                f"It was fitted under the assumptions (χ² = {number(test.statistic)}, "
                f"{test.degrees_of_freedom} equalities, p = {number(test.p_value, 2)})."
            )
    if measured:
        sentences.append(
            f"{used.level * 100:g}% intervals are quantiles of each bound over draws of the output "
            f"covariance, each moved to the nearest that the assumptions allow (seed {used.seed})."
        )
    return " ".join(sentences)
