"""Inputs that have broken other crawlers, through the whole agent, on real sockets."""

import gzip
from base64 import b64encode
from datetime import UTC, datetime
from itertools import repeat

import brotli
import pytest

from swarm.web.http.codings import zstd
from tests.support.crawling import SPEED, crawl_sockets, links
from tests.support.fetching import authority, no_proxy_variables, serve  # noqa: F401
from tests.support.rawserver import (
    CLOSE,
    HANG,
    RESET,
    TUNNEL,
    chunked,
    in_turn,
    page,
    redirect,
    reply,
)

# ruff: noqa: F811

HTML = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"
CHUNKED = HTML + b"Transfer-Encoding: chunked\r\n"


def asked(server):
    return sorted(path for path in server.paths if path not in ("/robots.txt", "/sitemap.xml"))


def test_links_are_read_as_a_browser_reads_them(serve, tmp_path):
    server = serve()
    b = server.url("", "b.test")
    css = "@import 'a.css'; p{background:url(c\\)1.png)} /* url(no.png) */"
    cases = {
        "/forum/t/7/": (
            page(f'<!-- <base href="/no/"> -->{" " * 5000}<base href="/forum/"><a href="view/9">'),
            ["/forum/view/9"],
        ),
        "/space": (page(f'<a href=" \n {b}/x\n/y z\t ">'), ["/x/y%20z"]),
        "/srcset": (
            page('<img srcset="/i/w=1,h=2/a.jpg 1x,/b.jpg, data:image/gif;base64,AAAA 3x">'),
            ["/i/w=1,h=2/a.jpg", "/b.jpg"],
        ),
        "/css/m.css": (reply(css, 200, ["Content-Type: text/css"]), ["/css/a.css", "/css/c)1.png"]),
        "/style/": (page(f"<style>{css}</style>"), ["/style/a.css", "/style/c)1.png"]),
        "/gb": (
            reply(
                '<a href="/中?q=中">'.encode("gb2312"),
                200,
                ["Content-Type: text/html; charset=gb2312"],
            ),
            ["/%E4%B8%AD?q=%D6%D0"],
        ),
        "/label": (reply(links("/l"), 200, ["Content-Type: text/html; charset=what"]), ["/l"]),
        "/nul": (page('<a href="tel:1\0"><a href="/after">'), ["/after"]),
        "/amp": (page(links("/p?a=1&amp;b=2&copy=3&region=4")), ["/p?a=1&b=2&copy=3&region=4"]),
        "/nested": (page("<div><b>" * 50_000 + links("/deep")), ["/deep"]),
        "/meta": (
            page('<meta name=robots content=nofollow><img src="/m.png">' + links("/no")),
            ["/m.png"],
        ),
        "/tag": (page(links("/no"), ["X-Robots-Tag: nofollow"]), []),
        "/heads": (
            page("", ["Link: </h.css>; rel=preload", "Refresh: 0; url=/r"]),
            ["/h.css", "/r"],
        ),
        "/frames": (page("<frame src=/f><area href=/ar><object data=/o>"), ["/f", "/ar", "/o"]),
    }
    server.routes = {path: script for path, (script, _) in cases.items()}
    hosts = {
        "my_shop.test": "my_shop.test",
        "ab--1.test": "ab--1.test",
        "faß.test": "xn--fa-hia.test",
    }
    server.routes["/"] = page(links(*cases, *(server.url("/host", host) for host in hosts)))
    names = ["a.test", "b.test", *hosts.values()]
    crawl_sockets(tmp_path, server.url("/", "a.test"), names=names, scope="all")
    expected = [path for _, paths in cases.values() for path in paths]
    assert asked(server) == sorted(["/", *cases, *expected, *["/host"] * 3])
    assert {each.host for each in server.log if each.path == "/host"} == {*hosts.values()}


