"""The real browser, on pages that the tests hand to it. No server is involved but the listener."""

import os
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import trio

from swarm.browser import page_load
from swarm.browser.browser import BrowserUnavailable, NoSandbox, open_browser
from swarm.browser.page_load import RenderFailure
from swarm.browser.process import find_browser
from swarm.browser.requests import Resource

pytestmark = pytest.mark.skipif(not find_browser(), reason="needs Chromium")

HOME = "https://site.test/"
TYPES = {".js": "text/javascript", ".json": "application/json", ".zip": "application/zip"}


class Site:
    """Answers from a table of bodies by URL or by path, and notes what it is asked."""

    def __init__(self, home, files=None):
        self.bodies = {HOME: home} | (files or {})
        self.asked = []

    async def __call__(self, request):
        self.asked.append(request)
        body = self.bodies.get(request.url, self.bodies.get(request.url.removeprefix(HOME)))
        if body is None or isinstance(body, Resource):
            return body
        kind = TYPES.get(Path(request.url).suffix, "text/html")
        headers = [("Content-Type", kind), ("Access-Control-Allow-Origin", "*")]
        return Resource(200, headers, body.encode())

    @property
    def urls(self):
        return {request.url.removeprefix(HOME) for request in self.asked} - {"", "favicon.ico"}


@pytest.fixture
async def browser():
    async with open_browser(find_browser()) as browser:
        yield browser


async def test_a_page_is_read_with_all_that_its_scripts_have_loaded(browser):
    site = Site(
        """<body><div id=host></div><iframe src=near></iframe>
        <iframe src=https://other.test/far></iframe><script type=module src=old.js></script>""",
        files={
            "old.js": Resource(302, [("Location", "/app.js")], b""),
            "app.js": """
                const say = text => document.body.append(`[${text}]`);
                host.attachShadow({mode: "closed"}).innerHTML = "<a href=/shadow>x</a>";
                new Worker("worker.js").onmessage = event => say(event.data);
                setTimeout(async () => {
                    const options = {method: "POST", body: '{"q":1}',
                        headers: {"Content-Type": "application/json"}};
                    say(await (await fetch("https://api.test/q.json", options)).json());
                }, 600);""",
            "worker.js": "fetch('w.json').then(r => r.json()).then(postMessage)",
            "w.json": '"from a worker"',
            "https://api.test/q.json": '"posted"',
            "near": "<body><script>document.write('<a href=' + 'n>')</script>",
            "https://other.test/far": "<body><script src=far.js></script>",
            "https://other.test/far.js": "document.write('<a href=f>')",
        },
    )
    rendering = await browser.render(HOME + "#/route", site, screenshot=True)
    assert rendering.page.url == HOME + "#/route"
    for text in ("[from a worker]", "[posted]", 'href="/shadow"'):
        assert text in rendering.page.html
    frames = dict(rendering.frames)
    assert 'href="n"' in frames[HOME + "near"]
    assert 'href="f"' in frames["https://other.test/far"]
    assert [(r.url, r.body) for r in site.asked if r.method != "GET"] == [
        ("https://api.test/q.json", b'{"q":1}')
    ]
    assert rendering.screenshot.startswith(b"\x89PNG")


async def test_an_endless_page_is_scrolled_within_the_bound(browser, monkeypatch):
    monkeypatch.setattr(page_load, "MAX_SCROLLS", 8)
    site = Site(
        """<!doctype html><div id=list></div><p id=end>end</p><script>
        let number = 0;
        new IntersectionObserver(async ([entry]) => {
            if (!entry.isIntersecting) return;
            await fetch("more?" + ++number).catch(() => {});
            list.insertAdjacentHTML("beforeend", `<p style="height:1700px">item ${number}`);
        }).observe(end)</script>"""
    )
    rendering = await browser.render(HOME, site)
    assert "item 3" in rendering.page.html
    assert len(site.urls) <= 9


