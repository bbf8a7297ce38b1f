"""Why one URL is, or is not, in a crawl: put together from what each agent knows of it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

from swarm.agent.admin.client import Silence
from swarm.agent.admin.commands import outcome_of
from swarm.agent.admin.statistics import Statistics
from swarm.agent.admin.why import Trace
from swarm.agent.model import records
from swarm.api.urls import Perform


class Explanation(NamedTuple):
    url: str
    outcome: str  # As an `Outcome`'s, or "dropped" by a rule, or "unknown".
    owner: str  # The agent whose partition it is in.
    owner_address: str
    owner_state: str
    reason: str = ""
    detail: str = ""
    status: int = 0
    role: str = ""  # seed, page, sitemap or requisite.
    depth: int = 0
    source: str = ""  # The page that it was found on, or that redirects to it.
    agent: str = ""  # Whose archive has it.
    agent_state: str = ""


def explain(url: str, agents: Sequence[Perform], now: Statistics) -> Explanation:
    """All are asked, since a link may be on its way to its owner, or fetched by a guest."""
    traces = _traces(agents, url, b"")
    if pinned := [trace.key for trace in traces if trace.pinned]:
        traces[:0] = _traces(agents, url, min(pinned))
    known = [trace for trace in traces if trace.record]
    first = (known or traces)[0]
    owner = next(((a.name, a.address, a.state) for a in now.agents if a.name == first.owner), None)
    base = Explanation(url, "dropped" if first.dropped else "unknown", *(owner or ("", "", "")))
    unasked = bool(first.owner) and all(trace.teller != first.owner for trace in traces)
    doubt = "only its owner would know, which could not be asked" if unasked else ""
    if not known:
        return base._replace(reason=first.rule or doubt)
    if unasked:
        doubt = "its owner could not be asked, and may have fetched it"
    record = reduce(records.merge, (records.load(trace.record) for trace in known))
    told = outcome_of(record)
    queued = told.outcome == "queued"
    return base._replace(
        url=told.url,
        outcome=told.outcome,
        reason=(first.rule or doubt) if queued else told.reason,
        detail="" if queued else told.detail,
        status=told.status,
        role=records.Role(record.role).name.lower(),
        depth=told.depth,
        source=told.source,
        agent=told.agent,
        agent_state=next((a.state for a in now.agents if a.name == told.agent), ""),
    )


def _traces(agents: Sequence[Perform], url: str, key: bytes) -> list[Trace]:
    """One that has just died still counts as running, and gives none."""
    traces = []
    for perform in agents:
        with suppress(Silence):
            traces.append(Trace(*perform("trace", {"url": url, "key": key})))
    if not traces:
        raise Silence("no agent answers any more: ask again")
    return traces
