"""What WET and WAT share: WARC files whose records are each made from one of the archive's."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import BinaryIO

from swarm.archive.document import Document
from swarm.archive.warc import dates, record_builder


def record_from(document: Document, kind: str, media_type: str, block: bytes) -> bytes:
    fields = {
        "WARC-Target-URI": document.url or document.record.path.name,
        "WARC-Date": dates.iso(document.timestamp),
        "WARC-Refers-To": document.record.headers.get("warc-record-id", ""),
        "Content-Type": media_type,
    }
    return record_builder.derived(kind, fields, block)


def write_records(out: BinaryIO, description: str, records: Iterable[bytes]) -> int:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    info = record_builder.info_block([("software", "Swarm"), ("description", description)])
    fields = {"WARC-Date": now, "Content-Type": "application/warc-fields"}
    out.write(record_builder.derived("warcinfo", fields, info))
    return write_all(out, records)


def write_all(out: BinaryIO, pieces: Iterable[bytes]) -> int:
    count = 0
    for piece in pieces:
        out.write(piece)
        count += 1
    return count
