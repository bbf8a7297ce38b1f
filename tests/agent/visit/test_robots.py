import httpx
import pytest

from swarm.agent.visit import robots_cache
from swarm.errors import UsageError
from tests.support.crawling import MadeUpWeb, answer, links, moved

SEED = "http://a.test/"
TROUBLES = [500, 501, 503, 429, httpx.ReadTimeout("slow")]


def rules(*lines):
    return answer(200, "\n".join(["User-agent: *", *lines]).encode())


@pytest.mark.parametrize(
    ("lines", "allowed", "barred"),
    [
        (["Disallow: /", "Allow: /*/list/p=*/$"], ["en/list/p=2/"], ["en/list/p=2/?x"]),
        (
            ["Disallow: /*%2F", "Disallow: /é", "Disallow: /~u"],
            ["a/b"],
            ["a%2fb", "%C3%A9", "%7Eu"],
        ),
    ],
)
def test_patterns(tmp_path, lines, allowed, barred):
    web = MadeUpWeb({"/robots.txt": rules(*lines), "*": ""})
    crawl = web.crawl(tmp_path, *(SEED + path for path in allowed + barred))
    assert web.urls == [SEED + path for path in allowed]
    assert crawl.statistics.skipped == {"robots.txt": len(barred)}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_urls_wait_until_robots_txt_comes(tmp_path, trouble):
    web = MadeUpWeb({"/robots.txt": [trouble, trouble, rules("Disallow: /no")], "*": ""})
    crawl = web.crawl(tmp_path, SEED, SEED + "no", delay=0)
    assert [hit.url for hit in web.hits[:4]] == [SEED + "robots.txt"] * 3 + [SEED]
    assert (web.gaps()[:2], crawl.problems) == ([1, 2], {SEED + "no": "robots.txt"})


@pytest.mark.parametrize(
    ("trouble", "reason"), [(500, "robots.txt unavailable"), (TROUBLES[-1], "timeout")]
)
def test_a_host_that_never_answers_fails_and_can_be_retried(tmp_path, trouble, reason):
    web = MadeUpWeb({"/robots.txt": trouble, "*": ""})
    crawl = web.crawl(tmp_path, SEED, SEED + "b")
    assert (web.urls, crawl.statistics.failures) == ([], {reason: 2})
    web.routes["/robots.txt"] = 404
    assert web.crawl(tmp_path, retry_failed=True, since=40).statistics.pages == 2


def test_five_redirects_across_hosts_apply_to_the_first_origin(tmp_path):
    hops = [SEED + "robots.txt"] + [f"http://h{n}.test/r" for n in range(5)]
    routes = {hop: moved(hops[index + 1]) for index, hop in enumerate(hops[:-1])}
    web = MadeUpWeb(routes | {hops[-1]: rules("Disallow: /no"), "*": ""})
    crawl = web.crawl(tmp_path, SEED + "no", "http://h4.test/no")
    assert (crawl.problems, crawl.statistics.pages) == ({SEED + "no": "robots.txt"}, 1)


def test_a_robots_txt_that_redirects_for_ever_allows_all(tmp_path):
    web = MadeUpWeb({"/robots.txt": moved("/robots.txt"), "*": ""})
    assert web.crawl(tmp_path, SEED).statistics.pages == 1
    assert len(web.times("robots")) == 1 + robots_cache.MAX_REDIRECTS


@pytest.mark.parametrize(("value", "gap"), [("0.01", 1), ("-1", 1), ("soon", 1), ("7.5", 7.5)])
def test_crawl_delay(tmp_path, value, gap):
    web = MadeUpWeb({"/robots.txt": rules(f"Crawl-delay: {value}"), "/": links("a"), "*": ""})
    web.crawl(tmp_path, SEED)
    assert web.gaps() == [gap] * 3


def test_a_long_crawl_delay_sets_the_host_aside_unless_the_delay_is_as_long(tmp_path):
    web = MadeUpWeb({"/robots.txt": rules("Crawl-delay: 601"), "*": ""})
    assert web.crawl(tmp_path, SEED, sitemaps=False).statistics.skipped == {"long Crawl-delay": 1}
    assert web.crawl(tmp_path, delay=601).statistics.pages == 1


@pytest.mark.parametrize(("later", "expected"), [(rules("Disallow: /a"), "b"), (503, "a")])
def test_rules_are_read_again_after_a_day_and_outlast_an_error(tmp_path, later, expected):
    web = MadeUpWeb({"/robots.txt": [rules("Disallow: /b"), later], "/": links("a", "b"), "*": ""})
    web.crawl(tmp_path, SEED, sitemaps=False, stop_after=1.5)
    web.crawl(tmp_path, since=90_000)
    assert web.urls == [SEED + expected]


def test_pages_exempts_requisites_and_ignore_exempts_all(tmp_path):
    web = MadeUpWeb(
        {"/robots.txt": rules("Disallow: /x"), "/": "<img src=xi>" + links("xp"), "*": ""}
    )
    assert web.crawl(tmp_path, SEED).statistics.skipped == {"robots.txt": 2}
    with pytest.raises(UsageError, match="--contact"):
        web.crawl(tmp_path, robots="pages")
    web.crawl(tmp_path, robots="pages", contact="https://me.test/")
    assert web.urls == [SEED + "xi"]
    web.crawl(tmp_path, robots="ignore")
    assert web.urls == [SEED + "xp"]
