"""A folder tree with one version of each URL.

Workers write bodies to a staging folder under names of our own. Only this process turns URLs
into paths, in the order of the URLs, so the tree does not depend on who finished first.
"""

import json
import os
import pickle
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from swarm.archive.collection import Collection
from swarm.archive.document import Document
from swarm.archive.export.url_paths import UrlPaths
from swarm.archive.selection import NOW
from swarm.archive.storage import cache
from swarm.archive.warc import dates
from swarm.archive.warc.compression import GZIP_MAGIC
from swarm.errors import SwarmError

MANIFEST = "urls.jsonl"

_GZIP_TYPES = ("application/gzip", "application/x-gzip")
_GZIP_EXTENSIONS = (".gz", ".tgz", ".svgz")


class Staged(NamedTuple):
    """A capture whose body waits in the staging folder, or a redirect, which has no file."""

    url: str
    timestamp: str
    name: str  # Of its file in the staging folder.
    media_type: str
    truncated: str | None
    is_seed: bool
    location: str | None  # Where it redirects to, as the server wrote it.


def write(archive: Collection, out: Path) -> int:
    return sum(1 for _, path in write_tree(current(archive), out) if path)


def current(archive: Collection) -> Collection:
    """The archive as of the date that was selected, or else as of now."""
    return archive if archive.selection.until else archive.select(as_of=NOW)


def write_tree(
    archive: Collection, out: Path, for_browser: bool = False
) -> Iterator[tuple[Staged, str | None]]:
    """Writes the files and their manifest. Yields each with its path, and each redirect."""
    # The folder's name is part of the job's identity, so a job resumes only while the folder lasts.
    staging = next(out.parent.glob("staging-*"), None)
    staging = staging or Path(tempfile.mkdtemp(prefix="staging-", dir=out.parent))
    with closing(sqlite3.connect("")) as database:  # On disk once it outgrows its cache.
        found = _staged_in_order(archive, staging, database)
        paths = UrlPaths(database, for_browser)
        paths.reserve(MANIFEST)
        out.mkdir()
        with (out / MANIFEST).open("w") as manifest:
            for staged in found:
                if staged.location is not None:
                    yield staged, None
                    continue
                path = paths.path_for(staged.url, staged.media_type, bool(staged.truncated))
                _place(staging, staged, out / path)
                line = {"url": staged.url, "date": dates.iso(staged.timestamp), "path": path}
                if staged.truncated:
                    line["truncated"] = staged.truncated
                print(json.dumps(line), file=manifest)
                yield staged, path


def staged_name(url: str, timestamp: str, offset: int, skip: int) -> str:
    """A name for a capture that stays the same if its WARC file is sealed or uploaded."""
    return cache.digest(url, timestamp[:14], offset, skip)


def _staged_in_order(
    archive: Collection, staging: Path, database: sqlite3.Connection
) -> Iterator[Staged]:
    """Stages every body, and then gives one for each URL. The answer to a GET comes first."""
    database.execute("CREATE TABLE found (url TEXT, name TEXT, capture BLOB)")
    database.executemany(
        "INSERT INTO found VALUES (?, ?, ?)",
        (
            (each.url, each.name, pickle.dumps(each))
            for each in archive.map(partial(_stage, staging))
        ),
    )
    database.execute("CREATE TABLE posted (name TEXT)")
    database.executemany(
        "INSERT INTO posted VALUES (?)",
        (
            (staged_name(each.url, each.timestamp, each.offset, each.skip),)
            for each in archive.quiet_catalog().listings(archive.selection.url)
            if each.method != "GET"
        ),
    )
    rows = database.execute("SELECT url, capture FROM found ORDER BY url, name IN posted, -rowid")
    return (pickle.loads(next(same)[1]) for _, same in groupby(rows, itemgetter(0)))


def _stage(staging: Path, document: Document) -> Staged | None:
    location = document.headers.get("location") if 300 <= document.status < 400 else None
    if not document.succeeded and location is None:
        return None
    name = staged_name(
        document.url, document.timestamp, document.record.offset, document.record.skip
    )
    if location is None:
        if not staging.is_dir():
            raise SwarmError(f"A worker cannot reach {staging}: export to a folder that all share.")
        # Two workers may be at one record, and one of them may be killed halfway.
        part = staging / f"{name}.{os.urandom(4).hex()}"
        with part.open("wb") as file:
            file.writelines(_file_content(document))
        part.replace(staging / name)
    return Staged(
        url=document.url,
        timestamp=document.timestamp,
        name=name,
        media_type=document.media_type,
        truncated=document.truncated,
        is_seed=document.role == "seed",
        location=location,
    )


def _file_content(document: Document) -> Iterator[bytes]:
    """The decoded body, unless a server has called a gzip file's own format its content coding."""
    has_gzip_name = document.url.partition("?")[0].lower().endswith(_GZIP_EXTENSIONS)
    if has_gzip_name or document.media_type in _GZIP_TYPES:
        response = document.original.response
        is_gzip = b"".join(response.payload(1024)).startswith(GZIP_MAGIC)
        is_gzip_twice = b"".join(response.decoded(len(GZIP_MAGIC))) == GZIP_MAGIC
        if is_gzip and not is_gzip_twice and not document.is_html:
            return response.payload()
    return document.chunks()


def _place(staging: Path, staged: Staged, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    (staging / staged.name).rename(path)
    if when := dates.moment(staged.timestamp):
        os.utime(path, (when.timestamp(), when.timestamp()))
