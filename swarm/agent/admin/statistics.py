"""The statistics of the whole crawl, which any agent can add up from the reports in its gossip.

The fields of these classes are public: they are what Python programs and `--json` see.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from swarm.agent.admin.progress import Progress, nearest_limit
from swarm.agent.admin.report import Activity, BusyHost, Rates, StalledHost, StatusReport
from swarm.agent.admin.totals import count_repeats, final_tally, status_reports, total_tally
from swarm.agent.cluster.idle import PEERS_WORK
from swarm.agent.model.history import CHANGES
from swarm.agent.model.records import RenderState
from swarm.agent.model.unfinished import Cause, UnfinishedWork, describe, of_agents
from swarm.agent.state.counters import Tally, Work
from swarm.agent.state.shared import (
    BLOCKED,
    DELAYS,
    PAUSED,
    RECRAWL,
    SAFE,
    TERMINATION,
    UNFINISHED,
    SharedState,
)
from swarm.exchange.messages import Report
from swarm.exchange.modes import Mode
from swarm.ring.partitions import Ring
from swarm.ring.waves import Unfinished

MAX_HOSTS_SHOWN = 10
# If no agent has ended a request for this long, the status says what the crawl waits for.
QUIET_SECONDS = 3.0


@dataclass(frozen=True)
class AgentStatistics:
    """The state of one member of the swarm, and its part of the work."""

    name: str
    address: str
    machine: str
    state: str  # running, stopped, joining, leaving, left, absent, taken over or forgotten.
    share: float  # The fraction of the ring that it owns.
    replicas: tuple[str, ...]
    captures: int
    queued: int
    waiting: str
    rates: Rates
    uploaded: int  # How many of its WARC files are uploaded.
    unuploaded: int  # Sealed files that wait for their upload.
    informed: bool  # It has the same orders as the agent that was asked.
    seeded: bool  # It has the same seeds as that agent.


@dataclass(frozen=True)
class Pair:
    """What one agent does with the links that it finds for another."""

    agent: str
    peer: str
    mode: str  # exchange, crossover or firewall: what the adaptive mode has chosen, if it is on.
    exchange_seconds: float  # How long a link would take to reach the peer.
    retrieval_seconds: float  # The agent's median fetch.
    links: int  # The links, and then the bytes, sent since the crawl began.
    bytes: int
    bytes_a_second: int


@dataclass(frozen=True)
class RenderingStatistics:
    """What the browser has done, and what it has found that the plain pages lacked."""

    pages: int = 0
    owed: int = 0  # Pages that wait for their turn.
    no_browser: int = 0  # Pages that seem to need a browser, and had none.
    failures: dict[str, int] = field(default_factory=dict)  # By reason. These stay as fetched.
    links: int = 0
    requisites: int = 0
    texts: int = 0  # Pages that showed more text.


@dataclass(frozen=True)
class Statistics:
    """The state of the whole crawl at one moment, as one agent knows it."""

    ended: str | None  # "complete", "limit", "incomplete" or "stopped".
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
    http_fallbacks: int  # Seeds with no scheme that could not be had over https.
    failures: dict[str, int]  # By reason. An HTTP error is archived and is a failure.
    skipped: dict[str, int]  # Parked URLs, by the rule that holds them back.
    dropped: dict[str, int]  # Links not followed, by reason, once for each page that had them.
    overlap: float | None  # None in cross-over mode, where no agent knows what others fetched.
    repeats: int  # Needless second captures in the crawl's archives. Exact once it has ended.
    overhead: float  # Links sent to peers, for each capture.
    sent: int  # Links sent to peers.
    traffic: dict[str, int]  # Bytes sent to peers: links, replication and gossip.
    messages: int
    malformed: int
    captures_on_absent_agents: int  # Those that are not uploaded either.
    one_disk: bool  # Replicas are wanted, and some agent has no peer with room to be one.
    seconds: float
    stages: dict[str, float]  # This agent's timers: its seconds in each stage, in this run.
    agents: tuple[AgentStatistics, ...]
    pairs: tuple[Pair, ...]  # At most sixteen for each agent.
    hosts: int  # The hosts that are being crawled now.
    stalled_hosts: int
    busiest: tuple[BusyHost, ...]
    stalled: tuple[StalledHost, ...]  # Those with the longest waits.
    blocked: tuple[str, ...]
    delays: dict[str, float]  # By host, where one has its own.
    unfinished: tuple[UnfinishedWork, ...] = ()  # What an `incomplete` crawl has left.
    progress: Progress | None = None  # Towards the limit that it will reach first, if it has one.
    excluded: tuple[str, ...] = ()  # The patterns of `--exclude`.

    @property
    def has_failed(self) -> bool:
        """Whether it has ended with no page, because its seeds have failed."""
        # A route is counted before it is known whether its URL has a page to show it.
        pages = self.pages - self.rendering.failures.get(RenderState.NOT_A_PAGE.text, 0)
        return self.ended == "complete" and pages <= 0 and self.seeds_failed > 0

    rendering: RenderingStatistics = field(default_factory=RenderingStatistics)

    def as_dict(self) -> dict[str, Any]:
        """Plain data, as `--json` prints it."""
        return asdict(self)


def gather(
    shared: SharedState,
    reports: Mapping[str, Report],
    absent: Collection[str],
    ended: str | None,
    stages: dict[str, float],
    unheard: Collection[str] = (),
) -> Statistics:
    """Adds up the members' last reports. `stages` has this agent's own timers.

    The `unheard` have yet to report in their present run.
    """
    view, settings = shared.view, shared.settings
    statuses = status_reports(shared, reports)
    for name in statuses.keys() & unheard:
        statuses[name] = replace(statuses[name], activity=_without_rates(statuses[name].activity))
    members = {
        name: _Member(
            _state(shared, name, name in absent, ended), statuses.get(name, StatusReport())
        )
        for name in view.members
    }
    tally = final_tally(shared, reports, ended) or total_tally(shared, statuses)
    work = Work()
    for status in statuses.values():
        work.add(status.work)

    captured_by = _greatest_first(tally.captured)
    captures = sum(captured_by.values())
    failures = _greatest_first(tally.failed)
    repeats = count_repeats(shared, statuses, tally, absent, ended)
    overlap: float | None = 1 + repeats / captures if captures else 1.0
    if settings.mode == Mode.CROSSOVER and len(members) > 1:
        overlap = None
    has_revisits = settings.continuous or shared.counter(RECRAWL)
    captures_at_risk = sum(
        _at_risk(captured_by.get(name, 0), member.work, shared.roster[SAFE].get(name, 0))
        for name, member in members.items()
        if name in absent
    )
    disks = [name for name in view.accountable if name not in absent]
    on_one_disk = len(disks) < 2 or not all(view.accountable[name] for name in disks)

    activities = [member.activity for member in members.values()]
    stalled = [host for activity in activities for host in activity.stalled]
    stalled.sort(key=lambda host: -host.retry_seconds)
    delays = sorted(shared.roster[DELAYS].items())
    unfinished = _unfinished(shared, absent) if ended == "incomplete" else ()
    rates = sum((activity.rates for activity in activities), Rates())
    seconds = max((member.report.seconds for member in members.values()), default=0.0)
    timed = max((m.report.seconds - m.report.reading_seconds for m in members.values()), default=0)
    paused = shared.roster[PAUSED].get("", False)
    is_crawling = not (ended or paused)
    return Statistics(
        ended=ended,
        waiting=_crawl_waits_for(shared, members, stalled, ended),
        paused=paused,
        rates=rates,
        pages=tally.pages,
        changes={name: tally.changes[name] for name in CHANGES} if has_revisits else {},
        captures=captures,
        bytes=tally.bytes,
        queued=tally.queued,
        failed=sum(failures.values()),
        seeds_failed=tally.seeds_failed,
        http_fallbacks=max(0, tally.http_fallbacks),  # An older state did not count them.
        failures=failures,
        skipped=_greatest_first(tally.skipped),
        dropped=_greatest_first(work.dropped),
        overlap=overlap,
        repeats=repeats,
        overhead=work.links_sent / work.captures if work.captures else 0.0,
        sent=work.links_sent,
        traffic=_greatest_first(work.traffic),
        messages=work.messages,
        malformed=work.malformed,
        captures_on_absent_agents=captures_at_risk,
        one_disk=bool(settings.replicas) and view.started and on_one_disk,
        seconds=seconds,
        stages=stages,
        agents=tuple(_agents(shared, members, reports)),
        pairs=tuple(_pairs(shared, members)),
        hosts=sum(activity.hosts for activity in activities),
        stalled_hosts=sum(activity.stalled_hosts for activity in activities),
        busiest=_busiest(host for activity in activities for host in activity.busiest),
        stalled=tuple(stalled[:MAX_HOSTS_SHOWN]),
        blocked=tuple(sorted(host for host, on in shared.roster[BLOCKED].items() if on)),
        delays={host: seconds for host, seconds in delays if seconds is not None},
        progress=nearest_limit(settings, tally.pages, tally.bytes, timed, rates, is_crawling),
        excluded=tuple(settings.exclude),
        unfinished=tuple(map(describe, unfinished)),
        rendering=_rendering(tally, work),
    )


def _rendering(tally: Tally, work: Work) -> RenderingStatistics:
    count = {state: max(tally.renderings[state.text], 0) for state in RenderState}
    faults = (state for state in count if RenderState.PASSED_OVER < state < RenderState.RENDERED)
    return RenderingStatistics(
        pages=count[RenderState.AGAIN] + count[RenderState.RENDERED] + count[RenderState.PAID],
        owed=count[RenderState.ON_TRIAL] + count[RenderState.OWED],
        no_browser=count[RenderState.NO_BROWSER],
        failures=_greatest_first(Counter({state.text: count[state] for state in faults})),
        links=work.found_by_rendering["links"],
        requisites=work.found_by_rendering["requisites"],
        texts=work.found_by_rendering["texts"],
    )


def _unfinished(shared: SharedState, absent: Collection[str]) -> tuple[Unfinished, ...]:
    end = shared.roster[TERMINATION].get("")
    if end and end.stamp and end.ended == "incomplete":
        return shared.roster[UNFINISHED].get("", ())
    return (of_agents(Cause.AGENTS_AWAY, absent),)  # This agent has ended by itself.


class _Member:
    """One member's state and last status report."""

    def __init__(self, state: str, report: StatusReport) -> None:
        self.state = state
        self.report = report
        self.tally = Tally.from_names(report.tally)
        self.work = Work.from_names(report.work)
        self.at_work = state in ("running", "joining", "leaving")
        # The last report of an agent that is no longer at work has rates that no longer hold.
        self.activity = report.activity if self.at_work else _without_rates(report.activity)


