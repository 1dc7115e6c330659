"""Which fits treat saturated values as censored, and the remarks that say so."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from popnoise.moments.closed_form import NoiseEstimate
from popnoise.options import Context, Modelling, Reading, Scaling
from popnoise.remarks import Remark
from popnoise.saturation import CENSOR

CENSORING_MODEL = "mixture"


def enable_censoring[T: (Context, Reading)](
    options: T, scaling: Scaling, modelling: Modelling
) -> T:
    """Return a fit's `options`, with `saturated=CENSOR` if it is unset and the model allows it."""
    can_censor = modelling.model == CENSORING_MODEL and "quantile" not in scaling.normalize
    if options.saturated is None and can_censor and options.size is None:
        return replace(options, saturated=CENSOR)
    return options


def report_censoring(estimate: NoiseEstimate, modelling: Modelling) -> NoiseEstimate:
    """Return `estimate` with the remarks on saturation that hold for a posterior of its cells."""
    cells = estimate.data
    if cells.censored is None:
        return estimate
    if modelling.model != CENSORING_MODEL:
        return replace(estimate, data=replace(cells, censored=None))
    censored = cells.censored[: len(estimate.means)]  # one reporter fills both rows
    count = int(np.count_nonzero(censored))
    notes = _drop_censorable(estimate.notes)
    notes.append(Remark("saturated-censored", count=count, value_count=censored.size))
    warnings = _drop_censorable(estimate.warnings)
    if len(warnings) < len(estimate.warnings):  # saturation is a warning only if it is material
        warnings.insert(0, Remark("closed-form-saturated"))
    return replace(estimate, notes=tuple(notes), warnings=tuple(warnings))


def _drop_censorable(remarks: Sequence[Remark]) -> list[Remark]:
    return [remark for remark in remarks if not remark.values.get("censorable")]
