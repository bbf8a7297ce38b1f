"""One agent's way to the simulated web, on which the checker sees every request."""

import httpx
import trio

from swarm.lab.sim.checker import Checker
from swarm.lab.sim.result import WebRequest
from swarm.lab.sim.sites import Sites
from swarm.lab.sim.virtual import outside_process
from swarm.lab.synthetic.responder import NO_ANSWER


class WatchedTransport(httpx.AsyncBaseTransport):
    """An httpx transport that asks the scripted `Sites` first, and then the synthetic web."""

    def __init__(
        self, web: httpx.AsyncBaseTransport, sites: Sites, checker: Checker, agent: int
    ) -> None:
        self._web = web
        self._sites = sites
        self._checker = checker
        self._agent = agent

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        host = request.url.host
        url = str(request.url)
        start = trio.current_time()
        is_canary = request.headers.get("Range") == "bytes=0-0"
        status = NO_ANSWER
        retry_after = None
        self._checker.request(self._agent, host, url)
        async with outside_process():
            try:
                response = await self._sites.answer(request)
                response = response or await self._web.handle_async_request(request)
                status = response.status_code
                if "Retry-After" in response.headers:
                    retry_after = int(response.headers["Retry-After"])
            finally:
                logged = WebRequest(start, trio.current_time(), self._agent, url, status, is_canary)
                self._checker.response(host, logged, retry_after)
        return response
