"""The options that several calls share. Each field is a public keyword of those calls."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from popnoise.bias import parse_accepted_codes
from popnoise.detector_limits import parse_detector_max
from popnoise.errors import OptionError, require_choice
from popnoise.keywords import Options
from popnoise.results import Source
from popnoise.saturation import is_unset
from popnoise.spelling import option, option_name

type Keep = str | Iterable[str] | Mapping[str, Any]

NORMALIZATIONS = ("mean", "none", "quantile", "log2-quantile")
NAMES = ("first reporter", "second reporter")


@dataclass(frozen=True)
class Scaling(Options):
    """The scale that noise is measured on.

    Args:
        normalize: "mean" divides each reporter by its mean, "quantile" then gives both the same
            distribution, "log2-quantile" does that to log2 of the positive cells, or "none".
        scaled: True for η², which is variance over the product of the means. False for variance.
    """

    normalize: str = "mean"
    scaled: bool = True

    def __post_init__(self) -> None:
        require_choice("--normalize", self.normalize, NORMALIZATIONS)


@dataclass(frozen=True, eq=False)
class Context(Options):
    """What else is known of cells that come as arrays.

    Args:
        background: An unlabelled control's two reporters, and with `size` its sizes if known.
        size: Each cell's size, which is regressed out of both reporters. Their means are kept.
            Several covariates come as a DataFrame or a dict.
        cluster: Each cell's lineage, field of view or other group of dependent cells.
        background_cluster: The same for each cell of the `background`.
        rows: The labels by which messages name cells. The default is positions from 0.
        names: The reporters' names, for messages and plots.
        third: A third reporter that feels the same extrinsic factor, for `per_reporter`.
        background_third: The same reporter in the `background`.
        expressing: Whether to give the noise of the cells that differ from the `background`.
        saturated: "keep" or "drop". Needed when saturated cells bias the estimate.
            If it is unset, a fit treats their values as censored.
        detector_max: The largest value that the instrument can record, or one for each reporter.
        accept: Codes of refusals to override. Each cause is then reported as a warning.
    """

    background: Sequence[ArrayLike] | None = None
    size: ArrayLike | Mapping[str, ArrayLike] | None = None
    cluster: ArrayLike | None = None
    background_cluster: ArrayLike | None = None
    rows: ArrayLike | None = None
    names: Sequence[str] = NAMES
    third: ArrayLike | None = None
    background_third: ArrayLike | None = None
    expressing: bool = False
    saturated: str | None = None
    detector_max: float | Sequence[float] | None = None
    accept: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        require_saturation_choice(self.saturated)
        object.__setattr__(self, "detector_max", parse_detector_max(self.detector_max))
        object.__setattr__(self, "accept", parse_accepted_codes(self.accept))


@dataclass(frozen=True, eq=False)
class Reading(Options):
    """Which cells are read from files, and how.

    Args:
        reporters: Two columns. By default, the only two numeric ones.
        reporter: One column instead, whose total noise cannot be split.
        third: A third reporter that feels the same extrinsic factor as the two.
        derive: New columns, as "c = total - background * area" or {"c": "total - …"}.
        by: Columns that split the cells into groups.
        keep: Gates such as "QC=True" and "area=200:900", or {"QC": True, "area": (200, 900)}.
        densest: The share of each group's cells to keep, where their scatter is densest.
        scatter: The two columns for that. By default, forward and side scatter.
        expressing: Whether to give the noise of the cells that differ from the blank.
        size: The column of cell sizes, or several covariates.
        cluster: The column that names each cell's lineage or field, or several that do together.
        replicate: The column that names replicates. It splits the cells as `by` does. True stands
            for a column called "replicate", in the tables that have one.
        background: An unlabelled control, as a file or a DataFrame.
        sample_sheet: A table with a row for each file, whose other columns label that file.
        compensate: Whether to apply a spillover matrix.
        spillover: A matrix to use instead of each FCS file's own.
        control: Single-colour controls, which give that matrix: {"FITC-A": "gfp.fcs"}, or
            "FITC-A=gfp.fcs".
        saturated: "keep" or "drop". Needed when saturated events bias a group's estimate.
            If it is unset, a fit treats their values as censored.
        detector_max: The largest value that the instrument can record, or one for each reporter.
            An FCS file gives its own.
        accept: Codes of refusals to override. Each cause is then reported as a warning.
        decimal: "." or ",", for files that leave the decimal mark in doubt.
    """

    reporters: Sequence[str] | None = None
    reporter: str | None = None
    third: str | None = None
    derive: str | Sequence[str] | Mapping[str, str] = ()
    by: str | Sequence[str] = ()
    keep: Keep = ()
    densest: float | None = None
    scatter: Sequence[str] | None = None
    expressing: bool = False
    size: str | Sequence[str] | None = None
    cluster: str | Sequence[str] | None = None
    replicate: str | bool | None = None
    background: Source | None = None
    sample_sheet: Source | None = None
    compensate: bool = True
    spillover: Source | None = None
    control: str | Sequence[str] | Mapping[str, Source] = ()
    saturated: str | None = None
    detector_max: float | Sequence[float] | None = None
    accept: str | Sequence[str] = ()
    decimal: str | None = None

    def __post_init__(self) -> None:
        require_saturation_choice(self.saturated)
        object.__setattr__(self, "detector_max", parse_detector_max(self.detector_max))
        object.__setattr__(self, "accept", parse_accepted_codes(self.accept))
        matrices = {
            "--spillover": self.spillover is not None,
            "--control": bool(self.controls),
            "--no-compensate": not self.compensate,
        }
        reporters = {"--reporters": self.reporters is not None, "--reporter": bool(self.reporter)}
        for rivals in (matrices, reporters):
            if len(given := [option(flag) for flag in rivals if rivals[flag]]) > 1:
                raise OptionError(f"{' and '.join(given)} contradict each other. Give one.")
        pair = _names(self.reporters, "reporters")
        if self.reporters is not None and (len(pair) != 2 or pair[1].startswith("--")):
            example = option("--reporters CFP YFP")
            raise OptionError(f"Name two columns, as in {example}, not {self.reporters!r}.")
        for name in ("reporter", "third"):
            if not isinstance(value := getattr(self, name), str | None):
                raise OptionError(f"{name} must name one column, not a {type(value).__name__}.")
        share, flag = self.densest, option_name("--densest")
        if share is not None and not (isinstance(share, int | float) and 0 < share <= 1):
            raise OptionError(f"{flag} is a share above 0 and up to 1, such as 0.5, not {share!r}.")
        if self.scatter is not None and (
            share is None or len(_names(self.scatter, "scatter")) != 2
        ):
            raise OptionError(
                f"{option_name('--scatter')} names two columns, and goes with {flag}."
            )
        object.__setattr__(self, "by", _names(self.by, "by"))  # an iterator is read only once
        object.__setattr__(
            self, "size", self.sizes if self.sizes[1:] else next(iter(self.sizes), None)
        )

    @property
    def sizes(self) -> list[str]:
        return list(dict.fromkeys(_names(self.size, "size")))

    @property
    def controls(self) -> dict[str, Source]:
        """The file for each channel."""
        if isinstance(self.control, Mapping):
            return dict(self.control)
        found: dict[str, Source] = {}
        for text in _names(self.control, "control"):
            channel, _, file = (part.strip() for part in text.partition("="))
            if not (channel and file) or channel in found:
                raise OptionError(
                    f"{option_name('--control')} takes CHANNEL=FILE, once for each channel, such "
                    f"as FITC-A=gfp.fcs, not {text!r}."
                )
            found[channel] = file
        return found

    @property
    def clusters(self) -> list[str]:
        return _names(self.cluster, "cluster")

    @property
    def splits(self) -> list[str]:
        """The columns that are known to split the cells."""
        replicate = None if self.replicate is True else self.replicate
        return list(dict.fromkeys([*self.by, *_names(replicate, "replicate")]))

    @property
    def other_files(self) -> list[Source | None]:
        return [self.background, self.sample_sheet, self.spillover, *self.controls.values()]


@dataclass(frozen=True)
class Modelling(Options):
    """The hierarchical model.

    Args:
        model: "mixture" suits real data of any size. "normal" is the paper's model as written.
        priors: Replacements by parameter name, such as `{"mean_shift": pm.Normal.dist(0, 1)}`.
    """

    model: str = "mixture"
    priors: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Sampling(Options):
    """How a posterior is sampled.

    Args:
        seed: Makes the draws repeatable. Without one, `options["seed"]` holds the one chosen.
        draws: Draws in each of the four chains. A run that fails its checks is repeated with more.
        progress: Whether to show progress on standard error.
    """

    seed: int | None = None
    draws: int | None = None
    progress: bool = True


def _names(value: object, keyword: str) -> list[str]:
    """The columns that an option names: none, one or several."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        names = list(value)
    else:
        names = [] if value is None or value is False or value == "" else [value]
    if hasattr(value, "iloc") or not all(isinstance(name, str | int) for name in names):
        raise OptionError(f"{keyword} takes the names of columns, not a {type(value).__name__}.")
    return list(map(str, names))


def require_saturation_choice(saturated: str | None) -> None:
    if not is_unset(saturated):
        require_choice("--saturated", saturated, ("keep", "drop"))
