"""A folder tree with the latest good capture of each URL.

Workers write bodies to a staging folder under names of our own. Only this process turns URLs
into paths, in the order of the URLs, so the tree does not depend on who finished first.
"""

import json
import os
import pickle
import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from swarm.archive.collection import CaptureListing, Collection, NotArchived
from swarm.archive.document import Document, TooLarge
from swarm.archive.export.url_paths import UrlPaths
from swarm.archive.storage import cache
from swarm.archive.warc import dates
from swarm.archive.warc.record import ArchiveFault
from swarm.errors import SwarmError

MANIFEST = "urls.jsonl"


class _Staged(NamedTuple):
    """A capture whose body waits in the staging folder, in the file called `name`."""

    url: str
    timestamp: str
    media_type: str
    name: str


def write(archive: Collection, out: Path) -> int:
    # The folder's name is part of the job's identity, so a job resumes only while the folder lasts.
    staging = next(out.parent.glob("staging-*"), None)
    staging = staging or Path(tempfile.mkdtemp(prefix="staging-", dir=out.parent))
    with closing(sqlite3.connect("")) as database:  # On disk once it outgrows its cache.
        database.execute("CREATE TABLE found (url TEXT, timestamp TEXT, capture BLOB)")
        database.executemany(
            "INSERT INTO found VALUES (?, ?, ?)",
            (
                (found.url, found.timestamp, pickle.dumps(found))
                for found in archive.map(partial(_stage_or_list, staging))
            ),
        )
        count = 0
        last_written = None
        paths = UrlPaths(database)
        paths.reserve(MANIFEST)
        out.mkdir()
        query = "SELECT url, capture FROM found ORDER BY url, timestamp DESC, rowid DESC"
        with (out / MANIFEST).open("w") as manifest:
            for url, capture in database.execute(query):
                if url != last_written and (
                    staged := _resolved(archive, staging, pickle.loads(capture))
                ):
                    path = paths.path_for(url, staged.media_type)
                    _place(staging, staged, out / path)
                    line = {"url": url, "date": dates.iso(staged.timestamp), "path": path}
                    print(json.dumps(line), file=manifest)
                    count += 1
                    last_written = url
    return count


def _stage_or_list(staging: Path, document: Document) -> _Staged | CaptureListing | None:
    """Stages a capture's body. A revisit is only listed, as workers have no index to resolve it."""
    if document.has_body:
        return _stage(staging, document)
    record = document.record
    return CaptureListing(
        url=document.url,
        timestamp=document.timestamp,
        status=None,
        media_type="",
        digest="",
        file=record.path,
        offset=record.offset,
        length=record.length,
        skip=record.skip,
    )


def _stage(staging: Path, document: Document) -> _Staged | None:
    if not document.succeeded or document.status == 206:  # A 206 has only a part of the file.
        return None
    if not staging.is_dir():
        raise SwarmError(f"A worker cannot reach {staging}: export to a folder that all share.")
    record = document.record
    name = cache.digest(str(record.path), record.offset, record.skip)
    # Two workers may be at one record, and one of them may be killed halfway.
    part = staging / f"{name}.{os.urandom(4).hex()}"
    with part.open("wb") as file:
        file.writelines(document.chunks())
    part.replace(staging / name)
    return _Staged(document.url, document.timestamp, document.media_type, name)


def _resolved(
    archive: Collection, staging: Path, found: _Staged | CaptureListing
) -> _Staged | None:
    if isinstance(found, _Staged):
        return found
    try:
        return _stage(staging, archive.read(found))
    except (NotArchived, TooLarge) as error:
        archive.runner.on_fault(ArchiveFault(found.file, found.offset, str(error)))
        return None


def _place(staging: Path, staged: _Staged, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    (staging / staged.name).rename(path)
    if when := dates.moment(staged.timestamp):
        os.utime(path, (when.timestamp(), when.timestamp()))
