"""One dashboard on one live swarm, seen by a browser, by Prometheus and by a stranger."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from importlib.resources import files
from itertools import product
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

import swarm
from swarm.agent.admin.hosts import merged_host
from swarm.agent.admin.report import Rates
from swarm.api.dashboard.board import MAX_POINTS, Board
from swarm.api.dashboard.metrics import render
from tests.support.commands import PATIENCE_SECONDS, ended, started, until

WEB = "powerlaw,pages=1e6,hosts=12,starts=12,broken=0.2,foreign=0.5,latency=0"
HOSTILE = '<img src=x onerror="document.title=1"></td>\x1b[2J\u202e'
SPELT_OUT = '<img src=x onerror="document.title=1"></td>\\x1b[2J\\u202e'
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        pytest.skip(f"{names[0]} is not on PATH")
    return found


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    out = tmp_path_factory.mktemp("crawl")
    with started("crawl", "--synthetic", WEB, "--agents", 2, "--delay", 0.3, "--out", out) as crawl:
        assert any("Scope" in line for line in crawl.stderr)
        with (
            started("dashboard", "--out", out, "--json") as dashboard,
            httpx.Client(trust_env=False, timeout=PATIENCE_SECONDS) as client,
        ):
            link = json.loads(dashboard.stdout.readline())
            origin = link["metrics"].removesuffix("/metrics")
            bearer = {"authorization": f"Bearer {link['token']}"}

            def get(path):
                return client.get(origin + path, headers=bearer).raise_for_status()

            until(lambda: (now := get("/state").json()["status"])["failed"] and now["pairs"][1:])
            yield SimpleNamespace(**link, origin=origin, client=client, get=get, out=out)
            dashboard.terminate()
            assert "Warning" not in ended(dashboard)[1]


def test_a_request_without_the_token_is_refused(live):
    assert live.url.startswith("http://127.0.0.1:")
    for path in ("/", "/state", "/hosts", "/metrics", "/nothing"):
        for token in ("", live.token[:-1], live.token + "x", "é"):
            by_header = {b"authorization": f"Bearer {token}".strip().encode()}
            for how in ({}, {"params": {"token": token}}, {"headers": by_header}):
                answer = live.client.get(live.origin + path, **how)
                assert (answer.status_code, len(answer.text) < 100) == (401, True)
    assert live.client.post(live.url).status_code == 405
    policy = live.client.get(live.url).raise_for_status().headers["content-security-policy"]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy


def test_promtool_accepts_the_metrics(live):
    command = [program("promtool"), "check", "metrics"]
    done = subprocess.run(command, input=live.get("/metrics").content, capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")


def test_no_label_names_a_host_and_a_lost_swarm_has_no_figures(live):
    text = live.get("/metrics").text
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    labels = {label for sample in samples for label in sample.labels}
    assert labels == {"agent", "peer", "state", "mode", "kind", "reason"}
    assert ".test" in live.get("/state").text and ".test" not in text
    pages = next(sample.value for sample in samples if sample.name == "swarm_pages")
    assert 0 < pages <= swarm.Swarm(live.out).status().pages
    assert re.findall(rb"(?m)^\w.*", render(None)) == [b"swarm_up 0.0"]


def test_the_history_stays_small_and_keeps_its_start(live):
    status = replace(swarm.Swarm(live.out).status(), rates=Rates(pages=3))
    board = Board(status, 0)
    for second in range(10 * MAX_POINTS):
        board.update(status, second)
    history = board.as_dict(second)["history"]
    assert (board.trouble(second), board.trouble(second + 60)) == ("", "no agent answers")
    assert MAX_POINTS / 2 <= len(history) < MAX_POINTS
    assert history[0]["time"] < 20 and history[-1]["time"] > 10 * MAX_POINTS - 40
    assert {point["pages"] for point in history} == {3}


def test_the_history_has_a_gap_where_there_was_no_news_or_no_crawl(live):
    running = swarm.Swarm(live.out).status()
    agents = tuple(replace(agent, state="stopped") for agent in running.agents)
    board = Board(running, 0)
    for second in (1, 2, 62, 63):
        board.update(running, second)
    for second in range(64, 99):
        board.update(replace(running, ended="stopped", agents=agents), second)
    board.update(running, 99)
    history = board.as_dict(99)["history"]
    assert [point["time"] for point in history] == [0, 1, 2, 62, 63, 99]
    assert [point["time"] for point in history if point["after_gap"]] == [0, 62, 99]
    for hour in range(1, 3 * MAX_POINTS):
        board.update(running, 3600 * hour)
        board.update(running, 3600 * hour + 1)
    assert len(board.as_dict(0)["history"]) < MAX_POINTS


def test_a_failing_host_stays_until_it_recovers_though_its_owner_is_absent(live):
    status = swarm.Swarm(live.out).status()
    one_absent = replace(status, agents=(replace(status.agents[0], state="absent"),))
    failing, on_its_way, recovered = (
        merged_host([("a.test", counts, "", 0)])
        for counts in ({"!HTTP 403": 2}, {"q": 1}, {"!HTTP 403": 2, "f": 9})
    )
    board = Board(status, 0)
    for second, now, hosts, shown in [
        (0, status, [failing], failing),
        (5, status, [], failing),
        (500, one_absent, [on_its_way], failing),
        (501, one_absent, [recovered], recovered),
    ]:
        board.update(now, second)
        board.update_hosts(hosts, second)
        assert board.hosts == [shown]


def test_the_page_follows_the_swarm_fits_a_phone_and_shows_markup_as_text(live, tmp_path):
    chromium = program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch_persistent_context(
            tmp_path, executable_path=chromium, args=FLAGS, chromium_sandbox=os.geteuid() != 0
        )
        page, complaints, asked = browser.pages[0], [], set()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: asked.add(request.url))
        page.goto(live.url)
        expect(page.locator("#state")).to_have_text("running")
        expect(page.locator("#ring .arc")).to_have_count(2)
        expect(page.locator("#ring .chord.exchange")).to_have_count(2)
        expect(page.locator("#busiest")).to_contain_text(".test")
        expect(page.locator("#failures")).to_contain_text("HTTP 404")
        page.evaluate("getSelection().selectAllChildren(document.querySelector('#tiles'))")
        pages = page.locator(".figure").first
        expect(pages).not_to_have_text(pages.inner_text())
        assert "Queued" in page.evaluate("getSelection().toString()")
        expect(page.locator("#pages-chart .pages .line")).to_have_attribute("d", re.compile("L"))

        host = page.locator("#hosts [data-host]").first.inner_text()
        page.fill("#search", f"https://{host.upper()}/page")
        expect(page.locator("#hosts [data-host]")).to_have_text([host])
        page.locator("#hosts [data-host]").press("Enter")
        expect(page.locator("#hosts .opened li").first).to_contain_text(f"//{host}/")
        page.fill("#search", "")

        state = live.get("/state").json()
        sample = (HOSTILE + "x" * 200, "failed", HOSTILE, HOSTILE, 0, 0, "", "")
        hostile = merged_host([(HOSTILE, {f"!{HOSTILE}": 1}, "", 0)], [sample]).as_dict()
        state["hosts"] = [hostile]
        page.route("**/hosts?*", lambda route: route.fulfill(json={"hosts": [hostile]}))
        state["status"] |= {
            "waiting": f"`swarm add` {HOSTILE}",
            "progress": {"limit": "pages", "used": 4507, "most": 5200, "seconds_left": 170},
            "failures": {HOSTILE: 1},
            "busiest": [{"host": HOSTILE + "x" * 200, "requests": 1, "rate": 1}],
            "stalled": [{"host": "a.test", "reason": HOSTILE, "retry_seconds": 1}],
        }
        state["status"]["agents"][0] |= {"machine": HOSTILE, "state": "absent"}
        state["status"]["pairs"][0]["exchange_seconds"] = 0.9999
        page.route("**/state", lambda route: route.fulfill(json=state))
        for part in ("notices", "failures", "busiest", "stalled", "agents", "hosts"):
            expect(page.locator(f"#{part}")).to_contain_text(SPELT_OUT)
        page.locator("#hosts [data-host]").click()
        expect(page.locator("#hosts .opened li")).to_contain_text(SPELT_OUT)
        expect(page.locator("#state.bad")).to_have_text("running, 1 absent")
        expect(page.locator("#notices code")).to_have_text("swarm add")
        expect(page.locator("#progress")).to_contain_text("86% of the limit")
        expect(page.locator("#progress")).to_contain_text("about 3 min left")
        expect(page.locator("#pairs")).to_contain_text("1.0 s")
        assert page.locator("img").count() == 0
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            until(lambda w=width: page.evaluate("document.documentElement.scrollWidth") <= w)
        paths = {url.removeprefix(live.origin).partition("?")[0] for url in asked}
        assert (complaints, paths) == ([], {"/", "/state", "/hosts"})

        page.route("**/state", lambda route: route.abort())
        expect(page.locator("#state")).to_have_text("out of reach")
        browser.close()


@pytest.mark.parametrize("theme", [0, 1])
def test_coloured_text_on_its_own_tint_has_the_contrast_that_wcag_asks_for(theme):
    css = (files("swarm.api.dashboard") / "page.css").read_text()

    def colour(name):
        digits = re.findall(rf"--{name}: #(\w+)", css)[theme]
        return bytes.fromhex(digits if len(digits) == 6 else "".join(2 * c for c in digits))

    def luminance(rgb):
        linear = [c / 3294.6 if c <= 10 else ((c / 255 + 0.055) / 1.055) ** 2.4 for c in rgb]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    tint = int(re.search(r"currentColor (\d+)%", css)[1]) / 100
    for name, ground in product(("good", "warn", "bad", "soft"), ("page", "card")):
        behind = [
            tint * a + (1 - tint) * b for a, b in zip(colour(name), colour(ground), strict=True)
        ]
        darker, lighter = sorted(map(luminance, (colour(name), behind)))
        assert lighter / darker >= 4.5, (name, ground)
