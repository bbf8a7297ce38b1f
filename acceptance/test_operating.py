"""An operator's commands and dashboard, on real processes of which some hang or exit."""

import json
import os
import signal
import time
from contextlib import contextmanager, suppress

import httpx
import pytest

import swarm
from acceptance.browser import PLAYER_HOST, profile
from tests.support.commands import archived, children, ended, run, run_json, started, until
from tests.support.troubled_web import BUSY, CLOSED, FORBIDDEN, HOSTS, troubled_web

FAILING = {BUSY: "HTTP 503", CLOSED: "connect", FORBIDDEN: "HTTP 403"}

SCREENS = [{"width": 1280, "height": 720}, {"width": 360, "height": 640}]
# The command, with a supervisor that leaves a frozen agent alone however long the checks take.
PATIENT = (
    "-c",
    "from swarm.api.runner import supervisor; supervisor.HUNG_SECONDS = 3600\n"
    "import swarm.cli; raise SystemExit(swarm.cli.main())",
)
FAILING_NOTICE = """[...document.querySelectorAll('#notices p')]
    .map(notice => [notice.getBoundingClientRect().bottom, notice.innerText])
    .find(([, text]) => text.startsWith('Failing'))"""


@contextmanager
def dashboard(*words):
    """Yields its link, and a function that gives the state which the page would show."""
    with (
        started("dashboard", *words, "--json") as process,
        httpx.Client(trust_env=False, timeout=30) as client,
    ):
        link = json.loads(process.stdout.readline())["url"]
        yield link, lambda: time.sleep(0.2) or client.get(link.replace("/?", "/state?")).json()


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):  # Its supervisor has killed it.
            os.kill(pid, signal.SIGCONT)


def absent(state):
    return [agent["name"] for agent in state["status"]["agents"] if agent["state"] != "running"]


def failing(state):
    return {
        host["host"]: host["away"] or next(iter(host["failures"]))
        for host in state["hosts"]
        if host["state"] == "failing"
    }


def first_screen_names_the_failing(tab):
    for screen in SCREENS:
        tab.set_viewport_size(screen)
        bottom, text = tab.evaluate(FAILING_NOTICE)
        assert 0 < bottom <= screen["height"]
        assert text.count("127.0.1.") == len(FAILING)
        for host, reason in FAILING.items():
            assert f"{host} ({reason})" in text or f"{host} (away, {reason})" in text
    return True


def first_line_with(text, stream):
    return next(line for line in stream if text in line)


def test_with_each_agent_frozen_in_turn_the_others_answer_and_name_it(tmp_path, browser, figure):
    out = ("--out", tmp_path / "crawl")
    with (
        troubled_web() as seeds,
        started("crawl", *seeds, "--agents", 3, "--delay", 3, *out, program=PATIENT) as crawl,
        profile(browser) as context,
    ):
        first_line_with("Scope", crawl.stderr)
        with dashboard(*out) as (link, state):
            until(lambda: failing(state()) == FAILING)
            tab = context.new_page()
            tab.goto(link.replace("127.0.0.1", PLAYER_HOST))
            names, slowest = set(), 0
            for turn, pid in enumerate(children(crawl)):
                with frozen(pid):
                    frozen_at = time.monotonic()
                    assert run_json("status", *out)["ended"] is None
                    [name] = until(lambda: absent(state()))
                    tab.locator("#notices", has_text=name).wait_for()
                    first_line_with(f"absent agents: {name}", crawl.stderr)
                    seconds = time.monotonic() - frozen_at
                    figure(f"the dashboard and the crawl named a frozen agent in {seconds:.1f} s")
                    names.add(name)
                    for words in [
                        ("status",),
                        ("status", "--hosts"),
                        ("status", "--host", HOSTS[0]),
                        ("status", "--urls"),
                        ("status", "--outcome", "dropped"),
                        ("why", seeds[0]),
                        ("add", f"{seeds[0]}{turn}"),
                        ("block", HOSTS[turn + 1]),
                        ("exclude", f"/gone-{turn}"),
                        ("delay", HOSTS[turn + 10], 4),
                        ("pause",),
                        ("pause", "--off"),
                        ("collect", tmp_path / "collected"),
                    ]:
                        began_at = time.monotonic()
                        with started(*words, *out) as command:
                            said = "".join(command.communicate())
                        slowest = max(slowest, time.monotonic() - began_at)
                        # A collection may lack that agent's open file, and the host may be its own.
                        codes = {0, 1 if "collect" in words else 2 if "--host" in words else 0}
                        assert name in said and command.returncode in codes, said
                    with started("status", "--watch", "--json", *out) as watch:
                        assert absent({"status": json.loads(watch.stdout.readline())}) == [name]
                    assert failing(state()) == FAILING and first_screen_names_the_failing(tab)
                until(lambda: not absent(state()))
            assert len(names) == 3 and first_screen_names_the_failing(tab)
            figure(f"the slowest command beside a frozen agent took {slowest:.1f} s")
            crawl.terminate()
            assert ended(crawl, 130)[0].startswith("Stopped")