def test_each_hop_of_a_redirect_is_archived_scoped_and_checked(serve, tmp_path):
    server = serve()
    a, b = server.url("", "a.test"), server.url("", "b.test")
    server.routes = {
        "a.test/": page(links("/1", "/utf8", "/latin1", "/barred", "/out")),
        "/1": redirect(f"///b.test:{server.port}/p"),
        "b.test/p": redirect("q/"),
        "/utf8": redirect("/caf\xc3\xa9"),
        "/latin1": redirect("/caf\xe9"),
        "/barred": redirect(b + "/secret"),
        "/out": redirect(server.url("/out-of-scope", "c.test")),
        "b.test/robots.txt": reply("User-agent: *\nDisallow: /secret"),
        "*": page(""),
    }
    crawl = crawl_sockets(tmp_path, a, names=("a.test", "b.test", "c.test"), domain=("b.test",))
    hops = ["/1", "/p", "/q/", "/utf8", "/caf%C3%A9", "/latin1", "/caf%E9", "/barred", "/out"]
    assert asked(server) == sorted(["/", *hops])
    assert [len(crawl.records(url)) for url in (a + "/1", b + "/p", b + "/q/")] == [1, 1, 1]
    assert crawl.problems == {b + "/secret": "robots.txt"}
    assert crawl.statistics.pages == 4


def test_redirects_that_lead_nowhere_end_and_are_reported(serve, tmp_path):
    def onwards(request):
        return (
            redirect(f"/n/{int(request.path[3:]) + 1}")
            if "/n/" in request.path
            else reply(b"", 404)
        )

    loops = {
        "/a": redirect("/a"),
        "/b": redirect("/c"),
        "/c": redirect("/b"),
        "/d": reply(b"", 302),
    }
    server = serve({"/": page(links("/a", "/b", "/d", "/n/0")), **loops, "*": onwards})
    crawl = crawl_sockets(tmp_path, server.url())
    assert crawl.problems == {
        server.url("/a"): "redirect loop",
        server.url("/c"): "redirect loop",
        server.url("/d"): "HTTP 302",
        server.url("/n/41"): "too many redirects or embeddings",
    }
    assert [len(crawl.records(server.url(path))) for path in loops] == [1] * 4


def unless_cookie(script):
    return lambda request: page(links("/in", "/old")) if "cookie" in request.headers else script


@pytest.mark.parametrize(
    "routes",
    [
        {"/": unless_cookie(redirect("/", 302, ["Set-Cookie: a=1"]))},
        {"/": unless_cookie(redirect("/set")), "/set": redirect("/", 302, ["Set-Cookie: a=1"])},
        {"/": redirect("/?PHPSESSID=1f"), "/?PHPSESSID=1f": page(links("/in", "/old"))},
        {"/": redirect("/;jsessionid=1F"), "/;jsessionid=1F": page(links("/in", "/old"))},
    ],
)
def test_a_page_behind_a_cookie_or_a_session_is_fetched_once(serve, tmp_path, routes):
    server = serve({**routes, "/in": page(""), "/old": redirect("/", 301, ["Set-Cookie: b=2"])})
    crawl = crawl_sockets(tmp_path, server.url())
    assert (crawl.statistics.pages, crawl.problems) == (2, {})
    assert len(asked(server)) == 4 + ("/set" in routes)


def test_a_new_cookie_on_every_redirect_is_a_loop(serve, tmp_path):
    server = serve()
    server.routes["/"] = lambda _: redirect("/", 302, [f"Set-Cookie: a={len(server.log)}"])
    crawl = crawl_sockets(tmp_path, server.url())
    assert (asked(server), crawl.problems) == (["/"] * 3, {server.url(): "redirect loop"})


def test_only_the_origin_of_an_argument_may_be_loopback(serve, tmp_path):
    other = serve({"*": page("")})
    by_name = other.url("/name", "a.test")
    server = serve(
        {"/": page(links("/r", by_name, other.url("/link"))), "/r": redirect(other.url("/to"))}
    )
    crawl = crawl_sockets(
        tmp_path, server.url(), listed=[other.url("/listed")], scope="all", allow_private=()
    )
    refused = [by_name, *map(other.url, ["/link", "/to", "/listed"])]
    assert crawl.problems == dict.fromkeys(refused, "private address")
    assert other.connections == 0
    crawl_sockets(tmp_path)
    assert asked(other) == ["/link", "/listed", "/name", "/to"]


