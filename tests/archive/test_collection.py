import gzip
import json
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import swarm.archive
from swarm.archive import document, indexes
from swarm.archive.collection import NotArchived
from swarm.archive.jobs.runner import Runner
from swarm.archive.warc.writer import Revisit
from swarm.cli import main
from swarm.errors import SwarmError, UsageError
from tests.support.archives import WHEN, commit, open_archive, response, warc_record, write_archive

DATES = [
    "2019-12-31T23:59:59Z",
    "2020-06-01T12:00:00Z",
    "2020-12-30T00:00:00Z",
    "2023-01-01T00:00:00Z",
]
URLS = ["a.test/doc", "a.test/doc/1", "a.test/doc?q", "a.test/docs", "sub.a.test/", "ab.test/"]


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    path = tmp_path_factory.mktemp("history") / "a.warc.gz"
    parts = [warc_record("http://c.test/", when.encode(), when) for when in DATES]
    parts += [warc_record(f"http://{url}") for url in URLS]
    parts += [warc_record(f"http://b.test/{name}", name.encode()) for name in ("Case", "case", "é")]
    path.write_bytes(gzip.compress(b"".join(reversed(parts))))
    archive = swarm.archive.open(path)
    assert len(list(archive.captures())) == len(parts)
    assert list(path.parent.iterdir()) == [path]  # So the folder could have been read-only.
    return archive


@pytest.mark.parametrize(
    ("at", "number"),
    [
        (None, 3),
        ("2019", 0),
        (2020, 2),
        ("2020-06", 1),
        (" 20200102 ", 0),
        ("2020-06-01 12:00", 1),
        ("2020-09-15T00:00:00+14:00", 1),
        (date(2022, 12, 1), 3),
    ],
)
def test_get_gives_the_capture_nearest_to_a_date(history, at, number):
    assert history.get("c.test", at).text == DATES[number]


@pytest.mark.parametrize("at", ["01/02/2020", "2020-13", "", "20200230"])
def test_an_unclear_date_is_refused(history, at):
    with pytest.raises(UsageError, match="is no date"):
        history.get("c.test", at)


def test_urls_that_share_a_key_are_never_mistaken_for_each_other(history):
    for typed, text in [("Case", "Case"), ("case#top", "case"), ("é", "é"), ("%C3%A9", "é")]:
        assert history.get(f"HTTP://B.test:80/{typed}").content == text.encode()
    with pytest.raises(NotArchived, match="did you mean"):
        history.get("http://b.test/CASE")


@pytest.mark.parametrize(
    ("pattern", "numbers"),
    [
        ("a.test/doc", [0]),
        ("a.test/doc/*", [0, 1, 2]),
        ("a.test/doc*", [0, 1, 2, 3]),
        ("a.test/doc?*", [2]),
        ("http://a.test/*", [0, 1, 2, 3]),
        ("*.a.test", [0, 1, 2, 3, 4]),
        ("z.test", []),
    ],
)
def test_listing_by_pattern(history, pattern, numbers):
    assert [each.url for each in history.captures(pattern)] == [
        f"http://{URLS[n]}" for n in numbers
    ]


def test_ls_lists_a_period(history, capsys):
    assert main(["ls", str(history.sources[0].path), "--url=c.test", "--date=2020"]) == 0
    assert capsys.readouterr().out == "".join(
        f"{when}\t200\ttext/html\thttp://c.test/\n" for when in ("20200601120000", "20201230000000")
    )


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.text("ab ", max_size=5)), st.text("ab ", max_size=3))
def test_binary_search_agrees_with_a_scan(tmp_path_factory, texts, prefix):
    path, lines = tmp_path_factory.getbasetemp() / "lines", sorted(f"{t}\n".encode() for t in texts)
    path.write_bytes(b"".join(lines))
    found = list(indexes._starting_with(path, prefix.encode()))
    assert found == [line for line in lines if line.startswith(prefix.encode())]


def test_a_revisit_gives_the_old_body_and_the_new_head(tmp_path, capsysbinary):
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n"
    first = response(body=gzip.compress(b"same"), head=head)
    again = response(body=b"", head=b"HTTP/1.1 304 Not Modified\r\n\r\n")
    revisit = Revisit(WHEN, first.payload_digest)
    for name, *capture in [("old", first, WHEN), ("new", again, WHEN + 60, revisit)]:
        writer = open_archive(tmp_path / name)
        writer.append(writer.prepare(*capture))
        writer.close(commit(writer))
    assert main(["get", "a.test", str(tmp_path), "--headers", "--timeout=2m"]) == 0
    assert capsysbinary.readouterr().out == again.head + b"same"
    assert main(["get", "a.test", str(tmp_path), "--json"]) == 0
    assert json.loads(capsysbinary.readouterr().out)["timestamp"] == "20231114221420"
    assert [(page.status, page.content) for page in swarm.archive.open(tmp_path)] == [
        (200, b"same")
    ] * 2
    with pytest.raises(NotArchived, match="earlier crawl"):
        swarm.archive.open(tmp_path / "new").get("a.test")


