"""The two ways in which WARC files are compressed: gzip members, and Zstandard frames.

A `.warc.zst` file may begin with a skippable frame that holds the dictionary of all the others, as
the IIPC's "Zstandard Compression for WARC Files" lays down.
"""

from collections.abc import Callable
from functools import partial
from typing import BinaryIO, NamedTuple, Protocol, cast

from isal import igzip_lib

from swarm.zstd import zstd

GZIP_MAGIC = b"\x1f\x8b\x08"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# The specification asks readers for 8 MiB, and real dictionaries are smaller still.
MAX_DICTIONARY_BYTES = 16 * 2**20
# What a decompressor raises for bad data.
DAMAGE = cast(tuple[type[Exception], ...], (igzip_lib.IsalError, zstd.ZstdError))

_DICTIONARY_MAGIC = b"\x5d\x2a\x4d\x18"
_FRAME_HEADER_BYTES = 8


class Decompressor(Protocol):
    """The decompressor of one member, with the interface of the standard library's."""

    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int, /) -> bytes: ...


class Compression(NamedTuple):
    """How one file is compressed."""

    unit: str  # What the format calls a member, for messages.
    magic: bytes  # What each member begins with.
    decompressor: Callable[[], Decompressor]
    first_member: int = 0  # Its offset.


GZIP = Compression(
    "a gzip member", GZIP_MAGIC, partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_GZIP)
)
_ZSTD = Compression("a Zstandard frame", ZSTD_MAGIC, zstd.ZstdDecompressor)


def compression_of(file: BinaryIO, suffixes: list[str]) -> Compression | None:
    """Tells from the start of a file, which must not have been read yet. None means plain."""
    start = file.read(_FRAME_HEADER_BYTES)
    if start.startswith(_DICTIONARY_MAGIC):
        return _with_dictionary(file, int.from_bytes(start[4:], "little"))
    for compression in (GZIP, _ZSTD):
        if start.startswith(compression.magic):
            return compression
    if start.startswith((b"WAR", b"fil")):
        return None
    # The name counts too, since the damage may be in the very first bytes.
    if ".zst" in suffixes:
        return _ZSTD
    return GZIP if ".gz" in suffixes else None


def _with_dictionary(file: BinaryIO, size: int) -> Compression:
    """If the dictionary is bad or too large, each frame that needs it then shows as damaged."""
    if size > MAX_DICTIONARY_BYTES:
        return _ZSTD
    try:
        content = file.read(size)
        if content.startswith(ZSTD_MAGIC):
            content = zstd.ZstdDecompressor().decompress(content, MAX_DICTIONARY_BYTES)
        decompressor = partial(zstd.ZstdDecompressor, zstd.ZstdDict(content))
        decompressor()
    except (zstd.ZstdError, ValueError):
        return _ZSTD
    return _ZSTD._replace(decompressor=decompressor, first_member=_FRAME_HEADER_BYTES + size)
