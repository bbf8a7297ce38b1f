"""Each fault that a script can name does to the agents, or to the web, what it says."""

import pytest

from swarm.lab import Simulation, SyntheticWeb


def simulate(agents=1, **options):
    web = SyntheticWeb.parse("uniform,pages=24,hosts=4,skew=0,links=3,size=200,robots=0")
    return Simulation(web, agents, **{"delay": 1, **options})


@pytest.mark.parametrize(
    ("symptom", "status"), [("refuse", 0), ("reset", 0), ("hang", 0), (429, 429), (503, 503)]
)
def test_a_site_that_is_down_serves_nothing_until_it_is_back(symptom, status):
    simulation = simulate(timeout=2)
    simulation.at(2, simulation.outage, "site0.test", 3, symptom)
    result = simulation.run()
    during = [each for each in result.requests if 2 <= each.start < 5]
    assert {each.status for each in during if "site0" in each.url} == {status}
    assert {each.status for each in during if "site0" not in each.url} == {200}
    assert result.coverage == 1


def test_a_site_redirects_its_robots_file_to_one_that_bars_everything():
    simulation = simulate()
    simulation.at(0, simulation.set_robots, "site1.test", ["/"])
    simulation.at(0, simulation.redirect_robots, "site2.test", "site1.test")
    hosts = {url.split("/")[2] for url in simulation.run().fetched}
    assert hosts == {"site0.test", "site3.test"}


def test_a_frozen_agent_sends_nothing_and_then_goes_on():
    simulation, sent = simulate(2, replicas=0), []
    victim = simulation.owner("site0.test")
    simulation.network.observers.append(lambda source, *_: sent.append(source))
    simulation.at(2, simulation.freeze, victim, 15)
    simulation.at(2.1, sent.clear)
    simulation.at(16.9, lambda: sent.append("thaw"))
    result = simulation.run()
    assert set(sent[: sent.index("thaw")]) == {simulation.machines[1 - victim].address}
    times = [each.start for each in result.requests if each.agent == victim]
    assert [time for time in times if 2.1 < time < 17] == []
    assert (max(times) > 17, result.coverage) == (True, 1)


def test_a_lone_agent_that_is_put_back_from_a_backup_does_the_work_since_then_again():
    simulation = simulate()
    simulation.at(2.5, simulation.back_up, 0)
    simulation.at(4.5, simulation.restore, 0)
    simulation.at(6, simulation.restart, 0)
    result = simulation.run()
    assert result.repeats == sum(2.5 < fetch.time < 4.5 for fetch in result.fetches) > 0
    assert set(result.archived[0]) == result.reachable


def test_actions_after_the_end_take_turns():
    simulation = simulate(2)
    simulation.after_end(lambda: simulation.resume(recrawl=True))
    simulation.after_end(simulation.resume)
    result = simulation.run()
    assert [each.statistics.ended for each in result.summaries] == ["complete"] * 6
    assert result.overlap == 2
