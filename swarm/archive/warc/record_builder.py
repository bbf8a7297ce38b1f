"""Builds WARC 1.1 records, each as a gzip member of its own.

A capture is a response record and then its request. An unchanged page is a revisit record,
a metadata record with the answer's head, and the request. The revisit itself is empty
because replay tools lay its head over the old body: a 304 would replay as nothing, and a
new Content-Length would misread a body that was stored in chunks.
"""

import re
import time
from collections.abc import Iterable, Mapping
from functools import lru_cache
from hashlib import sha1
from itertools import chain, product
from pathlib import Path
from random import Random
from typing import NamedTuple
from urllib.parse import quote

from swarm.archive.warc import cdxj
from swarm.archive.warc.gzip_members import deflated, streamed, worth_deflating
from swarm.errors import UsageError
from swarm.web.http.response import Response
from swarm.web.http.spool import Spool

# Past this, a capture waits in a file, so memory does not grow with body size.
MAX_HELD_BYTES = 2**20

_END = b"\r\n\r\n"
_PROFILE = "http://netpreserve.org/warc/1.1/revisit/"
_RESPONSE_TYPE = "Content-Type: application/http; msgtype=response\r\n"
_REQUEST_TYPE = "Content-Type: application/http; msgtype=request\r\n"
_NOT_IN_WORD = re.compile(r"[^!-~]+")
_NOT_IN_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
_FIELD_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_BASE32_PAIRS = list(map("".join, product("ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", repeat=2)))
_SHIFTS = range(150, -1, -10)
_TEXT_TYPES = ("text/", "application/xhtml", "application/javascript", "application/json")


class Revisit(NamedTuple):
    """The earlier capture of the same URL, in full, that an unchanged page refers to."""

    when: float
    payload_digest: bytes


class Prepared(NamedTuple):
    members: Spool
    length: int  # Of the first member, which is the one that the index names.
    line_start: str

    def close(self) -> None:
        """Frees a capture that will not be appended after all."""
        self.members.close()


def prepare(
    response: Response, when: float, revisit: Revisit | None, random: Random, scratch: Path
) -> Prepared:
    url, status = _word(response.url), response.status
    date, timestamp = _dates(int(when))
    identity = _identity(random)
    shared = f"WARC-Date: {date}\r\nWARC-Target-URI: {url}\r\n"
    if response.address:
        shared += f"WARC-IP-Address: {_word(response.address)}\r\n"
    beside = f"{shared}WARC-Concurrent-To: {identity}\r\n"
    rest = b""
    if response.request_head:
        rest = _record("request", _identity(random), beside + _REQUEST_TYPE, response.request_head)

    # Any other status means something by its head, which must be replayed as it came.
    if revisit and status in (200, 304):
        digest = _label(revisit.payload_digest)
        profile = "server-not-modified" if status == 304 else "identical-payload-digest"
        fields = (
            f"{shared}WARC-Profile: {_PROFILE}{profile}\r\n"
            f"WARC-Refers-To-Target-URI: {url}\r\n"
            f"WARC-Refers-To-Date: {_dates(int(revisit.when))[0]}\r\n"
            f"WARC-Payload-Digest: {digest}\r\n"
        )
        first = _record("revisit", identity, fields, b"")
        head = _record("metadata", _identity(random), beside + _RESPONSE_TYPE, response.head)
        line_start = cdxj.line_start(url, timestamp, cdxj.REVISIT_TYPE, 0, digest)
        return Prepared(Spool(first + head + rest), len(first), line_start)

    digest, media_type = _label(response.payload_digest), response.media_type
    fields = f"{shared}WARC-Payload-Digest: {digest}\r\n{_RESPONSE_TYPE}"
    if response.truncated:
        fields += f"WARC-Truncated: {_word(response.truncated)}\r\n"
    size = len(response.head) + len(response.body)
    header = _header("response", identity, fields, response.block_digest, size)
    pieces = chain(_response_member(header, response, media_type), (rest,))
    if size <= MAX_HELD_BYTES:
        members = Spool(b"".join(pieces))
    else:
        members = Spool(folder=scratch)
        for piece in pieces:
            members.write(piece)
    line_start = cdxj.line_start(url, timestamp, media_type, status, digest)
    return Prepared(members, len(members) - len(rest), line_start)


def info_block(info: Mapping[str, str]) -> bytes:
    """The body of each file's warcinfo record. A line break in a value becomes a space."""
    lines = []
    for name, value in {"format": "WARC File Format 1.1", **info}.items():
        if not _FIELD_NAME.fullmatch(name):
            raise UsageError(f"{name!r} cannot name a warcinfo field: use letters, digits and '-'.")
        lines.append(f"{name}: {_NOT_IN_TEXT.sub(' ', value).strip()}\r\n")
    return "".join(lines).encode("utf-8", "replace")


def warcinfo(filename: str, block: bytes, when: float, random: Random) -> Spool:
    fields = (
        f"WARC-Date: {_dates(int(when))[0]}\r\nWARC-Filename: {filename}\r\n"
        "Content-Type: application/warc-fields\r\n"
    )
    return Spool(_record("warcinfo", _identity(random), fields, block))


def derived(kind: str, fields: Mapping[str, str], block: bytes) -> bytes:
    """A record made from another. The same contents give it the same identity."""
    lines = "".join(f"{name}: {_word(value)}\r\n" for name, value in fields.items() if value)
    return _record(kind, _identity(Random(sha1(lines.encode() + block).digest())), lines, block)


def _response_member(header: bytes, response: Response, media_type: str) -> Iterable[bytes]:
    body = response.body.chunks()
    first = next(body, b"")
    # Sampling costs a tenth of a page's time, so text is taken at its word.
    text = media_type.startswith(_TEXT_TYPES) and not response.header("content-encoding")
    deflate = text or worth_deflating(first)
    if deflate and len(first) == len(response.body) <= MAX_HELD_BYTES:
        return (deflated(b"".join((header, response.head, first, _END))),)
    return streamed(chain((header + response.head, first), body, (_END,)), deflate)


def _record(kind: str, identity: str, fields: str, block: bytes) -> bytes:
    header = _header(kind, identity, fields, sha1(block).digest(), len(block))
    return deflated(header + block + _END)


def _header(kind: str, identity: str, fields: str, block_digest: bytes, size: int) -> bytes:
    return (
        f"WARC/1.1\r\nWARC-Type: {kind}\r\nWARC-Record-ID: {identity}\r\n{fields}"
        f"WARC-Block-Digest: {_label(block_digest)}\r\nContent-Length: {size}\r\n\r\n"
    ).encode("ascii")


def _word(text: str) -> str:
    """Escapes all but printable ASCII, so that no value can end its line."""
    return _NOT_IN_WORD.sub(lambda run: quote(run[0], errors="replace"), text)


def _label(digest: bytes) -> str:
    """In base 32, ten bits at a time, which is twice as fast as `base64` does it."""
    bits = int.from_bytes(digest)
    return "sha1:" + "".join([_BASE32_PAIRS[bits >> shift & 1023] for shift in _SHIFTS])


def _identity(random: Random) -> str:
    """A version 4 UUID, in a third of the time that `uuid` takes."""
    bits = random.getrandbits(128) & ~(0xF << 76 | 3 << 62) | 4 << 76 | 2 << 62
    digits = f"{bits:032x}"
    return f"<urn:uuid:{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}>"


@lru_cache(maxsize=16)
def _dates(second: int) -> tuple[str, str]:
    """As a record has it, and as an index does."""
    moment = time.gmtime(second)
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", moment), time.strftime("%Y%m%d%H%M%S", moment)
