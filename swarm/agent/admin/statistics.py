"""The state of the whole crawl, as one agent knows it from its peers' reports."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from swarm.agent.admin.report import Activity, BusyHost, Figures, Rates, StalledHost
from swarm.agent.cluster.idle import PEERS_WORK as PEERS_WORK
from swarm.agent.model.history import CHANGES
from swarm.agent.state.shared import BLOCKED, DELAYS, PAUSED, RECRAWL, SAFE, SharedState
from swarm.codec import ProtocolError, unpack
from swarm.exchange.messages import Report
from swarm.exchange.modes import Mode
from swarm.ring.partitions import Ring

MAX_HOSTS_SHOWN = 10
# With no request for this long, nothing moves.
QUIET_SECONDS = 3.0
_AT_WORK = ("running", "joining", "leaving")


@dataclass(frozen=True)
class AgentStatistics:
    name: str
    address: str
    machine: str
    state: str  # running, stopped, joining, leaving, left, absent, taken over or forgotten.
    share: float  # Of the ring.
    replicas: tuple[str, ...]
    captures: int
    queued: int
    waiting: str
    rates: Rates
    uploaded: int  # WARC files.
    unuploaded: int  # Sealed files that wait for their upload.
    informed: bool  # It has the same orders as the agent that was asked.
    seeded: bool  # And the same seeds.


@dataclass(frozen=True)
class Pair:
    """What one agent does with the links that it finds for another."""

    agent: str
    peer: str
    mode: str  # exchange, crossover or firewall: what the adaptive mode has chosen, if it is on.
    exchange_seconds: float  # How long a link would take to reach the peer.
    retrieval_seconds: float  # The agent's median fetch.
    links: int  # Sent, like the bytes, since the crawl began.
    bytes: int
    bytes_a_second: int


@dataclass(frozen=True)
class Statistics:
    ended: str | None  # "complete", "limit" or "stopped".
    waiting: str  # What the crawl waits for, if anything.
    paused: bool
    rates: Rates
    pages: int
    changes: dict[str, int]  # Pages, by what their last visit found. Empty in a first round.
    captures: int  # Pages, requisites, redirects, errors and sitemaps.
    bytes: int
    queued: int
    failed: int
    seeds_failed: int
    failures: dict[str, int]  # By reason. An HTTP error is archived and is a failure.
    skipped: dict[str, int]  # Parked URLs, by the rule that holds them back.
    dropped: dict[str, int]  # Links not followed, by reason, once for each page that had them.
    overlap: float | None  # None in cross-over mode, where no agent knows what others fetched.
    repeats: int  # Captures of a URL that another agent has too. Exact once the crawl has ended.
    overhead: float
    sent: int  # Links sent to peers.
    traffic: dict[str, int]  # Bytes sent to peers: links, replication and gossip.
    messages: int
    malformed: int
    captures_on_absent_agents: int  # And not uploaded.
    one_disk: bool  # Replicas are wanted, and there is no peer to be one.
    seconds: float
    stages: dict[str, float]  # This agent's own, in this run.
    agents: tuple[AgentStatistics, ...]
    pairs: tuple[Pair, ...]  # Sixteen an agent at most.
    hosts: int  # Under way.
    stalled_hosts: int
    busiest: tuple[BusyHost, ...]
    stalled: tuple[StalledHost, ...]  # Those with the longest waits.
    blocked: tuple[str, ...]
    delays: dict[str, float]  # By host, where one has its own.

    def as_dict(self) -> dict[str, Any]:
        """Plain data, as `--json` prints it."""
        return asdict(self)


def gather(
    shared: SharedState,
    reports: Mapping[str, Report],
    absent: Collection[str],
    ended: str | None,
    stages: dict[str, float],
) -> Statistics:
    view, ring = shared.view, Ring(shared.view.weights if shared.view.started else {})
    tally: Counter[str] = Counter()
    work: Counter[str] = Counter()
    figures = dict.fromkeys(view.members, Figures())
    for name in figures.keys() & reports.keys():
        with suppress(ProtocolError):
            figures[name] = unpack(Figures, reports[name].figures)
        work.update(figures[name].work)
        if name in view.accountable:
            tally.update(figures[name].tally)
    captured, failures = _under("captured:", tally), _under("failed:", tally)
    captures = sum(captured.values())
    repeats = max(0, work["captures"] - tally["requeues"] - captures)
    overlap = 1 + repeats / captures if captures else 1.0
    overlap_is_unknown = shared.settings.mode == Mode.CROSSOVER and len(view.members) > 1
    revisits = shared.settings.continuous or shared.counter(RECRAWL)
    states = {name: _state(shared, name, name in absent, ended) for name in view.members}
    # The last word of an agent that is not at work says what it did, and not what it does.
    doing = {
        name: each.activity if states[name] in _AT_WORK else _at_rest(each.activity)
        for name, each in figures.items()
    }
    working = {name: figures[name] for name in figures if states[name] in _AT_WORK}
    stalled = sorted((h for a in doing.values() for h in a.stalled), key=lambda h: -h.retry_seconds)
    return Statistics(
        ended=ended,
        waiting=_waiting(shared, working, stalled, ended),
        paused=shared.roster[PAUSED].get("", False),
        rates=sum((each.rates for each in doing.values()), Rates()),
        pages=tally["pages"],
        changes={name: tally["change:" + name] for name in CHANGES} if revisits else {},
        captures=captures,
        bytes=tally["bytes"],
        queued=tally["queued"],
        failed=sum(failures.values()),
        seeds_failed=tally["seeds_failed"],
        failures=failures,
        skipped=_under("skipped:", tally),
        dropped=_under("dropped:", work),
        overlap=None if overlap_is_unknown else overlap,
        repeats=repeats,
        overhead=work["sent"] / work["captures"] if work["captures"] else 0.0,
        sent=work["sent"],
        traffic=_under("traffic:", work),
        messages=work["messages"],
        malformed=work["malformed"],
        captures_on_absent_agents=sum(
            _at_risk(captured.get(name, 0), figures[name], shared.roster[SAFE].get(name, 0))
            for name in absent
            if name in figures
        ),
        one_disk=bool(shared.settings.replicas and view.started)
        and sum(name not in absent for name in view.accountable) < 2,
        seconds=max((each.seconds for each in figures.values()), default=0.0),
        stages=stages,
        agents=tuple(
            AgentStatistics(
                name,
                *member,
                states[name],
                ring.share(name),
                tuple(view.accountable.get(name, ())),
                figures[name].work.get("captures", 0),
                figures[name].tally.get("queued", 0) if name in view.accountable else 0,
                figures[name].waiting if name in working else "",
                doing[name].rates,
                view.uploaded.get(name, 0),
                figures[name].work.get("unuploaded", 0) if shared.settings.upload else 0,
                name == shared.me or reports.get(name, Report()).orders == shared.orders,
                reports.get(name, Report()).seeds == reports.get(shared.me, Report()).seeds,
            )
            for name, member in view.members.items()
        ),
        pairs=tuple(_pairs(shared, doing)),
        hosts=sum(each.hosts for each in doing.values()),
        stalled_hosts=sum(each.stalled_hosts for each in doing.values()),
        busiest=_busiest(host for each in doing.values() for host in each.busiest),
        stalled=tuple(stalled[:MAX_HOSTS_SHOWN]),
        blocked=tuple(sorted(host for host, on in shared.roster[BLOCKED].items() if on)),
        delays={h: s for h, s in sorted(shared.roster[DELAYS].items()) if s is not None},
    )


def _at_risk(current: int, last: Figures, uploaded: int) -> int:
    """Of an agent's `current` captures. Those that it uploaded may since have been superseded."""
    return max(0, min(current, max(current, last.work.get("captures", 0)) - uploaded))


