"""What the crawl database holds on a URL, a host or a domain, and how two copies merge.

A record is a state-based CRDT, and `merge` is its join: idempotent, commutative and associative
(Shapiro et al., "Conflict-free Replicated Data Types", 2011). So link delivery, hand-over,
take-over and the repair after a network split are all one operation: send the record, in any
order, as often as need be.

The order of the fields is part of the stored format. `stored` says how to add one.
"""

from enum import IntEnum
from operator import attrgetter
from typing import NamedTuple

from swarm.agent.model.history import history_in
from swarm.agent.model.opic import merge_cash
from swarm.codec import pack, unpack

# A record's round rises each time that its URL is queued again, and the later round wins a merge.
# The nth retry or recrawl of the whole crawl starts at n times this, which leaves the rounds
# between for one URL's own revisits.
ROUNDS = 2**30
# A priority, of either sign, must fit in the 22 bits that a rank has for it.
MAX_PRIORITY = 2**21 - 1


class Role(IntEnum):
    """Why a URL is wanted. At one depth, the earlier role wins a merge."""

    SEED = 0
    PAGE = 1
    SITEMAP = 2
    REQUISITE = 3


class State(IntEnum):
    """How far a URL has got. Within a round, the later state wins a merge."""

    QUEUED = 0
    PARKED = 1  # Held back by a rule that may change. An agent that receives it judges it anew.
    FAILED = 2
    CAPTURED = 3


class RenderState(IntEnum):
    """How far a captured page has got in the browser. Of two copies, the later state wins."""

    NONE = 0
    ON_TRIAL = 1  # It is owed a rendering, unless pages like it turn out to gain nothing by one.
    OWED = 2
    NO_BROWSER = 3  # It has been delivered as it is. A run that has a browser renders it.
    AGAIN = 4  # It has been rendered, and is to be again only for links that a rule has dropped.
    PASSED_OVER = 5
    NOT_A_PAGE = 6
    TOO_SLOW = 7
    TOO_LARGE = 8
    CRASHED = 9
    RENDERED = 10
    PAID = 11  # It was rendered, and that found something. So it is rendered at each later visit.

    @property
    def text(self) -> str:
        """Users see these words, and counters store them."""
        return self.name.lower().replace("_", " ")


AWAITS_RENDERING = (RenderState.ON_TRIAL, RenderState.OWED)
# What a record keeps of its state when it is queued again. Any other state is dropped.
_AT_NEXT_VISIT: dict[int, int] = {
    RenderState.ON_TRIAL: RenderState.ON_TRIAL,
    RenderState.OWED: RenderState.OWED,
    RenderState.NO_BROWSER: RenderState.OWED,
    RenderState.AGAIN: RenderState.OWED,
    RenderState.TOO_SLOW: RenderState.ON_TRIAL,
    RenderState.CRASHED: RenderState.ON_TRIAL,
    RenderState.PAID: RenderState.OWED,
}

SEED, PAGE, SITEMAP, REQUISITE = Role
QUEUED, PARKED, FAILED, CAPTURED = State

# These flags survive a merge only if both records have them.
GUEST = 1  # It is a peer's URL that we found in cross-over mode, so we fetch it and never send it.
NEAR_DUPLICATE = 2  # It was found on a page that repeats others.
GUESSED = 4  # Nobody linked to it, so it is no failure if it is not there.
OFF_DOMAIN = 8  # It is the target of a seed's redirect that has left the seed's domain.
NOFOLLOW = 32  # It was found on a page that asks us not to follow its links.
SOFT_404 = 64  # It was found on an error page that its host serves at every path.
EMBEDDED_ENDLESSLY = 128  # It was found deep among documents that embed ever new ones.
OWN_DEPTH = 256  # It was reached from a seed that has a depth of its own, so `links_left` binds.
LINKED_FILE = 512  # A link in scope redirects to this file, which is wanted in scope or not.
NO_LINKS = 2048  # A program asked for it with `links=False`, so only its redirect is followed.
# These flags survive if either record has them.
BARE = 16  # It was typed with no scheme, so http is worth a try if https fails.
REQUESTED = 1024  # A program asked for it, so the rules that choose among links do not apply.
NEEDED = 8192  # A page in the browser needs it to run, so it is fetched even with no requisites.
_EITHER_FLAGS = BARE | REQUESTED | NEEDED

