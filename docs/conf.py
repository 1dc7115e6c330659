"""Sphinx settings for `make docs`."""

import logging
import re
from importlib.metadata import version as version_of
from pathlib import Path

from docutils import nodes

import popnoise

# These libraries chatter as autodoc imports them.
for library in ("arviz", "pytensor"):
    logging.getLogger(library).propagate = False

project = html_title = "popnoise"
release = version_of("popnoise")

# The source folder is the whole repository, so a relative link means the same here as on a git
# host, and the notebooks are read where they lie.
root_doc = "docs/index"
include_patterns = ["docs/**.md", "notebooks/*.ipynb"]
exclude_patterns = [".*", "site"]

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.mathjax",
    "sphinx.ext.napoleon",
    "sphinx-mathjax-offline",  # ships MathJax with the site, which then needs no network
    "sphinx_copybutton",
]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"

default_role = "code"
add_module_names = False
autodoc_default_options = {
    "members": True,
    "undoc-members": True,
    "inherited-members": "BaseException",
}
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
python_use_unqualified_type_names = True
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = False
copybutton_prompt_text = r"\$ |>>> |\.\.\. "
copybutton_prompt_is_regexp = True
copybutton_line_continuation_character = "\\"


def link_public_names(app, docname, source):
    """On the API page, link each public name to its docstring. A git host has no such target."""
    if docname == "docs/reference/api":
        names = "|".join(popnoise.__all__)
        source[0] = re.sub(rf"(?<!\[)`({names})(\([^`]*)?`", r"[\g<0>](#popnoise.\1)", source[0])


def show_output_as_text(app, doctree):
    """`output` marks the blocks that tests/test_docs.py checks, and is no language of Pygments."""
    for block in doctree.findall(nodes.literal_block):
        if block.get("language") == "output":
            block["language"] = "text"


def write_front_door(app, error):
    if not error:
        redirect = '<!doctype html><meta http-equiv="refresh" content="0; url=docs/index.html">\n'
        Path(app.outdir, "index.html").write_text(redirect, encoding="utf-8")


def setup(app):
    app.connect("source-read", link_public_names)
    app.connect("doctree-read", show_output_as_text)
    app.connect("build-finished", write_front_door)
