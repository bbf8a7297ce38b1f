"""Logging in by a form, and what becomes of a crawl whose session lapses."""

import gzip
from contextlib import suppress
from urllib.parse import parse_qsl

import httpx
import pytest

from swarm.errors import UsageError
from tests.support.crawling import MadeUpWeb, answer, links

SEED = "https://a.test/"
PAGES = [f"{SEED}p{n}" for n in range(6)]
PASSWORD = "s3cret&é"
FORM = """<form action=/search><input name=q></form>
<form method=post action="{action}"><input type=hidden name=token value=t{token}>
<input name=who><input type=password name=word><input type=checkbox name=stay>
<button name=go value=1>In</button><button name=cancel>No</button></form>"""


class Site(MadeUpWeb):
    """A site whose sessions last for `lasts` pages, after which it gives `refusal`."""

    def __init__(self, refusal="redirect", lasts=99, login=SEED + "enter", action=""):
        super().__init__({"*": self._answer})
        self.refusal, self.lasts, self.login, self.action = refusal, lasts, login, action
        self.left = {"s3cret0": lasts}
        self.posts = []

    def _answer(self, url):
        assert "authorization" not in self.request.headers
        form = FORM.format(action=self.action, token=len(self.posts))
        if self.request.method == "POST":
            fields = dict(parse_qsl(self.request.content.decode()))
            self.posts.append(fields)
            if fields != {
                "token": f"t{len(self.posts) - 1}",
                "who": "ann",
                "word": PASSWORD,
                "go": "1",
            }:
                return form
            self.left[session := f"s3cret{len(self.posts)}"] = self.lasts
            return answer(303, location="/hello", set_cookie=f"id={session}; Domain=a.test; Path=/")
        if url == self.login or "/login" in url:
            return form
        if url.endswith("/hello"):
            return "Hello"
        if url.endswith("/admin"):
            return 403
        session = self.request.headers.get("cookie", "").removeprefix("id=")
        if self.left.get(session):
            self.left[session] -= 1
            html = "private" + links(*PAGES, "/logout")
            return httpx.Response(
                200, html=html, headers={"set-cookie": f"id={session}; Domain=a.test; Path=/"}
            )
        return {
            "redirect": answer(302, location="/login?next=x"),
            "form": form,
            "headed form": "<h1>Log in</h1>" + form + "The small print. " * 99,
            "framed form": "<meta name=robots content=noindex>" + links("/") * 200 + form,
            "403 form": httpx.Response(403, html=form),
            "403": 403,
            "public view": links("/login"),
        }[self.refusal]

    def log_in(self, folder, *seeds, password=PASSWORD, **options):
        return self.crawl(
            folder, SEED, *seeds, login=self.login, auth=(f"ann:{password}",), **options
        )


def private_pages(crawl):
    return [
        url for url in PAGES for each in crawl.records(url) if b"private" in b"".join(each.block())
    ]


@pytest.mark.parametrize("refusal", ["redirect", "form", "403 form", "403", "public view"])
def test_it_logs_in_again_whenever_the_session_lapses(tmp_path, refusal):
    site = Site(refusal, lasts=3)
    crawl = site.log_in(tmp_path)
    assert private_pages(crawl) == PAGES
    assert (len(site.posts), sum(len(crawl.records(url)) for url in PAGES)) == (3, len(PAGES))
    assert min(site.gaps()) >= 1
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        data = path.read_bytes()
        with suppress(gzip.BadGzipFile):
            data = gzip.decompress(data)
        assert b"s3cret" not in data, path


def test_a_login_at_another_host_of_the_site(tmp_path):
    site = Site(login="https://id.a.test/enter", lasts=4)
    assert private_pages(site.log_in(tmp_path)) == PAGES
    assert min(site.gaps("//id.a.test")) >= 1


def test_a_page_that_is_forbidden_to_the_user_is_an_ordinary_error(tmp_path):
    site = Site()
    assert site.log_in(tmp_path, SEED + "admin").problems[SEED + "admin"] == "HTTP 403"
    assert len(site.posts) == 2


def test_a_wrong_password_is_sent_once_and_nothing_is_archived(tmp_path):
    site = Site()
    crawl = site.log_in(tmp_path, *PAGES, password="wrong")
    assert (len(site.posts), crawl.statistics.pages) == (1, 0)
    assert set(crawl.problems.values()) == {"login failed"}
    assert private_pages(site.log_in(tmp_path, retry_failed=True)) == PAGES


@pytest.mark.parametrize(
    ("action", "options"),
    [
        ("https://b.test/", {}),
        ("http://a.test/enter", {}),
        ("/post", {"exclude": ("/post",)}),
    ],
)
def test_the_password_goes_only_to_its_origin_and_through_the_gate(tmp_path, action, options):
    site = Site(action=action)
    assert site.log_in(tmp_path, **options).problems == {SEED: "login failed"}
    assert site.posts == []


@pytest.mark.parametrize("refusal", ["redirect", "form", "headed form", "framed form", "403 form"])
def test_with_a_cookie_file_refusals_are_not_archived(tmp_path, refusal):
    cookies = tmp_path / "c.txt"
    cookies.write_text(".a.test\tTRUE\t/\tTRUE\t0\tid\ts3cret0\n")
    site = Site(refusal, lasts=3)
    crawl = site.crawl(tmp_path / "out", SEED, cookies=str(cookies))
    assert crawl.statistics.failures["logged out"] == 4
    assert sum(len(crawl.records(url)) for url in PAGES) == 2
    [left] = crawl.statistics.unfinished
    assert (crawl.statistics.ended, left.cause) == ("incomplete", "logged out")
    assert site.crawl(tmp_path / "out", cookies=str(cookies)).statistics.unfinished == (left,)
    site.left["s3cret0"] = 99
    crawl = site.crawl(tmp_path / "out", cookies=str(cookies))
    assert (private_pages(crawl), crawl.statistics.ended) == (PAGES, "complete")


@pytest.mark.parametrize("menu", ["", links("/logout")])
def test_one_page_that_asks_for_a_login_is_no_lapsed_session(tmp_path, menu):
    cookies = tmp_path / "c.txt"
    cookies.write_text("a.test\tFALSE\t/\tTRUE\t0\tid\t1\n")
    routes = {"/": menu + links("/staff", "/a"), "/a": links("/b"), "/b": menu}
    web = MadeUpWeb(routes | {"/staff": answer(302, location="/login")})
    status = web.crawl(tmp_path / "out", SEED, cookies=str(cookies), order="breadth").statistics
    assert web.urls[-1] == SEED + "b"
    assert (status.ended, status.failures) == ("complete", {"logged out": 1})


def test_a_form_beside_a_public_page_is_no_refusal(tmp_path):
    cookies = tmp_path / "c.txt"
    cookies.write_text("a.test\tFALSE\t/\tTRUE\t0\tconsent\t1\n")
    web = MadeUpWeb({"*": "An article. " * 99 + FORM})
    assert web.crawl(tmp_path / "out", SEED, cookies=str(cookies)).statistics.pages == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"login": SEED}, "needs --auth"),
        ({"login": "https://ann:s3cret@a.test/"}, "with no password"),
        ({"login": "/enter"}, "whole URL"),
    ],
)
def test_mistakes(tmp_path, options, words):
    with pytest.raises(UsageError, match=words) as caught:
        Site().crawl(tmp_path, SEED, **options)
    assert "s3cret" not in str(caught.value)
