"""The lines of a CDXJ index: `key timestamp {JSON}`, sorted as bytes."""

import json
from collections.abc import Iterable, Iterator
from json.encoder import encode_basestring_ascii as _quoted
from typing import NamedTuple

from swarm.archive.warc.methods import MAX_BODY_BYTES, RequestQuery, request_query
from swarm.archive.warc.record import WarcRecord
from swarm.archive.warc.surt import surt

REVISIT_TYPE = "warc/revisit"
# A capture is a handful of records. This bounds memory if a tool gives them all one id.
_MAX_CONCURRENT = 64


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


class RecordFacts(NamedTuple):
    """All that an index needs of a record."""

    is_capture: bool
    ids: frozenset[str]  # Its own, and that of the record that it was written together with.
    url: str
    timestamp: str
    mime: str
    status: int
    digest: str
    query: RequestQuery | None  # It is set for a request other than GET.
    filename: str
    offset: int
    length: int | None
    skip: int

    def line(self) -> bytes:
        query = self.query if self.is_capture else None
        start = line_start(self.url, self.timestamp, self.mime, self.status, self.digest, query)
        return line(start, self.filename, self.offset, self.length, self.skip)


def facts_of(record: WarcRecord) -> RecordFacts:
    query = None
    if record.kind == "request":
        query = request_query(record.head, record.response.content(MAX_BODY_BYTES))
    ids = (record.headers.get(name) for name in ("warc-record-id", "warc-concurrent-to"))
    return RecordFacts(
        is_capture=record.is_capture,
        ids=frozenset(filter(None, ids)),
        url=record.url,
        timestamp=record.timestamp,
        mime=REVISIT_TYPE if record.kind == "revisit" else record.media_type,
        status=record.response.status,
        digest=record.headers.get("warc-payload-digest", ""),
        query=query,
        filename=record.path.name,
        offset=record.offset,
        length=record.length,
        skip=record.skip,
    )


def line_of(record: WarcRecord) -> bytes:
    """The index line of a GET's record. For one of ours, it equals the writer's line."""
    return facts_of(record).line()


def with_requests(records: Iterable[RecordFacts]) -> Iterator[RecordFacts]:
    """Yields a file's records in order, each capture with the query of the request beside it."""
    group: list[RecordFacts] = []
    for facts in records:
        if group and (len(group) == _MAX_CONCURRENT or not facts.ids & group[-1].ids):
            yield from _sharing_query(group)
            group = []
        group.append(facts)
    yield from _sharing_query(group)


def _sharing_query(group: list[RecordFacts]) -> Iterator[RecordFacts]:
    queries = {facts.url: facts.query for facts in group if facts.query}
    for facts in group:
        yield facts._replace(query=queries[facts.url]) if facts.url in queries else facts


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
    method: str = "GET"


def parse(line: bytes) -> IndexEntry:
    """Parses an index line, and raises `ValueError` if it is not one."""
    key, timestamp, rest = line.decode().split(" ", 2)
    try:
        fields = json.loads(rest)
        url = str(fields["url"])
        filename = str(fields["filename"])
        mime, status, digest = (str(fields.get(name, "")) for name in ("mime", "status", "digest"))
        method = str(fields.get("method", "GET"))
        offset = int(fields["offset"])
        skip = int(fields.get("skip", 0))
        length = int(fields["length"]) if "length" in fields else None
    except (KeyError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError("not an index line") from error
    if not (0 <= offset < 2**63 and 0 <= skip < 2**63):
        raise ValueError("no file has such an offset")
    return IndexEntry(
        key, timestamp, url, mime, status, digest, filename, offset, length, skip, method
    )
