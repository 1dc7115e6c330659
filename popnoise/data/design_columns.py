"""Columns that no option names, but that may label conditions, replicates or clusters."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa

from popnoise.data.table import Table
from popnoise.data.values import NOT_A_NUMBER, Integers, distinct_texts, is_number, typed_label
from popnoise.results import Mask

MAX_COLUMN_COUNT, MAX_PREVIEWED_COLUMN_COUNT = 16, 200
MAX_PREVIEW_LEVEL_COUNT, MIN_PREVIEW_LEVEL_SIZE = 50, 3


class ColumnRole(Enum):
    """What a column's name says of its values."""

    MEASUREMENT = auto()
    CONDITION = auto()
    BATCH = auto()
    """A unit that may be a replicate, such as a plate or a well."""
    REPLICATE = auto()
    CLUSTER = auto()
    QUALITY = auto()
    """A flag on cells that were measured wrongly."""
    UNKNOWN = auto()

    @property
    def may_be_measurement(self) -> bool:
        """Whether the values must decide. `QUALITY` and `fit_error` can be continuous scores."""
        return self in (ColumnRole.UNKNOWN, ColumnRole.QUALITY)

    @property
    def is_sampling_unit(self) -> bool:
        return self in (ColumnRole.BATCH, ColumnRole.REPLICATE, ColumnRole.CLUSTER)


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NAME_PATTERNS = [
    (
        ColumnRole.MEASUREMENT,
        r"area|size|vol(ume)?|length|width|height|perim\w*|diameter|radius|intensity|mean|median"
        r"|count|age|[xyz](pos)?|fsc|ssc|cell ?cycle|cycle (phase|stage)|ploidy|bud(ded|ding)?"
        r"|(quar|quan|quin|ter)tile|decile|quadrant",
    ),
    (ColumnRole.QUALITY, r"qc|quality|errors?|valid|outlier|excluded?|discard(ed)?"),
    (ColumnRole.BATCH, r"tech\w*"),
    (ColumnRole.REPLICATE, r"(bio(l|logical)?)?rep(l|s|licates?|licat|eat)?|day|date|experiment"),
    (
        ColumnRole.CONDITION,
        r"dos(e|age)|conc\w*|time\w*|frame\w*|slice|hours?|days|cond\w*|strain|treat\w*|genotype|t",
    ),
    (ColumnRole.MEASUREMENT, r"bin(ned)?"),
    (
        ColumnRole.BATCH,
        r"batch|plate|well|run|trial|expt?|session|culture|flask|dish|donor|mouse|animal|patient",
    ),
    (
        ColumnRole.CLUSTER,
        r"(lineage|track|trajector|colon|clone|mother|parent|trap|trench|field|fov)\w*|pos(ition)?"
        r"|cell ?(label|uid|name)|image ?n(um\w*|o|r)"
        r"|^(cell|uc|object|nucleus|particle)? ?(id|number|no|nr|index)?$",
    ),
]
"""Whole words of a column's name. The first match decides."""


@lru_cache(1024)
def classify_column_name(name: str) -> ColumnRole:
    """Return the role that the words of `name` suggest, as in `bio_rep` or `ImageNumber`."""
    words = " ".join(_WORD.findall(name)).lower()
    for role, pattern in _NAME_PATTERNS:
        if words and re.search(rf"(?<![a-z])(?:{pattern})(?![a-z])", words):
            return role
    return ColumnRole.UNKNOWN


def select_design_columns(table: Table, used: Collection[str]) -> list[str]:
    """Return the columns outside `used` whose names or first values suggest labels."""
    numeric = set(table.numeric)
    columns = [c for c in table.columns if c not in used and all(table.aliases.get(c, c)[:1])]
    roles = {column: classify_column_name(column) for column in columns}
    measured = [c for c in columns if c in numeric and roles[c] is ColumnRole.MEASUREMENT]
    # A table may be sorted by a state that is coded as numbers, which explains its row order.
    states = {c for c in measured[:MAX_COLUMN_COUNT] if _has_runs(table.preview(c))}
    skipped = set(measured) - states
    columns = [c for c in columns if c not in skipped]
    if table.from_cytometer:  # its clock and channels are measurements too
        columns = [c for c in columns if c not in numeric or c.casefold() != "time"]
    columns.sort(key=lambda column: (roles[column] is ColumnRole.UNKNOWN, column in numeric))
    selected = (
        column
        for column in columns[:MAX_PREVIEWED_COLUMN_COUNT]
        if _may_hold_labels(table.preview(column), roles[column], table.from_cytometer)
    )
    return list(islice(selected, MAX_COLUMN_COUNT))


def _has_runs(preview: Sequence[str]) -> bool:
    return 2 * sum(a == b for a, b in pairwise(preview)) > len(preview)


def _may_hold_labels(preview: Sequence[str], role: ColumnRole, from_cytometer: bool) -> bool:
    level_count = len(set(preview))
    if not level_count or not role.may_be_measurement:
        return level_count > 0
    if _has_runs(preview):
        return True
    if level_count <= min(MAX_PREVIEW_LEVEL_COUNT, len(preview) / MIN_PREVIEW_LEVEL_SIZE):
        return True
    # The IDs of tracks may first repeat after the preview, in the second frame.
    numbers = list(filter(is_number, preview))
    are_integers = all(isinstance(typed_label(text), int) for text in numbers)
    return not numbers or (are_integers and not from_cytometer)


@dataclass(frozen=True, eq=False)
class DesignColumns:
    """The design columns of one table, as the file stores them. Its groups share this object."""

    values: Mapping[str, pa.ChunkedArray]
    numeric: Collection[str]


@dataclass(frozen=True, eq=False)
class EncodedColumn:
    """A design column in which row i has the text `texts[codes[i]]`."""

    codes: Integers
    texts: pa.Array

    @classmethod
    def from_chunks(cls, chunks: Sequence[pa.Array]) -> "EncodedColumn":
        texts, codes = distinct_texts(pa.chunked_array(chunks, pa.string()))
        return cls(codes, texts)

    def find_missing(self) -> Mask:
        """Return which rows have no label."""
        is_missing = [text is None or text in NOT_A_NUMBER for text in self.texts.to_pylist()]
        return np.array(is_missing, bool)[self.codes]

    def get_cluster_codes(self) -> Integers:
        """Return `codes`, with a code of its own for each row that has no label."""
        own_codes = len(self.texts) + np.arange(len(self.codes))
        return np.where(self.find_missing(), own_codes, self.codes)


def combine_codes(*columns: Integers) -> Integers:
    """Return consecutive codes from 0 for the combinations of non-negative codes in `columns`."""
    combined = np.zeros(len(columns[0]), np.int64)
    for codes in columns:
        combined = combined * (int(codes.max(initial=0)) + 1) + codes
        code_limit = int(combined.max(initial=0)) + 1
        if code_limit > 8 * len(combined):
            combined = np.unique(combined, return_inverse=True)[1]
        else:  # counting is several times faster than sorting
            combined = (np.cumsum(np.bincount(combined, minlength=1) > 0) - 1)[combined]
    return combined
