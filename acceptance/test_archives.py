"""What the players make of Swarm's files: the page list, odd URLs, and requests other than GET."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

from acceptance import CACHE
from acceptance.browser import PATIENCE_SECONDS
from acceptance.players import replay
from acceptance.processes import installed
from swarm.archive.warc.writer import CaptureDetails
from tests.support.archives import WHEN, commit, open_archive, response

SITE = "http://a.test"
PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="1"/>'
# Enough for several blocks of the index, in each of which the two kinds of key sort differently.
PICTURES = 4000
SHOWN = [1, 999, 2500, 3999]
POSTS = {
    "form one": ("application/x-www-form-urlencoded", "q=one"),
    "form two": ("application/x-www-form-urlencoded", "q=two"),
    "json one": ("application/json", '{"q": ["a b", 1.0], "more": {"q": null}}'),
    "json two": ("application/json", '{"q": ["c", true]}'),
}
WIDTHS_PAGE = "".join(f'<img src="/img?url=%2Fa%2F{n}">' for n in SHOWN) + (
    "<script>onload = () => document.body.append([...document.images].map(i => i.naturalWidth))"
    "</script>"
)
POSTS_PAGE = f"""<body><script>(async () => {{
  for (const [type, body] of {json.dumps(list(POSTS.values()))}) {{
    const answer = await fetch("/api", {{method: "POST", headers: {{"Content-Type": type}}, body}});
    document.body.append(await answer.text() + ";");
  }}
}})()</script>"""


class Archived:
    """The folder of an archive, in the form that the `player` fixture takes."""

    def __init__(self, folder):
        self.folder = folder


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    writer = open_archive(folder)

    def add(path, body, role="page", media_type="text/html", post=None):
        answer = response(SITE + path, body.encode(), media_type)
        sent = post[1].encode() if post else b""
        if post:
            answer.request_head = (
                f"POST {path} HTTP/1.1\r\nContent-Type: {post[0]}\r\n"
                f"Content-Length: {len(sent)}\r\n\r\n"
            ).encode()
        writer.append(writer.prepare(answer, WHEN, None, CaptureDetails(role, "", sent)))

    add("/", "<title>Front door</title>A quince grows here.", "seed")
    add("/widths", f"<title>Pictures</title>{WIDTHS_PAGE}")
    add("/posts", f"<title>Forms</title><p>A medlar grows here.{POSTS_PAGE}")
    add("/lost.png", "<title>Junk</title>", "requisite")
    for n in range(1, PICTURES + 1):
        add(f"/img?url=%2Fa%2F{n}", PICTURE.format(n), "requisite", "image/svg+xml")
    for text, post in POSTS.items():
        add("/api", text, "requisite", "text/plain", post)
    writer.close(commit(writer))
    return Archived(folder)


def test_each_of_many_escaped_urls_gives_its_own_picture(player):
    assert player.open(f"{SITE}/widths").text.strip() == ",".join(map(str, SHOWN))


def test_each_post_gets_its_own_answer(player):
    assert ";".join(POSTS) in player.open(f"{SITE}/posts").text


def test_our_index_has_the_keys_that_pywb_makes(replayed):
    indexer = installed(CACHE / "pywb/bin/cdx-indexer")
    command = [indexer, "--cdxj", "--sort", "--postappend", *replayed.folder.glob("*.gz")]
    theirs = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    ours = next(replayed.folder.glob("*.cdxj")).read_text()
    assert [line.split()[0] for line in ours.splitlines()] == [
        line.split()[0] for line in theirs.splitlines()
    ]


def test_the_page_list_shows_the_seeds_and_searches_every_page(browser, replayed, tmp_path):
    with (
        replay("replaywebpage", browser, replayed.folder, tmp_path) as player,
        player.front_page() as tab,
    ):

        def shows(*titles):
            entries = tab.locator("wr-page-entry")
            expect(entries).to_have_count(len(titles), timeout=PATIENCE_SECONDS * 1000)
            for title in titles:
                expect(entries.filter(has_text=title)).to_have_count(1)

        shows("Front door")
        tab.get_by_label("Show Non-Seed Pages").check()
        shows("Front door", "Pictures", "Forms")
        for word, title in [("medlar", "Forms"), ("quince", "Front door")]:
            tab.get_by_placeholder("Search by Page URL, Title, or Text").fill(word)
            shows(title)
