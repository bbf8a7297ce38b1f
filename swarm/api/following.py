"""`page.follow`: the requests that a program makes from the pages that it has in hand."""

import logging
from collections.abc import Callable
from typing import Any

from swarm.agent import Followed
from swarm.api.request import Encrypt, Request, encrypted
from swarm.api.runner.inbox import InboxEntry
from swarm.archive.page.page import Page
from swarm.errors import UsageError
from swarm.web.extract.anchors import Link
from swarm.web.urls import normalise, route_at

log = logging.getLogger(__name__)

_PASSWORD_FIELDS = "//input[translate(@type, 'PASWORD', 'pasword') = 'password']/@name"


class Following:
    """The collector of what is followed from one batch of pages, until the loop moves past it."""

    def __init__(
        self, entries: dict[Page, InboxEntry], require_open: Callable[[], None], encrypt: Encrypt
    ) -> None:
        self._encrypt = encrypt
        self._entries = entries
        self._require_open = require_open
        self._followed: dict[InboxEntry, Followed] = {}
        for page in entries:
            page.follow_with(self._follow)

    def close(self) -> dict[InboxEntry, Followed]:
        """Returns what was followed. From now on the pages refuse to follow anything."""
        for page in self._entries:
            page.follow_with(None)
        return self._followed

    def _follow(self, page: Page, href: object, **keywords: Any) -> None:
        self._require_open()
        text = _text_of(href)
        try:
            absolute = page.urljoin(text)
            url = normalise(absolute)
        except ValueError:
            url = None
        if url is None:  # The page wrote it, so it is no mistake of the program's.
            log.warning("%s has the link %r, which is no web URL.", page.url, text[:200])
            return
        _, route = route_at(absolute, url) or (url, "")
        request = Request(url + route, **keywords)
        # A form's password field may have any name, and only its page can tell which it is.
        has_body = keywords["form"] is not None or keywords["json"] is not None
        passwords = page.xpath(_PASSWORD_FIELDS).getall() if has_body and page.is_html else []
        seed = encrypted(request.as_seed(secret_fields=passwords), self._encrypt)
        entry = self._entries[page]
        followed = self._followed.setdefault(entry, Followed(entry.item, page.url, []))
        followed.requests.append(seed)


def _text_of(href: object) -> str:
    if isinstance(href, Link):
        return f"{href.url}#{href.fragment}" if href.fragment else href.url
    if isinstance(href, str):
        return href
    from parsel import Selector, SelectorList

    if isinstance(href, Selector):
        text = href.root if isinstance(href.root, str) else href.attrib.get("href")
        if text is None:
            raise UsageError(f"follow() was given an element with no href: {href.get()[:80]!r}")
        return text
    if isinstance(href, SelectorList):
        raise UsageError("follow() takes one link, not a list of selectors: call it for each")
    found = "None: did its selector find nothing?" if href is None else type(href).__name__
    raise UsageError(f"follow() takes a URL, a link or a selector with an href, not {found}")
