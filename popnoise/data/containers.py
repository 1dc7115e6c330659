"""A file's bytes, whether it is plain, compressed, in a zip archive or on standard input."""

import bz2
import gzip
import io
import lzma
import mmap
import os
import re
import sys
import zipfile
from pathlib import Path, PurePath
from typing import IO, cast

import pyarrow as pa

from popnoise.errors import DataError

type File = Path | zipfile.Path

STANDARD_INPUT = Path("-")
MAX_UNPACKED_BYTES = 4 * 2**30
MEMORY_PER_UNPACKED_BYTE = 4
"""Bytes of address space that it takes to unpack, parse and analyse one byte."""
PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")
_UNPACKERS = {rb"\x1f\x8b": gzip.open, rb"BZh[1-9]1AY": bz2.open, rb"\xfd7zXZ": lzma.open}
_ZIP = b"PK\x03\x04"


class _MappedFile(mmap.mmap):
    path: Path


def to_arrow_buffer(data: bytes) -> pa.Buffer:
    """Return `data` in memory that Arrow owns, for use by Arrow's threaded readers.

    After a read error, a worker thread may be the last to release its buffer. Releasing a Python
    object needs the GIL, and a thread that asks for it during shutdown hangs the process.
    """
    if isinstance(data, _MappedFile):
        with pa.memory_map(os.fsencode(data.path)) as file:
            return file.read_buffer()
    buffer = pa.allocate_buffer(len(data), pa.system_memory_pool())
    pa.FixedSizeBufferWriter(buffer).write(data)
    return buffer


def contents(file: File, source: str) -> tuple[bytes, str]:
    """The unpacked bytes, and the extension that goes with them. A plain file is only mapped."""
    name = PurePath(file.name.lower())
    if isinstance(file, zipfile.Path):
        data = _unpacked(file.open("rb"), source)
    elif file == STANDARD_INPUT:
        data = sys.stdin.buffer.read()
    elif not file.stat().st_size:  # such as a pipe
        data = file.read_bytes()
    else:
        with file.open("rb") as stream:
            mapped = _MappedFile(stream.fileno(), 0, access=mmap.ACCESS_READ)
        mapped.path = file
        data = cast(bytes, mapped)
    if data[:8].startswith(_ZIP) and (files := _members(io.BytesIO(data))):
        if len(files) > 1:
            raise DataError(
                f"{source} holds {len(files):,} files, but one is needed here. Unpack it."
            )
        if isinstance(file, zipfile.Path):
            raise DataError(f"{source} is an archive within an archive. Unpack it.")
        return contents(files[0], source)
    for signature, unpacker in _UNPACKERS.items():
        if re.match(signature, data):
            data = _unpacked(unpacker(io.BytesIO(data)), source)  # type: ignore[operator]
    return data, (name.with_suffix("") if name.suffix in PACKED_SUFFIXES else name).suffix


def archived(path: Path) -> list[zipfile.Path]:
    """The files of a zip archive; none if `path` is anything else."""
    if path.suffix.lower() != ".zip" or not zipfile.is_zipfile(path):
        return []
    return _members(path)


def _members(file: Path | IO[bytes]) -> list[zipfile.Path]:
    archive = zipfile.ZipFile(file)
    names = archive.namelist()
    if {"[Content_Types].xml", "mimetype"} & set(names):  # a workbook
        return []
    root = zipfile.Path(archive)
    return [root / name for name in names if not name.endswith("/") and not is_litter(name)]


def is_litter(name: str) -> bool:
    """Whether an operating system or an open workbook left this file, with no cells in it."""
    base = PurePath(name).name
    return base.startswith(("._", "~$", ".~lock", ".DS_Store", ".popnoise-", "Thumbs.db"))


def get_unpacked_limit() -> int:
    """Return the most bytes that a file may unpack to, given any limit on address space."""
    if sys.platform == "win32":
        return MAX_UNPACKED_BYTES
    import resource

    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space == resource.RLIM_INFINITY:
        return MAX_UNPACKED_BYTES
    return min(MAX_UNPACKED_BYTES, address_space // MEMORY_PER_UNPACKED_BYTE)


def require_unpacked_size(size: int, limit: int, source: str, remedy: str) -> None:
    if size <= limit:
        return
    cause = "the limit"
    if get_unpacked_limit() < MAX_UNPACKED_BYTES:
        cause = "the most that this process's memory limit allows"
    raise DataError(f"{source} unpacks to over {limit / 2**30:.2g} GB, {cause}. {remedy}")


def _unpacked(stream: IO[bytes], source: str) -> bytes:
    limit = get_unpacked_limit()
    whole = io.BytesIO()
    with stream:
        while chunk := stream.read(2**24):
            require_unpacked_size(
                whole.tell() + len(chunk), limit, source, "Unpack it first, or split it."
            )
            whole.write(chunk)
    return whole.getvalue()
