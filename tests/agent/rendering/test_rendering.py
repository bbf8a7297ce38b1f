"""Rendering in one agent, with a stand-in for the browser."""

from itertools import islice

import httpx
import pytest
import trio

from swarm.agent.frontier.traps import defence
from swarm.agent.rendering import sampler
from swarm.archive.warc.reader import records
from swarm.archive.warc.verify import verify
from swarm.browser.browser import NoSandbox
from swarm.browser.page_load import Document, RenderFailure, Rendering
from swarm.cli import summary
from tests.support.browsing import SCRIPT, SHELL, ScriptedBrowser
from tests.support.crawling import MadeUpWeb, answer, links

SEED = "http://a.test/"
PROSE = "<p>" + "Some words that are in the page itself. " * 8


def crawl(folder, routes, app, **options):
    web, browser = MadeUpWeb({"/app.js": SCRIPT, **routes}), ScriptedBrowser(app)
    return web, browser, web.crawl(folder, SEED, with_browser=browser, **options)


def resources(folder):
    found = (each for path in sorted(folder.glob("*.warc.gz")) for each in records(path))
    return {each.url: each.body.read() for each in found if each.kind == "resource"}


async def show_data(tab):
    return await tab.get("/data" + tab.path) or ""


async def do_nothing(tab):
    return ""


def test_an_application_is_crawled_by_what_it_shows(tmp_path):
    menu = answer(200, links("/one", "/two").encode(), content_type="text/plain")
    routes = {"/data/": menu, "/data/one": "First", "/data/two": "Second"}
    web, _, result = crawl(tmp_path, routes | {"*": SHELL}, show_data, screenshots=True)
    statistics = result.statistics
    assert (statistics.ended, statistics.pages, statistics.repeats) == ("complete", 3, 0)
    assert len(web.urls) == len(set(web.urls)) == 7
    assert min(web.gaps()) >= 1
    kept = resources(tmp_path)
    assert kept["urn:rendered:http://a.test/two"] == f"{SHELL}Second".encode()
    assert kept["urn:screenshot:http://a.test/two"] == b"PNG"
    assert verify([tmp_path]).clean
    found = "3 pages. That found 2 links, 3 requisites, more text on 3 pages."
    assert f"Rendered in a browser: {found}" in summary.details(statistics, "")


def test_a_page_gets_nothing_that_the_crawl_may_not_fetch(tmp_path):
    got = []

    async def app(tab):
        got.extend([await tab.get(path) for path in ("/barred", "/excluded", "/open")])
        return ""

    routes = {"/": SHELL, "/robots.txt": answer(200, b"User-agent: *\nDisallow: /bar"), "*": "yes"}
    web, _, result = crawl(tmp_path, routes, app, exclude=("excluded",))
    assert got == [None, None, "yes"]
    assert web.urls == [SEED, SEED + "app.js", SEED + "open"]
    assert result.statistics.ended == "complete"


def test_a_post_is_sent_once_for_each_body(tmp_path):
    async def app(tab):
        return "".join([await tab.get("/api", body=body) for body in (b"q=1", b"q=2", b"q=1")])

    web = MadeUpWeb({"/": SHELL, "/app.js": SCRIPT})
    web.routes["/api"] = lambda url: f"[{web.request.method} {web.request.content.decode()}]"
    web.crawl(tmp_path, SEED, with_browser=ScriptedBrowser(app))
    assert resources(tmp_path)["urn:rendered:" + SEED].endswith(b"[POST q=1][POST q=2][POST q=1]")
    assert web.urls.count(SEED + "api") == 2


def test_the_pages_headers_are_sent_when_a_plain_request_will_not_do(tmp_path):
    async def app(tab):
        return await tab.get("/api", accept="application/json")

    def api(url):
        wants_json = web.request.headers["accept"] == "application/json"
        return httpx.Response(200, json=[1]) if wants_json else "A page about the API"

    web = MadeUpWeb({"/": SHELL, "/app.js": SCRIPT, "/api": api})
    web.crawl(tmp_path, SEED, with_browser=ScriptedBrowser(app))
    assert resources(tmp_path)["urn:rendered:" + SEED].endswith(b"[1]")