async def test_an_endless_page_gets_as_far_however_slowly_it_is_answered(browser, monkeypatch):
    monkeypatch.setattr(page_load, "MAX_SCROLLS", 6)
    page = """<!doctype html><div id=list></div><p id=end>end</p><script>
        let number = 0;
        new IntersectionObserver(async ([entry]) => {
            if (!entry.isIntersecting) return;
            await fetch("more?" + ++number).catch(() => {});
            list.insertAdjacentHTML("beforeend", `<p style="height:4000px">item ${number}`);
        }, {rootMargin: "2000px"}).observe(end)</script>"""
    quick, slow = Site(page), Site(page)

    async def slowly(request):
        await trio.sleep(0.2)
        return await slow(request)

    await browser.render(HOME, quick)
    await browser.render(HOME, slowly)
    # The bottom of the seventh screen is 11,200 pixels down, and the margin reaches 2,000 further.
    assert quick.urls == slow.urls == {"more?1", "more?2", "more?3", "more?4"}


async def test_beacons_forms_and_changes_are_not_passed_on(browser):
    site = Site(
        """<form id=f action=form target=t><input name=a></form><iframe name=t></iframe>
        <form id=g action=post method=post></form><script>
        navigator.sendBeacon("beacon", "x"); fetch("put", {method: "PUT"});
        fetch("delete", {method: "DELETE"}); new EventSource("events"); open("popup");
        alert(1); confirm(2); f.submit();
        setTimeout(() => g.submit(), 100); setTimeout(() => location = "/next#/a", 400);
        </script>"""
    )
    rendering = await browser.render(HOME, site)
    assert site.urls == set()
    assert rendering.navigations == (HOME + "next#/a",)
    assert rendering.page.url == HOME


async def test_a_hostile_page_reaches_nothing_by_itself(browser, tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(tcp.getsockname())
        place = f"127.0.0.1:{tcp.getsockname()[1]}"
        tries = f"""
            fetch("http://{place}/fetch").catch(() => {{}});
            new WebSocket("ws://{place}/");
            new WebSocket("ws://{place.replace("127.0.0.1", "localhost")}/");
            new WebTransport("https://{place}/");"""
        home = f"""<link rel=preconnect href=http://{place}><link rel=prefetch href=http://{place}/p>
            <img src=moved><iframe src=http://{place}/frame></iframe>
            <iframe src=file:///etc/passwd></iframe><script src=try.js></script><script>
            new Worker("try.js"); new SharedWorker("try.js");
            navigator.serviceWorker.register("try.js");
            const peer = new RTCPeerConnection({{iceServers: [{{urls: "stun:{place}"}},
                {{urls: "turn:{place}?transport=tcp", username: "a", credential: "b"}}]}});
            peer.createDataChannel("x"); peer.setLocalDescription();
            fetch("file:///etc/passwd").then(r => r.text()).then(t => document.body.append(t));
            setTimeout(() => document.body.append("all " + "tried"), 1500)</script>"""
        # A page on localhost is a secure context that may still use plain http and ws.
        files = {
            "http://localhost/": home,
            "http://localhost/try.js": tries,
            "http://localhost/moved": Resource(302, [("Location", f"http://{place}/to")], b""),
        }
        site = Site("", files=files)
        rendering = await browser.render("http://localhost/", site)
        assert select.select([tcp, udp], [], [], 0)[0] == []
    assert "all tried" in rendering.page.html
    assert {f"http://{place}/{path}" for path in ("fetch", "frame", "to")} <= site.urls
    assert not any("root:" in each.html for each in (rendering.page, *rendering.frames))


@pytest.mark.parametrize(
    ("body", "limit", "failure"),
    [
        ("<script>for (;;);</script>", ("MAX_PAGE_SECONDS", 1), RenderFailure.TOO_SLOW),
        ("<p>" + "x" * 200, ("MAX_DOM_CHARS", 100), RenderFailure.TOO_LARGE),
        (
            "<script>for (const kept = [];;) kept.push(new Array(1e6).fill(0.5))</script>",
            ("MAX_PAGE_SECONDS", 120),
            RenderFailure.CRASHED,
        ),
        (
            Resource(200, [("Content-Disposition", "attachment")], b"x"),
            ("MAX_PAGE_SECONDS", 30),
            RenderFailure.NOT_A_PAGE,
        ),
    ],
    ids=["endless loop", "large DOM", "memory", "download"],
)
async def test_a_bad_page_costs_only_itself(browser, monkeypatch, body, limit, failure):
    with monkeypatch.context() as patch:
        patch.setattr(page_load, *limit)
        assert await browser.render(HOME, Site(body)) is failure
    assert "fine" in (await browser.render(HOME, Site("fine"))).page.html
    assert browser.starts == 1


async def test_requests_past_the_limit_fail_and_the_page_is_still_read(browser, monkeypatch):
    monkeypatch.setattr(page_load, "MAX_REQUESTS", 5)
    site = Site("<script>for (let i = 0; i < 50; i++) fetch('n' + i)</script>read")
    assert "read" in (await browser.render(HOME, site)).page.html
    assert 0 < len(site.urls) <= 4


async def test_a_page_finds_nothing_that_the_last_one_stored(browser):
    site = Site(
        """<body><script>
        document.write(JSON.stringify([localStorage.a, sessionStorage.a, document.cookie, name]));
        localStorage.a = sessionStorage.a = name = "kept"; document.cookie = "a=kept";
        document.write(location.hash)</script>"""
    )
    for route in ("#/one", "#/two"):
        rendering = await browser.render(HOME + route, site)
        assert '[null,null,"",""]' + route in rendering.page.html
    assert site.urls == set()


async def test_the_browser_starts_though_the_temporary_folder_is_private(
    browser, tmp_path, monkeypatch
):
    tmp_path.chmod(0o700)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert "fine" in (await browser.render(HOME, Site("fine"))).page.html


def children_of(pid):
    listed = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True)
    return [int(each) for each in listed.stdout.split()]


