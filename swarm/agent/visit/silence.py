"""Keeps an outage of our own network from passing for the death of hosts that we have not reached.

A host that has answered needs nothing from here, since its URLs wait in any case. But one that has
never answered fails quickly, and its silence looks the same whichever end is at fault. So we do not
believe it while the rest of the web is silent too, or while our resolver has lost the names that it
knew. That is judged from the crawl's own requests and from look-ups: nobody is dialled for it.
"""

from collections.abc import Callable

from swarm.agent.frontier.health import DOUBT_SECONDS, Health
from swarm.agent.model.reasons import Reason
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Table
from swarm.web.domains import domain_of
from swarm.web.http.response import Failure
from swarm.web.net.dns import DnsCache, Resolver, fixed_addresses

# One or two domains may well be broken. This many silent ones in a row give us a doubt, and the
# second number is as good as proof if the system too says that the fault is ours.
DOUBTFUL_DOMAINS = 3
TELLING_DOMAINS = 20
# More than one name is kept, since any one of them may lapse.
KNOWN_NAMES = 3


class Silence:
    """What has failed since the web last answered this agent."""

    def __init__(
        self, resolver: Resolver, shared: SharedState, local: Table, clock: Callable[[], float]
    ) -> None:
        self._dns = DnsCache(resolver)  # Apart from the gate's, since we make it forget.
        self._shared = shared
        self._local = local
        self._clock = clock
        # Names that have led to an answer. They are stored, for a resume with no network.
        self._known_names = local.load(b"known names", tuple[str, ...], ())
        self._answered_at = 0.0  # Wall time, or 0 if nothing has answered in this run.
        self._silent_domains: set[str] = set()
        self._has_lost_a_live_host = False

    def broken_by(self, name: str, was_looked_up: bool) -> None:
        """Notes an answer from the host called `name`."""
        self._answered_at = self._clock()
        self._silent_domains.clear()
        self._has_lost_a_live_host = False
        known = self._known_names
        if was_looked_up and len(known) < KNOWN_NAMES and name not in known:
            self._remember(name)

    async def may_be_ours(self, failure: Failure, name: str, origin: str, health: Health) -> bool:
        """Counts a failure, and says whether to doubt that the host called `name` caused it."""
        is_look_up = failure.reason == Reason.DNS  # Offline, some systems say "no such name".
        if failure.refused or not (failure.transient or is_look_up):
            return False
        if origin in health.origins:
            self._has_lost_a_live_host = True
            return failure.local
        if not (is_look_up or failure.local or failure.reason == Reason.CONNECT):
            return False  # It took the connection, so the network works.
        if failure.transient and len(self._silent_domains) < TELLING_DOMAINS:
            self._silent_domains.add(domain_of(name))
        if is_look_up and await self._has_resolver_failed():
            return True
        return self._has_lost_a_live_host or self._is_all_silent(failure, health)

    def _is_all_silent(self, failure: Failure, health: Health) -> bool:
        has_web_answered_since = 0 < health.failing_since <= self._answered_at
        if has_web_answered_since or not failure.transient:
            return False
        domains = len(self._silent_domains)
        if failure.local and failure.reason != Reason.DNS:  # We have no route, socket or proxy.
            return bool(self._answered_at) or domains >= DOUBTFUL_DOMAINS
        # A broken domain gives the same error as a resolver that is cut off.
        if failure.local and domains >= TELLING_DOMAINS:
            return True
        return domains >= DOUBTFUL_DOMAINS and health.seconds_away(self._clock()) < DOUBT_SECONDS

    async def _has_resolver_failed(self) -> bool:
        names = [name for name in self._known_names if not self._shared.is_blocked(name)]
        for index, name in enumerate(names):
            self._dns.forget(name)
            if not isinstance(await self._dns.resolve(name), Failure):
                lapsed = names[:index]
                self._known_names = tuple(each for each in self._known_names if each not in lapsed)
                return False
        return bool(names)

    def _remember(self, name: str) -> None:
        if not fixed_addresses(name):
            self._known_names += (name,)
            self._local.save(b"known names", self._known_names)