@pytest.mark.parametrize(
    ("site", "frame", "is_sent"),
    [("a", "a", False), ("bank", "a", False), ("bank", "bank", True)],
)
def test_only_its_own_site_may_post_with_the_users_credentials(tmp_path, site, frame, is_sent):
    async def app(tab):
        await tab.get("http://bank.test/pay", body=b"x", origin=f"http://{frame}.test")
        await tab.get("http://bank.test/balance", origin=f"http://{frame}.test")
        return ""

    web = MadeUpWeb({"/": SHELL, "/app.js": SCRIPT, "*": "ok"})
    options = {"auth": ("bank.test=kim:pw",), "with_browser": ScriptedBrowser(app)}
    web.crawl(tmp_path, f"http://{site}.test/", **options)
    assert ("http://bank.test/pay" in web.urls) == is_sent
    assert ("http://bank.test/balance" in web.urls) == is_sent


def test_links_come_from_frames_shadow_roots_and_navigations(tmp_path):
    async def app(tab):
        shadow = f'<my-menu><template shadowrootmode="open">{links("/shadow")}</template></my-menu>'
        frame = Document(SEED + "frames/", links("inner"))
        return Rendering(Document(tab.url, shadow), (frame,), (SEED + "moved",), b"")

    web, _, _ = crawl(tmp_path, {"/": SHELL, "*": "A page"}, app)
    assert {SEED + path for path in ("shadow", "frames/inner", "moved")} <= set(web.urls)


async def manual(tab):
    menu = links("#/", "#/guide", "#!/api", "#/guide?id=top", "#plain")
    return f'{menu}<h1 id="top">At {tab.path}</h1>'


def test_routes_are_pages_that_cost_no_request(tmp_path):
    web, browser, result = crawl(tmp_path, {"/": SHELL}, manual)
    assert sorted(browser.urls) == [SEED, SEED + "#!/api", SEED + "#/guide"]
    assert web.urls == [SEED, SEED + "app.js"]
    assert (result.statistics.pages, result.statistics.repeats) == (3, 0)
    assert b"At /#/guide" in resources(tmp_path)[f"urn:rendered:{SEED}#/guide"]


@pytest.mark.parametrize(("limit", "pages"), [({"max_pages": 2}, 2), ({"max_depth": 0}, 1)])
def test_limits_hold_for_routes_and_leave_no_rendering_owed(tmp_path, limit, pages):
    _, browser, result = crawl(tmp_path, {"/": SHELL}, manual, **limit)
    statistics = result.statistics
    assert (statistics.ended, statistics.pages) == ("limit", pages)
    assert len(browser.urls) == statistics.rendering.pages == pages


@pytest.mark.parametrize("cut", [{"max_time": 4}, {"stop_after": 4}, {"max_bytes": 10}])
def test_a_resume_repeats_only_the_rendering(tmp_path, cut):
    async def app(tab):
        return "".join([await tab.get(f"/data/{n}") or "" for n in range(9)])

    web, browser, result = crawl(tmp_path, {"/": SHELL, "*": "word "}, app, **cut)
    assert result.statistics.ended == ("stopped" if "stop_after" in cut else "limit")
    assert result.seconds < 8
    assert (result.statistics.rendering.owed, resources(tmp_path)) == (1, {})
    before = web.urls
    result = web.crawl(tmp_path, with_browser=browser, max_time=999, max_bytes=10**6)
    assert (result.statistics.ended, result.statistics.rendering.pages) == ("complete", 1)
    assert sorted(before + web.urls) == sorted(set(before + web.urls))
    assert resources(tmp_path)["urn:rendered:" + SEED].count(b"word") == 9


def test_a_page_is_rendered_again_when_its_site_is_back(tmp_path):
    def data(url):
        return answer(503, retry_after="300") if trio.current_time() < 200 else "The data"

    _, browser, result = crawl(tmp_path, {"/": SHELL, "/data/": data}, show_data)
    assert (result.statistics.ended, browser.urls) == ("complete", [SEED, SEED])
    assert resources(tmp_path)["urn:rendered:" + SEED].endswith(b"The data")


def test_a_crawl_that_owes_a_rendering_is_incomplete(tmp_path):
    routes = {"/": SHELL, "/data/": lambda url: answer(429, retry_after="3000")}
    _, _, result = crawl(tmp_path, routes, show_data)
    assert result.statistics.ended == "incomplete"
    assert "pages unrendered" in [work.cause for work in result.statistics.unfinished]


@pytest.mark.parametrize("failure", list(RenderFailure))
def test_a_bad_page_keeps_its_plain_capture(tmp_path, failure):
    async def app(tab):
        return failure if tab.path == "/" else "Fine"

    _, _, result = crawl(tmp_path, {"*": SHELL + links("/next")}, app)
    rendering = result.statistics.rendering
    assert (result.statistics.ended, result.problems) == ("complete", {})
    assert (rendering.pages, sum(rendering.failures.values())) == (1, 1)
    assert len(result.records(SEED)) == 1