def test_odd_responses_are_archived_as_they_came_and_read(serve, tmp_path):
    def zipped(path):
        return gzip.compress(links(path + "/in").encode())

    def coded(name, body):
        return reply(body, 200, ["Content-Type: text/html", f"Content-Encoding: {name}"])

    def plain(path):
        return links(path + "/in").encode()

    bytewise = chunked(*(bytes([byte]) for byte in zipped("/bytes")))
    wire = {
        "/bytes": CHUNKED + b"Content-Encoding: gzip\r\n\r\n" + bytewise,
        "/junk": coded("gzip", zipped("/junk") + b"junk"),
        "/trailer": coded("gzip", zipped("/trailer")[:-8]),
        "/crc": coded("gzip", zipped("/crc")[:-8] + bytes(8)),
        "/none": coded("none", plain("/none")),
        "/br": coded("br", brotli.compress(plain("/br"))),
        "/zstd": coded("zstd", zstd.compress(plain("/zstd"))),
        "/twice": page(plain("/twice"), [f"Content-Length: {len(plain('/twice'))}"]),
        "/lf": page(plain("/lf"), ["no colon", "a b: c", "X-Name: Jos\xe9", "x-tight:1"]).replace(
            b"\r\n", b"\n"
        ),
        "/hints": page(plain("/hints")),
        "/long": page(plain("/long")),
    }
    scripts = wire | {
        "/hints": b"HTTP/1.1 103 Early Hints\r\nLink: </x>\r\n\r\n" + wire["/hints"],
        "/long": wire["/long"] + b"more",
    }
    server = serve({"/": page(links(*wire)), **scripts, "*": page("")})
    crawl = crawl_sockets(tmp_path, server.url())
    assert asked(server) == sorted(["/", *wire, *(path + "/in" for path in wire)])
    assert crawl.problems == {}
    for path, sent in wire.items():
        assert [b"".join(each.block()) for each in crawl.records(server.url(path))] == [sent]


def test_the_payload_digest_leaves_out_the_framing(serve, tmp_path):
    routes = {
        "/1": CHUNKED + b"\r\n" + chunked(b"hello"),
        "/2": CHUNKED + b"\r\n" + chunked(b"he", b"llo"),
        "/3": reply("hello"),
    }
    server = serve(routes)
    crawl = crawl_sockets(tmp_path, *map(server.url, routes))
    digests = [crawl.records(server.url(path))[0].headers["warc-payload-digest"] for path in routes]
    assert digests == ["sha1:VL2MMHO4YXUKFWV63YHTWSBM3GXKSQ2N"] * 3


def test_a_short_body_is_retried_and_then_kept(serve, tmp_path):
    short = [HTML + b"Content-Length: 5000\r\n\r\n" + links("/in").encode().ljust(300), CLOSE]
    server = serve({"/": short, "/in": in_turn(short, RESET, page(""))})
    crawl = crawl_sockets(tmp_path, server.url())
    assert asked(server) == ["/"] * 4 + ["/in"] * 3
    assert [each.headers["warc-truncated"] for each in crawl.records(server.url())] == [
        "disconnect"
    ]
    assert crawl.problems == {server.url(): "truncated: disconnect"}


def test_endless_and_silent_answers_are_cut_and_hold_up_no_other_host(serve, tmp_path):
    head = b"HTTP/1.1 200 OK\r\n\r\n"
    server = serve(
        {
            "a.test/stream": [head, repeat(bytes(2**16))],
            "b.test/drip": [head, repeat([b"x", 1 / SPEED])],
            "c.test/silent": HANG,
            "/": page(links(*(f"/{n}" for n in range(20)))),
            "*": page(""),
        }
    )
    bad = [
        server.url(*pair)
        for pair in [("/stream", "a.test"), ("/drip", "b.test"), ("/silent", "c.test")]
    ]
    options = {"names": ("a.test", "b.test", "c.test"), "max_size": 2**20, "timeout": 15}
    crawl = crawl_sockets(tmp_path, *bad, server.url(), sitemaps=False, **options)
    assert crawl.problems == dict(
        zip(bad, ["truncated: length", "truncated: time", "timeout"], strict=True)
    )
    assert len(crawl.records(bad[0])[0].body) == 2**20
    assert asked(server).count("/19") == 1
    assert server.paths[-1] == "/silent"


