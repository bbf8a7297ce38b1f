"""Checks politeness as each host sees it: the delay, `Crawl-delay` and `Retry-After`."""

import math

import trio

from swarm.exchange.modes import Mode
from swarm.lab.sim.checker.errors import BrokenInvariant
from swarm.lab.sim.checker.excuses import Excuses, Kind
from swarm.lab.sim.checker.reach import Reach
from swarm.lab.sim.result import WebRequest
from swarm.lab.sim.sites import ROBOTS_PATH
from swarm.lab.synthetic.responder import NO_ANSWER

# Sums of times are not exact, so a limit may be missed by this much.
_SLACK = 1e-6
# A longer `Retry-After` is cut to this.
_DAY_SECONDS = 86_400


class PolitenessCheck:
    """The part of the checker that times the requests to each host."""

    def __init__(self, reach: Reach, excuses: Excuses) -> None:
        self._reach = reach
        self._excuses = excuses
        self._free_at: dict[str, float] = {}  # By host, when the last request to it ended.
        # By host, a token bucket: the tokens that were left, and when.
        self._buckets: dict[str, tuple[float, float]] = {}
        # By host, the last response with a `Retry-After`, and the time that it names.
        self._refusals: dict[str, tuple[WebRequest, float]] = {}

    def request(self, agent: int, host: str, url: str, agents: int) -> None:
        """Checks the exact gap if the host has one client, and always the rate."""
        now = trio.current_time()
        settings = self._reach.settings
        if settings.connections == 1 and not self._hosts_are_shared():
            # An agent that asks for robots.txt may not know the Crawl-delay yet.
            crawl_delay = 0.0 if url.endswith(ROBOTS_PATH) else self._reach.crawl_delay(host)
            gap = now - self._free_at.get(host, -math.inf)
            if gap < max(settings.delay, crawl_delay) - _SLACK:
                raise BrokenInvariant(f"at {now:.3f} s, {host} had a gap of only {gap:.3f} s")
            self._check_retry_after(agent, host, now)
        self._free_at[host] = now
        if settings.delay:
            self._check_rate(host, settings.delay, agents, now)

    def response(self, host: str, request: WebRequest, retry_after: int | None) -> None:
        if request.status != NO_ANSWER:
            self._free_at[host] = request.end
        if retry_after is not None:
            self._refusals[host] = request, request.end + min(retry_after, _DAY_SECONDS)

    def lift_refusals(self) -> None:
        """A retry or a new round is the user's word that a host may be asked again."""
        self._refusals.clear()

    def _hosts_are_shared(self) -> bool:
        """Whether several agents may fetch from one host, so that only their rate is bounded."""
        settings = self._reach.settings
        by_design = settings.mode == Mode.CROSSOVER or settings.key == "url"
        return by_design or self._excuses.is_recent(Kind.CUT, Kind.GUEST)

    def _check_retry_after(self, agent: int, host: str, now: float) -> None:
        if host not in self._refusals:
            return
        refusal, until = self._refusals[host]
        if now >= until - _SLACK or self._excuses.may_not_know(agent, refusal):
            return
        if not self._excuses.had_wrong_clock({agent, refusal.agent}, since=refusal.end):
            raise BrokenInvariant(
                f"at {now:.3f} s, {host} was asked {until - now:.3f} s before its Retry-After"
            )

    def _check_rate(self, host: str, delay: float, agents: int, now: float) -> None:
        tokens, then = self._buckets.get(host, (agents, now))
        tokens = min(agents, tokens + (now - then) / delay) - 1
        if self._excuses.is_detecting_cut():
            tokens = agents
        if tokens < -_SLACK:
            raise BrokenInvariant(f"at {now:.3f} s, {host} had more requests than its rate allows")
        self._buckets[host] = tokens, now
