"""Every message between agents, and its form on the wire.

A message is the msgpack array `[version, crawl, sender, recipient, type, fields]`. Any of them may
be lost, repeated or overtaken: each is either asked for again or safe to act on twice.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

from swarm.codec import ProtocolError, convert, pack, unpack
from swarm.exchange.link import Lane
from swarm.ring.escrow import Account
from swarm.ring.failure_detector import Beat
from swarm.ring.roster import Entry
from swarm.ring.waves import IdleState

VERSION = 1


class Report(NamedTuple):
    """What an agent says of itself. It spreads by gossip."""

    ring: int = 0  # The ring for which it has stopped fetching what it does not own.
    owes: tuple[str, ...] = ()  # Whom it has yet to hand records to, under that ring.
    seeds: dict[str, int] = {}  # noqa: RUF012  By author, the seed chunks that it has.
    accounts: dict[str, Account] = {}  # noqa: RUF012  By unit of limit.
    ended: bool = False
    orders: int = 0  # A digest of the user's orders that it has heard.
    # Nobody waits for the last two.
    load: float | None = None
    figures: bytes = b""  # Packed, since only a status looks inside.

    def is_news(self, earlier: "Report") -> bool:
        return self[:-2] != earlier[:-2]


class Revision(NamedTuple):
    incarnation: int
    number: int


@dataclass(frozen=True, slots=True)
class Hello:
    """From an agent that belongs to no crawl yet. The answer is a `Gossip` with the roster."""

    address: str


@dataclass(frozen=True, slots=True)
class Gossip:
    """One of three legs: an opening, its answer, and a roster if the two still differ."""

    address: str
    leg: int
    digest: int  # Of the sender's roster.
    roster: tuple[Entry, ...]
    beats: dict[str, Beat]
    revisions: dict[str, Revision]  # Of the reports that the sender has.
    reports: dict[str, Report]  # Those that the recipient may lack.


@dataclass(frozen=True, slots=True)
class Batch:
    """Records for the recipient's partitions: links, a hand-over or a guest's done marks."""

    number: int
    seeds: dict[str, int]  # The recipient needs these chunks to scope what it will find.
    clock: float  # The sender's wall time, by which a wait becomes the time that remains.
    records: tuple[tuple[bytes, bytes], ...]


@dataclass(frozen=True, slots=True)
class Receipt:
    """A batch has arrived. Unless `taken`, the recipient cannot use it yet."""

    number: int
    taken: bool


@dataclass(frozen=True, slots=True)
class Safe:
    """A batch is on the recipient's disk, and on those of the keepers that it names."""

    number: int
    replicas: Entry
    pins: dict[bytes, int]  # By domain, where the batch's records went on to.


@dataclass(frozen=True, slots=True)
class Piece:
    """A part of a commit, for a replica."""

    stream: int
    number: int
    clock: float
    last: bool
    data: bytes


@dataclass(frozen=True, slots=True)
class Replicated:
    stream: int
    pieces: int | None  # How many are on the replica's disk. None: it takes no more.


@dataclass(frozen=True, slots=True)
class SeedsWanted:
    author: str
    number: int


@dataclass(frozen=True, slots=True)
class SeedChunk:
    author: str
    number: int
    data: bytes


@dataclass(frozen=True, slots=True)
class Poll:
    wave: int


@dataclass(frozen=True, slots=True)
class Idle:
    wave: int
    standing: IdleState


@dataclass(frozen=True, slots=True)
class LeaseWanted:
    asked_at: float  # On the guest's clock, from which the lease will run.
    sample: tuple[bytes, ...]  # Keys of some of the links that it would fetch.


@dataclass(frozen=True, slots=True)
class Lease:
    asked_at: float
    guests: int  # The guests' half of each host's rate is shared among this many.


@dataclass(frozen=True, slots=True)
class Command:
    """From a program that holds the secret, and need not be a member."""

    address: str
    number: int
    action: str
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True)
class FileRequest:
    """From a collector, about the recipient's own files. Unlike a `Command`, it may be redone."""

    address: str
    number: int
    action: str
    argument: Any


@dataclass(frozen=True, slots=True)
class Reply:
    number: int
    error: str
    result: Any


@dataclass(frozen=True, slots=True)
class Refusal:
    """The recipient has reached an agent that it cannot work with."""

    reason: str


# A type's place here is its number on the wire.
Message = (
    Hello
    | Refusal
    | Gossip
    | Batch
    | Receipt
    | Safe
    | Piece
    | Replicated
    | SeedsWanted
    | SeedChunk
    | Poll
    | Idle
    | LeaseWanted
    | Lease
    | Command
    | Reply
    | FileRequest
)
TYPES: tuple[type[Message], ...] = get_args(Message)
_NUMBERS = {kind: number for number, kind in enumerate(TYPES)}


class Envelope(NamedTuple):
    crawl: str  # Empty from one that belongs to none.
    sender: str
    recipient: str  # Empty for whoever is at the address.
    message: Message


class UnknownVersion(ProtocolError):
    def __init__(self, version: int, address: str | None) -> None:
        super().__init__(
            f"a peer speaks version {version} of the protocol and this agent version {VERSION}: "
            "install the same release of Swarm on both"
        )
        self.address = address  # Where it can be told so.


def lane_of(message: Message) -> Lane:
    return Lane.BULK if isinstance(message, Batch | Piece | SeedChunk | Reply) else Lane.CONTROL


def encode(envelope: Envelope) -> bytes:
    return pack((VERSION, *envelope[:3], _NUMBERS[type(envelope.message)], envelope.message))


def type_of(data: bytes) -> type[Message]:
    """Of a message that we encoded ourselves."""
    return TYPES[int(unpack(tuple[Any, ...], data)[4])]


def decode(data: bytes) -> Envelope:
    parts = unpack(tuple[Any, ...], data)
    version, crawl, sender, recipient, number, fields = convert(
        tuple[int, str, str, str, int, Any], parts
    )
    # The envelope, `Hello` and `Refusal` keep their form in every version, to say just this.
    kind = TYPES[number] if 0 <= number < len(TYPES) else None
    if version != VERSION and kind is not Refusal:
        raise UnknownVersion(version, convert(Hello, fields).address if kind is Hello else None)
    if kind is None:
        raise ProtocolError(f"unknown type of message: {number}")
    return Envelope(crawl, sender, recipient, convert(kind, fields))
