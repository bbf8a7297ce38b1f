from itertools import pairwise

import httpx
import pytest
import trio

from tests.support.crawling import MadeUpWeb, answer, links, moved

SEED = "http://a.test/"
PAGES = [f"/{n}" for n in range(12)]


def after(seconds, then=""):
    async def route(url):
        await trio.sleep(seconds)
        return then

    return route


def test_the_gap_covers_every_request_to_a_host(tmp_path):
    routes = {"/": links("/r", "/e", "https://a.test/s", "//a.test:81/p") + "<img src=i>"}
    web = MadeUpWeb(routes | {"/r": moved("/t"), "/e": [500, ""], "*": after(0.5)})
    web.crawl(tmp_path, SEED, delay=2)
    assert (len(web.hits), set(web.gaps())) == (12, {2})


def test_the_gap_outlasts_a_restart(tmp_path):
    web = MadeUpWeb({"/": links(*PAGES), "/robots.txt": "User-agent: *\nCrawl-delay: 30", "*": ""})
    web.crawl(tmp_path, SEED, stop_after=61)
    web.crawl(tmp_path, since=61, stop_after=70)
    assert web.times()[0] >= 29
    assert web.gaps() == [30]


def test_a_back_off_does_not_keep_an_old_delay_alive(tmp_path):
    web = MadeUpWeb({"/": [answer(429, retry_after="9"), links(*PAGES)], "*": ""})
    web.crawl(tmp_path, SEED, delay=5, stop_after=25)
    web.crawl(tmp_path, delay=1, since=100)
    assert set(web.gaps()) == {1}


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry_after": "120"}, 120),
        (
            {
                "retry_after": "Mon, 01 Jan 2001 00:01:30 GMT",
                "date": "Mon, 01 Jan 2001 00:00:00 GMT",
            },
            90,
        ),
        ({"retry_after": "Mon, 01 Jan 2001 00:01:30 GMT"}, 1),
        ({"retry_after": "soon"}, 1),
    ],
)
def test_retry_after_holds_the_whole_host(tmp_path, headers, wait):
    web = MadeUpWeb({"/": links("a", "b"), "*": [answer(429, **headers), ""]})
    crawl = web.crawl(tmp_path, SEED, delay=0.5, sitemaps=False)
    assert (web.gaps(), crawl.statistics.pages) == ([0.5, 0.5, wait, 0.5], 3)


@pytest.mark.parametrize("trouble", [429, 502, 503, 504, httpx.ReadTimeout("slow")])
def test_back_off_doubles_and_then_lifts(tmp_path, trouble):
    web = MadeUpWeb({"/": links(*PAGES), "*": [*[trouble] * 5, ""]})
    crawl = web.crawl(tmp_path, SEED, delay=0.5, sitemaps=False)
    assert web.gaps()[2:9] == [1, 2, 4, 8, 16, 0.5, 0.5]
    assert (crawl.statistics.pages, crawl.problems) == (13, {})


def test_broken_pages_are_retried_last_and_close_no_host(tmp_path):
    web = MadeUpWeb({"/": links(*PAGES, "/ok"), "/ok": links("/ok2"), "/ok2": "", "*": 500})
    crawl = web.crawl(tmp_path, SEED, delay=0)
    assert crawl.statistics.failures == {"HTTP 500": 12}
    assert min(map(web.urls.count, (SEED + page[1:] for page in PAGES))) == 4
    assert len(web.urls) < 3 + 5 * 12
    assert web.urls.index(SEED + "ok2") < 16
    assert len(crawl.records(SEED + "0")) == 1


def test_a_slow_server_rests_as_long_as_it_took(tmp_path):
    web = MadeUpWeb({"/": after(7, links("a")), "*": ""})
    web.crawl(tmp_path, SEED, sitemaps=False)
    assert web.gaps() == [1, 7]


@pytest.mark.parametrize(("ip_delay", "gap"), [(None, 0.1), (0.7, 0.7)])
def test_hosts_at_one_address_share_its_gap(tmp_path, ip_delay, gap):
    web = MadeUpWeb({"*": ""}, addresses=lambda host: "11.0.0.1")
    web.crawl(tmp_path, *(f"http://h{n}.test/" for n in range(20)), ip_delay=ip_delay)
    gaps = [round(b - a, 6) for a, b in pairwise(sorted(web.times()))]
    assert (len(gaps), set(gaps)) == (59, {gap})


@pytest.mark.parametrize("connections", [1, 3])
def test_connections_to_a_host(tmp_path, connections):
    web = MadeUpWeb({"/": links(*PAGES), "/robots.txt": after(1, 404), "*": after(1)})
    web.crawl(tmp_path, SEED, SEED + "b", connections=connections, delay=0.1)
    at_once = [sum(h.start <= at < h.end for h in web.hits) for at in web.times()]
    assert (max(at_once), len(web.times("robots"))) == (connections, 1)
    assert min(b - a for a, b in pairwise(sorted(web.times()))) > 0.0999


def test_a_long_download_leaves_the_other_connections_at_work(tmp_path):
    chain = {f"/{n}": links(f"/{n + 1}") for n in range(5)}
    web = MadeUpWeb({"/": links("/big", "/0"), "/big": after(20), **chain, "*": ""})
    web.crawl(tmp_path, SEED, connections=2, delay=0)
    assert web.urls[-1] == SEED + "big"


def test_bad_hosts_do_not_slow_a_good_one(tmp_path):
    def route(url):
        if "//a.test" in url:
            return ""
        return after(1000) if "hangs" in url else answer(503, retry_after="300")

    web = MadeUpWeb({"/": links(*PAGES), "*": route})
    seeds = SEED, "http://hangs.test/", "http://busy.test/"
    web.crawl(tmp_path, *seeds, concurrency=2, stop_after=20)
    assert web.gaps("//a.test") == [1] * 14
