"""The kernel as a C function of a model's data, for nutpie and for Python."""

import ctypes
import hashlib
import threading
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numba import carray, types
from nutpie.compile_pymc import CompiledPyMCModel

from popnoise.posterior.mixture.kernel.layout import KernelData
from popnoise.posterior.mixture.kernel.log_density import COMPILED_CONSTANTS, compute_log_density
from popnoise.posterior.object_cache import Callback, load_callback
from popnoise.posterior.whitening import Whitening
from popnoise.results import Floats

DOUBLES = types.CPointer(types.double)
POINTERS = types.CPointer(types.voidptr)
DENSITY_SIGNATURE = types.int64(types.uint64, DOUBLES, DOUBLES, DOUBLES, POINTERS)
EXPAND_SIGNATURE = types.int64(types.uint64, types.uint64, DOUBLES, DOUBLES, types.voidptr)
DENSITY_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
DIVERGED = 3  # a status from which nutpie recovers
FIELD_TYPES = (np.float64,) * 15 + (np.float32,) * 3 + (np.uint32,) * 3
FIELD_COUNT = len(FIELD_TYPES)
_LOAD_LOCK = threading.Lock()


def _evaluate(size: Any, point: Any, gradient: Any, log_density: Any, arrays: Any) -> int:
    """`arrays` points to each field of `KernelData`, a `Whitening`, and the fields' lengths."""
    lengths = carray(arrays[FIELD_COUNT + 2], FIELD_COUNT, np.int64)
    data = KernelData(
        carray(arrays[0], lengths[0], np.float64),
        carray(arrays[1], lengths[1], np.float64),
        carray(arrays[2], lengths[2], np.float64),
        carray(arrays[3], lengths[3], np.float64),
        carray(arrays[4], lengths[4], np.float64),
        carray(arrays[5], lengths[5], np.float64),
        carray(arrays[6], lengths[6], np.float64),
        carray(arrays[7], lengths[7], np.float64),
        carray(arrays[8], lengths[8], np.float64),
        carray(arrays[9], lengths[9], np.float64),
        carray(arrays[10], lengths[10], np.float64),
        carray(arrays[11], lengths[11], np.float64),
        carray(arrays[12], lengths[12], np.float64),
        carray(arrays[13], lengths[13], np.float64),
        carray(arrays[14], lengths[14], np.float64),
        carray(arrays[15], lengths[15], np.float32),
        carray(arrays[16], lengths[16], np.float32),
        carray(arrays[17], lengths[17], np.float32),
        carray(arrays[18], lengths[18], np.uint32),
        carray(arrays[19], lengths[19], np.uint32),
        carray(arrays[20], lengths[20], np.uint32),
    )
    count: Any = np.int64(size)
    vector = carray(arrays[FIELD_COUNT], count, np.float64).copy()
    axes = carray(arrays[FIELD_COUNT + 1], (count, count), np.float64)
    for axis in range(count):
        for index in range(count):
            vector[index] += axes[axis, index] * point[axis]
    vector_gradient = np.empty(count)
    checksum = compute_log_density(vector, data, vector_gradient)
    log_density[0] = checksum
    for axis in range(count):
        total = 0.0
        for index in range(count):
            total += axes[axis, index] * vector_gradient[index]
        gradient[axis] = total
        checksum += total
    if np.isfinite(checksum):
        return 0
    return DIVERGED


def _copy_point(size: Any, stored_size: Any, point: Any, stored: Any, arrays: Any) -> int:
    for index in range(size):
        stored[index] = point[index]
    return 0


def load_callbacks() -> tuple[Callback, Callback]:
    """Return the density and the function that stores a draw, compiled or from the disk cache."""
    # Two threads would otherwise each load a copy, and one copy would be freed while in use.
    with _LOAD_LOCK:
        return _load_callbacks_once()


@cache
def _load_callbacks_once() -> tuple[Callback, Callback]:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    key = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    key.update(repr((COMPILED_CONSTANTS, version("llvmlite"), version("numba"))).encode())
    density = load_callback(_evaluate, DENSITY_SIGNATURE, key.hexdigest())
    return density, load_callback(_copy_point, EXPAND_SIGNATURE, key.hexdigest())


class CompiledDensity:
    """The kernel, bound to one model's data."""

    def __init__(self, data: KernelData, size: int) -> None:
        fields = zip(data, FIELD_TYPES, strict=True)
        self._fields = [np.ascontiguousarray(field, dtype).ravel() for field, dtype in fields]
        self._size = size
        self._arrays, self._addresses = self._bind(Whitening(np.zeros(size), np.eye(size)))
        self._function = DENSITY_PROTOTYPE(load_callbacks()[0].address)

    def _bind(self, whitening: Whitening) -> tuple[list[np.ndarray], np.ndarray]:
        """Return the arrays, which must outlive any use of their addresses, and the addresses."""
        lengths = np.array([len(field) for field in self._fields], np.int64)
        arrays = [*self._fields, whitening.centre.copy(), whitening.axes.copy("C"), lengths]
        return arrays, np.array([array.ctypes.data for array in arrays], np.uintp)

    def evaluate(self, point: Floats) -> tuple[float, Floats]:
        """Return the log density, up to a constant, and its gradient."""
        point = np.ascontiguousarray(point, float)
        output = np.empty(self._size + 1)
        address = output.ctypes.data
        gradient_address = address + output.itemsize
        self._function(
            self._size, point.ctypes.data, gradient_address, address, self._addresses.ctypes.data
        )
        return float(output[0]), output[1:]

    def create_sampler_model(self, whitening: Whitening) -> CompiledPyMCModel:
        arrays, addresses = self._bind(whitening)
        density, expand = load_callbacks()
        return CompiledPyMCModel(
            dims={},
            compiled_logp_func=density,
            compiled_expand_func=expand,
            initial_point_func=whitening.draw_initial_point,
            shared_data={"arrays": arrays},
            shared_var_keys={},
            user_data=addresses,
            n_expanded=self._size,
            shape_info=(["point"], None, [(self._size,)]),
            logp_func=None,
            expand_func=None,
            _n_dim=self._size,
            _shapes={},
            _coords={},
        )
