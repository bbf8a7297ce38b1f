"""One sorted index of all the files, for a replay tool."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache
from typing import BinaryIO

from swarm.archive.catalog import parse_line
from swarm.archive.collection import Collection
from swarm.archive.export.derived import write_all
from swarm.archive.selection import missing_original
from swarm.archive.storage.sources import Source
from swarm.archive.warc.record import ArchiveFault


def write(archive: Collection, out: BinaryIO) -> int:
    def unfit(source: Source) -> None:
        what = "it is gzipped as a whole, so pywb needs it converted with `warcio recompress`"
        archive.runner.on_fault(ArchiveFault(source.path, 0, what))

    archive.catalog()  # This reports the damage that indexing found.
    with closing(KeptRecords(archive)) as kept:
        return write_all(out, lines(archive, file_names(archive.sources), cache(unfit), kept))


def file_names(sources: list[Source]) -> list[str]:
    """The files' own names or, if two have the same, their paths from the folder that has all."""
    names = [source.path.name for source in sources]
    if len(set(names)) == len(names):
        return names
    paths = [str(source.path) for source in sources]
    common = os.path.commonprefix(paths).rfind("/") + 1  # noqa: RUF071  Some may be URLs.
    return [path[common:] for path in paths]


class KeptRecords:
    """The records that a player needs for the selected captures: they and their originals.

    Making it reports each revisit whose original is missing.
    """

    def __init__(self, archive: Collection) -> None:
        self.is_everything = archive.selection.is_everything
        self._table = sqlite3.connect("")  # On disk once it outgrows its cache.
        self._table.execute("CREATE TABLE kept (file, at, new_offset, PRIMARY KEY (file, at))")
        for capture, original in archive.chosen():
            if original is None:
                archive.runner.on_fault(missing_original(capture))
            if not self.is_everything:
                rows = [(ascii(each.file), each.offset) for each in (capture, original) if each]
                self._table.executemany("INSERT OR IGNORE INTO kept VALUES (?1, ?2, ?2)", rows)

    def close(self) -> None:
        self._table.close()

    def has_any_of(self, source: Source) -> bool:
        rows = self._table.execute("SELECT 1 FROM kept WHERE file = ?", [ascii(source.path)])
        return self.is_everything or rows.fetchone() is not None

    def move(self, source: Source, offset: int, new_offset: int) -> bool:
        """Notes where a record lies in a copy of its file. Returns False if it is not kept."""
        update = "UPDATE kept SET new_offset = ? WHERE file = ? AND at = ?"
        return self._table.execute(update, [new_offset, ascii(source.path), offset]).rowcount > 0

    def new_offset(self, source: Source, offset: int) -> int | None:
        """Where a record now lies, or None if it is not kept."""
        if self.is_everything:
            return offset
        query = "SELECT new_offset FROM kept WHERE file = ? AND at = ?"
        row = self._table.execute(query, [ascii(source.path), offset]).fetchone()
        return int(row[0]) if row else None


def lines(
    archive: Collection, names: list[str], unfit: Callable[[Source], None], kept: KeptRecords
) -> Iterator[bytes]:
    """Yields the index lines of the kept records, with each file called by its name in `names`.

    `unfit` is called for each record that shares a gzip member, to which no player can seek.
    """
    for line, number in archive.quiet_catalog().index.lines():
        source = archive.sources[number]
        entry = parse_line(line, source.path)
        offset = kept.new_offset(source, entry.offset)
        if offset is None:
            continue
        if entry.length is None:
            unfit(source)
        if (entry.filename, entry.offset) != (names[number], offset):
            key, timestamp, fields = line.decode().split(" ", 2)
            changed = json.loads(fields) | {"offset": str(offset), "filename": names[number]}
            line = f"{key} {timestamp} {json.dumps(changed)}".encode()
        yield line + b"\n"
