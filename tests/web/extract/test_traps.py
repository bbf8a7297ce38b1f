from urllib.parse import quote

import pytest

from swarm.web.extract.traps import trap_in
from swarm.web.urls import normalise


@pytest.mark.parametrize(
    "target",
    [
        "/2020/01/01/",
        "/img/0/0/0/0/0/0/0/0/1.jpg",
        "/x/x/tree/main/x/src/main/java/x/X.java",
        "/a/node_modules/b/node_modules/c/node_modules/d/index.js",
        "/search?" + "&".join(f"tag={n}" for n in range(30)),
        "/login?next=%2Fsso%3Fback%3D%252Fp%253Fq%253Da%252520b",
    ],
)
def test_real_shapes_pass(target):
    assert trap_in("http://a.test" + target) is None


@pytest.mark.parametrize(
    ("link_on", "reason", "steps"),
    [
        (lambda url: "www.b.test/legal/", "repeating path segments", 4),
        (lambda url: "more/", "repeating path segments", 7),
        (lambda url: url + "/", "repeating path segments", 6),
        (lambda url: f"{len(url)}/", "too many path segments", 32),
        (lambda url: url + "&lang=en" if "?" in url else "?", "repeating query parameters", 8),
        (lambda url: url + "?lang=en", "repeating query parameters", 7),
        (lambda url: f"{url}&{len(url)}=1" if "?" in url else "?", "too many query parameters", 65),
        (lambda url: "/login?next=" + quote(url, safe=""), "repeated escaping", 5),
        (lambda url: url.replace("&", "&amp;") if "?" in url else "?a&b", "repeated escaping", 5),
    ],
)
def test_a_link_that_feeds_on_itself_is_stopped(link_on, reason, steps):
    url = "http://a.test/"
    for _ in range(steps):
        assert trap_in(url) is None
        url = normalise(link_on(url), url)
    assert trap_in(url) == reason
