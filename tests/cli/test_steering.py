"""Seeing and steering real processes, checked against the server's own log."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

import swarm
from swarm.api.folder import running_at
from swarm.cli import main
from swarm.cli.overview import parts_of
from swarm.cli.watching import fit
from tests.support.commands import (
    ANYWHERE,
    PATIENCE_SECONDS,
    SECRET,
    ended,
    free_address,
    serve,
    started,
    until,
)
from tests.support.rawserver import CLOSE, RawServer, page, redirect, reply

ESCAPE = "\x1b]0;owned\x07\x1b[2J"


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs one in this process, on the crawl in `tmp_path`, and gives all that it printed."""
    monkeypatch.delenv("SWARM_SECRET", raising=False)

    def run_here(*words, code=0):
        assert main([*map(str, words), "--out", str(tmp_path)]) == code
        return "".join(capsys.readouterr())

    return run_here


@pytest.mark.slow
def test_orders_reach_a_running_swarm_and_outlast_it(tmp_path, command):
    with serve("pages=1000,hosts=4,skew=0,robots=0") as served:
        host, added = urlsplit(served.origin(0)).hostname, served.origin(1) + "/added"

        def asked(since, part=""):
            return sum(visit.start > since and part in visit.url for visit in served.log)

        options = ("--delay", 0.2, "--agents", 2, "--out", tmp_path)
        with started("crawl", *served.seeds, *ANYWHERE, *options) as process:
            until(lambda: running_at(tmp_path)[1:] and asked(0, host) > 3)
            assert f"Blocked {host}" in command("block", served.origin(0))
            with closing(swarm.Swarm(tmp_path).watch(0.05)) as statuses:
                until(lambda: next(statuses).skipped.get("blocked"))
            blocked_at = time.monotonic()
            assert "200 s" in command("delay", urlsplit(served.origin(2)).hostname, "3m20s")
            assert "Paused" in command("pause")
            assert "Added 1 seed" in command("add", added)
            assert "Waiting for `swarm pause --off`" in command("status")
            assert "queued" in command("why", added)
            command("pause", "--off")
            until(lambda: asked(0, added))
            command("stop")
            assert not list(tmp_path.rglob("*.open"))
            assert "Resume with" in ended(process)[0]

        queued = swarm.Swarm(tmp_path).status().queued
        assert "not running" in command("add", added + "/later")
        assert "queued" in command("why", added + "/later")
        command("add", added, added + "/later")
        assert swarm.Swarm(tmp_path).status().queued == queued + 1
        assert added + "/later" in command("status", "--outcome", "queued")
        with started("crawl", "--out", tmp_path) as process:
            until(lambda: asked(0, added + "/later") and running_at(tmp_path))
            status = command("status")
            assert f"Blocked: {host}." in status and " 200 s." in status
            assert not asked(blocked_at, f"//{host}:")
            command("block", host, "--off")
            until(lambda: asked(blocked_at, f"//{host}:"))
            assert swarm.Swarm(tmp_path).stop().unheard == ()
            ended(process)


@pytest.mark.slow
def test_a_stop_is_carried_to_an_agent_that_was_down(tmp_path, monkeypatch):
    monkeypatch.setattr("swarm.api.client.rpc.FIRST_REPLY_SECONDS", 2)
    here, there = free_address(), free_address()
    crawl = swarm.Swarm(tmp_path / "a", secret=SECRET)
    web = ("--synthetic", "pages=1e5,hosts=16,starts=16", "--delay", 5, "--replicas", 0)
    first = ("crawl", *web, "--out", tmp_path / "a", "--listen", here, "--expect", 2)
    second = ("crawl", "--out", tmp_path / "b", "--listen", there, "--join", here)
    with ThreadPoolExecutor() as thread, started(*first, secret=SECRET) as staying:
        with started(*second, secret=SECRET):
            until(lambda: running_at(tmp_path / "a") and running_at(tmp_path / "b"))
            with closing(crawl.watch(0.2)) as statuses:
                until(lambda: all(agent.captures for agent in next(statuses).agents))
            seeds = [each.url for each in crawl.urls() if not each.depth]
        # It is dead, and not yet taken for absent.
        assert crawl.why(seeds[0]).owner
        stopping = thread.submit(crawl.stop, wait=True, keep_trying=PATIENCE_SECONDS)
        ended(staying)
        with started(*second, secret=SECRET):
            assert stopping.result()[:2] == (True, ())
            assert crawl.stop()[:2] == (True, ())  # It lingers, and a stopped folder reaches it.
    told = [crawl.why(seed) for seed in seeds]
    assert {each.owner_address for each in told if "could not be asked" in each.reason} == {there}


