"""A stand-in for the browser, so that rendering can be tested in virtual time."""

import re
from contextlib import asynccontextmanager
from urllib.parse import urljoin

import trio

from swarm.browser.page_load import Document, RenderFailure, Rendering
from swarm.browser.requests import PageRequest
from tests.support.crawling import answer

SHELL = '<div id="app"></div><script src="/app.js"></script>'
SCRIPT = lambda url: answer(200, b"run()", content_type="text/javascript")  # noqa: E731


class ScriptedBrowser:
    """Loads a page and its scripts. If all came, it appends what `app(tab)` gives to the HTML.

    `app` may give a `RenderFailure` or a whole `Rendering` instead. Give the browser itself as
    `with_browser=`, or as a `World`'s.
    """

    def __init__(self, app):
        self.app = app
        self.urls = []  # Of the pages that it has been given.

    @asynccontextmanager
    async def __call__(self, settings):
        yield self

    def stop(self):
        pass

    async def render(self, url, load, screenshot=False):
        self.urls.append(url)
        await trio.sleep(0.25)
        tab = Tab(url, load)
        tab.html = await tab.get(url.partition("#")[0], "Document")
        sources = re.findall('<script src="([^"]*)"', tab.html)
        scripts = [await tab.get(source, "Script") for source in sources]
        shown = await self.app(tab) if None not in scripts else ""
        if isinstance(shown, RenderFailure | Rendering):
            return shown
        return Rendering(Document(url, tab.html + shown), (), (), b"PNG" if screenshot else b"")


class Tab:
    def __init__(self, url, load):
        self.url, self._load = url, load
        self.path = "/" + url.split("/", 3)[3]

    async def get(self, reference, kind="XHR", body=None, **headers):
        """The text of a resource, or None if its request fails."""
        method = "GET" if body is None else "POST"
        request = PageRequest(urljoin(self.url, reference), method, body or b"", headers, kind)
        resource = await self._load(request)
        return resource.body.decode() if resource and resource.status == 200 else None
