"""A crawl from Python, in the real browser."""

import pytest

import swarm
from swarm.browser.process import find_browser
from tests.support.rawserver import RawServer, page, reply

pytestmark = pytest.mark.skipif(not find_browser(), reason="needs Chromium")

APP = """
const token = document.cookie.match(/csrftoken=(\\w+)/)[1];
fetch("/api", {method: "POST", body: location.hash || "home", headers: {"X-CSRFToken": token}})
  .then((response) => response.text())
  .then((text) => {
    app.innerHTML = `<h1>${text}</h1><img src="/a.png"><a href="#/about">About</a><x-y></x-y>`;
    app.lastChild.attachShadow({mode: "open"}).innerHTML = '<a href="/plain">In the shadow</a>';
  });
"""


def api(request):
    is_valid = request.headers.get("x-csrftoken") == "t0ken"
    return reply(b"Data for " + request.body) if is_valid else reply(status=403)


def test_a_program_gets_each_page_once_as_the_browser_shows_it():
    shell = '<div id="app"></div><script src="/app.js"></script>'
    routes = {
        "/": page(shell, ["Set-Cookie: csrftoken=t0ken; Path=/"]),
        "/app.js": reply(APP, headers=["Content-Type: text/javascript"]),
        "/api": api,
        "/plain": page("<h1>Plain</h1>"),
    }
    with RawServer(routes) as server, swarm.crawl(server.url(), delay=0) as crawl:
        pages = list(crawl)
    assert sorted((each.url, each.rendered, each.css("h1::text").get()) for each in pages) == [
        (server.url(), True, "Data for home"),
        (server.url("/#/about"), True, "Data for #/about"),
        (server.url("/plain"), False, "Plain"),
    ]
    home = next(each for each in pages if each.url == server.url())
    assert home.text == shell
    assert "In the shadow" in home.plain_text
    assert server.url("/plain") in [link.url for link in home.links]
    # With no `out=`, only what the page needs in order to run is fetched.
    asked = [path for path in server.paths if path not in ("/robots.txt", "/sitemap.xml")]
    assert sorted(asked) == ["/", "/api", "/api", "/app.js", "/plain"]


def test_a_browser_that_is_not_there_is_named():
    options = {"synthetic": "uniform,pages=1,hosts=1", "browser": "/no/such/chrome"}
    refusal = pytest.raises(swarm.UsageError, match="/no/such/chrome is not a program")
    with refusal, swarm.crawl(**options) as crawl:
        list(crawl)
