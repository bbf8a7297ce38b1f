"""The troubles of web sites in a simulation: outages, and a robots.txt that changes or redirects.

`Sites` lies over a synthetic web, which by itself is always up and never changes its rules.
"""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import httpx
import trio

from swarm.errors import UsageError

# How a site that is down treats a request: it answers with an HTTP status, refuses the connection,
# resets it, or accepts it and says nothing.
Symptom = int | Literal["refuse", "reset", "hang"]

ROBOTS_PATH = "/robots.txt"
# What a request to a site that is down takes, unless the site hangs.
_ROUND_TRIP_SECONDS = 0.02


class Outage(NamedTuple):
    """A time for which a site serves nothing, not even its robots.txt."""

    start: float
    end: float
    symptom: Symptom
    retry_after: int | None


class Rules(NamedTuple):
    """What one version of a robots.txt says."""

    disallow: tuple[str, ...] = ()
    crawl_delay: float = 0.0

    def allows(self, path: str) -> bool:
        return not path.startswith(self.disallow)

    def text(self) -> str:
        lines = ["User-agent: *", *(f"Disallow: {prefix}" for prefix in self.disallow)]
        if self.crawl_delay:
            lines.append(f"Crawl-delay: {self.crawl_delay:g}")
        return "\n".join(lines) + "\n"


@dataclass
class _Site:
    """What has been scripted for one host."""

    outages: list[Outage] = field(default_factory=list)
    # Each robots.txt that has replaced the web's own: its rules, or the host that it redirects to.
    robots: list[Rules | str] = field(default_factory=list)


class Sites:
    """The scripted state of each host, and the answers that follow from it."""

    def __init__(self) -> None:
        self._sites: dict[str, _Site] = {}

    def take_down(
        self, host: str, seconds: float, symptom: Symptom, retry_after: int | None
    ) -> None:
        if symptom not in ("refuse", "reset", "hang") and symptom not in range(400, 600):
            raise UsageError(f"an outage is refuse, reset, hang or an HTTP error, not {symptom!r}")
        now = trio.current_time()
        self._site(host).outages.append(Outage(now, now + seconds, symptom, retry_after))

    def set_robots(self, host: str, robots: Rules | str) -> None:
        """From now on, the host's robots.txt has these rules, or redirects to that of this host."""
        self._site(host).robots.append(robots)

    def outages(self, host: str) -> list[Outage]:
        return self._site(host).outages

    def robots_versions(self, host: str) -> list[Rules | str]:
        return self._site(host).robots

    async def answer(self, request: httpx.Request) -> httpx.Response | None:
        """Answers or fails a request in the site's place. None leaves it to the synthetic web."""
        site = self._sites.get(request.url.host)
        if site is None:
            return None
        now = trio.current_time()
        for outage in site.outages:
            if outage.start <= now < outage.end:
                return await _fail(request, outage)
        if request.url.path != ROBOTS_PATH or not site.robots:
            return None
        await trio.sleep(_ROUND_TRIP_SECONDS)
        robots = site.robots[-1]
        if isinstance(robots, str):
            return _response(301, "Moved.\n", {"Location": f"http://{robots}{ROBOTS_PATH}"})
        return _response(200, robots.text(), {})

    def _site(self, host: str) -> _Site:
        return self._sites.setdefault(host, _Site())


async def _fail(request: httpx.Request, outage: Outage) -> httpx.Response:
    if outage.symptom == "hang":
        await trio.sleep(request.extensions.get("timeout", {}).get("read") or math.inf)
        raise httpx.ReadTimeout("the server says nothing", request=request)
    await trio.sleep(_ROUND_TRIP_SECONDS)
    if outage.symptom == "refuse":
        raise httpx.ConnectError("the connection was refused", request=request)
    if outage.symptom == "reset":
        raise httpx.ReadError("the connection was reset", request=request)
    headers = {} if outage.retry_after is None else {"Retry-After": str(outage.retry_after)}
    return _response(outage.symptom, "Try again later.\n", headers)


def _response(status: int, text: str, headers: dict[str, str]) -> httpx.Response:
    body = text.encode()
    headers = {**headers, "Content-Type": "text/plain", "Content-Length": str(len(body))}
    return httpx.Response(status, headers=headers, stream=httpx.ByteStream(body))
