"""`page.follow`, `swarm.Request`, `accept=` and the rest of what a spider needs."""

import gzip
import json
import logging
import pickle
import stat
from http.cookiejar import CookieJar
from urllib.parse import parse_qsl

import httpx
import pytest
import trio
import trio.testing

import swarm
from swarm.agent.visit.gate import acceptance
from swarm.web.http.request import MAX_DATA_BYTES, MAX_REQUEST_BYTES
from tests.support.commands import run_json

HOME = "http://a.test/"


class Site(httpx.AsyncBaseTransport):
    """Routes are by URL or by path. Each is HTML, a response, or a function of the request."""

    def __init__(self, routes):
        self.routes = routes
        self.requests = []

    @property
    def log(self):
        return [f"{each.method} {each.url}".replace(HOME, "/") for each in self.requests]

    async def handle_async_request(self, request):
        await request.aread()
        if request.url.path != "/robots.txt":
            self.requests.append(request)
        answer = self.routes.get(str(request.url)) or self.routes.get(request.url.path)
        answer = answer(request) if callable(answer) else answer or httpx.Response(404)
        return httpx.Response(200, html=answer) if isinstance(answer, str) else answer

    def crawl(self, seeds=HOME, **keywords):
        defaults = {"delay": 0, "sitemaps": False, "follow": False}
        return swarm.crawl(seeds, transport=self, **defaults | keywords)


def moved(location, status=302, **headers):
    return lambda request: httpx.Response(status, headers={"location": location, **headers})


def archive_bytes(folder):
    files = list(folder.glob("*/*.warc.gz"))
    assert files
    texts = [gzip.decompress(path.read_bytes()) for path in files]
    return b"".join(texts + [path.read_bytes() for path in folder.glob("*/*.cdxj")])


def test_data_goes_through_redirects_and_out_of_scope_without_widening_it():
    site = Site(
        {
            HOME: "<a href=http://b.test/old>x</a>",
            "/old": moved("/mid"),
            "/mid": moved("http://c.test/new"),
            "/new": "<a href=/more>x</a>",
        }
    )
    data = {"price": 1.5, 7: [None, True, b"\xff", "é", 2**64 - 1]}
    with site.crawl(follow=True) as pages:
        home = next(pages)
        home.follow(home.css("a")[0], data=data)
        (page,) = pages
    assert (home.data, home.source, home.requested_url) == (None, None, HOME)
    assert (page.url, page.requested_url) == ("http://c.test/new", "http://b.test/old")
    assert (page.data, page.source, page.depth) == (data, HOME, 1)
    assert pickle.loads(pickle.dumps(page)).data == data
    assert len(site.requests) == 4
    assert pages.statistics().ended == "complete"


def test_an_automatic_link_knows_its_url_before_the_redirect():
    site = Site({"/": "<a href=old>x</a>", "/old": moved("/new"), "/new": "new"})
    with site.crawl(follow=True) as pages:
        _, page = pages
    assert (page.url, page.requested_url, page.source) == (HOME + "new", HOME + "old", HOME)


@pytest.mark.parametrize("href", ["new", "old"])
@pytest.mark.parametrize("responses", ["pages", "all"])
def test_data_is_not_lost_to_a_link_that_was_fetched_first(href, responses, tmp_path):
    site = Site({"/": "<a href=old>x</a>", "/old": moved("/new"), "/new": "new"})
    got = []
    with site.crawl(follow=True, responses=responses, out=tmp_path) as pages:
        for page in pages:
            if page.url == HOME + "new":
                got.append(page.data)
                page.follow(href, data="late")
    assert got == [None, "late"]
    assert site.log == ["GET /", "GET /old", "GET /new"]
    assert (pages.statistics().pages, pages.statistics().repeats) == (2, 0)


def test_the_first_data_wins_and_a_recrawl_brings_new_data(tmp_path):
    site = Site({"/": "home", "/a": "a"})
    for price in (1, 2):
        with site.crawl(out=tmp_path, recrawl=True) as pages:
            got = []
            for page in pages:
                got.append(page.data)
                if page.url == HOME:
                    page.follow("/a", data=price)
                    page.follow("/a", data=0)
        assert got[-1] == price
        assert 0 not in got


