"""The four modes, by what the web sees of them."""

import logging
from collections import defaultdict
from functools import partial

import trio

from swarm.agent.agent import open_agent
from swarm.agent.launch import Launch
from swarm.agent.world import Web, World
from swarm.exchange.zeromq import open_bus
from swarm.lab import Simulation, SyntheticWeb
from swarm.lab.bench.scenarios import start_pages
from swarm.ring.partitions import Ring, partition_of
from swarm.signals import Event
from swarm.web.seeds.lists import Seed
from tests.support.commands import PATIENCE_SECONDS, SECRET, free_address
from tests.support.relay import open_relay

DELAY = 0.4


def simulate(mode, agents=3, spec="pages=120,hosts=30,starts=2"):
    web = SyntheticWeb.parse(f"{spec},size=100,pdf=0,images=0", log=True)
    return Simulation(web, agents, mode=mode, delay=DELAY)


def run_politely(simulation):
    """In any n gaps, a host gets at most n requests and one an agent."""
    result, starts = simulation.run(), defaultdict(list)
    for visit in simulation.web.log:
        starts[visit.url.split("/")[2]].append(visit.start)
    for times in map(sorted, starts.values()):
        for first, began in enumerate(times):
            for count, time in enumerate(times[first:], 1):
                assert count <= (time - began) / DELAY + result.agents + 1e-6
    return result


def starve(simulation, until):
    """Gives the agent that has no start page, and now gets no links."""
    starved = start_pages(simulation).index(0)
    simulation.set(None, starved, bandwidth=20)
    simulation.at(until, lambda: simulation.set(None, starved, bandwidth=1e9))
    return starved


def test_firewall_loses_pages_and_crossover_repeats_them():
    firewall, crossover = (run_politely(simulate(mode)) for mode in ("firewall", "crossover"))
    assert firewall.coverage < 1 == firewall.overlap == crossover.coverage < crossover.overlap
    assert firewall.overhead == crossover.overhead == 0


def test_adaptive_is_exchange_on_a_healthy_network():
    adaptive, exchange = (run_politely(simulate(mode)) for mode in ("adaptive", "exchange"))
    assert adaptive.fetches == exchange.fetches
    assert (adaptive.coverage, adaptive.overlap, adaptive.switches) == (1, 1, ())


def test_guests_feed_a_starved_owners_hosts_politely():
    simulation = simulate("adaptive")
    starved = starve(simulation, until=60)
    result = run_politely(simulation)
    assert {peer for _, peer in result.crossings} == {starved}
    guests = [fetch for fetch in result.fetches if simulation.owner(fetch.url) != fetch.agent]
    assert {simulation.owner(fetch.url) for fetch in guests} == {starved}
    assert result.coverage == 1 and result.time_to(0.9) < 30


def test_a_pair_comes_back_once_its_link_recovers():
    simulation = simulate("adaptive", spec="pages=150,hosts=15,starts=2,skew=1.5")
    starve(simulation, until=10)
    result = run_politely(simulation)
    assert result.crossings and result.coverage == 1
    assert all(3 < start < 10 < end < 13 for ((start, end),) in result.crossings.values())
    assert result.seconds > 13


def test_an_owner_that_has_the_links_already_grants_no_lease():
    simulation = simulate("adaptive", agents=4, spec="pages=100,hosts=20,starts=20,skew=0")
    simulation.at(1.5, lambda: simulation.set(0, 1, bandwidth=0))
    simulation.at(20, lambda: simulation.set(0, 1, bandwidth=1e9))
    result = simulation.run()
    assert list(result.crossings) == [(0, 1)]
    assert (result.coverage, result.overlap) == (1, 1)


def test_a_link_that_stays_thin_is_not_filled_with_resends():
    simulation = simulate("exchange", agents=2, spec="pages=100,hosts=20,starts=2,foreign=0.5")
    healthy = simulate("exchange", agents=2, spec="pages=100,hosts=20,starts=2,foreign=0.5").run()
    simulation.set(bandwidth=100)
    result = simulation.run(seconds=300)
    assert result.statistics.traffic["links"] < 1.5 * healthy.statistics.traffic["links"]


async def test_the_switch_on_real_sockets_through_a_thin_relay(tmp_path, caplog):
    caplog.set_level(logging.INFO, "swarm.agent.cluster.crossover")
    start = "http://start.test/"
    # Long URLs, so that few pages make batches that need many seconds.
    rows = (f"{start} http://site{n}.test/{'x' * 3000}\n" for n in range(200))
    (tmp_path / "links.txt").write_text("".join(rows))
    web = SyntheticWeb.parse("robots=0", tmp_path / "links.txt", log=True)
    addresses, switches, agents = [free_address(), free_address()], [], []

    async def agent(number, relay, task_status, **launch):
        world = World(
            open_bus=partial(open_bus, addresses[number], relay.address, SECRET),
            web=lambda settings: Web(web.transport(str(number)), web.resolver),
            switched=Event(switches.append),
        )
        async with open_agent(Launch(folder=tmp_path / str(number), **launch), world) as running:
            agents.append(running)
            task_status.started()
            await trio.sleep_forever()

    async def until(condition):
        with trio.fail_after(PATIENCE_SECONDS):
            while not condition():
                await trio.sleep(0.1)

    def guest_has_fetched():
        owners = Ring({each.name: 1.0 for each in agents}).owners
        hosts = ((agents[int(v.client)].name, v.url.split("/")[2]) for v in web.log)
        return any(name != owners[partition_of(host)] for name, host in hosts)

    options = {"scope": "all", "delay": 0.0, "sitemaps": False, "trap_defence": False}
    options |= {"balance": False, "expect": 2, "stay": True}
    with open_relay(addresses[0]) as first, open_relay(addresses[1]) as second:
        async with trio.open_nursery() as nursery:
            await nursery.start(partial(agent, 0, first, options=options))
            await nursery.start(partial(agent, 1, second, options=options, join=[first.address]))
            await until(lambda: all(each.statistics().ended for each in agents))
            first.bandwidth = second.bandwidth = 8000  # Enough for gossip.
            await agents[0].add([Seed(start, None, False)])
            await until(guest_has_fetched)
            first.bandwidth = second.bandwidth = 1e9
            await until(lambda: len(switches) == 2 and agents[0].statistics().ended == "complete")
            nursery.cancel_scope.cancel()
    assert web.reachable <= {visit.url for visit in web.log}
    assert [switch.mode for switch in switches] == ["crossover", "exchange"]
    assert switches[0].exchange_seconds > 3 > 1 > switches[1].exchange_seconds
    assert f"a link takes {switches[0].exchange_seconds:.2f} s, a fetch " in caplog.text
