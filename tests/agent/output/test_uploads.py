"""What a swarm makes of uploads, in virtual time."""

import shutil
from collections import Counter

import pytest
import trio

from swarm.errors import SwarmError
from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb
from tests.support.commands import archived

WEB = "powerlaw,pages=150,hosts=10,skew=0,links=5,size=300"


class FolderStorage:
    def __init__(self, folder, away=lambda: False):
        self.folder, self.away = folder, away

    def check(self):
        self.folder.mkdir(exist_ok=True)

    async def probe(self, place):
        pass

    async def upload(self, file, target):
        await trio.sleep(0.2)
        if self.away():
            raise SwarmError("away")
        shutil.copy(file, self.folder)


def simulate(storage, spec=WEB, **world):
    web, world = SyntheticWeb.parse(spec), {"storage": storage, **world}
    return Simulation(web, 3, seed=2, delay=1, replicas=1, upload="s3://bucket", world=world)


@pytest.mark.parametrize("stops_first", [False, True])
def test_only_what_a_forgotten_agent_had_not_uploaded_is_fetched_again(tmp_path, stops_first):
    simulation = simulate(FolderStorage(tmp_path), rotate_bytes=8000)
    simulation.checker.elsewhere = tmp_path
    if stops_first:
        simulation.at(8, simulation.stop, 0)
    simulation.at(12, simulation.destroy, 0)
    seen = []
    simulation.at(39, lambda: seen.append(simulation.machines[1].statistics))
    simulation.at(40, simulation.forget, 0)
    result = simulation.run()
    assert set(archived(tmp_path)) == result.reachable
    theirs = {fetch.url for fetch in result.fetches if fetch.agent == 0} & result.reachable
    again = Counter(fetch.url for fetch in result.fetches if fetch.time > 40)
    assert len(theirs) > 15
    assert len(theirs & again.keys()) <= (0 if stops_first else len(theirs) / 2)
    assert seen[0].captures_on_absent_agents == len(theirs & again.keys())


@pytest.mark.parametrize(("back_at", "left"), [(25, 0), (10_000, 1)])
def test_the_end_waits_for_storage_but_not_for_ever(tmp_path, back_at, left):
    storage = FolderStorage(tmp_path, lambda: trio.current_time() < back_at)
    result = simulate(storage, WEB.replace("150", "20")).run(300)
    assert result.statistics.ended == "complete"
    assert [(a.uploaded, a.unuploaded) for a in result.statistics.agents] == [(1 - left, left)] * 3


def test_the_revisits_of_a_recrawl_count_as_uploaded_with_the_file_that_has_them(tmp_path):
    simulation = simulate(FolderStorage(tmp_path))

    def recrawl_and_lose_an_agent():
        simulation.resume(recrawl=True)
        simulation.at(trio.current_time() + 8, simulation.stop, 0)

    simulation.after_end(recrawl_and_lose_an_agent)
    totals = simulation.run().statistics
    assert totals.changes["unchanged"] == 150
    assert totals.captures_on_absent_agents == 0
