"""The object that carries one fetch through its steps, as Heritrix's `CrawlURI` does.

Each step reads what earlier steps left on the `Visit`, adds its own part, and gives an `Answer`:

    proceed   go on to the next step
    wait      the URL stays queued, and a later lease on its host takes it up again
    park      a rule holds the URL back, until that rule changes
    fail      the URL is given up for this round

The steps are listed in `chain`.
"""

from collections.abc import Awaitable, Callable
from enum import Enum, auto
from typing import NamedTuple

import trio

from swarm.agent.frontier.queue import HostLease
from swarm.agent.model.history import NEVER, NEW, UNCHANGED, History
from swarm.agent.model.reasons import Reason
from swarm.agent.model.records import NEEDED, REQUESTED, SEED, SITEMAP, Record, RenderState
from swarm.web.extract.references import Rendition
from swarm.web.fetch.request import referer
from swarm.web.http.failures import MAX_DETAIL_CHARS
from swarm.web.http.request import Request
from swarm.web.http.response import Failure, Response
from swarm.web.urls import split

# With the back-off between them, enough to get past a fault of a few seconds.
MAX_ATTEMPTS = 4
# Redirects and embeddings in a row. This is twice the redirects that browsers follow.
MAX_HOPS = 40


class Action(Enum):
    """What is to become of a visit after a step."""

    PROCEED = auto()
    WAIT = auto()
    PARK = auto()
    FAIL = auto()


class Answer(NamedTuple):
    """A step's decision. Use `PROCEED`, `WAIT` or one of the functions below."""

    action: Action
    reason: str = ""  # For parking or failing: a `Reason`, or one that `model.reasons` has made.
    detail: str = ""
    spends_attempt: bool = False  # For waiting: whether the URL has had one of its attempts.


PROCEED = Answer(Action.PROCEED)
WAIT = Answer(Action.WAIT)
RETRY = Answer(Action.WAIT, spends_attempt=True)


def park(reason: str) -> Answer:
    return Answer(Action.PARK, reason)


def fail(reason: str) -> Answer:
    return Answer(Action.FAIL, reason)


def give_up(failure: Failure) -> Answer:
    """The answer to a failure that is not to be tried again."""
    # The address guard is a rule of ours, which the user may lift.
    action = Action.PARK if failure.reason == Reason.PRIVATE_ADDRESS else Action.FAIL
    return Answer(action, failure.reason, failure.detail[:MAX_DETAIL_CHARS])


class Comparison(NamedTuple):
    """How a response compares with the URL's last capture."""

    change: str = NEW
    content_digest: bytes = b""  # Of the decoded body. Empty if the body has no content coding.
    is_revisit: bool = False  # The last capture has this body, so a WARC revisit record will do.
    gist: bytes = b""  # A digest of the text and links, if this is a page whose bytes have changed.
    has_same_gist: bool = False

    @property
    def counted_change(self) -> str:
        """The change as the summary and the revisit schedule count it. `change` is by byte."""
        return UNCHANGED if self.has_same_gist else self.change


class Reading(NamedTuple):
    """What reading a response for its links has shown."""

    is_page: bool = False
    is_near_duplicate: bool = False
    redirect_target: str = ""
    limit_reached: str = ""  # The limit that left some of the body unread, if any.
    rendition: Rendition | None = None  # The one that we fetch, if it offers a stream in several.


FIRST_CAPTURE = Comparison()
_UNREAD = Reading()

# Frees a lease whose body of so many bytes has arrived, and waits for other visits: see `cohort`.
JoinCohort = Callable[[HostLease, int], Awaitable[None]]


class Visit:
    """One try at one URL, under one host lease. It makes one request at most."""

    # The fetch step sets this, and no earlier step may read it.
    response: Response

    def __init__(self, lease: HostLease, record: Record, join_cohort: JoinCohort) -> None:
        self.join_cohort = join_cohort
        self.lease = lease
        self.host = lease.host
        self.key = lease.key
        self.record = record
        self.request = Request.unpacked(record.url, record.request)
        self.origin, self.host_name, _ = split(record.url)
        self.started_at = trio.current_time()

        # What the steps add, in their order.
        self.has_reservation = False  # It holds a page of its domain's budget.
        self.earlier: History = NEVER  # What the URL's earlier visits found.
        self.sent = self.request  # The same, with its credentials decrypted.
        self.cookie_version = 0  # Of the cookies that the request carried.
        self.has_response = False
        self.comparison = FIRST_CAPTURE
        self.reading = _UNREAD
        self.rendering = RenderState.NONE

    @property
    def has_attempts_left(self) -> bool:
        """Whether the URL may be tried again if this try fails."""
        return self.record.attempts + 1 < MAX_ATTEMPTS

    @property
    def is_scripts(self) -> bool:
        """Whether the request is a POST or the like that a page has made in the browser."""
        record = self.record
        return bool(record.request and record.flags & NEEDED and not record.flags & REQUESTED)

    @property
    def referer(self) -> tuple[tuple[str, str], ...]:
        """The header that a browser would send, if any. Some sites refuse an image without it."""
        record = self.record
        if record.role in (SEED, SITEMAP) or not record.source:
            return ()
        for name, _ in self.request.headers:
            if name.lower() == "referer":
                return ()
        value = referer(record.source, record.url)
        return (("Referer", value),) if value else ()

    def keeps_preferences(self, status: int) -> bool:
        """Whether a cookie such as `lang=fi`, set by a response with this status, is kept.

        It is if the user's seed or the program's POST chose it, or if the site did by redirecting
        us there and onwards.
        """
        if self.record.flags & REQUESTED and self.request.method == "POST":
            return True
        return self.record.role == SEED or (self.record.hops > 0 and 300 <= status < 400)

    def receive(self, response: Response) -> None:
        assert not self.has_response, "a visit makes one request at most"
        self.response = response
        self.has_response = True

    def close(self) -> None:
        """Frees the response's body, which may be a temporary file."""
        if self.has_response:
            self.response.body.close()
