"""Starts an agent on each worker of a Dask cluster, and waits for the crawl to end.

    SWARM_SECRET=... python examples/dask_agents.py tcp://scheduler:8786 /data/web example.org

The workers need Swarm installed. All that follows the folder goes to `swarm crawl`. Run it again
to resume. Dask only starts the agents, which then talk to each other directly. It also carries the
secret to them, in the clear unless the cluster uses TLS.
"""

import json
import os
import socket
import subprocess
import sys
from collections import Counter
from typing import cast

from distributed import Client, as_completed


def free_address(dask_worker):
    host = dask_worker.ip
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, 0), family=family) as probe:
        return f"[{host}]" if ":" in host else host, probe.getsockname()[1]


def run_agent(words, secret):
    """Runs an agent in its own process, where it neither slows the worker nor uses its memory."""
    command = [sys.executable, "-m", "swarm", "crawl", "--json", *words]
    environment = os.environ | {"SWARM_SECRET": secret}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr.strip().rpartition("\n")[2]


def main(scheduler, folder, *words):
    with Client(scheduler) as client:
        # Dask does not declare the types of its results.
        places = cast("dict[str, tuple[str, int]]", client.run(free_address))
        if not places:
            sys.exit("The cluster has no workers.")
        addresses = {worker: f"{host}:{port}" for worker, (host, port) in places.items()}
        shared = [*words, f"--expect={len(places)}", *(f"--join={a}" for a in addresses.values())]
        secret = os.environ["SWARM_SECRET"]
        neighbours = Counter()
        agents = {}
        for worker, (host, _) in places.items():
            # The folder is named for the machine, since a worker's name changes when it restarts.
            neighbours[host] += 1
            own = [f"--listen={addresses[worker]}", f"--out={folder}/{host}-{neighbours[host]}"]
            agent = client.submit(run_agent, shared + own, secret, workers=[worker], pure=False)
            agents[agent] = addresses[worker]
        print(f"Watch it with: swarm status --watch --at {min(agents.values())}", file=sys.stderr)
        result = {}
        for agent, (code, printed, last_words) in as_completed(agents, with_results=True):
            if code:
                sys.exit(f"The agent at {agents[agent]} exited with {code}: {last_words}")
            result = json.loads(printed)
        print(f"{result['ended']}: {result['pages']} pages, by {len(result['agents'])} agents")


if __name__ == "__main__":
    if len(sys.argv) < 3 or not os.environ.get("SWARM_SECRET"):
        sys.exit(__doc__)
    main(*sys.argv[1:])
