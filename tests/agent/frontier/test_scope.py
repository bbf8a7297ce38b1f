import pytest

from tests.support.crawling import MadeUpWeb, answer, links, moved

SEED = "http://a.test/docs/start"
BELOW = ["http://a.test/docs/x", "https://a.test/docs/sub/y", "http://www.a.test/docs/z"]
SITE = ["http://a.test/docs-old/", "http://www.a.test/", "http://a.test:8080/"]
DOMAIN = ["http://blog.a.test/docs/"]
DANISH = ["http://b.dk/", "http://www.c.dk/"]
ELSEWHERE = ["http://nota.test/docs/x", "http://a.test.b.test/", "http://b.xdk/"]
ALL = BELOW + SITE + DOMAIN + DANISH + ELSEWHERE


def hub():
    return MadeUpWeb({SEED: links(*ALL), "*": ""})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"scope": "prefix"}, BELOW),
        ({}, BELOW + SITE),
        ({"scope": "domain"}, BELOW + SITE + DOMAIN),
        ({"scope": "all"}, ALL),
        ({"scope": "prefix", "domain": (".DK",)}, BELOW + DANISH),
        ({"include": ("/x$", "sub", "dk")}, BELOW[:2]),
        ({"scope": "all", "include": (r"\.dk/",), "exclude": ("www",)}, DANISH[:1]),
    ],
)
def test_scope_and_filters(tmp_path, options, expected):
    web = hub()
    web.crawl(tmp_path, SEED, **options)
    assert sorted(web.urls) == sorted([SEED, *expected])


@pytest.mark.parametrize(
    ("scope", "target", "inside", "outside"),
    [
        ("site", "https://shop.a.test/en/", "https://shop.a.test/x", "https://blog.a.test/"),
        ("prefix", "http://a.test/v2/start", "http://a.test/v2/x", "http://a.test/v1/x"),
        ("site", "http://b.test/us", "http://b.test/us/x", "http://b.test/user"),
        ("domain", "http://b.test/us/", "http://b.test/us/x", "http://b.test/"),
    ],
)
def test_a_seeds_redirect_adds_to_the_scope(tmp_path, scope, target, inside, outside):
    web = MadeUpWeb(
        {SEED: moved(target), target: links(inside, outside), inside: links(inside + "2"), "*": ""}
    )
    web.crawl(tmp_path, SEED, scope=scope)
    assert web.urls == [SEED, target, inside, inside + "2"]


def test_a_seed_that_redirects_to_what_is_excluded_is_reported(tmp_path):
    crawl = MadeUpWeb({SEED: moved("/login")}).crawl(tmp_path, SEED, exclude=("login",))
    assert (crawl.problems, crawl.statistics.seeds_failed) == ({SEED: "redirect out of scope"}, 1)


def embedding():
    tags = '<link rel=stylesheet href="//cdn.test/s"><img src=/ad.png>'
    tags += '<iframe src="//b.test/f"></iframe>'
    sheet = answer(200, b"p{background:url(i.png)}", content_type="text/css")
    return MadeUpWeb(
        {
            SEED: tags,
            "/s": moved("/s.css"),
            "/s.css": sheet,
            "/f": "<img src=g>" + links("/no"),
            "*": "",
        }
    )


REQUISITES = [
    f"http://{each}"
    for each in ["b.test/f", "b.test/g", "cdn.test/i.png", "cdn.test/s", "cdn.test/s.css"]
]


def test_requisites_come_from_anywhere_lead_nowhere_and_are_no_pages(tmp_path):
    web = embedding()
    crawl = web.crawl(tmp_path, SEED, exclude=("/ad",), max_pages=1, max_depth=0)
    assert (sorted(web.urls), crawl.statistics.pages) == ([SEED, *REQUISITES], 1)


def test_requisites_can_be_fetched_later(tmp_path):
    web = embedding()
    web.crawl(tmp_path, SEED, requisites=False)
    assert web.urls == [SEED]
    web.crawl(tmp_path, requisites=True)
    assert sorted(web.urls) == ["http://a.test/ad.png", *REQUISITES]


def test_a_wider_scope_on_resume_fetches_only_what_is_new(tmp_path):
    web = hub()
    web.crawl(tmp_path, SEED, scope="prefix", exclude=("sub",))
    web.crawl(tmp_path, scope="domain", exclude=())
    assert sorted(web.urls) == sorted([BELOW[1], *SITE, *DOMAIN])


def test_a_narrower_scope_on_resume_parks_and_loses_nothing(tmp_path):
    web = hub()
    assert web.crawl(tmp_path, SEED, scope="all", max_pages=1).statistics.ended == "limit"
    crawl = web.crawl(tmp_path, scope="prefix", max_pages=100)
    assert sorted(web.urls) == sorted(BELOW)
    assert crawl.statistics.skipped == {"out of scope": len(ALL) - len(BELOW)}
    web.crawl(tmp_path, scope="all")
    assert sorted(web.urls) == sorted(ALL[len(BELOW) :])


def test_a_domains_pages_are_one_budget_that_can_be_raised(tmp_path):
    pages = [
        f"http://{sub}.{domain}.test/{n}" for sub in "xyz" for domain in "ab" for n in range(4)
    ]
    web = MadeUpWeb({SEED: links(*pages), "/0": 404, "*": "<img src=/logo>"})
    crawl = web.crawl(tmp_path, SEED, scope="all", max_pages_per_domain=5, connections=3, delay=0)
    assert (crawl.statistics.pages, crawl.statistics.ended) == (10, "limit")
    assert set(crawl.statistics.skipped) == {"max-pages-per-domain"}
    crawl = web.crawl(tmp_path, max_pages_per_domain=50)
    assert (crawl.statistics.pages, crawl.statistics.ended) == (19, "complete")


def test_a_domains_bytes_are_limited(tmp_path):
    web = MadeUpWeb({SEED: links(*"abcdef", "//b.test/"), "*": "x" * 10_000})
    crawl = web.crawl(tmp_path, SEED, scope="all", max_bytes_per_domain=25_000)
    assert (crawl.statistics.pages, crawl.statistics.skipped) == (5, {"max-bytes-per-domain": 3})


@pytest.mark.parametrize("address", ["10.0.0.1", "127.0.0.1", "::ffff:192.168.0.1", "fd00::1"])
def test_a_name_for_a_private_address_gets_no_request(tmp_path, address):
    web = MadeUpWeb({"*": ""}, addresses=lambda host: address)
    assert web.crawl(tmp_path, SEED).problems == {SEED: "private address"}
    assert web.hits == []
