"""A healthy swarm, in the simulator, which itself checks gaps, custody and the archives."""

import pytest

from swarm.exchange.messages import Report
from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.ring.escrow import Account

SMALL = "powerlaw,pages=200,hosts=20,links=5,size=300"


def simulate(agents, spec=SMALL, **options):
    return Simulation(SyntheticWeb.parse(spec), agents, **{"delay": 0.1, **options})


@pytest.mark.parametrize("key", ["domain", "ip"])
@pytest.mark.parametrize(("agents", "replicas"), [(1, 0), (3, 1), (8, 0)])
def test_each_page_is_fetched_once_and_all_exit(agents, replicas, key):
    spec = "powerlaw,pages=300,hosts=100,hosts_per_ip=3,links=5,size=300"
    result = simulate(agents, spec, key=key, replicas=replicas).run()
    assert (result.coverage, result.overlap, result.reruns) == (1, 1, 0)
    assert (result.statistics.pages, result.statistics.queued) == (len(result.reachable), 0)


def test_the_ip_key_keeps_an_addresss_hosts_with_one_agent():
    result = simulate(4, SMALL + ",hosts_per_ip=20", key="ip").run()
    assert len({fetch.agent for fetch in result.fetches}) == 1


@pytest.mark.parametrize("limit", [0, 1, 77])
@pytest.mark.parametrize("agents", [1, 4])
def test_max_pages_is_exact(agents, limit):
    result = simulate(agents, SMALL + ",broken=0.1,errors=0.1", max_pages=limit, loss=0.05).run()
    assert (len(result.fetches), result.statistics.ended) == (limit, "limit")


@pytest.mark.parametrize("unit", ["pages", "bytes"])
def test_an_agent_that_has_asked_for_tokens_does_not_pass_the_last_one_on(unit):
    simulation = simulate(1, max_pages=5, max_bytes=10**6)

    def give():
        limits = simulation.machines[0].agent._parts.budget
        balance, me = limits.balances[unit], limits._me
        balance.tokens, holder = 0, limits._holder
        limits.accounts(wants=unit)
        giver = Report(accounts={unit: Account(balance.allotment, False, {me: 1}, {})})
        taker = Report(accounts={unit: Account(balance.allotment, True, {}, {})})
        limits.trade({"giver": giver, "taker": taker}, busy=False)
        kept.append((balance.tokens, balance.account(False).given.get(holder("taker"))))
        balance.tokens = 0  # Nobody really gave it.

    kept = []
    simulation.at(0.15, give)
    assert simulation.run().statistics.ended == "limit" and kept == [(1, None)]


@pytest.mark.parametrize("seed", range(3))
def test_max_depth_gives_the_same_pages_in_any_order(seed):
    simulation = simulate(1 + 2 * seed, SMALL + ",starts=2", max_depth=3, seed=seed, jitter=0.3)
    near = {url for url, depth in simulation.web.depths.items() if depth <= 3}
    assert simulation.run().fetched == near != simulation.web.reachable


def test_max_time_ends_the_crawl_even_while_a_peer_is_away():
    simulation = simulate(3, max_time=12, delay=1)
    simulation.at(3, simulation.crash, 1)
    result = simulation.run()
    assert result.statistics.ended == "limit"
    assert 12 <= result.seconds < 14


def test_max_bytes_stops_near_its_limit():
    statistics = simulate(3, max_bytes=30_000, concurrency=1).run().statistics
    assert statistics.ended == "limit"
    assert 30_000 <= statistics.bytes < 36_000


@pytest.mark.parametrize(("replicas", "key"), [(0, "domain"), (1, "domain"), (1, "ip")])
@pytest.mark.slow
def test_growing_to_eight_and_shrinking_to_two_repeats_nothing(replicas, key):
    simulation = simulate(
        1, "powerlaw,pages=400,hosts=20,skew=0,size=300", delay=1, replicas=replicas, key=key
    )
    for index in range(7):
        simulation.at(1 + 0.9 * index, simulation.join)
    for index in range(6):
        simulation.at(12 + 0.7 * index, simulation.leave, index)
    result = simulation.run()
    assert (result.coverage, result.overlap) == (1, 1)
    assert [machine.state for machine in simulation.machines] == ["left"] * 6 + ["finished"] * 2
    assert len({fetch.agent for fetch in result.fetches}) >= 6
    assert {fetch.agent for fetch in result.fetches[-20:]} == {6, 7}


def test_a_crawl_delay_survives_a_hand_over():
    web = SyntheticWeb.parse("chain,pages=6,hosts=1,robots=1,disallowed=0,crawl_delay=7", log=True)
    simulation = Simulation(web, delay=0.1)
    simulation.at(10, simulation.join)
    simulation.at(15, simulation.leave, 0)
    assert {fetch.agent for fetch in simulation.run().fetches} == {0, 1}
    assert min(b.start - a.end for a, b in zip(web.log, web.log[1:], strict=False)) > 6.999
