"""A fit does not depend on the state of the compile cache, or on PyTensor's settings."""

import ctypes
import os
import subprocess
import sys
from unittest.mock import Mock

import numba
import numpy as np
import pymc as pm
import pytensor
import pytest

import popnoise
from popnoise.posterior import object_cache

FIT_SCRIPT = """
import sys
import popnoise
cells = popnoise.simulate(150, seed=3)
print(popnoise.fit(cells.first, cells.second, seed=1).draws("total").tobytes().hex())
assert not {"pymc", "pytensor"} & sys.modules.keys()
popnoise.prior_predictive(cells.first, cells.second)
from pytensor import config
assert config.DebugMode__check_c == bool(config.cxx)  # a default that is evaluated on first use
"""


def flip_middle_bit(contents):
    corrupted = bytearray(contents)
    corrupted[len(contents) // 2] ^= 1
    return bytes(corrupted)


CORRUPTIONS = {
    "empty": lambda contents: b"",
    "truncated": lambda contents: contents[: len(contents) // 2],
    "zeroed": lambda contents: bytes(len(contents)),
    "one bit flipped": flip_middle_bit,
}


def add_one(value):
    return value + 1


def call_cached_function(source_key="key"):
    callback = object_cache.load_callback(add_one, "int64(int64)", source_key)
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(callback.address)(41)


@pytest.fixture
def compiler_spy(monkeypatch, tmp_path):
    monkeypatch.setattr(object_cache, "CACHE_DIRECTORY", tmp_path / "cache")
    monkeypatch.setattr(numba, "cfunc", Mock(wraps=numba.cfunc))
    return numba.cfunc


@pytest.mark.parametrize("corrupt", CORRUPTIONS.values(), ids=CORRUPTIONS)
def test_corrupt_entry_is_recompiled_once(corrupt, compiler_spy):
    call_cached_function()
    (path,) = object_cache.CACHE_DIRECTORY.iterdir()
    path.write_bytes(corrupt(path.read_bytes()))
    assert [call_cached_function(), call_cached_function()] == [42, 42]
    assert compiler_spy.call_count == 2


def test_changed_source_key_is_recompiled(compiler_spy):
    assert [call_cached_function(key) for key in ("old", "old", "new")] == [42] * 3
    assert compiler_spy.call_count == 2


def test_unusable_cache_directory_is_ignored(compiler_spy):
    object_cache.CACHE_DIRECTORY.write_text("not a directory")
    assert call_cached_function() == 42


@pytest.mark.skipif(sys.platform != "linux", reason="sets the cache directory by XDG_CACHE_HOME")
def test_draws_are_identical_on_cold_and_warm_caches_and_under_float32(tmp_path):
    def run_fit(extra_flags=""):
        flags = f"base_compiledir={tmp_path / 'pytensor'}{extra_flags}"
        environment = os.environ | {"PYTENSOR_FLAGS": flags, "XDG_CACHE_HOME": str(tmp_path)}
        command = [sys.executable, "-c", FIT_SCRIPT]
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout.strip()

    cold_draws = run_fit(",floatX=float32")
    cached_files = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*") if path.is_file()}
    # Only files with a checksum are used, so no other file of PyTensor's can crash a fit.
    assert {path.parent for path in cached_files} == {tmp_path / "popnoise"}
    warm_draws = run_fit()
    assert {path: path.stat().st_mtime_ns for path in cached_files} == cached_files

    cells = popnoise.simulate(150, seed=3)
    expected = popnoise.fit(cells.first, cells.second, seed=1).draws("total")
    for draws in (cold_draws, warm_draws):
        np.testing.assert_array_equal(np.frombuffer(bytes.fromhex(draws)), expected)


@pytest.mark.parametrize("model_name", ["mixture", "normal"])
def test_priors_made_under_float32_give_a_float64_model(model_name):
    cells = popnoise.simulate(50, seed=1)
    with pytensor.config.change_flags(floatX="float32"):
        priors = {"variance_spread": pm.HalfNormal.dist(0.25)}
        model = popnoise.build_model(cells.first, cells.second, model=model_name, priors=priors)
        assert pytensor.config.floatX == "float32"
    assert {variable.dtype for variable in model.value_vars} == {"float64"}
    draws = pm.draw(model["variance_spread"], 2000, random_seed=1, mode="FAST_COMPILE")
    assert draws.mean() == pytest.approx(0.25 * np.sqrt(2 / np.pi), rel=0.1)


def test_concurrent_threads_share_one_copy_of_the_kernel():
    """A second copy would be freed while a thread runs it. Only a process's first load can race."""
    script = """
from concurrent.futures import ThreadPoolExecutor
from popnoise.posterior.mixture.kernel.compiled_density import load_callbacks
with ThreadPoolExecutor(4) as pool:
    futures = [pool.submit(load_callbacks) for _ in range(4)]
print(len({id(future.result()) for future in futures}))
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stdout.strip() == "1", process.stderr
