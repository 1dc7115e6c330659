"""Put a labelled covariance of estimates in the order of Σy's lower triangle."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from popnoise.errors import ModelError
from popnoise.identify.naming import Axis
from popnoise.labelled import BY_POSITION, is_numbering, labelled

KEY = "output_covariance_vcov"
# As in OMEGA(2,1), Sigma[2, 1], OMEGA_2_1, or R's OMEGA.2.1.
NUMBERED_LABEL = re.compile(r"\s*([^\W\d]*?)[(\[._ ]*(\d+)[,._ ]+(\d+)[)\].]?\s*")
BRACKETED_LABEL = re.compile(r"\w*[(\[](.*)[)\]]")
# Estimates of SDs, correlations, a Cholesky factor or a precision are not those of Σy's entries.
OTHER_SCALE_LABEL = re.compile(
    r"(sd|corr?|rho|chol|prec|L)(?![a-z])|cholesky|precision|correlation", re.IGNORECASE
)

type IndexPair = frozenset[int]


def align_vcov(vcov: Any, covariance: Any, axis: Axis) -> Any:
    """Return `vcov` in the order of the entries of Σy. Estimates of anything else are dropped.

    `covariance` is Σy as it was given, and `axis` has the outputs.
    """
    table = labelled(vcov, KEY)
    axes = [table.axis(-2), table.axis(-1)]
    labels = [index for index in axes if index is not None and not is_numbering(index)]
    if not labels:
        return vcov
    values = np.asarray(table.values)
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        raise ModelError(f"{KEY} must be a square matrix, not of shape {values.shape}.")
    # An axis without labels is in the order of the other.
    rows = _locate_entries(list(labels[0]), covariance, axis)
    columns = _locate_entries(list(labels[-1]), covariance, axis)
    return values[np.ix_(rows, columns)]


def _locate_entries(labels: Sequence[Hashable], covariance: Any, axis: Axis) -> list[int]:
    """Return the index in `labels` of each entry of the lower triangle."""
    size = len(axis.names)
    expected = [frozenset(pair) for pair in np.transpose(np.tril_indices(size)).tolist()]
    if set(labels) == set(range(len(expected))) and len(labels) == len(expected):
        return list(map(labels.index, range(len(expected))))
    pairs = _parse_named_labels(labels, axis)
    if not any(pairs):
        pairs = _parse_numbered_labels(labels, size)
        if any(pairs):
            _require_model_order(covariance, axis)
    if any(pairs.count(pair) != 1 for pair in expected):
        first, last = axis.names[0], axis.names[-1]
        raise ModelError(
            f"{KEY} is labelled {list(labels)[:12]}, which does not name each of the "
            f"{len(expected)} entries of the output covariance once. Use labels such as "
            f"'OMEGA({size},1)' or 'cov({first}, {last})'. {BY_POSITION}"
        )
    return list(map(pairs.index, expected))


def _parse_named_labels(labels: Sequence[Hashable], axis: Axis) -> list[IndexPair | None]:
    """Read labels such as ("a", "b"), "cov(a, b)", "Sigma[a, b]" and "var(a)"."""
    known: dict[str, IndexPair] = {}
    for names in (axis.names, axis.labels or ()):
        for i, first in enumerate(names):
            known[_remove_spaces(first)] = frozenset([i])
            for j, second in enumerate(names):
                known[_remove_spaces(f"{first},{second}")] = frozenset([i, j])
    pairs = []
    for label in labels:
        text = _format_label(label)
        match = BRACKETED_LABEL.fullmatch(text)
        if match and text not in known and not OTHER_SCALE_LABEL.match(text):
            text = match[1]
        pairs.append(known.get(text))
    return pairs


def _parse_numbered_labels(labels: Sequence[Hashable], size: int) -> list[IndexPair | None]:
    """Read labels such as "OMEGA(2,1)". The outputs are in the order of those numbers."""
    matches = [NUMBERED_LABEL.fullmatch(_format_label(label)) for label in labels]
    prefixes = {
        match[1].upper() for match in matches if match and not OTHER_SCALE_LABEL.match(match[1])
    }
    if len(prefixes) > 1:  # NONMEM lists the residual error's SIGMA too
        prefixes = {"OMEGA"}
    numbers = {
        index: (int(match[2]), int(match[3]))
        for index, match in enumerate(matches)
        if match and match[1].upper() in prefixes
    }
    distinct = sorted({number for pair in numbers.values() for number in pair})
    pairs: list[IndexPair | None] = [None] * len(labels)
    if len(distinct) == size:
        for index, pair in numbers.items():
            pairs[index] = frozenset(map(distinct.index, pair))
    return pairs


def _require_model_order(covariance: Any, axis: Axis) -> None:
    index = labelled(covariance, "output_covariance").axis(-1)
    if index is None or is_numbering(index):
        return
    if axis.positions(index, "output_covariance") != list(range(len(axis.names))):
        raise ModelError(
            f"The numbers in the labels of {KEY} could count the model's outputs or the columns "
            "of output_covariance, which are in another order. Put those in the same order, or "
            "label the estimates by name, as in 'cov(a, b)'."
        )


def _format_label(label: Hashable) -> str:
    if isinstance(label, tuple):
        return _remove_spaces(",".join(map(str, label)))
    return _remove_spaces(label)


def _remove_spaces(label: Hashable) -> str:
    return "".join(str(label).split())
