"""A line of JSON for each capture, with its text and links.

With the corpus extra, a line also has `markdown` and `language`.
"""

import json
from collections.abc import Callable
from typing import BinaryIO

from swarm.archive.collection import Collection
from swarm.archive.document import Document
from swarm.archive.export.derived import write_all
from swarm.archive.export.texts import require_corpus_extra, texts
from swarm.archive.warc import dates
from swarm.errors import SwarmError


def write(archive: Collection, out: BinaryIO, dedupe: bool = False) -> int:
    try:
        require_corpus_extra()
        line: Callable[[Document], bytes] = _corpus_line
    except SwarmError:
        line = _line
    return write_all(out, texts(archive, line, dedupe))


def _corpus_line(document: Document) -> bytes:
    return _line(document, markdown=document.markdown, language=document.language)


def _line(document: Document, **corpus_fields: str | None) -> bytes:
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
        "rendered": document.rendered,
        "title": document.title,
        "text": document.plain_text,
        **corpus_fields,
        "links": list(document.followed),
        "file": str(record.path),
        "offset": record.offset,
    }
    return json.dumps(fields).encode() + b"\n"
