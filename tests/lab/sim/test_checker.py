"""The checker catches a false total, a repeat that no fault explains, and a wait that is cut."""

from dataclasses import replace

import pytest

from swarm.agent import Agent
from swarm.agent.frontier import host
from swarm.lab import BrokenInvariant, Simulation, SyntheticWeb
from swarm.lab.sim.result import WebRequest

WEB = "uniform,pages=24,hosts=4,skew=0,links=3,size=200,robots=0,broken=0.2"


def simulate(agents=1, **options):
    return Simulation(SyntheticWeb.parse(WEB), agents, **{"delay": 1, **options})


@pytest.mark.parametrize(
    ("total", "error"), [("pages", 1), ("pages", -1), ("failed", 1), ("failed", -1), ("repeats", 1)]
)
def test_a_total_that_is_off_by_one(monkeypatch, total, error):
    def miscount(agent, true=Agent.statistics):
        statistics = true(agent)
        return replace(statistics, **{total: getattr(statistics, total) + error})

    monkeypatch.setattr(Agent, "statistics", miscount)
    with pytest.raises(BrokenInvariant, match=rf"counted \d+ {total}; the web's log has \d+$"):
        simulate(delay=0).run()


def test_a_kill_excuses_only_the_last_responses_of_the_agent_that_it_struck():
    simulation, excused = simulate(2, replicas=0, delay=2), {}

    def ask():
        for agent, time in [(0, 2.5), (0, 7.5), (1, 7.5), (0, 10.5)]:
            earlier = WebRequest(time, time, agent, "http://site0.test/", 200)
            excused[agent, time] = simulation.checker.excuses.may_not_know(0, earlier)

    simulation.at(8, simulation.crash, 0)
    simulation.at(9, simulation.restart, 0)
    simulation.at(11, ask)
    simulation.run()
    assert [request for request in excused if excused[request]] == [(0, 7.5)]


def test_a_retry_after_that_is_not_kept(monkeypatch):
    monkeypatch.setattr(host, "retry_after", lambda response, wall_time: 0.0)
    simulation = simulate()
    simulation.at(2, simulation.outage, "site0.test", 2, 429, 20)
    with pytest.raises(BrokenInvariant, match="before its Retry-After"):
        simulation.run()


def test_a_crawl_delay_that_is_not_kept(monkeypatch):
    monkeypatch.setattr(host.Host, "gap", lambda self, delay: delay)
    simulation = simulate()
    simulation.at(0, simulation.set_robots, "site0.test", (), 3)
    with pytest.raises(BrokenInvariant, match=r"site0\.test had a gap of only 1\.0"):
        simulation.run()
