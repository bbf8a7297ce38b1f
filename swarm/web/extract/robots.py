"""robots.txt, by RFC 9309, with `Crawl-delay` and `Sitemap`.

Rules and URLs are brought to one spelling before they are compared. The longest matching rule
decides, and `Allow` wins a tie. A match never backtracks, whatever its wildcards.
"""

import re
import string
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from swarm.web.extract.headers import escape_header
from swarm.web.urls import normalise

# The RFC asks crawlers to read at least 500 KiB, and Google reads no more.
MAX_ROBOTS_BYTES = 512 * 2**10
# Its host waits while it is fetched, so we fetch no more than that and room for framing.
MAX_ROBOTS_WIRE_BYTES = 4 * MAX_ROBOTS_BYTES

# What a rule or a sitemap costs in Python objects, beside its text.
_ITEM_BYTES = 300

# A missing colon is forgiven, and so are the usual misspellings: the owner's wish is plain.
_LINE = re.compile(
    r"[ \t]*+(?:(?P<agent>user[- ]?agent)|(?P<allow>allow)|(?P<disallow>di(?:ss?a|as)ll?[oa]w)"
    r"|(?P<delay>crawl[- ]?delay)|(?P<sitemap>site-?map))(?=[ \t]*+:|[ \t]++\S++[ \t]*+$)",
    re.IGNORECASE | re.ASCII,
)
_TOKEN = re.compile(r"[A-Za-z0-9_-]+")
_SECONDS = re.compile(r"(\d++[.,]?\d*+|\.\d++) ?(?:s|secs?|seconds?)?", re.ASCII | re.IGNORECASE)
# These mean the same escaped or not. So do "/" and "?", but only in a query.
_UNESCAPED = frozenset(string.ascii_letters + string.digits + "-._~:[]@!&()+,;=")
# "*" and "$" are escaped too, which is how a rule names them literally; "'", as browsers do.
_NOT_CANONICAL = re.compile(r"%[0-9a-fA-F]{2}|[^A-Za-z0-9._~:/?\[\]@!&()+,;=-]")


class _Rule(NamedTuple):
    """One Allow or Disallow line, split at its wildcards.

    Rules compare in order of precedence: the longer is greater, and then the one that allows.
    """

    length: int
    allow: bool
    prefix: str  # Up to the first wildcard.
    pieces: tuple[str, ...]  # After each wildcard.
    anchored: bool  # It ends in "$", so it must match to the end of the URL.

    @classmethod
    def parse(cls, pattern: str, allow: bool) -> Self:
        anchored = pattern.endswith("$")
        escaped = "*".join(map(_canonical, pattern.removesuffix("$").split("*")))
        prefix, *pieces = _with_plain_query(escaped).split("*")
        length = len("*".join([prefix, *pieces]))
        if anchored:
            length += len("$")
        # "**" means no more than "*". An empty last piece stays, since it stands for "*$".
        pieces = [piece for piece in pieces[:-1] if piece] + pieces[-1:]
        return cls(length, allow, prefix, tuple(pieces), anchored)

    def matches_after_prefix(self, target: str) -> bool:
        position = len(self.prefix)
        for piece in self.pieces:
            position = target.find(piece, position)
            if position < 0:
                return False
            position += len(piece)
        if not self.anchored:
            return True
        return target.endswith(self.pieces[-1]) if self.pieces else position == len(target)


