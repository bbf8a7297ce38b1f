import pytest

from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.ring.balance import Balance, Saturation
from swarm.ring.partitions import Loss, Ring, losses


def behind_by(seconds):
    balance = Balance(1.0)
    balance.measure(0, 0.0, 0, 0)
    assert balance.measure(10, 10.0, 10, seconds)
    return balance


@pytest.mark.parametrize("weight", [0.9, 0.4, 0.05])
def test_losses_foretell_the_ring(weight):
    weights = {"a": 1.0, "b": 1.0, "c": 0.5}
    before, after = Ring(weights), Ring({**weights, "a": weight})
    lost = losses(weights, "a", before.owned_by("a"))
    assert {
        each.partition: each.heir for each in lost if each.weight * 1024 >= round(weight * 1024)
    } == {
        partition: after.owners[partition]
        for partition in before.owned_by("a") - after.owned_by("a")
    }


def test_an_agent_sheds_until_the_load_is_even():
    shares = [(Loss(1 - index / 10, index, "b"), 0.1) for index in range(1, 10)]
    assert behind_by(100).lowered(1.0, {"b": 0.0}, shares) == 0.5


def test_one_large_domain_is_not_passed_on():
    assert behind_by(100).lowered(1.0, {"b": 0.0}, [(Loss(0.5, 1, "b"), 1.0)]) == 1.0


def test_nothing_moves_while_every_agent_has_plenty():
    assert not behind_by(100_000).needs_relief({"b": 5000.0})
    assert behind_by(100_000).needs_relief({"b": 50.0})


def crawl(**options):
    """The second agent has eight times the weight, and no more capacity."""
    web = SyntheticWeb.parse("powerlaw,pages=200,hosts=40,skew=0,latency=0.5,size=300,links=4")
    simulation = Simulation(web, expect=2, **options)
    simulation.at(0, lambda: simulation.join(weight=8.0))
    return simulation.run()


def test_balancing_shortens_a_crawl_and_repeats_nothing():
    on, off = crawl(concurrency=1), crawl(concurrency=1, balance=False)
    assert (on.coverage, on.overlap) == (1, 1)
    assert on.seconds < 0.8 * off.seconds


def test_politeness_is_no_load():
    assert max(agent.share for agent in crawl(delay=4).statistics.agents) > 0.87


def test_a_busy_processor_is_load_though_no_host_is_left_ready():
    for lateness, load in [(0.001, 0.0), (0.03, 100.0)]:
        balance, saturation = Balance(1.0), Saturation()
        for step in range(13):
            now = step / 4
            saturation.woke(now - lateness * (step % 2 == 0), now)
            balance.measure(now, saturation.seconds(0.0, now), fetched=25 * step, queued=10_000)
        assert balance.load == load
