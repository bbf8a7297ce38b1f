"""Under the `ip` key, settles which partition a domain lives in.

DNS answers rotate and differ by place, so agents cannot each work that out. A domain's URLs first
go to its *lobby*, the partition of its name. The lobby's owner resolves the name once, and stores a
*pin*, which sends the domain's records on to their *home*, the partition of the address.

The home in turn tells the lobby its own pin. So a pin that a crash lost is made again, and if there
are then two, the lobby sees both and sends the loser's records to the winner.
"""

from swarm.agent.frontier.health import Purpose
from swarm.agent.model import keys
from swarm.agent.model.placement import Placement
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.visit.gate import Gate
from swarm.agent.visit.visit import PROCEED, RETRY, WAIT, Answer, Visit, give_up
from swarm.ring.partitions import partition_of
from swarm.web.http.response import Failure


class Pinning:
    """The step that lets a URL be fetched only once its record is in its domain's home."""

    def __init__(self, placement: Placement, crawldb: CrawlDb, gate: Gate) -> None:
        self._placement = placement
        self._crawldb = crawldb
        self._gate = gate

    async def pin_domain(self, visit: Visit) -> Answer:
        if self._placement.by != "ip":
            return PROCEED
        key = visit.key
        partition = keys.partition_in(key)
        if self._crawldb.pin_of(key) is None:
            lobby = keys.partition_in(self._placement.lobby(key, visit.request.url))
            if partition == lobby:
                return await self._pin_in_lobby(visit)
            self._crawldb.pin(key, partition)
            self._crawldb.pin(keys.in_partition(key, lobby), partition)
        self._placement.learn_pin(keys.domain_id_in(key), partition)
        return PROCEED

    async def _pin_in_lobby(self, visit: Visit) -> Answer:
        addresses = await self._gate.dns.resolve(visit.host_name)
        if isinstance(addresses, Failure):
            return await self._handle_failed_look_up(visit, addresses)
        # Another host of the domain may have pinned it while we waited.
        if self._crawldb.pin_of(visit.key) is None:
            self._crawldb.pin(visit.key, partition_of(min(addresses)))
        return WAIT  # The next lease finds the pin, and moves the record home.

    async def _handle_failed_look_up(self, visit: Visit, failure: Failure) -> Answer:
        url, attempts = visit.request.url, visit.record.attempts
        await self._gate.count_result(visit.lease, url, failure, attempts, Purpose.URL)
        if visit.host.health.is_at_fault:
            return WAIT
        return RETRY if failure.transient and visit.has_attempts_left else give_up(failure)
