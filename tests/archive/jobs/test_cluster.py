import json
import os
import signal

import pytest
from distributed import Client

import swarm.archive
from swarm.archive.jobs import pools
from swarm.cli import main
from tests.support.archives import noisy_pages, write_archive
from tests.support.cluster import dask_cluster, dask_worker


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask")) as started:
        yield started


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
