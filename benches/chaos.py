"""Runs seeded simulations of mixed faults, and names each seed that breaks an invariant.

python benches/chaos.py [FIRST] [COUNT]
"""

import sys
import time

from swarm.lab.chaos import chaotic_simulation


def main(first=0, count=2000):
    broken, started = [], time.process_time()
    for seed in range(first, first + count):
        try:
            chaotic_simulation(seed).run(seconds=600)
        except Exception as error:  # noqa: BLE001 One seed's fault must not hide the others'.
            broken.append(seed)
            print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
    seconds = time.process_time() - started
    print(f"{count - len(broken)} of {count} seeds keep every invariant ({seconds:.0f} CPU s)")
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
