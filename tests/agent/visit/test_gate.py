"""Every connection passes the same gate, and nothing private leaves by it."""

import gzip
import ssl

import httpx
import pytest
import trio

import swarm
from swarm.web.transport import Transport
from tests.support.certificates import Chain
from tests.support.crawling import MadeUpWeb, answer, crawl_sockets, links, moved
from tests.support.fetching import authority, no_proxy_variables, serve
from tests.support.rawserver import page, redirect, reply

__all__ = ["authority", "no_proxy_variables", "serve"]

HUB = "http://hub.test/"
RULES = answer(200, b"User-agent: *\nCrawl-delay: 5\nDisallow: /no")
SITES = [f"http://site{n}.test/" for n in range(200)]


def hub_web(sites, target):
    routes = {site + "robots.txt": moved(target(n)) for n, site in enumerate(sites)}
    return MadeUpWeb(routes | {HUB + "robots.txt": RULES, "*": lambda url: RULES})


@pytest.mark.parametrize("hub_is_seed", [[], [HUB, HUB + "a"]])
def test_a_robots_txt_that_200_sites_redirect_to_is_fetched_once(tmp_path, hub_is_seed):
    web = hub_web(SITES, lambda n: HUB + "robots.txt")
    seeds = [*SITES, SITES[0] + "no", *hub_is_seed]
    crawl = web.crawl(tmp_path, listed=seeds, sitemaps=False)
    assert (len(web.times(HUB + "robots")), crawl.statistics.pages) == (1, len(seeds) - 1)
    assert crawl.problems == {SITES[0] + "no": "robots.txt"}
    assert web.gaps(HUB) == [5] * len(hub_is_seed)


def test_a_host_that_keeps_other_sites_rules_has_its_own_delay(tmp_path):
    web = hub_web(SITES[:20], lambda n: f"{HUB}rules/{n}")
    assert web.crawl(tmp_path, listed=SITES[:20], sitemaps=False).statistics.pages == 20
    assert web.gaps(HUB) == [5] * 20


def test_an_excluded_host_is_not_asked_for_rules(tmp_path):
    web = hub_web(SITES[:1], lambda n: HUB + "robots.txt")
    crawl = web.crawl(tmp_path, SITES[0], exclude=("hub",))
    assert (web.times(HUB), crawl.statistics.pages) == ([], 0)
    assert "--exclude" in crawl.outcomes[SITES[0]].detail


def test_excluding_text_files_does_not_bar_a_sites_own_rules(tmp_path):
    www = "http://www.a.test/robots.txt"
    web = MadeUpWeb({"http://a.test/robots.txt": moved(www), www: RULES, "*": ""})
    crawl = web.crawl(tmp_path, "http://a.test/", "http://a.test/no", exclude=(r"\.txt$",))
    assert crawl.problems == {"http://a.test/no": "robots.txt"}


def test_sites_whose_rules_redirect_to_each_other(tmp_path):
    a, b = (site + "robots.txt" for site in SITES[:2])
    web = MadeUpWeb({a: moved(b), b: moved(a), "*": ""})
    assert web.crawl(tmp_path, *SITES[:2]).statistics.pages == 2


def test_no_page_is_lost_while_the_host_with_the_rules_is_away(tmp_path):
    web = hub_web(SITES[:2], lambda n: HUB + "robots.txt")
    web.routes[HUB + "robots.txt"] = lambda url: 503 if trio.current_time() < 200 else RULES
    assert web.crawl(tmp_path, *SITES[:2]).statistics.pages == 2


@pytest.mark.parametrize(("exclude", "pages"), [((), 1), (("b.test",), 0)])
def test_a_missing_intermediate_comes_through_the_gate(tmp_path, serve, authority, exclude, pages):
    issuer = serve()
    chain = Chain(authority.file, "a.test", issuer_url=issuer.url("/old", "b.test"))
    issuer.routes |= {"/old": redirect("/ca.der"), "/ca.der": reply(chain.middle)}
    seed = serve({"/": page("")}, tls=chain.server()).url(host="a.test")
    crawl = crawl_sockets(tmp_path / "out", seed, ca_file=str(authority.file), exclude=exclude)
    assert (crawl.statistics.pages, issuer.paths.count("/ca.der")) == (pages, pages)


