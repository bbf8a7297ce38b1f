import pytest

from swarm.errors import UsageError
from swarm.web import urls
from swarm.web.fetch.proxies import Proxies
from tests.support.fetching import HERE
from tests.support.rawserver import TUNNEL, reply

LOGIN = "Basic bWU6cEBzcw=="  # me:p@ss
CONNECTED = [b"HTTP/1.1 200 Connection established\r\n\r\n", TUNNEL]


def with_login(proxy):
    return proxy.url("", "proxy.test").replace("://", "://me:p%40ss@")


async def test_plain_http_is_forwarded(serve, fetcher):
    proxy = serve({"http://a.test/x?y": reply(b"hi")})
    one = fetcher(proxy=with_login(proxy))
    response = await one.fetch("http://a.test/x?y", [])
    assert (response.content(None), response.address) == (b"hi", None)
    assert (proxy.log[0].host, proxy.log[0].headers["proxy-authorization"]) == ("a.test", LOGIN)
    assert response.request_head.startswith(b"GET /x?y HTTP/1.1\r\n")
    assert b"Proxy" not in response.request_head
    assert not one.resolves("http://a.test/")
    assert one.resolves("http://10.0.0.1/")  # So that the guard still sees it.


@pytest.mark.parametrize("tls", [False, True])
async def test_https_is_tunnelled(serve, fetcher, authority, monkeypatch, tls):
    server = serve({"/": reply(b"x" * 99_999)}, tls=authority.server("a.test"))
    proxy = serve({"*": CONNECTED}, tls=authority.server("proxy.test") if tls else None)
    monkeypatch.setenv("HTTPS_PROXY", with_login(proxy))
    one = fetcher(ca_file=authority.file)
    for _ in range(2):
        assert (await one.fetch(server.url(host="a.test"), [])).content(None) == b"x" * 99_999
    assert [(r.method, r.path) for r in proxy.log] == [("CONNECT", f"a.test:{server.port}")]
    assert proxy.log[0].headers["proxy-authorization"] == LOGIN
    assert "proxy-authorization" not in server.log[0].headers
    assert (await one.fetch(server.url(host="b.test"), [])).reason == "tls"


@pytest.mark.parametrize(
    ("scheme", "status", "transient", "local"),
    [
        ("http", 407, True, True),
        ("https", 407, True, True),
        ("https", 403, False, False),
        ("https", 502, True, False),
    ],
)
async def test_a_proxy_that_refuses(serve, fetcher, scheme, status, transient, local):
    proxy = serve({"*": reply(status=status)})
    failure = await fetcher(proxy=with_login(proxy)).fetch(f"{scheme}://a.test/", [])
    assert (failure.reason, failure.transient, failure.local) == ("proxy", transient, local)


async def test_a_proxy_that_is_down_is_our_fault(serve, fetcher):
    proxy = serve()
    proxy.close()
    failure = await fetcher(proxy=with_login(proxy)).fetch("http://a.test/", [])
    assert (failure.reason, failure.local) == ("proxy", True)
    assert "p%40ss" not in repr(failure)


async def test_loopback_avoids_the_environments_proxy(serve, fetcher, monkeypatch):
    server, proxy = serve({"/": reply()}), serve()
    monkeypatch.setenv("http_proxy", proxy.url())
    assert (await fetcher().fetch(server.url(), HERE)).status == 200
    assert proxy.log == []


@pytest.mark.parametrize(
    ("no_proxy", "url", "direct"),
    [
        ("", "http://a.test/", False),
        ("*", "http://a.test/", True),
        ("b.test, A.test", "http://www.a.test/", True),
        (".a.test", "https://a.test/", True),
        ("*.a.test", "https://b.a.test/", True),
        ("a.test", "http://aa.test/", False),
        ("a.test:443", "https://a.test/", True),
        ("a.test:443", "http://a.test/", False),
        ("10.0.0.0/8", "http://10.1.1.1:81/", True),
        ("10.0.0.0/8", "http://11.1.1.1/", False),
        ("[fd00::1]", "http://[fd00::1]/", True),
    ],
)
def test_no_proxy(no_proxy, url, direct):
    proxies = Proxies(None, {"ALL_PROXY": "proxy.test:3128", "NO_PROXY": no_proxy})
    assert (proxies.choose(*urls.split(url)[:2]) is None) == direct


def test_a_proxy_that_we_cannot_use_is_refused_and_not_bypassed():
    environment = {"all_proxy": "socks5://me:secret@proxy.test"}
    with pytest.raises(UsageError, match=r"\$all_proxy must be an HTTP") as caught:
        Proxies(None, environment)
    assert "secret" not in str(caught.value)
    assert Proxies("none", environment).choose("http://a.test", "a.test") is None
