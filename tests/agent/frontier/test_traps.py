"""Each crawl has no limit but the default ones, though some of those are set lower for speed."""

import re
import time
from itertools import count
from random import Random

import pytest

from swarm.agent.frontier.traps import defence
from tests.support.crawling import MadeUpWeb, answer, links, moved

SEED = "http://a.test/"


def prose(key):
    return "<p>" + Random(key).randbytes(8).hex()


@pytest.fixture
def few_near_duplicates(monkeypatch):
    monkeypatch.setattr(defence, "MAX_NEAR_DUPLICATES", 30)
    monkeypatch.setattr(defence, "SAMPLE_ONE_IN", 2)


def calendar(url):
    year = re.search(r"/cal/(\d+)", url)
    if not year:
        return prose(url)
    return f"<h1>Events in {year[1]}</h1>None. <a href={int(year[1]) + 1}>{int(year[1]) + 1}</a>"


def test_endless_empty_pages_end_and_can_be_let_go_on(tmp_path):
    ordinary = [f"{SEED}p{n}" for n in range(20)]
    web = MadeUpWeb({"/": links("/cal/7030", *ordinary), "*": calendar})
    crawl = web.crawl(tmp_path, SEED, delay=0)
    assert set(ordinary) <= set(web.urls[:22])
    assert crawl.statistics.skipped == {"trap: repeating content": 1}
    assert len(web.urls) < defence.MAX_NEAR_DUPLICATES + 200
    web.crawl(tmp_path, trap_defence=False, max_pages=crawl.statistics.pages + 5)
    assert len(web.urls) == 5


@pytest.mark.parametrize("footer", ["", "Generated in 0.{:02}{:02} seconds", "Now 12:{:02}:{:02}"])
def test_a_calendar_ends_whose_urls_hide_the_date(tmp_path, few_near_duplicates, footer):
    def month(url):
        start, random = int(url.removeprefix(SEED)), Random(url)
        date = time.gmtime(start)
        now = footer.format(*random.sample(range(60), 2))
        return time.strftime("<h1>%B %Y</h1>No events. ", date) + now + links(start + 31 * 86400)

    web = MadeUpWeb({"*": month})
    crawl = web.crawl(tmp_path, f"{SEED}1900000000", delay=0, max_pages=150)
    assert crawl.statistics.skipped == {"trap: repeating content": 1}


def test_a_trap_that_branches_ends(tmp_path, few_near_duplicates, monkeypatch):
    monkeypatch.setattr(defence, "SUSPECT_PAGES", 50)
    numbers = count()
    web = MadeUpWeb({"*": lambda url: links(*(f"/?view={next(numbers)}" for _ in range(5)))})
    crawl = web.crawl(tmp_path, SEED, delay=0)
    assert set(crawl.statistics.skipped) == {"trap: repeating content"}
    assert len(web.urls) < 300


def test_session_ids_are_left_out_of_the_duplicate_key_only(tmp_path):
    numbers = count()

    def site(url):
        session = f"{next(numbers):032x}"
        return links(f"/a?PHPSESSID={session}", f"/b;jsessionid={session}", "/c?sid=7", "/c?sid=8")

    web = MadeUpWeb({"*": site})
    web.crawl(tmp_path, SEED)
    paths = ["", f"a?PHPSESSID={0:032x}", f"b;jsessionid={0:032x}", "c?sid=7", "c?sid=8"]
    assert sorted(web.urls) == [SEED + path for path in paths]


def test_a_link_with_no_scheme_stops_repeating(tmp_path):
    web = MadeUpWeb({"*": lambda url: prose(url) + links("www.b.test/legal/", "/2020/01/01/")})
    crawl = web.crawl(tmp_path, SEED)
    assert crawl.statistics.skipped == {"trap: repeating path segments": 2}
    assert SEED + "2020/01/01/" in web.urls


