import pytest

from tests.support.crawling import MadeUpWeb, links, moved

SEED = "http://a.test/"
ARTICLE, EDIT, HISTORY, LOGOUT = (
    SEED + path for path in ["Edit", "?id=a&do=edit", "?id=a&do=revisions", "logout"]
)


def wiki():
    return MadeUpWeb({"*": links(ARTICLE, EDIT, HISTORY, LOGOUT)})


def test_action_links_are_parked_until_they_are_asked_for(tmp_path):
    web = wiki()
    crawl = web.crawl(tmp_path, SEED)
    assert web.urls == [SEED, ARTICLE]
    assert crawl.statistics.skipped == {"action link": 2, "logout link": 1}
    crawl = web.crawl(tmp_path, actions=True)
    assert sorted(web.urls) == [EDIT, HISTORY]
    assert crawl.problems == {LOGOUT: "logout link"}


def test_a_logged_in_crawl_never_edits(tmp_path):
    web = wiki()
    crawl = web.crawl(tmp_path, SEED, actions=True, header=("Cookie: session=1",))
    assert sorted(web.urls) == [SEED, HISTORY, ARTICLE]
    assert crawl.problems == {EDIT: "edit link, while logged in", LOGOUT: "logout link"}


@pytest.mark.parametrize("way", [moved("/logout"), "<img src=/logout>", "<iframe src=/logout>"])
def test_no_way_leads_to_a_logout(tmp_path, way):
    web = MadeUpWeb({"/": links("/a"), "/a": way})
    assert web.crawl(tmp_path, SEED).problems == {LOGOUT: "logout link"}


def test_a_seed_and_a_redirects_target_are_fetched_whatever_they_look_like(tmp_path):
    web = MadeUpWeb({HISTORY: links("/a"), "/a": moved("/gate?returnto=/a"), "*": ""})
    web.crawl(tmp_path, HISTORY)
    assert web.urls == [HISTORY, SEED + "a", SEED + "gate?returnto=/a"]


@pytest.mark.parametrize(("verbs", "is_wiki"), [(["edit", "history"], True), (["history"], False)])
def test_a_verb_that_every_page_adds_to_its_path_is_a_command(tmp_path, verbs, is_wiki):
    places = [f"{SEED}place-{n}" for n in range(30)]
    routes = {place: links(*(f"{place}/{verb}" for verb in verbs)) for place in places}
    web = MadeUpWeb({SEED: links(*places), "*": ""} | routes)
    web.crawl(tmp_path, SEED)
    assert set(places) <= set(web.urls)
    histories = [url for url in web.urls if url.endswith("/history")]
    assert len(histories) < 15 if is_wiki else len(histories) == 30


def test_a_list_is_fetched_in_one_order_with_all_its_pages(tmp_path):
    orders = [f"/list?cat={cat}&sort={by}" for cat in "ab" for by in ["name", "date", "size"]]
    pages = [f"{SEED}list?cat=a&sort=price&page={n}" for n in (2, 3)]
    web = MadeUpWeb({"/": links(*orders), "*": links(*pages)})
    assert web.crawl(tmp_path, SEED).statistics.skipped == {"action link": 4}
    assert set(pages) <= set(web.urls)
    assert len([url for url in web.urls if "cat=b" in url]) == 1


def test_a_list_that_is_known_unsorted_is_not_fetched_sorted(tmp_path):
    web = MadeUpWeb(
        {"/": links("/list?cat=a", "/list?cat=a&sort=date", "/?sort=new&cat=b"), "*": ""}
    )
    assert list(web.crawl(tmp_path, SEED).problems) == [SEED + "list?cat=a&sort=date"]


def test_a_timeline_is_not_entered_at_every_moment(tmp_path):
    moments = [f"/changes?from=2024-05-01T10:00:0{second}Z" for second in range(5)]
    older = SEED + "changes?from=2024-04-01T10:00:00Z"
    only_way = SEED + "older?before=2024-04-01T10:00:00Z"
    routes = {"/": links("/changes", only_way, *moments), "/changes": links(older), "*": ""}
    web = MadeUpWeb(routes)
    web.crawl(tmp_path, SEED)
    assert set(web.urls) == {SEED, SEED + "changes", older, only_way}


def test_the_editions_of_a_manual_are_content(tmp_path):
    chapters = [f"{SEED}docs/{name}" for name in ["install", "use", "remove-it"]]

    def page(url):
        path, mark, query = url.partition("?")
        return links(
            *(each + mark + query for each in chapters), *(f"{path}?version={n}" for n in "12")
        )

    web = MadeUpWeb({"*": page})
    web.crawl(tmp_path, chapters[0])
    assert set(web.urls) == {c + v for c in chapters for v in ["", "?version=1", "?version=2"]}


def test_the_earlier_texts_of_a_wiki_are_not(tmp_path):
    articles = [f"{SEED}wiki/A{n}" for n in range(9)]
    web = MadeUpWeb({"*": lambda url: links(*articles, "?do=diff&version=1", "?version=1")})
    web.crawl(tmp_path, articles[0])
    assert set(articles) <= set(web.urls)
    assert len(web.urls) < len(articles) + 3
