"""Match the labels of two tables that differ in letter case or in an allele's tag."""

import re
from typing import Any

import pandas as pd

from popnoise.data.values import is_number

_TOKEN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+|[^\W_]")


def match_case(reference: Any, labels: Any) -> Any:
    """Return `labels` in the letter case of `reference`, unless that would merge any."""
    folded = [index.astype(str).str.casefold() for index in (reference, labels)]
    if any(index.has_duplicates for index in folded):
        return labels
    spellings = dict(zip(folded[0], reference, strict=True))
    return pd.Index(list(map(spellings.get, folded[1], labels, strict=True)))


def match_tagged_labels(reference: Any, labels: Any) -> dict[Any, Any]:
    """Map `labels` to those of `reference` that differ only in parts constant within each table.

    So "c01.genome2.bam" maps to "c01.genome1.bam". The result is empty unless most labels are
    unmatched as they are, and most of those then match.
    """
    unmatched = reference[~reference.isin(labels)], labels[~labels.isin(reference)]
    unmatched_count = min(map(len, unmatched))
    if 2 * unmatched_count <= min(len(reference), len(labels)):
        return {}
    targets, sources = map(_index_by_variable_tokens, unmatched)
    mapping = {label: targets[key] for key, label in sources.items() if key in targets}
    if 2 * len(mapping) <= unmatched_count:
        return {}
    return mapping


def _index_by_variable_tokens(labels: Any) -> dict[tuple[str, ...], Any]:
    """Return each label under its tokens that vary, or nothing if those do not identify it."""
    texts = list(map(str, labels))
    if all(map(is_number, texts)):  # row numbers, which may start at 0 or at 1
        return {}
    tokenized = [_TOKEN.findall(text) for text in texts]
    # Labels may differ in length, so a tag has a fixed offset from the start or from the end.
    length = min(map(len, tokenized))
    constant_offsets = [
        offset
        for offset in range(-length, length)
        if len({tokens[offset] for tokens in tokenized}) == 1
    ]
    indexed = {}
    for label, tokens in zip(labels, tokenized, strict=True):
        constant = {offset % len(tokens) for offset in constant_offsets}
        key = tuple(token for index, token in enumerate(tokens) if index not in constant)
        indexed[key] = label
    if len(indexed) < max(len(labels), 2):
        return {}
    return indexed
