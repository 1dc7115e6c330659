"""A run that is killed at any file system call leaves whole results, or marked ones."""

import itertools
import os
import subprocess
import sys

import pytest

from popnoise import OutputError
from popnoise.report.folder import staged

OLD_FILES = {"shared.csv": "old", "shared.json": "old", "old-only.png": "old"}
NEW_FILES = {"shared.csv": "new", "shared.json": "new", "new-only.png": "new"}
USER_FILES = {"notes.txt": "user", "input.csv": "user"}
MARKER = "INCOMPLETE-test.json"
MAX_STEPS = 80

# For each directory in turn, a child is killed one file system call later than the last.
KILL_SCRIPT = f"""
import os, signal, sys
from pathlib import Path
import filelock
from popnoise.report.folder import staged

def overwrite_until_killed(directory, remaining_steps):
    def kill_at_step(event, arguments):
        nonlocal remaining_steps
        if event in ("open", "os.rename", "os.remove", "os.mkdir", "os.rmdir"):
            remaining_steps -= 1
            if remaining_steps < 0:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(kill_at_step)
    with staged(directory, "test", True, [directory / "input.csv"]) as stage:
        for name, text in {NEW_FILES}.items():
            (stage / name).write_text(text)
    os._exit(0)

for step, directory in enumerate(sys.argv[1:]):
    if os.fork() == 0:
        overwrite_until_killed(Path(directory), step)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")


def write_results(directory, files, overwrite, inputs=()):
    with staged(directory, "test", overwrite, inputs) as stage:
        for name, text in files.items():
            (stage / name).write_text(text)


def read_visible_files(directory):
    return {path.name: path.read_text() for path in directory.glob("[!.]*")}


@pytest.fixture
def killed_directories(tmp_path):
    directories = [tmp_path / str(step) for step in range(MAX_STEPS)]
    for directory in directories:
        # The earlier run wrote input.csv, which the killed run reads and so must keep.
        write_results(directory, OLD_FILES | {"input.csv": "user"}, overwrite=False)
        (directory / "notes.txt").write_text("user")
    command = [sys.executable, "-c", KILL_SCRIPT, *directories]
    statuses = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert [status for status, _ in itertools.groupby(statuses)] == ["-9", "0"]
    return directories[: statuses.index("0") + 1]


def test_results_are_whole_or_marked_and_the_next_run_recovers(killed_directories):
    states = []
    for directory in killed_directories:
        files = read_visible_files(directory)
        assert USER_FILES.items() <= files.items()
        assert not {"old", "new"} <= set(files.values())
        is_marked = MARKER in files
        if is_marked:
            assert "incomplete" in files[MARKER]
            states.append("marked")
        else:
            assert files in (OLD_FILES | USER_FILES, NEW_FILES | USER_FILES)
            states.append(files["shared.csv"])

        next_files = {"shared.csv": "next"}
        write_results(directory, next_files, not is_marked, [directory / "input.csv"])
        assert read_visible_files(directory) == next_files | USER_FILES
        assert [path.name for path in directory.glob(".*")] == [".popnoise-test.json"]
    assert [state for state, _ in itertools.groupby(states)] == ["old", "marked", "new"]


def test_recovery_keeps_files_that_the_user_wrote_after_the_kill(killed_directories):
    marked_directories = [path for path in killed_directories if (path / MARKER).exists()]
    assert len(marked_directories) >= len(OLD_FILES) + len(NEW_FILES)
    later_files = {"old-only.png": "written later", "new-only.png": "written later"}
    for directory in marked_directories:
        for name, text in later_files.items():
            (directory / name).write_text(text)
        with pytest.raises(OutputError, match=r"new-only\.png, which no earlier run wrote"):
            write_results(directory, NEW_FILES, overwrite=True)
        write_results(directory, {"shared.csv": "next"}, overwrite=True)
        assert read_visible_files(directory) == {"shared.csv": "next"} | later_files | USER_FILES


def test_user_file_with_the_marker_name_is_kept(tmp_path):
    (tmp_path / MARKER).write_text("user")
    with pytest.raises(OutputError, match="no earlier run wrote"):
        write_results(tmp_path, NEW_FILES, overwrite=True)
    assert read_visible_files(tmp_path) == {MARKER: "user"}
