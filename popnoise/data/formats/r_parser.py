"""R's serialization format as a tree of objects, none of which is converted until it is needed."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rdata.parser import CharFlags, RObject, RObjectType
from rdata.parser._ascii import ParserASCII
from rdata.parser._binary import ParserBinary
from rdata.parser._parser import BYTECODE_SPECIAL_SET, Parser, parse_r_object_info
from rdata.parser._xdr import ParserXDR

from popnoise.data.formats.decoding import as_utf8

MAX_RECURSION_DEPTH = 100_000
"""rdata recurses once for each object of a workspace and each argument of a call."""
_TYPE_MASK = 0xFF
_BYTECODE_TYPES = {kind.value for kind in BYTECODE_SPECIAL_SET}
_TYPES_WITH_SAME_LAYOUT = {
    247: RObjectType.NAMESPACE,  # PERSISTSXP
    248: RObjectType.NAMESPACE,  # PACKAGESXP
    250: RObjectType.GLOBALENV,  # BASENAMESPACE_SXP
    252: RObjectType.GLOBALENV,  # UNBOUNDVALUE_SXP
}


class _CompleteParser(Parser):
    """Adds the object types that rdata lacks. The format has no lengths to skip an object by."""

    pending_flags: int | None = None

    def parse_int(self) -> int:
        flags, self.pending_flags = self.pending_flags, None
        if flags is None:
            return super().parse_int()
        return flags

    def parse_R_object(
        self,
        reference_list: list[RObject] | None = None,
        bytecode_rep_list: list[RObject | None] | None = None,
        info_int: int | None = None,
    ) -> RObject:
        if reference_list is None:
            reference_list = []
        if info_int == RObjectType.ATTRLIST.value:
            info_int = RObjectType.ATTRLANG.value
        if info_int in _BYTECODE_TYPES:
            return super().parse_R_object(reference_list, bytecode_rep_list, info_int)
        flags = self.parse_int()
        if flags in _TYPES_WITH_SAME_LAYOUT:
            flags = _TYPES_WITH_SAME_LAYOUT[flags].value
        if flags & _TYPE_MASK in (RObjectType.RAW.value, RObjectType.WEAKREF.value):
            return self._skip_object(flags, reference_list)
        self.pending_flags = flags
        # Byte code within an ordinary object has its own table of repeated constants.
        return super().parse_R_object(reference_list, None)

    def _skip_object(self, flags: int, references: list[RObject]) -> RObject:
        skipped = RObject(parse_r_object_info(flags), None, None)
        if skipped.info.type is RObjectType.WEAKREF:
            references.append(skipped)
        elif isinstance(self, ParserASCII):
            for _ in range(self.parse_int()):
                self._readline()
        else:
            self.parse_string(self.parse_int())
        if skipped.info.attributes:
            self.parse_R_object(references)
        return skipped


class _XdrParser(_CompleteParser, ParserXDR):
    pass


class _AsciiParser(_CompleteParser, ParserASCII):
    pass


class _BinaryParser(_CompleteParser, ParserBinary):
    pass


_PARSERS: dict[bytes, type[_XdrParser | _AsciiParser | _BinaryParser]] = {
    b"X": _XdrParser,
    b"A": _AsciiParser,
    b"B": _BinaryParser,
}


def parse_r_data(data: bytes) -> "RValue":
    """Return the root object of an uncompressed .rds or .RData file."""
    start = 0
    if data[:2] == b"RD":
        start = data.find(b"\n") + 1
    parser_class = _PARSERS[data[start : start + 1]]
    body = memoryview(data)[data.find(b"\n", start) + 1 :]
    parser = parser_class(body, expand_altrep=False, altrep_constructor_dict={})
    previous_depth = sys.getrecursionlimit()
    sys.setrecursionlimit(max(previous_depth, MAX_RECURSION_DEPTH))
    try:
        root = parser.parse_all().object
    except IndexError:
        raise ValueError("the data end within an object") from None
    finally:
        sys.setrecursionlimit(previous_depth)
    parser.check_complete()
    return RValue.from_object(root)


@dataclass(frozen=True, eq=False)
class RValue:
    """An R object with its references and ALTREP wrappers resolved."""

    node: RObject
    attribute_list: RObject | None

    @classmethod
    def from_object(cls, node: RObject) -> "RValue":
        node = node.referenced_object or node
        if node.info.type is not RObjectType.ALTREP:
            return cls(node, node.attributes)
        _, state, attributes = node.value
        if _get_altrep_class(node).startswith("wrap_"):
            node = cls.from_object(state.value[0]).node
        return cls(node, attributes)

    @property
    def type(self) -> RObjectType:
        """ALTREP stands for a representation that only its own R package can expand."""
        if self.node.info.type is not RObjectType.ALTREP:
            return self.node.info.type
        known_types = {
            "compact_intseq": RObjectType.INT,
            "compact_realseq": RObjectType.REAL,
            "deferred_string": RObjectType.STR,
        }
        return known_types.get(_get_altrep_class(self.node), RObjectType.ALTREP)

    @cached_property
    def attributes(self) -> dict[str, "RValue"]:
        """The attributes that are not NULL. Those of an S4 object are its slots."""
        pairs = _iterate_pairlist(self.attribute_list)
        return {name: value for name, value in pairs if value.type is not RObjectType.NILVALUE}

    def get_string_attribute(self, name: str) -> list[str]:
        if name not in self.attributes:
            return []
        return self.attributes[name].to_names()

    def to_array(self) -> NDArray[Any]:
        """Return a logical, integer or real vector. Its integer NA values are masked."""
        if self.node.info.type is not RObjectType.ALTREP:
            return self.node.value
        length, start, step = self.node.value[1].value
        values = start + step * np.arange(int(length))
        if self.type is RObjectType.INT:
            return values.astype(np.int32)
        return values

    def to_strings(self) -> list[str | None]:
        """Return a character vector, with None for NA."""
        if self.node.info.type is not RObjectType.ALTREP:
            return [_decode_string(item) for item in self.node.value]
        numbers = RValue.from_object(self.node.value[1].value[0]).to_array()
        numbers = np.ma.filled(numbers.astype(float), np.nan)
        return [None if np.isnan(number) else f"{number:.15g}" for number in numbers]

    def to_names(self) -> list[str]:
        """Return a character vector with "" for NA, or no names for any other object."""
        if self.type is not RObjectType.STR:
            return []
        return [text or "" for text in self.to_strings()]

    def get_children(self) -> list[tuple[str, "RValue"]]:
        """Return the named elements of a list, workspace, environment or S4 object."""
        match self.type:
            case RObjectType.VEC:
                names = self.get_string_attribute("names") or [""] * len(self.node.value)
                return list(zip(names, map(RValue.from_object, self.node.value), strict=True))
            case RObjectType.LIST:
                return list(_iterate_pairlist(self.node))
            case RObjectType.ENV:
                frames = [self.node.value.frame, *(self.node.value.hash_table.value or ())]
                return [pair for frame in frames for pair in _iterate_pairlist(frame)]
            case RObjectType.S4:
                return list(self.attributes.items())
        return []


def _iterate_pairlist(node: RObject | None) -> Iterator[tuple[str, RValue]]:
    while node is not None and node.info.type is RObjectType.LIST:
        head, tail = node.value
        yield _get_symbol_name(node.tag), RValue.from_object(head)
        node = tail


def _get_symbol_name(symbol: RObject | None) -> str:
    if symbol is None:
        return ""
    return _decode_string((symbol.referenced_object or symbol).value) or ""


def _get_altrep_class(node: RObject) -> str:
    return _get_symbol_name(node.value[0].value[0])


def _decode_string(node: RObject) -> str | None:
    if node.value is None:
        return None
    if node.value.isascii() or node.info.gp & CharFlags.LATIN1:
        return node.value.decode("latin-1")
    return as_utf8(node.value).decode()
