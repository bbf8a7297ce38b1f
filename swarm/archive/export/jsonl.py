"""A line of JSON for each capture, with its text and links."""

import json
from typing import BinaryIO

from swarm.archive.collection import Collection
from swarm.archive.document import Document
from swarm.archive.export.derived import write_all
from swarm.archive.warc import dates


def write(archive: Collection, out: BinaryIO) -> int:
    return write_all(out, archive.map(_line))


def _line(document: Document) -> bytes:
    record = document.record
    fields = {
        "url": document.url,
        "date": dates.iso(document.timestamp),
        "kind": record.kind,
        "status": document.status or None,
        "media_type": document.media_type,
        "digest": record.headers.get("warc-payload-digest"),
        "truncated": document.truncated,
        "referrer": document.referrer,
        "headers": document.headers,
        "title": document.title,
        "text": document.plain_text,
        "links": list(document.followed),
        "file": str(record.path),
        "offset": record.offset,
    }
    return json.dumps(fields).encode() + b"\n"
