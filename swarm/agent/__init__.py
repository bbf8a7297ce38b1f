"""An agent: one crawling process, with its share of the crawl's state and its own WARC files.

The rooms, from the top down. Each imports only those below it.

    agent, wiring         one run from start to end, and how its parts are connected
    tick                  the periodic work, with `workload`, `observer` and `departure`
    seed_loader           reads the seeds of a launch
    admin | upkeep        the user's commands and statistics | background work on the state
      | rendering         | running a page's scripts in a browser, after it has been fetched
    visit                 fetching one URL, from robots.txt to the WARC record
    frontier | output     what to fetch next | what leaves for programs and for storage
    cluster               gossip, hand-over, replication and the end of the crawl
    state                 the crawl database, the shared state and the group commit
    model                 records, keys and priorities, with no I/O
    phase                 the stages in the life of a run
    launch, world         what a run is asked to do, and its seams to the outside
    settings, units       the options
    timers                where the time goes

This module is the facade through which `swarm.api` sees an agent. Beside it, the API imports only
`settings`, `units`, `launch` and `world`, and so it never meets a table, a key or a record.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from swarm.agent.admin.hosts import MAX_HOSTS_AT_ONCE, HostStatistics, merged_host
    from swarm.agent.admin.orders import Stop
    from swarm.agent.admin.outcomes import OUTCOMES, Outcome, merged_outcome
    from swarm.agent.admin.report import Rates
    from swarm.agent.admin.statistics import AgentStatistics, Statistics
    from swarm.agent.admin.stopped import open_stopped
    from swarm.agent.admin.why import Trace
    from swarm.agent.agent import Agent, open_agent
    from swarm.agent.cluster.idle import PEERS_WORK
    from swarm.agent.cluster.joining.remembered import CLEAR, FILTERS, remembered
    from swarm.agent.cluster.seed_chunks import chunks_of
    from swarm.agent.departure import Forgotten
    from swarm.agent.model.unfinished import undelivered
    from swarm.agent.output.feed import Followed, Item, folder_with
    from swarm.agent.output.file_server import (
        BLOCK_BYTES,
        LISTED_AT_ONCE,
        Block,
        Listed,
        SealedFiles,
    )
    from swarm.agent.visit.capture import MAX_INLINE_BYTES

__all__ = [
    "BLOCK_BYTES",
    "CLEAR",
    "FILTERS",
    "LISTED_AT_ONCE",
    "MAX_HOSTS_AT_ONCE",
    "MAX_INLINE_BYTES",
    "OUTCOMES",
    "PEERS_WORK",
    "Agent",
    "AgentStatistics",
    "Block",
    "Followed",
    "Forgotten",
    "HostStatistics",
    "Item",
    "Listed",
    "Outcome",
    "Rates",
    "SealedFiles",
    "Statistics",
    "Stop",
    "Trace",
    "chunks_of",
    "folder_with",
    "merged_host",
    "merged_outcome",
    "open_agent",
    "open_stopped",
    "remembered",
    "undelivered",
]

# Each name is loaded on first use, because `swarm --help` imports `swarm.agent.settings`.
_NAMES_BY_MODULE = {
    "admin.stopped": ["open_stopped"],
    "admin.outcomes": ["OUTCOMES", "Outcome", "merged_outcome"],
    "admin.hosts": ["MAX_HOSTS_AT_ONCE", "HostStatistics", "merged_host"],
    "admin.orders": ["Stop"],
    "admin.report": ["Rates"],
    "admin.statistics": ["AgentStatistics", "Statistics"],
    "admin.why": ["Trace"],
    "agent": ["Agent", "open_agent"],
    "cluster.idle": ["PEERS_WORK"],
    "cluster.seed_chunks": ["chunks_of"],
    "departure": ["Forgotten"],
    "cluster.joining.remembered": ["CLEAR", "FILTERS", "remembered"],
    "model.unfinished": ["undelivered"],
    "output.feed": ["Followed", "Item", "folder_with"],
    "output.file_server": ["BLOCK_BYTES", "LISTED_AT_ONCE", "Block", "Listed", "SealedFiles"],
    "visit.capture": ["MAX_INLINE_BYTES"],
}

if not TYPE_CHECKING:  # A type checker that saw this function would accept any name.

    def __getattr__(name):
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
