"""WACZ 1.1.1: the WARC files, their index and the lists of pages in one ZIP file.

`pages.jsonl` has the seeds, which ReplayWeb.page lists at first. `extraPages.jsonl` has every page,
the seeds too, because the player searches and lists that file alone when there is one.
"""

import json
import re
import struct
import tempfile
import time
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import IO, BinaryIO

from swarm.archive.collection import Collection
from swarm.archive.document import Document
from swarm.archive.export import cdxj
from swarm.archive.export.wacz_index import BlockIndex, rekeyed
from swarm.archive.storage.sorting import sorted_lines
from swarm.archive.storage.sources import Source
from swarm.archive.warc import dates
from swarm.archive.warc.compression import GZIP, compression_of
from swarm.archive.warc.reader import records, warcinfo_of
from swarm.errors import UsageError

# The player holds the text of all pages in the browser's memory. This is some 15,000 words.
MAX_PAGE_TEXT_CHARS = 100_000

_COPIED_BYTES = 2**20


def write(archive: Collection, out: Path) -> int:
    names = [_name(number, source) for number, source in enumerate(archive.sources)]
    with (
        closing(cdxj.KeptRecords(archive)) as kept,
        zipfile.ZipFile(out, "x") as zipped,
        tempfile.TemporaryFile(dir=out.parent) as summary,
    ):
        package = _Package(zipped)
        for name, source in zip(names, archive.sources, strict=True):
            if kept.has_any_of(source):
                with source.path.open("rb") as file:
                    package.add(f"archive/{name}", _content(source, file, kept))
        index = BlockIndex(summary)
        lines = map(rekeyed, cdxj.lines(archive, names, _refuse, kept))
        package.add("indexes/index.cdx.gz", index.blocks(sorted_lines(lines, out.parent)))
        summary.seek(0)
        package.add("indexes/index.idx", summary)
        main_page = _add_pages(package, archive, out.parent)
        package.finish(_description(archive, main_page))
    return index.count


def _name(number: int, source: Source) -> str:
    """The name of a source inside the package: unique, and of the few characters allowed there."""
    if source.growing:
        raise UsageError(f"{source.path} is still open: let its crawl end, or stop it, first.")
    with source.path.open("rb") as file:
        compression = compression_of(file, [])
    if compression not in (None, GZIP):
        raise UsageError(f"{source.path} is in Zstandard, which no WACZ player reads: use gzip.")
    stem, _, kind = source.path.name.lower().removesuffix(".gz").rpartition(".")
    if kind == "arc":
        _refuse(source, "is an ARC file")
    return f"{number}-{re.sub('[^a-z0-9_-]', '-', stem or kind)}.warc{'.gz' if compression else ''}"


def _refuse(source: Source, why: str = "is gzipped as a whole") -> None:
    raise UsageError(
        f"{source.path} {why}, which no WACZ player reads: convert it with `warcio recompress`."
    )


def _content(source: Source, file: BinaryIO, kept: cdxj.KeptRecords) -> Iterator[bytes]:
    """The file as it is or, of a selection, only the kept captures and what goes with them."""
    if kept.is_everything:
        yield from iter(partial(file.read, _COPIED_BYTES), b"")
        return
    written = 0
    last_kept = None  # The id of the last capture, if that was kept.
    # The job that lists the pages reports any damage.
    for record in records(source.path, on_fault=lambda fault: None):
        if record.length is None:
            _refuse(source)
        elif record.is_capture and kept.move(source, record.offset, written):
            last_kept = record.headers.get("warc-record-id")
        elif record.is_capture or (
            record.kind != "warcinfo" and record.headers.get("warc-concurrent-to", "") != last_kept
        ):
            continue
        left = record.length or 0
        written += left
        file.seek(record.offset)
        while left and (piece := file.read(min(left, _COPIED_BYTES))):
            left -= len(piece)
            yield piece


