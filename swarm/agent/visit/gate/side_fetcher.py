"""Makes the side requests that `side_requests` has queued here, and archives their answers."""

import trio

from swarm.agent.frontier.health import Purpose
from swarm.agent.frontier.host import MAX_WAIT_SECONDS
from swarm.agent.frontier.politeness import Politeness
from swarm.agent.frontier.queue import HostLease
from swarm.agent.model import reasons
from swarm.agent.model.reasons import Reason
from swarm.agent.state.shared import SharedState
from swarm.agent.visit.capture import Recorder
from swarm.agent.visit.gate.gate import Gate
from swarm.agent.visit.gate.side_requests import SideRequests, away
from swarm.archive.warc.writer import CaptureDetails
from swarm.exchange.messages import SideAnswer
from swarm.web.extract.robots import MAX_ROBOTS_BYTES, Robots, product_token
from swarm.web.http.failures import Trouble, trouble_in
from swarm.web.http.request import Request
from swarm.web.http.response import Failure, Response
from swarm.web.login import redirect_target
from swarm.web.urls import split


class SideFetcher:
    """What a lease with a `side_url` runs in place of a visit."""

    def __init__(
        self,
        shared: SharedState,
        side_requests: SideRequests,
        gate: Gate,
        politeness: Politeness,
        recorder: Recorder,
    ) -> None:
        self._shared = shared
        self._side_requests = side_requests
        self._gate = gate
        self._politeness = politeness
        self._recorder = recorder

    async def run(self, lease: HostLease) -> None:
        """Makes one request: for the URL, or first for the robots.txt that may hold a delay."""
        side = self._side_requests
        url = lease.side_url
        if side.known(url):
            return
        if lease.host.is_snoozed and lease.host.ready_at > trio.current_time():
            side.settle(away(url))
            return
        origin, name, _ = split(url)
        robots_url = origin + "/robots.txt"
        settings = self._shared.settings
        # A robots.txt that has failed is not asked for again before every request.
        has_delay = side.known(robots_url, failed_since=trio.current_time() - MAX_WAIT_SECONDS)
        target = url if has_delay or settings.robots == "ignore" else robots_url
        answer = await self._fetch(lease, target)
        if answer is None or target != url:
            side.queue_here(url)
        if answer is None:
            return
        side.settle(answer)
        if target == robots_url and answer.body and settings.robots != "ignore":
            delay = Robots.parse(answer.body, product_token(settings.user_agent), target).delay
            if delay and lease.host.crawl_delay < delay <= MAX_WAIT_SECONDS:
                self._politeness.obey_crawl_delay(lease.host, name, lease.key, delay)

    async def _fetch(self, lease: HostLease, url: str) -> SideAnswer | None:
        result = await self._gate.send(lease, Request(url), 0, purpose=Purpose.ROBOTS)
        if result is None:
            return None
        try:
            answer = answer_in(result, is_away=lease.host.health.is_at_fault)
            if isinstance(result, Response) and not answer.reason:
                role = "robots" if url.endswith("/robots.txt") else "prerequisite"
                draft = await self._recorder.prepare(result, CaptureDetails(role))
                self._recorder.keep(draft, depth=0, is_page=False)
            return answer
        finally:
            if isinstance(result, Response):
                result.body.close()


def answer_in(result: Response | Failure, is_away: bool = False) -> SideAnswer:
    """The part of a result that those who asked for it need."""
    url = result.url
    if isinstance(result, Failure):
        is_final = not result.transient
        return SideAnswer(
            url, reason=result.reason, detail=result.detail, is_final=is_final, is_away=is_away
        )
    if fault := fault_in(result):
        return SideAnswer(url, reason=Reason.ROBOTS_UNAVAILABLE, detail=fault, is_away=is_away)
    if 200 <= result.status < 300:
        return SideAnswer(url, body=result.content(MAX_ROBOTS_BYTES + 1))
    return SideAnswer(url, target=redirect_target(result) or "")


def fault_in(response: Response) -> str:
    """Why a response tells us nothing of the file that was asked for. Empty if it does tell us."""
    if response.status >= 500 or trouble_in(response) is Trouble.BUSY:
        return reasons.http_error(response.status)
    # A body that is cut beyond the part that we read anyway is as good as a whole one.
    is_cut_short = response.truncated and len(response.body) <= MAX_ROBOTS_BYTES
    if 200 <= response.status < 300 and is_cut_short:
        return reasons.truncated(response.truncated or "")
    return ""