# The `read_at` of a requisite that has since been counted as a page, and has yet to be read as one.
UNREAD_PAGE = 2**40
# The `read_at` of a page whose links may now be followed further than when they were read. Like a
# requisite's, so that a capture which has not been counted as a page yet will be.
READ_TOO_NARROWLY = 2**39 + REQUISITE
# The `read_at` of a capture that the program must get again, since its data came later.
READ_WITHOUT_DATA = 2**41 + REQUISITE
# The `links_left` of a URL that no seed with a depth of its own reaches.
NO_LIMIT = -1
_ROLES = len(Role)


class Record(NamedTuple):
    """All that an agent knows of one URL."""

    url: str

    # The via: how the URL was reached. The shortest one wins a merge, as a whole.
    depth: int = 0
    role: int = SEED
    hops: int = 0  # Redirects and embeddings since the last link.
    scope_extension: str = ""  # What a seed's redirect added to the scope of the links found here.
    source: str = ""  # The URL that led here.
    flags: int = 0

    # What has been learnt of it. Each of these merges by itself, and the greater value wins.
    cash: bytes = b""  # Its importance, in the form that `opic` describes.
    priority: int = 0  # From the caller's `priority=` function.
    modified: int = 0  # Unix time, from a sitemap.
    history: bytes = b""  # A packed `History`.
    requeues: int = 0  # Times queued after a capture. Those fetches do not count as repeats.

    # The outcome: what became of it in its latest round. The greater wins a merge, as a whole.
    round: int = 0
    state: int = QUEUED
    attempts: int = 0
    # What its earlier visits in a continuous crawl have spent of the crawl budget.
    earlier_pages: int = 0
    earlier_bytes: int = 0
    # Where the capture is. After a revisit record, this is the capture that has the body.
    agent: str = ""
    serial: int = 0
    offset: int = 0
    size: int = 0
    status: int = 0
    page: bool = False  # Whether the capture counts as a page.
    change: str = ""  # One of `history.CHANGES`, if this is or was a page.
    reason: str = ""  # Why it failed or is parked; see `reasons`. A captured error has one too.
    detail: str = ""  # More on the reason. If queued, the spelling to ask for, if not `url`.

    # The rank under which this agent's queue lists it, or 0. It means nothing to another agent.
    queue_rank: int = 0

    # For a requisite that pages also link to, the least depth of such a link. Otherwise 0.
    link_depth: int = 0
    # Part of the outcome. If the capture's links were read by a longer via than the present one,
    # this is the `distance` of that via. Otherwise it is 0.
    read_at: int = 0

    # How far its links may be followed. Each merges by itself, and the further reach wins.
    links_left: int = NO_LIMIT  # Of the depth that a seed has of its own.
    extra_hops: int = 0  # For a page that is out of scope, the links since the last one in scope.

    # What `Request.packed` gives, which is nothing for a plain GET. The key covers it.
    request: bytes = b""
    meta: bytes = b""  # A packed `Meta`, if a program or a redirect led here.

    # Part of the outcome. A queued record has the state that its next capture is to start from.
    rendering: int = RenderState.NONE
    rendered_text: int = 0  # A digest of the words of its last rendering, or 0.

    # These three are part of the outcome.
    run: int = 0  # The stamp of the agent's run that made the capture.
    is_out_of_reach: bool = False  # Its last capture is, so the next one will be a repeat.
    # Once it has been queued after a capture, a packed `Makers`.
    makers: bytes = b""

    @property
    def via(self) -> tuple[int, int, int, str, str, int]:
        return self.depth, self.role, self.hops, self.scope_extension, self.source, self.flags


class Makers(NamedTuple):
    """A URL's captures that are no repeats, and who made them, since an agent may be forgotten."""

    total: int = 0  # It is packed first, so the greater of two packed values is the later.
    by_agent: tuple[tuple[str, int], ...] = ()


class Meta(NamedTuple):
    """What travels with a request through its redirects, as Scrapy's `meta` does."""

    requested_url: str = ""  # The URL before any redirect.
    source: str = ""  # The page that led to that URL.
    data: bytes = b""  # The program's own, packed. It is never sent to the web.
    recrawl: int = 0  # The round of the latest recrawl when the program asked.
    at: float = 0.0  # The wall time at which it asked, or 0 if no program did. A seed has 1.

    @classmethod
    def of(cls, record: Record) -> "Meta":
        meta = unpack(cls, record.meta) if record.meta else None
        # A redirect to a URL that is also linked to is not how the crawl came to it.
        return meta if meta and (meta.at or record.hops) else cls(record.url, record.source)

    def packed(self) -> bytes:
        return pack(self)