def test_the_records_of_an_insecure_host_say_so(tmp_path, serve, authority):
    seed = serve({"/": page("")}, tls=authority.server("b.test")).url(host="a.test")
    assert crawl_sockets(tmp_path / "out", seed).problems == {seed: "tls"}
    crawl_sockets(tmp_path / "out", insecure=("A.test",), retry_failed=True)
    (path,) = (tmp_path / "out").glob("*.warc.gz")
    assert b"\r\nSwarm-TLS: unverified\r\n" in gzip.decompress(path.read_bytes())


def test_the_guard_holds_for_our_transport_in_a_wrapper(serve):
    class Wrapper(httpx.AsyncBaseTransport):
        async def handle_async_request(self, request):
            return await inner.handle_async_request(httpx.Request("GET", request.url))

        async def aclose(self):
            await inner.aclose()

    async def resolver(host):
        return ["127.0.0.1"]

    inner = Transport(resolver=resolver)
    server = serve()
    server.routes["/"] = page(f"<img src={server.url('/secret', 'intranet.test')}>")
    with swarm.crawl(server.url(), transport=Wrapper(), delay=0, requisites=True) as pages:
        assert len(list(pages)) == 1
    assert {request.host for request in server.log} == {"127.0.0.1"}


def test_the_guard_holds_for_httpxs_own_transport(serve):
    server, private = serve(), serve()
    images = [private.url("/by-address"), private.url("/by-name", "localhost")]
    server.routes["/"] = page("".join(f"<img src={url}>" for url in images))
    transport = httpx.AsyncHTTPTransport()
    with swarm.crawl(server.url(), transport=transport, delay=0, requisites=True) as pages:
        assert len(list(pages)) == 1
    assert (private.connections, pages.statistics().skipped) == (0, {"private address": 2})


def test_a_proxy_is_not_asked_for_private_names(tmp_path, serve, monkeypatch):
    private = ["intranet", "printer.local", "db.corp.", "inside.test"]
    images = "".join(f"<img src=http://{host}/i>" for host in [*private, "elsewhere.test"])
    proxy = serve({"http://wiki/": page(images)})
    monkeypatch.setenv("http_proxy", proxy.url())
    crawl = crawl_sockets(tmp_path, "http://wiki/", names=["inside.test"], allow_private=())
    assert {request.host for request in proxy.log} == {"wiki", "elsewhere.test"}
    assert crawl.statistics.skipped == {"private address": len(private)}


@pytest.mark.parametrize("how", ["typed", "listed"])
def test_the_users_cookies_do_not_follow_a_bare_seed_to_http(tmp_path, how):
    (tmp_path / "c.txt").write_text("a.test\tFALSE\t/\tFALSE\t0\tsession\ts3cret\n")
    sent = []
    routes = {"https://a.test/robots.txt": ssl.SSLCertVerificationError("expired")}
    routes["/robots.txt"] = routes["*"] = lambda url: sent.append(web.request.headers) or ""
    web = MadeUpWeb(routes)
    seeds = {"typed": ["a.test"], "listed": []}[how]
    listed = {"typed": [], "listed": ["a.test"]}[how]
    crawl = web.crawl(tmp_path / "out", *seeds, listed=listed, cookies=str(tmp_path / "c.txt"))
    assert web.urls == ["http://a.test/"]
    assert not any("cookie" in headers for headers in sent)
    assert crawl.statistics.http_fallbacks == 1


def test_a_request_names_its_page_as_a_browser_would(tmp_path):
    sent = {}
    seed = "https://a.test/page?x=1"
    images = ["https://a.test/i", "https://cdn.test/i", "http://cdn.test/i"]

    def note(url):
        sent[url] = web.request.headers.get("referer")
        return "".join(f"<img src={image}>" for image in images) if url == seed else 404

    web = MadeUpWeb({"*": note})
    web.crawl(tmp_path, seed)
    assert [sent[url] for url in (seed, *images)] == [None, seed, "https://a.test/", None]


def test_a_language_link_does_not_change_the_pages_after_it(tmp_path):
    cookies = {}

    def site(url):
        cookies[url] = web.request.headers.get("cookie")
        if url.endswith("?lang=fi"):
            headers = {"set_cookie": "lang=fi; Max-Age=999999", "content_type": "text/html"}
            return answer(200, links("/after").encode(), **headers)
        return links("?lang=fi")

    web = MadeUpWeb({"*": site})
    web.crawl(tmp_path / "linked", "http://a.test/")
    assert cookies["http://a.test/after"] is None
    web.crawl(tmp_path / "typed", "http://a.test/?lang=fi")
    assert cookies["http://a.test/after"] == "lang=fi"
