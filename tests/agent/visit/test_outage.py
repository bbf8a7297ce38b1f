"""Whose fault is it: a server that restarts or dies, a broken domain, or our own network."""

import errno

import httpx
import pytest
import trio

from swarm.agent.frontier.health import DOUBT_SECONDS
from tests.support.crawling import MadeUpWeb, crawl_sockets, links, moved, no_resolver, no_such_name
from tests.support.rawserver import RESET, RawServer, page

SEED = "http://a.test/"
SEEDS = [f"http://{name}.test/" for name in "abc"]
PAGES = [f"/{n}" for n in range(30)]
REFUSED = ConnectionRefusedError(errno.ECONNREFUSED, "refused")


def during(start, end, trouble, otherwise):
    return lambda url: trouble if start <= trio.current_time() < end else otherwise(url)


def chain(url):
    number = int(url.rpartition("/")[2] or 0)
    return links(number + 1) if number < 9 else ""


def test_a_server_that_restarts_loses_not_even_the_one_url_that_is_queued(tmp_path):
    crawl = MadeUpWeb({"*": during(4, 100, REFUSED, chain)}).crawl(tmp_path, SEED)
    assert (crawl.statistics.pages, crawl.problems) == (10, {})


def test_a_server_that_drops_its_real_connections_for_a_while_loses_nothing(tmp_path):
    with RawServer({"/": page(links(*PAGES))}) as server:
        server.routes["*"] = lambda request: RESET if 10 <= len(server.log) < 14 else page("")
        crawl = crawl_sockets(tmp_path, server.url())
    assert (crawl.statistics.pages, crawl.problems) == (31, {})


def test_dead_ports_do_not_close_their_host(tmp_path):
    dead = [f"http://a.test:{port}/" for port in range(81, 86)]
    routes = {url + "robots.txt": REFUSED for url in dead}
    crawl = MadeUpWeb(routes | {"/": links(*dead, "/a"), "/a": links("/b"), "*": ""}).crawl(
        tmp_path, SEED
    )
    assert (crawl.statistics.pages, crawl.problems) == (3, dict.fromkeys(dead, "connect"))


def test_a_bare_seed_whose_http_leads_back_to_a_dead_https_is_reported(tmp_path):
    web = MadeUpWeb({"https://a.test/robots.txt": REFUSED, SEED: moved("https://a.test/")})
    crawl = web.crawl(tmp_path, "a.test")
    assert (crawl.problems, crawl.statistics.seeds_failed) == ({"https://a.test/": "connect"}, 1)


def flaky_dns(start, end, error, hosts=""):
    def addresses(host):
        if start <= trio.current_time() < end and host.endswith(hosts):
            raise error()
        return f"11.0.0.{ord(host[0])}"

    return addresses


@pytest.mark.parametrize("error", [no_resolver, no_such_name])
@pytest.mark.parametrize("key", ["domain", "ip"])
def test_while_dns_is_down_the_crawl_waits(tmp_path, error, key):
    site = {"/": links(*PAGES), "/29": links("//new.test/x", "//newer.test/x"), "*": ""}
    web = MadeUpWeb(site, flaky_dns(1.5, 100, error))
    crawl = web.crawl(tmp_path, *SEEDS, scope="all", key=key)
    assert (crawl.statistics.pages, crawl.problems) == (95, {})


@pytest.mark.parametrize("error", [no_resolver, no_such_name])
def test_a_resume_with_no_network_burns_nothing(tmp_path, error):
    routes = {"/": links(*PAGES), "*": ""}
    MadeUpWeb(routes).crawl(tmp_path, SEED, stop_after=5)
    web = MadeUpWeb(routes, flaky_dns(0, 300, error))
    assert web.crawl(tmp_path, stop_after=20).statistics.failed == 0
    crawl = web.crawl(tmp_path)
    assert (crawl.statistics.pages, crawl.problems) == (31, {})


def test_a_long_list_that_starts_with_no_network_waits(tmp_path):
    web = MadeUpWeb({"*": ""}, flaky_dns(0, 60, no_resolver))
    crawl = web.crawl(tmp_path, *(f"http://h{n}.test/" for n in range(30)))
    assert (crawl.statistics.pages, crawl.problems) == (30, {})


@pytest.mark.parametrize("good", [[], [SEED]])
@pytest.mark.parametrize("error", [no_resolver, no_such_name])
def test_one_broken_domain_holds_nothing_up(tmp_path, good, error):
    broken = [f"http://{name}.broken.test/" for name in "uvwxyz"]
    web = MadeUpWeb({"*": ""}, flaky_dns(0, 10**6, error, "broken.test"))
    crawl = web.crawl(tmp_path, *good, *broken)
    assert crawl.problems == dict.fromkeys(broken, "dns")
    assert crawl.seconds < 10


def test_a_doubt_holds_the_crawl_only_for_a_while(tmp_path):
    crawl = MadeUpWeb({}, flaky_dns(0, 10**6, no_resolver)).crawl(tmp_path, *SEEDS)
    assert crawl.problems == dict.fromkeys(SEEDS, "dns")
    assert DOUBT_SECONDS < crawl.seconds < 2 * DOUBT_SECONDS


def test_with_no_route_the_crawl_waits(tmp_path):
    no_route = httpx.ConnectError("no route")
    no_route.__cause__ = OSError(errno.ENETUNREACH, "no route")
    routes = {"/": links(*PAGES), "*": during(5, 400, no_route, lambda url: "")}
    crawl = MadeUpWeb(routes, flaky_dns(5, 400, no_resolver)).crawl(tmp_path, *SEEDS)
    assert (crawl.statistics.pages, crawl.problems) == (93, {})
