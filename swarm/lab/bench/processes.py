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
from swarm.agent.settings import SHARED
from swarm.agent.world import Crossed, Launch, Web, World
from swarm.exchange.zeromq import open_link
from swarm.lab.bench.workers import open_workers
from swarm.lab.sim.result import Fetch, ModeSwitch, Result
from swarm.lab.synthetic.responder import Visit
from swarm.lab.synthetic.spec import WebSpec
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.web.seeds.lists import Seed

# For all the processes to start, on a machine with far fewer cores than agents.
JOIN_SECONDS = 600.0
_LOOK_SECONDS = 0.05


class _Account(NamedTuple):
    """Times are `time.monotonic()`, which all the processes share."""

    visits: list[Visit]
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
    """Time runs from the first request, since starting Python is no part of a crawl."""
    random, secret = Random(seed), secrets.token_hex()
    names = [f"{random.getrandbits(32):08x}" for _ in range(agents)]
    own = {name: value for name, value in options.items() if name not in SHARED}
    launches = [
        Launch(folder=folder / name, name=name, options=own, join_seconds=JOIN_SECONDS)
        for name in names
    ]
    seeds = [Seed(url, None, False) for url in web.seeds]
    launches[0] = replace(launches[0], options=options, listed=seeds)
    life = partial(_agent, web.spec, world, secret, folder / "address")
    with open_workers(agents) as workers:
        futures = [workers.submit(trio.run, partial(life, launch)) for launch in launches]
        for future in as_completed(futures):
            future.result()  # The others would wait for ever for one that has failed.
    accounts: list[_Account] = [future.result() for future in futures]

    last = max(accounts, key=lambda account: account.ended_at)
    start = min((v.start for account in accounts for v in account.visits), default=last.ended_at)
    fetches = [
        Fetch(visit.end - start, agent, visit.url)
        for agent, account in enumerate(accounts)
        for visit in account.visits
        if visit.status in (200, 304) and not visit.url.endswith("/robots.txt")
    ]
    switches = [
        ModeSwitch(at - start, agent, names.index(crossed.peer), *crossed[1:])
        for agent, account in enumerate(accounts)
        for at, crossed in account.switches
    ]
    return Result(
        *(agents, web.reachable, tuple(sorted(fetches)), tuple(sorted(switches))),
        *(last.statistics, last.ended_at - start),
    )


async def _agent(
    spec: WebSpec, world: Mapping[str, Any], secret: str, address: Path, launch: Launch
) -> _Account:
    """The agent with the seeds writes its address to that file, for the others to join."""
    web, switches = SyntheticWeb(spec, log=True), []
    seams = World(
        open_link=partial(open_link, "127.0.0.1:0", None, secret),
        web=lambda settings: Web(web.transport(), web.resolver),
        on_switch=lambda crossed: switches.append((time.monotonic(), crossed)),
        **world,
    )
    if not launch.listed:
        while not address.exists():
            await trio.sleep(_LOOK_SECONDS)
        launch = replace(launch, join=[address.read_text()])
    async with open_agent(launch, seams) as agent:
        if launch.listed:
            address.with_suffix(".part").write_text(agent.address)
            address.with_suffix(".part").rename(address)
        await agent.finished.wait()
        statistics, ended_at = agent.statistics(), time.monotonic()
    shift = time.monotonic() - trio.current_time()
    visits = [replace(v, start=v.start + shift, end=v.end + shift) for v in web.log]
    return _Account(visits, switches, statistics, ended_at)
