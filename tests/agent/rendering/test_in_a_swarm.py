"""Rendering on three agents, where a page's scripts are at hosts that its agent does not own."""

from collections import Counter
from random import Random

import pytest
import trio
import trio.testing

from swarm.agent.launch import Launch
from swarm.agent.output.file_server import BLOCK_BYTES
from swarm.agent.world import Web, World
from swarm.archive.storage.layout import find_archives
from swarm.archive.warc.reader import records
from swarm.lab.sim.machine import Machine
from swarm.lab.sim.network import Network
from swarm.web.seeds.lists import parse_seed
from tests.support.browsing import ScriptedBrowser
from tests.support.crawling import MadeUpWeb, answer, links

SITES = [f"site{n}.test" for n in range(3)]
STORES = [f"store{n}.test" for n in range(4)]
SHELL = '<div id="app"></div><script>start()</script>'
LIBRARY = b"/" * (BLOCK_BYTES + 1)
PAGES = {f"http://{site}/{path}" for site in SITES for path in ("", "1", "2", "3")}


async def app(tab):
    for store in STORES:
        if await tab.get(f"http://{store}/lib.js", "Script") != LIBRARY.decode():
            return ""
    assert await tab.get(f"http://{STORES[0]}/barred.js", "Script") is None
    data = await tab.get(f"http://{STORES[1]}/api", body=tab.url.encode())
    return f"{links('/1', '/2', '/3')}<p>{data}</p>" if data else ""


def crawl(folder, script=None, **options):
    """Returns the web, the machines, and the URL and text of each rendering."""
    web = MadeUpWeb({"*": SHELL})
    web.routes |= {
        "/robots.txt": lambda url: answer(200, b"User-agent: *\nDisallow: /barred"),
        "/lib.js": lambda url: answer(200, LIBRARY, content_type="text/javascript"),
        "/api": lambda url: answer(200, b"Data of " + web.request.content),
    }
    network = Network(Random(1))
    machines = [Machine(n, f"0000000{n}", folder / str(n)) for n in range(3)]

    async def main():
        async with trio.open_nursery() as nursery:

            def start(machine):
                is_first = machine.index == 0
                launch = Launch(
                    folder=machine.folder,
                    name=machine.name,
                    options={"expect": 3, "mode": "exchange", **options} if is_first else {},
                    named=[parse_seed(f"http://{site}/") for site in SITES] if is_first else (),
                    join=() if is_first else [machines[0].address],
                )
                world = World(
                    open_bus=lambda: network.open_bus(machine.address),
                    web=lambda settings: Web(web, web._resolve),
                    browser=ScriptedBrowser(app),
                    disk=machine.disk,
                    clock=machine.clock,
                    random=Random(trio.current_time() + machine.index),
                )
                machine.start(nursery, launch, world, lambda: None)

            nursery.cancel_scope.deadline = 600
            for machine in machines:
                start(machine)
            if script:
                await script(machines, start)

    trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
    found = (each for path in find_archives([folder]) for each in records(path))
    doms = [(each.url, each.body.read()) for each in found if each.kind == "resource"]
    return web, machines, [(uri.removeprefix("urn:rendered:"), dom.decode()) for uri, dom in doms]


def check_whole(web, machine, renderings):
    assert machine.statistics.ended == "complete"
    assert machine.statistics.rendering.pages == len(PAGES)
    assert {url for url, dom in renderings if f"Data of {url}<" in dom} == PAGES
    assert not [url for url in web.urls if "barred" in url]
    assert min(min(web.gaps(f"//{host}/")) for host in SITES + STORES) >= 1


def test_each_script_is_fetched_once_and_politely_by_its_owner(tmp_path):
    web, machines, renderings = crawl(tmp_path)
    check_whole(web, machines[0], renderings)
    assert len(renderings) == len(PAGES)
    assert {url for url, times in Counter(web.urls).items() if times > 1} == {
        f"http://{STORES[1]}/api"
    }
    assert all(agent.captures for agent in machines[0].statistics.agents)


@pytest.mark.parametrize(("victim", "at"), [(1, 6), (2, 13)])
def test_a_kill_loses_no_rendering_and_doubles_none(tmp_path, victim, at):
    async def script(machines, start):
        await trio.sleep(at)
        machines[victim].kill()
        await trio.sleep(12)
        start(machines[victim])

    web, machines, renderings = crawl(tmp_path, script)
    check_whole(web, machines[0], renderings)
    assert len(renderings) == len(PAGES)


def test_the_pages_of_a_dead_agent_are_rendered_by_its_replica(tmp_path):
    async def script(machines, start):
        await trio.sleep(9)
        machines[2].kill()

    web, machines, renderings = crawl(tmp_path, script, replicas=1)
    check_whole(web, machines[0], renderings)
