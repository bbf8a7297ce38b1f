"""Every message between agents, and its form on the wire.

A message is the msgpack array `[version, crawl, sender, recipient, type, fields]`. Further pairs
of type and fields are *riders*: other messages for the same member, which share the envelope. Any
message may be lost, repeated or overtaken: each is either asked for again or safe to act on twice.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

from swarm.codec import ProtocolError, convert, extensible, pack, unpack
from swarm.exchange.bus import Lane
from swarm.ring.escrow import Account
from swarm.ring.failure_detector import Beat
from swarm.ring.roster import Entry
from swarm.ring.waves import IdleState

VERSION = 2
_HEAD_PARTS = 6  # The items of the array that come before any rider.


@extensible
class Report(NamedTuple):
    """What an agent says of itself. It spreads by gossip."""

    ring: int = 0  # The version of the ring under which it has begun its hand-over.
    owes: tuple[str, ...] = ()  # Whom it has yet to hand records to, under that ring.
    seeds: dict[str, int] = {}  # noqa: RUF012  By author, the seed chunks that it has.
    accounts: dict[str, Account] = {}  # noqa: RUF012  By unit of limit.
    ended: bool = False
    orders: int = 0  # A digest of the user's orders that it has heard.
    # A change in the next two is not urgent, since no peer waits for it.
    load: float | None = None  # See `ring.balance`.
    status: bytes = b""  # Packed, since only a status looks inside.
    # How many pages its program has yet to take, or None if it has none. It is news once `stopped`.
    backlog: int | None = None
    stopped: bool = False  # It starts no more requests in this run.
    full: bool = False  # Its disk has no room, so it can be nobody's replica.

    @property
    def last_backlog(self) -> int | None:
        """The backlog that it leaves behind, once it has stopped."""
        return self.backlog if self.stopped else None

    def is_news(self, earlier: "Report") -> bool:
        """Whether it differs from `earlier` in something that a peer may be waiting for."""
        return (
            self.ring != earlier.ring
            or self.owes != earlier.owes
            or self.seeds != earlier.seeds
            or self.accounts != earlier.accounts
            or self.ended != earlier.ended
            or self.orders != earlier.orders
            or self.full != earlier.full
            or self.last_backlog != earlier.last_backlog
        )


class Revision(NamedTuple):
    """The version of an agent's report. A later one compares greater, across restarts too."""

    incarnation: int
    number: int


RUN_TOKEN_BITS = 16


class Run(NamedTuple):
    """One run of an agent, and how far it has got."""

    incarnation: int
    token: int  # Random, since two copies of a folder may start with one incarnation.
    commits: int

    @property
    def stamp(self) -> int:
        """What its captures are marked with. Of one folder's runs, the later has the greater."""
        return self.incarnation << RUN_TOKEN_BITS | self.token


# Records and their acknowledgements come with their sender's run. Gossip would tell of it a moment
# later, and a restore that went back only so far would escape notice. See `joining.lineage`.
NO_RUN = Run(0, 0, 0)


@dataclass(frozen=True, slots=True)
class Hello:
    """A request to join, from an agent with no crawl yet. A `Gossip` with the roster answers it."""

    address: str


@dataclass(frozen=True, slots=True)
class Gossip:
    """One leg of a push-pull exchange: an opening, its answer, or a notice that needs none."""

    address: str
    leg: int
    digest: int  # Of the sender's roster.
    roster: tuple[Entry, ...]
    beats: dict[str, Beat]
    revisions: dict[str, Revision]  # Of the reports that the sender has.
    reports: dict[str, Report]  # Those that the recipient may lack.
    runs: tuple[Run, ...] = ()  # The sender's present run, and then its earlier ones.


@dataclass(frozen=True, slots=True)
class Diverged:
    """The answer to gossip from a `run` that lacks some of what was `seen` of the same agent."""

    run: Run
    seen: Run
    running_at: str  # The address at which that other run is still alive, if it is.


@dataclass(frozen=True, slots=True)
class Batch:
    """Records for the recipient's partitions: links, a hand-over or a guest's done records."""

    number: int
    seeds: dict[str, int]  # The recipient needs these chunks to scope what it will find.
    clock: float  # The sender's wall time, by which a wait becomes the time that remains.
    records: tuple[tuple[bytes, bytes], ...]
    may_hold: float = 0.0  # For how many seconds each answer to it may wait. See `answers`.
    run: Run = NO_RUN


@dataclass(frozen=True, slots=True)
class Receipt:
    """The answer that a batch has arrived. Unless `taken`, it must be sent again later."""

    number: int
    taken: bool
    held: float = 0.0  # For how many seconds this answer waited to be sent.


@dataclass(frozen=True, slots=True)
class Safe:
    """The answer that a batch is on its recipient's disk, and on those of the replicas named."""

    number: int
    replicas: Entry
    # Under `--key ip`: by domain, the partition that its records went on to.
    pins: dict[bytes, int]
    held: float = 0.0  # For how many seconds this answer waited to be sent.
    run: Run = NO_RUN


@dataclass(frozen=True, slots=True)
class ReadAgain:
    """An owner's request that the recipient read its capture of a URL again, by this record."""

    key: bytes
    record: bytes


@dataclass(frozen=True, slots=True)
class Piece:
    """A part of a commit, for a replica."""

    stream: int
    number: int
    clock: float
    last: bool
    data: bytes
    run: Run = NO_RUN


@dataclass(frozen=True, slots=True)
class Replicated:
    """A replica's acknowledgement of the pieces of one stream."""

    stream: int
    pieces: int | None  # How many are on the replica's disk. None: it takes no more.
    gap: bool = False  # It has dropped a later piece, because the next one has not come.


