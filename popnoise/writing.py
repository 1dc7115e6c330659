"""Strict JSON, spreadsheet-safe CSV and safe file names."""

import json
import re
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from popnoise.errors import OutputError
from popnoise.results import FORMAT_VERSION, FilePath, plain
from popnoise.staging import staged_file

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_START = r"^(?=\s*[=@]|[\t\r]|\s*[+-](?![\d.]+(?:[eE][+-]?\d+)?$))"


def to_json(document: dict[str, Any]) -> str:
    """Strict JSON with the format version. NaN and infinities become null."""
    stamp = {"format_version": FORMAT_VERSION, "popnoise_version": version("popnoise")}
    return json.dumps(plain(stamp | document), indent=2, allow_nan=False, default=str)


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    """Write a table, with an apostrophe before any text that a spreadsheet would run."""
    table = table.rename(columns=lambda name: re.sub(_FORMULA_START, "'", str(name)))
    for name in table.select_dtypes(exclude=["number", "bool"]):
        labels = table[name].astype("category")
        safe = {text: re.sub(_FORMULA_START, "'", str(text)) for text in labels.cat.categories}
        table[name] = labels.map(safe)
    table.to_csv(path, index=False)


def save_result(result: Any, path: FilePath, overwrite: bool) -> None:
    path = Path(path).expanduser()
    endings = [".json", ".csv"] if hasattr(result, "to_frame") else [".json"]
    if (ending := path.suffix.lower()) not in endings:
        raise OutputError(f"The name {path.name!r} must end in {' or '.join(endings)}.")
    with staged_file(path, overwrite) as staged:
        if ending == ".json":
            staged.write_text(to_json(result.to_dict()) + "\n", encoding="utf-8")
        else:
            table = result.to_frame()
            unnamed = table.index.dtype.kind == "i" and not any(table.index.names)
            write_csv(table.reset_index(drop=unnamed), staged)


def file_stem(text: str) -> str:
    """A part of a file name that resembles `text` and cannot leave its folder."""
    return re.sub(r"\W+", "-", text).strip("-")[:50] or "unnamed"
