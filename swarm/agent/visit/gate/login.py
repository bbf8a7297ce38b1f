"""The steps that log in by a form, and that keep a site's refusals out of the archive.

Each request of a login takes a host lease and passes the gate. None is archived, since a form, a
redirect or an error page may hold the password or a token. A session lives in this agent's cookie
jar, so an agent that restarts or takes the site over logs in for itself.

A session that has lapsed is begun again under `--login`. With a cookie file there is no way to do
that. So the URL fails, the crawl ends `incomplete`, and a resume tries its failures again.

Any site has pages that ask for a login, and a browser's cookie file covers sites where the user has
none. So a session counts as lapsed only if a seed is refused, or the host has shown us logged in
before the refusal and not since.
"""

import logging
import math
from collections.abc import Iterator
from functools import partial

import trio

from swarm.agent.frontier.health import Purpose
from swarm.agent.frontier.queue import HostLease
from swarm.agent.model.priority import foremost
from swarm.agent.model.reasons import Reason, http_error
from swarm.agent.model.records import GUESSED, SEED
from swarm.agent.model.unfinished import MAX_NAMES, Cause
from swarm.agent.state.shared import UNFINISHED, SharedState
from swarm.agent.visit.capture import Recorder
from swarm.agent.visit.gate.gate import Gate
from swarm.agent.visit.gate.options import account_for, login_url
from swarm.agent.visit.gate.side_requests import SideRequests, away
from swarm.agent.visit.visit import PROCEED, WAIT, Action, Answer, Visit
from swarm.lru import LruCache
from swarm.ring.waves import Unfinished
from swarm.web.domains import domain_of
from swarm.web.fetch.request import referer
from swarm.web.http.failures import trouble_in
from swarm.web.http.request import Request
from swarm.web.http.response import Failure, Response
from swarm.web.login import LoginFailed, LoginFlow, Sign, Step, sign_of_session
from swarm.web.urls import split

log = logging.getLogger(__name__)

# A URL that is still refused after this many new logins is not for this user.
MAX_LOGINS_PER_URL = 2
# Tries at a login that meets a passing error, while its host is not away.
MAX_LOGIN_ATTEMPTS = 4
# Once a new login has not changed a doubtful answer, such answers are believed for this long.
BELIEF_SECONDS = 60.0
# How soon a host looks again while the login's next request is another host's.
POLL_SECONDS = 0.5
_MAX_REMEMBERED = 10_000


