"""WET, as Common Crawl has it: a conversion record with the text of each page."""

from typing import BinaryIO

from swarm.archive.collection import Collection
from swarm.archive.document import Document
from swarm.archive.export.derived import record_from, write_records
from swarm.archive.export.texts import texts


def write(archive: Collection, out: BinaryIO, dedupe: bool = False) -> int:
    return write_records(out, "The text of each page", texts(archive, _conversion, dedupe))


def _conversion(document: Document) -> bytes | None:
    if not (document.is_page and document.plain_text):
        return None
    return record_from(document, "conversion", "text/plain", document.plain_text.encode())
