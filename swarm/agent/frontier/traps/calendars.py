"""Ends the crawl of a calendar or a timeline, which has a page for every date.

A *calendar* is a set of URLs that differ only in a date. One of its pages is *empty* if, apart from
its dates, it says and links nothing that an earlier one did not. A page that is not empty always
has its links followed. An empty one leads on to other dates only for a while, since a real calendar
may have a pause, and the longer it has been in use the longer that pause may be.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from swarm.lru import LruCache
from swarm.web.extract.traps import YEAR
from swarm.web.urls import split

# A calendar is always followed through the first number of empty pages in a row, and never through
# more than the second. That is five years of months each way, for one that is no longer kept up.
MIN_EMPTY_PAGES = 6
MAX_EMPTY_PAGES = 120
# Between those, it is followed this far from its content, plus the time that its content spans.
# Something that happens once a year is thus always found.
PAUSE_DAYS = 366
# These bound the memory. A calendar that is forgotten gets its allowance once more.
MAX_CALENDARS = 20_000
MAX_FINGERPRINTS = 100_000

_MONTH = r"(?P<month>1[0-2]|0?[1-9])"
_DAY = r"(?P<day>3[01]|[12]\d|0?[1-9])"
_MARK = r"(?:[-/_.]|%2F|(?=\d\d))"  # With no mark before it, a number has two digits.
_DATE = rf"(?P<year>{YEAR})(?:{_MARK}{_MONTH}(?:{_MARK}{_DAY})?)?(?:(?:T|%20|\+)[^&;/]*)?"
# The date is a parameter's value or ends the path. In /2020/05/harvest it only files an article.
_WHOLE_DATE = re.compile(
    rf"(?<=[=/_-]){_DATE}(?=[&;?]|/\?|/?$|\.html?$)|(?<==)(?P<seconds>[1-9]\d{{8,9}})(?=[&;]|$)"
)
_PART_OF_DATE = re.compile(
    r"(?<=[?&;])(?:\w*(?P<month>month)|(?P<letter>m|mo)|\w*day|\w*week|d)=(?P<value>\d\d?)(?![^&;])",
    re.IGNORECASE,
)


class Dated(NamedTuple):
    """A URL taken apart into its date and the rest."""

    calendar: str
    day: float  # Since 1970, to within a few days.


def dated(url: str) -> Dated | None:
    """Reads the URL as a page of a calendar, if it can be one."""
    origin, _, target = split(url)
    date = _WHOLE_DATE.search(target)
    if date is None:
        return None
    rest = target[: date.start()] + target[date.end() :]
    if date["seconds"]:
        return Dated(origin + rest, int(date["seconds"]) / 86400)
    months = [m["value"] for m in _PART_OF_DATE.finditer(rest) if m["month"] or m["letter"]]
    month = int(date["month"] or next(iter(months), 1))
    day = (int(date["year"]) - 1970 + (month - 1) / 12) * 365.25 + int(date["day"] or 1) - 1
    # The years, the months and the days of one site are three calendars.
    unit = "day" if date["day"] else "month" if date["month"] else "year"
    return Dated(f"{unit} {origin}{_PART_OF_DATE.sub('=', rest)}", day)


def without_dates(urls: Iterable[str]) -> set[str]:
    """The URLs, with the name of its calendar in place of each that has one."""
    return {found.calendar if (found := dated(url)) else url for url in urls}


@dataclass(slots=True)
class _Calendar:
    """What the pages of one calendar have shown."""

    empty_in_a_row: int = 0
    # The earliest and the latest days with content, in order. There are two of each, since the
    # first empty page passes for content until another repeats it.
    days: list[float] = field(default_factory=list)

    def add_content(self, day: float) -> None:
        self.empty_in_a_row = 0
        self.days = sorted([*self.days, day])
        del self.days[2:-2]

    def leads_to(self, day: float) -> bool:
        if self.empty_in_a_row >= MAX_EMPTY_PAGES:
            return False
        if self.empty_in_a_row < MIN_EMPTY_PAGES or not self.days:
            return True
        first, last = self.days[0], self.days[-1]
        pause = PAUSE_DAYS + last - first
        return first - pause <= day <= last + pause


class _FirstPage(NamedTuple):
    """The first page of a calendar to show some content. Others that repeat it count as empty."""

    url_hash: int
    day: float


class Calendars:
    """The calendars that have been met lately."""

    def __init__(self) -> None:
        self._calendars = LruCache[int, _Calendar](MAX_CALENDARS)
        # By the hash of a calendar and a fingerprint, the first page that had it.
        self._first_pages = LruCache[int, _FirstPage](MAX_FINGERPRINTS)

    def add_page(self, url: str, source: str, fingerprint: int) -> bool:
        """Remembers a calendar's page, which `source` has linked. Returns True if it is empty."""
        page = dated(url)
        assert page is not None
        calendar = self._calendar(page)
        content = hash((page.calendar, fingerprint))
        first = self._first_pages.get(content) or _FirstPage(hash(url), page.day)
        self._first_pages[content] = first
        if first.url_hash != hash(url):
            calendar.empty_in_a_row += 1
            if first.day != page.day and first.day in calendar.days:
                calendar.days.remove(first.day)
            return True
        calendar.add_content(page.day)
        # A month may show nothing but the numbers of its days, so their content counts as its own.
        parent = dated(source) if source else None  # A seed has no source.
        if parent and parent.calendar != page.calendar:
            self._calendar(parent).add_content(parent.day)
        return False

    def has_run_out(self, url: str) -> bool:
        """Whether a link on an empty page goes too far into a calendar to be followed."""
        page = dated(url)
        calendar = page and self._calendars.get(hash(page.calendar))
        return page is not None and calendar is not None and not calendar.leads_to(page.day)

    def _calendar(self, page: Dated) -> _Calendar:
        name = hash(page.calendar)
        calendar = self._calendars[name] = self._calendars.get(name) or _Calendar()
        return calendar
