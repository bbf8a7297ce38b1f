"""Seeds as people type them, one at a time or in a list."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import BinaryIO, NamedTuple, Self

from swarm.codec import extensible
from swarm.errors import UsageError
from swarm.web.http.request import Request
from swarm.web.seeds.rows import MAX_LINE_CHARS, Rows
from swarm.web.urls import MAX_URL_CHARS, normalise, route_at, split

# A title above a table's header is seldom more than a few lines long.
MAX_TITLE_LINES = 20
# What `--scope` and `--max-depth` take, and so the columns that stand in for them.
SCOPES = ("page", "prefix", "site", "domain", "all")
MAX_SEED_DEPTH = 10**6

_WRAPPING = ' \t\r\n\xa0\u200b\ufeff"“”‘’<>'  # noqa: RUF001
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*+):(?!\d+(?:[/?#]|$))", re.IGNORECASE)
_AUTHORITY = re.compile(r"[/\\]*+([^/\\?#]*+)")
_HOST = re.compile(r"(?:[a-z0-9_-]+\.)*[a-z0-9_-]+\.?|\[.+\]")
_IPV4 = re.compile(r"[\d.]+")
_SECOND_URL = re.compile(r"\shttps?://", re.IGNORECASE)
# A domain or a URL that normalising leaves as it is. Nearly every line of a long list is one.
_PLAIN = re.compile(
    r"(https?://)?+(?:(?!xn--)[a-z0-9-]{1,40}+\.){1,5}+(?!txt|[ct]sv|xlsx)[a-z]{2,20}+"
    r"(/(?!\.)(?:[\w?=&~+-]++|\.|/(?!\.)){0,100}+)?+",
    re.ASCII,
)

_NOTE = re.compile(r"\s#")
_LIST_MARK = re.compile(r"(?:(\d{1,18})[.):]?|[-*•]) +(?=\S+$)")
_RANK = re.compile(r"[0-9]{1,15}")
_THOUSANDS = re.compile(r"\d{1,3}(?:[,. '\xa0\u202f]\d{3}){1,5}")
_NUMBER = re.compile(r"\d{1,15}(?:[.,]\d+)?(?:[eE]\+?0?\d)?")
_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
_PLURAL = re.compile(r"(?<=ss)es$|(?<!s)s$")
# Best first: a table with both a URL and a domain means the URL.
_URL_HEADINGS = [
    "url", "uri", "seed", "website", "homepage", "origin", "domain", "hostname", "host", "link",
    "site", "address",
]  # fmt: skip
_LONE_HEADING_WORDS = {*_URL_HEADINGS, "name", "page", "web", "start", "root", "full", "list"}


@extensible
class Seed(NamedTuple):
    """A URL to start from, with the rank, the scope and the depth that a list gives it, if any.

    `bare` says that it had no scheme: `url` is then https, and http is worth a try.
    """

    url: str
    rank: int | None
    bare: bool
    scope: str = ""  # One of `SCOPES`.
    depth: int | None = None
    # The site has shown by a redirect that this seed names a folder, though it ends in no slash.
    is_folder: bool = False
    # A program's `swarm.Request` sets these. A route, such as `#/guide`, is a `request` too.
    request: bytes = b""  # As `Request.packed` gives it.
    data: bytes = b""
    links: bool = True

    @property
    def is_plain(self) -> bool:
        return self.links and not (self.request or self.data)

    def without_route(self) -> Self:
        """The seed for the page whose scripts show this one's route. With no route, it is this."""
        if self.request and Request.unpacked(self.url, self.request).route:
            return self._replace(request=b"")
        return self


