import swarm
from swarm.agent.frontier.dropped import MAX_SAMPLE_PER_HOST
from tests.support.crawling import MadeUpWeb, links

SEED = "http://a.test/"


async def public_address(host):
    return ["11.0.0.1"]  # The made-up web dials nothing.


def test_dropped_links_are_listed_with_their_rule_and_a_page_until_they_are_followed(tmp_path):
    many = [f"http://c.test/{n}" for n in range(MAX_SAMPLE_PER_HOST + 50)]
    web = MadeUpWeb({SEED: links("/p", "/private", *many), "/p": links("//b.test/x"), "*": ""})
    crawl = swarm.Swarm(tmp_path)

    def run(*seeds, **options):
        reach = {"transport": web, "resolver": public_address, "out": tmp_path, "delay": 0}
        with swarm.crawl(seeds, **reach, **options) as pages:
            list(pages)
        return crawl.status().dropped

    assert run(SEED, exclude=["private"]) == {"out of scope": len(many) + 2}
    dropped = {each.url: (each.detail, each.source) for each in crawl.urls("dropped")}
    assert len(dropped) == MAX_SAMPLE_PER_HOST + 2
    assert dropped[SEED + "private"] == ("it matches --exclude private", SEED)
    assert dropped["http://b.test/x"] == ("it is outside --scope site", SEED + "p")
    why = crawl.why("http://b.test/x?utm_source=a")
    assert (why.outcome, why.source) == ("dropped", SEED + "p")

    assert run(domain=["b.test"]) == {"out of scope": len(many) + 1}
    assert list(crawl.urls("dropped", pattern="b.test")) == []