class HostState(NamedTuple):
    """What we know of a host, beyond its robots.txt files. Its times are wall times."""

    until: float  # The end of the wait that the host, or the crawl's delay, asks for.
    gap: float  # Its Crawl-delay, which a new owner must keep before it has read robots.txt.
    snooze_reason: str  # Only format 1 sets this, where it stands for `snoozed`.
    at: float = 0.0  # When this was written. The later state wins a merge.
    round: int = 0  # The crawl's round then.
    retry_at: float = 0.0  # The end of our own back-off.
    snoozed: bool = False
    failures: int = 0  # In a row.
    failing_since: float = 0.0
    origins: tuple[str, ...] = ()  # Those that have ever answered.
    good_url: str = ""  # One that it has served.
    reason: str = ""  # If it is away, how its requests fail.

    def shifted(self, seconds: float) -> "HostState":
        """The same state on a clock that is so much ahead."""
        return self._replace(
            until=self.until + seconds,
            at=self.at + seconds,
            retry_at=self.retry_at + seconds,
            failing_since=self.failing_since + seconds,
        )

    def merged_with(self, other: "HostState") -> "HostState":
        """The later state, with the earlier one's proof that the host has answered."""
        earlier, later = sorted((self, other), key=lambda state: (state.at, state))
        return later._replace(
            origins=later.origins or earlier.origins, good_url=later.good_url or earlier.good_url
        )


class RobotsFile(NamedTuple):
    """What one of a host's origins answered when asked for its robots.txt."""

    expires: float  # Wall time.
    round: int  # The crawl's round in which it was fetched.
    url: str  # Where it was found, after any redirects.
    body: bytes  # Empty if all is allowed, or if there is a `reason`.
    reason: str  # Why there are no rules, or empty if the origin has answered.
    detail: str

    @property
    def has_answered(self) -> bool:
        return not self.reason

    def is_current(self, wall_time: float, round: int, recrawl_round: int) -> bool:
        """Rules last until they expire or a recrawl begins. A failure also ends with its round."""
        if self.expires <= wall_time or self.round < recrawl_round:
            return False
        return self.has_answered or self.round == round

    def falling_back_on(self, earlier: "RobotsFile | None") -> "RobotsFile":
        """What to store. If this fetch failed, the origin's earlier rules hold for a while more."""
        if self.has_answered or earlier is None or not earlier.has_answered:
            return self
        return earlier._replace(expires=self.expires, round=self.round)

    def merged_with(self, other: "RobotsFile") -> "RobotsFile":
        """Rules win over a failure, and then the later file wins."""
        return max(self, other, key=lambda file: (file.has_answered, file.round, file))


class DomainUsage(NamedTuple):
    """What a domain has used of its budget. The greater wins a merge, compared in field order."""

    recrawl: int = 0  # The recrawl in which the pages and the bytes were counted.
    pages: int = 0
    bytes: int = 0
    near_duplicate: int = 0  # Pages that repeated an earlier one.
    hosts: int = 0  # Its hosts that another of its hosts led to.


class Pin(NamedTuple):
    """The partition in which a domain lives under `--key ip`. The lower one wins a merge."""

    partition: int


class UndecidedLinks(NamedTuple):
    """Some links of one page that wait for the rest of the seeds, as `undecided` packs them."""

    page: bytes
    links: bytes


# Whatever a key of the crawl database can hold.
Value = Record | HostState | RobotsFile | DomainUsage | Pin | UndecidedLinks

# Round and state decide. The other fields only break a tie, the same way on every agent.
_outcome_order = attrgetter(
    "round",
    "state",
    "attempts",
    "earlier_pages",
    "earlier_bytes",
    "agent",
    "serial",
    "offset",
    "size",
    "status",
    "page",
    "change",
    "reason",
    "detail",
    "run",
    "makers",
    "is_out_of_reach",
)
_CASH = Record._fields.index("cash")
_QUEUE_RANK = Record._fields.index("queue_rank")


