"""The manual's examples run, its printed results are real, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import popnoise
from popnoise.cli.app import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\S*)\n(.*?)^```", re.M | re.S)
DECIMAL = r"\d[\d,]*\.\d++(?:e-\d+)?(?!%)"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def run_commands(session):
    for command in re.findall(r"^\$ popnoise (.*)", session.replace("\\\n", ""), re.M):
        result = CliRunner().invoke(app, shlex.split(command, comments=True))
        assert result.exit_code == 0, (command, result.exception)
        yield result.stdout


def is_excerpt(shown, printed):
    """Spacing is ignored. Decimals need only be close: sampled digits differ between processors.

    Whole numbers and percentages, such as counts and levels, must be equal.
    """
    wanted, found = (
        [
            float(number.replace(",", "")) if number else character
            for number, character in re.findall(rf"({DECIMAL})|(\d+|[^\s─])", text)
        ]
        for text in (shown, printed)
    )
    close = [each if isinstance(each, str) else pytest.approx(each, rel=0.1) for each in wanted]
    starts = (start for start, token in enumerate(found) if token == wanted[0])
    return any(found[start : start + len(wanted)] == close for start in starts)


@each_page
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    """Blocks run in order. An `output` block is part of what the block before it printed."""
    for folder in ("models", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    namespace, printed = {}, ""
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(text, page.name, "exec"), namespace)
            printed = capsys.readouterr().out
        elif language == "console":
            printed = "".join(run_commands(text))
        elif language == "output":
            assert is_excerpt(text, printed), printed


def test_wrong_output_is_noticed():
    printed = "400 cells\nintrinsic  0.0554\ntotal  0.0895"
    assert is_excerpt("intrinsic 0.056", printed)
    assert not is_excerpt("intrinsic 0.0895", printed)
    assert not is_excerpt("extrinsic 0.0554", printed)
    assert not is_excerpt("390 cells", printed)
    assert not is_excerpt("90% interval", "95% interval")
    assert not is_excerpt("97.5% interval", "99.5% interval")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_resolve(page):
    for target in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(page)):
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), target


def test_every_public_name_loads_and_is_documented():
    reference = prose(ROOT / "docs" / "reference" / "api.md")
    for name in popnoise.__all__:
        assert getattr(popnoise, name).__doc__
        assert re.search(rf"`{name}\b", reference), name
