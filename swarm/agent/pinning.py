"""Under the `ip` key, settles which partition a domain lives in.

DNS answers rotate and differ by place, so only the owner of the domain's lobby resolves it, once.
The domain's home tells the lobby its own pin in turn. So a pin that a crash lost is made again, and
if there are then two, the lobby sees both and sends the loser's records to the winner.
"""

import trio

from swarm.agent.frontier import Turn
from swarm.agent.ledger import Ledger
from swarm.agent.placement import Placement
from swarm.agent.records import DOMAIN_KEY, Pin, Record, partition_in
from swarm.agent.requests import OUTAGE_SECONDS, Requests
from swarm.ring.partitions import partition_of
from swarm.web.response import Failure
from swarm.web.urls import split


class Pinning:
    def __init__(self, placement: Placement, ledger: Ledger, requests: Requests) -> None:
        self._placement, self._ledger, self._requests = placement, ledger, requests

    async def pin(self, turn: Turn, record: Record) -> bool | Failure:
        """True if the record is at home, and may be fetched. A failed look-up pins nothing."""
        if self._placement.by != "ip":
            return True
        key, ledger = turn.key, self._ledger
        pin_key, lobby = key[:DOMAIN_KEY] + b"p", self._placement.lobby(key, record.url)
        if ledger.note(pin_key, Pin) is None:
            if key.startswith(lobby):
                name = split(record.url)[1]
                found = await self._requests.dns.resolve(name)
                if isinstance(found, Failure):
                    ours = await self._requests.is_our_fault(found, name)
                    pause = OUTAGE_SECONDS if ours else found.transient * 2**record.attempts
                    turn.host.ready_at = trio.current_time() + pause
                    return False if ours else found
                if ledger.note(pin_key, Pin) is None:  # Another of its hosts may have been quicker.
                    ledger.pin(key, partition_of(min(found)))
                return False
            ledger.pin(key, partition_in(key))
            ledger.pin(lobby + key[2:], partition_in(key))
        self._placement.learn_pin(key[2:DOMAIN_KEY], partition_in(key))
        return True
