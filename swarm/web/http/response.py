"""What a fetch gives: the exact bytes that a server sent, or the reason that there are none."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha1
from typing import TYPE_CHECKING, Self

from swarm.web.http import codings
from swarm.web.http.chunked import Dechunker, dechunk, is_framed
from swarm.web.http.head import Head
from swarm.web.http.spool import Spool

if TYPE_CHECKING:
    import httpx

# Content up to this size is decoded once, and kept for its digest, its links and its text. It takes
# 2 ms to inflate, and few pages are larger.
MAX_KEPT_BYTES = 2**20

_MEDIA_TYPE = re.compile(r"[\w!#$%&'*+.^`|~-]+/[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True, slots=True)
class Failure:
    """The result of a fetch that got no response. The web's fault is a value, not an error."""

    url: str
    reason: str  # A short, stable word such as "timeout", "connect", "dns" or "tls".
    detail: str = ""  # One line, with no secrets.
    transient: bool = False  # Worth trying again.
    local: bool = False  # It looks like our own network, resolver, proxy or disk.
    refused: bool = False  # A machine there refused the connection, so the network works.
    issuer_url: str = ""  # Where to get a certificate that the server's chain lacks.


@dataclass(slots=True, eq=False, repr=False)
class Response:
    """A response as it came off the wire. `head` and `body` together are its exact bytes."""

    url: str
    parsed: Head
    body: Spool  # With its chunk framing and its content coding.
    request_head: bytes = b""  # As sent, with secrets redacted.
    address: str | None = None
    truncated: str | None = None  # As in WARC-Truncated: "length", "time" or "disconnect".
    elapsed: float = 0.0  # Seconds for the whole fetch.
    latency: float = 0.0  # Seconds from sending the request to receiving the head.
    connect_time: float = 0.0  # Seconds spent connecting.
    digests: tuple[bytes, bytes] | None = None  # Block and payload; worked out when first needed.
    is_unverified: bool = False  # It came over TLS from a server that was not authenticated.
    _content: bytes | None = field(default=None, init=False)  # All of it, once it is decoded.
    status: int = field(init=False)
    head: bytes = field(init=False)  # The final head, with its blank line.
    # The type in Content-Type, in lower case, or "". As in a browser, the last one counts.
    media_type: str = field(init=False)

    def __post_init__(self) -> None:
        self.status = self.parsed.status
        self.head = self.parsed.raw
        self.media_type = ""
        for value in self.parsed.fields.get("content-type", ()):
            if match := _MEDIA_TYPE.match(value):
                self.media_type = match[0].lower()

    @classmethod
    def from_wire(
        cls,
        url: str,
        head: bytes,
        body: bytes | Spool,
        *,
        truncated: str | None = None,
        request_head: bytes = b"",
        address: str | None = None,
    ) -> Self:
        """A response from stored bytes. A head with no status line gives status 0."""
        spool = body if isinstance(body, Spool) else Spool(body)
        return cls(url, Head(head), spool, request_head, address, truncated)

    def __repr__(self) -> str:
        return f"<Response {self.status} {self.url}>"

    @property
    def block_digest(self) -> bytes:
        """SHA-1 of `head` and `body`."""
        return (self.digests or self._digest())[0]

    @property
    def payload_digest(self) -> bytes:
        """SHA-1 of `payload()`."""
        return (self.digests or self._digest())[1]

    def header(self, name: str) -> str | None:
        """The first value of the header with this lower-case name, read as Latin-1."""
        values = self.parsed.fields.get(name)
        return values[0] if values else None

    def header_list(self, name: str) -> list[str]:
        return self.parsed.fields.get(name, [])

    @property
    def headers(self) -> "httpx.Headers":
        import httpx  # Slow to import, and reading an archive seldom needs it.

        return httpx.Headers(
            [
                (name.encode("latin-1", "replace"), value.encode("latin-1"))
                for name, values in self.parsed.fields.items()
                for value in values
            ]
        )

    def payload(self, wire_limit: int | None = None) -> Iterator[bytes]:
        """The body without its chunk framing, from at most `wire_limit` bytes of it.

        A body that has no framing, although its head says chunked, is given as it is.
        """
        pieces = codings.capped(self.body.chunks(), wire_limit)
        if self.parsed.chunked and (self.truncated or is_framed(self.body.chunks())):
            return dechunk(pieces)
        return pieces

    def decoded(self, limit: int | None) -> Iterator[bytes]:
        """At most `limit` bytes of the content, in bounded pieces, as far as it decodes."""
        names = self.parsed.tokens("content-encoding") + self.parsed.tokens("transfer-encoding")
        return codings.decode(lambda: self.payload(codings.input_limit(limit)), names, limit)

    def content(self, limit: int | None) -> bytes:
        """What `decoded` gives, in one piece."""
        if self._content is not None:
            return self._content[:limit]
        if not (self.body.on_disk or self._coded):
            return self.body.read()[:limit]
        content = self._gunzipped(limit) or b"".join(self.decoded(limit))
        if len(content) <= MAX_KEPT_BYTES and (limit is None or len(content) < limit):
            self._content = content
        return content

    def fits(self, limit: int) -> bool:
        """Whether it is at most `limit` bytes, both on the wire and decoded."""
        if len(self.body) > limit:
            return False
        if self._content is not None:
            return len(self._content) <= limit
        # Whoever asks will read it next, so all that can be kept is decoded now.
        return not self._coded or len(self.content(max(limit, MAX_KEPT_BYTES) + 1)) <= limit

    def _gunzipped(self, limit: int | None) -> bytes | None:
        """The content of the commonest kind of body, a small one in gzip, with few calls."""
        fields = self.parsed.fields
        if (
            not limit
            or len(self.body) > MAX_KEPT_BYTES
            or fields.get("content-encoding") != ["gzip"]
        ):
            return None
        if fields.get("transfer-encoding") not in (None, ["chunked"]):
            return None
        payload = self.body.read()
        if self.parsed.chunked:
            dechunker = Dechunker()
            payload, _ = dechunker.feed(payload)
            if not dechunker.has_met_a_chunk:
                return None
        return codings.gunzip(payload, limit)

    @property
    def _coded(self) -> bool:
        return "content-encoding" in self.parsed.fields or "transfer-encoding" in self.parsed.fields

    def _digest(self) -> tuple[bytes, bytes]:
        block = sha1(self.head)
        payload = sha1()
        for piece in self.body.chunks():
            block.update(piece)
        for piece in self.payload():
            payload.update(piece)
        self.digests = block.digest(), payload.digest()
        return self.digests
