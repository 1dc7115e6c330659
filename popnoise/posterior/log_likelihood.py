"""The log likelihood of every cell at every draw, in bounded memory."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from popnoise.posterior.fitted_model import FittedModel, ParameterDraws, count_draws, select_draws
from popnoise.results import Floats

MAX_BLOCK_SIZE = 2_000_000
"""Log probabilities requested from the model at a time."""


def compute_fold_log_likelihood(
    model: FittedModel, draws: ParameterDraws, fold_indices: NDArray[np.intp]
) -> Floats:
    """Return the summed log likelihood of each fold's cells, with shape (draws, folds).

    `fold_indices` has the fold of each cell.
    """
    categories = model.get_cell_categories()
    _, representatives, category_indices = np.unique(
        categories, return_index=True, return_inverse=True
    )
    counts = sparse.csr_array((np.ones(len(fold_indices)), (fold_indices, category_indices)))
    draw_count = count_draws(draws)
    block_length = max(MAX_BLOCK_SIZE // len(representatives), 1)
    log_likelihood = np.empty((draw_count, counts.shape[0]))
    for start in range(0, draw_count, block_length):
        block = slice(start, start + block_length)
        values = model.compute_log_likelihood(select_draws(draws, block), representatives)
        log_likelihood[block] = (counts @ values.T).T
    return log_likelihood