@pytest.mark.parametrize(
    ("text", "reason"), [(str, "trap: repeating content"), (prose, "trap: too many sub-domains")]
)
def test_endless_sub_domains_share_one_budget(
    tmp_path, few_near_duplicates, monkeypatch, text, reason
):
    monkeypatch.setattr(defence, "MAX_SUB_DOMAINS", 100)
    numbers = count()
    web = MadeUpWeb(
        {"*": lambda url: text(url) + links(*(f"//s{next(numbers)}.a.test/" for _ in range(3)))}
    )
    crawl = web.crawl(tmp_path, SEED, scope="domain", delay=0)
    assert reason in crawl.statistics.skipped
    assert 30 < len(web.urls) <= 101


@pytest.mark.slow
def test_a_long_chain_of_real_pages_is_crawled_whole(tmp_path):
    def article(url):
        number = int(url.removeprefix(SEED))
        return prose(url) + (links(number + 1) if number < 5000 else "")

    crawl = MadeUpWeb({"*": article}).crawl(tmp_path, SEED + "1", delay=0)
    assert (crawl.statistics.pages, crawl.problems) == (5000, {})


def test_an_endless_chain_of_new_text_ends_at_the_depth_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(defence, "MAX_DEPTH", 30)
    numbers = count()
    crawl = MadeUpWeb({"*": lambda url: prose(url) + links(next(numbers))}).crawl(tmp_path, SEED)
    assert (crawl.statistics.pages, crawl.statistics.skipped) == (31, {"trap: too deep": 1})


@pytest.mark.parametrize("reference", ["{}/", "{}/index.html", "x/{}/", "../x/{}/"])
def test_a_soft_404_with_relative_links_ends(tmp_path, reference):
    names = ["about", "news", "shop", "help", "team", "jobs"]

    def error_page(url):
        return f"Sorry, no {url} here. " + " ".join(names) + links(*map(reference.format, names))

    web = MadeUpWeb({"*": error_page})
    crawl = web.crawl(tmp_path, SEED, delay=0, max_pages=400)
    assert crawl.statistics.ended == "complete"
    assert len(web.urls) < 300


def test_real_folders_within_folders_of_the_same_name_are_crawled_whole(tmp_path):
    web = MadeUpWeb({"*": lambda url: prose(url) + (links("a/", "b/") if len(url) < 24 else "")})
    assert web.crawl(tmp_path, SEED, delay=0).statistics.pages == 63


FILTER_STYLES = {
    "parameters": lambda chosen: "/shop?" + "&".join(f"{each}=1" for each in chosen),
    "one name": lambda chosen: "/shop?" + "&".join(f"f={each}" for each in sorted(chosen)),
    "a list": lambda chosen: "/shop?f=" + ",".join(chosen),
    "folders": lambda chosen: "/shop/" + "".join(f"{each}/" for each in sorted(chosen)),
}


@pytest.mark.parametrize("style", FILTER_STYLES)
def test_filters_that_combine_end_with_every_product(tmp_path, style):
    filters = [f"opt{letter}" for letter in "abcdefghijklmn"]

    def shop(url):
        chosen = re.findall("opt.", url)
        # A list shows only some, so that the filters are needed to find them all.
        first = 2 * filters.index(chosen[0]) + 2 if chosen else 0
        more = [FILTER_STYLES[style]([*chosen, each]) for each in filters if each not in chosen]
        return "" if "item" in url else links(f"/item{first}", f"/item{first + 1}", *more)

    web = MadeUpWeb({"*": shop})
    start = "shop/" if style == "folders" else "shop"
    crawl = web.crawl(tmp_path, SEED + start, delay=0, max_pages=500)
    assert len([url for url in web.urls if "item" in url]) == 30
    assert crawl.statistics.ended == "complete"
    assert len(web.urls) < 300
    assert "trap: combining filters" in crawl.statistics.skipped


