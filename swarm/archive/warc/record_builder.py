"""Builds WARC 1.1 records, each as a gzip member of its own.

A capture is a response record and then its request. An unchanged page is a revisit record,
a metadata record with the answer's head, and the request. The revisit itself is empty
because replay tools lay its head over the old body: a 304 would replay as nothing, and a
new Content-Length would misread a body that was stored in chunks. The head is a field of the
metadata record, because pywb would index and replay one that held an HTTP message.
"""

import re
import time
from collections.abc import Iterable, Mapping
from functools import lru_cache
from hashlib import sha1
from itertools import chain
from pathlib import Path
from random import Random
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from swarm.archive.warc import cdxj, methods
from swarm.archive.warc.gzip_members import (
    HEADERS_LEVEL,
    LEVEL,
    SAMPLE_BYTES,
    deflated,
    stored,
    streamed,
    worth_deflating,
)
from swarm.archive.warc.record import (
    LOCATION_FIELD,
    REFERRER_FIELD,
    RENDERING_FIELD,
    RENDERING_TYPES,
    REQUESTED_FIELD,
    ROLE_FIELD,
    TLS_FIELD,
    VARIANT_FIELD,
    WarcRecord,
    route_in,
)
from swarm.errors import UsageError
from swarm.web.http.response import Response
from swarm.web.http.spool import Spool
from swarm.web.urls import MAX_URL_CHARS

# Past this, a capture waits in a file, so memory does not grow with body size.
MAX_HELD_BYTES = 2**20