@pytest.mark.parametrize("which", [0, 1, 2])
def test_leave_and_stop_work_beside_a_frozen_agent(tmp_path, which):
    out = ("--out", tmp_path)
    web = ("--synthetic", "powerlaw,pages=1e6,hosts=24,starts=24,latency=0", "--delay", 3)
    with started("crawl", *web, "--agents", 3, "--replicas", 1, *out) as crawl:
        first_line_with("Scope", crawl.stderr)
        until(lambda: not absent({"status": run_json("status", *out)}))
        with frozen(children(crawl)[which]):
            [name] = until(lambda: absent({"status": run_json("status", *out)}))
            other = next(a.name for a in swarm.Swarm(tmp_path).status().agents if a.name != name)
            assert name in run("leave", other, *out)[1]
            assert name in run("stop", *out)[1]
            said, log = ended(crawl)
    assert said.startswith("Stopped") and "hung, and was killed" in log
    assert not list(tmp_path.rglob("*.open"))
    run("verify", tmp_path)


@pytest.mark.parametrize(("which", "hears"), [(0, True), (0, False), (1, True), (2, True)])
def test_the_others_go_on_when_a_frozen_agent_has_been_forgotten(tmp_path, which, hears):
    out, handle = ("--out", tmp_path), swarm.Swarm(tmp_path)
    web = ("--synthetic", "powerlaw,pages=1e6,hosts=24,starts=24,latency=0", "--delay", 3)
    with started("crawl", *web, "--agents", 3, *out) as crawl:
        first_line_with("Scope", crawl.stderr)
        until(lambda: not absent({"status": run_json("status", *out)}))
        with frozen(pid := children(crawl)[which]):
            [name] = until(lambda: absent({"status": run_json("status", *out)}))
            assert name in run("forget", name, *out)[0]
            if hears:
                os.kill(pid, signal.SIGCONT)
                first_line_with("The others go on", crawl.stderr)
            run("stop", *out)
            assert ended(crawl)[0].startswith("Stopped")
    before = handle.status()
    assert {agent.name: agent.state for agent in before.agents}[name] == "forgotten"
    after = run_json("crawl", *out, "--delay", 0, "--max-pages", before.pages + 100)
    assert (after["ended"], after["pages"]) == ("limit", before.pages + 100)
    assert [agent["share"] > 0 for agent in after["agents"]].count(True) == 3


@pytest.mark.parametrize("replicas", [0, 1])
def test_a_crawl_ends_whole_though_an_agent_stays_frozen(tmp_path, replicas):
    """With a replica the others finish its work. With none they wait until it is restarted."""
    web = ("--synthetic", "powerlaw,pages=240,hosts=24,skew=0,broken=0,latency=0", "--no-sitemaps")
    run_json("crawl", *web, "--out", tmp_path / "undisturbed")
    out = tmp_path / "crawl"
    options = ("--agents", 3, "--replicas", replicas, "--delay", 1, "--out", out, "--json")
    with started("crawl", *web, *options) as crawl:
        first_line_with("Scope", crawl.stderr)
        until(lambda: swarm.Swarm(out).status().pages > 40)
        with frozen(children(crawl)[0]):
            said, log = ended(crawl)
    final, captures = json.loads(said), archived(out)
    assert final["ended"] == "complete" and "hung, and was killed" in log
    assert captures.keys() == archived(tmp_path / "undisturbed").keys()
    assert (final["pages"], final["queued"]) == (len(captures), 0)
    assert final["repeats"] == captures.total() - len(captures)
    later = run_json("status", "--out", out)
    assert (later["ended"], later["pages"], later["queued"]) == ("complete", len(captures), 0)
    run("verify", out)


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
            dashboard("--at", address, *secret) as (_, state),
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
