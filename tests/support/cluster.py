"""A real Dask scheduler and two workers, on loopback."""

import subprocess
import sys
from contextlib import contextmanager

from distributed import Client, LocalCluster

# A scheduler and its workers would each serve HTTP on every address, unless told otherwise.
LOOPBACK = "127.0.0.1:0"


@contextmanager
def dask_worker(address, folder):
    command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
    options = ["--nthreads=1", "--host=127.0.0.1", f"--dashboard-address={LOOPBACK}"]
    options += ["--no-dashboard", f"--local-directory={folder}"]
    with subprocess.Popen(command + options, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.kill()


@contextmanager
def dask_cluster(folder):
    """Gives the scheduler's address and the workers' process ids."""
    with (
        LocalCluster(
            n_workers=0, host="127.0.0.1", protocol="tcp", dashboard_address=LOOPBACK
        ) as scheduler,
        dask_worker(scheduler.scheduler_address, folder) as one,
        dask_worker(scheduler.scheduler_address, folder) as other,
    ):
        with Client(scheduler, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield scheduler.scheduler_address, {one, other}
