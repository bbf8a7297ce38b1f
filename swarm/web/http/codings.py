"""Undoes Content-Encoding in bounded pieces. Whatever decodes is used, and nothing raises."""

import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

import brotli  # type: ignore[import-untyped]

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# A misconfigured proxy compresses twice; nobody does it more often.
MAX_CODINGS = 3
# Input that a limited read may use beyond twice its limit, so that endless empty blocks end.
MAX_EXTRA_INPUT_BYTES = 2**20
# The largest window that RFC 9659 lets a server use is 8 MB. This allows 32.
MAX_ZSTD_WINDOW_LOG = 25

_OUTPUT_BYTES = 256 * 2**10
_INPUT_BYTES = 16 * 2**10
_ERRORS = (zlib.error, brotli.error, zstd.ZstdError)

# Starts the bytes afresh each time that it is called.
Source = Callable[[], Iterable[bytes]]
_Codec = Callable[[Iterator[bytes]], Iterator[bytes]]


def decode(source: Source, codings: Sequence[str], limit: int | None) -> Iterator[bytes]:
    """At most `limit` bytes of `source`, less `codings`. An unknown coding is taken as none."""
    for coding in [name for name in reversed(codings) if name in _CODECS][:MAX_CODINGS]:
        source = partial(_undo, _CODECS[coding], source, input_limit(limit))
    return capped(source(), limit)


def input_limit(limit: int | None) -> int | None:
    return None if limit is None else 2 * limit + MAX_EXTRA_INPUT_BYTES


def capped(pieces: Iterable[bytes], limit: int | None) -> Iterator[bytes]:
    for piece in pieces:
        if limit is not None:
            piece = piece[:limit]
            limit -= len(piece)
        if piece:
            yield piece
        if limit == 0:
            return


def _undo(codec: _Codec, source: Source, limit: int | None) -> Iterator[bytes]:
    fed = given = 0

    def slices(bytewise: range) -> Iterator[bytes]:
        nonlocal fed
        fed = 0
        for piece in capped(source(), limit):
            for start in range(0, len(piece), _INPUT_BYTES):
                part = piece[start : start + _INPUT_BYTES]
                step = 1 if fed in bytewise else len(part)
                fed += len(part)
                yield from (part[at : at + step] for at in range(0, len(part), step))

    # A decoder that meets damage drops what it made in that call. So after an error, go over the
    # input again, and feed the damaged part a byte at a time.
    bytewise = range(0)
    for _ in range(2):
        made = 0
        try:
            for output in codec(slices(bytewise)):
                made += len(output)
                if made > given:
                    yield output[given - made :]
                    given = made
            return
        except _ERRORS:
            bytewise = range(fed - _INPUT_BYTES, fed)
    if not given:
        yield from source()  # It never was in this coding.


def _zlib_family(pieces: Iterator[bytes], *, bare: bool = False) -> Iterator[bytes]:
    """Servers mix up gzip, zlib and bare deflate, so the first bytes decide."""
    start = b""
    while len(start) < 2 and (piece := next(pieces, b"")):
        start += piece
    pieces = chain([start], pieces)
    if start[:2] == b"\x1f\x8b":
        yield from _inflate(31, pieces)
    elif (mark := int.from_bytes(start[:2])) & 0x8F20 == 0x0800 and mark % 31 == 0:  # RFC 1950
        yield from _inflate(15, pieces)
    else:
        yield from _inflate(-15, pieces) if bare else pieces


def _inflate(window: int, pieces: Iterator[bytes]) -> Iterator[bytes]:
    decoder = zlib.decompressobj(window)
    for piece in pieces:
        while True:
            yield (output := decoder.decompress(piece, _OUTPUT_BYTES))
            if decoder.eof:
                if window != 31:  # Only gzip has members.
                    return
                piece, decoder = decoder.unused_data, zlib.decompressobj(window)
            elif not (piece := decoder.unconsumed_tail) and len(output) < _OUTPUT_BYTES:
                break


def _brotli(pieces: Iterator[bytes]) -> Iterator[bytes]:
    decoder = brotli.Decompressor()
    for piece in pieces:
        while output := decoder.process(piece, output_buffer_limit=_OUTPUT_BYTES):
            yield output
            piece = b""
        if decoder.is_finished():
            return


def _zstd(pieces: Iterator[bytes]) -> Iterator[bytes]:
    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: MAX_ZSTD_WINDOW_LOG}
    decoder = zstd.ZstdDecompressor(options=options)
    for piece in pieces:
        while piece:
            yield decoder.decompress(piece, _OUTPUT_BYTES)
            while not decoder.eof and not decoder.needs_input:
                yield decoder.decompress(b"", _OUTPUT_BYTES)
            piece = decoder.unused_data
            if decoder.eof:
                decoder = zstd.ZstdDecompressor(options=options)


_CODECS: dict[str, _Codec] = {
    "gzip": _zlib_family,
    "x-gzip": _zlib_family,
    "deflate": partial(_zlib_family, bare=True),
    "br": _brotli,
    "zstd": _zstd,
}
