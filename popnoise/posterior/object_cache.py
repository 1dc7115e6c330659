"""A disk cache of compiled C callbacks, with a checksum on each file.

Numba's own cache executes a corrupt file. It also gives results that depend on whether the code was
loaded or just compiled, which NUTS amplifies.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.codegen import JITCPUCodegen
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from popnoise.errors import OutputError
from popnoise.staging import staged_file

CACHE_DIRECTORY = platformdirs.user_cache_path("popnoise")
CHECKSUM_SIZE = hashlib.sha256().digest_size


@dataclass(frozen=True)
class Callback:
    """A C function in memory."""

    address: int
    library: Any
    """Owns the memory at `address`."""


def load_callback(function: Callable[..., int], signature: Any, source_key: str) -> Callback:
    """Return `function` as machine code, and compile it if the cache has no intact copy.

    `source_key` must change whenever the source of `function` or of anything it calls does.
    """
    target = cpu_target.target_context.codegen().magic_tuple()
    identity = repr((function.__name__, source_key, target, sys.implementation.cache_tag))
    key = hashlib.sha256(identity.encode()).hexdigest()
    path = CACHE_DIRECTORY / f"{key}.bin"
    payload = _read_payload(path)
    if payload is None:
        compiled: Any = numba.cfunc(signature, error_model="numpy")(function)
        object_code = compiled._library.serialize_using_object_code()
        payload = pickle.dumps((compiled.native_name, object_code))
        _write_payload(path, payload)
    return _link_payload(payload)


def _link_payload(payload: bytes) -> Callback:
    """Load object code into a new execution engine.

    In the engine that compiled it, its weak symbols resolve to separately optimised copies of the
    same functions, which round differently. A new engine has only the copies in `payload`.
    """
    symbol, object_code = pickle.loads(payload)
    with global_compiler_lock:
        rtsys.initialize(cpu_target.target_context)  # registers the symbols of Numba's runtime
        library = JITCPUCodegen("popnoise").unserialize_library(object_code)
        return Callback(library.get_pointer_to_function(symbol), library)


def _compute_checksum(path: Path, payload: bytes) -> bytes:
    """The file name is included, so that another entry's contents do not pass."""
    return hashlib.sha256(path.name.encode() + payload).digest()


def _read_payload(path: Path) -> bytes | None:
    """Return None if the file is missing, unreadable or corrupt."""
    try:
        contents = path.read_bytes()
    except OSError:
        return None
    checksum, payload = contents[:CHECKSUM_SIZE], contents[CHECKSUM_SIZE:]
    if checksum != _compute_checksum(path, payload):
        return None
    return payload


def _write_payload(path: Path, payload: bytes) -> None:
    # A read-only or full disk only costs the next run a compilation.
    with suppress(OSError, OutputError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with staged_file(path, overwrite=True) as staged_path:
            staged_path.write_bytes(_compute_checksum(path, payload) + payload)
