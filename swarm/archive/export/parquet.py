"""Two tables, of captures and of links. Bodies stay in the archive, at `file` and `offset`."""

from pathlib import Path

from swarm.archive.collection import Collection
from swarm.archive.document import Document, well_formed
from swarm.archive.storage.parquet import open_table
from swarm.archive.warc import dates
from swarm.web.domains import domain_of
from swarm.web.urls import normalise, split

CAPTURES = {
    "url": "string",
    "host": "string",
    "domain": "string",
    "date": "time",
    "kind": "string",
    "status": "int16",
    "media_type": "string",
    "server": "string",
    "address": "string",
    "title": "string",
    "bytes": "int64",
    "digest": "string",
    "truncated": "string",
    "file": "string",
    "offset": "int64",
    "length": "int64",
}
LINKS = {
    "source": "string",
    "source_host": "string",
    "date": "time",
    "target": "string",
    "target_host": "string",
    "kind": "string",
}


def write(archive: Collection, out: Path) -> int:
    count = 0
    with (
        open_table(out / "captures.parquet", CAPTURES) as add_capture,
        open_table(out / "links.parquet", LINKS) as add_link,
    ):
        for capture, links in archive.map(_rows):
            count += 1
            add_capture(capture)
            url, host, _, date = capture[:4]
            for link in links:
                add_link((url, host, date, *link))
    return count


def _rows(document: Document) -> tuple[tuple[object, ...], list[tuple[str, str, str]]]:
    record, url = document.record, normalise(document.url)
    host = url and split(url)[1]
    capture = (
        document.url,
        host,
        host and domain_of(host),
        dates.moment(document.timestamp),
        record.kind,
        document.status or None,
        document.media_type or None,
        document.headers.get("server"),
        record.headers.get("warc-ip-address"),
        document.title or None,
        sum(map(len, record.response.payload())),
        record.headers.get("warc-payload-digest"),
        record.headers.get("warc-truncated"),
        well_formed(str(record.path)),
        record.offset,
        record.length,
    )
    return capture, [(link, split(link)[1], kind.value) for link, kind in document.links.items()]
