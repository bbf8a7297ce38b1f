"""Reads anyone's WARC and ARC files: plain, or in gzip or Zstandard, by the record or whole.

A record is handed out only once all of it has been read, so none is ever torn. Damage
is an `ArchiveFault` with its offset, and reading goes on at the next record.
"""

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import chain
from typing import BinaryIO, NamedTuple

from swarm.archive.storage.layout import OPEN, AnyPath, PathName, locate, uploaded_as
from swarm.archive.warc import dates
from swarm.archive.warc.compression import compression_of
from swarm.archive.warc.record import ArchiveFault, RecordPlace, WarcRecord
from swarm.archive.warc.stream import BrokenMember, InflatingStream
from swarm.errors import SwarmError
from swarm.web.http.spool import Spool

# For a record's header and for an HTTP head. Real ones are a hundred times smaller.
MAX_HEADER_BYTES = 2**20
# Records are read one at a time, so a body of this size is not worth a temporary file.
MAX_HELD_BYTES = 2 * 2**20

_VERSION = re.compile(rb"(?:\xef\xbb\xbf)?WARC/[0-9]+\.[0-9]+[ \t\r]*\n")
# A header as nearly all are written, which is quicker to read in one go than by the line.
_PLAIN_HEADER = re.compile(rb"(?:[A-Za-z0-9-]+:[ -~]*\r\n)+\r\n")
_PLAIN_HEADER_BYTES = 2048
# An HTTP head that does not end within this is taken to, when a record is only looked at.
_OUTLINE_BYTES = 2**16
_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r\n\r\r\n")
_LEADING_SPACE = re.compile(rb"\s{1,1024}")
_HTTP_START = re.compile(rb"\s*+(?:HTTP/|[A-Z-]+ [^\n]* HTTP/[0-9.]+\r*\n)", re.I)
_LENGTH = re.compile(r"[0-9]{1,18}")
_ARC_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
_ARC_ADDRESS_AND_DATE = re.compile(r" ([0-9A-Fa-f.:]{1,45}|-) ([0-9]{14}) (\S*)")


class ReadPosition(NamedTuple):
    """A point in an archive file from which a reader can go on."""

    offset: int = 0
    skip: int = 0  # Inflated bytes to pass over from `offset`, if records share a gzip member.
    # This may not be the start of a record: look for the next one, and report no fault before it.
    resyncing: bool = False
    is_warc: bool = False  # The file is known to be WARC, and not ARC.


class _Damaged(Exception):
    """What is wrong with the record that was being read."""


class _Truncated(_Damaged):
    """The file ends inside the record. That is no fault in a file that is still being written."""


def _refuse(fault: ArchiveFault) -> None:
    raise SwarmError(f"{fault}. Run `swarm verify` to see all that is wrong with the file.")


def records(
    path: PathName,
    start: int = 0,
    end: int | None = None,
    on_fault: Callable[[ArchiveFault], object] = _refuse,
) -> Generator[WarcRecord, None, None]:
    """Yields the whole records at offsets from `start`, which must be a record's, up to `end`.

    A fault raises `SwarmError` unless `on_fault` takes it. The unfinished tail of a file that
    is still being written is no fault.
    """
    with closing(WarcReader(locate(path))) as reader:
        yield from reader.records(ReadPosition(start), end, on_fault)


def record_at(place: RecordPlace) -> WarcRecord | None:
    """Reads the record that begins exactly there, if a whole one does."""
    with closing(WarcReader(place.file)) as reader:
        start = ReadPosition(place.offset, place.skip)
        record = next(reader.records(start, place.offset + 1, lambda fault: None), None)
    return record if record and record.skip == place.skip else None


def warcinfo_of(path: AnyPath) -> dict[str, str]:
    """The fields of the `warcinfo` record that a file begins with, if it does."""
    with closing(records(path, end=1, on_fault=lambda fault: None)) as found:
        first = next(found, None)
    info = next(first.body.chunks(), b"") if first and first.kind == "warcinfo" else b""
    return dict(re.findall(r"^([\w-]+): *(.*?)\r?$", info.decode(errors="replace"), re.MULTILINE))


