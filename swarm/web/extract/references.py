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
from swarm.web.urls import folder_url, normalise, resolver, route_at, split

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
_FOLDER_CHARS = 1200  # The same for a folder.
# A query is UTF-8 on pages in these codecs, and in the page's own codec on all others.
_UTF8_QUERY_CODECS = ("utf-", "replacement")
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_NOTHING_TO_FETCH = re.compile(r"\s*+(?:#|data:|\Z)")
# The commonest links that are not worth a parse.
_OTHER_SCHEMES = ("javascript:", "mailto:", "tel:")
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
        folder = _RESOLVED.folder_of(self.base, self.codec)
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
            _merge(links, folder.urls_of(references, self.base), kind)
        if self._move is not None and not links.moves_to:
            links.moves_to = next(iter(folder.urls_of([self._move], self.base)), "")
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


class _Folder:
    """The resolver of the references on one folder's pages, with the URLs that it has made.

    "/about" means the same throughout an origin, and "about" throughout a folder, so each origin
    and each folder has a table. What depends on the page itself, such as "?page=2", is not kept.
    """

    __slots__ = ("_codec", "_in_folder", "_in_origin", "_resolve")

    def __init__(self, url: str, codec: str, in_origin: dict[str, str]) -> None:
        self._codec = codec
        self._in_origin = in_origin
        self._in_folder: dict[str, str] = {}
        self._resolve = resolver(url)

    def urls_of(self, references: Iterable[str], base: str) -> Iterable[str]:
        """The normalised URLs, in order, of those references that name one."""
        in_origin, in_folder = self._in_origin.get, self._in_folder.get
        learn = self._learn
        return filter(None, [in_origin(r) or in_folder(r) or learn(r, base) for r in references])

    def _learn(self, reference: str, base: str) -> str | None:
        if reference == "#":
            return base
        encoded = reference if reference.isascii() else encode_query(reference, self._codec)
        if reference.startswith(_FROM_ORIGIN):
            table = self._in_origin
        elif _FROM_FOLDER.match(reference):
            table = self._in_folder
        else:
            return None if reference.startswith(_OTHER_SCHEMES) else normalise(encoded, base)
        if url := self._resolve(encoded):
            table[reference] = url
            _RESOLVED.chars += len(reference) + len(url) + _ENTRY_CHARS
        return url


class _ResolvedReferences:
    """A cache of the URL that each reference stands for, which starts afresh when it is full."""

    def __init__(self) -> None:
        self.chars = 0
        # Both are by URL and codec.
        self._origins: dict[tuple[str, str], dict[str, str]] = {}
        self._folders: dict[tuple[str, str], _Folder] = {}

    def folder_of(self, page_url: str, codec: str) -> _Folder:
        if self.chars > MAX_RESOLVED_CHARS:
            # A parsing thread may be using the old tables, so they are dropped and not emptied.
            self._origins = {}
            self._folders = {}
            self.chars = 0
        url = folder_url(page_url)
        folder = self._folders.get((url, codec))
        if folder is None:
            in_origin = self._origins.setdefault((split(url)[0], codec), {})
            folder = self._folders[url, codec] = _Folder(url, codec, in_origin)
            self.chars += len(url) + _FOLDER_CHARS
        return folder


_RESOLVED = _ResolvedReferences()


def encode_query(reference: str, codec: str) -> str:
    """Escapes a query in the page's own charset, as browsers do. A path is always UTF-8."""
    if reference.isascii() or codec.startswith(_UTF8_QUERY_CODECS):
        return reference

    def escape(run: re.Match[str]) -> str:
        return quote(run[0], safe="", encoding=codec, errors="xmlcharrefreplace")

    address, hash_mark, fragment = reference.partition("#")
    path, mark, query = address.partition("?")
    return path + mark + _NOT_ASCII.sub(escape, query) + hash_mark + fragment
