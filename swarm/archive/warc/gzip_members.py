"""Makes gzip members, and spends no time on what is compressed already."""

import struct
import zlib
from collections.abc import Iterable, Iterator

from isal import isal_zlib

# Level 0 is faster but its fixed codes grow binary data by a fifth; 2 and 3 save under 1%.
LEVEL = 1
# For a record that is mostly headers. Choosing codes for so little takes thrice the time of the
# rest, and would save about 150 bytes.
HEADERS_LEVEL = 0
# Deflating runs at a tenth of the speed of storing, so it must save at least this share.
LEAST_SAVING = 0.05
SAMPLE_BYTES = 2048

_GZIP = 31  # zlib's number for the gzip wrapper.
_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
_BLOCK_BYTES = 0xFFFF
_LAST_BLOCK = b"\x03\x00"  # An empty one.


def deflated(data: bytes, level: int = LEVEL) -> bytes:
    """Compresses `data` into one whole gzip member."""
    return isal_zlib.compress(data, level, _GZIP)


def worth_deflating(chunk: bytes) -> bool:
    """Judges by the end of a body's first chunk, past the header that media files begin with."""
    sample = chunk[-SAMPLE_BYTES:]
    return len(sample) < SAMPLE_BYTES or len(deflated(sample)) < SAMPLE_BYTES * (1 - LEAST_SAVING)


def stored(data: bytes) -> bytes:
    """Makes one whole gzip member of `data` as it is, in RFC 1951's non-compressed blocks."""
    pieces = [_HEADER]
    for start in range(0, len(data), _BLOCK_BYTES):
        block = data[start : start + _BLOCK_BYTES]
        pieces += (struct.pack("<BHH", 0, len(block), len(block) ^ 0xFFFF), block)
    pieces += (_LAST_BLOCK, struct.pack("<II", isal_zlib.crc32(data), len(data) % 2**32))
    return b"".join(pieces)


def streamed(chunks: Iterable[bytes], deflate: bool) -> Iterator[bytes]:
    """Yields one gzip member in pieces. With `deflate` false, the data is stored as it is.

    It takes both libraries: only zlib can store without compressing, and isal's CRC is faster.
    """
    packer = isal_zlib.compressobj(LEVEL, wbits=-15) if deflate else zlib.compressobj(0, wbits=-15)
    checksum = size = 0
    yield _HEADER
    for chunk in chunks:
        checksum = isal_zlib.crc32(chunk, checksum)
        size += len(chunk)
        yield packer.compress(chunk)
    yield packer.flush() + struct.pack("<II", checksum, size % 2**32)
