"""Headers, logins and cookies go only where they belong, and never into the archive."""

from base64 import b64decode
from hashlib import sha1

import pytest

from swarm.errors import UsageError
from swarm.web import urls
from swarm.web.fetch import cookies
from swarm.web.fetch.cookies import CookieJar
from swarm.web.fetch.options import FetchOptions, parse_auth, parse_header, read_cookie_file
from tests.support.fetching import HERE
from tests.support.rawserver import reply

COOKIE_FILE = """# Netscape HTTP Cookie File

.a.test\tTRUE\t/\tFALSE\t0\twide\ts3cret
#HttpOnly_a.test\tFALSE\t/in\tFALSE\t4102444800\tdeep\tx y
a.test\tFALSE\t/\tTRUE\t0\tsecure\t1
a.test\tFALSE\t/\tFALSE\t1\told\t1
a.test\tFALSE\t/\tFALSE\t0\tempty\t
"""


async def test_secrets_reach_their_origin_alone_and_are_redacted(serve, fetcher, tmp_path):
    server, other = serve({"*": reply()}), serve({"*": reply()})
    seeds = [server.url(host="a.test")]
    (tmp_path / "c.txt").write_text(COOKIE_FILE)
    headers = ("X-Key: s3cret é", "Accept: s3cret", "Cookie: own=s3cret")
    options = {
        "headers": tuple(parse_header(text, seeds) for text in headers),
        "auth": (parse_auth("me:s3cret", seeds),),
        "cookie_file": tmp_path / "c.txt",
    }
    one = fetcher(**options)
    response = await one.fetch(seeds[0], HERE, [("If-None-Match", '"1"'), ("X-Bad", "a\r\nB: c")])
    sent = server.log[0].headers
    assert (sent["x-key"], sent["authorization"]) == ("s3cret Ã©", "Basic bWU6czNjcmV0")
    assert sent["cookie"] == "own=s3cret; wide=s3cret; empty="
    assert server.log[0].raw.count(b"Accept:") == 1
    assert not {"x-bad", "b"} & sent.keys()
    assert b'If-None-Match: "1"\r\n' in response.request_head
    assert response.request_head.count(b": [redacted]\r\n") == 4
    for shown in (repr(response.request_head), repr(FetchOptions(**options))):
        assert "s3cret" not in shown
        assert "bWU6" not in shown
    await one.fetch(server.url(host="b.test"), HERE)
    await one.fetch(other.url(host="a.test"), HERE)
    assert server.log[1].headers.keys() == {"host", "user-agent", "accept", "accept-encoding"}
    assert not {"x-key", "authorization"} & other.log[0].headers.keys()


@pytest.mark.parametrize(
    ("site", "origins"),
    [
        ("A.test=", {"https://a.test"}),
        ("a.test:8443=", {"https://a.test:8443"}),
        ("http://a.test/=", {"http://a.test", "https://a.test"}),
        ("[::1]:81=", {"http://[::1]:81", "https://[::1]:81"}),
        ("seed.test=", {"http://seed.test:81", "https://seed.test:81", "https://seed.test"}),
        ("", {"http://seed.test:81", "https://seed.test:81"}),
    ],
)
def test_where_a_secret_goes(site, origins):
    seeds = ["http://seed.test:81/x"]
    for value in ["a=b: c", "https://b.test/?a=b:c", "1=b:c", "//x"]:
        header = parse_header(f"{site}X-Key: {value}", seeds)
        assert (header.origins, header.name, header.value) == (origins, "X-Key", value)
    login = parse_auth(f"{site}me@b.test:p=a:s@s", seeds)
    assert (login.origins, b64decode(login.value[6:])) == (origins, b"me@b.test:p=a:s@s")


def test_a_login_in_a_url():
    login = parse_auth("https://me:p%40ss@a.test/x")
    assert (login.origins, b64decode(login.value[6:])) == ({"https://a.test"}, b"me:p@ss")


@pytest.mark.parametrize(
    ("parse", "text", "seeds"),
    [
        (parse_header, "s3cret", ["http://a.test/"]),
        (parse_header, "A: s3cret\r\nB: c", ["http://a.test/"]),
        (parse_header, "Host: s3cret", ["http://a.test/"]),
        (parse_header, "A: s3cret", []),
        (parse_auth, "s3cret", ["http://a.test/"]),
        (parse_auth, "me:s3cret", ["http://a.test/", "http://b.test/"]),
    ],
)
def test_mistakes_are_refused_without_quoting_the_secret(parse, text, seeds):
    with pytest.raises(UsageError) as caught:
        parse(text, seeds)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    "data",
    [
        COOKIE_FILE.encode(),
        COOKIE_FILE.replace("\n", "\r\n").encode("utf-8-sig"),
        COOKIE_FILE.replace("\n", " \r").encode("utf-16"),
        COOKIE_FILE.replace("\t", "   ").replace("TRUE", "true").encode(),
    ],
)
def test_a_cookie_file_as_people_save_it(tmp_path, data):
    (tmp_path / "c.txt").write_bytes(data)
    jar = CookieJar(read_cookie_file(tmp_path / "c.txt"), lambda: 1000)
    assert sent(jar, "https://a.test/in/x") == "deep=x y; wide=s3cret; secure=1; empty="
    assert sent(jar, "http://www.a.test/in/x") == "wide=s3cret"


