"""Identical commands, which join a name with many addresses, in virtual time."""

import time
from collections import Counter
from random import Random

import pytest
import trio

from swarm.agent.agent import open_agent
from swarm.agent.launch import Launch
from swarm.agent.world import Web, World
from swarm.errors import SwarmError
from swarm.lab.sim.disk import SimulatedDisk
from swarm.lab.sim.network import Network
from swarm.lab.sim.virtual import run_virtually
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.web.seeds.lists import Seed

ADDRESSES = [f"agent{index}.test:7400" for index in range(4)]


def crawl(folder, starts, seed=0, dns=lambda: ADDRESSES, script=None):
    """Gives how often each page was fetched, and how many agents each agent knew at the end."""
    web = SyntheticWeb.parse("pages=33,hosts=3,skew=0,size=300,robots=0", log=True)
    network, sizes, epoch = Network(Random(seed)), [], time.time()

    async def expand(name):
        assert name == "crawlers.test:7400"
        return dns()

    async def agent(index):
        await trio.sleep(starts[index])
        launch = Launch(
            folder=folder / str(index),
            options={"scope": "all", "sitemaps": False, "delay": 1.0},
            listed=[Seed(url, None, False) for url in web.seeds],
            join=["crawlers.test:7400"],
        )
        world = World(
            open_bus=lambda: network.open_bus(ADDRESSES[index]),
            web=lambda settings: Web(web.transport(), web.resolver),
            expand=expand,
            disk=SimulatedDisk(),
            clock=lambda: epoch + trio.current_time(),
            random=Random(10 * seed + index),
        )
        async with open_agent(launch, world) as running:
            await running.finished.wait()
            sizes.append(len(running.statistics().agents))

    async def main():
        with trio.fail_after(300):
            async with trio.open_nursery() as nursery:
                for index in range(len(starts)):
                    nursery.start_soon(agent, index)
                if script:
                    await script(network)

    run_virtually(main, seed)
    fetched = Counter(visit.url for visit in web.log if visit.url in web.reachable)
    assert fetched.keys() == web.reachable
    return max(fetched.values()), sizes


@pytest.mark.parametrize(("seed", "starts"), [(0, (0, 0, 0, 0)), (1, (1.9, 6, 0, 2.1))])
def test_they_form_one_swarm_in_any_order_and_repeat_nothing(tmp_path, seed, starts):
    assert crawl(tmp_path, starts, seed) == (1, [4] * 4)


def test_the_name_may_come_into_dns_late(tmp_path):
    def dns():
        return ADDRESSES[: max(0, int(trio.current_time()) - 3)]

    assert crawl(tmp_path, (0, 0, 0, 0), dns=dns) == (1, [4] * 4)


def test_two_pairs_that_began_out_of_each_others_hearing_become_one_swarm(tmp_path):
    async def split(network):
        for one in ADDRESSES[:2]:
            for other in ADDRESSES[2:]:
                network.set(one, other, cut=True)
                network.set(other, one, cut=True)
        await trio.sleep(4)
        network.set(None, None, cut=False)

    assert crawl(tmp_path, (0, 0, 0, 0), script=split)[1] == [4] * 4


def test_a_name_with_no_address_is_said_to_be_the_fault(tmp_path):
    with pytest.RaisesGroup(pytest.RaisesExc(SwarmError, match="DNS has no address for crawlers")):
        crawl(tmp_path, (0,), dns=list)
