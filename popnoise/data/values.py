"""What the cells of a column mean: numbers in either decimal style, or labels."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from popnoise.errors import DataError
from popnoise.results import Floats, Mask
from popnoise.spelling import option

type Integers = NDArray[np.integer]
type Selection = Integers | slice
type Label = str | int | float | bool

# "None" and "-" are not here, because they often name the untreated condition.
# Among text labels, "NA" is a name too: see `to_labels`.
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN")
NOT_A_NUMBER = (*MISSING, "na", "None", "null", "NULL", "-nan")

_FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_WHOLE = re.compile(r"([-+]?[0-9]{1,30})(\.0*)?")
_ZERO_FRACTION = re.compile(r"[.,]0*$")
_THOUSANDS = {".": "[, '’\u00a0\u202f]", ",": "[. '’\u00a0\u202f]"}
NUMBER = {
    mark: re.compile(
        rf"^[-+−]?((([0-9]+|[1-9][0-9]{{0,2}}({thousands}[0-9]{{3}})+)([{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)([eE][-+]?[0-9]+)?|(?i:inf|infinity))$"
    )
    for mark, thousands in _THOUSANDS.items()
}
"""A number, with or without thousands separators, for each decimal mark."""
_EITHER = re.compile("|".join(pattern.pattern for pattern in NUMBER.values()))


def tidy(text: str) -> str:
    """Text without differences of typography, such as no-break spaces or full-width letters."""
    if not text.isascii():
        text = text.translate(_FULL_WIDTH_TO_ASCII)
    return " ".join(unicodedata.normalize("NFC", text).split())


def is_number(text: str) -> bool:
    if text.isdecimal() and text.isascii():  # a fast path for tables of counts
        return True
    return _EITHER.match(text) is not None


def holds_numbers(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def to_numbers(
    column: pa.ChunkedArray, rows: Integers, decimal: str | None, where: str
) -> tuple[Floats, Integers]:
    """A column as floats, NaN where missing, and the positions of any text that is no number.

    `decimal` settles values such as 1,234.
    """
    misfits: Integers = np.arange(0)
    if not holds_numbers(column.type):
        column, misfits = _parse(column.cast(pa.string()), rows, decimal, where)
    if not column.null_count and column.type in (pa.float64(), pa.float32()):
        # Arrow's own conversion imports pandas, which takes as long as reading a large file.
        return np.concatenate(list(map(np.from_dlpack, column.chunks)), dtype=float), misfits
    column = column.cast(pa.float64(), safe=False)
    if column.null_count:
        return np.array(column), misfits
    return to_numbers(column, rows, decimal, where)[0], misfits


def _parse(
    text: pa.ChunkedArray, rows: Integers, decimal: str | None, where: str
) -> tuple[pa.ChunkedArray, Integers]:
    import pyarrow.compute as pc

    text = pc.utf8_trim_whitespace(text)
    text = pc.if_else(pc.is_in(text, pa.array(NOT_A_NUMBER)), None, text)
    misfits = {
        mark: pc.invert(pc.match_substring_regex(text, pattern.pattern)).fill_null(False)
        for mark, pattern in NUMBER.items()
    }
    counts = {mark: pc.sum(misfit, min_count=0).as_py() for mark, misfit in misfits.items()}
    mark = min(counts, key=lambda mark: (counts[mark], mark != decimal))
    text = pc.if_else(misfits[mark], None, text)
    if decimal is None and misfits["."].equals(misfits[","]):
        first = pc.index(pc.match_substring_regex(text, "[.,]"), True).as_py()
        if first >= 0:
            raise DataError(
                f"{where} holds {text[first].as_py()[:40]!r} in row {rows[first]}, and nothing in "
                "the file shows whether that is a decimal mark or a thousands separator. Name the "
                f"decimal mark: {option('--decimal .')} or {option('--decimal ,')}"
            )
    text = pc.replace_substring_regex(text, _THOUSANDS[mark], "")
    text = pc.replace_substring(pc.replace_substring(text, mark, "."), "−", "-")
    return text, np.flatnonzero(misfits[mark])


@dataclass(frozen=True)
class Labels:
    """A column of categories. Row i has `values[codes[i]]`, and None stands for missing."""

    codes: Integers
    values: list[Label | None]

    def present(self) -> Mask:
        return np.array([value is not None for value in self.values])[self.codes]


def to_arrow(values: NDArray[np.number]) -> pa.Array:
    """A contiguous array as Arrow's, without the import of pandas that `pa.array` costs."""
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def to_texts(values: pa.Array) -> list[str]:
    """Return the values as text, with "" for null."""
    return ["" if value is None else str(value) for value in values.to_pylist()]


def distinct_texts(column: pa.ChunkedArray) -> tuple[pa.Array, Integers]:
    """A column's distinct texts, missing among them, and each row's position in those."""
    encoded = column.cast(pa.string()).combine_chunks().dictionary_encode(null_encoding="encode")
    return encoded.dictionary, np.from_dlpack(encoded.indices).view(np.int32)


def to_labels(column: pa.ChunkedArray, decimal: str | None) -> Labels:
    """A column as categories. They are numbers or booleans if all can be, and none then merge.

    The text NA is missing among numbers or booleans, and otherwise a label, as in North America.
    """
    distinct, indices = distinct_texts(column)
    texts = [tidy(text or "") for text in distinct.to_pylist()]
    typed = {text: typed_label(text, decimal) for text in texts if text not in MISSING}
    # 7 and 7.0 are one label, but lineages 1.1 and 1.10 are two.
    spellings = {_ZERO_FRACTION.sub("", text.casefold()) for text in typed}
    has_text = str in map(type, typed.values())
    if len(set(typed.values())) < len(spellings) or has_text:
        typed = {text: text for text in typed}
    if has_text or not typed:
        typed["NA"] = "NA"
    code_of: dict[Label | None, int] = {}
    codes = np.array(
        [code_of.setdefault(typed.get(text), len(code_of)) for text in texts], np.int32
    )
    return Labels(codes[indices], list(code_of))


def typed_label(text: str, decimal: str | None = ".") -> Label:
    """The boolean or finite number that a text spells, or else the text."""
    if text.casefold() in ("true", "false"):
        return text.casefold() == "true"
    plain = text.replace(decimal or ".", ".")
    if decimal and NUMBER[decimal].match(text) and not re.fullmatch(r"[-+]?[0-9]*\.[0-9]+", text):
        plain = re.sub(_THOUSANDS[decimal], "", text).replace(decimal, ".")
    if whole := _WHOLE.fullmatch(plain):
        return int(whole[1])
    # An exponent needs its sign, or the clone 2E10 would become a number.
    if re.fullmatch(r"[-+]?[0-9]*\.?[0-9]+([eE][-+][0-9]+)?", plain) and math.isfinite(
        float(plain)
    ):
        number = float(plain)
        if number.is_integer() and abs(number) < 2**53:  # 1.0E+01 is the label 10
            return int(number)
        return number
    return text


def natural_order(labels: Iterable[Label | None]) -> list[tuple[float, list[str | int]]]:
    """A sort key that puts 2.5 before 10, and well A2 before A10."""

    def words(label: Label | None) -> list[str | int]:
        parts = re.split(r"([0-9]{1,30})", str(label).casefold())
        return [int(part) if position % 2 else part for position, part in enumerate(parts)]

    return [(x, []) if isinstance(x, int | float) else (math.inf, words(x)) for x in labels]
