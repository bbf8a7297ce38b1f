"""Two tables, of captures and of links. Bodies stay in the archive, at `file` and `offset`."""

from pathlib import Path

from swarm.archive.collection import Collection
from swarm.archive.document import Document
from swarm.archive.page.fetched import well_formed
from swarm.archive.storage.parquet import open_table
from swarm.archive.warc import dates
from swarm.web.domains import domain_of
from swarm.web.urls import normalise, split

_Cells = tuple[object, ...]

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
        for capture, source, targets in archive.map(_rows):
            count += 1
            add_capture(capture)
            for target in targets:
                add_link(source + target)
    return count


def _rows(document: Document) -> tuple[_Cells, _Cells, list[_Cells]]:
    """A capture's row, then the `LINKS` columns that its links share, then the rest for each."""
    record = document.record
    url = normalise(document.url)
    date = dates.moment(document.timestamp)
    host = url and split(url)[1]
    capture = (
        document.url,
        host,
        host and domain_of(host),
        date,
        record.kind,
        document.status or None,
        document.media_type or None,
        document.headers.get("server"),
        record.headers.get("warc-ip-address"),
        document.title or None,
        sum(map(len, record.response.payload())),
        record.headers.get("warc-payload-digest"),
        document.truncated,
        well_formed(str(record.path)),
        record.offset,
        record.length,
    )
    targets: list[_Cells] = [
        (link, split(link)[1], kind.value) for link, kind in document.followed.items()
    ]
    return capture, (document.url, host, date), targets