@pytest.mark.parametrize(
    ("outer", "inner", "alone"),
    [("?book={}", "&chapter={}", "?book={}"), ("?cat={}", "&page={}", "?page={}")],
)
def test_a_grid_of_real_pages_is_no_combination(tmp_path, monkeypatch, outer, inner, alone):
    monkeypatch.setattr(defence, "MAX_COMBINATIONS", 0)

    def page(url):
        if url == SEED:
            return links(*(each.format(n) for n in range(5) for each in (outer, alone)))
        if "&" in url or not url.startswith(SEED + outer[:-2]):
            return ""
        return links(*(url + inner.format(n) for n in range(5)))

    web = MadeUpWeb({"*": page})
    assert web.crawl(tmp_path, SEED, delay=0).problems == {}
    assert len([url for url in web.urls if "&" in url]) == 25


def test_tracking_tags_make_no_new_page(tmp_path):
    tagged = ["/a?utm_source=x&utm_medium=y", "/a?fbclid=1", "/b?id=1&gclid=2", "/b?utm_id=3&id=1"]
    web = MadeUpWeb({"/": links(*tagged, "/c"), "/c": moved("/c?utm_source=z"), "*": ""})
    assert web.crawl(tmp_path, SEED).problems == {}
    assert sorted(web.urls) == [SEED + each for each in ["", "a", "b?id=1", "c", "c?utm_source=z"]]


@pytest.mark.parametrize("fan_out", [2, 8])
def test_frames_that_embed_new_frames_end(tmp_path, fan_out):
    numbers = count()

    def frames(url):
        return "".join(f"<iframe src=//b.test/{next(numbers)}></iframe>" for _ in range(fan_out))

    web = MadeUpWeb({"/": "<iframe src=//b.test/f></iframe>", "*": frames})
    crawl = web.crawl(tmp_path, SEED, delay=0, max_pages=1)
    assert set(crawl.statistics.skipped) == {"trap: endless embedding"}
    assert len(web.urls) <= 2 + fan_out * defence.MAX_NESTED_FRAMES


def test_style_sheets_that_import_new_ones_end(tmp_path, monkeypatch):
    monkeypatch.setattr(defence, "MAX_NESTED_OTHERS", 20)
    numbers = count()

    def sheet(url):
        imports = f'@import "{next(numbers)}.css"; @import "{next(numbers)}.css";'
        return answer(200, imports.encode(), content_type="text/css")

    web = MadeUpWeb({"/": "<link rel=stylesheet href=a.css>", "*": sheet})
    web.crawl(tmp_path, SEED, delay=0)
    assert len(web.urls) == 42


def test_a_soft_404_that_shows_an_id_of_the_request_ends(tmp_path):
    def error(url):
        request_id = Random(url).randbytes(6).hex()
        return f"Not found. Reference 7{request_id}." + links("shop/", "help/", "about/us/")

    web = MadeUpWeb({"*": error})
    crawl = web.crawl(tmp_path, SEED, delay=0, max_pages=200)
    assert crawl.statistics.ended == "complete"


@pytest.mark.parametrize("item", ["/product/{}x{}", "/?product={}0{}"])
def test_combinations_that_are_the_only_way_to_their_items_all_pass(tmp_path, monkeypatch, item):
    monkeypatch.setattr(defence, "MAX_COMBINATIONS", 5)
    pairs = [(cat, brand) for cat in range(1, 5) for brand in range(4)]
    routes = {"/": links(*(f"/?cat={cat}" for cat, _ in pairs), *(f"/?by={n}" for _, n in pairs))}
    for cat, brand in pairs:
        routes[f"/?cat={cat}"] = links(*(f"/?cat={cat}&by={each}" for each in range(4)))
        routes[f"/?cat={cat}&by={brand}"] = links(item.format(cat, brand))
    web = MadeUpWeb(routes | {"*": ""})
    assert web.crawl(tmp_path, SEED, delay=0).statistics.skipped == {}
    assert len([url for url in web.urls if "product" in url]) == len(pairs)
