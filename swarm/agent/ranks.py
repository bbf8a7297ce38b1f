"""The order of fetching, as a number: the lowest rank goes first, within a host and among hosts.

From the top, a rank holds the level (under `--max-depth`), whether we are a guest, whether it
needs a token, the failed attempts and the depth. So whatever a limit holds back sorts after all
that it lets through, and the best rank alone tells whether there is work to do.
"""

from swarm.agent.records import HOST_KEY, REQUISITE, Record

RANK_BYTES = 6
SLOT_BYTES = HOST_KEY - 2

_MAX_DEPTH = 2**20 - 2
_ATTEMPTS, _PAGE, _GUEST, _LEVEL = 20, 23, 24, 26


def rank_of(record: Record, levelled: bool, guest: int = 0) -> int:
    """Never 0. `guest` is 1 for a host that its owner is unlikely to know, and else 2."""
    depth = min(record.depth, _MAX_DEPTH)
    return (
        (depth if levelled else 0) << _LEVEL
        | guest << _GUEST
        | (record.role != REQUISITE) << _PAGE
        | min(record.attempts, 7) << _ATTEMPTS
        | depth + 1
    )


def foremost(rank: int) -> int:
    """Ahead of every rank that the same limits hold back."""
    return rank >> _ATTEMPTS << _ATTEMPTS


def level_in(rank: int) -> int:
    return rank >> _LEVEL


def is_guests(rank: int) -> bool:
    return bool(rank >> _GUEST & 3)


def needs_token(rank: int) -> bool:
    return bool(rank >> _PAGE & 1)


def entry_of(key: bytes, rank: int) -> bytes:
    """A record's key in the queue: the host's slot, the rank, the partition and the URL's hash."""
    return key[2:HOST_KEY] + rank.to_bytes(RANK_BYTES, "big") + key[:2] + key[HOST_KEY:]


def rank_in(entry: bytes) -> int:
    return int.from_bytes(entry[SLOT_BYTES : SLOT_BYTES + RANK_BYTES], "big")


def key_in(entry: bytes) -> bytes:
    rest = SLOT_BYTES + RANK_BYTES
    return entry[rest : rest + 2] + entry[:SLOT_BYTES] + entry[rest + 2 :]
