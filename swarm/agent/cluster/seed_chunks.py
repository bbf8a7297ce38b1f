"""The form in which a chunk of seeds is stored and sent.

It is one byte that says whether its author's list goes on, and then a msgpack array of the seeds,
deflated. Format 1 stored the array alone, and no array begins with either value of that byte.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence

from swarm.codec import ProtocolError, pack, unpack
from swarm.web.seeds.lists import Seed

# With the longest URLs, a chunk still fits in a message.
CHUNK_SEEDS = 400
# A chunk ends early once its URLs, requests and data come to this.
CHUNK_BYTES = 3 * 2**20
# A chunk that inflates to more than this was not made by `chunks_of`.
_MAX_INFLATED_BYTES = 2 * CHUNK_BYTES
_LAST, _MORE = b"\0", b"\1"


def chunks_of(seeds: Iterable[Seed]) -> Iterator[list[Seed]]:
    """Splits seeds into chunks. It reads no seed beyond the chunk that it yields."""
    chunk: list[Seed] = []
    size = 0
    for seed in seeds:
        chunk.append(seed)
        size += len(seed.url) + len(seed.request) + len(seed.data)
        if len(chunk) == CHUNK_SEEDS or size >= CHUNK_BYTES:
            yield chunk
            chunk = []
            size = 0
    if chunk:
        yield chunk


def packed(seeds: Sequence[Seed], more_follow: bool) -> bytes:
    return (_MORE if more_follow else _LAST) + zlib.compress(pack(seeds))


def more_follow(data: bytes) -> bool:
    """Whether the chunk's author was in the middle of a list."""
    return data.startswith(_MORE)


def seeds_in(data: bytes) -> tuple[Seed, ...]:
    """Raises `ProtocolError` if this is no chunk."""
    if data.startswith((_LAST, _MORE)):
        try:
            data = zlib.decompressobj().decompress(data[1:], _MAX_INFLATED_BYTES)
        except zlib.error as error:
            raise ProtocolError(f"an invalid chunk of seeds: {error}") from None
    return unpack(tuple[Seed, ...], data)
