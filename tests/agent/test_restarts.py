"""An agent is killed and started again, with no replica to stand in for it."""

import pytest

from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb

WEB = "powerlaw,pages=150,hosts=10,skew=0,links=5,size=300"


def simulate():
    return Simulation(SyntheticWeb.parse(WEB), 2, delay=1, replicas=0, mode="adaptive")


@pytest.mark.parametrize("seconds_down", [6, 12])
def test_a_peers_time_down_is_not_taken_for_a_slow_link(seconds_down):
    simulation = simulate()
    simulation.at(3, simulation.crash, 1)
    simulation.at(3 + seconds_down, simulation.restart, 1)
    result = simulation.run()
    assert result.switches == ()
    assert sum(archive.total() for archive in result.archived) == len(result.reachable)


@pytest.mark.parametrize("victim", range(2))
def test_an_agent_that_is_killed_at_its_first_commit_resumes(victim):
    simulation = simulate()
    simulation.restart_after = 1
    simulation.crash_at(victim, "commit")
    assert simulation.run().coverage == 1
