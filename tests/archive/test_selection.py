"""Versions by date, revisits in jobs, cut captures, and requests other than GET."""

import io
import json
from operator import attrgetter

import pytest

import swarm.archive
from swarm.archive.export import export
from swarm.archive.search import Searcher
from swarm.archive.warc.verify import verify
from swarm.archive.warc.writer import CaptureDetails, Revisit
from swarm.cli import main
from tests.support.archives import WHEN, commit, noisy_pages, open_archive, response, warc_record

DAY = 86400


def status(url, line):
    return response(url, b"<p>sorry", head=f"HTTP/1.1 {line}\r\n\r\n".encode())


def write(folder, captures, **options):
    """Each capture is its day, its response, and the day of the capture that it repeats, if any."""
    writer = open_archive(folder, **options)
    for day, each, *repeats in captures:
        revisit = Revisit(WHEN + repeats[0] * DAY, each.payload_digest) if repeats else None
        writer.append(writer.prepare(each, WHEN + day * DAY, revisit))
    writer.close(commit(writer))
    return swarm.archive.open(folder, workers=1)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Three rounds, on 14, 15 and 16 November 2023."""
    same = response("http://a.test/same", b"<p>steady word")
    return write(
        tmp_path_factory.mktemp("rounds"),
        [
            (0, same),
            (0, response("http://a.test/edited", b"<p>old word")),
            (0, response("http://a.test/gone", b"<p>doomed word")),
            (0, response("http://b.test/down", b"<p>sturdy word")),
            (1, same, 0),
            (1, response("http://a.test/edited", b"<p>new word")),
            (2, status("http://a.test/gone", "404 No")),
            (2, status("http://b.test/down", "503 Away")),
        ],
    )


@pytest.mark.parametrize(
    ("url", "as_of", "expected"),
    [
        (None, "now", {"steady word": "15", "new word": "15", "sturdy word": "14"}),
        ("a.test/*", "2023-11-15", {"steady word": "15", "new word": "15", "doomed word": "14"}),
        ("a.test/edited", "2023-11-15T01:00+02:00", {"old word": "14"}),
        (None, "2022", {}),
    ],
)
def test_jobs_loops_and_searches_see_the_same_versions(archive, url, as_of, expected):
    view = archive.select(url, as_of)
    facts = attrgetter("plain_text", "timestamp")
    hits = [(hit.snippet, hit.timestamp) for hit in Searcher(view).search("word")]
    for found in (view.map(facts), map(facts, view), hits):
        assert sorted((text, when[6:8]) for text, when in found) == sorted(expected.items())


def test_a_search_is_of_now_unless_told_otherwise(archive, capsys):
    assert Searcher(archive).search("doomed OR old") == []
    assert main(["search", "doomed OR old", str(archive.paths[0]), "--as-of", "all", "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)) == 2


def test_an_export_gives_a_revisit_the_text_of_its_original(archive, capsys):
    assert main(["export", "jsonl", str(archive.paths[0]), "--url", "a.test/same"]) == 0
    rows = map(json.loads, capsys.readouterr().out.splitlines())
    assert [(row["kind"], row["text"]) for row in rows] == [
        ("response", "steady word"),
        ("revisit", "steady word"),
    ]


def test_map_resolves_revisits_in_every_piece_and_file(tmp_path):
    pages = noisy_pages(60)
    captures = [each for n, page in enumerate(pages) for each in ((0, page), (1, pages[n // 2], 0))]
    write(tmp_path, captures, rotate_bytes=120_000)
    found = swarm.archive.map(attrgetter("content"), tmp_path, workers=1)
    assert list(found) == [page.body.read() for _, page, *_ in captures]


def test_a_revisit_of_another_urls_body_is_found_under_its_own_url(tmp_path):
    same = {"Payload_Digest": "sha1:X"}
    first = warc_record("http://a.test/", b"shared", **same)
    refers = {"kind": "revisit", "Refers_To_Target_URI": "http://a.test/", **same}
    (tmp_path / "a.warc").write_bytes(first + warc_record("http://b.test/", b"", **refers))
    hits = Searcher(swarm.archive.open(tmp_path, workers=1)).search("shared")
    assert {hit.url for hit in hits} == {"http://a.test/", "http://b.test/"}


CUTS = [
    {"truncated": "time"},
    {"head": b"HTTP/1.1 206 Part\r\nContent-Range: bytes 0-2/9\r\n\r\n"},
    {"head": b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"},
]


def test_a_cut_capture_gives_way_to_a_whole_one_and_is_marked_if_alone(tmp_path):
    captures = []
    for n, cut in enumerate(CUTS):
        captures += [(0, response(f"http://a.test/{n}.pdf", b"%PDF-full", "application/pdf"))]
        for name in (n, f"alone{n}"):
            url = f"http://a.test/{name}.pdf"
            captures += [(1, response(url, b"%PD", "application/pdf", **cut))]
    archive = write(tmp_path / "in", captures)
    assert export("files", archive, tmp_path / "out") == 6
    rows = map(json.loads, (tmp_path / "out/urls.jsonl").read_text().splitlines())
    marked = {row["path"] for row in rows if "truncated" in row}
    assert marked == {f"a.test/alone{n}~truncated.pdf" for n in range(3)}
    for n in range(3):
        assert archive.get(f"a.test/{n}.pdf").content == b"%PDF-full"
        assert archive.get(f"a.test/{n}.pdf", at="2023-11-15").truncated
        assert (tmp_path / f"out/a.test/{n}.pdf").read_bytes() == b"%PDF-full"


def test_get_ignores_the_case_of_percent_escapes(tmp_path):
    urls = {"/what%3F": "/what%3f", "/Årsberetning": "/%c3%85rsberetning"}
    archive = write(tmp_path, [(0, response(f"http://a.test{path}")) for path in urls.values()])
    assert [archive.get(f"a.test{typed}").url for typed in urls] == [
        f"http://a.test{path}" for path in urls.values()
    ]


def test_posts_get_keys_of_their_own_and_never_stand_in_for_a_get(tmp_path):
    writer = open_archive(tmp_path / "in")
    writer.append(writer.prepare(response("http://a.test/q", b"form"), WHEN))
    for url, body in [("q", b"x=1"), ("q", b"x=2"), ("api", b"x=3")]:
        answer = response(f"http://a.test/{url}", body)
        answer.request_head = (
            b"POST / HTTP/1.1\r\nContent-Type: application/x-www-form-urlencoded\r\n\r\n"
        )
        writer.append(writer.prepare(answer, WHEN + 1, None, CaptureDetails(request_body=body)))
    writer.close(commit(writer))
    assert verify([tmp_path / "in"]).clean
    (index,) = (tmp_path / "in").glob("*.cdxj")
    written = index.read_bytes()
    assert [line.split()[0] for line in written.decode().splitlines()] == [
        "test,a)/api?__wb_method=post&x=3",
        "test,a)/q",
        "test,a)/q?__wb_method=post&x=1",
        "test,a)/q?__wb_method=post&x=2",
    ]
    index.unlink()
    archive, rebuilt = swarm.archive.open(tmp_path / "in", workers=1), io.BytesIO()
    export("cdxj", archive, rebuilt)
    assert rebuilt.getvalue() == written
    assert [each.method for each in archive.captures("a.test/q")] == ["GET", "POST", "POST"]
    assert (archive.get("a.test/q").content, archive.get("a.test/api").content) == (b"form", b"x=3")
    assert export("files", archive, tmp_path / "out") == 2
    assert (tmp_path / "out/a.test/q.html").read_bytes() == b"form"