def _open(path: AnyPath) -> tuple[AnyPath, BinaryIO]:
    """Opens a file, and follows it if it has been sealed or uploaded since it was listed."""
    try:
        return path, path.open("rb", buffering=0)
    except FileNotFoundError:
        if uploaded := uploaded_as(path):
            return _open(uploaded)
        if path.suffix != OPEN:
            raise
        return _open(path.with_name(path.name.removesuffix(OPEN)))  # It has just been sealed.


class WarcReader:
    """An open WARC or ARC file, whose records can be read from any position."""

    def __init__(self, path: AnyPath) -> None:
        self._path, self._file = _open(path)
        self._stream = InflatingStream(self._file, compression_of(self._file, self._path.suffixes))
        self._on_fault: Callable[[ArchiveFault], object] = _refuse
        self._is_warc = False  # Once known, no line of a body can pass for an ARC header.
        self._resyncing = False  # After a fault, no other is reported until the next whole record.

    def close(self) -> None:
        self._file.close()

    def position(self) -> ReadPosition:
        """The position just past the last record that was yielded."""
        return ReadPosition(*self._stream.position(), self._resyncing, self._is_warc)

    def records(
        self, start: ReadPosition, end: int | None, on_fault: Callable[[ArchiveFault], object]
    ) -> Iterator[WarcRecord]:
        """Yields the whole records that begin from `start` and before the offset `end`."""
        stream = self._stream
        self._on_fault = on_fault
        offset, skip, self._resyncing, self._is_warc = start
        growing = self._path.suffix == OPEN
        arrived = False
        while True:
            try:
                if not arrived:
                    arrived = True
                    stream.go_to(offset, skip)
                offset, skip = stream.position()
                if end is not None and offset >= end:
                    return
                line = stream.line(MAX_HEADER_BYTES)
                if not line:
                    return
                record = self._record(line, offset, skip) if line.strip() else None
            except BrokenMember as member:
                if member.truncated and growing:
                    return
                what = "is cut short" if member.truncated else "is damaged"
                self._fault(member.offset, f"{member.unit} {what}")
                if not stream.find_member(member.offset + 1):
                    return
            except _Damaged as damage:
                if not (growing and isinstance(damage, _Truncated)):
                    self._fault(offset, str(damage))
            else:
                if record:
                    self._resyncing = False
                    yield record

    def outline(self, offset: int, skip: int) -> tuple[dict[str, str], bytes]:
        """A record's WARC headers and HTTP head, without its body. Both are empty if damaged."""
        try:
            self._stream.go_to(offset, skip)
            headers = self._headers(self._stream.line(MAX_HEADER_BYTES))
            size = min(int(headers["content-length"]), _OUTLINE_BYTES)
            return headers, _split_http_head(self._block(size, "-"), headers)[0]
        except (BrokenMember, _Damaged):
            return {}, b""

    def _fault(self, offset: int, what: str) -> None:
        if not self._resyncing:
            self._resyncing = True
            self._on_fault(ArchiveFault(self._path, offset, what))

    def _headers(self, line: bytes) -> dict[str, str]:
        """Reads the rest of the header whose first line is `line`."""
        if _VERSION.fullmatch(line):
            self._is_warc = True
            headers = self._warc_headers()
        elif self._is_warc or (headers := _arc_headers(line)) == {}:
            raise _Damaged("no WARC or ARC record begins here")
        if not _LENGTH.fullmatch(headers.get("content-length", "")):
            raise _Damaged("a record has no valid length")
        return headers

    def _record(self, line: bytes, offset: int, skip: int) -> WarcRecord:
        """Reads the rest of the record whose first line is `line`."""
        stream = self._stream
        headers = self._headers(line)
        block = self._block(int(headers["content-length"]), headers.get("warc-target-uri", "-"))
        head, body = _split_http_head(block, headers)
        stream.skip_newlines()
        after, inside = stream.position()
        if inside and not skip and not self._record_is_next():
            stream.check_member()  # What follows may be a sign of damage to the record itself.
        length = None if skip or inside else after - offset
        return WarcRecord(self._path, offset, skip, length, headers, head, body)

    def _warc_headers(self) -> dict[str, str]:
        if plain := _PLAIN_HEADER.match(self._stream.peek(_PLAIN_HEADER_BYTES)):
            lines = self._stream.read(plain.end())[:-4].decode("ascii").split("\r\n")
            pairs = (line.partition(":") for line in reversed(lines))
            return {name.lower(): value.strip() for name, _, value in pairs}
        fields: list[tuple[str, list[str]]] = []
        room = MAX_HEADER_BYTES
        while True:
            line = self._stream.line(room)
            room -= len(line)
            if not room:
                raise _Damaged(f"a record's header is longer than {MAX_HEADER_BYTES:,} bytes")
            if not line.endswith(b"\n"):
                raise _Truncated("the file ends inside a record's header")
            text = line.decode("utf-8", "replace")
            if text.isspace():
                return {name: " ".join(parts) for name, parts in reversed(fields)}
            if text[0] in " \t" and fields:
                fields[-1][1].append(text.strip())
            else:
                name, _, value = text.partition(":")
                fields.append((name.strip().lower(), [value.strip()]))

    def _block(self, missing: int, url: str) -> Iterator[bytes]:
        """Yields the `missing` bytes of a record's block, in pieces."""
        stream = self._stream
        start, _ = stream.position()
        while missing:
            if not stream.peek(1):
                if not stream.is_compressed and self._path.suffix != OPEN:
                    stream.seek(start)  # The length may be wrong, with records within it.
                raise _Truncated(f"the file ends {missing:,} bytes short of the record of {url!r}")
            if stream.is_compressed and not stream.position()[1] and self._record_is_next():
                raise _Damaged(f"the record of {url!r} is shorter than it says")
            piece = stream.read(missing)
            missing -= len(piece)
            yield piece

    def _record_is_next(self) -> bool:
        line = self._stream.peek(4096).partition(b"\n")[0] + b"\n"
        return bool(_VERSION.fullmatch(line) if self._is_warc else _arc_headers(line))


