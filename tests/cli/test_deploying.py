"""The examples that start a swarm across machines."""

import os
import re
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.support.cluster import dask_cluster
from tests.support.commands import (
    ANYWHERE,
    SECRET,
    archived,
    ended,
    fetched,
    free_address,
    serve,
    started,
)

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_dask_example_runs_one_swarm_on_two_workers(tmp_path):
    with serve("pages=40,hosts=20") as served, dask_cluster(tmp_path / "dask") as (scheduler, _):
        script = [sys.executable, ROOT / "examples/dask_agents.py", scheduler, tmp_path / "web"]
        done = subprocess.run(
            [*script, *served.seeds, *ANYWHERE, "--delay", "0"],
            env=os.environ | {"SWARM_SECRET": SECRET},
            capture_output=True,
            text=True,
        )
    assert done.stdout == f"complete: {len(served.reachable)} pages, by 2 agents\n", done.stderr
    shares = [archived(folder) for folder in (tmp_path / "web").iterdir()]
    assert len(shares) == 2 and all(shares)
    assert sum(shares, Counter()) == fetched(served) == Counter(served.reachable)


@pytest.fixture
def unit(tmp_path, command):
    """Runs the systemd unit's command, with the manual's configuration file."""
    (line,) = re.findall("ExecStart=(.*)", (ROOT / "examples/swarm.service").read_text())
    (config,) = re.findall("```toml\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.S)
    words = shlex.split(re.sub("/etc/swarm|/var/lib/swarm", str(tmp_path), line))[1:]
    address = free_address()
    (tmp_path / "crawl.toml").write_text(re.sub(r"[\w.]+:7400", address, config))
    (tmp_path / "secret").write_text(SECRET)
    (tmp_path / "seeds.txt").write_text("http://site0.test/")
    web = ("--synthetic", "chain,pages=3,hosts=1,latency=0,robots=0", "--delay", 0)
    return lambda *more, run=command: run(*words, "--expect", 1, *web, *more)


def test_the_systemd_units_command_runs_with_the_manuals_file(unit):
    code, out, _ = unit()
    assert code == 0 and out.startswith("Complete: 3 pages")


def test_under_the_unit_a_stop_outlasts_a_reboot(unit, command, tmp_path):
    with unit("--expect", 2, run=started) as waiting:
        assert any("Ctrl-C saves" in line for line in waiting.stderr)
        command("stop", "--out", tmp_path / "crawl", "--secret-file", tmp_path / "secret")
        ended(waiting)
    code, out, _ = unit()
    assert code == 0 and out.startswith("Stopped: 0 pages")
    assert unit("--no-unattended")[1].startswith("Complete: 3 pages")


def test_the_unit_does_not_restart_a_crawl_that_has_no_page(unit, tmp_path):
    (tmp_path / "seeds.txt").write_text("http://site0.test/missing")
    code, out, _ = unit()
    assert code == 0 and out.startswith("No seed could be fetched: 0 pages")
