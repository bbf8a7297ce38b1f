"""How far a crawl goes from each seed: its scope, its depth, its moves and the extra hops."""

import pytest

from tests.support.crawling import MadeUpWeb, answer, links, moved

A, B, C = "http://a.test/", "http://b.test/", "http://c.test/"


def chains(url):
    """Each page links the next of its folder, and its host's /other/0."""
    folder, _, number = url.rpartition("/")
    return links(f"{folder}/{min(int(number) + 1, 4)}", "/other/4")


def chain(folder, last):
    return [f"{folder}{n}" for n in range(last + 1)]


@pytest.mark.parametrize("by_https", [False, True])
def test_a_seed_that_proves_to_be_a_folder_is_the_whole_prefix(tmp_path, by_https, caplog):
    caplog.set_level("INFO")
    home = "https://a.test/~kim" if by_https else A + "~kim"
    sitemap = "<urlset><url><loc>http://a.test/~lee/listed</loc></url></urlset>"
    web = MadeUpWeb(
        {
            A + "~kim": moved(home),
            home: moved(home + "/"),
            "/sitemap.xml": answer(200, sitemap.encode(), content_type="application/xml"),
            "*": links("cv", "/~lee/", "/"),
        }
    )
    web.crawl(tmp_path, A + "~kim", scope="prefix")
    assert set(web.urls) == {A + "~kim", home, home + "/", home + "/cv"}
    assert f"its scope is {home}/" in caplog.text
    web.crawl(tmp_path, A + "~kim", recrawl=True)
    assert set(web.urls) == {A + "~kim", home, home + "/", home + "/cv"}


@pytest.mark.parametrize(
    "move",
    [
        moved(B + "index.html"),
        answer(307, location=B + "index.html"),
        answer(200, refresh=f"0; url={B}index.html"),
        f'<meta http-equiv=refresh content="0;url={B}index.html">',
        f'<script>location = "{B}index.html"</script>',
    ],
)
def test_every_way_of_moving_takes_the_crawl_along(tmp_path, move):
    web = MadeUpWeb({A: move, "*": links("about.html", C)})
    web.crawl(tmp_path, A)
    assert web.urls == [A, B + "index.html", B + "about.html"]


def test_a_home_page_with_status_404_leads_on_and_no_other_does(tmp_path):
    def missing(target):
        return answer(404, links(target).encode(), content_type="text/html")

    web = MadeUpWeb({"/": missing("/real"), "/real": links("/gone"), "/gone": missing("/no")})
    web.crawl(tmp_path, A)
    assert web.urls == [A, A + "real", A + "gone"]


def test_a_linked_file_is_fetched_from_another_host_and_nothing_more(tmp_path):
    web = MadeUpWeb(
        {
            A: links("/a.pdf", "/get?id=2", "/out"),
            "/a.pdf": moved(B + "blob"),
            "/blob": moved(C + "signed"),
            "/signed": "<img src=/logo>" + links("/more"),
            "/get?id=2": moved(B + "b.pdf"),
            "/b.pdf": answer(200, b"%PDF-", content_type="application/pdf"),
            "/out": moved(B + "page"),
            B + "robots.txt": answer(200, f"Sitemap: {B}map".encode()),
        }
    )
    web.crawl(tmp_path, A)
    assert {url for url in web.urls if not url.startswith(A)} == {
        B + "blob",
        C + "signed",
        B + "b.pdf",
    }


def test_scope_page_is_the_seed_and_what_it_embeds(tmp_path):
    web = MadeUpWeb(
        {"/new": "<img src=/i><iframe src=/f></iframe>" + links("/x"), "*": links("/y")}
    )
    web.routes[A] = moved("/new")
    crawl = web.crawl(tmp_path, A, scope="page")
    assert sorted(hit.url for hit in web.hits) == [
        A + path for path in ["", "f", "i", "new", "robots.txt"]
    ]
    assert crawl.statistics.pages == 1
    web.crawl(tmp_path, extra_hops=1)
    assert web.urls == [A + "x"]


def test_extra_hops_count_from_the_last_page_in_scope(tmp_path):
    web = MadeUpWeb({A: links(B + "0"), "*": lambda url: chains(url).replace("/other/4", A)})
    web.crawl(tmp_path, A, extra_hops=2)
    assert web.urls == [A, B + "0", B + "1"]
    web.crawl(tmp_path, extra_hops=3)
    assert web.urls == [B + "2"]


def test_a_page_that_comes_nearer_to_the_scope_leads_further_with_no_second_fetch(tmp_path):
    web = MadeUpWeb(
        {A: links(B + "0"), C: links(B + "1"), "*": lambda url: links(int(url[-1]) + 1)}
    )
    web.crawl(tmp_path, A, extra_hops=2)
    web.crawl(tmp_path, C)
    assert web.urls == [C, B + "2"]


@pytest.mark.parametrize("options", [{}, {"scope": "all"}, {"scope": "page"}])
def test_each_seed_has_its_own_scope_and_depth(tmp_path, options):
    table = ["url,scope,depth", f"{A}d/0,prefix,", f"{B}d/0,site,1", f"{C}d/0,page,"]
    web = MadeUpWeb({"*": chains})
    crawl = web.crawl(tmp_path, listed=table, **options)
    expected = [*chain(A + "d/", 4), *chain(B + "d/", 1), B + "other/4", C + "d/0"]
    assert sorted(web.urls) == expected
    assert crawl.statistics.dropped["seed's depth"] == 1


def test_a_seeds_depth_overrides_the_crawls_and_can_be_raised(tmp_path):
    web = MadeUpWeb({"*": chains})
    table = ["url,depth", f"{A}0,2", f"{B}0,", f"{C}0,0"]
    web.crawl(tmp_path, listed=table, max_depth=1, exclude=("other",))
    assert sorted(web.urls) == [*chain(A, 2), *chain(B, 1), C + "0"]
    web.crawl(tmp_path, listed=["url,depth", f"{A}0,4"])
    assert web.urls == [A + "3", A + "4"]


def test_a_seed_may_go_anywhere_while_the_others_stay(tmp_path):
    web = MadeUpWeb({A: links(C + "a"), B: links(C + "b"), "*": ""})
    web.crawl(tmp_path, listed=["url,scope", f"{A},all", f"{B},"])
    assert sorted(web.urls) == [A, B, C + "a"]


@pytest.mark.parametrize("lift", [{"nofollow": "ignore"}, {"robots": "ignore", "contact": A}])
def test_what_nofollow_holds_back_is_listed_and_can_be_lifted(tmp_path, lift):
    held = "<meta name=robots content=nofollow><img src=/i>" + links("/held", "/both")
    web = MadeUpWeb(
        {A: links("/n", "/p"), "/n": held, "/p": links("/q"), "/q": links("/both"), "*": ""}
    )
    assert web.crawl(tmp_path, A).problems == {A + "held": "nofollow"}
    assert {A + "i", A + "both"} <= set(web.urls)
    assert web.crawl(tmp_path, **lift).problems == {}
    assert web.urls == [A + "held"]
