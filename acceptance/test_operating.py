"""An operator's commands and dashboard, on real processes of which some hang or exit."""

import json
import os
import signal
import time
from contextlib import contextmanager

import httpx
import pytest

import swarm
from tests.support.commands import children, ended, run, run_json, started, until
from tests.support.troubled_web import BUSY, CLOSED, FORBIDDEN, HOSTS, troubled_web

FAILING = {BUSY: "HTTP 503", CLOSED: "connect", FORBIDDEN: "HTTP 403"}


@contextmanager
def dashboard(*words):
    """Yields a function that gives the state which the page would show."""
    with (
        started("dashboard", *words, "--json") as process,
        httpx.Client(trust_env=False, timeout=30) as client,
    ):
        url = json.loads(process.stdout.readline())["url"].replace("/?", "/state?")
        yield lambda: time.sleep(0.2) or client.get(url).json()


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def absent(state):
    return [agent["name"] for agent in state["status"]["agents"] if agent["state"] != "running"]


def failing(state):
    return {
        host["host"]: host["away"] or next(iter(host["failures"]))
        for host in state["hosts"]
        if host["state"] == "failing"
    }


def test_with_each_agent_frozen_in_turn_the_others_answer_and_name_it(tmp_path, figure):
    out = ("--out", tmp_path / "crawl")
    with (
        troubled_web() as seeds,
        started("crawl", *seeds, "--agents", 3, "--delay", 3, *out) as crawl,
    ):
        assert any("Scope" in line for line in crawl.stderr)
        with dashboard(*out) as state:
            until(lambda: failing(state()) == FAILING)
            names = set()
            for pid in children(crawl):
                with frozen(pid):
                    frozen_at = time.monotonic()
                    assert run_json("status", *out)["ended"] is None
                    [name] = until(lambda: absent(state()))
                    seconds = time.monotonic() - frozen_at
                    figure(f"the dashboard named a frozen agent after {seconds:.1f} s")
                    names.add(name)
                    for words in [
                        ("status",),
                        ("status", "--hosts"),
                        ("why", seeds[0]),
                        ("block", HOSTS[len(names)]),
                        ("exclude", f"/gone-{len(names)}"),
                        ("pause", "--off"),
                    ]:
                        assert name in "".join(run(*words, *out)), words
                    assert failing(state()) == FAILING
                until(lambda: not absent(state()))
            assert len(names) == 3
            with frozen(children(crawl)[0]):
                assert len(run_json("stop", "--keep-trying", 0, *out)["unheard"]) == 1
            assert ended(crawl)[0].startswith("Stopped")


@pytest.mark.parametrize("ending", ["limit", "stopped", "incomplete"])
def test_a_dashboard_at_an_address_shows_how_the_crawl_ended(tmp_path, ending):
    web = ("--synthetic", "powerlaw,pages=1e6,hosts=24,starts=24,latency=0", "--delay", 1)
    out, other = tmp_path / "crawl", tmp_path / "other"
    secret = ("--secret-file", out / "secret")
    with started(
        "crawl", *web, "--max-pages", 400, "--expect", 2, "--replicas", 1, "--out", out
    ) as crawl:
        assert any("Scope" in line for line in crawl.stderr)
        handle = swarm.Swarm(out)
        address = handle.status().agents[0].address
        with (
            dashboard("--at", address, *secret) as state,
            started("crawl", "--join", address, *secret, "--out", other) as peer,
        ):
            until(lambda: state()["status"]["pages"] > 50)
            if ending == "stopped":
                handle.stop()
            elif ending == "incomplete":
                peer.kill()  # It takes a part of the budget with it.
            ended(crawl, 3 if ending == "incomplete" else 0)
            time.sleep(15)  # Long enough for the figures to go stale, if they were going to.
            shown, final = state(), handle.status()
    assert (shown["trouble"], shown["status"]["ended"], final.ended) == ("", ending, ending)
    assert shown["status"]["pages"] == final.pages