def test_another_tools_revisit_may_refer_to_another_url(tmp_path):
    refers = {"Payload_Digest": "sha1:AAAA", "Refers_To_Target_URI": "http://a.test/"}
    (tmp_path / "a.warc").write_bytes(
        warc_record("http://a.test/", b"right", DATES[0], Payload_Digest="sha1:AAAA")
        + warc_record("http://a.test/", b"wrong", DATES[1], Payload_Digest="sha1:BBBB")
        + warc_record("http://b.test/", b"", DATES[2], "revisit", **refers)
    )
    assert swarm.archive.open(tmp_path).get("b.test").content == b"right"


def test_a_built_index_is_kept_with_its_faults_until_the_file_changes(tmp_path, monkeypatch):
    def listed():
        faults = []
        found = swarm.archive.open(tmp_path, on_fault=faults.append).captures()
        return [each.url for each in found], [fault.offset for fault in faults]

    whole = warc_record("http://a.test/")
    (tmp_path / "a.cdxj").write_text("not ours\n")
    (tmp_path / "a.warc").write_bytes(whole + whole[:-9])
    assert listed() == (["http://a.test/"], [len(whole)])
    with monkeypatch.context() as patch:
        patch.delattr(Runner, "map")
        assert listed() == (["http://a.test/"], [len(whole)])
    (tmp_path / "a.warc").write_bytes(warc_record("http://b.test/"))
    assert listed() == (["http://b.test/"], [])


def test_a_crawl_can_be_read_while_it_runs(tmp_path):
    writer = open_archive(tmp_path)
    writer.append(writer.prepare(response(), WHEN))
    position = commit(writer)
    archive = swarm.archive.open(tmp_path)
    assert archive.get("a.test").content == b"hello"
    writer.close(position)
    assert archive.get("a.test").content == b"hello"


def test_many_files_are_searched_as_one(tmp_path):
    pages = [response(f"http://a.test/{n:03}", b"%d" % n) for n in range(70)]
    write_archive(tmp_path, pages[::-1], rotate_bytes=1)
    archive = swarm.archive.open(tmp_path)
    assert len(archive.sources) > indexes.MAX_SEPARATE_INDEXES
    assert [archive.read(each).text for each in archive.captures()] == list(map(str, range(70)))
    assert archive.get("a.test/042").text == "42"


def test_an_index_of_other_contents_is_an_error_and_never_a_wrong_page(tmp_path):
    write_archive(tmp_path / "a", [response("http://a.test/")])
    write_archive(tmp_path / "b", [response("http://b.test/")])
    (tmp_path / "b/swarm-20231114221320-ant-00000.warc.gz").replace(
        tmp_path / "a/swarm-20231114221320-ant-00000.warc.gz"
    )
    with pytest.raises(SwarmError, match="does not match its index"):
        swarm.archive.open(tmp_path / "a").get("a.test")


def test_a_bomb_is_refused(tmp_path, monkeypatch):
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n"
    write_archive(tmp_path, [response(body=gzip.compress(bytes(10**6)), head=head)])
    monkeypatch.setattr(document, "MAX_DECODED_BYTES", 1000)
    with pytest.raises(SwarmError, match="expands past"):
        list(swarm.archive.open(tmp_path).get("a.test").chunks())


def test_a_body_cannot_command_a_terminal(tmp_path, capsys, monkeypatch):
    write_archive(tmp_path, [response(body=b"a\x1b[2J\xff\r\nb")])
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert main(["get", "a.test", str(tmp_path)]) == 0
    assert capsys.readouterr().out == "a\\x1b[2J\\xff\nb"


@pytest.mark.parametrize(
    "change",
    [
        lambda lines: lines[::-1],
        lambda lines: [line.replace(b"test,a)/", b"a.test/") for line in lines],
        lambda lines: [lines[0], lines[1].replace(b" ", b"?__wb_method=post ", 1), *lines[2:]],
    ],
    ids=["unsorted", "other keys", "post"],
)
def test_an_index_that_would_hide_captures_is_not_used(tmp_path, change):
    urls = [f"http://a.test/{n}" for n in range(5)]
    write_archive(tmp_path, [response(url) for url in urls])
    assert swarm.archive.open(tmp_path).get(urls[0])
    (index,) = tmp_path.glob("*.cdxj")
    index.write_bytes(b"".join(change(index.read_bytes().splitlines(keepends=True))))
    archive = swarm.archive.open(tmp_path)
    assert [archive.get(url).url for url in urls] == urls


def test_a_revisit_of_the_first_release_gives_the_head_that_came_with_it(tmp_path):
    url, head, same = "http://a.test/", b"HTTP/1.1 304 Same\r\n\r\n", {"Payload_Digest": "sha1:X"}
    later = {"body": b"", "date": "2021-01-01T00:00:00Z"}
    revisit = warc_record(url, kind="revisit", head=b"", Record_ID="<a>", **later, **same)
    metadata = warc_record(url, kind="metadata", head=head, Concurrent_To="<a>", **later).replace(
        b"Content-Length", b"Content-Type: application/http; msgtype=response\r\nContent-Length"
    )
    (tmp_path / "a.warc").write_bytes(warc_record(url, **same) + revisit + metadata)
    found = swarm.archive.open(tmp_path, workers=1).get(url)
    assert (found.head, found.content) == (head, b"hello")
