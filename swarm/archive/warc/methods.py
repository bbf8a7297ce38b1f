"""Spells a request other than GET as a query, which gives it an index key of its own.

Replay tools look a POST up as a GET of `URL?__wb_method=POST&name=value`. They make that query from
the request that the replayed page sends, so ours must equal pywb's, oddities included.
"""

import json
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator
from email.parser import BytesParser
from typing import NamedTuple
from urllib.parse import unquote_plus, urlencode

from swarm.web.http.head import Head

# pywb cuts the query here.
MAX_QUERY_CHARS = 4096
# A longer body is an upload, which no replayed page repeats. Only this much of it is read.
MAX_BODY_BYTES = 2**20

METHOD_ARGUMENT = "__wb_method="


class RequestQuery(NamedTuple):
    """A request's method, and its body in the form of a query."""

    method: str
    body: str

    def added_to(self, url: str) -> str:
        start = f"{url}{'&' if '?' in url else '?'}{METHOD_ARGUMENT}{self.method}"
        return f"{start}&{self.body}" if self.body else start


def request_query(head: bytes, body: bytes) -> RequestQuery | None:
    """The query that stands for a request, or None for a GET."""
    if not head or head.startswith(b"GET "):
        return None
    method = head.lstrip().partition(b" ")[0].decode("latin-1").upper()
    if method == "GET":
        return None
    if method not in ("POST", "PUT") or not body:
        return RequestQuery(method, "")
    content_type = Head(head).fields.get("content-type", [""])[0]
    return RequestQuery(method, _body_query(content_type, body[:MAX_BODY_BYTES])[:MAX_QUERY_CHARS])


def _body_query(content_type: str, body: bytes) -> str:
    try:
        if content_type.startswith("application/x-www-form-urlencoded"):
            return unquote_plus(body.decode())
        if content_type.startswith("multipart/"):
            return urlencode(_form_fields(content_type, body))
        if content_type.startswith(("application/json", "text/plain")):
            return urlencode(_numbered(_json_leaves(json.loads(body), "")))
    except (ValueError, RecursionError):
        if content_type.startswith("application/json"):
            return ""
    return "__wb_post_data=" + b64encode(body).decode()


def _form_fields(content_type: str, body: bytes) -> list[tuple[str, bytes]]:
    head = f"Content-Type: {content_type}\r\n\r\n".encode("latin-1")
    form = BytesParser().parsebytes(head + body)
    if not form.is_multipart():
        raise ValueError("the form has no parts")
    return [
        (str(part.get_param("name", header="content-disposition")), value)
        for part in form.walk()
        if isinstance(value := part.get_payload(decode=True), bytes)
    ]


def _json_leaves(value: object, name: str) -> Iterator[tuple[str, str]]:
    """Each plain value under the nearest key above it, spelt as JavaScript would spell it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _json_leaves(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _json_leaves(item, name)
    elif name and isinstance(value, str):
        yield name, value
    elif name:
        is_whole = isinstance(value, float) and value.is_integer()
        yield name, f"{value:.0f}" if is_whole else json.dumps(value)


def _numbered(pairs: Iterator[tuple[str, str]]) -> dict[str, str]:
    """The second value with the name `a` is called `a.2_`, and so on."""
    fields: dict[str, str] = {}
    repeats: Counter[str] = Counter()
    for name, value in pairs:
        if name in fields:
            repeats[name] += 1
            name = f"{name}.{repeats[name] + 1}_"
        fields[name] = value
    return fields
