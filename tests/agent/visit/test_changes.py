from itertools import count

from swarm.agent.visit import changes
from tests.support.crawling import MadeUpWeb, links

SEED = "http://a.test/"


def site(pages):
    """Every page differs on every visit, in ways that no reader sees."""
    ticks = count()

    def page(url):
        tick = next(ticks)
        noise = f"<img src=/pixel?t={tick}><input type=hidden value={tick}><!-- {tick} -->"
        return noise + links(f"/?PHPSESSID={tick}") + pages[url.removeprefix(SEED)]

    return MadeUpWeb({"*": page})


def test_the_summary_counts_a_change_of_text_or_links(tmp_path, monkeypatch):
    pages = {"": links("a", "b", "c"), "a": "Old", "b": links("a"), "c": "Same"}
    web = site(pages)
    with monkeypatch.context() as patch:
        patch.delattr(changes, "gist_of")  # A first crawl has no need of it.
        web.crawl(tmp_path, SEED, requisites=False)
    pages |= {"a": "New", "b": links("c")}
    crawl = web.crawl(tmp_path, recrawl=True, since=100)
    nothing = {"new": 0, "changed": 0, "unchanged": 0, "gone": 0, "unavailable": 0}
    assert crawl.statistics.changes == nothing | {"changed": 2, "unchanged": 2}
    assert len(crawl.records(SEED + "c")) == 2
    crawl = web.crawl(tmp_path, recrawl=True, since=200)
    assert crawl.statistics.changes == nothing | {"unchanged": 4}


def test_the_schedule_takes_a_page_that_says_the_same_for_one_that_is_the_same(tmp_path):
    options = {"continuous": True, "min_interval": 60, "requisites": False, "stop_after": 1200}
    visits = []
    for name, web in {"noisy": site({"": "Same"}), "still": MadeUpWeb({"/": "Same"})}.items():
        web.crawl(tmp_path / name, SEED, **options)
        visits.append(len(web.urls))
    assert 2 < visits[0] == visits[1] < 15
