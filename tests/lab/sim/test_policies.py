"""A researcher's own policies, through the real agent."""

from urllib.parse import urlsplit

import pytest

from swarm import UsageError
from swarm.lab import Simulation, Sweep, SyntheticWeb, WebSpec

SPEC = "powerlaw,pages=80,hosts=16,size=200,latency=0.1"


def simulation(**keywords):
    return Simulation(SyntheticWeb.parse(SPEC), agents=3, balance=False, **keywords)


@pytest.mark.parametrize(
    "partition",
    [lambda url: sum(urlsplit(url).hostname.encode()) % 5, lambda url: sum(url.encode()) % 7],
    ids=["whole hosts", "split hosts"],
)
def test_urls_with_one_label_have_one_owner(partition):
    crawl = simulation(partition=partition, delay=0.1)
    result = crawl.run()
    assert (result.coverage, result.overlap) == (1, 1)
    owners = {(partition(fetch.url), fetch.agent) for fetch in result.fetches}
    assert len(owners) == len(dict(owners))
    assert len({agent for _, agent in owners}) > 1
    assert all(crawl.owner(fetch.url) == fetch.agent for fetch in result.fetches)


@pytest.mark.parametrize(("mode", "switches"), [("adaptive", True), ("exchange", False)])
def test_a_switching_rule_decides_in_the_adaptive_mode_alone(mode, switches):
    result = simulation(mode=mode, delay=0.3, switch=lambda crossing, send, fetch: True).run()
    assert result.coverage == 1
    assert {switch.mode for switch in result.switches} == ({"crossover"} if switches else set())


def test_popular_urls_are_fetched_and_never_sent():
    plain, some, every = (simulation(popular=count).run() for count in (0, 10, 80))
    assert {(run.coverage, run.overlap) for run in (plain, some, every)} == {(1, 1)}
    assert plain.statistics.sent > some.statistics.sent > every.statistics.sent
    web = SyntheticWeb.parse(SPEC)
    dead_links = [
        link for url in web.reachable for link in web.links(url) if link not in web.reachable
    ]
    assert every.statistics.sent <= len(dead_links) < some.statistics.sent


def test_a_longer_batching_interval_costs_time_and_saves_bytes():
    quick, slow = (simulation(batch_seconds=seconds, delay=0.2).run() for seconds in (0, 5))
    assert slow.coverage == 1
    assert slow.seconds > quick.seconds
    assert slow.statistics.traffic["links"] < quick.statistics.traffic["links"]


@pytest.mark.parametrize(
    "keywords", [{"popular": -1}, {"batch_seconds": -1}, {"partition": len, "key": "ip"}]
)
def test_a_bad_policy_is_refused(keywords):
    with pytest.raises(UsageError):
        simulation(**keywords)


def test_a_sweep_refuses_an_axis_that_it_does_not_have():
    with pytest.raises(UsageError, match="no axis 'modes'"):
        Sweep(WebSpec.parse(SPEC), {"modes": ["exchange"]})
