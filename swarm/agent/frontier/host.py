"""What we know of one host: when it may next be asked, and how it has been faring.

A host's *gap* runs from the end of one response to the start of the next request. It is the longest
of the crawl's delay, the host's Crawl-delay, its Retry-After and our back-off. A host that is away,
or asks us to stay away, for a minute or more is *snoozed*. It keeps its queue, and the crawl waits
for it only so long (see `patience`).

Nothing here does I/O or reads a clock. `now` is a time on the event loop's clock, and `wall_time`
is Unix time, which is what we store.
"""

from enum import IntEnum

from swarm.agent.frontier.health import MAX_BACKOFF_SECONDS, MAX_SNOOZE_SECONDS, Health
from swarm.agent.model.records import HostState
from swarm.web.http.failures import MAX_RETRY_AFTER_SECONDS, retry_after
from swarm.web.http.response import Failure, Response

# A server that takes longer than this to begin an answer rests as long again, up to a minute.
SLOW_SECONDS = 2.0
# A host that asks for a longer Crawl-delay is set aside, so that the crawl can end. A longer
# Retry-After is obeyed, but a new round of the crawl lifts it.
MAX_WAIT_SECONDS = 600.0


class Lane(IntEnum):
    """How likely a host is to answer. Each lane may take only a part of the agent's requests."""

    ANSWERING = 0
    UNTRIED = 1
    FAILING = 2