@pytest.mark.parametrize("batch", [1, 3])
def test_the_crawl_waits_for_a_program_that_holds_a_page(batch):
    def api(request):
        cursor = json.loads(request.content)["cursor"]
        return httpx.Response(200, json={"next": cursor + 1 if cursor < 3 else None})

    site = Site({"/api": api})

    async def main():
        async with site.crawl(swarm.Request(HOME + "api", json={"cursor": 0})) as pages:
            async for (page,) in pages.batches(batch):
                await trio.sleep(5)
                assert pages.statistics().ended is None
                if cursor := page.json()["next"]:
                    page.follow("", json={"cursor": cursor})
        assert pages.statistics().ended == "complete"

    trio.run(main, clock=trio.testing.MockClock(rate=50))
    assert [json.loads(each.content)["cursor"] for each in site.requests] == [0, 1, 2, 3]
    assert {each.headers["content-type"] for each in site.requests} == {"application/json"}


def test_a_page_that_was_left_in_hand_comes_again_with_its_data_and_has_followed_nothing(tmp_path):
    site = Site({"/": "home", "/a": "a", "/b": "b"})
    with site.crawl(out=tmp_path) as pages:
        next(pages).follow("a", data=1)
        page = next(pages)
        page.follow("b")
    with pytest.raises(swarm.UsageError, match="closed"):
        page.follow("b")
    with site.crawl(out=tmp_path) as pages:
        (page,) = pages
        assert page.data == 1
        with pytest.raises(swarm.UsageError, match="loop is at"):
            page.follow("b")
    assert site.log == ["GET /", "GET /a"]


def test_a_page_that_comes_after_the_end_can_still_be_followed(tmp_path):
    site = Site({"/": "home", "/a": "a"})
    with site.crawl(out=tmp_path) as pages:
        next(pages)
    assert run_json("crawl", "--out", tmp_path)["ended"] == "complete"
    with site.crawl(out=tmp_path) as pages:
        next(pages).follow("a")
        assert [page.url for page in pages] == [HOME + "a"]


def test_links_false_follows_nothing_but_a_redirect_and_a_real_link_lifts_that():
    site = Site({"/": "home", "/old": moved("/a"), "/a": "<a href=b>b</a><img src=i>", "/b": "b"})
    with site.crawl(follow=True, requisites=True) as pages:
        next(pages).follow("old", links=False)
        page = next(pages)
        assert [link.url for link in page.links] == [HOME + "b", HOME + "i"]
        assert list(pages) == []
        assert site.log == ["GET /", "GET /old", "GET /a"]
        pages.add(HOME + "a")
        assert [page.url for page in pages] == [HOME + "b"]


def test_a_login_is_archived_as_sent_less_its_secrets(tmp_path):
    def login(request):
        assert dict(parse_qsl(request.content.decode())) == {"user": "kim", "j7": "hunter2"}
        return httpx.Response(303, headers={"location": "/", "set-cookie": "s=sesame"})

    def home(request):
        return "welcome" if "cookie" in request.headers else "<input type=Password name=j7>"

    site = Site({"/": home, "/login": login, "/api": moved("http://b.test/x"), "/x": "x"})
    with site.crawl(out=tmp_path) as pages:
        next(pages).follow("login", form={"user": "kim", "j7": "hunter2"})
        page = next(pages)
        assert page.text == "welcome"
        page.follow("api", headers={"Authorization": "Bearer t0ken", "Accept": "text/csv"})
        page.follow("x", json={"q": "tea", "user": {"password": "swordfish"}})
        assert len(list(pages)) == 2
    sent = {str(each.url): each.headers for each in site.requests}
    assert sent[HOME + "api"]["authorization"] == "Bearer t0ken"
    assert sent["http://b.test/x"]["accept"] == "text/csv"
    assert "authorization" not in sent["http://b.test/x"]
    archived = archive_bytes(tmp_path)
    for secret in (b"hunter2", b"sesame", b"t0ken", b"swordfish"):
        assert secret not in archived
    for text in (b"POST /login ", b"Content-Length: 26\r\n", b"user=kim&j7=%5Bredacted%5D", b"tea"):
        assert text in archived
    assert stat.S_IMODE(next(tmp_path.glob("*/state")).stat().st_mode) == 0o700


@pytest.mark.parametrize(
    ("status", "target", "field", "onward"),
    [
        (302, "/to", "q", ["GET /to"]),
        (307, "/to", "password", ["POST /to"]),
        (308, "http://b.test/to", "q", ["POST http://b.test/to"]),
        (307, "http://b.test/to", "password", []),
    ],
)
def test_a_post_is_redirected_as_by_a_browser(status, target, field, onward):
    site = Site({"/": moved(target, status), "/to": "done"})
    with site.crawl(swarm.Request(HOME, form={field: "x"}, data=5)) as pages:
        assert [page.data for page in pages] == [5] * len(onward)
    assert site.log == ["POST /", *onward]
    assert len(pages.failures()) == 1 - len(onward)


