"""What became of a URL, in the words that the user sees: the public view of its record."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from swarm.agent.model import wire
from swarm.agent.model.records import (
    CAPTURED,
    GUESSED,
    PARKED,
    QUEUED,
    Record,
    RenderState,
    Role,
    merge,
)
from swarm.web.http.request import Request

OUTCOMES = ("queued", "skipped", "failed", "fetched", "dropped")


class Outcome(NamedTuple):
    """What became of one URL."""

    url: str
    outcome: str  # One of `OUTCOMES`.
    reason: str
    detail: str
    status: int  # The HTTP status, or 0 if there was no response.
    depth: int
    source: str  # The page that it was found on.
    agent: str  # The agent whose archive has it.


def outcome_of(record: Record) -> Outcome:
    return Outcome(
        url=record.url + Request.unpacked(record.url, record.request).route,
        outcome=_classify(record),
        reason=record.reason,
        detail=record.detail or _rendering_detail(record),
        status=record.status,
        depth=record.depth,
        source=record.source,
        agent=record.agent,
    )


def merged_outcome(packed_records: Iterable[bytes]) -> tuple[Outcome, str]:
    """Merges several agents' copies of one URL's record. Returns its outcome and its role."""
    record = reduce(merge, map(wire.decode_trusted, packed_records))
    return outcome_of(record), Role(record.role).name.lower()


def _rendering_detail(record: Record) -> str:
    state = RenderState(record.rendering)
    if record.state != CAPTURED or state in (RenderState.NONE, RenderState.PASSED_OVER):
        return ""
    if state < RenderState.NO_BROWSER:
        return "to be rendered"
    is_rendered = state == RenderState.AGAIN or state >= RenderState.RENDERED
    return "rendered" if is_rendered else f"not rendered: {state.text}"


def _classify(record: Record) -> str:
    if record.state == CAPTURED and not record.reason:
        return "fetched"
    if record.state == QUEUED or (record.state == PARKED and not record.reason):
        return "queued"
    # Nobody linked to a URL that we guessed, such as /sitemap.xml, so its absence is no failure.
    if record.state == PARKED or record.flags & GUESSED or not record.reason:
        return "skipped"
    return "failed"
