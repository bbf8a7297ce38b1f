"""What archive files are called, and where they are found."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar, cast

from swarm.archive.storage.s3 import SCHEME, S3Path
from swarm.archive.storage.zipped import ZipMember, members
from swarm.errors import UsageError

AnyPath = Path | S3Path | ZipMember
PathName = str | os.PathLike[str] | S3Path | ZipMember
Located = TypeVar("Located", bound=AnyPath)

OPEN = ".open"
RECEIPT = ".uploaded"
# What `--name` may be. It leaves room for the rest of a name in a file system's 255 bytes.
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
DEFAULT_NAME = "swarm"
# A label is the name and the date that a file's name begins with. Swarm 0.1.0 wrote none.
LABEL = re.compile(rf"(?:{NAME.pattern}-[0-9]{{14}}-)?")
_ARCHIVE_SUFFIX = re.compile(r"\.w?arc(\.gz|\.zst)?(\.open)?$", re.I)


class WarcPaths:
    """The paths that belong to one of an agent's WARC files, such as `news-DATE-AGENT-00007`.

    The agent and the serial number identify a file. Its label is only for people to read, so the
    state does not hold it, and `find_paths` reads it from the folder.
    """

    def __init__(self, folder: Path, agent: str, serial: int, label: str) -> None:
        if not re.fullmatch(r"\w[\w.-]*", agent, re.A):
            raise UsageError(
                f"{agent!r} cannot name a file: use letters, digits, '.', '-' and '_'."
            )
        self.folder = folder
        self.label = label
        stem = f"{label}{agent}-{serial:05d}"
        self.sealed = folder / f"{stem}.warc.gz"
        self.open = folder / f"{stem}.warc.gz{OPEN}"
        self.receipt = folder / f"{stem}.warc.gz{RECEIPT}"  # It holds the URL of the upload.
        self.index = folder / f"{stem}.cdxj"
        self.open_index = folder / f"{stem}.cdxj{OPEN}"
        self.lines = folder / f"{stem}.lines{OPEN}"  # Index lines in the order of writing.

    def has_records(self) -> bool:
        """Whether the WARC file is here, open or sealed, or has been uploaded."""
        return self.open.exists() or self.sealed.exists() or self.receipt.exists()


def new_label(name: str, when: float) -> str:
    """The label of a file that is begun at this Unix time."""
    return f"{name}-{time.strftime('%Y%m%d%H%M%S', time.gmtime(when))}-"


def agent_files(folder: Path, agent: str) -> dict[int, WarcPaths]:
    """The paths of each serial under which the agent has left anything in the folder, in order."""
    labels = sorted(_labels(folder, agent).items())
    return {serial: WarcPaths(folder, agent, serial, label) for serial, label in labels}


def find_paths(folder: Path, agent: str, serial: int) -> WarcPaths:
    """The paths of one file. If the folder has no trace of it, a `*` stands for its label."""
    known = _known_labels(folder, agent)
    paths = WarcPaths(folder, agent, serial, known.get(serial, "*"))
    if paths.has_records():
        return paths
    labels = _labels(folder, agent) if folder.is_dir() else {}
    known.update(labels)
    return WarcPaths(folder, agent, serial, labels.get(serial, "*"))


@lru_cache(maxsize=1024)
def _known_labels(folder: Path, agent: str) -> dict[int, str]:
    """What `find_paths` last saw in a folder, which saves it a listing for each capture read."""
    return {}


def _labels(folder: Path, agent: str) -> dict[int, str]:
    ours = re.compile(
        rf"({LABEL.pattern}){re.escape(agent)}-([0-9]{{5,}})"
        r"\.(?:(?:warc\.gz|cdxj)(?:\.open)?|lines\.open|warc\.gz\.uploaded)"
    )
    names = (ours.fullmatch(path.name) for path in folder.iterdir())
    return {int(name[2]): name[1] for name in names if name}


def locate(name: PathName) -> AnyPath:
    """Turns what a user gave, a file name or an `s3://` URL, into a path."""
    if isinstance(name, str) and name.startswith(SCHEME):
        return S3Path.parse(name)
    return name if isinstance(name, S3Path | ZipMember) else Path(name)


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
    """Each file that is named, and each WARC or ARC file below a folder that is, once.

    A WACZ file stands for the WARC files in it. Those in a folder are taken only if it has no other
    archive, since an export that lies beside its crawl would give every capture twice.
    """
    found: dict[AnyPath, AnyPath] = {}
    for path in map(locate, paths):
        if path.is_dir():
            below = sorted(_archives_below(path, set()), key=str)
            files = [file for file in below if not _is_package(file.name)] or below
        elif path.exists():
            files = [path]
        else:
            raise UsageError(f"{str(path)!r} does not exist: name a crawl folder or a WARC file.")
        for file in files:
            for archive in _unpacked(file):
                found.setdefault(archive.resolve(), archive)
    return list(found.values())


def _is_package(name: str) -> bool:
    return name.lower().endswith(".wacz") and not name.startswith("._")


def _is_readable(name: str) -> bool:
    return is_archive_name(name) or _is_package(name)


def _unpacked(file: AnyPath) -> Sequence[AnyPath]:
    if isinstance(file, ZipMember) or not _is_package(file.name):
        return [file]
    return members(file, is_archive_name)


def _archives_below(folder: AnyPath, seen: set[Path]) -> Iterator[AnyPath]:
    """Walks a folder. `Path.rglob` would silently skip linked and unreadable folders."""
    if not isinstance(folder, Path):
        yield from (path for path in folder.rglob("*") if _is_readable(path.name))
    elif folder.resolve() not in seen:
        seen.add(folder.resolve())
        for path in sorted(folder.iterdir()):
            # These are the file system's own folders, which only root may read.
            if path.name not in ("lost+found", ".Trashes", ".fseventsd") and path.is_dir():
                yield from _archives_below(path, seen)
            elif _is_readable(path.name) and (path.is_file() or path.is_symlink()):
                yield path
            elif path.suffix == RECEIPT and is_archive_name(path.stem):
                file = path.with_suffix("")
                if not file.exists() and (uploaded := uploaded_as(file)):
                    yield uploaded  # It was deleted here once its upload was checked.
