import json
from pathlib import Path

import pytest

from modelspec import ModelspecError
from modelspec.report.folder.output import MANIFEST, check_folder, write_folder

FIRST = {"report.html": b"one", "tables/a.csv": b"a", "tables/old.csv": b"old"}
SECOND = {"report.html": b"two", "tables/a.csv": b"b", "plots/new.svg": b"new"}


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def test_a_second_run_replaces_our_files_and_keeps_the_users(tmp_path):
    write_folder(tmp_path, FIRST)
    (tmp_path / "tables/notes.txt").write_bytes(b"mine")
    write_folder(tmp_path, SECOND)
    files = {name: content for name, content in contents(tmp_path).items() if content and name != MANIFEST}
    assert files == SECOND | {"tables/notes.txt": b"mine"}


@pytest.mark.parametrize("attempt", [write_folder, check_folder])
@pytest.mark.parametrize(
    ("name", "is_input", "message"),
    [
        ("plots/new.svg", False, "was not written by modelspec"),
        ("tables/a.csv", False, "was changed after modelspec wrote it"),
        ("tables/old.csv", False, "was changed after modelspec wrote it"),
        ("tables/old.csv", True, "is an input"),
        (MANIFEST, False, "is damaged"),
    ],
)
def test_nobodys_work_is_replaced(tmp_path, attempt, name, is_input, message):
    write_folder(tmp_path, FIRST)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    if not is_input:
        (tmp_path / name).write_bytes(b"mine")
    before = contents(tmp_path)
    with pytest.raises(ModelspecError, match=message):
        attempt(tmp_path, SECOND, [tmp_path / name] if is_input else [])
    assert contents(tmp_path) == before


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize(("fault", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError, ModelspecError)])
def test_a_fault_at_any_move_leaves_the_folder_as_it_was(tmp_path, monkeypatch, earlier, fault, raised):
    folder, replace = tmp_path / "deep" / "out", Path.replace
    if earlier:
        write_folder(folder, FIRST)
    before = contents(tmp_path)
    for step in range(9 if earlier else 5):
        calls = iter(range(100))

        def failing(source, target, step=step, calls=calls):
            if next(calls) == step:
                raise fault
            return replace(source, target)

        monkeypatch.setattr(Path, "replace", failing)
        with pytest.raises(raised):
            write_folder(folder, SECOND)
        assert contents(tmp_path) == before


def test_a_manifest_cannot_reach_outside_its_folder(tmp_path):
    write_folder(tmp_path / "other", FIRST)
    digest = json.loads((tmp_path / "other" / MANIFEST).read_text())["sha256"]["report.html"]
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / MANIFEST).write_text(json.dumps({"sha256": {"../other/report.html": digest}}))
    write_folder(tmp_path / "out", SECOND)
    assert (tmp_path / "other/report.html").read_bytes() == b"one"


def test_a_file_is_not_a_folder(tmp_path):
    (tmp_path / "data.csv").write_bytes(b"x")
    with pytest.raises(ModelspecError, match="Name a folder"):
        check_folder(tmp_path / "data.csv", SECOND)
