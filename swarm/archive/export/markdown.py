"""A corpus: a folder tree with a Markdown file of each page's main content.

Nothing in the files depends on when or in which order the pages were fetched, so two exports differ
only where the site does. The date of a capture is its file's modification time.
"""

import json
import os
import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from swarm.archive.collection import Collection
from swarm.archive.document import Document
from swarm.archive.export.duplicates import without_duplicates
from swarm.archive.export.files import MANIFEST, current
from swarm.archive.export.texts import require_corpus_extra, signed_texts, texts
from swarm.archive.export.url_paths import UrlPaths
from swarm.archive.warc import dates


class _Article(NamedTuple):
    """A page as the corpus has it."""

    url: str
    timestamp: str
    details: dict[str, str | None]  # Its front matter, and its line in the manifest.
    markdown: str


def write(archive: Collection, out: Path, dedupe: bool = False) -> int:
    require_corpus_extra()
    archive = current(archive)
    signed: Iterable[tuple[_Article, bytes]]
    if dedupe:
        signed = signed_texts(archive, _article)
    else:
        signed = ((article, b"") for article in texts(archive, _article, dedupe=False))
    count = 0
    out.mkdir()
    with closing(sqlite3.connect("")) as database, (out / MANIFEST).open("w") as manifest:
        paths = UrlPaths(database, for_browser=True)
        paths.reserve(MANIFEST)
        for article in without_duplicates(_shortest_url_first(signed, database)):
            path = paths.path_for(article.url, "text/markdown")
            _save(article, out / path)
            print(json.dumps(article.details | {"path": path}), file=manifest)
            count += 1
    return count


def _article(document: Document) -> _Article | None:
    is_content = document.is_html or document.role not in ("requisite", "sitemap", "robots")
    if not (document.is_page and is_content and document.markdown.strip()):
        return None
    details = {"url": document.url, "title": document.title, "language": document.language}
    if document.truncated:
        details["truncated"] = document.truncated
    return _Article(document.url, document.timestamp, details, document.markdown)


def _shortest_url_first(
    signed: Iterable[tuple[_Article, bytes]], database: sqlite3.Connection
) -> Iterator[tuple[_Article, bytes]]:
    """Sorts on disk. Of duplicates the first stays, and a short URL is seldom the copy's."""
    database.execute("CREATE TABLE articles (url TEXT, signature BLOB, article BLOB)")
    rows = ((ascii(each.url), signature, pickle.dumps(each)) for each, signature in signed)
    database.executemany("INSERT INTO articles VALUES (?, ?, ?)", rows)
    query = "SELECT article, signature FROM articles ORDER BY length(url), url, signature"
    return ((pickle.loads(article), signature) for article, signature in database.execute(query))


def _save(article: _Article, path: Path) -> None:
    front = "".join(f"{name}: {_yaml(value)}\n" for name, value in article.details.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"---\n{front}---\n\n{article.markdown}\n", "utf-8")
    if when := dates.moment(article.timestamp):
        os.utime(path, (when.timestamp(), when.timestamp()))


def _yaml(value: str | None) -> str:
    """A JSON string is YAML too, once the characters that YAML forbids are escaped."""
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in quoted)