def _state(shared: SharedState, name: str, absent: bool, ended: str | None) -> str:
    view = shared.view
    if name not in view.expected:
        return "forgotten" if name in view.forgotten else "left"
    if absent:
        return "absent" if name in view.accountable else "taken over"
    if ended == "stopped" or (ended and not shared.settings.stay):
        return "stopped"
    if name in view.leaving:
        return "leaving"
    return "running" if name in view.accountable else "joining"


def _without_rates(last: Activity) -> Activity:
    return Activity(
        busiest=tuple(replace(host, rate=0.0) for host in last.busiest),
        retrieval_seconds=last.retrieval_seconds,
        routes=tuple(route._replace(bytes_a_second=0) for route in last.routes),
    )


def _at_risk(current: int, work: Work, uploaded: int) -> int:
    """How many of an agent's `current` captures may be on its disk alone.

    Some of those that it `uploaded` may since have been superseded. So the uploads are taken off
    all that it has ever captured, and not off what is current.
    """
    ever = max(current, work.captures)
    return max(0, min(current, ever - uploaded))


def _crawl_waits_for(
    shared: SharedState,
    members: Mapping[str, _Member],
    stalled: list[StalledHost],
    ended: str | None,
) -> str:
    """What holds up this agent or, if no agent is fetching, the whole crawl."""
    working = {name: member for name, member in members.items() if member.at_work}
    if not working:
        return ""
    if ended:
        return "more seeds, from `swarm add`" if ended == "complete" else ""
    waits = {
        name: member.report.waiting
        for name, member in working.items()
        if member.report.waiting not in ("", PEERS_WORK)
    }
    if shared.me in waits:
        return waits[shared.me]
    if any(member.activity.quiet_seconds < QUIET_SECONDS for member in working.values()):
        return ""
    if waits:
        name = next(iter(waits))
        return f"{waits[name]}, at agent {name}"
    if stalled:
        first = min(stalled, key=lambda host: host.host)
        remedy = "`swarm block HOST` gives one up"
        return f"stalled hosts, such as {first.host} ({first.reason}): {remedy}"
    if any(_rendering(member.tally, member.work).owed for member in working.values()):
        return "pages to be rendered in the browser"
    if any(member.activity.hosts for member in working.values()):
        return "hosts to answer, or their delay to pass"
    if shared.settings.continuous and not any(each.tally.queued for each in working.values()):
        return "the next revisit to come due"
    return "links to reach their owners"


