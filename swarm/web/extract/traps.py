"""Signs of a crawler trap: URL shapes that no real site has, and pages that repeat others."""

import re
from collections.abc import Container, Mapping
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from swarm.web.extract.html import text_runs
from swarm.web.extract.links import Kind
from swarm.web.extract.text import text_of
from swarm.web.http.response import Response

# Deep source trees reach about 20 folders.
MAX_SEGMENTS = 32
# Search forms and analytics tags reach about 40.
MAX_PARAMETERS = 64
# Segments, or name=value pairs, that repeat an earlier one. A source tree such as
# /x/x/tree/main/x/src/main/java/x has four. Numbers are not counted: dates and ids repeat them.
MAX_REPEATS = 5
# The segments of a relative link that `feeds_itself` looks for. Few links have more.
_MAX_RELATIVE_SEGMENTS = 3

# A link that quotes the page's own URL, such as ?next=, escapes it once more each time. Real
# sign-in chains go three deep; this is five.
_ESCAPED_AGAIN = re.compile(r"%(?:25){4}|(?:amp(?:;|%3B)){4}", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")
# Times that a fingerprint ignores: a year, which a calendar's URL may hide in a timestamp; a
# footer's clock; and how long the server took. There are fewer such years than the near-duplicates
# that a domain is allowed, so a series of pages that differ only in a number is still crawled.
YEAR = r"(?:1[89]|2[0-2])\d\d"
_TIME = re.compile(rf"\b(?:{YEAR}\b|\d\d?:\d\d:\d\d|0[.,]\d{{3,}}+)")
# A date in figures, or the name of a month or a weekday with its number. In another language the
# names soon repeat in any case.
_NAME = (
    r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|(?:nov|dec)(?:ember)?|(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)"
    r"(?:day)?|week"
)
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_DATE = re.compile(
    rf"\b(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|(?:{_DAY} )?(?:{_NAME})(?:\.? {_DAY})?)\b"
)
# The numbers in the grid of any month, and those that only some months have.
_DAYS_OF_EVERY_MONTH = {str(day) for day in range(1, 29)}
_DAYS = {*_DAYS_OF_EVERY_MONTH, "29", "30", "31"}
_ID = re.compile(r"(?=.{5})\D*\d")  # A long word with a digit in it.
_NUMBER = re.compile(r"[0-9]+")


def trap_in(url: str) -> str | None:
    """Why a normalised URL looks like a crawler trap, or None if it does not."""
    # Most URLs are too short to break any rule below.
    if "?" not in url and url.count("/") <= MAX_REPEATS + 3 and "%25" not in url:
        return None
    path, _, query = url.partition("?")
    segments = path.split("/")[3:]
    if len(segments) > MAX_SEGMENTS:
        return "too many path segments"
    if _repeats_too_often(segments):
        return "repeating path segments"
    parameters = query.split("&")
    if len(parameters) > MAX_PARAMETERS:
        return "too many query parameters"
    if _repeats_too_often(parameters) or query.count("?") > MAX_REPEATS:
        return "repeating query parameters"
    if ("%25" in url or "amp" in query) and _ESCAPED_AGAIN.search(url):
        return "repeated escaping"
    return None


def fingerprint(response: Response, links: Mapping[str, Kind]) -> int:
    """A hash of a page's set of words, which near-duplicate pages share.

    It ignores times, the words of the page's own URL, and the numbers in its links. Those are all
    that differ between an empty calendar's years, or between endless sub-domains. Other numbers
    count, and so do the URLs that a page embeds, since a table or a gallery may have nothing else.
    """
    echoes = {*_WORD.findall(response.url.lower()), *_NUMBER.findall(" ".join(links))}
    words = _words_of(response) - echoes
    words.update(url for url, kind in links.items() if kind is not Kind.PAGE)
    return _hash_of(words)


def dateless_fingerprint(response: Response, links: set[str]) -> int:
    """A hash of a page's words and of `links`, which the empty pages of a calendar share."""
    words = _words_of(response, _DATE)
    if words >= _DAYS_OF_EVERY_MONTH:
        words -= _DAYS
    return _hash_of(words | links)


def feeds_itself(url: str, links: Container[str]) -> bool:
    """Whether the page has the relative link that led to it, as /x/docs/ may have `docs/`.

    A *soft 404* does: an error page that comes with status 200 for every path. So may a real page.
    """
    path = url.partition("?")[0]
    folder = path[: path.rindex("/") + 1]
    parent = folder[: folder.rindex("/", 0, -1) + 1]
    root_end = path.index("/", len("https://"))
    start = len(folder) - 1
    for _ in range(_MAX_RELATIVE_SEGMENTS):
        if start <= root_end:
            return False
        start = path.rindex("/", 0, start)
        reference = url[start + 1 :]
        if folder + reference in links:
            return True
        if len(parent + reference) > len(url) and parent + reference in links:
            return True
    return False


class Placeless(NamedTuple):
    """Hashes of a page's words, less all that its URL and its links hold."""

    exact: int
    without_ids: int  # An error page may show an id of the request.


def placeless_fingerprint(response: Response, links: Mapping[str, Kind]) -> Placeless:
    """What is the same at whichever path a soft 404 is served, even if that quotes the path."""
    echoes = set(_WORD.findall(" ".join([response.url, *links]).lower()))
    words = _words_of(response) - echoes
    return Placeless(_hash_of(words), _hash_of({word for word in words if not _ID.match(word)}))


def _words_of(response: Response, ignored: re.Pattern[str] | None = None) -> set[str]:
    # Every tag ends a word here, or "2030<a>Next</a>" would be a new one each year.
    text = "\n".join({text for text, _ in text_runs(text_of(response))}).lower()
    if ignored:
        text = ignored.sub(" ", text)
    return set(_WORD.findall(_TIME.sub(" ", " ".join(set(text.split())))))


def _hash_of(words: set[str]) -> int:
    return xxh3_64_intdigest(" ".join(sorted(words)).encode(errors="replace"))


def _repeats_too_often(parts: list[str]) -> bool:
    if len(parts) <= MAX_REPEATS + 1:
        return False
    words = [part for part in parts if not part.isdigit()]
    return len(words) - len(set(words)) > MAX_REPEATS
