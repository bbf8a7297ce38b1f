"""The state of the whole crawl, as one agent knows it from its peers' reports."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from swarm.agent.charter import Charter
from swarm.agent.world import Crossed
from swarm.exchange.messages import Report
from swarm.exchange.modes import Mode
from swarm.ring.codec import ProtocolError, unpack
from swarm.ring.partitions import Ring


class Figures(NamedTuple):
    """One agent's part, as it travels in its report."""

    tally: dict[str, int]  # Of the records that it holds, which move with their partitions.
    work: dict[str, int]  # Of what it has done itself.
    seconds: float
    waiting: str
    crossing: tuple[Crossed, ...]  # The peers that it crosses over to.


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
    crossing: tuple[Crossed, ...]


@dataclass(frozen=True)
class Statistics:
    ended: str | None  # "complete", "limit" or "stopped".
    waiting: str  # What the crawl waits for, if it is not the hosts' own gaps.
    pages: int
    captures: int  # Pages, requisites, redirects, errors and sitemaps.
    bytes: int
    queued: int
    failed: int
    seeds_failed: int
    failures: dict[str, int]  # By reason. An HTTP error is archived and is a failure.
    skipped: dict[str, int]  # Parked URLs, by the rule that holds them back.
    dropped: dict[str, int]  # Links not followed, by reason, once for each page that had them.
    overlap: float | None  # None in cross-over mode, where no agent knows what others fetched.
    overhead: float
    sent: int  # Links sent to peers.
    traffic: dict[str, int]  # Bytes sent to peers: links, replication and gossip.
    messages: int
    malformed: int
    captures_on_absent_agents: int
    one_disk: bool  # Replicas are wanted, and there is no peer to be one.
    seconds: float
    stages: dict[str, float]  # This agent's own, in this run.
    agents: tuple[AgentStatistics, ...]

    def as_dict(self) -> dict[str, Any]:
        """Plain data, as `--json` prints it."""
        data = asdict(self)
        for agent in data["agents"]:
            agent["crossing"] = [crossed._asdict() for crossed in agent["crossing"]]
        return data


def gather(
    charter: Charter,
    reports: Mapping[str, Report],
    absent: Collection[str],
    ended: str | None,
    stages: dict[str, float],
) -> Statistics:
    view, ring = charter.view, Ring(charter.view.weights if charter.view.started else {})
    tally: Counter[str] = Counter()
    work: Counter[str] = Counter()
    figures = dict.fromkeys(view.members, Figures({}, {}, 0.0, "", ()))
    for name in figures.keys() & reports.keys():
        with suppress(ProtocolError):
            figures[name] = unpack(Figures, reports[name].figures)
        work.update(figures[name].work)
        if name in view.keepers:
            tally.update(figures[name].tally)
    captured, failures = _under("captured:", tally), _under("failed:", tally)
    captures = sum(captured.values())
    overlap = max(1.0, (work["captures"] - work["again"]) / captures) if captures else 1.0
    shared = charter.settings.mode == Mode.CROSSOVER and len(view.members) > 1
    own = figures.get(charter.me)
    return Statistics(
        ended=ended,
        waiting=own.waiting if own and not ended else "",
        pages=tally["pages"],
        captures=captures,
        bytes=tally["bytes"],
        queued=tally["queued"],
        failed=sum(failures.values()),
        seeds_failed=tally["seeds_failed"],
        failures=failures,
        skipped=_under("skipped:", tally),
        dropped=_under("dropped:", work),
        overlap=None if shared else overlap,
        overhead=work["sent"] / work["captures"] if work["captures"] else 0.0,
        sent=work["sent"],
        traffic=_under("traffic:", work),
        messages=work["messages"],
        malformed=work["malformed"],
        captures_on_absent_agents=sum(captured.get(name, 0) for name in absent),
        one_disk=bool(charter.settings.replicas and view.started)
        and sum(name not in absent for name in view.keepers) < 2,
        seconds=max((each.seconds for each in figures.values()), default=0.0),
        stages=stages,
        agents=tuple(
            AgentStatistics(
                name,
                *member,
                _state(charter, name, name in absent, ended),
                ring.share(name),
                tuple(view.keepers.get(name, ())),
                figures[name].work.get("captures", 0),
                figures[name].tally.get("queued", 0) if name in view.keepers else 0,
                figures[name].waiting,
                figures[name].crossing,
            )
            for name, member in view.members.items()
        ),
    )


def _state(charter: Charter, name: str, absent: bool, ended: str | None) -> str:
    view = charter.view
    if name not in view.expected:
        return "forgotten" if name in view.forgotten else "left"
    if absent:
        return "absent" if name in view.keepers else "taken over"
    if ended and not charter.settings.stay:
        return "stopped"
    return "leaving" if name in view.leaving else "running" if name in view.keepers else "joining"


def _under(prefix: str, counts: Counter[str]) -> dict[str, int]:
    """The counts whose names have this prefix, greatest first."""
    found = [
        (n.removeprefix(prefix), c) for n, c in counts.items() if n.startswith(prefix) and c > 0
    ]
    return dict(sorted(found, key=lambda pair: (-pair[1], pair[0])))
