"""Undoes Content-Encoding in bounded pieces. Whatever decodes is used, and nothing raises."""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import cast

import brotli  # type: ignore[import-untyped]
import deflate
from isal import isal_zlib as zlib

from swarm.zstd import zstd

# A misconfigured proxy compresses twice; nobody does it more often.
MAX_CODINGS = 3
# Input that a limited read may use beyond twice its limit, so that endless empty blocks end.
MAX_EXTRA_INPUT_BYTES = 2**20
# The largest window that RFC 9659 lets a server use is 8 MB. This allows 32.
MAX_ZSTD_WINDOW_LOG = 25

_OUTPUT_BYTES = 256 * 2**10
_INPUT_BYTES = 16 * 2**10
_TAIL_BYTES = 12  # The gzip trailer, and two line ends.
# isal's type stub declares its error as an instance.
_ERRORS = (cast(type[Exception], zlib.error), brotli.error, zstd.ZstdError)
# The values of zlib's `wbits` that select each format.
_GZIP = 16 + zlib.MAX_WBITS
_ZLIB = zlib.MAX_WBITS
_BARE_DEFLATE = -zlib.MAX_WBITS

# Gives a body's bytes, from the start each time that it is called.
Source = Callable[[], Iterable[bytes]]
_Codec = Callable[[Iterator[bytes]], Iterator[bytes]]


class _Unfinished(Exception):
    """A codec's input ended before its stream did."""


def decode(source: Source, codings: Sequence[str], limit: int | None) -> Iterator[bytes]:
    """At most `limit` bytes of `source` with `codings` undone. An unknown coding is skipped."""
    for coding in [name for name in reversed(codings) if name in _CODECS][:MAX_CODINGS]:
        source = partial(_undo, _CODECS[coding], source, input_limit(limit))
    return capped(source(), limit)


def gunzip(data: bytes, limit: int) -> bytes | None:
    """What `decode` gives, if `data` is one sound gzip member within `limit`. Otherwise None.

    libdeflate takes under half of isal's time, but cannot stream, and must be told the size.
    """
    size = int.from_bytes(data[-4:], "little")
    if not 0 < size <= limit:
        return None
    try:
        output = deflate.gzip_decompress(data, size)
    except deflate.DeflateError:
        return None
    # It stops silently after the first member, so we look for where that member's trailer is.
    trailer = struct.pack("<II", deflate.crc32(output), len(output))
    return bytes(output) if data.find(trailer) == len(data) - len(trailer) else None


def ends_early(source: Source, coding: str, limit: int) -> bool:
    """Whether `source` stops in the middle of a compressed stream, within `limit` decoded bytes."""
    if coding not in _CODECS:
        return False
    try:
        for _ in capped(_CODECS[coding](_slices(source())), limit):
            pass
    except _Unfinished:
        return True
    except _ERRORS:
        pass
    return False


def input_limit(limit: int | None) -> int | None:
    """How many encoded bytes may be read to get `limit` decoded ones."""
    return None if limit is None else 2 * limit + MAX_EXTRA_INPUT_BYTES


def capped(pieces: Iterable[bytes], limit: int | None) -> Iterator[bytes]:
    """The first `limit` bytes of `pieces`, with no empty piece."""
    for piece in pieces:
        if limit is not None:
            piece = piece[:limit]
            limit -= len(piece)
        if piece:
            yield piece
        if limit == 0:
            return


def _undo(codec: _Codec, source: Source, limit: int | None) -> Iterator[bytes]:
    """Undoes one coding, as far as the input is sound. A body not in that coding passes through."""
    has_output = False
    try:
        for output in codec(_slices(capped(source(), limit))):
            if output:
                has_output = True
                yield output
    except _Unfinished:
        pass
    except _ERRORS:
        if not has_output:
            yield from source()


def _slices(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Cuts the input into slices, and its last few bytes into one slice each.

    zlib and brotli discard all the output of a call that fails. This way the page is out before
    the decoder meets a wrong checksum or a stray line end, both of which browsers forgive.
    """
    tail = b""
    for piece in pieces:
        for start in range(0, len(piece), _INPUT_BYTES):
            part = tail + piece[start : start + _INPUT_BYTES]
            part, tail = part[:-_TAIL_BYTES], part[-_TAIL_BYTES:]
            if part:
                yield part
    for index in range(len(tail)):
        yield tail[index : index + 1]


def _zlib_family(pieces: Iterator[bytes], *, bare: bool = False) -> Iterator[bytes]:
    """Servers mix up gzip, zlib and bare deflate, so the first bytes decide.

    Input with neither header is taken as bare deflate if `bare`, and otherwise as not encoded.
    """
    start = b""
    while len(start) < 2 and (piece := next(pieces, b"")):
        start += piece
    pieces = chain([start], pieces)
    if start[:2] == b"\x1f\x8b":
        yield from _inflate(_GZIP, pieces)
    elif _is_zlib_header(int.from_bytes(start[:2])):
        yield from _inflate(_ZLIB, pieces)
    elif bare:
        yield from _inflate(_BARE_DEFLATE, pieces)
    else:
        yield from pieces


def _is_zlib_header(header: int) -> bool:
    """By RFC 1950: deflate, a window of at most 32 KiB, no dictionary, and a sound checksum."""
    return header & 0x8F20 == 0x0800 and header % 31 == 0


def _inflate(window: int, pieces: Iterator[bytes]) -> Iterator[bytes]:
    decoder = zlib.decompressobj(window)
    is_whole = False  # Stray bytes after a whole member do not make it unfinished.
    for piece in pieces:
        while True:
            yield (output := decoder.decompress(piece, _OUTPUT_BYTES))
            is_whole = decoder.eof or (is_whole and not output)
            if decoder.eof:
                if window != _GZIP:  # Only gzip may have further members.
                    return
                piece = decoder.unused_data
                decoder = zlib.decompressobj(window)
            elif not (piece := decoder.unconsumed_tail) and len(output) < _OUTPUT_BYTES:
                break
    if not is_whole:
        raise _Unfinished


def _brotli(pieces: Iterator[bytes]) -> Iterator[bytes]:
    decoder = brotli.Decompressor()
    for piece in pieces:
        while output := decoder.process(piece, output_buffer_limit=_OUTPUT_BYTES):
            yield output
            piece = b""
        if decoder.is_finished():
            return
    raise _Unfinished


def _zstd(pieces: Iterator[bytes]) -> Iterator[bytes]:
    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: MAX_ZSTD_WINDOW_LOG}
    decoder = zstd.ZstdDecompressor(options=options)
    is_whole = False
    for piece in pieces:
        while piece:
            yield (output := decoder.decompress(piece, _OUTPUT_BYTES))
            while not decoder.eof and not decoder.needs_input:
                yield decoder.decompress(b"", _OUTPUT_BYTES)
            piece = decoder.unused_data
            is_whole = decoder.eof or (is_whole and not output)
            if decoder.eof:
                decoder = zstd.ZstdDecompressor(options=options)
    if not is_whole:
        raise _Unfinished


_CODECS: dict[str, _Codec] = {
    "gzip": _zlib_family,
    "x-gzip": _zlib_family,
    "deflate": partial(_zlib_family, bare=True),
    "br": _brotli,
    "zstd": _zstd,
}