def _add_pages(package: "_Package", archive: Collection, scratch: Path) -> dict[str, object]:
    """Adds the lists of pages, and returns the entry of the first seed, or else the first page."""

    def add_list(name: str, identity: str, title: str, lines: IO[bytes]) -> None:
        header = {"format": "json-pages-1.0", "id": identity, "title": title, "hasText": True}
        lines.seek(0)
        package.add(f"pages/{name}.jsonl", chain([_json_line(header)], lines), zipfile.ZIP_DEFLATED)

    lists_revisits = archive.selection.until is not None
    with tempfile.TemporaryFile(dir=scratch) as seeds, tempfile.TemporaryFile(dir=scratch) as pages:
        for is_seed, line in archive.map(partial(_page, lists_revisits)):
            pages.write(line)
            if is_seed:
                seeds.write(line)
        if 0 < seeds.tell() < pages.tell():
            add_list("pages", "pages", "Seed Pages", seeds)
            add_list("extraPages", "extra-pages", "All Pages", pages)
            main = seeds
        else:
            add_list("pages", "pages", "All Pages", pages)
            main = pages
        main.seek(0)
        return dict(json.loads(main.readline() or "{}"))


def _page(lists_revisits: bool, document: Document) -> tuple[bool, bytes] | None:
    """A page's entry, and whether it is a seed. An unchanged page is listed only once."""
    if not document.is_visited_page or (document.record.kind == "revisit" and not lists_revisits):
        return None
    is_seed = document.role == "seed"
    entry = {
        "id": sha256(f"{document.timestamp} {document.url}".encode()).hexdigest()[:32],
        "url": document.url,
        "ts": dates.iso(document.timestamp),
        "title": document.title or document.url,
        "mime": document.media_type,
        "status": document.status or 200,
        **({"seed": True} if is_seed else {}),
        "text": document.plain_text[:MAX_PAGE_TEXT_CHARS],
    }
    return is_seed, _json_line(entry)


def _description(archive: Collection, main_page: dict[str, object]) -> dict[str, object]:
    """The package's title, which is the crawl's `--name` or else that of its main page."""
    fields = warcinfo_of(archive.sources[0].path)
    described = {
        "title": fields.get("isPartOf") or main_page.get("title"),
        "description": fields.get("description"),
        "mainPageUrl": main_page.get("url"),
        "mainPageDate": main_page.get("ts"),
    }
    return {name: value for name, value in described.items() if value}


class _Package:
    """A Frictionless data package in a ZIP file, which lists the hash of each of its members."""

    def __init__(self, zipped: zipfile.ZipFile) -> None:
        self._zipped = zipped
        self._resources: list[dict[str, object]] = []

    def add(self, path: str, chunks: Iterable[bytes], method: int = zipfile.ZIP_STORED) -> str:
        """Adds a member and returns its hash. Uncompressed, a player can read any range of it."""
        now = time.time()
        info = zipfile.ZipInfo(path, time.localtime(now)[:6])
        info.compress_type = method
        info.external_attr = 0o100644 << 16  # This is the Unix mode of a regular file.
        # ZIP64 gives the local header an extra field. ReplayWeb.page allows for that only if the
        # central directory has one too, so each member gets the "extended timestamp" field.
        info.extra = struct.pack("<2sHBI", b"UT", 5, 1, int(now) % 2**32)
        digest = sha256()
        size = 0
        with self._zipped.open(info, "w", force_zip64=True) as member:
            for chunk in chunks:
                digest.update(chunk)
                size += member.write(chunk)
        name = path.rpartition("/")[2].lower()
        label = f"sha256:{digest.hexdigest()}"
        self._resources.append({"name": name, "path": path, "hash": label, "bytes": size})
        return label

    def finish(self, described: dict[str, object]) -> None:
        description = {
            "profile": "data-package",
            "wacz_version": "1.1.1",
            **described,
            "software": "Swarm",
            "created": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "resources": self._resources,
        }
        label = self.add("datapackage.json", [_json_line(description)])
        digest = {"path": "datapackage.json", "hash": label}
        self.add("datapackage-digest.json", [_json_line(digest)])


def _json_line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"
