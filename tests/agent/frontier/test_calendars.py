"""Calendars and timelines end soon, and lose no content to that."""

import calendar
import re
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.agent.frontier.traps import calendars
from swarm.agent.frontier.traps.calendars import dated
from tests.support.crawling import MadeUpWeb, links

SEED = "http://a.test/"
TODAY = date(2024, 6, 1)
PARKED = "trap: empty calendar"
FINNISH = "tammi helmi maalis huhti touko kesä heinä elo syys loka marras joulu".split()  # noqa: SIM905
MONTH_URLS = {
    "path": lambda day: f"/events/{day:%Y/%m}/",
    "file": lambda day: f"/events-{day:%Y-%m}.html",
    "parameters": lambda day: f"/cal.php?month={day.month}&year={day.year}&room=4",
    "compact": lambda day: f"/?m={day:%Y%m}",
    "seconds": lambda day: f"/view?time={calendar.timegm(day.timetuple())}",
    "timeline": lambda day: f"/changes?from={day}&back=30",
}


def months_from(day, count):
    year, month = divmod(day.year * 12 + day.month - 1 + count, 12)
    return date(year, month + 1, 1)


def site(url_of, step, content, heading=lambda day: f"{day:%A, %B %-d, %Y}"):
    """A calendar whose pages are known only from their neighbours."""
    days = {SEED + url_of(TODAY)[1:]: TODAY}

    def page(url):
        if url not in days:
            return f"The story of {url}."
        day = days[url]
        neighbours = {url_of(each): each for each in (step(day, -1), step(day, 1))}
        days.update({SEED + path[1:]: each for path, each in neighbours.items()})
        return f"<h1>{heading(day)}</h1>{content(day) or 'No events.'}" + links(*neighbours)

    return MadeUpWeb({"/": links(url_of(TODAY)), "*": page})


def events_in(months):
    days = {months_from(TODAY, count): f"/event/{abs(count)}" for count in months}
    return lambda day: day in days and f"<a href={days[day]}>Meeting</a>"


def events_fetched(web):
    return {-int(url.rpartition("/")[2]) for url in web.urls if "/event/" in url}


@pytest.mark.parametrize("style", MONTH_URLS)
def test_a_calendar_ends_about_a_year_from_its_content(tmp_path, style):
    web = site(MONTH_URLS[style], months_from, events_in([0, -1]))
    crawl = web.crawl(tmp_path, SEED, delay=0, max_pages=200)
    assert events_fetched(web) == {0, -1}
    assert (crawl.statistics.skipped, crawl.statistics.ended) == ({PARKED: 2}, "complete")
    assert 24 < len(web.urls) < 40


def test_a_seed_may_be_a_page_of_a_calendar(tmp_path):
    web = MadeUpWeb({"*": "The annual report."})
    crawl = web.crawl(tmp_path, SEED + "reports/2024/", delay=0)
    assert (crawl.statistics.pages, crawl.statistics.ended) == (1, "complete")


def test_what_is_parked_can_be_fetched(tmp_path):
    web = site(MONTH_URLS["path"], months_from, events_in([0]))
    crawl = web.crawl(tmp_path, SEED, delay=0)
    web.crawl(tmp_path, trap_defence=False, max_pages=crawl.statistics.pages + 5)
    assert len(web.urls) == 5


@pytest.mark.parametrize(
    "months",
    [[0, -12, -24, -36], [0, -6, -12, -18, -46], [-50, -51]],
    ids=["once a year", "a long pause", "given up years ago"],
)
def test_events_beyond_empty_months_are_found(tmp_path, months):
    web = site(MONTH_URLS["path"], months_from, events_in(months))
    assert web.crawl(tmp_path, SEED, delay=0, max_pages=300).statistics.ended == "complete"
    assert events_fetched(web) == set(months)


def test_a_grid_in_another_language_ends(tmp_path):
    def grid(day):
        _, length = calendar.monthrange(day.year, day.month)
        return f"{FINNISH[day.month - 1]}kuu" + "".join(f"<td>{n + 1}" for n in range(length))

    web = site(MONTH_URLS["parameters"], months_from, events_in([]), grid)
    assert web.crawl(tmp_path, SEED, delay=0, max_pages=160).statistics.ended == "complete"


def test_a_calendar_of_days_ends(tmp_path):
    web = site(lambda day: f"/day/{day}", lambda day, n: day + timedelta(n), events_in([0, -1]))
    web.crawl(tmp_path, SEED, delay=0, max_pages=400)
    assert events_fetched(web) == {0, -1}
    assert len(web.urls) < 2 * calendars.MAX_EMPTY_PAGES


@pytest.mark.parametrize(
    "content",
    [
        lambda day: f"Rain: {day.toordinal() % 29} mm. Wind: {day.toordinal() % 7} knots.",
        lambda day: f"<a href=/minutes/{day:%Y-%m}.pdf>Minutes</a>",
        lambda day: f"<img src=/strips/{day}.png>",
    ],
    ids=["small numbers", "a file", "a picture"],
)
def test_pages_that_differ_in_little_are_not_empty(tmp_path, content):
    first = months_from(TODAY, -70)
    url_of = MONTH_URLS["path"]
    web = site(url_of, months_from, lambda day: first <= day <= TODAY and content(day))
    web.crawl(tmp_path, SEED, delay=0)
    assert SEED + url_of(first)[1:] in web.urls


def test_months_that_show_only_the_numbers_of_their_days_lose_no_day(tmp_path):
    months = [f"/paper/{months_from(TODAY, -n):%Y/%m}" for n in range(130)]

    def page(url):
        if re.search(r"\d{4}/\d\d$", url):
            return f"<a href={url}/01>1</a>"
        return f"Issue {url.replace('/', 'x')}"

    web = MadeUpWeb({"/": links(*months), "*": page})
    assert web.crawl(tmp_path, SEED, delay=0).statistics.pages == 261


@pytest.mark.parametrize(
    "path", ["2020/05/harvest", "item/12345", "?id=20201", "minutes/2020-05.pdf", "?page=3", ""]
)
def test_other_urls_are_of_no_calendar(path):
    assert dated(SEED + path) is None


@given(st.sampled_from(list(MONTH_URLS.values())), st.dates(date(1980, 1, 1), date(2200, 1, 1)))
def test_any_month_is_read_with_its_calendar(url_of, day):
    day = day.replace(day=1)
    found = dated(SEED + url_of(day)[1:])
    assert found.calendar == dated(SEED + url_of(TODAY)[1:]).calendar
    assert abs(found.day - (day - date(1970, 1, 1)).days) < 5
