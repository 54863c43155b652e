"""Write a set of files into a folder, all or none, and never over a file that we did not write ourselves.

A manifest lists the hash of each file written. A file is ours only while it still has that hash.
"""

import contextlib
import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from modelspec.errors import UsageError

MANIFEST = "modelspec-manifest.json"


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _listed(folder: Path) -> dict[str, str]:
    """The manifest's entries. One that points out of the folder is not believed."""
    if not os.path.lexists(folder / MANIFEST):
        return {}
    try:
        entries = json.loads((folder / MANIFEST).read_bytes())["sha256"].items()
        return {name: digest for name, digest in entries if _inside(folder, name)}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UsageError(
            f"{folder / MANIFEST} is damaged, so I cannot tell which files to replace. Use another folder."
        ) from None


def _inside(folder: Path, name: str) -> bool:
    return (folder / name).resolve().is_relative_to(folder.resolve())


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.absolute().parents) if path.exists())


def _replaceable(folder: Path, names: Iterable[str], inputs: Iterable[Path]) -> list[str]:
    """Our own earlier files. Refuses if any of `names`, or of those files, is an input or somebody's work."""
    if not _nearest_existing(folder).is_dir():
        raise UsageError(f"Cannot write results into {folder}: it is a file, or inside one. Name a folder.")
    listed, ours = _listed(folder), []
    sources = [source for source in inputs if source.exists()]
    for name in dict.fromkeys([*names, *listed]):
        path = folder / name
        if not _inside(folder, name):
            raise UsageError(f"{path} leads out of {folder} through a link. Nothing was written. Use another folder.")
        if not os.path.lexists(path):
            continue
        if path.exists() and any(path.samefile(source) for source in sources):
            raise UsageError(f"{path} is an input of this analysis. Nothing was written. Use another folder.")
        if not (path.is_file() and listed.get(name) == _hash(path.read_bytes())):
            why = "was changed after modelspec wrote it" if name in listed else "was not written by modelspec"
            raise UsageError(f"{path} {why}. Nothing was written. Move that file, or use another folder.")
        ours.append(name)
    return ours


def _failure(folder: Path, error: OSError) -> UsageError:
    return UsageError(
        f"Cannot write results into {folder}: {error.strerror or error}. Nothing was changed. "
        "Close any of its files that are open, or use another folder."
    )


def check_folder(folder: Path, names: Iterable[str], inputs: Iterable[Path] = ()) -> None:
    """Refuse now, before a long analysis, what `write_folder` would refuse after it."""
    try:
        _replaceable(folder, names, inputs)
        tempfile.TemporaryFile(dir=_nearest_existing(folder)).close()
    except OSError as error:
        raise _failure(folder, error) from None


def _make_folders(path: Path, undo: contextlib.ExitStack) -> None:
    if not path.is_dir():
        _make_folders(path.parent, undo)
        path.mkdir()
        undo.callback(path.rmdir)


def _move(source: Path, target: Path, undo: contextlib.ExitStack) -> None:
    _make_folders(target.parent, undo)
    # Registered first, so that an interrupt just after the move cannot lose it.
    undo.callback(lambda: source.exists() or target.replace(source))
    source.replace(target)


def write_folder(folder: Path, files: Mapping[str, bytes], inputs: Iterable[Path] = ()) -> None:
    """Replace our earlier files in `folder` by `files` (by relative path). On any failure the folder is as it was."""
    manifest = json.dumps({"sha256": {name: _hash(content) for name, content in files.items()}}, indent=1)
    contents = {**files, MANIFEST: manifest.encode()}
    try:
        earlier = _replaceable(folder, files, inputs)
        earlier += [MANIFEST] if (folder / MANIFEST).exists() else []
        with contextlib.ExitStack() as created:
            _make_folders(folder, created)
            with (
                tempfile.TemporaryDirectory(prefix=".modelspec-", dir=folder) as scratch,
                contextlib.ExitStack() as undo,
            ):
                for position, content in enumerate(contents.values()):
                    Path(scratch, f"new-{position}").write_bytes(content)
                for position, name in enumerate(earlier):
                    _move(folder / name, Path(scratch, f"old-{position}"), undo)
                for position, name in enumerate(contents):
                    _move(Path(scratch, f"new-{position}"), folder / name, undo)
                undo.pop_all()
                created.pop_all()
    except OSError as error:
        raise _failure(folder, error) from None