def _split_http_head(block: Iterator[bytes], headers: dict[str, str]) -> tuple[bytes, Spool]:
    """Parts a block into its HTTP head, if it has one, and the rest."""
    start = bytearray()  # As much of the block as has been read.
    end = 0  # The length of the HTTP head, once that is known.
    declared = headers.get("content-type", "").lower().startswith("application/http")
    if declared or headers.get("warc-type", "").lower() in ("request", "response", "revisit"):
        for piece in block:
            start += piece
            leading = _LEADING_SPACE.match(start)
            unseen = max(len(start) - len(piece) - 5, leading.end() if leading else 0)
            if blank := _BLANK_LINE.search(start, unseen):
                end = blank.end()
            if end or len(start) > MAX_HEADER_BYTES:
                break
        else:
            end = len(start)
        if not _HTTP_START.match(start):
            end = 0
    pieces = chain((bytes(memoryview(start)[end:]),), block)
    if int(headers["content-length"]) <= MAX_HELD_BYTES:
        return bytes(start[:end]), Spool(b"".join(pieces))
    body = Spool()
    for piece in pieces:
        body.write(piece)
    return bytes(start[:end]), body


def _arc_headers(line: bytes) -> dict[str, str]:
    """An ARC header line, of version 1 or 2, in WARC's words. Its URL may hold spaces."""
    text = line.decode("utf-8", "replace").rstrip()
    middle = _ARC_URL.match(text) and _ARC_ADDRESS_AND_DATE.search(text)
    if not middle:
        return {}
    url = text[: middle.start()]
    address, date, media_type = middle.groups()
    return {
        "warc-type": "warcinfo" if url.startswith("filedesc:") else "response",
        "warc-target-uri": url,
        "warc-date": dates.iso(date),
        "warc-ip-address": address,
        "content-type": media_type,
        "content-length": text.rpartition(" ")[2],
    }
