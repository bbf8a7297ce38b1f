import gzip
import json
import tracemalloc
import uuid
from random import Random

import fastwarc
import pytest
import warcio

from swarm.archive.storage.sorting import sorted_lines
from swarm.archive.warc import cdxj
from swarm.archive.warc.reader import records
from swarm.archive.warc.verify import verify
from swarm.archive.warc.writer import Revisit, read_capture
from swarm.errors import SwarmError, UsageError
from swarm.web.http.spool import Spool
from tests.support.archives import WHEN, commit, open_archive, response, write_archive

FIRST = "swarm-20231114221320-ant-00000.warc.gz"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
NOISE = Random(1).randbytes(1_500_000)


def mixed():
    return [
        response("http://b.test/text", b"<p>words " * 3000),
        response("http://a.test/empty", b""),
        response("http://a.test/photo", NOISE[:50_000], "image/jpeg"),
        response("http://a.test/film", NOISE, "video/mp4"),
        response("http://a.test/table", b"1,2,3\n" * 400_000, "application/octet-stream"),
    ]


def test_other_readers_accept_every_record_and_digest(tmp_path):
    write_archive(tmp_path, mixed())
    with (tmp_path / FIRST).open("rb") as file:
        seen = []
        for record in warcio.ArchiveIterator(file, check_digests="raise"):
            record.content_stream().read()
            assert record.digest_checker.passed
            assert record.rec_headers.protocol == "WARC/1.1"
            seen.append(record.rec_headers)
    assert [each["WARC-Type"] for each in seen] == ["warcinfo"] + ["response", "request"] * 5
    assert seen[1]["WARC-Date"] == "2023-11-14T22:13:20Z"
    assert seen[1]["WARC-IP-Address"] == "192.0.2.1"
    assert seen[2]["WARC-Concurrent-To"] == seen[1]["WARC-Record-ID"]
    identities = {uuid.UUID(each["WARC-Record-ID"][1:-1]) for each in seen}
    assert [each.version for each in identities] == [4] * 11
    with (tmp_path / FIRST).open("rb") as file:
        found = fastwarc.ArchiveIterator(file, parse_http=False)
        assert [record.verify_block_digest() for record in found] == [True] * 11


def test_index_is_sorted_and_each_line_names_one_gzip_member(tmp_path):
    write_archive(tmp_path, mixed())
    lines = (
        (tmp_path / "swarm-20231114221320-ant-00000.cdxj").read_bytes().splitlines(keepends=True)
    )
    assert lines == sorted(cdxj.line_of(r) for r in records(tmp_path / FIRST) if r.is_capture)
    assert lines[0].startswith(b"test,a)/empty 20231114221320 {")
    data = (tmp_path / FIRST).read_bytes()
    for line in lines:
        entry = json.loads(line.split(b" ", 2)[2])
        member = gzip.decompress(data[int(entry["offset"]) :][: int(entry["length"])])
        assert f"WARC-Target-URI: {entry['url']}\r\n".encode() in member
        assert (entry["filename"], entry["status"]) == (FIRST, "200")


def test_only_what_shrinks_is_deflated(tmp_path):
    text, _, photo, _, table = write_archive(tmp_path, mixed())
    assert text.length < 2000 and table.length < 50_000
    assert b"WARC-Type: response" in (tmp_path / FIRST).read_bytes()[photo.offset :][:100]


@pytest.mark.parametrize(
    ("head", "body"),
    [
        (CHUNKED, b"5\r\nhello\r\n0\r\n\r\n"),
        (CHUNKED, b"2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n"),
        (b"HTTP/1.1 200 OK\r\nX-Name: Jos\xe9\r\nx-tight:1\r\nContent-Length: 5\r\n\r\n", b"hello"),
    ],
)
def test_wire_bytes_are_kept_and_the_payload_digest_ignores_framing(tmp_path, head, body):
    write_archive(tmp_path, [response(head=head, body=body)])
    _, record, _ = records(tmp_path / FIRST)
    assert b"".join(record.block()) == head + body
    assert record.headers["warc-payload-digest"] == "sha1:VL2MMHO4YXUKFWV63YHTWSBM3GXKSQ2N"
    assert b"".join(record.response.payload()) == b"hello"


def test_no_value_can_break_a_record_or_an_index_line(tmp_path):
    url = 'http://a.test/ é"\\\r\nWARC-Type: x\r\n\r\n'
    page = response(url, media_type='te"xt/\\é')
    write_archive(tmp_path, [page], info={"operator": "Zoë\r\n\r\nWARC/1.1"})
    info, record, _ = records(tmp_path / FIRST)
    assert "operator: Zoë WARC/1.1\r\n".encode() in b"".join(info.response.payload())
    assert record.url == 'http://a.test/%20%C3%A9"\\%0D%0AWARC-Type:%20x%0D%0A%0D%0A'
    assert verify([tmp_path]).clean
    with pytest.raises(UsageError, match="warcinfo"):
        write_archive(tmp_path / "other", [response()], info={"a: b": "c"})