_END = b"\r\n\r\n"
_PROFILE = "http://netpreserve.org/warc/1.1/revisit/"
_RESPONSE_TYPE = "Content-Type: application/http; msgtype=response\r\n"
_REQUEST_TYPE = "Content-Type: application/http; msgtype=request\r\n"
_FIELDS_TYPE = "Content-Type: application/warc-fields\r\n"
_HEAD_FIELD = b"http-response-head: "
_PLAIN_IN_HEAD = bytes(byte for byte in range(0x20, 0x7F) if byte != ord("%"))
_NOT_IN_WORD = re.compile(r"[^!-~]+")
_NOT_IN_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
_FIELD_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_BASE32 = bytes.maketrans(bytes(range(32)), b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567")
# For each step of `_digest_field`: the low half of each group's bits, and how far the rest moves.
_HALVES = [
    (sum((1 << 5 * digits) - 1 << at for at in range(0, 256, 16 * digits)), 3 * digits)
    for digits in (16, 8, 4, 2, 1)
]
_COMPRESSED = ("gzip", "br", "zstd")
_TEXT_TYPES = ("text/", "application/xhtml", "application/javascript", "application/json")


class Revisit(NamedTuple):
    """The earlier capture of the same URL, in full, that an unchanged page refers to."""

    when: float
    payload_digest: bytes


class CaptureDetails(NamedTuple):
    """What the archive keeps of a capture beside its response."""

    role: str = ""  # Why the URL was wanted: "seed", "page", "requisite", "sitemap" or "robots".
    referrer: str = ""  # The URL that led to it.
    request_body: bytes = b""
    # For a stream's playlist: the pixels and the bits a second of the one rendition that we keep.
    rendition: tuple[int, int] | None = None
    expects_rendering: bool = False
    is_requested: bool = False  # A program asked for it.
    is_variant: bool = False  # The request was no plain GET.


NO_DETAILS = CaptureDetails()


class Prepared(NamedTuple):
    """A capture's finished records, which do not have a place in a file yet."""

    members: Spool  # The gzip members, one for each record.
    length: int  # The length of the first member, which is the one that the index points to.
    line_start: str  # The index line, up to the fields that give its place.

    def close(self) -> None:
        """Frees a capture that will not be appended after all."""
        self.members.close()


def prepare(
    response: Response,
    when: float,
    revisit: Revisit | None,
    random: Random,
    scratch: Path,
    details: CaptureDetails = NO_DETAILS,
) -> Prepared:
    """Builds the records of one capture. A large body is spooled to the folder `scratch`."""
    url = _escaped(response.url)
    status = response.status
    date, timestamp = _dates(int(when))
    record_id = _record_id(random)
    shared = f"WARC-Date: {date}\r\nWARC-Target-URI: {url}\r\n"
    if response.address:
        shared += f"WARC-IP-Address: {_escaped(response.address)}\r\n"
    concurrent = f"{shared}WARC-Concurrent-To: {record_id}\r\n"
    request = b""
    if response.request_head:
        sent = response.request_head + details.request_body
        level = LEVEL if details.request_body else HEADERS_LEVEL
        request = _record("request", _record_id(random), concurrent + _REQUEST_TYPE, sent, level)
    query = methods.request_query(response.request_head, details.request_body)
    if response.is_unverified:
        shared += f"{TLS_FIELD}: unverified\r\n"
    if details.role:
        shared += f"{ROLE_FIELD}: {_escaped(details.role)}\r\n"
    if details.referrer:
        shared += f"{REFERRER_FIELD}: {_escaped(details.referrer)}\r\n"
    if details.is_variant:
        shared += f"{VARIANT_FIELD}: true\r\n"
    if details.is_requested:
        shared += f"{REQUESTED_FIELD}: true\r\n"
    if details.expects_rendering:
        shared += f"{RENDERING_FIELD}: expected\r\n"
    if details.rendition:
        # Without this, pywb and ReplayWeb.page choose a smaller rendition, which is not archived.
        pixels, bandwidth = details.rendition
        limits = f'"adaptive_max_resolution": {pixels}, "adaptive_max_bandwidth": {bandwidth}'
        shared += f"WARC-JSON-Metadata: {{{limits}}}\r\n"

    # With any other status the head matters, as a redirect's does, so it is stored in full.
    if revisit and status in (200, 304):
        digest = _digest_field(revisit.payload_digest)
        profile = "server-not-modified" if status == 304 else "identical-payload-digest"
        fields = (
            f"{shared}WARC-Profile: {_PROFILE}{profile}\r\n"
            f"WARC-Refers-To-Target-URI: {url}\r\n"
            f"WARC-Refers-To-Date: {_dates(int(revisit.when))[0]}\r\n"
            f"WARC-Payload-Digest: {digest}\r\n"
        )
        first = _record("revisit", record_id, fields, b"")
        head_field = _HEAD_FIELD + quote(response.head, _PLAIN_IN_HEAD).encode() + b"\r\n"
        head = _record("metadata", _record_id(random), concurrent + _FIELDS_TYPE, head_field)
        line_start = cdxj.line_start(url, timestamp, cdxj.REVISIT_TYPE, 0, digest, query)
        return Prepared(Spool(first + head + request), len(first), line_start)

    digest = _digest_field(response.payload_digest)
    media_type = response.media_type
    fields = f"{shared}WARC-Payload-Digest: {digest}\r\n{_RESPONSE_TYPE}"
    if response.truncated:
        fields += f"WARC-Truncated: {_escaped(response.truncated)}\r\n"
    size = len(response.head) + len(response.body)
    header = _header("response", record_id, fields, response.block_digest, size)
    if size <= MAX_HELD_BYTES:
        body = response.body.read()
        record = b"".join((header, response.head, body, _END))
        member = deflated(record) if _is_compressible(response, body) else stored(record)
        members = Spool(member + request)
    else:
        members = Spool(folder=scratch)
        for piece in chain(_streamed_response(header, response), (request,)):
            members.write(piece)
    line_start = cdxj.line_start(url, timestamp, media_type, status, digest, query)
    return Prepared(members, len(members) - len(request), line_start)


def rendering(
    url: str, when: float, location: str, kind: str, block: bytes, random: Random
) -> Prepared:
    """Builds the record of a page's DOM or screenshot. `kind` is the start of its URI."""
    uri = _escaped(kind + url)
    date, timestamp = _dates(int(when))
    digest = _digest_field(sha1(block).digest())
    content_type = RENDERING_TYPES[kind]
    fields = (
        f"WARC-Date: {date}\r\nWARC-Target-URI: {uri}\r\n"
        f"WARC-Payload-Digest: {digest}\r\nContent-Type: {content_type}\r\n"
    )
    if route_in(uri):
        fields += f"{ROLE_FIELD}: page\r\n"
    if location != url and len(location) <= MAX_URL_CHARS:
        fields += f"{LOCATION_FIELD}: {_escaped(location)}\r\n"
    record = _record("resource", _record_id(random), fields, block)
    line_start = cdxj.line_start(uri, timestamp, content_type.partition(";")[0], 0, digest)
    return Prepared(Spool(record), len(record), line_start)


def revisit_head(metadata: WarcRecord) -> bytes:
    """The HTTP head in the metadata record that follows a revisit. Empty if it has none."""
    if metadata.head:  # Swarm 0.1.0 stored it as an HTTP message.
        return metadata.head
    if not next(metadata.body.chunks(), b"").startswith(_HEAD_FIELD):
        return b""
    return unquote_to_bytes(metadata.body.read().removeprefix(_HEAD_FIELD).removesuffix(b"\r\n"))


def info_block(info: Iterable[tuple[str, str]]) -> bytes:
    """The body of each file's warcinfo record. A line break in a value becomes a space."""
    lines = []
    for name, value in [("format", "WARC File Format 1.1"), *info]:
        if not _FIELD_NAME.fullmatch(name):
            raise UsageError(f"{name!r} cannot name a warcinfo field: use letters, digits and '-'.")
        lines.append(f"{name}: {_NOT_IN_TEXT.sub(' ', value).strip()}\r\n")
    return "".join(lines).encode("utf-8", "replace")


def warcinfo(filename: str, block: bytes, when: float, random: Random) -> Spool:
    """Builds the warcinfo record with which each file begins."""
    fields = f"WARC-Date: {_dates(int(when))[0]}\r\nWARC-Filename: {filename}\r\n{_FIELDS_TYPE}"
    return Spool(_record("warcinfo", _record_id(random), fields, block))


def note(url: str, fields: Iterable[tuple[str, str]], when: float, random: Random) -> bytes:
    """Builds a metadata record that says something of a URL that was not fetched."""
    block = "".join(f"{name}: {value}\r\n" for name, value in fields).encode()
    header = f"WARC-Target-URI: {_escaped(url)}\r\nWARC-Date: {_dates(int(when))[0]}\r\n"
    return _record("metadata", _record_id(random), header + _FIELDS_TYPE, block)


def derived(kind: str, fields: Mapping[str, str], block: bytes) -> bytes:
    """Builds a WET or WAT record. The same contents always give it the same record id."""
    lines = "".join(f"{name}: {_escaped(value)}\r\n" for name, value in fields.items() if value)
    return _record(kind, _record_id(Random(sha1(lines.encode() + block).digest())), lines, block)


def _streamed_response(header: bytes, response: Response) -> Iterable[bytes]:
    body = response.body.chunks()
    first = next(body, b"")
    pieces = chain((header + response.head, first), body, (_END,))
    return streamed(pieces, _is_compressible(response, first))


def _is_compressible(response: Response, start: bytes) -> bool:
    """Trying a sample of the body's `start` is slow, so the head decides where it can."""
    coding = response.header("content-encoding")
    if not coding and response.media_type.startswith(_TEXT_TYPES):
        return True
    return not (coding in _COMPRESSED and len(start) >= SAMPLE_BYTES) and worth_deflating(start)


def _record(kind: str, record_id: str, fields: str, block: bytes, level: int = LEVEL) -> bytes:
    header = _header(kind, record_id, fields, sha1(block).digest(), len(block))
    return deflated(header + block + _END, level)


def _header(kind: str, record_id: str, fields: str, block_digest: bytes, size: int) -> bytes:
    return (
        f"WARC/1.1\r\nWARC-Type: {kind}\r\nWARC-Record-ID: {record_id}\r\n{fields}"
        f"WARC-Block-Digest: {_digest_field(block_digest)}\r\nContent-Length: {size}\r\n\r\n"
    ).encode("ascii")


def _escaped(text: str) -> str:
    """Escapes all but printable ASCII, so that no value can end its line."""
    if text.isascii() and text.isprintable() and " " not in text:
        return text
    return _NOT_IN_WORD.sub(lambda run: quote(run[0], errors="replace"), text)


def _digest_field(digest: bytes) -> str:
    """Spells a SHA-1 digest in base 32, several times as fast as `base64` does.

    The bits are moved apart by halves, until each digit's five have a byte to themselves.
    """
    bits = int.from_bytes(digest)
    for low, shift in _HALVES:
        kept = bits & low
        bits = (bits ^ kept) << shift | kept
    return "sha1:" + bits.to_bytes(32).translate(_BASE32).decode()


def _record_id(random: Random) -> str:
    """A version 4 UUID, in a third of the time that `uuid` takes."""
    bits = random.getrandbits(128) & ~(0xF << 76 | 3 << 62) | 4 << 76 | 2 << 62
    digits = f"{bits:032x}"
    return f"<urn:uuid:{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}>"


@lru_cache(maxsize=16)
def _dates(second: int) -> tuple[str, str]:
    """Formats a time twice: as a WARC-Date, and as the timestamp of an index line."""
    moment = time.gmtime(second)
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", moment), time.strftime("%Y%m%d%H%M%S", moment)
