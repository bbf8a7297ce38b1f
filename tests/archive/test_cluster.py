import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from distributed import Client, LocalCluster

import swarm.archive
from swarm.archive.jobs import pools
from swarm.cli import main
from tests.support.archives import noisy_pages, write_archive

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


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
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


def test_a_cluster_gives_the_local_result_also_when_a_worker_is_killed(cluster, tmp_path, capsys):
    (address, workers), folder, killed = cluster, tmp_path / "in", tmp_path / "killed"
    write_archive(folder, noisy_pages(300))

    outputs = []
    for where in ([], ["--scheduler", address]):
        assert main(["export", "jsonl", str(folder), *where]) == 0
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1]

    def job(page):
        if page.url.endswith("/150") and os.getppid() in workers and not killed.exists():
            killed.touch()
            os.kill(os.getppid(), signal.SIGKILL)
        return page.url, os.getppid()

    faults = []
    found = list(swarm.archive.map(job, folder, scheduler=address, on_fault=faults.append))
    assert [url for url, _ in found] == [json.loads(row)["url"] for row in outputs[0].splitlines()]
    assert killed.exists() and faults == []
    assert {parent for _, parent in found} <= workers


def test_a_job_makes_room_for_a_worker_that_comes_late(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(pools, "RECOUNT_SECONDS", 1e-6)
    with pools.dask_pool(cluster[0]) as pool, Client(cluster[0], set_as_default=False) as client:
        before = pool.width()
        with dask_worker(cluster[0], tmp_path):
            client.wait_for_workers(before + 1, timeout=60)
            assert pool.width() == before + 1