def test_a_page_is_tried_again_when_the_browser_dies(tmp_path):
    outcomes = [RenderFailure.BROWSER_EXITED, "Shown"]

    async def app(tab):
        return outcomes.pop(0)

    crawl(tmp_path, {"/": SHELL}, app)
    assert resources(tmp_path)["urn:rendered:" + SEED].endswith(b"Shown")


@pytest.mark.parametrize("is_installed", [False, True])
def test_pages_that_had_no_browser_are_counted_and_a_resume_renders_them(tmp_path, is_installed):
    async def broken(tab):
        raise NoSandbox("no sandbox")

    plain = PROSE + '<script src="/app.js"></script>'
    routes = {"/": SHELL + links("/plain"), "/app.js": SCRIPT, "/data/": "Shown", "/plain": plain}
    web = MadeUpWeb(routes)
    options = {"with_browser": ScriptedBrowser(broken)} if is_installed else {}
    statistics = web.crawl(tmp_path, SEED, **options).statistics
    assert (statistics.ended, statistics.rendering.no_browser) == ("complete", 1)
    assert "apt install chromium" in "\n".join(summary.details(statistics, "crawl"))
    statistics = web.crawl(tmp_path, with_browser=ScriptedBrowser(show_data)).statistics
    assert (statistics.rendering.no_browser, statistics.rendering.pages) == (0, 1)
    assert web.urls == [SEED + "data/"]


def test_a_recrawl_renders_an_unchanged_page_with_fresh_data(tmp_path):
    routes = {"/": SHELL, "/data/": ["Old", links("/new")], "/new": "A page"}
    web, browser, _ = crawl(tmp_path, routes, show_data)
    result = web.crawl(tmp_path, SEED, with_browser=browser, recrawl=True, since=1000)
    assert sorted(web.urls) == [SEED + path for path in ("", "app.js", "data/", "new")]
    assert (result.statistics.ended, result.statistics.rendering.pages) == ("complete", 1)


@pytest.mark.parametrize(
    ("page", "options", "rendered"),
    [
        ("No script", {}, 0),
        ('<script type="application/ld+json">{}</script>', {}, 0),
        ("No script", {"render": "always"}, 1),
        (SHELL, {"render": "never"}, 0),
        (SHELL, {"scope": "all"}, 0),
        (SHELL, {"scope": "all", "render": "auto"}, 1),
    ],
)
def test_which_pages_meet_the_browser(tmp_path, page, options, rendered):
    _, browser, _ = crawl(tmp_path, {"/": page}, do_nothing, **options)
    assert len(browser.urls) == rendered


@pytest.mark.parametrize("delay", [0, 1])
def test_auto_renders_the_pages_that_gain_and_few_others(tmp_path, delay):
    def page(url):
        widget = '<div class="reviews"></div>' if url.endswith("0") else ""
        return f'{PROSE}{widget}<script src="/app.js"></script>'

    async def app(tab):
        reviews = f"Review {tab.path}" if "reviews" in tab.html else ""
        return f"<p>We use cookies</p>{reviews}"

    routes = {"/": links(*(f"/{n}" for n in range(150))), "*": page}
    _, browser, result = crawl(tmp_path, routes, app, delay=delay)
    gaining = {f"{SEED}{n}" for n in range(0, 150, 10)}
    assert gaining <= set(browser.urls)
    assert len(set(browser.urls) - gaining) <= sampler.FIRST_SAMPLES + 1 + sampler.CREDIT_EARNED
    assert (result.statistics.ended, result.statistics.rendering.owed) == ("complete", 0)


def test_a_pages_player_adds_no_second_rendition(tmp_path):
    def playlist(*lines):
        body = "\n".join(["#EXTM3U", *lines]).encode()
        return lambda url: answer(200, body, content_type="application/x-mpegurl")

    async def play(tab):
        if await tab.get("/film"):
            await tab.get("/low")
        return ""

    variants = ["#EXT-X-STREAM-INF:BANDWIDTH=1", "low", "#EXT-X-STREAM-INF:BANDWIDTH=9", "high"]
    routes = {"/": SHELL, "/film": playlist(*variants), "/high": playlist("high.ts"), "*": ""}
    web, _, _ = crawl(tmp_path, routes, play)
    assert SEED + "high.ts" in web.urls
    assert SEED + "low" not in web.urls


