"""A trial on real processes: real time, real disks, and ZeroMQ on loopback.

Each process holds the same synthetic web behind its transport, as under `swarm crawl --synthetic`,
and it is that web's log that counts the fetches.
"""

import secrets
import time
from collections.abc import Mapping
from concurrent.futures import as_completed
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import trio

from swarm.agent.admin.statistics import Statistics
from swarm.agent.agent import open_agent
from swarm.agent.launch import Launch
from swarm.agent.settings import SHARED
from swarm.agent.world import Crossed, Web, World
from swarm.exchange.zeromq import open_bus
from swarm.lab.bench.workers import open_workers
from swarm.lab.sim.policies import seeds_for
from swarm.lab.sim.result import Fetch, ModeSwitch, Result
from swarm.lab.synthetic.responder import LoggedRequest
from swarm.lab.synthetic.spec import WebSpec
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.signals import Event

# For all the processes to start, on a machine with far fewer cores than agents.
JOIN_SECONDS = 600.0
_POLL_SECONDS = 0.05


class _AgentLog(NamedTuple):
    """What one agent's process reports. Times are `time.monotonic()`, which all share."""

    requests: list[LoggedRequest]
    switches: list[tuple[float, Crossed]]
    statistics: Statistics
    ended_at: float


def run_processes(
    web: SyntheticWeb,
    agents: int,
    folder: Path,
    seed: int,
    world: Mapping[str, Any],
    options: Mapping[str, Any],
) -> Result:
    """Crawls `web` with one process for each agent.

    Time runs from the first request, since starting Python is no part of a crawl.
    """
    random = Random(seed)
    secret = secrets.token_hex()
    names = [f"{random.getrandbits(32):08x}" for _ in range(agents)]
    own = {name: value for name, value in options.items() if name not in SHARED}
    launches = [
        Launch(folder=folder / name, name=name, options=own, join_seconds=JOIN_SECONDS)
        for name in names
    ]
    launches[0] = replace(launches[0], options=options, listed=seeds_for(web, world))
    run_agent = partial(_agent, web.spec, world, secret, folder / "address")
    with open_workers(agents) as workers:
        futures = [workers.submit(trio.run, partial(run_agent, launch)) for launch in launches]
        for future in as_completed(futures):
            future.result()  # The others would wait for ever for one that has failed.
    logs: list[_AgentLog] = [future.result() for future in futures]

    last = max(logs, key=lambda log: log.ended_at)
    start = min((request.start for log in logs for request in log.requests), default=last.ended_at)
    fetches = [
        Fetch(request.end - start, agent, request.url)
        for agent, log in enumerate(logs)
        for request in log.requests
        if request.status in (200, 304) and not request.url.endswith("/robots.txt")
    ]
    switches = [
        ModeSwitch(
            time=at - start,
            agent=agent,
            peer=names.index(crossed.peer),
            mode=crossed.mode,
            exchange_seconds=crossed.exchange_seconds,
            retrieval_seconds=crossed.retrieval_seconds,
        )
        for agent, log in enumerate(logs)
        for at, crossed in log.switches
    ]
    return Result(
        agents=agents,
        reachable=web.reachable,
        fetches=tuple(sorted(fetches)),
        switches=tuple(sorted(switches)),
        statistics=last.statistics,
        seconds=last.ended_at - start,
    )


async def _agent(
    spec: WebSpec, world: Mapping[str, Any], secret: str, address: Path, launch: Launch
) -> _AgentLog:
    """Runs one agent. That with the seeds writes the file `address`, for the others to join."""
    web = SyntheticWeb(spec, log=True)
    switches = []
    seams = World(
        open_bus=partial(open_bus, "127.0.0.1:0", None, secret),
        web=lambda settings: Web(web.transport(), web.resolver),
        switched=Event(lambda crossed: switches.append((time.monotonic(), crossed))),
        **world,
    )
    if not launch.listed:
        while not address.exists():
            await trio.sleep(_POLL_SECONDS)
        launch = replace(launch, join=[address.read_text()])
    async with open_agent(launch, seams) as agent:
        if launch.listed:
            address.with_suffix(".part").write_text(agent.address)
            address.with_suffix(".part").rename(address)
        await agent.finished.wait()
        statistics = agent.statistics()
        ended_at = time.monotonic()
    shift = time.monotonic() - trio.current_time()  # Each trio run offsets its clock at random.
    requests = [
        replace(request, start=request.start + shift, end=request.end + shift)
        for request in web.log
    ]
    return _AgentLog(requests, switches, statistics, ended_at)
