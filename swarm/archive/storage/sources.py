"""The files that a job reads, each as it was when the job began."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from swarm.archive.storage.cache import digest
from swarm.archive.storage.layout import OPEN, AnyPath, PathName, find_archives
from swarm.archive.storage.s3 import S3Path
from swarm.archive.storage.zipped import ZipMember
from swarm.errors import UsageError

Paths = PathName | Iterable[PathName]


class Source(NamedTuple):
    """An archive file, with the size and time that it had when it was listed."""

    path: AnyPath
    size: int
    modified_ns: int

    @property
    def version(self) -> str:
        """A digest that changes when the file does."""
        return digest(str(self.path), self.size, self.modified_ns)

    @property
    def growing(self) -> bool:
        return self.path.suffix == OPEN


def listed(paths: Paths) -> list[PathName]:
    return [paths] if isinstance(paths, str | os.PathLike | S3Path | ZipMember) else list(paths)


def find_sources(paths: Paths) -> list[Source]:
    names = listed(paths)
    sources = [_source(path.absolute()) for path in find_archives(names)]
    if not sources:
        where = ", ".join(repr(str(name)) for name in names) or "an empty list"
        raise UsageError(f"No WARC or ARC file is in {where}: name a crawl folder or a file.")
    return sources


def _source(path: AnyPath) -> Source:
    if path.suffix == OPEN and not path.exists():  # It has just been sealed.
        path = path.with_name(path.name.removesuffix(OPEN))
    if not path.is_file():
        raise UsageError(f"{path} is no regular file: save the archive to one first.")
    stat = path.stat()
    return Source(path, stat.st_size, stat.st_mtime_ns)
