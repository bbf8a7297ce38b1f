"""Which of a page's requests are passed to the caller, and the caller's answers to them.

A page may load what it needs to show itself. It may not report on its reader or change anything:
beacons, pings, form submissions, and methods such as PUT and DELETE go nowhere.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from swarm.browser.devtools import Fields

# A page loads its data with a query of a few kilobytes. A longer body is an upload.
MAX_REQUEST_BODY_BYTES = 64 * 2**10
# The browser takes messages of up to 100 MB, and a body goes in one, as base64.
MAX_RESOURCE_BYTES = 32 * 2**20

_REFUSED_KINDS = ("Ping", "CSPViolationReport")
_DATA_KINDS = ("XHR", "Fetch")
# These describe the body as it was on the wire, and the browser gets it decoded.
_WIRE_HEADERS = ("content-encoding", "content-length", "transfer-encoding")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\0\r\n]")
# A value that is new each time only so that no cache answers: the time, or a random number.
_CACHE_BUSTER = re.compile(
    r"[?&](?:_+|_?t|_?ts|r|rnd|rand|random|timestamp|nocache|cachebuster|cb)=[^&]{7,}"
    r"|[?&]\d{10,13}(?=&|$)|(?<=[?&=])0\.\d{10,}"
)
# A GraphQL mutation, or the form field by which a POST stands for another method.
_CHANGING_BODY = re.compile(
    rb'(?:^|"query"\s*+:\s*+")(?:\s|\\[nrt])*+mutation\b|(?:^|&)_method=(?i:put|patch|delete)'
)


class PageRequest(NamedTuple):
    """Something that a page asks for."""

    url: str  # With http or https, and no fragment.
    method: str  # GET, or POST for the page's own data.
    body: bytes
    headers: dict[str, str]  # As the browser would send them, with their names in lower case.
    kind: str  # As DevTools names it: Document, Script, Stylesheet, Image, Font, Media, XHR ...

    @property
    def is_browsers_own(self) -> bool:
        """Whether it is the icon that a browser asks every site for, even if no page names it."""
        return self.kind == "Other" and urlsplit(self.url).path == "/favicon.ico"

    @property
    def polled_url(self) -> str:
        """If its URL is made to be new each time, the part that stays the same. Otherwise ""."""
        steady, busters = _CACHE_BUSTER.subn("", self.url)
        return steady if busters else ""

    @property
    def declares_change(self) -> bool:
        """Whether it is a POST that says that it changes something, and so does not just load."""
        method = self.headers.get("x-http-method-override", "").upper()
        return method in ("PUT", "PATCH", "DELETE") or bool(_CHANGING_BODY.search(self.body))


class Resource(NamedTuple):
    """The caller's answer to a `PageRequest`. The browser follows a redirect by asking again."""

    status: int
    headers: Sequence[tuple[str, str]]
    body: bytes  # With no chunk framing and no content coding.


# It returns None to make the request fail, as if the network had. It may take as long as it needs.
Loader = Callable[[PageRequest], Awaitable[Resource | None]]


def request_in(paused: Fields) -> PageRequest | None:
    """The request of a `Fetch.requestPaused` event, or None if it is not one to pass on."""
    request = paused["request"]
    kind = paused["resourceType"]
    if kind in _REFUSED_KINDS or not request["url"].startswith(("http://", "https://")):
        return None
    headers = _headers_in(paused)
    if headers.get("accept") == "text/event-stream":  # It never ends, so no archive could hold it.
        return None
    method = request["method"]
    if not (method in ("GET", "HEAD") or (method == "POST" and kind in _DATA_KINDS)):
        return None
    entries = request.get("postDataEntries", [])
    if any("bytes" not in entry for entry in entries):  # A file or a stream.
        return None
    body = b"".join(b64decode(entry["bytes"]) for entry in entries)
    if len(body) > MAX_REQUEST_BODY_BYTES:
        return None
    # An archive holds whole responses, and the head of one answers a HEAD request too.
    method = "GET" if method == "HEAD" else method
    return PageRequest(request["url"], method, body, headers, kind)


def preflight_answer(paused: Fields) -> Resource | None:
    """Our own answer if this is a CORS preflight, which no archive holds.

    The browser still checks the headers of the real response before it shows that to the page.
    """
    headers = _headers_in(paused)
    if paused["request"]["method"] != "OPTIONS" or "access-control-request-method" not in headers:
        return None
    allowed = [
        ("Access-Control-Allow-Origin", headers.get("origin", "*")),
        ("Access-Control-Allow-Headers", headers.get("access-control-request-headers", "")),
        ("Access-Control-Allow-Credentials", "true"),
    ]
    return Resource(204, allowed, b"")


def fulfilment(resource: Resource) -> Fields:
    """The fields of the `Fetch.fulfillRequest` command that gives the page this resource."""
    headers = [
        {"name": name, "value": _CONTROL.sub(" ", value)}
        for name, value in resource.headers
        if name.lower() not in _WIRE_HEADERS and _HEADER_NAME.fullmatch(name)
    ]
    return {
        "responseCode": resource.status,
        "responsePhrase": "Archived",  # The browser refuses a status that it has no phrase for.
        "responseHeaders": headers,
        "body": b64encode(resource.body).decode(),
    }


def _headers_in(paused: Fields) -> dict[str, str]:
    return {name.lower(): value for name, value in paused["request"]["headers"].items()}