class Host:
    """The politeness state of one host, for as long as the frontier holds it in memory.

    Other modules read its attributes, and change them only through its methods. `ready_at` only
    ever moves later, so no caller can cut short a wait that another has asked for. The exception
    is `begin_round`, which the user orders.
    """

    __slots__ = (
        "_asked_until",
        "_is_slow",
        "_ready_at",
        "_round",
        "_stored",
        "crawl_delay",
        "has_booking",
        "health",
        "host_id",
        "is_snoozed",
        "site_penalty",
        "sitemaps_origin",
    )

    def __init__(self, host_id: bytes) -> None:
        self.host_id = host_id
        self.health = Health()
        self.crawl_delay = 0.0  # The seconds that its robots.txt asks for.
        self.is_snoozed = False  # Its present wait is a snooze.
        self.has_booking = False  # It is waiting for a time that it has booked at its address.
        self.site_penalty = 0  # The places in the order by which it gives way to other hosts.
        self.sitemaps_origin = ""  # The origin whose sitemaps were queued last.
        self._ready_at = 0.0
        self._asked_until = 0.0  # The end of the part of its wait that is not our own back-off.
        self._is_slow = False
        self._round = 0  # The crawl's round at its last request.
        self._stored = self._essentials()

    @property
    def ready_at(self) -> float:
        """The earliest time at which its next request may start."""
        return self._ready_at

    @property
    def lane(self) -> Lane:
        if self.health.consecutive_failures:
            return Lane.FAILING
        if self.health.origins:
            return Lane.ANSWERING
        return Lane.FAILING if self._is_slow else Lane.UNTRIED

    @property
    def has_news(self) -> bool:
        """Whether its stored state lacks something that its next owner should know."""
        return self._stored != self._essentials()

    def gap(self, delay: float) -> float:
        """The seconds between requests while all is well, if the crawl's own delay is `delay`."""
        return max(delay, self.crawl_delay)

    def wait_until(self, time: float) -> None:
        if time > self._ready_at:
            self._ready_at = time

    def restore(self, state: HostState, now: float, wall_time: float, backs_off: bool) -> None:
        """Takes up what an earlier run, or an earlier owner, stored.

        Unless `backs_off`, it waits only as long as the host itself and the crawl's delay ask.
        """
        assert not self._ready_at, "a host is restored only as it comes into memory"
        self.crawl_delay = state.gap
        self.health = Health(state.origins, state.good_url, state.failures, state.failing_since)
        self.health.away_reason = state.reason
        self._round = state.round
        self._stored = self._essentials()
        # A state that was written in the future had a wrong clock. Its waits run from now.
        since = max(wall_time, state.at)
        asked = min(state.until - since, MAX_RETRY_AFTER_SECONDS)
        backoff = min(state.retry_at - since, MAX_SNOOZE_SECONDS) if backs_off else 0.0
        self._asked_until = now + asked
        self._ready_at = now + max(asked, backoff)
        self.is_snoozed = self._ready_at > now and (state.snoozed or bool(state.snooze_reason))

    def take_state(self, now: float, wall_time: float) -> HostState:
        """Gives the state to store, after which the host has no news."""
        self._stored = self._essentials()
        health = self.health
        return HostState(
            until=wall_time + max(0.0, self._asked_until - now),
            gap=self.crawl_delay,
            snooze_reason="",
            at=wall_time,
            round=self._round,
            retry_at=wall_time + max(0.0, self._ready_at - now),
            snoozed=self.is_snoozed,
            failures=health.consecutive_failures,
            failing_since=health.failing_since,
            origins=health.origins,
            good_url=health.good_url,
            reason=health.away_reason,
        )

    def set_crawl_delay(self, seconds: float) -> None:
        """Takes up the Crawl-delay of a robots.txt that has just been fetched."""
        self.crawl_delay = seconds

    def raise_crawl_delay(self, seconds: float) -> None:
        """Takes up a cached Crawl-delay. A host's origins may differ, and the longest holds."""
        self.crawl_delay = max(self.crawl_delay, seconds)

    def set_site_penalty(self, places: int) -> None:
        self.site_penalty = places

    def note_sitemaps(self, origin: str) -> None:
        self.sitemaps_origin = origin

    def note_slow(self) -> None:
        """Notes that its first request was broken off, to make way for other hosts."""
        self._is_slow = True

    def book(self, start: float, now: float) -> None:
        """Notes that its address, which other hosts may share, is free for it at `start`."""
        self.has_booking = start > now
        if self.has_booking:
            self.wait_until(start)

    def ask_for_gap(self, now: float, seconds: float) -> None:
        """Begins a wait that politeness demands, and that even a resume must serve."""
        self._asked_until = max(self._asked_until, now + seconds)
        self.wait_until(now + seconds)

    def rest(
        self,
        result: Response | Failure,
        backoff: float,
        delay: float,
        share: float,
        now: float,
        wall_time: float,
    ) -> float:
        """Begins the gap after a request, and returns its seconds.

        `backoff` is what its `Health` calls for. `share` is this agent's fraction of its rate.
        """
        asked = 0.0
        if isinstance(result, Response):
            if result.latency > SLOW_SECONDS:
                backoff = max(backoff, min(result.latency, MAX_BACKOFF_SECONDS))
            if result.status >= 300:
                asked = retry_after(result, wall_time)
        self.health.note_wait(result, max(asked, backoff), wall_time)
        gap = self.gap(delay)
        # With several connections, an answer may come in the snooze that another has begun.
        is_still_snoozed = self.is_snoozed and self._ready_at > now
        is_away = self.health.is_at_fault and backoff >= MAX_BACKOFF_SECONDS
        self.is_snoozed = is_still_snoozed or is_away or asked >= MAX_BACKOFF_SECONDS
        self.ask_for_gap(now, max(gap, asked))
        # Agents that share a host divide its gaps among them, but a snooze is long enough as it is.
        seconds = max(gap, asked, backoff)
        self.wait_until(now + (max(seconds, gap / share) if self.is_snoozed else seconds / share))
        return seconds

    def begin_round(self, round: int, now: float, delay: float) -> None:
        """A retry or a recrawl lifts our back-off, and a Retry-After that is very long."""
        if round == self._round:
            return
        self._round = round
        if self.health.is_down:
            self.health.forget_failures()
        if self.is_snoozed:
            if self._asked_until > now + MAX_WAIT_SECONDS:
                self._asked_until = now + self.gap(delay)
            self._ready_at = max(self._asked_until, now + self.gap(delay))
            self.is_snoozed = self._ready_at >= now + MAX_BACKOFF_SECONDS

    def _essentials(self) -> tuple[object, ...]:
        health = self.health
        faring = health.consecutive_failures, health.away_reason
        return self.crawl_delay, faring, health.origins, bool(health.good_url)
