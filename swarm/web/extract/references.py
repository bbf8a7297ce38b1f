"""Collects a response's references as they are written, and resolves them to URLs.

Most references on a page were on the site's last page too. So they are handled in bulk, by
dictionary operations, and only one that is new to the site is resolved.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from enum import StrEnum
from itertools import filterfalse, islice
from typing import NamedTuple
from urllib.parse import quote

from swarm.web.extract.scripted import MAX_ROUTES
from swarm.web.urls import folder_url, resolver, route_at, split

# Distinct references in one response. A listing of a huge folder has about this many in 16 MB.
MAX_LINKS = 200_000
# Each relative link repeats the base URL, so a long base lowers the count, to keep to this total.
MAX_BASE_CHARS_IN_ALL = 32 * 2**20
# Guesses from one response. A large application's bundle names several hundred chunks.
MAX_GUESSES = 1000
# The references and URLs that are remembered, in characters: some 40,000 links, and 12 MB.
MAX_RESOLVED_CHARS = 2**23

# What a remembered reference takes beside its text, counted in characters.
_ENTRY_CHARS = 120
# A query is UTF-8 on pages in these codecs, and in the page's own codec on all others.
_UTF8_QUERY_CODECS = ("utf-", "replacement")
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_NOTHING_TO_FETCH = re.compile(r"\s*+(?:#|data:|\Z)")
_FROM_ORIGIN = ("/", "https://", "http://")
_FROM_FOLDER = re.compile(r"[\w.%~-][^:]*+\Z|[\w.%~-]++[/?]", re.ASCII)


class Kind(StrEnum):
    """Why a URL is wanted."""

    PAGE = "page"
    REQUISITE = "requisite"  # Needed to show the page: an image, style, script or font.
    EMBEDDED_PAGE = "embedded page"  # Both at once: a frame, or a requisite that is also linked.
    REDIRECT = "redirect"
    SITEMAP = "sitemap"
    # A guess is a string in a script or in data that looks like a URL, and may be none.
    GUESSED_REQUISITE = "guessed requisite"
    GUESSED_PAGE = "guessed page"

    __hash__ = str.__hash__  # An enum's own is written in Python.


GUESSES = (Kind.GUESSED_REQUISITE, Kind.GUESSED_PAGE)
_KINDS = tuple(Kind)
_PAGE = Kind.PAGE  # Looking up an enum's member is slow.
_EMBEDDED = (Kind.REQUISITE, Kind.EMBEDDED_PAGE, Kind.GUESSED_REQUISITE)

# A reference as it is written, and why it is wanted.
Reference = tuple[str, Kind]


class Rendition(NamedTuple):
    """The version of an adaptive stream that is archived. A player must be told to choose it."""

    pixels: int  # Width times height, or 0 if the playlist does not say.
    bandwidth: int  # In bits a second.


class Links(dict[str, Kind]):
    """The normalised URLs that a response leads to, each with its kind."""

    cut = ""  # The limit that may have left some out, if any.
    nofollow = False  # Whether the response asks us not to follow its links to pages.
    moves_to = ""  # Where a refresh, or a script on a page with no links, sends its reader.
    is_playlist = False  # Whether the requisites are the parts of a stream.
    rendition: Rendition | None = None  # If the response offers a stream in several.
    routes: tuple[tuple[str, str], ...] = ()  # Each is a URL and a fragment such as "#/about".

    def followed(self) -> "Links":
        """The links that are left if `nofollow` is obeyed: with it, only what is embedded."""
        if not self.nofollow:
            return self
        embedded = Links((url, kind) for url, kind in self.items() if kind in _EMBEDDED)
        vars(embedded).update(vars(self))
        return embedded


class References:
    """A collector of the references in one response's headers or body.

    They are resolved last, since `<base>` also governs those that come before it.
    """

    codec = "utf-8"
    cut = ""
    nofollow = False
    rendition: Rendition | None = None
    _move: str | None = None

    def __init__(self, base: str) -> None:
        self.base = base
        self.routes: list[str] = []  # The links with `#/` or `#!`, fragment and all.
        # The inner dictionaries are ordered sets.
        self._by_kind: dict[Kind, dict[str, None]] = defaultdict(dict)

    def add(self, references: Iterable[Reference]) -> None:
        for reference, kind in references:
            known = self._by_kind[kind]
            if len(known) <= MAX_LINKS:
                known[reference] = None

    def add_all(self, references: Iterable[str], kind: Kind) -> None:
        """Adds references of one kind, with no Python code run for each."""
        known = self._by_kind[kind]
        if references and len(known) <= MAX_LINKS:
            known.update(dict.fromkeys(references))

    def add_move(self, reference: str) -> None:
        """Adds a page that the reader is sent on to. The first one counts as the move."""
        self.add([(reference, Kind.PAGE)])
        if self._move is None:
            self._move = reference

    def resolve_into(self, links: Links) -> None:
        most = min(MAX_LINKS, MAX_BASE_CHARS_IN_ALL // len(self.base))
        room = most
        resolver = _PageResolver(self.base, self.codec)
        # Guesses come last, and yield to all the rest.
        for kind in filter(self._by_kind.get, _KINDS):
            known: Collection[str] = self._by_kind[kind]
            if kind in GUESSES:
                room = min(room, MAX_GUESSES)
            if len(known) > room:
                known = list(islice(known, room))
                if kind not in GUESSES:
                    self.cut = f"over {most:,} links"
            room -= len(known)
            # Browsers fetch nothing for an empty source, for url(#shape) or for a data URL.
            references = known if kind is _PAGE else filterfalse(_NOTHING_TO_FETCH.match, known)
            _merge(links, resolver.urls_of(references), kind)
        if self._move is not None and not links.moves_to:
            links.moves_to = next(iter(resolver.urls_of([self._move])), "")
        if self.routes:
            distinct = islice(dict.fromkeys(self.routes), min(most, MAX_ROUTES))
            routes = (route_at(encode_query(each, self.codec), self.base) for each in distinct)
            links.routes = tuple(filter(None, routes))
        links.cut = links.cut or self.cut
        links.nofollow |= self.nofollow
        links.rendition = self.rendition


def _merge(links: Links, urls: Iterable[str], kind: Kind) -> None:
    new = dict.fromkeys(urls, kind)
    for url in new.keys() & links.keys() if links else ():
        earlier = links[url]
        if earlier is kind or kind in GUESSES:
            new[url] = earlier
        else:
            new[url] = Kind.SITEMAP if Kind.SITEMAP in (earlier, kind) else Kind.EMBEDDED_PAGE
    links.update(new)


class _ResolvedReferences:
    """A cache of the URL that each reference stands for, which starts afresh when it is full.

    "/about" means the same throughout an origin, and "about" throughout a folder, so each origin
    and each folder has a table. What depends on the page itself, such as "?page=2", is not kept.
    """

    def __init__(self) -> None:
        self.chars = 0  # Whoever adds to a table adds to this.
        self._tables: dict[tuple[str, str], dict[str, str]] = {}

    def table(self, prefix: str, codec: str) -> dict[str, str]:
        if self.chars > MAX_RESOLVED_CHARS:
            # A parsing thread may be using the old tables, so they are dropped and not emptied.
            self._tables = {}
            self.chars = 0
        table = self._tables.get((prefix, codec))
        if table is None:
            table = self._tables[prefix, codec] = {}
            self.chars += len(prefix) + 3 * _ENTRY_CHARS
        return table


_RESOLVED = _ResolvedReferences()


class _PageResolver:
    """The resolver of one page's references, with its origin's and its folder's cached URLs."""

    def __init__(self, base: str, codec: str) -> None:
        self._base = base
        self._codec = codec
        self._in_origin = _RESOLVED.table(split(base)[0], codec)
        self._in_folder = _RESOLVED.table(folder_url(base), codec)  # It ends in a slash.
        self._resolve = resolver(base)

    def urls_of(self, references: Iterable[str]) -> Iterable[str]:
        """The normalised URLs, in order, of those references that name one."""
        in_origin, in_folder = self._in_origin.get, self._in_folder.get
        learn = self._learn
        return filter(None, [in_origin(r) or in_folder(r) or learn(r) for r in references])

    def _learn(self, reference: str) -> str | None:
        is_ascii = reference.isascii()
        url = self._resolve(reference if is_ascii else encode_query(reference, self._codec))
        if url is None:
            return None
        if reference.startswith(_FROM_ORIGIN):
            self._in_origin[reference] = url
        elif _FROM_FOLDER.match(reference):
            self._in_folder[reference] = url
        else:
            return url
        _RESOLVED.chars += len(reference) + len(url) + _ENTRY_CHARS
        return url


def encode_query(reference: str, codec: str) -> str:
    """Escapes a query in the page's own charset, as browsers do. A path is always UTF-8."""
    if reference.isascii() or codec.startswith(_UTF8_QUERY_CODECS):
        return reference

    def escape(run: re.Match[str]) -> str:
        return quote(run[0], safe="", encoding=codec, errors="xmlcharrefreplace")

    address, hash_mark, fragment = reference.partition("#")
    path, mark, query = address.partition("?")
    return path + mark + _NOT_ASCII.sub(escape, query) + hash_mark + fragment
