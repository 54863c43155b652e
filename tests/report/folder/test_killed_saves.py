"""Real processes that are killed, or that save at once."""

import os
import signal
import subprocess
import sys

import pytest

from modelspec import ModelspecError
from modelspec.report.folder.output import check_folder, recover, write_folder

FIRST = {"report.html": b"one", "tables/a.csv": b"a", "tables/old.csv": b"old"}
SECOND = {"report.html": b"two", "tables/a.csv": b"b", "plots/new.svg": b"new"}
SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGKILL") if hasattr(signal, name)]
IMPORTS = "import itertools, os, sys; from pathlib import Path; from modelspec.report.folder.output import *"


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def killed(call, folder, step, number=SIGNALS[-1], events=("os.rename",)):
    """Run `call` in a process that gets the signal at its `step`th event. False if it finished first."""
    program = f"""{IMPORTS}
steps, folder = itertools.count(), Path(sys.argv[1])
sys.addaudithook(lambda event, _: event in {events} and next(steps) == {step} and os.kill(os.getpid(), {int(number)}))
{call}"""
    ran = subprocess.run([sys.executable, "-c", program, folder], capture_output=True, text=True, check=False)
    assert not ran.stderr
    return ran.returncode != 0


@pytest.fixture
def whole(tmp_path):
    """The folder after the first save, and after the second."""
    states = []
    for files in (FIRST, SECOND):
        write_folder(tmp_path / "whole", files)
        states.append(contents(tmp_path / "whole"))
    return states


@pytest.mark.parametrize("number", SIGNALS)
def test_a_save_killed_at_any_rename_or_removal_is_undone_or_whole(tmp_path, whole, number):
    seen = []
    for step in range(30):
        write_folder(folder := tmp_path / str(step), FIRST)
        if not killed(f"write_folder(folder, {SECOND})", folder, step, number, ("os.rename", "os.remove")):
            break
        check_folder(folder, SECOND)
        seen.append(whole.index(contents(folder)))
    assert seen[:11] == [0] * 10 + [1]  # the journal, four files out, four in, and the commit
    assert seen == sorted(seen)


def test_a_killed_recovery_is_taken_up_again(tmp_path, whole):
    write_folder(folder := tmp_path / "out", FIRST)
    assert killed(f"write_folder(folder, {SECOND})", folder, 8)
    assert sum(killed("recover(folder)", folder, 1) for _ in range(7)) == 6  # one rename further each time
    assert contents(folder) == whole[0]


def test_a_killed_first_save_does_not_stop_the_next(tmp_path, whole):
    assert killed(f"write_folder(folder, {SECOND})", tmp_path / "out", 3)
    write_folder(tmp_path / "out", FIRST)
    assert contents(tmp_path / "out") == whole[0]


def test_recovery_keeps_what_was_edited_after_the_kill(tmp_path):
    write_folder(tmp_path, FIRST)
    assert killed(f"write_folder(folder, {SECOND})", tmp_path, 7)
    (tmp_path / "report.html").write_bytes(b"mine")
    with pytest.raises(ModelspecError, match="was changed"):
        write_folder(tmp_path, SECOND)
    assert (tmp_path / "report.html").read_bytes() == b"mine"


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_recovery_follows_no_link(tmp_path):
    write_folder(tmp_path / "other", FIRST)
    assert killed(f"write_folder(folder, {SECOND})", tmp_path / "out", 1)
    (tmp_path / "out/.modelspec-saving/old").symlink_to(tmp_path / "other")
    with pytest.raises(ModelspecError, match="holds a link"):
        recover(tmp_path / "out")
    assert (tmp_path / "other/report.html").exists()


def test_saves_at_once_do_not_mix(tmp_path):
    program = f"""{IMPORTS}
print(flush=True), input()
for _ in range(15):
    write_folder(Path(sys.argv[1]), {{f"tables/{{k}}.csv": sys.argv[2].encode() for k in [*range(20), sys.argv[2]]}})"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    runs = [subprocess.Popen([sys.executable, "-c", program, tmp_path, name], **pipes) for name in "abc"]
    for run in runs:
        run.stdout.readline()
    for run in runs:
        run.stdin.write(b"\n")
        run.stdin.flush()
    for run in runs:
        run.communicate()
    assert [run.returncode for run in runs] == [0, 0, 0]
    written = [path.read_bytes() for path in tmp_path.glob("tables/*")]
    assert written == written[:1] * 21


def test_files_are_staged_in_folders_that_inherit_their_permissions(tmp_path, monkeypatch):
    """On Windows, mkdir with mode 0o700 (as mkdtemp has it) gives an owner-only ACL, which a moved file keeps."""
    modes, mkdir = [], os.mkdir
    monkeypatch.setattr(os, "mkdir", lambda path, mode=0o777: (modes.append(mode), mkdir(path, mode)))
    write_folder(tmp_path / "out", FIRST)
    assert set(modes) == {0o777}
