"""Routes that a seed names, or that a page links to without being rendered."""

import httpx
import pytest

import swarm
from swarm.agent.cluster.seeds import is_valid
from swarm.api.runner import local
from swarm.codec import pack, unpack
from swarm.web.seeds.lists import Seed, parse_seed
from tests.support.browsing import SCRIPT, SHELL, ScriptedBrowser
from tests.support.crawling import MadeUpWeb, answer, links

HOME = "http://a.test/"
GUIDE = HOME + "#/guide"


async def show_path(tab):
    return f"<h1>At {tab.path}</h1>"


def crawl(folder, pages, *seeds, **options):
    web, browser = MadeUpWeb({"/app.js": SCRIPT, **pages}), ScriptedBrowser(show_path)
    return web, browser, web.crawl(folder, *seeds, with_browser=browser, **options)


@pytest.mark.parametrize(
    "listed", [[GUIDE], [f"7,{GUIDE}"], ["rank,url,scope", f"7,{GUIDE},page"], [HOME, GUIDE, GUIDE]]
)
def test_a_seed_gives_its_route_and_the_page_that_shows_it(tmp_path, listed):
    web, browser, result = crawl(tmp_path, {"/": SHELL}, listed=listed)
    assert sorted(browser.urls) == [HOME, GUIDE]
    assert web.urls == [HOME, HOME + "app.js"]
    assert (result.statistics.ended, result.statistics.pages) == ("complete", 2)


@pytest.mark.parametrize("fragment", ["#", "#top", "#/", "#!", "#!/", "#top#/guide"])
def test_other_fragments_of_a_seed_are_dropped(fragment):
    assert parse_seed(HOME + fragment) == parse_seed(HOME)


def test_a_request_keeps_its_route_only_if_it_is_a_plain_get():
    assert swarm.Request(GUIDE).as_seed() == parse_seed(GUIDE) != parse_seed(HOME)
    assert swarm.Request(GUIDE, json=1).as_seed() == swarm.Request(HOME, json=1).as_seed()


@pytest.mark.parametrize("render", ["auto", "never"])
def test_a_program_follows_a_route(render, monkeypatch):
    monkeypatch.setattr(local, "users_browser", lambda settings: ScriptedBrowser(show_path)(None))
    web = MadeUpWeb({"/": links("/app#/guide"), "/app": SHELL, "/app.js": SCRIPT})
    options = {"delay": 0, "sitemaps": False, "follow": False, "render": render}
    with swarm.crawl(HOME, transport=web, **options) as pages:
        home = next(pages)
        home.follow(home.links[0], data=1)
        home.follow("app#/api", data=2)
        found = {page.data: (page.url, page.requested_url, page.rendered) for page in pages}
    guide, api, plain = HOME + "app#/guide", HOME + "app#/api", HOME + "app"
    rendered = {1: (guide, guide, True), 2: (api, api, True)}
    assert found == (rendered if render == "auto" else {1: (plain, plain, False)})


def test_a_seed_as_the_first_release_stored_it_has_no_route():
    seed = unpack(Seed, pack((HOME, None, False)))
    assert is_valid(seed)
    assert seed.without_route() == parse_seed(HOME)


def test_with_rendering_off_a_route_changes_nothing(tmp_path):
    pages = {"/": SHELL + links("#/api", "/app#!/x"), "/app": SHELL}
    web, browser, result = crawl(tmp_path / "a", pages, GUIDE, render="never")
    pages["/"] = SHELL + links("#", "/app")
    plain_web, _, plain = crawl(tmp_path / "b", pages, HOME, render="never")
    assert (web.hits, browser.urls) == (plain_web.hits, [])
    assert result.outcomes.keys() == plain.outcomes.keys()


def test_a_resume_that_renders_takes_the_route_of_a_seed_given_again(tmp_path):
    crawl(tmp_path, {"/": SHELL}, GUIDE, render="never")
    web, browser, _ = crawl(tmp_path, {"/": SHELL}, GUIDE, render="auto")
    assert (web.urls, browser.urls) == ([], [GUIDE])
    _, browser, _ = crawl(tmp_path, {"/": SHELL}, GUIDE)
    assert browser.urls == []


def test_a_route_follows_a_redirect(tmp_path):
    pages = {"/app": answer(301, location="/app/"), "/app/": SHELL}
    _, browser, _ = crawl(tmp_path, pages, HOME + "app#/guide")
    assert sorted(browser.urls) == [HOME + "app/", HOME + "app/#/guide"]


def test_the_route_of_a_bare_seed_falls_back_to_http(tmp_path):
    refused = httpx.ConnectError("refused")
    pages = {"https://a.test/robots.txt": refused, "https://a.test/": refused, "/": SHELL}
    _, browser, _ = crawl(tmp_path, pages, "a.test/#/guide")
    assert sorted(browser.urls) == [HOME, GUIDE]


def test_routes_do_not_use_up_a_limit_before_their_page(tmp_path):
    seeds = [f"{HOME}#/{n}" for n in range(9)]
    _, browser, _ = crawl(tmp_path, {"/": SHELL}, *seeds, max_pages=2)
    assert len(browser.urls) == 2
    assert HOME in browser.urls


def test_a_seed_whose_page_is_missing_has_failed(tmp_path):
    _, browser, result = crawl(tmp_path, {}, GUIDE)
    assert browser.urls == []
    assert result.statistics.has_failed


def test_a_page_that_is_not_rendered_leads_to_routes(tmp_path):
    wanted = ["app#/guide", "app#!/api?a=1&b=2"]
    unwanted = ["app#/logout", "app#/private", "app#top", "#/own", "http://b.test/#/far"]
    pages = {"/": links(*wanted, *unwanted), "/app": SHELL}
    options = {"auth": ("a.test=kim:pw",), "exclude": ("private",)}
    web, browser, result = crawl(tmp_path, pages, HOME, **options)
    assert sorted(browser.urls) == sorted(HOME + each for each in ["app", *wanted])
    assert web.urls == [HOME, HOME + "app", HOME + "app.js"]
    assert result.statistics.pages == 4


def test_a_route_needs_scripts_and_a_link_that_may_be_followed(tmp_path):
    nofollow = '<meta name="robots" content="nofollow">' + links("/app#/guide")
    pages = {"/": links("/plain#/x", "/shy"), "/plain": "Text", "/shy": nofollow, "/app": SHELL}
    _, browser, _ = crawl(tmp_path, pages, HOME)
    assert browser.urls == []


def test_with_no_browser_a_link_to_a_route_is_a_link_to_its_url(tmp_path):
    result = MadeUpWeb({"/": links("/app#/guide"), "/app": SHELL}).crawl(tmp_path, HOME)
    assert result.statistics.pages == 2
