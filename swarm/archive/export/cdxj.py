"""One sorted index of all the files, for a replay tool."""

import json
import os
from collections.abc import Callable, Iterator
from functools import cache
from typing import BinaryIO

from swarm.archive.collection import Collection, parse_line
from swarm.archive.export.derived import write_all
from swarm.archive.storage.sources import Source
from swarm.archive.warc.record import ArchiveFault


def write(archive: Collection, out: BinaryIO) -> int:
    def unfit(source: Source) -> None:
        what = "it is gzipped as a whole, so pywb needs it converted with `warcio recompress`"
        archive.runner.on_fault(ArchiveFault(source.path, 0, what))

    return write_all(out, lines(archive, file_names(archive.sources), cache(unfit)))


def file_names(sources: list[Source]) -> list[str]:
    """The files' own names or, if two have the same, their paths from the folder that has all."""
    names = [source.path.name for source in sources]
    if len(set(names)) == len(names):
        return names
    paths = [str(source.path) for source in sources]
    common = os.path.commonprefix(paths).rfind("/") + 1  # noqa: RUF071  Some may be URLs.
    return [path[common:] for path in paths]


def lines(
    archive: Collection, names: list[str], unfit: Callable[[Source], None]
) -> Iterator[bytes]:
    """Yields the index lines of the archive, with each file called by its name in `names`.

    `unfit` is called for each record that shares a gzip member, to which no player can seek.
    """
    for line, number in archive.index.lines():
        entry = parse_line(line, archive.sources[number].path)
        if entry.length is None:
            unfit(archive.sources[number])
        if entry.filename != names[number]:
            key, timestamp, fields = line.decode().split(" ", 2)
            renamed = json.loads(fields) | {"filename": names[number]}
            line = f"{key} {timestamp} {json.dumps(renamed)}".encode()
        yield line + b"\n"
