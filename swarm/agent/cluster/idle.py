"""The idle rule: when one agent may tell its peers that it has nothing left to do.

The crawl ends once every agent is idle in two waves in a row (see `termination`). An agent that
claimed to be idle while a URL was in its memory, or on its way to a peer, would end the crawl
early. So the rule is a pure function of a `Snapshot`, and anything that can hold a URL must have a
field there and a line in `why_not_idle`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from swarm.ring.waves import Unfinished

# Every start and every join has a hand-over, so a shorter one is not worth reporting.
SLOW_HAND_OVER_SECONDS = 5.0
# An idle agent waits for this. It says nothing of the crawl as a whole, so a summary omits it.
PEERS_WORK = "its peers' work"


@dataclass(kw_only=True, slots=True)
class Snapshot:
    """The facts about one agent at one moment. The defaults describe a lone agent that is idle."""

    # Whether its state is where it belongs, and on disk.
    loading: bool = False  # It is reading the seeds of its launch.
    seed_lists_unread: bool = False  # Some member has not read its seed list to the end.
    ring_empty: bool = False
    meeting_stranger: bool = False  # An agent has come, and may bring state or have lost some.
    handing_over: bool = False  # It does not yet hold every partition that it owns.
    uncommitted: bool = False  # Records, shared state or seeds have changed since the last commit.
    undelivered: bool = False  # It has records for a peer that the peer has not acknowledged.
    taking_over: bool = False  # It is merging its replica of an absent agent into its own state.
    reconciling: bool = False
    # More work may turn up, from reconciliation or a seed list, and the work so far needs tokens.
    unsure: bool = False

    # Another program shares the crawl, and must not be told that it is complete while ours lags.
    pages_untaken: bool = False
    # See `Feed.held`. They leave it idle, but its answer to a wave keeps the crawl from ending.
    pages_held: int = 0

    # Whether it has work.
    fetching: bool = False
    has_work: bool = False  # Some host has a URL that the crawl's limits allow.
    tokens_in_transit: bool = False  # A peer has not acknowledged a transfer of crawl budget.
    replicas_behind: bool = False
    # Work that does not keep it busy, and that a plain resume may finish. See `model.unfinished`.
    unfinished: tuple[Unfinished, ...] = ()

    # What only the report and the status need.
    backlog: int | None = None  # See `Feed.backlog`.
    stopped: bool = False
    started: bool = True  # As many agents as `--expect` asks for have met.
    agents_expected: int = 1
    agents_here: int = 1
    has_peers: bool = False  # Some other member is present.
    paused: bool = False
    disk_full: bool = False
    consumer_behind: bool = False
    # The addresses, by name, of the absent agents that nobody has taken over.
    missing: Mapping[str, str] = field(default_factory=dict)
    absent_readers: tuple[str, ...] = ()  # The absent agents with an unread seed list.
    hand_over_seconds: float = 0.0  # How long the present hand-over has taken.


class NotIdle(Enum):
    """A reason why an agent is not idle."""

    READING_SEEDS = auto()
    NO_RING = auto()
    MEETING_STRANGER = auto()
    HANDING_OVER = auto()
    UNCOMMITTED = auto()
    DELIVERING = auto()
    TAKING_OVER = auto()
    RECONCILING = auto()
    FEEDING = auto()
    FETCHING = auto()
    HAS_WORK = auto()
    TRANSFERRING_TOKENS = auto()
    REPLICATING = auto()


def why_not_at_rest(agent: Snapshot) -> NotIdle | None:
    """Returns None if all the agent's state is where it belongs, and on disk."""
    # Reading a long list, or looking over many hosts, takes longer than a crawl should wait for its
    # tokens. So an unsure agent answers the waves, which may then allot tokens but not end a crawl.
    if (agent.loading or agent.seed_lists_unread) and not agent.unsure:
        return NotIdle.READING_SEEDS
    if agent.ring_empty:
        return NotIdle.NO_RING
    if agent.meeting_stranger:
        return NotIdle.MEETING_STRANGER
    if agent.handing_over:
        return NotIdle.HANDING_OVER
    if agent.uncommitted:
        return NotIdle.UNCOMMITTED
    if agent.undelivered:
        return NotIdle.DELIVERING
    if agent.taking_over:
        return NotIdle.TAKING_OVER
    if agent.reconciling and not agent.unsure:
        return NotIdle.RECONCILING
    if agent.pages_untaken:
        return NotIdle.FEEDING
    return None


def why_not_idle(agent: Snapshot) -> NotIdle | None:
    """Returns None if the agent will do nothing more unless a peer or the user gives it cause."""
    if reason := why_not_at_rest(agent):
        return reason
    if agent.fetching:
        return NotIdle.FETCHING
    if agent.has_work:
        return NotIdle.HAS_WORK
    if agent.tokens_in_transit:
        return NotIdle.TRANSFERRING_TOKENS
    if agent.replicas_behind:
        return NotIdle.REPLICATING
    return None


def has_own_work(agent: Snapshot) -> bool:
    """Whether the agent can get further with no word from any peer."""
    return agent.loading or agent.fetching or agent.has_work or agent.reconciling or agent.paused


def is_crawling(agent: Snapshot) -> bool:
    """Whether the agent is at work on pages, and so is likely to have more links for its peers."""
    return (agent.fetching or agent.has_work) and not (agent.paused or agent.stopped)


def waiting_for(agent: Snapshot) -> str:
    """Completes the status's "Waiting for". It is empty if the agent is simply at work."""
    if not agent.started:
        return f"{agent.agents_expected} agents, of which {agent.agents_here} are here"
    if agent.paused:
        return "`swarm pause --off`"
    if agent.disk_full:
        return "room on the disk"
    holds_the_end = agent.pages_held and not agent.has_peers and why_not_idle(agent) is None
    has_pages = agent.pages_untaken or holds_the_end
    if agent.consumer_behind or (has_pages and not (agent.fetching or agent.has_work)):
        return "the program to take the pages that are ready"
    if agent.missing:
        agents = ", ".join(f"{name} at {address}" for name, address in agent.missing.items())
        return f"absent agents: {agents}. Restart them, or `swarm forget` one whose disk is gone"
    if agent.loading and not (agent.fetching or agent.has_work):
        return "the seeds to be read"
    if agent.absent_readers:
        return (
            f"the rest of agent {agent.absent_readers[0]}'s seeds. Restart it with them, or "
            "`swarm forget` it and add them again"
        )
    if agent.hand_over_seconds > SLOW_HAND_OVER_SECONDS:
        return "a hand-over"
    if agent.has_peers and why_not_idle(agent) is None:
        return PEERS_WORK
    return ""