class Robots:
    """The rules, crawl delay and sitemaps that one robots.txt gives one crawler.

    Rules are indexed by the text before their first wildcard, so a URL is tried only against those
    that it starts with. `size` is roughly the bytes of memory that this object holds.
    """

    __slots__ = ("_by_prefix", "_prefix_lengths", "delay", "sitemaps", "size")

    def __init__(
        self, rules: Iterable[_Rule] = (), delay: float | None = None, sitemaps: Iterable[str] = ()
    ) -> None:
        self.delay = delay
        self.sitemaps = tuple(sitemaps)
        self.size = _ITEM_BYTES + sum(_ITEM_BYTES + len(url) for url in self.sitemaps)
        self._by_prefix: dict[str, list[_Rule]] = {}
        for rule in sorted(rules, reverse=True):
            self._by_prefix.setdefault(rule.prefix, []).append(rule)
            self.size += _ITEM_BYTES + rule.length + 60 * len(rule.pieces)
        self._prefix_lengths = sorted({len(prefix) for prefix in self._by_prefix})

    @classmethod
    def parse(cls, body: bytes, token: str, url: str) -> Self:
        """Reads the file fetched from `url` for the crawler named `token`. Nothing is an error.

        Pass more than `MAX_ROBOTS_BYTES` of a longer file, so that its cut line is left out.
        """
        token = token.lower()
        rules: dict[str, set[_Rule]] = {}
        delays: dict[str, float] = {}
        sitemaps: dict[str, None] = {}
        group: set[str] = set()  # Which of `token` and "*" the present group names.
        latest: set[str] = set()  # Which the latest unbroken run of User-agent lines names.
        has_rules = False  # Whether the present group has any, so that the next name ends it.
        previous = ""
        for key, value in _records(body):
            if key == "agent":
                if has_rules:
                    group = set()
                    has_rules = False
                if previous != "agent":
                    latest = set()
                name = "*" if value.split()[:1] == ["*"] else product_token(value).lower()
                if name and name in (token, "*"):
                    group.add(name)
                    latest.add(name)
                    rules.setdefault(name, set())
            elif key == "sitemap":
                if value and (sitemap := normalise(escape_header(value), url)):
                    sitemaps[sitemap] = None
            elif key == "delay":
                # The RFC lets no such line end a group, yet it is meant for the names just above.
                if seconds := _SECONDS.fullmatch(value):
                    for name in latest:
                        delays[name] = max(delays.get(name, 0), float(seconds[1].replace(",", ".")))
            else:
                has_rules = True
                if value.startswith(("/", "*")):
                    for name in group:
                        rules[name].add(_Rule.parse(value, allow=key == "allow"))
            previous = key
        ours = token if token in rules else "*"
        return cls(rules.get(ours, ()), delays.get(ours), sitemaps)

    def allows(self, url: str) -> bool:
        """Whether the normalised `url`, of this file's origin, may be fetched."""
        if not self._by_prefix:
            return True
        target = _canonical(url[url.index("/", 8) :])
        best = self._best_rule(target)
        # A rule such as "/*%2F" does not say whether it means the path or the query.
        if "%" in target and (plain := _with_plain_query(target)) != target:
            best = max(best, self._best_rule(plain))
        _, allowed = best
        return allowed or target == "/robots.txt"

    def _best_rule(self, target: str) -> tuple[int, bool]:
        """The length of the rule that decides, and whether it allows."""
        best = (0, True)
        for length in self._prefix_lengths:
            if length > len(target):
                break
            for rule in self._by_prefix.get(target[:length], ()):
                if rule.matches_after_prefix(target):
                    best = max(best, (rule.length, rule.allow))
                    break  # The others with this prefix have lower precedence.
        return best


ALLOW_ALL = Robots()


def product_token(user_agent: str) -> str:
    """The name that a `User-Agent` goes by in robots.txt: "Swarm" for "Swarm/1.0 (+https://…)"."""
    _, compatible, rest = user_agent.partition("(compatible;")
    match = _TOKEN.match((rest if compatible else user_agent).lstrip())
    return match[0] if match else ""


def _records(body: bytes) -> Iterator[tuple[str, str]]:
    """The key and value of each line that parses. A value has one character for each byte."""
    if len(body) > MAX_ROBOTS_BYTES:
        ends = (body.rfind(end, 0, MAX_ROBOTS_BYTES + 1) for end in (b"\n", b"\r"))
        body = body[: max(0, *ends)]
    if body.startswith((b"\xff\xfe", b"\xfe\xff")):
        body = body.decode("utf-16", "replace").encode()
    for raw in body.lstrip(b"\xef\xbb\xbf").splitlines():
        line = raw.decode("latin-1").partition("#")[0]
        if (match := _LINE.match(line)) and match.lastgroup:
            yield match.lastgroup, line[match.end() :].lstrip(" \t").removeprefix(":").strip(" \t")


def _canonical(text: str) -> str:
    """A path or pattern with its percent-encoding in the one form that we compare."""
    return _NOT_CANONICAL.sub(_canonical_character, text)


def _with_plain_query(canonical: str) -> str:
    path, mark, query = canonical.partition("?")
    return path + mark + query.replace("%2F", "/").replace("%3F", "?")


def _canonical_character(match: re.Match[str]) -> str:
    code = int(match[0][1:], 16) if len(match[0]) == 3 else ord(match[0])
    return chr(code) if chr(code) in _UNESCAPED else f"%{code:02X}"