def merge(a: Record, b: Record) -> Record:
    """Joins two records of one URL.

    The order of the arguments matters only for what agents need not agree on: the result has the
    queue rank of `a`, and its source too if the two vias are equally short.
    """
    via = b if _via_order(b) < _via_order(a) else a
    outcome = b if _outcome_order(b) > _outcome_order(a) else a
    link_depth = _least_link_depth(a, b) if via.role > PAGE else 0
    read_at = _read_at(via, outcome, a, b) if outcome.state == CAPTURED else 0
    is_alike = a.rendering == b.rendering and a.rendered_text == b.rendered_text
    rendered = outcome if is_alike else _furthest_rendered(outcome, a, b)
    # These are in the order of the fields. Keywords would make each link a quarter slower to add.
    return Record(
        via.url,
        via.depth,
        via.role,
        via.hops,
        via.scope_extension,
        via.source,
        (a.flags & b.flags) | ((a.flags | b.flags) & _EITHER_FLAGS),
        merge_cash(a.cash, b.cash),
        max(a.priority, b.priority),
        max(a.modified, b.modified),
        max(a.history, b.history),
        max(a.requeues, b.requeues),
        outcome.round,
        outcome.state,
        outcome.attempts,
        outcome.earlier_pages,
        outcome.earlier_bytes,
        outcome.agent,
        outcome.serial,
        outcome.offset,
        outcome.size,
        outcome.status,
        outcome.page,
        outcome.change,
        outcome.reason,
        outcome.detail,
        a.queue_rank,
        link_depth,
        read_at,
        max(a.links_left, b.links_left),
        min(a.extra_hops or b.extra_hops, b.extra_hops or a.extra_hops),
        max(a.request, b.request),
        min(a.meta, b.meta, key=_meta_order) if a.meta and b.meta else a.meta or b.meta,
        rendered.rendering,
        rendered.rendered_text,
        outcome.run,
        outcome.is_out_of_reach,
        outcome.makers,
    )


def requeued(record: Record, round: int) -> Record:
    """The record with its outcome cleared, queued in this round."""
    # A retry or a recrawl of the whole crawl starts the URL's spending again.
    keeps_spending = round // ROUNDS == record.round // ROUNDS
    makers = record.makers
    if record.agent and not makers:
        makers = pack(Makers(record.requeues + 1, ((record.agent, 1),)))
    return Record(
        url=record.url,
        depth=record.depth,
        role=record.role,
        hops=record.hops,
        scope_extension=record.scope_extension,
        source=record.source,
        flags=record.flags,
        cash=record.cash,
        priority=record.priority,
        modified=record.modified,
        history=record.history,
        requeues=record.requeues + 1 if record.state == CAPTURED else record.requeues,
        link_depth=record.link_depth,
        links_left=record.links_left,
        extra_hops=record.extra_hops,
        request=record.request,
        meta=record.meta,
        rendering=_AT_NEXT_VISIT.get(record.rendering, RenderState.NONE),
        rendered_text=record.rendered_text if record.rendering in _AT_NEXT_VISIT else 0,
        is_out_of_reach=record.is_out_of_reach,
        makers=makers,
        round=round,
        state=QUEUED,
        earlier_pages=record.earlier_pages if keeps_spending else 0,
        earlier_bytes=record.earlier_bytes if keeps_spending else 0,
    )


def given_up(record: Record, round: int) -> Record:
    """The record queued because its capture is lost, and nobody counts it as work any more."""
    makers = record.makers and _count_capture(record.makers, record.agent, -1)
    return requeued(record, round)._replace(requeues=record.requeues, makers=makers)


def out_of_reach(record: Record) -> Record:
    """The record queued for an unconditional request, since we need a body that we cannot read."""
    history = history_in(record.history).without_capture().packed()
    return requeued(record, record.round + 1)._replace(history=history, is_out_of_reach=True)


def makers_after_capture(record: Record, agent: str) -> bytes:
    """The `makers` of a queued record, once this agent has captured its URL."""
    if not record.makers or record.is_out_of_reach:
        return record.makers
    return _count_capture(record.makers, agent, 1)


def _count_capture(packed: bytes, agent: str, sign: int) -> bytes:
    makers = unpack(Makers, packed)
    counts = dict(makers.by_agent)
    counts[agent] = max(0, counts.get(agent, 0) + sign)
    return pack(Makers(max(0, makers.total + sign), tuple(sorted(counts.items()))))


def distance(record: Record) -> int:
    """How far a URL is from a seed. At one depth, a page is nearer than a requisite."""
    return _ROLES * record.depth + record.role


def is_linked_requisite(record: Record, max_depth: int | None) -> bool:
    """Whether it was fetched as a requisite, and a link within the depth limit makes it a page."""
    if record.page or not (200 <= record.status < 300 or record.status == 304):
        return False
    if record.role <= PAGE:
        return record.read_at % _ROLES == REQUISITE
    within_limit = max_depth is None or record.link_depth <= max_depth
    return record.role == REQUISITE and record.link_depth > 0 and within_limit


