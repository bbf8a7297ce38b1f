"""What we know of one host: when it may next be asked, how it has been faring, and its robots.txt.

A host's *gap* runs from the end of one response to the start of the next request. It is the longest
of the crawl's delay, the host's Crawl-delay and our exponential back-off. A host that is down, or
asks us to stay away for long, is *snoozed*: its URLs fail without a request until the snooze ends.

Nothing here does I/O or reads a clock. `now` is a time on the event loop's clock, and `wall_time`
is Unix time, which is what we store.
"""

from typing import NamedTuple

from swarm.agent.model.reasons import Reason
from swarm.web.http.failures import Trouble, retry_after, trouble_in
from swarm.web.http.response import Failure, Response

# A server that takes longer than this to begin an answer rests as long again, up to the cap.
SLOW_SECONDS = 2.0
# Back-off doubles from one second up to this cap.
MAX_BACKOFF_SECONDS = 60.0
# It starts from this instead if the server is up and only one page is at fault.
PAGE_BACKOFF_SECONDS = 0.25
# A host that asks for a longer Crawl-delay or Retry-After is set aside, so that the crawl can end.
MAX_WAIT_SECONDS = 600.0
# After this many URLs in a row get no answer, which takes some four minutes, the host is snoozed.
MAX_CONSECUTIVE_FAILURES = 10


class Host:
    """The politeness state of one host, for as long as the frontier holds it in memory.

    Other modules read its attributes, and change them only through its methods. After `restore`,
    `ready_at` only ever moves later, so no caller can cut short a wait that another has asked for.
    """

    __slots__ = (
        "_ready_at",
        "_snoozed_in_round",
        "_snoozed_until",
        "consecutive_failures",
        "crawl_delay",
        "has_booking",
        "host_id",
        "site_penalty",
        "sitemaps_origin",
        "snooze_reason",
    )

    def __init__(self, host_id: bytes) -> None:
        self.host_id = host_id
        self.crawl_delay = 0.0  # The seconds that its robots.txt asks for.
        self.consecutive_failures = 0
        self.snooze_reason = ""  # A `Reason`, or empty if the host is not snoozed.
        self.has_booking = False  # It is waiting for a time that it has booked at its address.
        self.site_penalty = 0  # The places in the order by which it gives way to other hosts.
        self.sitemaps_origin = ""  # The origin whose sitemaps were queued last.
        self._ready_at = 0.0
        self._snoozed_until = 0.0
        self._snoozed_in_round = 0

    @property
    def ready_at(self) -> float:
        """The earliest time at which its next request may start."""
        return self._ready_at

    def gap(self, delay: float) -> float:
        """The seconds between requests while all is well, if the crawl's own delay is `delay`."""
        return max(delay, self.crawl_delay)

    def wait_until(self, time: float) -> None:
        if time > self._ready_at:
            self._ready_at = time

    def restore(self, until: float, crawl_delay: float, snooze_reason: str) -> None:
        """Takes up the wait or the snooze that an earlier run, or an earlier owner, stored."""
        assert not self._ready_at, "a host is restored only as it comes into memory"
        self.crawl_delay = crawl_delay
        if snooze_reason:
            self.snooze_reason = snooze_reason
            self._snoozed_until = until
        else:
            self._ready_at = until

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

    def book(self, start: float, now: float) -> None:
        """Notes that its address, which other hosts may share, is free for it at `start`."""
        self.has_booking = start > now
        if self.has_booking:
            self.wait_until(start)

    def count_result(
        self, result: Response | Failure, attempts: int, is_robots: bool, wall_time: float
    ) -> float:
        """Counts a request's result, and returns the seconds of back-off that it calls for.

        `attempts` is how often this same URL has failed before.
        """
        trouble = trouble_in(result)
        failed = trouble is not None or (isinstance(result, Response) and result.status >= 500)
        if is_robots and failed and trouble is not Trouble.BUSY:
            # Any failure of robots.txt bars every page, so it is never the fault of one page. But
            # its retries do not count against the host, of which only this port may be dead.
            trouble = Trouble.SERVER
        seconds = self._count_trouble(trouble, attempts)
        if isinstance(result, Failure):
            return min(seconds, MAX_BACKOFF_SECONDS)
        if result.latency > SLOW_SECONDS:
            seconds = max(seconds, result.latency)
        seconds = min(seconds, MAX_BACKOFF_SECONDS)
        return max(seconds, retry_after(result, wall_time)) if trouble else seconds

    def rest(self, now: float, delay: float, backoff: float, share: float, round: int) -> None:
        """Begins the gap after a request, or a snooze.

        `share` is this agent's fraction of the host's rate, and `round` is the crawl's round.
        """
        if backoff > MAX_WAIT_SECONDS:
            self.snooze_reason = Reason.LONG_RETRY_AFTER
            self._snoozed_until = now + backoff
            return
        self.wait_until(now + max(self.gap(delay), backoff) / share)
        is_down = self.consecutive_failures >= MAX_CONSECUTIVE_FAILURES
        if is_down and self.snooze_reason != Reason.LONG_RETRY_AFTER:
            self.snooze_reason = Reason.HOST_DOWN
            self._snoozed_until = now + MAX_WAIT_SECONDS
            self._snoozed_in_round = round

    def expire_snooze(self, now: float, round: int) -> None:
        """Ends a snooze whose time is up. A new round also ends that of a host that was down."""
        if not self.snooze_reason:
            return
        is_retried = self.snooze_reason == Reason.HOST_DOWN and self._snoozed_in_round != round
        if is_retried or self._snoozed_until <= now:
            self.snooze_reason = ""
            self.consecutive_failures = 0

    def _count_trouble(self, trouble: Trouble | None, attempts: int) -> float:
        if trouble is None or trouble is Trouble.PAGE:
            self.consecutive_failures = 0
            return PAGE_BACKOFF_SECONDS * 2.0**attempts if trouble else 0.0
        # The retries of one URL count only once against the host, unless they reach no server.
        counts_against_host = attempts == 0 or trouble is Trouble.UNREACHABLE
        if counts_against_host:
            self.consecutive_failures += 1
        doublings = attempts
        if counts_against_host or trouble is Trouble.BUSY:
            doublings = max(attempts, self.consecutive_failures - 1)
        return 2.0 ** min(doublings, MAX_CONSECUTIVE_FAILURES)


class RobotsFile(NamedTuple):
    """What one of a host's origins answered when asked for its robots.txt, in the stored form.

    Rules can be large and outlive a host's stay in memory, so a `Host` does not hold them: the
    robots cache stores these by origin.
    """

    expires: float  # Wall time.
    round: int  # The crawl's round in which it was fetched.
    url: str  # Where it was found, after any redirects.
    body: bytes  # Empty if all is allowed, or if there is a `reason`.
    reason: str  # Why there are no rules, or empty if the origin has answered.
    detail: str

    @property
    def has_answered(self) -> bool:
        return not self.reason

    def is_current(self, wall_time: float, round: int, recrawl_round: int) -> bool:
        """Rules last until they expire or a recrawl begins. A failure also ends with its round."""
        if self.expires <= wall_time or self.round < recrawl_round:
            return False
        return self.has_answered or self.round == round

    def falling_back_on(self, earlier: "RobotsFile | None") -> "RobotsFile":
        """What to store. If this fetch failed, the origin's earlier rules hold for a while more."""
        if self.has_answered or earlier is None or not earlier.has_answered:
            return self
        return earlier._replace(expires=self.expires, round=self.round)