@pytest.mark.parametrize("key", ["domain", "ip"])
def test_why_names_the_rule_or_the_page(tmp_path, command, key):
    links = ["/a", "/gone", "/private", "/big.iso", "/old", "http://elsewhere.test/"]
    routes = {
        "/robots.txt": reply("User-agent: *\nDisallow: /private"),
        "/": page("".join(f'<a href="{link}">.</a>' for link in links)),
        "/a": page('<a href="/deep">.</a><img src="/a.png">'),
        "/a.png": reply(),
        "/old": redirect("/new"),
        "/new": page(""),
    }
    with RawServer(routes) as server:
        home = server.url("/")
        options = ("--delay", 0, "--exclude", r"\.iso$", "--max-depth", 1, "--key", key)
        command("crawl", home, *options, "--agents", 2)
    crawl = swarm.Swarm(tmp_path)
    (owner,) = (agent.name for agent in crawl.status().agents if agent.captures)

    def why(path):
        told = crawl.why(home + path)
        assert told.owner == owner
        return told.outcome, told.reason, told.source.removeprefix(home[:-1])

    assert why("") == ("fetched", "", "")
    assert why("a#part") == ("fetched", "", "/")
    assert why("a.png") == ("fetched", "", "/a")
    assert why("new") == ("fetched", "", "/old")
    assert why("gone") == ("failed", "HTTP 404", "/")
    assert why("private") == ("skipped", "robots.txt", "/")
    assert why("deep") == ("queued", "it is beyond --max-depth 1", "/a")
    assert crawl.why(home + "big.iso")[1::4][:2] == ("dropped", r"it matches --exclude \.iso$")
    assert crawl.why(home + "never").outcome == "unknown"
    assert "dropped: it is outside --scope site" in command("why", "elsewhere.test")
    assert f"at depth 1, linked from {home}" in command("why", home + "a")


def test_a_stalled_host_is_named_and_the_webs_escapes_stay_text(tmp_path, command):
    routes = {
        "/": page(f'<a href="/{ESCAPE}[bold]">.</a>'),
        "/busy": reply("", 429, {"Retry-After": 300}),
        "/robots.txt": reply("", 404),
        "*": [f"{ESCAPE}\r\n\r\n".encode(), CLOSE],
    }
    options = ("--delay", 0, "--no-sitemaps", "--stay", "--out", tmp_path)
    with RawServer(routes) as server, started("crawl", server.url("/"), *options) as process:
        until(lambda: running_at(tmp_path))
        with closing(swarm.Swarm(tmp_path).watch(0.1)) as statuses:
            assert "swarm add" in until(lambda: (now := next(statuses)).ended and now.waiting)
            command("add", server.url("/busy"))
            until(lambda: "stalled hosts, such as 127.0.0.1 (HTTP 429)" in next(statuses).waiting)
        why = command("why", server.url(f"/{ESCAPE}[bold]"))
        shown = [
            why,
            command("status"),
            command("status", "--urls"),
            command("why", ESCAPE, code=2),
        ]
        assert json.loads(command("status", "--json"))["stalled"][0]["retry_seconds"] > 200
        command("stop")
        ended(process)
    assert "/%1B]0;owned%07%1B[2J[bold]" in why and "failed" in why
    assert all(line.isprintable() for line in "".join(shown).replace("\t", " ").split("\n"))


@pytest.fixture
def finished(tmp_path):
    with swarm.crawl(synthetic="pages=1,hosts=1", out=tmp_path) as pages:
        list(pages)
    return swarm.Swarm(tmp_path)


def test_escapes_in_an_error_stay_text_and_a_watch_fits_the_screen(finished, command, monkeypatch):
    now = finished.status()
    dead = replace(now.agents[0], name="deadbeef", state="absent")
    now = replace(
        now, waiting=ESCAPE, failed=1, failures={ESCAPE: 1}, agents=(*now.agents * 40, dead)
    )
    told = finished.why("site0.test")._replace(outcome="failed", detail=ESCAPE, source=ESCAPE)
    monkeypatch.setattr(swarm.Swarm, "status", lambda self: now)
    monkeypatch.setattr(swarm.Swarm, "why", lambda self, url: told)
    screen = "\n".join(fit(parts_of(now, "crawl"), 80, 24))
    for shown in (screen, command("status"), command("why", "site0.test")):
        assert shown.count(r"\x1b]0;owned\x07\x1b[2J") == 2 and "\x1b" not in shown
    assert screen.count("\n") == 23
    assert all(text in screen for text in ("deadbeef", "busiest hosts", "A taller window"))


def test_a_wrong_order_is_refused_in_one_line(tmp_path, finished, command):
    finished.block("example.org")
    for words, message in [
        ("block example.org/news", "leave the path out, as in example.org"),
        ("block --off example.net", "example.net is not blocked"),
        ("block --off www.example.org", "blocked as part of example.org"),
        ("delay example.org 1h", "from 0 to 600 s"),
        ("delay example.org", "either its delay or --off"),
        ("stop --keep-trying soon", "takes a time"),
        ("add", "nothing to add"),
        ("add example.org ftp://example.org", "not an http or https URL"),
    ]:
        said = command(*words.split(), code=2)
        assert message in said and said.count("\n") == 1
    assert not (tmp_path / "added-seeds").exists()