def _at_rest(last: Activity) -> Activity:
    return Activity(
        busiest=tuple(replace(host, rate=0.0) for host in last.busiest),
        retrieval_seconds=last.retrieval_seconds,
        routes=tuple(route._replace(bytes_a_second=0) for route in last.routes),
    )


def _waiting(
    shared: SharedState,
    working: Mapping[str, Figures],
    stalled: list[StalledHost],
    ended: str | None,
) -> str:
    if not working:
        return ""
    if ended:
        return "more seeds, from `swarm add`" if ended == "complete" else ""
    own = working.get(shared.me, Figures()).waiting
    if own not in ("", PEERS_WORK):
        return own
    if any(each.activity.quiet_seconds < QUIET_SECONDS for each in working.values()):
        return ""
    for name, each in working.items():
        if each.waiting not in ("", PEERS_WORK):
            return f"{each.waiting}, at agent {name}"
    if stalled:
        first = min(stalled, key=lambda host: host.host)
        return f"stalled hosts, such as {first.host} ({first.reason})"
    if any(each.activity.hosts for each in working.values()):
        return "hosts to answer, or their delay to pass"
    if shared.settings.continuous and not any(f.tally.get("queued") for f in working.values()):
        return "the next revisit to come due"
    return "links to reach their owners"


def _pairs(shared: SharedState, doing: Mapping[str, Activity]) -> Iterator[Pair]:
    mode, expected = shared.settings.mode, shared.view.expected
    for name in expected:
        for route in sorted(doing[name].routes):
            if route.peer in expected:
                chosen = Mode.CROSSOVER if route.crossing else Mode.EXCHANGE
                yield Pair(
                    *(name, route.peer, str(chosen if mode == Mode.ADAPTIVE else mode)),
                    *(route.exchange_ms / 1000, doing[name].retrieval_seconds),
                    *(route.links, route.bytes, route.bytes_a_second),
                )


def _busiest(hosts: Iterable[BusyHost]) -> tuple[BusyHost, ...]:
    """A host that has moved, or has guests, is told of by several agents."""
    sums: dict[str, BusyHost] = {}
    for each in hosts:
        old = sums.get(each.host, BusyHost("", 0, 0.0))
        sums[each.host] = BusyHost(each.host, old.requests + each.requests, old.rate + each.rate)
    ranked = sorted(sums.values(), key=lambda each: (-each.rate, -each.requests, each.host))
    return tuple(ranked[:MAX_HOSTS_SHOWN])


def _state(shared: SharedState, name: str, absent: bool, ended: str | None) -> str:
    view = shared.view
    if name not in view.expected:
        return "forgotten" if name in view.forgotten else "left"
    if absent:
        return "absent" if name in view.accountable else "taken over"
    if ended == "stopped" or (ended and not shared.settings.stay):
        return "stopped"
    return (
        "leaving" if name in view.leaving else "running" if name in view.accountable else "joining"
    )


def _under(prefix: str, counts: Counter[str]) -> dict[str, int]:
    """The counts whose names have this prefix, greatest first."""
    found = [
        (n.removeprefix(prefix), c) for n, c in counts.items() if n.startswith(prefix) and c > 0
    ]
    return dict(sorted(found, key=lambda pair: (-pair[1], pair[0])))