def _agents(
    shared: SharedState, members: Mapping[str, _Member], reports: Mapping[str, Report]
) -> Iterator[AgentStatistics]:
    view = shared.view
    ring = Ring(view.weights if view.started else {})
    our_seeds = reports.get(shared.me, Report()).seeds
    for name, member in members.items():
        gossip = reports.get(name, Report())
        yield AgentStatistics(
            name=name,
            address=view.members[name].address,
            machine=view.members[name].machine,
            state=member.state,
            share=ring.share(name),
            replicas=tuple(view.accountable.get(name, ())),
            captures=member.work.captures,
            queued=member.tally.queued if name in view.accountable else 0,
            waiting=member.report.waiting if member.at_work else "",
            rates=member.activity.rates,
            uploaded=view.uploaded.get(name, 0),
            unuploaded=member.work.unuploaded if shared.settings.upload else 0,
            informed=name == shared.me or gossip.orders == shared.orders,
            seeded=gossip.seeds == our_seeds,
        )


def _pairs(shared: SharedState, members: Mapping[str, _Member]) -> Iterator[Pair]:
    expected = shared.view.expected
    for name in expected:
        activity = members[name].activity
        for route in sorted(activity.routes):
            if route.peer not in expected:
                continue
            mode = shared.settings.mode
            if mode == Mode.ADAPTIVE:
                mode = Mode.CROSSOVER if route.crossing else Mode.EXCHANGE
            yield Pair(
                agent=name,
                peer=route.peer,
                mode=str(mode),
                exchange_seconds=route.exchange_ms / 1000,
                retrieval_seconds=activity.retrieval_seconds,
                links=route.links,
                bytes=route.bytes,
                bytes_a_second=route.bytes_a_second,
            )


def _busiest(hosts: Iterable[BusyHost]) -> tuple[BusyHost, ...]:
    """Sums by host, since one that has moved or has guests is reported by several agents."""
    sums: dict[str, BusyHost] = {}
    for each in hosts:
        old = sums.get(each.host, BusyHost("", 0, 0.0))
        sums[each.host] = BusyHost(each.host, old.requests + each.requests, old.rate + each.rate)
    ranked = sorted(sums.values(), key=lambda each: (-each.rate, -each.requests, each.host))
    return tuple(ranked[:MAX_HOSTS_SHOWN])


def _greatest_first(counts: Counter[str]) -> dict[str, int]:
    """The counts that are above zero."""
    positive = [(name, count) for name, count in counts.items() if count > 0]
    return dict(sorted(positive, key=lambda pair: (-pair[1], pair[0])))
