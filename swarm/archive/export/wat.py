"""WAT, under Common Crawl's names: a JSON description of each record."""

import json
from itertools import islice
from typing import Any, BinaryIO

from swarm.archive.collection import Collection
from swarm.archive.document import Document
from swarm.archive.export.derived import record_from, write_records
from swarm.web.extract.html import start_tags
from swarm.web.extract.links import MAX_LINKS
from swarm.web.http.response import Response

_LINKS = {
    **dict.fromkeys(["a", "area"], "href"),
    **dict.fromkeys(["img", "iframe", "frame", "embed", "source", "audio", "video"], "src"),
    "form": "action",
    "object": "data",
}
_HEAD_LINKS = {"link": ("href", "Link"), "script": ("src", "Scripts")}
_TAGS = frozenset({*_LINKS, *_HEAD_LINKS, "meta", "base"})
_KEPT = ["rel", "type", "alt"]
_CAPITALS = {"Warc": "WARC", "Uri": "URI", "Id": "ID", "Ip": "IP"}


def write(archive: Collection, out: BinaryIO) -> int:
    if archive.selection.is_everything:
        records = archive.runner.map(_metadata, archive.sources, every_record=True)
        return write_records(out, "The metadata of each record", records)
    return write_records(out, "The metadata of the selected captures", archive.map(_metadata))


def _metadata(document: Document) -> bytes:
    record = document.record
    container = {"Filename": record.path.name, "Offset": str(record.offset)}
    payload = {
        "Actual-Content-Type": record.headers.get("content-type", ""),
        "Actual-Content-Length": str(len(record.head) + len(record.body)),
        **_http(document),
    }
    envelope = {
        "Format": "WARC",
        "WARC-Header-Metadata": {_spelt(name): value for name, value in record.headers.items()},
        "Payload-Metadata": payload,
    }
    block = json.dumps({"Container": container, "Envelope": envelope}, separators=(",", ":"))
    return record_from(document, "metadata", "application/json", block.encode())


def _http(document: Document) -> dict[str, Any]:
    record = document.record
    if not record.head:
        return {}
    first = record.head.decode("latin-1").lstrip().partition("\n")[0].split(None, 2)
    words = [word.strip() for word in first]
    facts: dict[str, Any] = {
        "Headers": _headers_as_sent(record.response),
        "Headers-Length": str(len(record.head)),
        "Entity-Length": str(len(record.body)),
    }
    if record.kind == "request":
        message = dict(zip(("Method", "Path", "Version"), words, strict=False))
        return {"HTTP-Request-Metadata": {"Request-Message": message, **facts}}
    if record.kind == "response" and document.is_html:
        facts["HTML-Metadata"] = _html(document)
    message = dict(zip(("Version", "Status", "Reason"), words, strict=False))
    return {"HTTP-Response-Metadata": {"Response-Message": message, **facts}}


def _headers_as_sent(response: Response) -> dict[str, str]:
    """A header that came more than once has the spelling of its first line."""
    names = (
        line.partition(":")[0].rstrip(" \t") for line in response.head.decode("latin-1").split("\n")
    )
    spelling = {name.lower(): name for name in reversed(list(names))}
    return {
        spelling.get(name, name): ", ".join(values)
        for name, values in response.parsed.fields.items()
    }


def _html(document: Document) -> dict[str, Any]:
    head: dict[str, Any] = {"Title": document.title} if document.title else {}
    links = []
    for name, attributes in islice(start_tags(document.text, _TAGS), MAX_LINKS):
        if name == "meta":
            head.setdefault("Metas", []).append(attributes)
        elif name == "base" and "href" in attributes:
            head.setdefault("Base", attributes["href"])
        elif name in _HEAD_LINKS:
            key, section = _HEAD_LINKS[name]
            if key in attributes:
                head.setdefault(section, []).append(_link(name, attributes, key))
        elif _LINKS.get(name) in attributes:
            links.append(_link(name, attributes, _LINKS[name]))
    return {"Head": head, "Links": links}


def _link(tag: str, attributes: dict[str, str], url_key: str) -> dict[str, str]:
    """The URL stays as the page wrote it."""
    more = {key: attributes[key] for key in _KEPT if key in attributes}
    return {"path": f"{tag.upper()}@/{url_key}", "url": attributes[url_key], **more}


def _spelt(name: str) -> str:
    """`warc-target-uri` as `WARC-Target-URI`."""
    return "-".join(_CAPITALS.get(word, word) for word in map(str.capitalize, name.split("-")))