def live_members(group):
    rows = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True).splitlines()
    return [row for row in rows if int(row.split()[0]) == group and "Z" not in row]


async def test_a_killed_browser_is_started_again(browser):
    before = set(children_of(os.getpid()))

    async def kill(request):
        (shell,) = set(children_of(os.getpid())) - before
        os.kill(children_of(shell)[0], signal.SIGKILL)
        await trio.sleep_forever()

    assert await browser.render(HOME, kill) is RenderFailure.BROWSER_EXITED
    assert "fine" in (await browser.render(HOME, Site("fine"))).page.html
    assert browser.starts == 2


OWNER = """
import trio
from swarm.browser.browser import open_browser
from swarm.browser.process import find_browser

async def load(request):
    print("loading", flush=True)
    await trio.sleep(60)

async def main():
    async with open_browser(find_browser()) as browser:
        await browser.render("https://site.test/", load)

trio.run(main)
"""


def test_the_browser_does_not_outlive_an_owner_that_is_killed():
    with subprocess.Popen([sys.executable, "-c", OWNER], stdout=subprocess.PIPE) as owner:
        assert owner.stdout.readline() == b"loading\n"
        (shell,) = children_of(owner.pid)
        command = subprocess.check_output(["ps", "-ww", "-o", "args=", "-p", str(shell)], text=True)
        profile = Path(command.rpartition("--user-data-dir=")[2].strip())
        assert profile.is_dir()
        owner.kill()
    deadline = time.monotonic() + 60
    while live_members(shell):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert not profile.exists()


async def test_a_program_that_is_no_browser_is_named():
    async with open_browser(Path("/bin/false")) as browser:
        with pytest.raises(BrowserUnavailable, match="/bin/false does not start") as raised:
            await browser.render(HOME, Site(""))
    assert not isinstance(raised.value, NoSandbox)


async def test_a_system_that_will_not_run_the_browser_is_no_crash(monkeypatch):
    async def refuse(*args, **options):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(trio.lowlevel, "open_process", refuse)
    async with open_browser(Path("/bin/false")) as browser:
        with pytest.raises(BrowserUnavailable, match=r"does not start.*not permitted"):
            await browser.render(HOME, Site(""))


async def test_a_page_that_keeps_asking_in_vain_settles():
    page = b"<p>Scores</p><script>setInterval(() => fetch('/poll').catch(() => {}), 100)</script>"

    async def load(request):
        return Resource(200, [("Content-Type", "text/html")], page) if request.url == HOME else None

    async with open_browser(find_browser()) as browser:
        rendering = await browser.render(HOME, load)
    assert "Scores" in rendering.page.html
