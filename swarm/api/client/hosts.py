"""Asks every agent about hosts, and adds their answers up.

To find the worst hosts takes two rounds, as in any distributed top-k query: each agent names its
own worst, and then all of them describe every host that was named.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import merge
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from swarm.agent import MAX_HOSTS_AT_ONCE, HostStatistics, merged_host
from swarm.api.urls import Perform, listing


def worst_hosts(agents: Sequence[Perform], text: str, most: int) -> list[HostStatistics]:
    """Returns the worst of the hosts whose names hold `text`, and then the largest."""
    named: set[bytes] = set()
    for perform in agents:
        named.update(perform("worst_hosts", {"text": text, "most": most}))
    if len(named) < most:  # Small hosts with no trouble are not ranked, so any of them will do.
        for perform in agents:
            named.update(map(itemgetter(0), islice(listing(perform, "hosts", text=text), most)))
    host_ids = tuple(named)
    shares = defaultdict(list)
    for start in range(0, len(host_ids), MAX_HOSTS_AT_ONCE):
        some = host_ids[start : start + MAX_HOSTS_AT_ONCE]
        for perform in agents:
            for host_id, share in perform("describe_hosts", {"host_ids": some}):
                shares[host_id].append(share)
    hosts = map(merged_host, shares.values())
    return sorted(hosts, key=lambda host: (host.host != text, host.order))[:most]


def all_hosts(agents: Sequence[Perform], text: str) -> Iterator[HostStatistics]:
    """Yields each host whose name holds `text`, with those of one domain together."""
    listings = [listing(perform, "hosts", text=text) for perform in agents]
    for _, rows in groupby(merge(*listings, key=itemgetter(0)), key=itemgetter(0)):
        yield merged_host(share for _, share in rows)


def one_host(agents: Sequence[Perform], name: str) -> HostStatistics | None:
    answers: list[Any] = [perform("open_host", {"name": name}) for perform in agents]
    shares = [share for share, _ in answers if share]
    return merged_host(shares, (url for _, urls in answers for url in urls)) if shares else None