def test_a_server_that_closes_kept_connections_costs_no_failure(serve, tmp_path):
    def once_a_connection(request):
        used = [each for each in server.log if each.connection == request.connection]
        return CLOSE if len(used) > 1 else page("")

    server = serve({"/": [page(links(*"abcdef")), CLOSE], "*": once_a_connection})
    crawl = crawl_sockets(tmp_path, server.url())
    assert (crawl.statistics.pages, crawl.problems) == (7, {})


def test_bad_certificates_and_names_fail_with_their_reason(serve, authority, tmp_path):
    past = {
        "not_before": datetime(2001, 1, 1, tzinfo=UTC),
        "not_after": datetime(2002, 1, 1, tzinfo=UTC),
    }
    good = serve({"/": page("")}, tls=authority.server("a.test"))
    expired = serve(tls=authority.server("a.test", **past))
    seeds = [good.url("/", host) for host in ("a.test", "b.test", "gone.test")] + [
        expired.url("/", "a.test")
    ]
    crawl = crawl_sockets(tmp_path / "out", *seeds, ca_file=str(authority.file))
    assert crawl.problems == dict(zip(seeds[1:], ["tls", "dns", "tls"], strict=True))
    assert "expired" in crawl.outcomes[seeds[3]].detail
    assert (crawl.statistics.pages, crawl.statistics.seeds_failed) == (1, 3)


def test_a_bare_seed_takes_https_and_else_http(serve, authority, tmp_path):
    secure = serve({"/": page("")}, tls=authority.server("a.test"))
    plain = serve({"/": page("")})
    seeds = f"a.test:{secure.port}", f"localhost:{plain.port}"
    crawl = crawl_sockets(tmp_path / "out", *seeds, ca_file=str(authority.file), timeout=SPEED / 2)
    fetched = {url for url, each in crawl.outcomes.items() if each.outcome == "fetched"}
    assert fetched == {f"https://{seeds[0]}/", f"http://{seeds[1]}/"}
    assert crawl.statistics.failed == 0


def test_secrets_reach_their_host_alone_and_never_the_disk(serve, authority, tmp_path):
    server = serve(tls=authority.server("a.test", "b.test"))
    server.routes = {
        "a.test/": page(f'<img src="{server.url("/i", "b.test")}">' + links("/r")),
        "/r": redirect(server.url("/to", "b.test")),
        "*": page(""),
    }
    proxy = serve({"*": [b"HTTP/1.1 200 OK\r\n\r\n", TUNNEL]})
    (tmp_path / "jar").write_text("a.test\tFALSE\t/\tTRUE\t0\tsession\tsesame-cookie\n")
    crawl = crawl_sockets(
        tmp_path / "out",
        server.url("/", "a.test"),
        names=(),
        scope="all",
        header=("X-Key: sesame-header",),
        auth=("me:sesame-login",),
        cookies=str(tmp_path / "jar"),
        proxy=f"http://me:sesame-proxy@127.0.0.1:{proxy.port}",
        ca_file=str(authority.file),
    )
    login, proxy_login = b64encode(b"me:sesame-login"), b64encode(b"me:sesame-proxy")
    assert crawl.statistics.pages == 2
    assert all(proxy_login in each.raw for each in proxy.log)
    for each in server.log:
        sent = [secret in each.raw for secret in (b"sesame-header", b"sesame-cookie", login)]
        assert sent == [each.host == "a.test"] * 3
        assert proxy_login not in each.raw
    files = [path for path in crawl.folder.rglob("*") if path.is_file()]
    stored = b"".join(
        (gzip.decompress if p.suffix == ".gz" else bytes)(p.read_bytes()) for p in files
    )
    assert b"X-Key: [redacted]" in stored
    assert not any(secret in stored for secret in (b"sesame", login, proxy_login))


