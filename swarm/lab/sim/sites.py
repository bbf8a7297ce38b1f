"""The troubles of web sites in a simulation: outages, and a robots.txt that changes or redirects.

`Sites` lies over a synthetic web, which by itself is always up and never changes its rules.
"""

import math
from collections import defaultdict
from collections.abc import Collection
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
    # Its robots.txt: rules, or the host that it redirects to, or None for the synthetic web's own.
    robots: Rules | str | None = None
    robots_served: set[Rules | str | None] = field(default_factory=set)


class Sites:
    """The scripted state of each host, and the answers that follow from it."""

    def __init__(self) -> None:
        self._sites: dict[str, _Site] = defaultdict(_Site)

    def take_down(
        self, host: str, seconds: float, symptom: Symptom, retry_after: int | None
    ) -> None:
        if symptom not in ("refuse", "reset", "hang") and symptom not in range(400, 600):
            raise UsageError(f"an outage is refuse, reset, hang or an HTTP error, not {symptom!r}")
        now = trio.current_time()
        self._sites[host].outages.append(Outage(now, now + seconds, symptom, retry_after))

    def set_robots(self, host: str, robots: Rules | str) -> None:
        """From now on, the host's robots.txt has these rules, or redirects to that of this host."""
        self._sites[host].robots = robots

    def was_down(self, host: str, time: float) -> bool:
        return any(outage.start <= time < outage.end for outage in self._sites[host].outages)

    def rules_read(self, host: str, via: tuple[str, ...] = ()) -> list[Rules | str]:
        """Each robots.txt that an agent may be obeying for the host, at the end of any redirects.

        A host's name stands for the synthetic web's own file there.
        """
        if host in via:
            return [Rules()]  # A loop of redirects counts as no file.
        found: list[Rules | str] = []
        site = self._sites[host]
        for robots in site.robots_served or {site.robots}:
            if isinstance(robots, str):
                found += self.rules_read(robots, (*via, host))
            else:
                found.append(host if robots is None else robots)
        return found

    def robots_so_far(self) -> dict[str, object]:
        """All that `rules_read` depends on, for a caller to tell whether that has changed."""
        return {
            host: (site.robots, frozenset(site.robots_served))
            for host, site in self._sites.items()
            if site.robots is not None or site.robots_served
        }

    def redirecting_to(self, hosts: Collection[str]) -> set[str]:
        """The hosts whose robots.txt has led to any of these, by one redirect or several."""
        found = {*hosts}
        while more := {
            host
            for host, site in self._sites.items()
            if host not in found and not found.isdisjoint(site.robots_served)
        }:
            found |= more
        return found - {*hosts}

    async def answer(self, request: httpx.Request) -> httpx.Response | None:
        """Answers or fails a request in the site's place. None leaves it to the synthetic web."""
        site = self._sites[request.url.host]
        now = trio.current_time()
        for outage in site.outages:
            if outage.start <= now < outage.end:
                return await _fail(request, outage)
        if request.url.path != ROBOTS_PATH:
            return None
        robots = site.robots
        site.robots_served.add(robots)
        if robots is None:
            return None
        await trio.sleep(_ROUND_TRIP_SECONDS)
        if isinstance(robots, str):
            return _response(301, "Moved.\n", {"Location": f"http://{robots}{ROBOTS_PATH}"})
        return _response(200, robots.text(), {})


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