def parse_seed(text: str) -> Seed:
    """A URL or a bare domain. Raises `UsageError` for anything else."""
    text = text.strip(_WRAPPING)
    if text[:1] == text[-1:] == "'":
        text = text[1:-1]
    scheme = _SCHEME.match(text)
    authority = _AUTHORITY.findall(text[scheme.end() if scheme else 0 :])[0]
    if "@" in authority and not text.startswith("mailto:"):
        # The text is not shown, since it may hold a password.
        raise UsageError("a seed cannot hold a user name or a password: give them with --auth")
    if scheme and scheme[1].lower() not in ("http", "https"):
        raise _bad(text, "is not an http or https URL")
    if len(text) > MAX_URL_CHARS:
        raise _bad(text, f"is longer than {MAX_URL_CHARS} characters")
    if "\ufffd" in text or "\0" in text:
        raise _bad(text, "has a character that was not decoded: save the list as UTF-8")
    if "\t" in text or "\n" in text or _SECOND_URL.search(text):
        raise _bad(text, "is more than one URL: give each on its own")
    url = normalise(text if scheme else "https://" + text)
    host = split(url)[1] if url else ""
    if not url or not _HOST.fullmatch(host):
        raise _bad(text, "is not a URL or a domain name")
    if not scheme:
        # The URL standard would read a count or a price as an address: "1.5" is 1.0.0.5.
        is_number = _IPV4.fullmatch(host) and not text.startswith(host)
        is_word = "." not in host.rstrip(".") and ":" not in authority and host != "localhost"
        if is_number or is_word or (text[0] in "/\\" and text[:2] != "//"):
            raise _bad(text, "is not a URL or a domain name")
        if host.endswith((".txt", ".csv", ".tsv", ".xlsx")):
            raise _bad(text, "looks like a file's name: give a list of seeds with --seeds")
    if "#" in text and (found := route_at(text[text.index("#") :], url)):
        _, route = found
        return Seed(url, None, not scheme, request=Request(url, route=route).packed())
    return Seed(url, None, not scheme)


def _plain_seed(text: str) -> Seed | None:
    """What `parse_seed` gives, in a fraction of the time, or None if the text needs that."""
    plain = _PLAIN.fullmatch(text)
    if plain is None or len(text) > MAX_URL_CHARS // 2:
        return None
    scheme, path = plain.groups()
    url = text if scheme else "https://" + text
    return Seed(url if path else url + "/", None, not scheme)


def _bad(text: str, why: str) -> UsageError:
    _, at, shown = text.rpartition("@")  # What comes before may be a password.
    return UsageError(f"{('…@' if at else '') + shown[:80]!r} {why}")


def read_seeds(stream: BinaryIO, on_bad: Callable[[int, str], None]) -> Iterator[Seed]:
    """The seeds of a plain list or a table, streamed. `on_bad` gets a line's number and its fault.

    Raises `UsageError` if the stream is not text at all.
    """
    return seeds_in(Rows(stream), on_bad)


def seeds_in(rows: Rows, on_bad: Callable[[int, str], None]) -> Iterator[Seed]:
    """As `read_seeds`. It takes no row beyond that of the seed which it yields."""
    header: _Header | None = None
    # Until the first seed, a bad line may yet turn out to be the title above a header.
    titles: list[tuple[int, str]] = []
    started = False
    for number, cells in rows:
        try:
            if not cells:
                raise UsageError(f"the line is longer than {MAX_LINE_CHARS} characters")
            seed = header.seed_in(cells) if header else _seed_in(cells)
        except UsageError as error:
            if header and cells == header.cells:
                continue  # Two files were joined.
            # A title such as "Sites" passes for a header until the real one, with more columns.
            heading = None if started else _Header.parse(cells)
            if heading and (header is None or heading.width > header.width):
                header = heading
                rows.expect_columns(len(cells))
                titles.clear()
                continue
            titles.append((number, str(error)))
            if not started and len(titles) <= MAX_TITLE_LINES:
                continue
            seed = None
        started = True
        while titles:
            on_bad(*titles.pop(0))
        if seed:
            yield seed
    for title in titles:
        on_bad(*title)