@pytest.mark.parametrize(
    ("robots", "allowed"),
    [
        (reply(b"\xef\xbb\xbfUser-agent: *\n# gr\xfc\xdf\nDisallow: /"), ""),
        (reply("User-agent: *\rDisallow: /a\r\n" + "# pad\n" * 85_000 + "Disallow: /b"), "c"),
        (reply(b"", 404), "abc"),
        (reply(b"", 403), "abc"),
        (page("<html><pre>\nUser-agent: *\nDisallow: /b\n</pre>"), "ac"),
        (reply("User-agent: swa\nDisallow: /\n\nUser-agent: swarmbot\nDisallow: /"), "abc"),
        (reply("User-agent: *\nDisallow: /\n\nUser-agent: SWARM\nDisallow: /c"), "ab"),
        (
            in_turn(
                [b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nUser-", CLOSE],
                reply("User-agent: *\nDisallow: /a"),
            ),
            "bc",
        ),
    ],
    ids=["bom", "long", "404", "403", "html", "other names", "our name", "cut"],
)
def test_robots_txt_as_sites_serve_it(serve, tmp_path, robots, allowed):
    server = serve({"/robots.txt": robots, "*": page("")})
    crawl_sockets(tmp_path, *(server.url("/" + name) for name in "abc"))
    assert asked(server) == ["/" + name for name in allowed]


def test_an_endless_robots_txt_is_cut_and_its_start_obeyed(serve, tmp_path):
    start = b"HTTP/1.1 200 OK\r\n\r\nUser-agent: *\nDisallow: /b\n"
    server = serve({"/robots.txt": [start, repeat(b"# note\n" * 9999)], "*": page("")})
    crawl = crawl_sockets(tmp_path, server.url("/a"), server.url("/b"))
    assert asked(server) == ["/a"]
    assert len(crawl.records(server.url("/robots.txt"))) == 1
    assert sum(path.stat().st_size for path in tmp_path.glob("*.warc.gz")) < 3 * 2**20


def test_cookies_expire_by_the_worlds_clock(serve, tmp_path):
    """By which it is November 2023."""
    cookies = [f"Set-Cookie: y{n}=1; Expires=Sun, 01 Jan {n} 00:00:00 GMT" for n in (2023, 2024)]
    server = serve({"/": page(links("/next"), cookies)})
    crawl_sockets(tmp_path, server.url())
    assert [r.headers.get("cookie") for r in server.log if r.path == "/next"] == ["y2024=1"]


def test_sitemaps_as_sites_serve_them(serve, tmp_path):
    server = serve()
    url = server.url

    def urlset(path):
        return f"<urlset><url><loc>{url(path)}</loc></url></urlset>".encode()

    maps = {
        "/1.xml.gz": reply(gzip.compress(urlset("/p1"))),
        "/2.xml.gz": reply(
            gzip.compress(gzip.compress(urlset("/p2"))), 200, ["Content-Encoding: gzip"]
        ),
        "/3.xml.gz": reply(urlset("/p3")),
        "/4.xml.gz": reply(gzip.compress(urlset("/p4")) + b"<!-- cached -->"),
        "/5?a&b": reply(b'\xef\xbb\xbf\n\n<?xml version="1.0"?>' + urlset("/p5")),
        "/6.txt": reply(url("/p6") + "\r\n"),
        "/7.rss": reply(f"<rss><channel><item><link>{url('/p7')}</link></item></channel></rss>"),
        "/8.atom": reply(f'<feed><entry><link href="{url("/p8")}"/></entry></feed>'),
        "/9.xml": reply(
            f'<!DOCTYPE u [<!ENTITY e SYSTEM "{url("/entity")}">]><urlset><url><loc>&e;</loc></url>'
            f"<url><loc>{url('/p9')}</loc></url></urlset>"
        ),
    }
    locs = [f"\n {url(path).replace('&', '&amp;')} " for path in [*maps, "/index"]]
    locs.append(f"<![CDATA[{url('/5?a&b')}]]>")
    index = "".join(f"<sitemap><loc>{loc}</loc></sitemap>" for loc in locs)
    server.routes = maps | {
        "/robots.txt": reply("Sitemap: /index"),
        "/index": reply(f"<sitemapindex>{index}</sitemapindex>"),
        "/sitemap.xml": reply(urlset("/p0")),
        "*": page(""),
    }
    crawl = crawl_sockets(tmp_path, url())
    assert asked(server) == sorted(["/", "/index", *maps, *(f"/p{n}" for n in range(10))])
    assert crawl.statistics.pages == 11
