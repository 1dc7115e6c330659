"""Read and write netCDF files, without letting HDF5 meet a full disk or a damaged file.

It crashes on the one, and can loop for ever on the other.
"""

import io
import subprocess
import sys
import zlib
from pathlib import Path

import xarray as xr

from popnoise.errors import DataError
from popnoise.staging import staged_file

SIGNATURE, SEAL = b"\x89HDF\r\n\x1a\n", b"\npopnoise crc32 "
SECONDS, BYTES_A_SECOND = 5, 10**7
FOREIGN = 3
_TRIAL = f"""
import faulthandler, sys, h5py
faulthandler.dump_traceback_later(float(sys.argv[2]), exit=True)
with h5py.File(sys.argv[1]) as file:
    if "format_version" not in dict(file.attrs):
        sys.exit({FOREIGN})
    file.visititems(lambda _, x: (dict(x.attrs), isinstance(x, h5py.Dataset) and x[()], None)[2])
"""


def write_tree(tree: xr.DataTree, path: Path, overwrite: bool) -> None:
    # Copied, since Python can crash in collecting a view of a BytesIO that a traceback holds.
    data = bytes(tree.to_netcdf(engine="h5netcdf"))
    with staged_file(path, overwrite) as staged, staged.open("wb") as file:
        file.writelines([data, _seal(data)])


def _seal(data: bytes) -> bytes:
    """A checksum for the end of the file, where HDF5 does not look."""
    return b"%s%08x" % (SEAL, zlib.crc32(data))


def read_tree(path: Path) -> xr.DataTree:
    damaged = DataError(f"Cannot read {path}: it is damaged or cut short. Copy it again.")
    try:
        with path.open("rb") as file:
            if file.read(len(SIGNATURE)) != SIGNATURE:
                raise DataError(f"Cannot read {path}: it is not netCDF-4, as posteriors are.")
            size = file.seek(0, io.SEEK_END)
            file.seek(max(size - len(SEAL) - 8, 0))
            if (end := file.read()).startswith(SEAL):
                file.seek(0)
                sound = _seal(file.read(size - len(end))) == end
            else:
                sound = _survives_trial(path, SECONDS + size / BYTES_A_SECOND)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    if not sound:
        raise damaged
    try:
        return xr.load_datatree(path, engine="h5netcdf")
    except Exception as error:  # damage fails in many ways
        raise damaged from error


def _survives_trial(path: Path, seconds: float) -> bool:
    """Read a file that has no checksum in another process, which can be stopped."""
    command = [sys.executable, "-P", "-c", _TRIAL, str(path), str(seconds)]
    if (status := subprocess.run(command, capture_output=True).returncode) == FOREIGN:
        raise DataError(f"{path} is not a popnoise posterior: another program wrote it.")
    return status == 0
