"""Experiments: real agents in virtual time, on a synthetic web. See docs/simulator.md.

Each package may import those below it, and the agent, but not `api` or `cli`:

    bench      sweeps of trials, with their tables and plots
    sim        the deterministic simulator
    synthetic  the generated web
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from swarm.lab.bench.report import write_report
    from swarm.lab.bench.sweeps import Sweep
    from swarm.lab.sim.checker import BrokenInvariant
    from swarm.lab.sim.crash_points import CRASH_POINTS
    from swarm.lab.sim.result import Result
    from swarm.lab.sim.simulation import Simulation
    from swarm.lab.synthetic.spec import WebSpec
    from swarm.lab.synthetic.web import SyntheticWeb

__all__ = [
    "CRASH_POINTS",
    "BrokenInvariant",
    "Result",
    "Simulation",
    "Sweep",
    "SyntheticWeb",
    "WebSpec",
    "write_report",
]

# Loaded on first use, so that reading a spec does not load the whole agent.
_HOMES = {
    "CRASH_POINTS": "sim.crash_points",
    "BrokenInvariant": "sim.checker",
    "Result": "sim.result",
    "Simulation": "sim.simulation",
    "SyntheticWeb": "synthetic.web",
    "Sweep": "bench.sweeps",
    "WebSpec": "synthetic.spec",
    "write_report": "bench.report",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'swarm.lab' has no attribute {name!r}")
        return getattr(import_module(f"swarm.lab.{_HOMES[name]}"), name)