class Login:
    """The sessions that the user's credentials give, and the one login that `--login` makes."""

    def __init__(
        self, shared: SharedState, gate: Gate, side_requests: SideRequests, recorder: Recorder
    ) -> None:
        self._shared = shared
        self._gate = gate
        self._side_requests = side_requests
        self._recorder = recorder
        self._hosts_with_logout = LruCache[str, None](_MAX_REMEMBERED)
        self._lapsed_hosts = LruCache[str, None](_MAX_REMEMBERED)
        self._warned_hosts = LruCache[str, None](_MAX_REMEMBERED)
        self._begin()
        shared.changed.subscribe(self._follow_shared_state)

    def _begin(self) -> None:
        self._begun_for = (self._shared.settings.login, self._shared.round)
        self._url = login_url(self._shared.settings)
        self._domain = domain_of(split(self._url)[1]) if self._url else ""
        self._failure = ""
        self._attempts = 0
        self._is_away = False  # The host of the login's next request is snoozed.
        self._logged_in_at = -math.inf
        self._believes_until = -math.inf
        self._logins_by_url = LruCache[bytes, int](_MAX_REMEMBERED)
        self._flow: LoginFlow | None = self._new_flow()

    async def log_in_if_needed(self, visit: Visit) -> Answer:
        """While a login is under way, the visit's one request goes to that."""
        if not self._covers(visit.host_name):
            return PROCEED
        if self._failure:
            return Answer(Action.FAIL, Reason.LOGIN_FAILED, self._failure)
        if self._step is None:
            return PROCEED
        url = self._step.url
        if split(url)[1] == visit.host_name:
            await self.advance(visit.lease)
            return WAIT
        self._side_requests.queue_here(url, foremost(visit.lease.rank) + 1)
        visit.host.wait_until(trio.current_time() + POLL_SECONDS)
        if self._is_away:
            self._gate.share_trouble(visit.lease, visit.host_name, away(url), 0)
        return WAIT

    async def check_session(self, visit: Visit) -> Answer:
        """Ends a visit whose response is a request to log in, and not the page."""
        name = visit.host_name
        if not self._gate.fetcher.has_credentials_for(name) or visit.record.flags & GUESSED:
            return PROCEED
        response = visit.response
        read = partial(sign_of_session, response, self._url, name in self._hosts_with_logout)
        sign = await self._recorder.parse(response, read)
        if sign is Sign.LOGGED_IN:
            self._hosts_with_logout[name] = None
            self._lapsed_hosts.pop(name)
        if sign in (Sign.LOGGED_IN, Sign.NOTHING):
            self._logins_by_url.pop(visit.key)
            return PROCEED
        if self._covers(name) and self._log_in_again(visit, sign):
            return WAIT
        if sign is Sign.DOUBT:
            return PROCEED
        if not self._covers(name):
            self._note_refusal(visit)
        return Answer(Action.FAIL, Reason.LOGGED_OUT, "the site asked for a login instead")

    def unfinished(self) -> Iterator[Unfinished]:
        """The hosts whose pages a resume with fresh cookies could still get."""
        if names := sorted(self._lapsed_hosts):
            yield Unfinished(Cause.LOGGED_OUT, len(names), tuple(names[:MAX_NAMES]))

    def is_next(self, url: str) -> bool:
        """Whether the login's next request is for this URL."""
        return self._step is not None and self._step.url == url

    async def advance(self, lease: HostLease) -> None:
        """Makes the login's next request, under a lease on that request's host."""
        flow, step = self._flow, self._step
        assert flow is not None and step is not None
        result = None
        try:
            result = await self._gate.send(
                lease, self._request(step), self._attempts, purpose=Purpose.ROBOTS
            )
            self._is_away = lease.host.is_snoozed
            if result is not None and flow is self._flow:
                self._take(flow, result, lease.host.health.is_at_fault)
        except LoginFailed as error:
            # A wrong password is not sent again, which could lock the account.
            self._flow = None
            self._failure = str(error)
            log.warning("The login at %s failed: %s.", self._url, error)
        finally:
            if isinstance(result, Response):
                result.body.close()

    @property
    def _step(self) -> Step | None:
        return self._flow.step if self._flow else None

    def _note_refusal(self, visit: Visit) -> None:
        name = visit.host_name
        if name not in self._warned_hosts:
            self._warned_hosts[name] = None
            log.warning("%s asks for a login: its session has lapsed, or was never valid.", name)
        left = self._shared.roster[UNFINISHED].get("", ())
        had_lapsed = any(each.cause == Cause.LOGGED_OUT and name in each.names for each in left)
        if visit.record.role == SEED or name in self._hosts_with_logout or had_lapsed:
            self._lapsed_hosts[name] = None

    def _covers(self, host: str) -> bool:
        return bool(self._domain) and domain_of(host) == self._domain

    def _request(self, step: Step) -> Request:
        if step.form is None:
            return Request(step.url)
        origin, name, _ = split(step.url)
        if self._gate.fetcher.trust.is_insecure(name) and origin.startswith("https"):
            raise LoginFailed(f"no password is sent to {name}, since it is --insecure")
        headers = (
            ("Content-Type", "application/x-www-form-urlencoded"),
            ("Origin", split(step.source)[0]),
            ("Referer", referer(step.source, step.url)),
        )
        return Request(step.url, "POST", step.form, headers)

    def _take(self, flow: LoginFlow, result: Response | Failure, is_away: bool) -> None:
        if trouble_in(result) and (is_away or self._attempts + 1 < MAX_LOGIN_ATTEMPTS):
            if not is_away:
                self._attempts += 1
            self._flow = self._new_flow()  # The form's token may have been used up.
        elif isinstance(result, Failure):
            raise LoginFailed(f"{result.reason}: {result.detail}")
        elif trouble_in(result):
            raise LoginFailed(http_error(result.status))
        else:
            flow.feed(result)
            if flow.step is None:
                self._attempts = 0
                self._logged_in_at = trio.current_time()

    def _log_in_again(self, visit: Visit, sign: Sign) -> bool:
        """Begins a new login if that may help. Returns True if the URL is to be asked for again."""
        now = trio.current_time()
        if self._step is not None or visit.started_at < self._logged_in_at:
            return True  # Another request has met the same lapse.
        logins = self._logins_by_url.pop(visit.key) or 0
        if sign is Sign.DOUBT and logins:
            self._believes_until = now + BELIEF_SECONDS
        if logins >= MAX_LOGINS_PER_URL or (sign is Sign.DOUBT and now < self._believes_until):
            return False
        self._logins_by_url[visit.key] = logins + 1
        self._flow = self._new_flow()
        return True

    def _new_flow(self) -> LoginFlow | None:
        if self._url is None or self._failure:
            return None
        account = account_for(self._shared.settings)
        if account is None:
            self._failure = f"agent {self._shared.me} was given no --auth"
            return None
        return LoginFlow(self._url, account, has_worked=self._logged_in_at > -math.inf)

    def _follow_shared_state(self) -> None:
        """Starts afresh for another `--login`, or for a new round after a login that failed."""
        login, round = self._begun_for
        if login != self._shared.settings.login or (self._failure and round != self._shared.round):
            self._begin()