def needs_rereading(record: Record, max_depth: int | None) -> bool:
    """Whether reading its capture again would yield a page, or bring links within the limit."""
    if record.read_at >= READ_TOO_NARROWLY or is_linked_requisite(record, max_depth):
        return True
    if max_depth is None or record.status >= 400:
        return False
    return record.depth <= max_depth and record.depth < record.read_at // _ROLES


def rescheduled(record: Record) -> Record:
    """The record queued for one more visit of a continuous crawl, whose budget counts them all."""
    return requeued(record, record.round + 1)._replace(
        earlier_pages=record.earlier_pages + 1 if record.page else record.earlier_pages,
        earlier_bytes=record.earlier_bytes + record.size,
    )


def with_queue_rank(record: Record, rank: int) -> Record:
    """`record._replace(queue_rank=rank)` in half the time, since every new link needs it."""
    fields = list(record)
    fields[_QUEUE_RANK] = rank
    return tuple.__new__(Record, fields)


def with_cash(record: Record, cash: bytes) -> Record:
    """`record._replace(cash=cash)` in half the time, since every new link needs it."""
    fields = list(record)
    fields[_CASH] = cash
    return tuple.__new__(Record, fields)


def same_but_for_rank(a: Record, b: Record) -> bool:
    """Whether another agent would see no difference between the two."""
    if a.queue_rank != b.queue_rank:
        a = with_queue_rank(a, b.queue_rank)
    return a == b


def _furthest_rendered(outcome: Record, a: Record, b: Record) -> Record:
    if _outcome_order(a) != _outcome_order(b):
        return outcome
    return max(a, b, key=lambda copy: (copy.rendering, copy.rendered_text))


def _least_link_depth(a: Record, b: Record) -> int:
    depths = (each.depth if each.role <= PAGE else each.link_depth for each in (a, b))
    return min(filter(None, depths), default=0)


def _read_at(via: Record, outcome: Record, a: Record, b: Record) -> int:
    """The `read_at` of a merged record. Of two copies of one capture, the nearer reading wins."""
    nearest = _reading_of(outcome, b if outcome is a else a)
    if a.state == b.state and _outcome_order(a) == _outcome_order(b):
        nearest = min(nearest, _reading_of(b, a))  # Then `outcome` is `a`.
    return nearest if nearest > distance(via) else 0


def _reading_of(copy: Record, other: Record) -> int:
    """The distance at which `copy` was read, unless `other` lets its links lead further."""
    read_at = copy.read_at or distance(copy)
    if other.meta != copy.meta and _brings_data(other.meta, copy.meta):
        return READ_WITHOUT_DATA
    leads_further = (
        other.links_left > max(copy.links_left, 0)
        or copy.flags & ~other.flags & (OWN_DEPTH | NO_LINKS)
        or other.flags & ~copy.flags & REQUESTED
        or 0 < other.extra_hops < (copy.extra_hops or other.extra_hops + 1)
        or (copy.role == REQUISITE and _links_to_redirect(other, copy))
        # Only a seed's redirect takes the scope along.
        or (other.role == SEED != copy.role and _redirects(copy))
    )
    return max(read_at, READ_TOO_NARROWLY) if leads_further else read_at


def _redirects(capture: Record) -> bool:
    return 300 <= capture.status < 400 and capture.status != 304


def _links_to_redirect(link: Record, requisite: Record) -> bool:
    """Whether `link` is the nearest yet to a requisite that redirects, and so to its target."""
    if not _redirects(requisite):
        return False
    if link.role <= PAGE:
        return not requisite.link_depth or link.depth < requisite.link_depth
    return 0 < link.link_depth < (requisite.link_depth or link.link_depth + 1)


def _meta_order(packed: bytes) -> tuple[bool, bool, int, float, bytes]:
    """The lowest wins: the first data that a program gave in the latest recrawl."""
    meta = unpack(Meta, packed)
    return not meta.data, not meta.at, -meta.recrawl, meta.at, packed


def _brings_data(new: bytes, old: bytes) -> bool:
    """Whether a capture that was made under the `old` meta is news to the program under `new`."""
    offered, had = (unpack(Meta, each) if each else Meta() for each in (new, old))
    if not offered.data or offered.data == had.data:
        return False
    return not had.data or offered.recrawl > had.recrawl


def _via_order(record: Record) -> tuple[int, int, int, int, str, str]:
    """The lowest is the shortest via. The URL breaks a tie between two spellings of one key."""
    extension = record.scope_extension
    return record.depth, record.role, record.hops, len(extension), extension, record.url
