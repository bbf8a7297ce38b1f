"""A folder that a browser opens from disk: the tree of `files`, with its links rewritten.

The tree is written first, with a table of where each URL went. A second job then rewrites each
page and style sheet in place, looking its links up in that table.
"""

import codecs
import html
import os
import posixpath
import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from urllib.parse import quote

import ada_url

from swarm.archive.catalog import normal
from swarm.archive.collection import Collection
from swarm.archive.document import Document
from swarm.archive.export import files
from swarm.archive.export.site import relinking
from swarm.archive.export.url_paths import FRONT_PAGE
from swarm.archive.warc.record import ArchiveFault
from swarm.web.extract.text import MAX_PARSED_BYTES
from swarm.web.urls import duplicate_key

# As many as a browser follows.
MAX_REDIRECTS = 20
# A front page with more is of no use to anyone. The manifest lists every URL.
MAX_FRONT_PAGE_LINKS = 1000

_COLUMNS = "url TEXT, key TEXT, name TEXT, path TEXT, location TEXT, is_page, is_seed"


def write(archive: Collection, out: Path) -> int:
    archive = files.current(archive)
    # The name is new each time, so the second job never resumes: its tree was written afresh.
    table_path = out.parent / f"paths-{os.urandom(8).hex()}"
    with closing(sqlite3.connect(table_path)) as table:
        table.execute(f"CREATE TABLE places ({_COLUMNS})")
        for staged, path in files.write_tree(archive, out, for_browser=True):
            url = normal(staged.url)
            location = _joined(url, staged.location) if staged.location else None
            is_page = staged.media_type == "text/html"
            row = url, duplicate_key(url), staged.name, path, location, is_page, staged.is_seed
            table.execute("INSERT INTO places VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        table.execute("CREATE INDEX by_key ON places (key)")
        table.execute("CREATE INDEX by_name ON places (name)")
        table.commit()
        _write_front_page(table, out)
        count: int = table.execute("SELECT count(path) FROM places").fetchone()[0]

    again = archive.select()
    # The first job has reported the damage in the files, and the revisits that lack a body.
    again.runner = replace(archive.runner, on_fault=lambda fault: None, resume=False)
    for fault in again.map(partial(_relink_file, table_path, out)):
        archive.runner.on_fault(fault)
    return count


def _relink_file(table_path: Path, out: Path, document: Document) -> ArchiveFault | None:
    if not (document.succeeded and (document.is_html or document.media_type == "text/css")):
        return None
    record = document.record
    table = _opened(table_path)
    name = files.staged_name(document.url, document.timestamp, record.offset, record.skip)
    row = table.execute("SELECT path FROM places WHERE name = ?", [name]).fetchone()
    if row is None:
        return None
    path = out / row[0]
    stat = path.stat()
    if stat.st_size > MAX_PARSED_BYTES:
        what = f"the links of {document.url!r} stay as they were, since it is too large to read"
        return ArchiveFault(record.path, record.offset, what)
    rewrite = relinking.html if document.is_html else relinking.css
    text = rewrite(document.text, document.url, partial(_local_link, table, row[0]))
    # A file has no Content-Type, and a byte order mark overrides the charset that a page declares.
    part = table_path.with_name(f"relinked-{os.urandom(8).hex()}")
    part.write_bytes(codecs.BOM_UTF8 + text.encode())
    os.utime(part, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    part.replace(path)
    return None


@lru_cache(maxsize=1)
def _opened(table_path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{table_path.as_uri()}?immutable=1", uri=True)


def _local_link(table: sqlite3.Connection, here: str, url: str) -> str | None:
    """The relative link from the file at `here` to the file of `url`, if it has one."""
    path = _path_of(table, url)
    return path and quote(posixpath.relpath(f"/{path}", posixpath.dirname(f"/{here}")))


def _path_of(table: sqlite3.Connection, url: str) -> str | None:
    """Follows archived redirects. A spelling that the crawl took for the same URL will do."""
    query = "SELECT path, location FROM places WHERE key = ? ORDER BY url != ?, path IS NULL"
    for _ in range(MAX_REDIRECTS + 1):
        url = normal(url)
        path, location = table.execute(query, [duplicate_key(url), url]).fetchone() or ("", "")
        if path or not location:
            return str(path) if path else None
        url = location
    return None


def _joined(base: str, reference: str) -> str | None:
    try:
        return ada_url.join_url(base, reference.encode("latin-1").decode(errors="replace"))
    except ValueError:
        return None


def _write_front_page(table: sqlite3.Connection, out: Path) -> None:
    """Links the seeds or, if none is known, the page with the shortest URL on each host."""
    seeds = "SELECT url FROM places WHERE is_seed"
    shortest = """SELECT url, min(length(url)) FROM places WHERE is_page AND path IS NOT NULL
        GROUP BY substr(path, 1, instr(path, '/'))"""
    links: dict[str, str] = {}
    for query in (seeds, shortest):
        for url, *_ in table.execute(f"{query} LIMIT {MAX_FRONT_PAGE_LINKS}").fetchall():
            if path := _path_of(table, url):
                links.setdefault(path, url)
        if links:
            break
    items = (f'<li><a href="{quote(path)}">{html.escape(url)}</a>\n' for path, url in links.items())
    page = (
        f'<!doctype html><meta charset="utf-8"><title>Archive</title><ul>\n{"".join(items)}</ul>\n'
    )
    (out / FRONT_PAGE).write_text(page, encoding="utf-8")