@dataclass(frozen=True, slots=True)
class SeedsWanted:
    """A request for one chunk of the seeds that the agent `author` added."""

    author: str
    number: int


@dataclass(frozen=True, slots=True)
class SeedChunk:
    """The answer to `SeedsWanted`: a packed list of seeds."""

    author: str
    number: int
    data: bytes


@dataclass(frozen=True, slots=True)
class Poll:
    """A termination wave's question. The recipient answers with `Idle` once it is idle."""

    wave: int


@dataclass(frozen=True, slots=True)
class Idle:
    """The answer to a `Poll`."""

    wave: int
    state: IdleState


@dataclass(frozen=True, slots=True)
class ProgramsAwaited:
    """The poller's word that the crawl would end, but for the pages that programs still hold."""


@dataclass(frozen=True, slots=True)
class LeaseWanted:
    """A guest's request to fetch in the recipient's partitions."""

    asked_at: float  # On the guest's clock, from which the lease will run.
    sample: tuple[bytes, ...]  # Keys of some of the links that it would fetch.


@dataclass(frozen=True, slots=True)
class Lease:
    """The owner's consent to a `LeaseWanted`. A refusal is silent."""

    asked_at: float
    guests: int  # The guests' half of each host's rate is shared among this many.


@dataclass(frozen=True, slots=True)
class SideRequest:
    """A request that the owner of a URL's host GET it for us. It is repeated until answered."""

    url: str
    partition: int = 0  # Where the sender places it, which under `--key ip` may follow a pin.


@dataclass(frozen=True, slots=True)
class SideAnswer:
    """What the URL of a `SideRequest` gave. With no body, target or reason, there is no file."""

    url: str
    body: bytes = b""  # Decoded, if the status was 2xx.
    target: str = ""  # Where it redirects.
    reason: str = ""  # Why there was no sound answer.
    detail: str = ""
    is_final: bool = False  # Another try would fail in the same way.
    is_away: bool = False  # Its host is expected back, so the failure must cost no URL.


@dataclass(frozen=True, slots=True)
class RecordWanted:
    """A question to a URL's owner, from an agent whose page waits for it in the browser."""

    key: bytes


@dataclass(frozen=True, slots=True)
class RecordFound:
    """The answer to `RecordWanted`. The record is empty if the owner has none."""

    key: bytes
    progress: str
    record: bytes


@dataclass(frozen=True, slots=True)
class Command:
    """An admin request, from a program that holds the secret and need not be a member."""

    address: str
    number: int
    action: str
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True)
class FileRequest:
    """A request about the recipient's own files. Unlike a `Command`, it is safe to do twice."""

    address: str
    number: int
    action: str
    argument: Any


@dataclass(frozen=True, slots=True)
class Reply:
    """The answer to the `Command` or `FileRequest` with this number."""

    number: int
    error: str
    result: Any


@dataclass(frozen=True, slots=True)
class Refusal:
    """The answer to an agent of another crawl or another release."""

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
    | ReadAgain
    | Diverged
    | SideRequest
    | SideAnswer
    | RecordWanted
    | RecordFound
    | ProgramsAwaited
)
TYPES: tuple[type[Message], ...] = get_args(Message)
_NUMBERS = {kind: number for number, kind in enumerate(TYPES)}


class Envelope(NamedTuple):
    """A message with the names of its crawl, its sender and its recipient."""

    crawl: str  # Empty from one that belongs to none.
    sender: str
    recipient: str  # Empty for whoever is at the address.
    message: Message
    riders: tuple[Message, ...] = ()


class UnknownVersion(ProtocolError):
    """A message from a release of Swarm that speaks another version of the protocol."""

    def __init__(self, version: int, address: str | None) -> None:
        super().__init__(
            f"a peer speaks version {version} of the protocol and this agent version {VERSION}: "
            "install the same release of Swarm on both"
        )
        self.address = address  # Where it can be told so.


def lane_of(message: Message) -> Lane:
    return (
        Lane.BULK
        if isinstance(message, Batch | Piece | SeedChunk | Reply | SideAnswer)
        else Lane.CONTROL
    )


def encode(envelope: Envelope) -> bytes:
    crawl, sender, recipient, message, riders = envelope
    parts: list[object] = [VERSION, crawl, sender, recipient]
    for each in (message, *riders):
        parts += _NUMBERS[type(each)], each
    return pack(parts)


def pick(data: bytes, *kinds: type[Message]) -> list[Message]:
    """The messages of these types in an envelope of our own, without the cost of reading others."""
    _version, _crawl, _sender, _recipient, *parts = unpack(tuple[Any, ...], data)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [_read(number, fields) for number, fields in pairs if TYPES[number] in kinds]


def decode(data: bytes) -> Envelope:
    parts = unpack(tuple[Any, ...], data)
    version, crawl, sender, recipient, number, fields = convert(
        tuple[int, str, str, str, int, Any], parts[:_HEAD_PARTS]
    )
    # The envelope, `Hello` and `Refusal` keep their form in every version, so that agents of
    # different releases can tell each other why they cannot work together.
    kind = TYPES[number] if 0 <= number < len(TYPES) else None
    if version != VERSION and kind is not Refusal:
        raise UnknownVersion(version, convert(Hello, fields).address if kind is Hello else None)
    riders = tuple(
        _read(*convert(tuple[int, Any], parts[start : start + 2]))
        for start in range(_HEAD_PARTS, len(parts), 2)
    )
    return Envelope(crawl, sender, recipient, _read(number, fields), riders)


def _read(number: int, fields: object) -> Message:
    if not 0 <= number < len(TYPES):
        raise ProtocolError(f"unknown type of message: {number}")
    return convert(TYPES[number], fields)
