"""The lines of a CDXJ index: `key timestamp {JSON}`, sorted as bytes."""

import json
from json.encoder import encode_basestring_ascii as _quoted
from typing import NamedTuple

from swarm.archive.warc.methods import RequestQuery
from swarm.archive.warc.record import WarcRecord
from swarm.archive.warc.surt import surt

REVISIT_TYPE = "warc/revisit"


def line_start(
    url: str, timestamp: str, mime: str, status: int, digest: str, query: RequestQuery | None = None
) -> str:
    """The part of a line that is known before its record has a place."""
    key = surt(query.added_to(url) if query else url)
    start = f'{key} {timestamp} {{"url": {_quoted(url)}, "mime": {_quoted(mime or "unk")}'
    if query:
        start += f', "method": {_quoted(query.method)}, "requestBody": {_quoted(query.body)}'
    if status:
        start += f', "status": "{status}"'
    return f'{start}, "digest": {_quoted(digest)}' if digest else start


def line(start: str, filename: str, offset: int, length: int | None, skip: int = 0) -> bytes:
    """Completes a line. A record that shares its gzip member has a `skip` and no length."""
    extent = f'"skip": "{skip}"' if length is None else f'"length": "{length}"'
    return f'{start}, {extent}, "offset": "{offset}", "filename": {_quoted(filename)}}}\n'.encode()


def line_of(record: WarcRecord) -> bytes:
    """The index line of a record. For one of ours, it equals the line that the writer made."""
    mime = REVISIT_TYPE if record.kind == "revisit" else record.media_type
    digest = record.headers.get("warc-payload-digest", "")
    start = line_start(record.url, record.timestamp, mime, record.response.status, digest)
    return line(start, record.path.name, record.offset, record.length, record.skip)


class IndexEntry(NamedTuple):
    """One parsed line of a CDXJ index."""

    key: str
    timestamp: str
    url: str
    mime: str
    status: str
    digest: str
    filename: str
    offset: int
    length: int | None
    skip: int


def parse(line: bytes) -> IndexEntry:
    """Parses an index line, and raises `ValueError` if it is not one."""
    key, timestamp, rest = line.decode().split(" ", 2)
    try:
        fields = json.loads(rest)
        url = str(fields["url"])
        filename = str(fields["filename"])
        mime, status, digest = (str(fields.get(name, "")) for name in ("mime", "status", "digest"))
        offset = int(fields["offset"])
        skip = int(fields.get("skip", 0))
        length = int(fields["length"]) if "length" in fields else None
    except (KeyError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError("not an index line") from error
    if not (0 <= offset < 2**63 and 0 <= skip < 2**63):
        raise ValueError("no file has such an offset")
    return IndexEntry(key, timestamp, url, mime, status, digest, filename, offset, length, skip)