def test_rotation_keeps_files_under_the_limit_and_none_empty(tmp_path):
    pages = [response(f"http://a.test/{n}", NOISE[:size]) for n, size in enumerate([9000, 9, 9, 9])]
    captures = write_archive(tmp_path, pages, rotate_bytes=2000)
    assert [capture.serial for capture in captures] == [0, 1, 1, 2]
    assert sorted(path.name for path in tmp_path.glob("swarm-*")) == [
        f"swarm-20231114221320-ant-0000{n}.{suffix}"
        for n in range(3)
        for suffix in ("cdxj", "warc.gz")
    ]
    assert (tmp_path / "swarm-20231114221320-ant-00001.warc.gz").stat().st_size <= 2000


def test_nothing_committed_leaves_nothing(tmp_path):
    archive = open_archive(tmp_path)
    assert commit(archive) is None
    archive.append(archive.prepare(response(), WHEN))
    assert archive.pending_bytes > 0
    commit(archive)
    assert archive.pending_bytes == 0
    archive.close(None)
    assert list(tmp_path.iterdir()) == []


def test_a_run_after_close_starts_a_new_file(tmp_path):
    archive = open_archive(tmp_path)
    archive.append(archive.prepare(response(), WHEN))
    archive.close(position := commit(archive))
    idle = open_archive(tmp_path, position)
    assert commit(idle) == position
    idle.close(position)
    archive = open_archive(tmp_path, position)
    assert archive.append(archive.prepare(response(), WHEN)).serial == 1


def test_the_same_seed_gives_the_same_bytes(tmp_path):
    for name in "ab":
        write_archive(tmp_path / name, [response()])
    assert (tmp_path / "a" / FIRST).read_bytes() == (tmp_path / "b" / FIRST).read_bytes()


def test_captures_read_back_from_open_and_sealed_files(tmp_path):
    archive = open_archive(tmp_path)
    pages = [
        *mixed(),
        response(head=b"\r\n\r\nHTTP/1.1 200 OK\n\n"),
        response(head=b""),
        response(head=CHUNKED, body=b"2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n"),
        response(head=CHUNKED, body=b"9\r\nhel", truncated="length"),
    ]
    captures = [archive.append(archive.prepare(page, WHEN)) for page in pages]
    position = commit(archive)
    facts = "url status address request_head head block_digest payload_digest truncated"
    for _ in ("open", "sealed"):
        for page, capture in zip(pages, captures, strict=True):
            read = read_capture(tmp_path, "ant", capture.serial, capture.offset)
            assert b"".join(read.body.chunks()) == b"".join(page.body.chunks())
            for fact in facts.split():
                assert getattr(read, fact) == getattr(page, fact)
        archive.close(position)
    assert verify([tmp_path]).clean
    for serial, offset in [(1, 0), (0, 0), (0, 7), (0, 10**9)]:
        with pytest.raises(SwarmError, match="ant-0000"):
            read_capture(tmp_path, "ant", serial, offset)


@pytest.mark.parametrize(
    ("again", "profile"),
    [
        ({}, "identical-payload-digest"),
        ({"head": b"HTTP/1.1 304 Not Modified\r\n\r\n", "body": b""}, "server-not-modified"),
    ],
)
def test_revisit_refers_to_the_first_capture_and_keeps_the_new_head(tmp_path, again, profile):
    archive = open_archive(tmp_path)
    first, second = response(), response(**again)
    archive.append(archive.prepare(first, WHEN))
    capture = archive.append(
        archive.prepare(second, WHEN + 60, Revisit(WHEN, first.payload_digest))
    )
    archive.close(commit(archive))
    _, original, _, revisit, _, _ = records(tmp_path / FIRST)
    assert (revisit.kind, revisit.offset, int(revisit.headers["content-length"])) == (
        "revisit",
        capture.offset,
        0,
    )
    assert revisit.headers["warc-profile"].endswith(f"/1.1/revisit/{profile}")
    assert revisit.headers["warc-refers-to-date"] == original.headers["warc-date"]
    assert revisit.headers["warc-payload-digest"] == original.headers["warc-payload-digest"]
    assert read_capture(tmp_path, "ant", 0, capture.offset).head == second.head
    assert verify([tmp_path]).clean


def test_a_redirect_with_an_old_body_is_no_revisit(tmp_path):
    moved = response(head=b"HTTP/1.1 301 Moved\r\nLocation: /new\r\n\r\n")
    prepared = open_archive(tmp_path).prepare(moved, WHEN, Revisit(WHEN, moved.payload_digest))
    assert '"status": "301"' in prepared.line_start


def test_a_large_body_is_never_whole_in_memory(tmp_path):
    body = Spool()
    body.write(NOISE * 16)
    film = response(body=body, media_type="video/mp4")
    tracemalloc.start()
    (capture,) = write_archive(tmp_path, [film])
    read = read_capture(tmp_path, "ant", 0, capture.offset)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert read.payload_digest == film.payload_digest
    assert peak < len(film.body) / 2


def test_sorting_in_runs_equals_sorting_at_once(tmp_path):
    random = Random(2)
    lines = [b"%d\n" % random.randrange(500) for _ in range(1000)]
    assert list(sorted_lines(lines, tmp_path, run_bytes=300)) == sorted(lines)
