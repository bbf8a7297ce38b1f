"""The step that asks the program's `accept=` whether a response is the page, or only a refusal.

A site that blocks a crawler often says so with a 200. Such an answer is treated like a server's
error, except that it is never archived: the host is given a rest, and the URL is tried again.
"""

from collections.abc import Callable
from functools import partial

from swarm.agent.model.reasons import Reason
from swarm.agent.model.records import PAGE, Meta
from swarm.agent.state.shared import SharedState
from swarm.agent.visit.capture import Recorder
from swarm.agent.visit.gate.gate import Gate
from swarm.agent.visit.visit import PROCEED, RETRY, Action, Answer, Visit
from swarm.archive.page.page import Page

# The rest after a URL's first refusal, if the host's gap is shorter. It doubles with each attempt.
FIRST_REST_SECONDS = 1.0


class Acceptance:
    """The caller of `accept=`, for each success or 403 that a request for a page gets."""

    def __init__(
        self,
        accept: Callable[[Page], object] | None,
        shared: SharedState,
        gate: Gate,
        recorder: Recorder,
    ) -> None:
        self._accept = accept
        self._shared = shared
        self._gate = gate
        self._recorder = recorder

    async def check(self, visit: Visit) -> Answer:
        if self._accept is None or visit.record.role > PAGE:
            return PROCEED
        response = visit.response
        if not (200 <= response.status < 300 or response.status == 403):
            return PROCEED
        page = Page.of_response(response, visit.record.depth)
        meta = Meta.of(visit.record)
        page.set_request(meta.requested_url, meta.source, meta.data)
        if await self._recorder.parse(response, partial(self._accept, page)):
            return PROCEED
        rest = max(FIRST_REST_SECONDS, self._shared.delay_of(visit.host_name))
        self._gate.hold_back(visit.lease, visit.host_name, rest * 2**visit.record.attempts)
        if visit.has_attempts_left:
            return RETRY
        return Answer(Action.FAIL, Reason.NOT_ACCEPTED, f"accept= refused a {response.status}")
