"""The crawl's totals against the web's own log."""

import pytest

from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb

WEB = "powerlaw,pages=150,hosts=10,skew=0,links=5,size=300"


def simulate(agents=3, **options):
    options = {"delay": 1, "replicas": 1, "mode": "exchange", "seed": 2, **options}
    return Simulation(SyntheticWeb.parse(WEB), agents, **options)


def test_pages_never_fall_or_pass_the_webs_log_through_hand_overs():
    simulation, seen = simulate(latency=0.05, delay=2), []

    def look():
        if agent := simulation.machines[0].agent:
            seen.append((agent.statistics(), len(simulation.checker.fetches)))

    for step in range(200):
        simulation.at(10 + step / 10, look)
    simulation.at(12, simulation.join)
    simulation.at(18, simulation.leave, 1)
    assert simulation.run().statistics.pages == 150
    pages = [totals.pages for totals, _ in seen]
    assert pages == sorted(pages)
    assert all(totals.pages <= served and not totals.repeats for totals, served in seen)


@pytest.mark.parametrize("replicas", [0, 1])
def test_the_lost_captures_of_a_forgotten_agent_are_no_repeats(replicas):
    simulation = simulate(replicas=replicas)
    simulation.at(10, simulation.destroy, 1)
    simulation.at(22, simulation.forget, 1)
    result = simulation.run()
    archived = sum(pages.total() for pages in result.archived)
    assert (result.statistics.pages, result.statistics.repeats) == (150, archived - 150)


def test_a_narrower_scope_fetches_no_page_of_an_agent_that_has_left():
    simulation = simulate()
    simulation.at(8, simulation.leave, 1)
    for number in (0, 2):
        simulation.at(14, simulation.stop, number)
        simulation.at(20, simulation.restart, number)
    simulation.at(19, simulation._options.update, {"exclude": ("matches-nothing",)})
    result = simulation.run()
    assert (result.coverage, result.repeats) == (1, 0)
