"""Write a set of files into a folder, all or none, and never over a file that we did not write ourselves.

A manifest lists the hash of each file written. A file is ours only while it still has that hash.

A save holds a lock on the folder. It stages the new files, writes a journal of them, moves the old files aside and the
new ones in, and commits by removing the journal. Whoever holds the lock and finds a journal rolls that save back, so
an error, Ctrl-C and a killed process are all undone by the same steps.
"""

import contextlib
import hashlib
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from filelock import FileLock

from modelspec.errors import UsageError

MANIFEST = "modelspec-manifest.json"
_LOCK = ".modelspec-lock"
# Made by a plain mkdir. On Windows, a file made under mkdtemp stays readable by its owner alone wherever it is moved.
_STAGING = ".modelspec-saving"
_JOURNAL = f"{_STAGING}/journal.json"


def digest(content: bytes) -> str:
    """SHA-256, in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def listed(folder: Path, manifest: str = MANIFEST) -> dict[str, str]:
    """A manifest's hashes by relative path. One that points out of the folder is not believed."""
    if not os.path.lexists(folder / manifest):
        return {}
    try:
        entries = json.loads((folder / manifest).read_bytes())["sha256"].items()
        return {name: sha256 for name, sha256 in entries if _inside(folder, name)}
    except ValueError, LookupError, TypeError, AttributeError:
        raise UsageError(
            f"{folder / manifest} is damaged, so I cannot tell which files to replace. Use another folder."
        ) from None


def _manifest(files: Mapping[str, bytes]) -> bytes:
    return json.dumps({"sha256": {name: digest(content) for name, content in files.items()}}, indent=1).encode()


def _holds(path: Path, sha256: str | None) -> bool:
    return path.is_file() and digest(path.read_bytes()) == sha256


def _inside(folder: Path, name: str) -> bool:
    return (folder / name).resolve().is_relative_to(folder.resolve())


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.absolute().parents) if path.exists())


def _replaceable(folder: Path, names: Iterable[str], inputs: Iterable[Path]) -> list[str]:
    """Our own earlier files. Refuses if any of `names`, or of those files, is an input or somebody's work."""
    hashes, ours = listed(folder), []
    sources = [source for source in inputs if source.exists()]
    for name in dict.fromkeys([*names, *hashes]):
        path = folder / name
        if not _inside(folder, name):
            raise UsageError(f"{path} leads out of {folder} through a link. Nothing was written. Use another folder.")
        if not os.path.lexists(path):
            continue
        if path.exists() and any(path.samefile(source) for source in sources):
            raise UsageError(f"{path} is an input of this analysis. Nothing was written. Use another folder.")
        if not _holds(path, hashes.get(name)):
            why = "was changed after modelspec wrote it" if name in hashes else "was not written by modelspec"
            raise UsageError(f"{path} {why}. Nothing was written. Move that file, or use another folder.")
        ours.append(name)
    return ours


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.rmdir()


def _roll_back(folder: Path) -> None:
    """Undo a save that did not commit, and clear its staging. If this is cut short too, it can be run again."""
    staging = folder / _STAGING
    if not staging.exists():
        return
    if any(path.is_symlink() for path in itertools.chain([staging], staging.rglob("*"))):
        raise UsageError(f"{staging} holds a link, so modelspec did not write it. Remove it, or use another folder.")
    if journal := listed(folder, _JOURNAL):
        for name, sha256 in journal.items():
            if not (staging / "new" / name).exists() and _holds(folder / name, sha256):
                _move(folder / name, staging / "new" / name)
        for path in [path for path in (staging / "old").rglob("*") if path.is_file()]:
            name = path.relative_to(staging / "old").as_posix()
            if _inside(folder, name) and not os.path.lexists(folder / name):  # what is there now is somebody's work
                _move(path, folder / name)
        _remove_if_empty({(folder / name).parent for name in journal} - {folder})
        (folder / _JOURNAL).unlink()
    shutil.rmtree(staging)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Wait for any other save, and leave the folder whole both before and after the block."""
    with FileLock(folder / _LOCK):
        try:
            _roll_back(folder)
            yield
        finally:
            _roll_back(folder)
            with contextlib.suppress(OSError):  # Windows removes it on release
                (folder / _LOCK).unlink()


@contextlib.contextmanager
def _refusing(folder: Path) -> Iterator[None]:
    """Refuse what is no folder, and put the system's errors into words."""
    try:
        if not _nearest_existing(folder).is_dir():
            raise UsageError(f"Cannot write results into {folder}: it is a file, or inside one. Name a folder.")
        yield
    except OSError as error:
        raise UsageError(
            f"Cannot write results into {folder}: {error.strerror or error}. "
            "Close any of its files that are open, or use another folder."
        ) from None


def recover(folder: Path) -> None:
    """Wait for a save that is under way, or undo one that was killed. Otherwise it writes nothing."""
    if (folder / _JOURNAL).exists():
        with _refusing(folder), _locked(folder):
            pass


def check_folder(folder: Path, names: Iterable[str], inputs: Iterable[Path] = ()) -> None:
    """Refuse now, before a long analysis, what `write_folder` would refuse after it."""
    with _refusing(folder):
        tempfile.TemporaryFile(dir=_nearest_existing(folder)).close()
        if folder.exists():
            with _locked(folder):
                _replaceable(folder, names, inputs)


def write_folder(folder: Path, files: Mapping[str, bytes], inputs: Iterable[Path] = ()) -> None:
    """Replace our earlier files in `folder` by `files` (by relative path). On any failure the folder is as it was."""
    contents, staging = {**files, MANIFEST: _manifest(files)}, folder / _STAGING
    with _refusing(folder), contextlib.ExitStack() as cleanup:
        cleanup.callback(_remove_if_empty, [path for path in (folder, *folder.parents) if not path.exists()])
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder):
            earlier = _replaceable(folder, files, inputs) + ([MANIFEST] if (folder / MANIFEST).exists() else [])
            for name, content in contents.items():
                (staging / "new" / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / "new" / name).write_bytes(content)
            (staging / "draft").write_bytes(_manifest(contents))
            _move(staging / "draft", folder / _JOURNAL)  # a rename, so that no journal is ever half written
            for name in earlier:
                _move(folder / name, staging / "old" / name)
            for name in contents:
                _move(staging / "new" / name, folder / name)
            (folder / _JOURNAL).unlink()
