"""Whole crawls by real processes, counted from the server's own log."""

import json
import os
import shutil
import signal
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import pairwise
from urllib.parse import urlsplit

import pytest

import swarm
from swarm.api.folder import running_at
from swarm.archive.warc.verify import verify
from tests.support.commands import (
    ANYWHERE,
    SECRET,
    archived,
    children,
    ended,
    fetched,
    free_address,
    run,
    run_json,
    serve,
    started,
    until,
)

WEB = "pages=300,hosts=100,skew=0.4,robots=0.5,disallowed=0.2"
# Its one large host makes it last, so that a test can step in.
SLOW_WEB, SLOWLY = "pages=160,hosts=8,skew=0.5", ("--delay", 0.04)


def assert_polite(served, delay):
    by_host = defaultdict(list)
    for visit in served.log:
        by_host[urlsplit(visit.url).hostname].append(visit.start)
    assert min(b - a for times in by_host.values() for a, b in pairwise(sorted(times))) >= delay


def assert_whole(folder, served):
    assert archived(folder) == Counter(served.reachable)
    assert verify([folder]).clean
    assert not list(folder.rglob("*.open"))


@pytest.mark.parametrize(("agents", "key"), [(1, "domain"), (3, "ip"), (8, "domain")])
def test_any_swarm_fetches_each_allowed_page_once_and_politely(tmp_path, agents, key):
    with serve(WEB) as served:
        options = ("--agents", agents, "--key", key, "--delay", "20ms", "--out", tmp_path)
        result = run_json("crawl", *served.seeds, *ANYWHERE, *options)
    assert fetched(served) == Counter(served.reachable)
    assert_polite(served, 0.02)
    assert_whole(tmp_path, served)
    assert (result["pages"], result["ended"]) == (len(served.reachable), "complete")
    assert (result["overlap"], result["queued"], result["seeds_failed"]) == (1, 0, 0)
    assert result["skipped"]["robots.txt"] > 0
    assert sum(agent["captures"] > 0 for agent in result["agents"]) == agents


def test_agents_started_apart_form_one_swarm_though_the_first_starts_last(tmp_path):
    first = free_address()
    with serve(WEB) as served, ExitStack() as stack:
        commands = [("--join", first), ("--join", first), (*served.seeds, *ANYWHERE, "--delay", 0)]
        commands[2] += ("--listen", first)
        processes = [
            stack.enter_context(
                started("crawl", *words, "--expect", 3, "--out", tmp_path / str(n), secret=SECRET)
            )
            for n, words in enumerate(commands)
        ]
        for process in processes:
            assert SECRET not in "".join(ended(process))
    assert fetched(served) == Counter(served.reachable)
    assert_whole(tmp_path, served)
    assert not list(tmp_path.rglob("secret"))


@pytest.mark.slow
def test_limits_are_exact_and_a_resume_may_change_the_agents(tmp_path):
    with serve(WEB + ",starts=2") as served:
        new = ("crawl", *served.seeds, *ANYWHERE, "--delay", 0, "--out", tmp_path)
        assert run_json(*new, "--max-pages", 17)["ended"] == "limit"
        assert fetched(served).total() == 17

        result = run_json("crawl", "--out", tmp_path, "--agents", 3, "--max-pages", 101)
        assert (result["pages"], fetched(served).total(), len(result["agents"])) == (101, 101, 3)

        lifted = ("--max-pages", "none", "--agents", 2, "--delay", 0.05)
        result = run_json("crawl", "--out", tmp_path, *lifted)
    assert sorted(agent["state"] for agent in result["agents"]) == ["left", "stopped", "stopped"]
    assert fetched(served) == Counter(served.reachable)
    assert_whole(tmp_path, served)


def test_max_depth_gives_the_pages_that_are_so_near(tmp_path):
    with serve(WEB + ",starts=1") as served:
        options = ("--max-depth", 2, "--agents", 2, "--delay", 0, "--out", tmp_path)
        out, _ = run("crawl", *served.seeds, *ANYWHERE, *options)
    assert fetched(served) == Counter(url for url, depth in served.depths.items() if depth <= 2)
    assert "--max-depth (now 2)" in out


@pytest.mark.slow
def test_the_same_command_finishes_after_any_kill_or_interrupt(tmp_path):
    with serve(SLOW_WEB) as served:
        command = ("crawl", *served.seeds, *ANYWHERE, *SLOWLY, "--agents", 2, "--out", tmp_path)
        with started(*command) as process:
            until(lambda: len(served.log) > 20)
            process.kill()
            ended(process, -signal.SIGKILL)  # Its children hold the same pipes until they die.

        with started(*command) as process:
            seen = len(served.log)
            until(lambda: len(served.log) > seen + 10)
            os.killpg(process.pid, signal.SIGINT)
            assert "Resume with" in ended(process, 130)[0]
        assert not list(tmp_path.rglob("*.open"))
        assert swarm.Swarm(tmp_path).status().pages == archived(tmp_path).total()

        with started(*command) as process:
            seen = len(served.log)
            until(lambda: len(served.log) > seen + 10)
            os.kill(children(process)[0], signal.SIGKILL)
            assert "Starting it again" in ended(process)[1]
    assert_whole(tmp_path, served)


@pytest.mark.slow
def test_a_lost_disk_is_forgotten_and_its_pages_are_fetched_again(tmp_path):
    with serve(SLOW_WEB) as served:
        command = ("crawl", *served.seeds, *ANYWHERE, *SLOWLY, "--agents", 2, "--out", tmp_path)
        with started(*command) as process:
            lost = until(lambda: next(tmp_path.glob("agent-1/*.warc.gz.open"), None)).name.split(
                "-"
            )[-2]
            process.terminate()
            ended(process, 130)
        shutil.rmtree(tmp_path / "agent-1")
        assert run_json("forget", lost, "--out", tmp_path) == {"agent": lost}
        result = run_json(*command)
    assert Counter(agent["state"] for agent in result["agents"]) == {"forgotten": 1, "stopped": 2}
    assert_whole(tmp_path, served)


def test_a_running_swarm_answers_its_members_alone(tmp_path):
    out, other = tmp_path / "crawl", tmp_path / "other"
    with serve("pages=120,hosts=20,broken=0.1") as served:
        options = ("--delay", 0, "--agents", 2, "--stay", "--out", out)
        with started("crawl", *served.seeds, *ANYWHERE, *options) as process:
            address = until(lambda: running_at(out)[1:])[0]
            until(lambda: swarm.Swarm(out).status().ended)

            _, err = run("crawl", "--join", address, "--out", other, secret=SECRET, code=1)
            assert err == f"swarm: the agent at {address} has another secret: use the swarm's own\n"
            assert not other.exists()
            with pytest.raises(swarm.SwarmError, match="another secret"):
                swarm.Swarm(at=address, secret=SECRET).status()

            member = ("--at", address, "--secret-file", out / "secret")
            lines = run("status", *member, "--outcome", "fetched")[0].splitlines()
            assert Counter(line.split("\t")[2] for line in lines) == Counter(served.reachable)

            run("leave", address, "--out", out)
            until(lambda: "left" in {agent.state for agent in swarm.Swarm(out).status().agents})
            process.terminate()
            ended(process, 130)
    lines = run("status", "--out", out, "--reason", "404", "--json")[0].splitlines()
    missing = {visit.url for visit in served.log if visit.status == 404} & set(fetched(served))
    assert missing
    assert Counter(json.loads(line)["url"] for line in lines) == Counter(missing)
    assert (out / "secret").stat().st_mode & 0o777 == 0o600
