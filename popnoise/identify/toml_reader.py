"""Read a TOML file within limits on its size, its nesting and its integers."""

import sys
import tomllib
from pathlib import Path
from typing import Any

from popnoise.errors import ModelError

MAX_FILE_MEGABYTES, MAX_NESTING_DEPTH = 8, 20


def read_toml(path: Path) -> dict[str, Any]:
    max_bytes = MAX_FILE_MEGABYTES * 10**6
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > max_bytes:
        raise ModelError(f"{path} is over {MAX_FILE_MEGABYTES} MB, the limit for a model file.")
    try:
        table = tomllib.loads(content.decode("utf-8-sig"))
        _validate_value(table, 0)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ModelError(f"{path} is not valid TOML in UTF-8: {error}.") from error
    except RecursionError:
        raise ModelError(
            f"{path} nests arrays or tables over {MAX_NESTING_DEPTH} deep, which is the limit."
        ) from None
    except ValueError, OverflowError:  # int() raises the first beyond its limit on digits
        raise ModelError(
            f"{path} has an integer that is too large. The limit is {sys.float_info.max:.1e}."
        ) from None
    return table


def _validate_value(value: Any, depth: int) -> None:
    if depth > MAX_NESTING_DEPTH:
        raise RecursionError
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise OverflowError
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            _validate_value(item, depth + 1)