def test_an_icon_that_no_page_names_is_no_failure(tmp_path):
    async def ask_for_icon(tab):
        return await tab.get("/favicon.ico", "Other") or ""

    _, browser, result = crawl(tmp_path, {"/": SHELL}, ask_for_icon)
    assert (browser.urls, result.problems) == ([SEED], {})


def test_a_wider_scope_follows_the_links_that_only_the_browser_saw(tmp_path):
    async def app(tab):
        return links("/later")

    web, browser, _ = crawl(tmp_path, {"/": SHELL, "/later": "A page"}, app, exclude=("later",))
    result = web.crawl(tmp_path, SEED, with_browser=browser, exclude=("nothing",))
    assert web.urls == [SEED + "later"]
    assert (result.statistics.pages, result.statistics.rendering.pages) == (2, 1)
    assert result.outcomes[SEED].detail == "rendered"


def test_a_pages_own_key_is_not_taken_for_the_users(tmp_path):
    async def app(tab):
        headers = {"origin": "http://a.test", "x-api-key": "public"}
        found = [await tab.get("http://api.test/", body=body, **headers) for body in (b"1", b"2")]
        return " ".join(map(str, found))

    crawl(tmp_path, {SEED: SHELL, "*": "hit"}, app)
    assert resources(tmp_path)["urn:rendered:" + SEED].endswith(b"hit hit")


def test_a_route_that_logs_out_deletes_or_is_excluded_is_not_opened(tmp_path):
    async def app(tab):
        return links("#/logout", "#!/posts/7/delete", "#/posts/7?do=edit", "#/private/1", "#/about")

    options = {"auth": ("a.test=kim:pw",), "exclude": ("private",)}
    _, browser, _ = crawl(tmp_path, {"/": SHELL}, app, **options)
    assert browser.urls == [SEED, SEED + "#/about"]


@pytest.mark.parametrize("page", [SHELL, SHELL + PROSE])
def test_endless_routes_are_a_trap(tmp_path, monkeypatch, page):
    monkeypatch.setattr(defence, "MAX_NEAR_DUPLICATES", 5)
    monkeypatch.setattr(defence, "SAMPLE_ONE_IN", 1)
    numbers = iter(range(60))

    async def app(tab):
        onward = links(*(f"#/step/{n}" for n in islice(numbers, 1)))
        return f"<p>Nothing is at {tab.path}</p>{onward}"

    _, browser, _ = crawl(tmp_path, {"/": page}, app)
    assert defence.SUSPECT_DEPTH < len(browser.urls) < 30


@pytest.mark.parametrize(
    ("query", "sent"),
    [
        ("t=17672000000{:02}", 3),
        ("17672000000{:02}", 3),
        ("room=7&x=0.4182736455{}", 3),
        ("EIO=4&transport=polling&t=Pk3xa{:02}", 3),
        ("page={}", 8),
        ("before=17672000000{:02}", 8),
        ("t={}", 8),
    ],
)
def test_a_page_that_polls_is_answered_a_few_times(tmp_path, query, sent):
    async def app(tab):
        return "".join([await tab.get("/news?" + query.format(n)) or "" for n in range(8)])

    web, _, result = crawl(tmp_path, {"/": SHELL, "*": "word "}, app)
    assert sum("/news" in url for url in web.urls) == sent
    assert (result.statistics.ended, result.statistics.rendering.pages) == ("complete", 1)


@pytest.mark.parametrize(
    ("body", "headers", "is_change"),
    [
        (b'{"query":"\\n mutation Read { markAllRead }"}', {}, True),
        (b"id=7&_method=DELETE", {}, True),
        (b"id=7", {"x-http-method-override": "PUT"}, True),
        (b'{"query":"query { genes(topic: mutation) { id } }"}', {}, False),
        (b"id=7", {"x-http-method-override": "GET"}, False),
    ],
)
@pytest.mark.parametrize("auth", [(), ("a.test=kim:pw",)])
def test_a_post_that_says_it_changes_is_not_sent_as_the_user(
    tmp_path, body, headers, is_change, auth
):
    async def app(tab):
        return await tab.get("/api", body=body, **headers) or ""

    web, _, _ = crawl(tmp_path, {"/": SHELL, "*": "ok"}, app, auth=auth)
    assert (SEED + "api" not in web.urls) == (is_change and bool(auth))
