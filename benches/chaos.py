"""Runs seeded simulations of mixed faults, and names each seed that fails.

python benches/chaos.py [COUNT] [FIRST] [JOBS]

By default it runs 2,000 seeds from 0, with a job on every core.
"""

import gc
import logging
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from swarm.lab.sim.chaos import PATIENCE_SECONDS, chaotic_simulation


def prepare_worker():
    """Keeps the agents' folders in memory, and has garbage collected less often."""
    logging.disable(logging.WARNING)
    if "TMPDIR" not in os.environ and os.access("/dev/shm", os.W_OK):
        tempfile.tempdir = "/dev/shm"
    gc.freeze()
    gc.set_threshold(50_000)


def trial(seed):
    """Gives what went wrong, if anything, and the CPU time."""
    started, fault = time.process_time(), ""
    try:
        chaotic_simulation(seed).run(seconds=PATIENCE_SECONDS)
    except Exception as error:  # noqa: BLE001 One seed's fault must not hide the others'.
        fault = f"seed {seed}: {type(error).__name__}: {error}"
        print(fault, file=sys.stderr, flush=True)
    return fault, time.process_time() - started


def main(count=2000, first=0, jobs=None):
    with ProcessPoolExecutor(jobs, initializer=prepare_worker) as pool:
        faults, seconds = zip(*pool.map(trial, range(first, first + count)), strict=True)
    print(
        f"seeds {first} to {first + count - 1}: {faults.count('')} of {count} keep every "
        f"invariant ({sum(seconds):.0f} CPU s)"
    )
    return any(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
