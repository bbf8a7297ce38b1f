"""Explains why one URL is, or is not, in a crawl, from what each agent knows of it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from swarm.agent import Statistics, Trace, merged_outcome
from swarm.api.client.rpc import NoAnswer
from swarm.api.urls import Perform


class Explanation(NamedTuple):
    """The answer to `swarm why`."""

    url: str
    outcome: str  # As in `Outcome`, or "dropped" by a rule, or "unknown".
    owner: str  # The agent whose partition it is in.
    owner_address: str
    owner_state: str
    reason: str = ""
    detail: str = ""
    status: int = 0
    role: str = ""  # "seed", "page", "sitemap" or "requisite". Empty if no agent knows the URL.
    depth: int = 0
    source: str = ""  # The page that it was found on, or that redirects to it.
    agent: str = ""  # The agent whose archive has it.
    agent_state: str = ""


def explain(url: str, agents: Sequence[Perform], status: Statistics) -> Explanation:
    """Asks every agent: a link may be on its way to its owner, or another may have fetched it."""
    traces = _traces(agents, url)
    # An agent may know that the URL's host has been pinned to another partition than the one that
    # its name gives. Then all are asked again, and told where to look.
    if pinned_keys := [trace.key for trace in traces if trace.pinned]:
        traces = _traces(agents, url, min(pinned_keys)) + traces
    with_record = [trace for trace in traces if trace.record]
    best = (with_record or [trace for trace in traces if trace.source] or traces)[0]

    by_name = {agent.name: agent for agent in status.agents}
    owner = by_name.get(best.owner)
    explanation = Explanation(
        url=url,
        outcome="dropped" if best.dropped else "unknown",
        owner=owner.name if owner else "",
        owner_address=owner.address if owner else "",
        owner_state=owner.state if owner else "",
    )
    owner_is_silent = bool(best.owner) and all(trace.teller != best.owner for trace in traces)
    if not with_record:
        caveat = "only its owner would know, which could not be asked" if owner_is_silent else ""
        return explanation._replace(reason=best.rule or caveat, source=best.source)

    found, role = merged_outcome(trace.record for trace in with_record)
    if found.outcome == "queued":
        caveat = "its owner could not be asked, and may have fetched it" if owner_is_silent else ""
        found = found._replace(reason=best.rule or caveat, detail="")
    archiver = by_name.get(found.agent)
    return explanation._replace(
        url=found.url,
        outcome=found.outcome,
        reason=found.reason,
        detail=found.detail,
        status=found.status,
        role=role,
        depth=found.depth,
        source=found.source,
        agent=found.agent,
        agent_state=archiver.state if archiver else "",
    )


def _traces(agents: Sequence[Perform], url: str, key: bytes = b"") -> list[Trace]:
    """Returns what each agent that answers knows. One that has just died is still listed."""
    traces = []
    for perform in agents:
        with suppress(NoAnswer):
            traces.append(Trace(*perform("trace", {"url": url, "key": key})))
    if not traces:
        raise NoAnswer("no agent answers any more: ask again")
    return traces
