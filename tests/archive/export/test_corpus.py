"""Corpora: they stay equal to a fresh crawl's, and can leave out duplicates."""

import gzip
import io
import json
import runpy
import sys
from functools import partial
from pathlib import Path
from random import Random

import httpx
import pytest

import swarm
import swarm.archive
from swarm.archive.export import export
from swarm.archive.export.duplicates import signature, without_duplicates
from tests.support.commands import run

EXAMPLE = Path(__file__).parents[3] / "examples" / "nightly_corpus.py"
HOME = "http://a.test/"
NAMES = ["same", "edited", "gone", "moved", "forbidden", "members", "barred", "unlinked"]


def prose(seed, count=300):
    random = Random(seed)
    return " ".join(f"w{random.randrange(5000)}" for _ in range(count))


class Site:
    """Pages by name. An answer is a page's text, a status, or a status and a location."""

    def __init__(self, answers):
        self.answers = answers
        self.robots = ""
        self.unlinked = ()
        self.options = {"transport": httpx.MockTransport(self), "delay": 0, "sitemaps": False}

    def __call__(self, request):
        name = request.url.path[1:]
        if name == "robots.txt":
            return httpx.Response(200, text=self.robots)
        answer = self.answers.get(name, 404) if name else "Welcome to the front page of this site."
        if isinstance(answer, int):
            return httpx.Response(answer, html="<p>You cannot have this page today.")
        if isinstance(answer, tuple):
            return httpx.Response(answer[0], headers={"Location": answer[1]})
        linked = (each for each in self.answers if each not in self.unlinked)
        menu = "".join(f'<a href="/{each}">Go to {each}</a>' for each in linked)
        return httpx.Response(200, html=f"<title>{name}</title><nav>{menu}</nav><p>{answer}")

    def crawl(self, out):
        with swarm.crawl(HOME, out=out, recrawl=True, **self.options) as pages:
            return {page.url.removeprefix(HOME): page for page in pages}

    def change(self):
        self.robots = "User-agent: swarm\nDisallow: /barred"
        self.unlinked = ("unlinked",)
        self.answers |= {
            "edited": prose("later"),
            "added": prose("added"),
            "gone": 410,
            "moved": (301, "/added"),
            "forbidden": 403,
            "members": (302, "/same"),
        }


@pytest.fixture
def site():
    return Site({name: prose(name) for name in NAMES})


def tree(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {str(path.relative_to(folder)): path.read_text("utf-8") for path in files}


def corpus_of(crawl, **options):
    export("markdown", swarm.archive.open(crawl, workers=1), f"{crawl}-corpus", **options)
    return tree(Path(f"{crawl}-corpus"))


def test_a_page_is_unavailable_once_and_new_when_it_comes_back(site, tmp_path):
    site.crawl(tmp_path)
    site.change()
    pages = site.crawl(tmp_path)
    changes = swarm.Swarm(tmp_path).status().changes
    assert (changes["gone"], changes["unavailable"]) == (2, 3)
    unavailable = {
        name: page.status for name, page in pages.items() if page.change == "unavailable"
    }
    assert unavailable == {"forbidden": 403, "members": 302, "barred": 0}
    barred = pages["barred"]
    assert (barred.content, barred.markdown, barred.links, barred.is_page) == (b"", "", [], False)
    assert set(site.crawl(tmp_path)) == {"", "same", "edited", "added", "unlinked"}
    site.robots = ""
    site.answers |= {name: prose(name) for name in unavailable}
    pages = site.crawl(tmp_path)
    assert {name for name, page in pages.items() if page.change == "new"} == set(unavailable)
    run("verify", tmp_path)


def test_the_export_after_a_recrawl_equals_that_of_a_fresh_crawl(site, tmp_path):
    site.crawl(tmp_path / "nightly")
    site.change()
    site.crawl(tmp_path / "nightly")
    site.crawl(tmp_path / "fresh")
    corpus = corpus_of(tmp_path / "nightly")
    assert corpus == corpus_of(tmp_path / "fresh")
    names = {f"a.test/{name}.md" for name in ("index", "same", "edited", "added")}
    assert set(corpus) == {*names, "urls.jsonl"}
    assert corpus["a.test/edited.md"].startswith(f'---\nurl: "{HOME}edited"\ntitle: "edited"\n')
    assert corpus["a.test/edited.md"].endswith(f"---\n\n{prose('later')}\n")
    _, said = run("export", "wet", tmp_path / "nightly", "--as-of=now", "--out", tmp_path / "wet")
    assert prose("unlinked").encode() not in gzip.decompress((tmp_path / "wet").read_bytes())
    assert f"Left out 1 URL that no link leads to any more:\n  {HOME}unlinked\n" in said


def test_what_a_program_follows_stays_when_its_link_goes(tmp_path):
    site = Site({name: prose(name) for name in ("before", "after", "unlinked")})

    def night(name):
        with swarm.crawl(HOME, out=tmp_path, recrawl=True, **site.options) as pages:
            for page in pages:
                if page.url == HOME:
                    page.follow(name)

    night("before")
    site.unlinked = tuple(site.answers)
    night("after")
    assert swarm.archive.open(tmp_path, workers=1).unlinked() == [HOME + "unlinked"]


def test_the_example_keeps_its_corpus_equal_to_a_fresh_one(site, tmp_path, monkeypatch):
    def run_example(name):
        monkeypatch.setattr(sys, "argv", [str(EXAMPLE), HOME, str(tmp_path / name)])
        runpy.run_path(str(EXAMPLE), run_name="__main__")
        return tree(tmp_path / name)

    monkeypatch.setattr(swarm, "crawl", partial(swarm.crawl, **site.options))
    assert len(run_example("nightly")) == 1 + len(NAMES)
    site.change()
    corpus = run_example("nightly")
    assert corpus == run_example("fresh")
    assert len(corpus) == 4


def test_each_text_export_can_leave_out_duplicates(tmp_path):
    text = prose("a")
    Site({"a": text, "copy": text, "near": f"{text} Printed today", "b": prose("b")}).crawl(
        crawl := tmp_path / "crawl"
    )
    names = {"a.test/index.md", "a.test/a.md", "a.test/b.md", "urls.jsonl"}
    assert set(corpus_of(crawl, dedupe=True)) == names
    lines = list(map(json.loads, run("export", "jsonl", crawl, "--dedupe")[0].splitlines()))
    assert sum(line["markdown"].startswith(text) for line in lines) == 1
    assert {line["url"]: line["language"] for line in lines}[HOME] == "en"
    export("wet", swarm.archive.open(crawl, workers=1), wet := io.BytesIO(), dedupe=True)
    assert gzip.decompress(wet.getvalue()).count(text.encode()) == 1
    with pytest.raises(swarm.UsageError, match="text formats"):
        export("cdxj", swarm.archive.open(crawl), io.BytesIO(), dedupe=True)


def test_only_texts_that_are_nearly_the_same_count_as_duplicates():
    def kept(texts):
        return len(list(without_duplicates((text, signature(text)) for text in texts)))

    originals = [prose(seed) for seed in range(100)]
    assert kept(originals + [f"{text} {prose('more', 20)}" for text in originals]) == 100
    assert kept([f"{prose('shared')} {prose(seed, 150)}" for seed in range(100)]) == 100
    assert kept([f"Item {number} is in stock" for number in range(100)] * 2) == 100
    chinese = "".join(map(chr, Random(0).sample(range(0x4E00, 0x9000), 300)))
    assert kept([chinese, chinese + "的", chinese[::-1], "", ""]) == 4
