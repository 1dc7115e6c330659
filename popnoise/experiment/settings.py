"""All the options of an experiment's analysis, and their record in its results."""

from dataclasses import dataclass, field, fields
from typing import Any

from popnoise.data.files import name_of
from popnoise.errors import OptionError, require_choice, require_level
from popnoise.keywords import Options
from popnoise.moments.estimators import Estimator
from popnoise.options import Modelling, Reading, Sampling, Scaling
from popnoise.spelling import option_name


@dataclass(frozen=True, eq=False)
class Settings(Options):
    """What `analyse` and `compare` share.

    Args:
        method: "estimate" for the closed form, or "fit" for the posterior. Each refuses the
            other's options.
        level: The intervals' probability.
    """

    method: str = "estimate"
    level: float = 0.95
    reading: Reading = field(default_factory=Reading)
    scaling: Scaling = field(default_factory=Scaling)
    rule: Estimator = field(default_factory=Estimator)
    modelling: Modelling = field(default_factory=Modelling)
    sampling: Sampling = field(default_factory=Sampling)

    def __post_init__(self) -> None:
        require_choice("--method", self.method, ("estimate", "fit"))
        require_level(self.level)
        other, unwanted = "fit", [*_changed(self.modelling), *_changed(self.sampling)]
        if self.fits:
            other, unwanted = "estimate", _changed(self.rule)
        if unwanted := [name for name in unwanted if name not in ("seed", "progress")]:
            raise OptionError(
                f"{option_name('--' + unwanted[0].replace('_', '-'))} is an option of the "
                f"method {other!r}, not of {self.method!r}. Leave it out, or change the method."
            )

    @property
    def fits(self) -> bool:
        return self.method == "fit"

    def record(self) -> dict[str, Any]:
        """Each option that had a part in the result, with files by their names."""
        reading, clusters = self.reading, self.reading.clusters
        record = {"method": self.method, **vars(self.scaling), "level": self.level}
        if self.fits:
            record |= {"model": self.modelling.model, "priors": sorted(self.modelling.priors or ())}
            record |= {"draws": self.sampling.draws, "seed": self.sampling.seed}
        else:
            record |= vars(self.rule)
        record |= vars(reading)
        record["cluster"] = clusters if clusters[1:] else next(iter(clusters), None)
        record["control"] = {channel: name_of(file) for channel, file in reading.controls.items()}
        for name in ("background", "sample_sheet", "spillover"):
            record[name] = None if (file := getattr(reading, name)) is None else name_of(file)
        return record


def _changed(options: Any) -> list[str]:
    return [each.name for each in fields(options) if getattr(options, each.name) != each.default]
