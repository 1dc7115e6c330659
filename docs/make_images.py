"""Redraw docs/images: `make images`.

A page's figures are the PNG files that its own `python` blocks save, so each shows the code beside
it. A notebook's thumbnail is one of its stored figures.
"""

import base64
import contextlib
import io
import json
import re
import shutil
import tempfile
from pathlib import Path

import matplotlib as mpl
from PIL import Image

DOCS = Path(__file__).resolve().parent
THUMBNAIL = (480, 320)


def store(image: Image.Image, name: str) -> None:
    """A palette makes the file about a third of the size."""
    image.convert("RGB").quantize(255, Image.Quantize.MAXCOVERAGE).save(
        DOCS / "images" / name, optimize=True
    )


def draw_figures(page: Path) -> None:
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    code = "\n".join(blocks)
    if ".savefig(" not in code:
        return
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for inputs in ("models", "examples"):
            shutil.copytree(DOCS.parent / inputs, inputs)
        exec(compile(code, page.name, "exec"), {})
        for figure in Path().glob("*.png"):
            store(Image.open(figure), figure.name)


def draw_thumbnail(notebook: Path) -> None:
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    outputs = (output.get("data", {}) for cell in cells for output in cell.get("outputs", ()))
    first = next(output["image/png"] for output in outputs if "image/png" in output)
    image = Image.open(io.BytesIO(base64.b64decode("".join(first))))
    image.thumbnail(THUMBNAIL)
    store(image, f"{notebook.stem}.png")


if __name__ == "__main__":
    mpl.rcParams["savefig.dpi"] = 130
    for page in DOCS.rglob("*.md"):
        draw_figures(page)
    for notebook in (DOCS.parent / "notebooks").glob("*.ipynb"):
        draw_thumbnail(notebook)
