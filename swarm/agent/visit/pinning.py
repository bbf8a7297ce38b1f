"""Under the `ip` key, settles which partition a domain lives in.

DNS answers rotate and differ by place, so only the owner of the domain's lobby resolves it, once.
The domain's home tells the lobby its own pin in turn. So a pin that a crash lost is made again, and
if there are then two, the lobby sees both and sends the loser's records to the winner.
"""

import trio

from swarm.agent.frontier.queue import HostLease
from swarm.agent.model.placement import Placement
from swarm.agent.model.records import DOMAIN_KEY, Pin, Record, partition_in
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.visit.gate import OUTAGE_SECONDS, Requests
from swarm.ring.partitions import partition_of
from swarm.web.http.response import Failure
from swarm.web.urls import split


class Pinning:
    def __init__(self, placement: Placement, crawldb: CrawlDb, requests: Requests) -> None:
        self._placement, self._crawldb, self._requests = placement, crawldb, requests

    async def pin(self, lease: HostLease, record: Record) -> bool | Failure:
        """True if the record is at home, and may be fetched. A failed look-up pins nothing."""
        if self._placement.by != "ip":
            return True
        key, crawldb = lease.key, self._crawldb
        pin_key, lobby = key[:DOMAIN_KEY] + b"p", self._placement.lobby(key, record.url)
        if crawldb.note(pin_key, Pin) is None:
            if key.startswith(lobby):
                name = split(record.url)[1]
                found = await self._requests.dns.resolve(name)
                if isinstance(found, Failure):
                    ours = await self._requests.is_our_fault(found, name)
                    pause = OUTAGE_SECONDS if ours else found.transient * 2**record.attempts
                    lease.host.ready_at = trio.current_time() + pause
                    return False if ours else found
                if (
                    crawldb.note(pin_key, Pin) is None
                ):  # Another of its hosts may have been quicker.
                    crawldb.pin(key, partition_of(min(found)))
                return False
            crawldb.pin(key, partition_in(key))
            crawldb.pin(lobby + key[2:], partition_in(key))
        self._placement.learn_pin(key[2:DOMAIN_KEY], partition_in(key))
        return True
