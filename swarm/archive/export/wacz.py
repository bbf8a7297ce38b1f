"""WACZ 1.1.1: the WARC files, their index and a list of pages in one ZIP file."""

import json
import re
import tempfile
import time
import zipfile
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import IO

from swarm.archive.collection import Collection
from swarm.archive.document import Document
from swarm.archive.export import cdxj
from swarm.archive.storage.sources import Source
from swarm.archive.warc import dates
from swarm.archive.warc.gzip_members import deflated
from swarm.archive.warc.stream import GZIP_MAGIC
from swarm.errors import UsageError

# A replay tool fetches this many index lines for a look-up.
BLOCK_LINES = 1024


def write(archive: Collection, out: Path) -> int:
    names = [_name(number, source) for number, source in enumerate(archive.sources)]
    with zipfile.ZipFile(out, "x") as zipped, tempfile.TemporaryFile(dir=out.parent) as blocks:
        package = _Package(zipped)
        index = _BlockIndex(blocks)
        package.add("indexes/index.cdx.gz", index.blocks(cdxj.lines(archive, names, _refuse)))
        blocks.seek(0)
        package.add("indexes/index.idx", blocks)
        package.add("pages/pages.jsonl", _pages(archive), zipfile.ZIP_DEFLATED)
        for name, source in zip(names, archive.sources, strict=True):
            with source.path.open("rb") as file:
                package.add(f"archive/{name}", iter(partial(file.read, 2**20), b""))
        package.finish()
    return index.count


def _name(number: int, source: Source) -> str:
    """The name of a source inside the package: unique, and of the few characters allowed there."""
    if source.growing:
        raise UsageError(f"{source.path} is still open: let its crawl end, or stop it, first.")
    with source.path.open("rb") as file:
        gzipped = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
    stem, _, kind = source.path.name.lower().removesuffix(".gz").rpartition(".")
    if kind == "arc":
        _refuse(source, "is an ARC file")
    return f"{number}-{re.sub('[^a-z0-9_-]', '-', stem or kind)}.warc{'.gz' if gzipped else ''}"


def _refuse(source: Source, why: str = "is gzipped as a whole") -> None:
    raise UsageError(
        f"{source.path} {why}, which no WACZ player reads: convert it with `warcio recompress`."
    )


def _pages(archive: Collection) -> Iterator[bytes]:
    yield _json_line({"format": "json-pages-1.0", "id": "pages", "title": "All Pages"})
    yield from archive.map(_page)


def _page(document: Document) -> bytes | None:
    if not (document.is_page and document.is_html):
        return None
    identity = sha256(f"{document.timestamp} {document.url}".encode()).hexdigest()[:32]
    when = dates.iso(document.timestamp)
    title = document.title or document.url
    return _json_line({"id": identity, "url": document.url, "ts": when, "title": title})


class _BlockIndex:
    """A ZipNum index: lines gzipped in blocks, with each block's first key in `summary`."""

    def __init__(self, summary: IO[bytes]) -> None:
        self._summary = summary
        self.count = 0

    def blocks(self, lines: Iterator[bytes]) -> Iterator[bytes]:
        meta = {"format": "cdxj-gzip-1.0", "filename": "index.cdx.gz"}
        self._summary.write(b"!meta 0 " + _json_line(meta))
        offset = 0
        while batch := list(islice(lines, BLOCK_LINES)):
            block = deflated(b"".join(batch))
            digest = f"sha256:{sha256(block).hexdigest()}"
            place = _json_line({"offset": offset, "length": len(block), "digest": digest})
            key, timestamp, _ = batch[0].split(b" ", 2)
            self._summary.write(b" ".join([key, timestamp, place]))
            offset += len(block)
            self.count += len(batch)
            yield block


class _Package:
    """A Frictionless data package in a ZIP file, which lists the hash of each of its members."""

    def __init__(self, zipped: zipfile.ZipFile) -> None:
        self._zipped = zipped
        self._resources: list[dict[str, object]] = []

    def add(self, path: str, chunks: Iterable[bytes], method: int = zipfile.ZIP_STORED) -> str:
        """Adds a member and returns its hash. Uncompressed, a player can read any range of it."""
        info = zipfile.ZipInfo(path, time.localtime()[:6])
        info.compress_type = method
        info.external_attr = 0o100644 << 16  # This is the Unix mode of a regular file.
        digest = sha256()
        size = 0
        with self._zipped.open(info, "w", force_zip64=True) as member:
            for chunk in chunks:
                digest.update(chunk)
                size += member.write(chunk)
        name = path.rpartition("/")[2]
        label = f"sha256:{digest.hexdigest()}"
        self._resources.append({"name": name, "path": path, "hash": label, "bytes": size})
        return label

    def finish(self) -> None:
        description = {
            "profile": "data-package",
            "wacz_version": "1.1.1",
            "software": "Swarm",
            "created": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "resources": self._resources,
        }
        label = self.add("datapackage.json", [_json_line(description)])
        digest = {"path": "datapackage.json", "hash": label}
        self.add("datapackage-digest.json", [_json_line(digest)])


def _json_line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"
