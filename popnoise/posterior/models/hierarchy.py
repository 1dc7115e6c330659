"""The hierarchical models on offer."""

from popnoise.bias import require_accepted
from popnoise.cells.prepared import Cells
from popnoise.errors import OptionError, require_choice
from popnoise.posterior.fitted_model import FittedModel
from popnoise.posterior.mixture.model import MixtureModel
from popnoise.posterior.models.normal import NormalModel
from popnoise.remarks import Remark

MODELS: dict[str, type[FittedModel]] = {"mixture": MixtureModel, "normal": NormalModel}


def require_fittable(cells: Cells, model: str) -> None:
    require_choice("--model", model, MODELS)
    # The signal is set only if the truncation is material and was not accepted.
    if cells.signal is not None and cells.dark is None:
        require_accepted(Remark("expressing-truncated"), ())
    if cells.used.ndim > 1:
        raise OptionError(
            f"fit takes one value per cell, not an array of shape {cells.used.shape}. "
            "Estimate each data set, then pass the list to fit_many."
        )
    if model == "normal":
        NormalModel.from_cells(cells)  # it refuses what it cannot describe, before any sampling
