"""How a host has been faring, and so whether a failed request is its fault or the URL's.

A host that has answered and then fails is *away*. Its URLs keep their place in the queue however
long that lasts, and its back-off doubles. So is one that says that it is busy, even from the start.
Any other host that has never answered gets no such credit.

An error or a timeout may also mean that one page is broken, and no number of tries at that page can
tell the two apart. So before a URL is given up, we ask for a *canary*: something that the host has
served before. If the canary is answered, the failures that directly follow it are the URLs' own.

Nothing here does I/O or reads a clock. Times are Unix time, since they are stored.
"""

from enum import Enum, auto

from swarm.agent.model.reasons import http_error, truncated
from swarm.web.http.failures import Trouble, trouble_in
from swarm.web.http.response import Failure, Response

# Back-off doubles from one second up to this. From then on it is a quarter of the time for which
# the host has been away, up to the second limit.
MAX_BACKOFF_SECONDS = 60.0
MAX_SNOOZE_SECONDS = 600.0
# It starts from this instead if the server is up and only one page seems to be at fault.
PAGE_BACKOFF_SECONDS = 0.25
# A host that has answered before gets this long to mend a robots.txt that gives errors.
DOUBT_SECONDS = 360.0
# One that has served us no page yet, and gives errors, gets this long to recover. A proxy may well
# serve its robots.txt while the site is down, so until then no canary can show that it is up.
ERROR_SECONDS = 60.0
# A host that has never answered is down after this many failures in a row, in half a minute.
MAX_CONSECUTIVE_FAILURES = 6
# A canary is due after this many failures in a row if a URL is about to be given up, and after the
# second number in any case, so that a run of broken pages does not pass for an outage.
FAILURES_BEFORE_LAST_TRY = 3
FAILURES_BEFORE_CANARY = 6
# One canary vouches for the host through this many failures in a row.
VOUCHED_FAILURES = 20
# The user is told that a host is away once its failures and our waits last this long on end.
AWAY_SECONDS = 10.0
# A host seldom has more than an http and an https origin, and the list is stored.
MAX_ORIGINS = 8

TOO_MANY_REQUESTS = 429


class Purpose(Enum):
    """What a request was for."""

    URL = auto()
    ROBOTS = auto()
    CANARY = auto()


