"""Writes a file or a folder so that it appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from swarm.archive.storage.cache import locked
from swarm.archive.storage.layout import is_archive_name
from swarm.errors import SwarmError, UsageError


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """Yields a file that replaces `path` once the block ends well. It never replaces an archive."""
    if path.is_dir() or (is_archive_name(path.name) and path.exists()):
        raise UsageError(f"{path} is a folder or an archive: name another file to write.")
    if path.exists() and not path.is_file():  # A device or a pipe must stay what it is.
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}.part")
    try:
        with part.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


@contextmanager
def work_folder(out: Path, is_folder: bool) -> Iterator[Path]:
    """Yields a work folder beside `out`. Its entry called "result" becomes `out` at the end.

    Everything else in the folder survives an interruption, so that the next try can use it.
    """
    if out.exists() and not (is_folder and out.is_dir() and not any(out.iterdir())):
        raise UsageError(f"{out} already exists: remove it, or name another place with --out.")
    out = out.resolve()
    folder = out.with_name(f".{out.name}.part")
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder, wait=False) as alone:
        if not alone:
            raise SwarmError(f"Another export is writing {out}: wait, or name another place.")
        result = folder / "result"
        _remove(result)
        try:
            yield folder
        except BaseException:
            _remove(result)
            if os.listdir(folder) == ["lock"]:  # noqa: PTH208
                _remove(folder)
            raise
        if out.is_dir():  # Keep the folder: it may be a mount point or a shell's working directory.
            for entry in result.iterdir():
                shutil.move(entry, out)
        else:
            result.rename(out)
        _remove(folder)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
