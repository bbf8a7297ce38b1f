"""What archive files are called, and where they are found."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, cast

from swarm.archive.storage.s3 import SCHEME, S3Path
from swarm.errors import UsageError

AnyPath = Path | S3Path
PathName = str | os.PathLike[str] | S3Path
Located = TypeVar("Located", bound=AnyPath)

OPEN = ".open"
RECEIPT = ".uploaded"
_ARCHIVE_SUFFIX = re.compile(r"\.w?arc(\.gz)?(\.open)?$", re.I)


class WarcPaths:
    """The paths that belong to one of an agent's WARC files."""

    def __init__(self, folder: Path, agent: str, serial: int) -> None:
        self.folder = folder
        stem = _stem(agent, serial)
        self.sealed = folder / f"{stem}.warc.gz"
        self.open = folder / f"{stem}.warc.gz{OPEN}"
        self.receipt = folder / f"{stem}.warc.gz{RECEIPT}"  # It holds the URL of the upload.
        self.index = folder / f"{stem}.cdxj"
        self.open_index = folder / f"{stem}.cdxj{OPEN}"
        self.lines = folder / f"{stem}.lines{OPEN}"  # Index lines in the order of writing.


def file_name(agent: str, serial: int) -> str:
    """The name of a WARC file once it is sealed."""
    return f"{_stem(agent, serial)}.warc.gz"


def _stem(agent: str, serial: int) -> str:
    if not re.fullmatch(r"\w[\w.-]*", agent, re.A):
        raise UsageError(f"{agent!r} cannot name a file: use letters, digits, '.', '-' and '_'.")
    return f"{agent}-{serial:05d}"


def serials(folder: Path, agent: str) -> list[int]:
    """The serials under which the agent has left anything in the folder."""
    ours = re.compile(
        re.escape(agent)
        + r"-([0-9]{5,})\.(?:(?:warc\.gz|cdxj)(?:\.open)?|lines\.open|warc\.gz\.uploaded)"
    )
    return sorted(
        {int(name[1]) for path in folder.iterdir() if (name := ours.fullmatch(path.name))}
    )


def locate(name: PathName) -> AnyPath:
    """Turns what a user gave, a file name or an `s3://` URL, into a path."""
    if isinstance(name, str) and name.startswith(SCHEME):
        return S3Path.parse(name)
    return name if isinstance(name, S3Path) else Path(name)


def uploaded_as(archive: AnyPath) -> S3Path | None:
    """Where the file was uploaded to, if there is a receipt beside it."""
    if isinstance(archive, Path):
        with suppress(FileNotFoundError), Path(f"{archive}{RECEIPT}").open("rb") as receipt:
            return S3Path.parse(receipt.readline(2048).decode(errors="replace").strip())
    return None


def is_archive_name(name: str) -> bool:
    # On other file systems, macOS leaves a "._" file of metadata beside each file.
    return bool(_ARCHIVE_SUFFIX.search(name)) and not name.startswith("._")


def index_path(archive: Located) -> Located:
    """Where the index of anyone's WARC or ARC file belongs."""
    return cast(Located, archive.with_name(_ARCHIVE_SUFFIX.sub("", archive.name) + ".cdxj"))


def find_archives(paths: Iterable[PathName]) -> list[AnyPath]:
    """Each file that is named, and each WARC or ARC file below a folder that is, once."""
    found: dict[AnyPath, AnyPath] = {}
    for path in map(locate, paths):
        if path.is_dir():
            files: list[AnyPath] = sorted(_archives_below(path, set()), key=str)
        elif path.exists():
            files = [path]
        else:
            raise UsageError(f"{str(path)!r} does not exist: name a crawl folder or a WARC file.")
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _archives_below(folder: AnyPath, seen: set[Path]) -> Iterator[AnyPath]:
    """Walks a folder. `Path.rglob` would silently skip linked and unreadable folders."""
    if isinstance(folder, S3Path):
        yield from (path for path in folder.rglob("*") if is_archive_name(path.name))
    elif folder.resolve() not in seen:
        seen.add(folder.resolve())
        for path in sorted(folder.iterdir()):
            # These are the file system's own folders, which only root may read.
            if path.name not in ("lost+found", ".Trashes", ".fseventsd") and path.is_dir():
                yield from _archives_below(path, seen)
            elif is_archive_name(path.name) and (path.is_file() or path.is_symlink()):
                yield path
            elif path.suffix == RECEIPT and is_archive_name(path.stem):
                file = path.with_suffix("")
                if not file.exists() and (uploaded := uploaded_as(file)):
                    yield uploaded  # It was deleted here once its upload was checked.