class _Header(NamedTuple):
    """A table's header row, with the columns that may hold a URL, best first, and the others."""

    cells: list[str]
    url_columns: list[int]
    rank_column: int | None
    scope_column: int | None
    depth_column: int | None

    @property
    def width(self) -> int:
        return _count_filled(self.cells)

    @classmethod
    def parse(cls, cells: list[str]) -> Self | None:
        """The header in `cells`, or None if they are not one.

        It is strict, so that a bad first line such as "1,not a url" is still reported.
        """
        if any(cell.isdigit() or "://" in cell for cell in cells):
            return None
        words = [{_PLURAL.sub("", word.lower()) for word in _WORD.findall(c)} for c in cells]
        if _count_filled(cells) == 1 and (
            not set().union(*words) <= _LONE_HEADING_WORDS or "." in "".join(cells)
        ):
            return None
        # Of two columns with the same word, the plainer heading wins: "URL" over "Logo URL".
        by_heading = (
            sorted((i for i, own in enumerate(words) if name in own), key=lambda i: len(words[i]))
            for name in _URL_HEADINGS
        )
        ranks = [i for i, own in enumerate(words) if own & {"rank", "ranking", "position"}]
        ranks += [i for i, cell in enumerate(cells) if cell.lower() in ("#", "no", "no.", "nr")]
        scope = _column_named("scope", cells)
        depth = _column_named("depth", cells)
        urls = [i for i in dict.fromkeys(chain(*by_heading)) if i not in (*ranks, scope, depth)]
        return cls(cells, urls, ranks[0] if ranks else None, scope, depth) if urls else None

    def seed_in(self, cells: list[str]) -> Seed:
        if len(self.cells) == 1 or len(cells) == 1:
            return _seed_in(cells)
        cells = cells + [""] * (len(self.cells) - len(cells))
        _, seed = _first_seed((i, cells[i]) for i in self.url_columns)
        if self.rank_column is not None:
            seed = seed._replace(rank=_whole_number(cells[self.rank_column]))
        if self.scope_column is not None:
            seed = seed._replace(scope=_scope(cells[self.scope_column]))
        if self.depth_column is not None:
            seed = seed._replace(depth=_depth(cells[self.depth_column]))
        return seed


def _column_named(name: str, cells: list[str]) -> int | None:
    """The column headed "depth", "Max depth" or "crawl_depth", say, and not "Water depth"."""
    heading = re.compile(rf"(?:(?:max|maximum|crawl|seed|link)[-_. ]*)?{name}", re.IGNORECASE)
    return next((i for i, cell in enumerate(cells) if heading.fullmatch(cell)), None)


def _scope(cell: str) -> str:
    if cell and cell.lower() not in SCOPES:
        raise _bad(cell, f"is no scope: write one of {', '.join(SCOPES)}, or leave it empty")
    return cell.lower()


def _depth(cell: str) -> int | None:
    depth = _whole_number(cell)
    if cell and (depth is None or depth > MAX_SEED_DEPTH):
        raise _bad(cell, f"is no depth: write a number from 0 to {MAX_SEED_DEPTH:,}, or nothing")
    return depth


def _count_filled(cells: list[str]) -> int:
    return len([cell for cell in cells if cell])


def _seed_in(cells: list[str]) -> Seed:
    """With no header to go by: the first URL, else the first domain, and the first whole number."""
    if len(cells) == 1:
        if seed := _plain_seed(cells[0]):
            return seed
        text = _NOTE.split(cells[0], maxsplit=1)[0].strip()
        mark = _LIST_MARK.match(text)
        if not mark:
            return parse_seed(text)
        cells = [mark[1] or "", text[mark.end() :]]
    elif len(cells) == 2 and _RANK.fullmatch(cells[0]) and (seed := _plain_seed(cells[1])):
        return Seed(seed.url, int(cells[0]), seed.bare)
    candidates = [(i, cell) for i, cell in enumerate(cells) if not cell.isdigit()]
    candidates.sort(key=lambda candidate: ("://" not in candidate[1], "." not in candidate[1]))
    column, seed = _first_seed(candidates)
    ranks = (_whole_number(cell) for i, cell in enumerate(cells) if i != column)
    return seed._replace(rank=next((rank for rank in ranks if rank is not None), None))


def _first_seed(candidates: Iterable[tuple[int, str]]) -> tuple[int, Seed]:
    """The first cell that holds a seed, with its column. If none does, raises the first error."""
    errors = []
    for column, cell in candidates:
        if cell:
            try:
                return column, parse_seed(cell)
            except UsageError as error:
                errors.append(error)
    raise errors[0] if errors else UsageError("the row has no URL or domain name")


def _whole_number(cell: str) -> int | None:
    """A whole number, however a spreadsheet shows it: 3000, 3,000, 3.000, 3000,0 or 3E+03."""
    if _THOUSANDS.fullmatch(cell):
        return int(re.sub(r"\D", "", cell))
    if _NUMBER.fullmatch(cell) and (number := float(cell.replace(",", "."))).is_integer():
        return int(number) if number < 2**63 else None
    return None
