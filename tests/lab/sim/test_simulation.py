"""The simulator as researchers use it: its public names, and that a run repeats."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from swarm.lab import CRASH_POINTS, Simulation, SyntheticWeb


def trace(seed):
    """Every message and every fetch of a run with all kinds of luck in it."""
    web = SyntheticWeb.parse("powerlaw,pages=80,hosts=16,errors=0.05,size=200")
    simulation = Simulation(web, 3, seed=seed, delay=0.1, replicas=1, loss=0.05, jitter=0.02)
    messages = []
    simulation.network.observers.append(lambda *message: messages.append(message))
    simulation.at(0.7, lambda: simulation.set(None, 1, bandwidth=0))
    simulation.at(1, simulation.power_cut, 2)
    simulation.at(2, simulation.restart, 2)
    simulation.at(9, lambda: simulation.set(None, 1, bandwidth=1e6))
    simulation.at(10, simulation.join)
    result = simulation.run()
    # The stages are real CPU time.
    return repr((messages, result.fetches, result.switches, replace(result.statistics, stages={})))


@pytest.mark.slow
def test_one_seed_gives_one_run_in_any_process():
    here = trace(1)
    assert here.split(",") == trace(1).split(",") != trace(2).split(",")
    for hash_seed in ("1", "2"):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        there = subprocess.check_output([sys.executable, __file__], env=environment, text=True)
        assert there.split(",") == here.split(",")  # As lists, for a short report.


@pytest.mark.slow
def test_the_example_shows_that_a_replica_saves_the_wait():
    example = Path(__file__).parents[3] / "examples" / "experiment.py"
    _, alone, replicated = subprocess.check_output([sys.executable, example]).splitlines()
    assert float(alone.split()[1]) == float(replicated.split()[1]) == 1
    assert float(replicated.split()[3]) < 60 < float(alone.split()[3])


def test_the_simulators_docs_name_each_crash_point():
    page = (Path(__file__).parents[3] / "docs" / "simulator.md").read_text()
    (row,) = [line for line in page.splitlines() if line.startswith("| `crash_at(")]
    assert re.findall("`([a-z-]+)`", row) == list(CRASH_POINTS)


if __name__ == "__main__":
    print(trace(1), end="")