class Health:
    """The record of one host's answers and failures."""

    __slots__ = (
        "_canary_failed",
        "_has_worked",
        "_needs_page_as_canary",
        "_relapse",
        "_trouble",
        "_unanswered",
        "_unexplained",
        "_vouched_for",
        "away_reason",
        "consecutive_failures",
        "failing_since",
        "good_url",
        "is_at_fault",
        "origins",
    )

    def __init__(
        self,
        origins: tuple[str, ...] = (),
        good_url: str = "",
        consecutive_failures: int = 0,
        failing_since: float = 0.0,
    ) -> None:
        self.origins = origins  # Those that have answered.
        self.good_url = good_url  # One that it has served: its latest page, if it has any.
        self._has_worked = False  # A canary has vouched for it, or it has begun to send a page.
        # The trouble of a URL that was out of tries and failed again right after a good answer.
        # Good answers do not clear it, or they would earn that URL new tries without end.
        self._relapse: Trouble | None = None
        # Why the user is told that it is away. A canary does not clear this, since a site may
        # serve that and nothing else.
        self.away_reason = ""
        self.forget_failures()
        self.consecutive_failures = consecutive_failures
        self.failing_since = failing_since
        # What an earlier owner saw is not stored in detail, so we assume the most cautious.
        self._needs_page_as_canary = consecutive_failures > 0
        self._canary_failed = consecutive_failures > FAILURES_BEFORE_LAST_TRY

    def forget_failures(self) -> None:
        self.consecutive_failures = 0
        self.failing_since = 0.0
        self.is_at_fault = False  # Whether the last failure must not cost its URL.
        self._trouble: Trouble | None = None  # That of the last failure.
        self._unanswered = 0  # The failures that have been charged to URLs.
        self._unexplained = 0  # Failures since the last canary that may be the URLs' own.
        self._vouched_for = 0  # How many more of those the last canary speaks for.
        self._needs_page_as_canary = False
        self._canary_failed = False

    @property
    def is_down(self) -> bool:
        """Whether it has never answered, and has failed too often for more URLs to be tried."""
        return not self.origins and self._unanswered >= MAX_CONSECUTIVE_FAILURES

    @property
    def canary(self) -> str:
        """The URL to ask for as a canary, or empty if robots.txt will do.

        A proxy often serves robots.txt while the site behind it is down. That is proof enough only
        if each failing URL had failed before the host's last good answer too.
        """
        return self.good_url if self._needs_page_as_canary or self._relapse else ""

    def wants_canary(self, is_last_try: bool, wall_time: float) -> bool:
        if is_last_try and self._relapse and not self.consecutive_failures:
            return True
        needed = FAILURES_BEFORE_CANARY
        if is_last_try:
            needed = 1 if self._trouble is Trouble.PAGE else FAILURES_BEFORE_LAST_TRY
        if self._unexplained < needed:
            return False
        if self._trouble is Trouble.BUSY and not self.good_url:
            return False  # It tells us to come back, and has served no page that says otherwise.
        return self._is_known_to_work or self.seconds_away(wall_time) >= ERROR_SECONDS

    def seconds_away(self, wall_time: float) -> float:
        return max(0.0, wall_time - self.failing_since) if self.consecutive_failures else 0.0

    def note_wait(self, result: Response | Failure, seconds: float, wall_time: float) -> None:
        """Notes that after this result, which has been counted, the host is left for so long."""
        if self.consecutive_failures and self.seconds_away(wall_time) + seconds >= AWAY_SECONDS:
            self.away_reason = reason_of(result)

    def note_answer_from(self, origin: str) -> None:
        if origin not in self.origins:
            self.origins = (*self.origins, origin)[-MAX_ORIGINS:]

    def count(
        self,
        result: Response | Failure,
        origin: str,
        purpose: Purpose,
        attempts: int,
        is_ours: bool,
        wall_time: float,
    ) -> float:
        """Counts a request's result, sets `is_at_fault`, and returns the seconds of back-off.

        `attempts` is how often this same URL has failed before. `is_ours` says that our own network
        may be to blame, which like the host's trouble must cost no URL.
        """
        trouble = Trouble.UNREACHABLE if is_ours else self._trouble_in(result, origin, purpose)
        if trouble is None:
            return self._count_answer(result, origin, purpose, wall_time)
        may_be_page = _may_be_page(result, trouble) and purpose is Purpose.URL
        if may_be_page and isinstance(result, Response) and result.status == 200:
            self._has_worked = True
        if may_be_page and self._vouched_for:
            self._vouched_for -= 1
            self.is_at_fault = False
            return (PAGE_BACKOFF_SECONDS if trouble is Trouble.PAGE else 1.0) * 2.0**attempts

        if purpose is Purpose.CANARY:
            self._relapse = None
        elif may_be_page and attempts >= FAILURES_BEFORE_LAST_TRY and not self.consecutive_failures:
            self._relapse = trouble
        if not self.consecutive_failures or self.failing_since > wall_time:
            self.failing_since = wall_time
        self._trouble = trouble
        self._vouched_for = 0
        self.is_at_fault = is_ours or self._is_to_blame(result, origin, purpose, wall_time)
        # Only one port may be dead, so the retries of its robots.txt do not count against the host.
        if self.is_at_fault or purpose is not Purpose.ROBOTS or attempts == 0:
            self.consecutive_failures += 1
        if purpose is Purpose.URL and not self.is_at_fault:
            self._unanswered += 1
        if purpose is Purpose.CANARY:
            self._canary_failed = True
            self._unexplained = 0
        elif may_be_page and self.is_at_fault:
            self._unexplained += 1
            if attempts == 0 or trouble is not Trouble.PAGE:
                self._needs_page_as_canary = True
        else:
            self._unexplained = 0

        if trouble is Trouble.PAGE and self._is_known_to_work and not self._canary_failed:
            return PAGE_BACKOFF_SECONDS * 2.0**attempts
        is_retry_of_robots = purpose is Purpose.ROBOTS and not self.is_at_fault and attempts > 0
        doublings = attempts if is_retry_of_robots else self.consecutive_failures - 1
        cap = min(max(MAX_BACKOFF_SECONDS, self.seconds_away(wall_time) / 4), MAX_SNOOZE_SECONDS)
        return min(2.0 ** min(doublings, 16), cap)

    @property
    def _is_known_to_work(self) -> bool:
        return bool(self.good_url) or self._has_worked

    def _trouble_in(
        self, result: Response | Failure, origin: str, purpose: Purpose
    ) -> Trouble | None:
        trouble = trouble_in(result)
        if isinstance(result, Failure):
            # A name that has led to a server is likelier to be in trouble than gone for good.
            if result.reason == "dns" and origin in self.origins:
                return Trouble.UNREACHABLE
            return trouble
        # A failure of robots.txt bars every page, so it is never the fault of one page.
        is_error = trouble is not None or result.status >= 500
        if purpose is Purpose.ROBOTS and is_error and trouble is not Trouble.BUSY:
            return Trouble.SERVER
        return trouble

    def _is_to_blame(
        self, result: Response | Failure, origin: str, purpose: Purpose, wall_time: float
    ) -> bool:
        trouble = self._trouble
        if trouble is Trouble.BUSY:
            return True
        has_answered = origin in self.origins
        if has_answered and (purpose is not Purpose.ROBOTS or trouble is Trouble.UNREACHABLE):
            return True
        if has_answered:
            return wall_time - self.failing_since < DOUBT_SECONDS
        # An error, unlike silence, shows that somebody keeps a server there.
        return isinstance(result, Response) and wall_time - self.failing_since < ERROR_SECONDS

    def _count_answer(
        self, result: Response | Failure, origin: str, purpose: Purpose, wall_time: float
    ) -> float:
        # After a canary that failed, one that is answered only shows that the host is back.
        vouches = purpose is Purpose.CANARY and not self._canary_failed
        was_busy = self._trouble is Trouble.BUSY
        seconds_away = self.seconds_away(wall_time)
        if purpose is Purpose.CANARY:
            if self._relapse is Trouble.BUSY and not was_busy:
                was_busy = True
                seconds_away = MAX_BACKOFF_SECONDS  # How long it had rested is not known.
            self._relapse = None
        # A front end may say 404 while the site behind it is down, so one such answer is no proof.
        is_served = isinstance(result, Response) and result.status < 400
        was_in_doubt = self.consecutive_failures or self._vouched_for
        if purpose is Purpose.URL and (is_served or not was_in_doubt):
            self.away_reason = ""
        if was_in_doubt:
            self.forget_failures()
        if isinstance(result, Response):
            self.note_answer_from(origin)
            is_good = purpose is Purpose.URL and result.status in (200, 304)
            if is_good and (not self.good_url or result.media_type == "text/html"):
                self.good_url = result.url
        if not vouches:
            return 0.0
        self._has_worked = True
        self._vouched_for = VOUCHED_FAILURES
        # A rate limiter may have let the canary through by chance. So the next URL gets at least as
        # long a rest as the canary had, which began one gap before the first failure.
        return min(2 * seconds_away, MAX_SNOOZE_SECONDS) if was_busy and self.good_url else 0.0


def reason_of(failure: Response | Failure) -> str:
    if isinstance(failure, Failure):
        return failure.reason
    return truncated(failure.truncated) if failure.truncated else http_error(failure.status)


def _may_be_page(result: Response | Failure, trouble: Trouble) -> bool:
    """No one page is the cause of a closed port, or of our having asked too often."""
    if isinstance(result, Response):
        return result.status != TOO_MANY_REQUESTS
    return trouble is not Trouble.UNREACHABLE