def test_add_counts_what_is_new_before_and_after_the_end():
    site = Site({"/": "home"})
    post = swarm.Request(HOME, form={"n": [1, 2]}, data=b"\x00")
    query = swarm.Request(HOME, form={"q": "a b"}, method="get")
    with site.crawl() as pages:
        next(pages)
        assert pages.add([HOME, query, query]) == 1
        assert [page.url for page in pages] == [HOME + "?q=a+b"]
        assert [pages.add(each) for each in (post, post, HOME)] == [1, 0, 0]
        assert [page.data for page in pages] == [b"\x00"]
    assert site.requests[-1].content == b"n=1&n=2"


def test_accept_tries_again_and_then_gives_up(monkeypatch, tmp_path):
    monkeypatch.setattr(acceptance, "FIRST_REST_SECONDS", 0.001)
    answers = iter(["captcha", "captcha", "real"])
    site = Site({"/": lambda request: next(answers), "/a": "captcha <a href=b>b</a>"})
    seeds = [HOME, HOME + "a"]
    keywords = {"follow": True, "accept": lambda page: "captcha" not in page.text}
    with site.crawl(seeds, out=tmp_path, **keywords) as pages:
        assert [page.text for page in pages] == ["real"]
    assert [(each.url, each.reason) for each in pages.failures()] == [(HOME + "a", "not accepted")]
    assert sorted(site.log) == ["GET /"] * 3 + ["GET /a"] * 4
    assert b"captcha" not in archive_bytes(tmp_path)


def as_jar(cookies):
    jar = CookieJar()
    for name, value in cookies.items():
        httpx.Cookies(jar).set(name, value, domain="a.test")
    return jar


@pytest.mark.parametrize("kind", [dict, as_jar, lambda each: httpx.Cookies(as_jar(each))])
def test_cookies_reach_their_host_alone_and_no_file(kind, tmp_path):
    site = Site({"/": "home"})
    with site.crawl(out=tmp_path, cookies=kind({"s": "sesame"})) as pages:
        next(pages).follow("http://b.test/")
        list(pages)
    assert [each.headers.get("cookie") for each in site.requests] == ["s=sesame", None]
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"sesame" in each for each in [archive_bytes(tmp_path), *files])


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"data": {1, 2}}, "data= takes None"),
        ({"data": {"a": (1, 2)}}, "tuple"),
        ({"data": 2**64}, "data= takes None"),
        ({"data": "\ud800"}, "data= takes None"),
        ({"data": b"x" * MAX_DATA_BYTES}, "data= takes up to 64 KiB"),
        ({"json": "x" * MAX_REQUEST_BYTES}, "up to 256 KiB"),
        ({"json": {"a": b"x"}}, "json= takes"),
        ({"json": 1, "form": {}}, "not both"),
        ({"form": "a=1"}, "form= takes a mapping"),
        ({"form": {"token": None}}, "for 'token', not NoneType"),
        ({"method": "GET /x"}, "method= takes"),
        ({"headers": {"X": "a\r\nB: c"}}, "one line of text for X"),
        ({"headers": {"Host": "b.test"}}, "cannot set Host"),
    ],
)
def test_a_bad_request_is_refused_at_the_call(keywords, words):
    with pytest.raises(swarm.UsageError, match=words):
        swarm.Request(HOME, **keywords)


def test_a_link_that_is_no_web_url_is_passed_over_and_none_is_a_mistake(caplog):
    with Site({"/": "home"}).crawl() as pages:
        page = next(pages)
        page.follow("mailto:kim@a.test")
        page.follow("http://[")
        with pytest.raises(swarm.UsageError, match="find nothing"):
            page.follow(page.css("a::attr(href)").get())
        assert list(pages) == []
    assert caplog.text.count("no web URL") == 2


def test_a_selector_that_is_no_single_link_is_told_why():
    with Site({"/": "<p><a href=/a>a</a></p>"}).crawl() as pages:
        page = next(pages)
        with pytest.raises(swarm.UsageError, match="element with no href: '<p>"):
            page.follow(page.css("p")[0])
        with pytest.raises(swarm.UsageError, match="call it for each"):
            page.follow(page.css("a"))


def test_the_log_has_the_start_each_request_and_the_end(caplog):
    caplog.set_level(logging.DEBUG, "swarm")
    with Site({}).crawl() as pages:
        assert list(pages) == []
    lines = [f"{each.levelname} {each.getMessage()}" for each in caplog.records]
    assert f"INFO Crawling from {HOME} into a temporary folder." in lines
    assert f"DEBUG GET {HOME}: 404" in lines
    assert lines[-2].startswith("INFO The crawl has ended (complete): 0 pages, 1 failed")
    assert lines[-1] == "WARNING No seed could be fetched: HTTP 404 (1)."
