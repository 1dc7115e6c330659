"""How little spillover between two channels would pass for all of the extrinsic noise."""

import numpy as np

from popnoise.cells.prepared import Cells
from popnoise.remarks import Remark

PLAUSIBLE_SPILLOVER = 0.05  # few pairs of dyes surely spill less, so this much is worth a warning


def bleed_through(cells: Cells) -> Remark | None:
    """The smaller slope of one channel on the other, in their own units."""
    moments = cells.moments
    variances = np.array([moments.first, moments.second])
    if cells.single or cells.normalize == "log2-quantile" or min(moments.shared, *variances) <= 0:
        return None
    units = np.array(cells.means) if cells.by_mean else np.ones(2)
    slopes = moments.shared / variances * units[::-1] / units
    source = int(slopes.argmin())
    names = {"source": cells.names[source], "into": cells.names[1 - source]}
    return Remark("bleed-through", share=float(slopes[source]), **names)