def test_a_bad_cookie_file_names_its_line(tmp_path):
    (tmp_path / "c.txt").write_text('\n[{"name": "a", "value": "s3cret"}]')
    with pytest.raises(UsageError, match="line 2: not a Netscape") as caught:
        read_cookie_file(tmp_path / "c.txt")
    assert "s3cret" not in str(caught.value)


def test_an_empty_cookie_file_is_refused(tmp_path):
    (tmp_path / "c.txt").write_text("# Netscape HTTP Cookie File\n")
    with pytest.raises(UsageError, match="holds no cookies"):
        read_cookie_file(tmp_path / "c.txt")


def sent(jar, url):
    return jar.header(*urls.split(url))


@pytest.mark.parametrize(
    ("attributes", "url", "expected"),
    [
        ("", "https://w.a.co.uk/d/other", True),
        ("", "https://w.a.co.uk/dd", False),
        ("", "https://x.w.a.co.uk/d/", False),
        ("Path=/", "http://w.a.co.uk:81/", True),
        ("Secure", "http://w.a.co.uk/d/", False),
        ("Domain=.A.co.uk", "https://x.a.co.uk/d", True),
        ("Domain=co.uk", "https://w.a.co.uk/d/", False),
        ("Domain=x.a.co.uk", "https://x.a.co.uk/d/", False),
        ("Max-Age=0", "https://w.a.co.uk/d/", False),
        ("Expires=Thu, 01-Jan-1970 00:00:01 GMT", "https://w.a.co.uk/d/", False),
        ("Expires=Thu, 01 Jan 1970 00:00:01 GMT; Max-Age=9", "https://w.a.co.uk/d/", True),
        ("Expires=soon", "https://w.a.co.uk/d/", True),
    ],
)
def test_where_a_servers_cookie_goes(attributes, url, expected):
    jar = CookieJar([], lambda: 1000)
    jar.learn(*urls.split("https://w.a.co.uk/d/page?x=/y/"), [f"k=v; {attributes}"])
    assert sent(jar, url) == ("k=v" if expected else "")


def test_the_jar_is_bounded_but_keeps_the_users_cookies(tmp_path, monkeypatch):
    monkeypatch.setattr(cookies, "MAX_JAR_BYTES", 100_000)
    (tmp_path / "c.txt").write_text(COOKIE_FILE)
    jar = CookieJar(read_cookie_file(tmp_path / "c.txt"), lambda: 1000)
    for host in "abcdefgh":
        jar.learn(*urls.split(f"http://{host}.test/"), [f"k{n}={'v' * 999}" for n in range(99)])
    assert sent(jar, "http://a.test/") == "wide=s3cret; empty="
    assert sent(jar, "http://b.test/") == ""
    assert "k98=" in sent(jar, "http://h.test/")
    assert len(sent(jar, "http://h.test/")) <= cookies.MAX_HEADER_BYTES


async def test_the_cookie_version_follows_what_would_be_sent(serve, fetcher):
    server, one = serve({"/": reply(headers=["Set-Cookie: k=v"])}), fetcher()
    url = server.url(host="a.test")
    versions = [one.cookie_version(url)]
    for _ in range(2):
        await one.fetch(url, HERE)
        versions.append(one.cookie_version(url))
    assert versions[0] != versions[1] == versions[2]
    assert [request.headers.get("cookie") for request in server.log] == [None, "k=v"]


@pytest.mark.parametrize("given", ["cookie_file", "headers"])
async def test_set_cookie_is_masked_where_credentials_went(serve, fetcher, tmp_path, given):
    lines = ["Set-Cookie: wide=r3newed; Path=/", "set-cookie:r3newed", "Set-Cookie: a=\r\n r3newed"]
    server = serve({"*": reply("page", headers=[*lines, "ETag: kept"])})
    url = server.url(host="a.test")
    (tmp_path / "c.txt").write_text(COOKIE_FILE)
    options = {"cookie_file": tmp_path / "c.txt", "headers": (parse_header("X-Key: 1", [url]),)}
    one = fetcher(**{given: options[given]})
    response = await one.fetch(url, HERE)
    assert b"r3newed" not in response.head
    assert b"Set-Cookie: wide=[redacted]; Path=/\r\n" in response.head
    assert response.header("etag") == "kept"
    assert response.block_digest == sha1(response.head + b"page").digest()
    await one.fetch(url, HERE)
    assert "wide=r3newed" in server.log[1].headers["cookie"]
    assert b"wide=r3newed" in (await one.fetch(server.url(host="b.test"), HERE)).head


@pytest.mark.parametrize(
    ("target", "cookie", "is_kept"),
    [
        ("/?lang=fi", "lang=fi; Max-Age=99999", False),
        ("/?l=fi", "site=fi_FI", False),
        ("/?lang=fi", "choice=2; Max-Age=99999", False),
        ("/fi/about", "pll_language=fi; Max-Age=99999", False),
        ("/?lang=fi", "PHPSESSID=8f14e45fceea167a5a36dedd4bea2543", True),
        ("/consent?accept=yes", "consent=yes; Max-Age=99999", True),
        ("/gate?next=/a", "seen=1; Max-Age=99999", True),
    ],
)
def test_a_preference_that_a_link_chooses_is_not_kept(target, cookie, is_kept):
    jar = CookieJar([], lambda: 1000)
    jar.learn("http://a.test", "a.test", target, [cookie + "; Path=/"], keep_preferences=False)
    assert bool(sent(jar, "http://a.test/")) == is_kept
