import gzip
import os
from pathlib import Path
from random import Random

import pytest

from swarm.archive.storage.layout import find_archives
from swarm.archive.storage.sources import find_sources
from swarm.archive.warc.reader import MAX_HEADER_BYTES, records
from swarm.archive.warc.verify import verify
from swarm.errors import SwarmError, UsageError
from tests.support.archives import response, write_archive

OK = b"HTTP/1.1 200 OK\r\n\r\n"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def warc(url="http://a.test/", block=OK + b"hello", extra=0):
    header = f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: {url}\r\n"
    return f"{header}Content-Length: {len(block) + extra}\r\n\r\n".encode() + block + b"\r\n\r\n"


def read(folder, data, name="a.warc"):
    (folder / name).write_bytes(data)
    faults = []
    return list(records(folder / name, on_fault=faults.append)), faults


THREE = [warc(f"http://a.test/{n}") for n in range(3)]
PACKINGS = {
    "plain": b"".join,
    "by record": lambda parts: b"".join(map(gzip.compress, parts)),
    "whole": lambda parts: gzip.compress(b"".join(parts)),
    "anyhow": lambda parts: b"".join(gzip.compress(bytes([byte])) for byte in b"".join(parts)),
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_any_packing_is_read_and_a_record_found_again_by_its_place(tmp_path, packing):
    found, faults = read(tmp_path, PACKINGS[packing](THREE))
    assert [(r.url[-1], r.response.status, b"".join(r.response.payload())) for r in found] == [
        (n, 200, b"hello") for n in "012"
    ]
    assert faults == []
    for record in found:
        again = records(record.path, record.offset, record.offset + 1)
        assert [r.url for r in again if r.skip == record.skip] == [record.url]


@pytest.mark.parametrize(
    ("data", "url", "payload"),
    [
        (warc(block=CHUNKED + b"<p>plain\n"), "http://a.test/", b"<p>plain\n"),
        (
            warc(block=CHUNKED + b"2;x=y\r\nhe\r\n1\r\ny\r\n0\r\nA: b\r\n\r\n"),
            "http://a.test/",
            b"hey",
        ),
        (warc("<http://a.test/>"), "http://a.test/", b"hello"),
        (warc("\r\n http://a.test/"), "http://a.test/", b"hello"),
        (warc(block=b"no head\n\nat all"), "http://a.test/", b"no head\n\nat all"),
        (
            b"http://a.test/a b 192.0.2.1 20140216050221 text/html 2\nhi\n",
            "http://a.test/a b",
            b"hi",
        ),
        (b"http://a.test/ ::1 20140216050221 a/b 200 - - 0 x.arc 2\nhi\n", "http://a.test/", b"hi"),
    ],
)
def test_odd_records_are_read(tmp_path, data, url, payload):
    (record,), faults = read(tmp_path, data)
    assert (record.url, b"".join(record.response.payload()), faults) == (url, payload, [])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_anywhere_gives_the_whole_records_and_the_offset(tmp_path, pack):
    first, second = map(pack, THREE[:2])
    for size in range(1, len(second) - (4 if pack is bytes else 0)):
        found, faults = read(tmp_path, first + second[:size])
        assert (len(found), [fault.offset for fault in faults]) == (1, [len(first)])
    with pytest.raises(SwarmError, match=f"offset {len(first)}"):
        list(records(tmp_path / "a.warc"))
    found, faults = read(tmp_path, first + second[:30], "a.warc.open")
    assert (len(found), faults) == (1, [])


@pytest.mark.parametrize("packing", ["plain", "by record"])
@pytest.mark.parametrize(
    "bad",
    [
        b"junk\nmore junk\n",
        warc(extra=10**6),
        warc(extra=-99),
        b"WARC/1.0\r\n" + b"x" * MAX_HEADER_BYTES + b"\n",
    ],
    ids=["junk", "too long", "negative length", "endless header"],
)
def test_reading_goes_on_after_a_bad_record(tmp_path, packing, bad):
    found, faults = read(tmp_path, PACKINGS[packing]([THREE[0], bad, THREE[2]]))
    assert [record.url[-1] for record in found] == ["0", "2"]
    assert [fault.offset for fault in faults] == [found[0].length]


def test_a_changed_byte_costs_at_most_its_own_record(tmp_path):
    data = PACKINGS["by record"](THREE)
    for at in range(len(data)):
        changed = data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]
        found, faults = read(tmp_path, changed, "a.warc.gz")
        assert (len(found), len(faults)) in [(3, 0), (2, 1)]
        assert {b"".join(record.response.payload()) for record in found} == {b"hello"}


def test_members_and_chunks_of_any_size_are_read_exactly(tmp_path):
    random = Random(3)
    bodies = [random.randbytes(n) + bytes(n * 9) for n in (0, 1, 6553, 65_500, 300_000, 7)]
    framed = [
        b"".join(b"%x\r\n%s\r\n" % (len(p), p) for p in (body[:5], body[5:], b""))
        for body in bodies
    ]
    found, _ = read(tmp_path, PACKINGS["by record"]([warc(block=CHUNKED + f) for f in framed]))
    assert [b"".join(record.response.payload()) for record in found] == bodies


def test_archives_are_found_once_below_folders(tmp_path):
    write_archive(tmp_path / "one", [response()])
    for name in ("b.ARC", "c.warc.gz.open", "c.lines.open", "._b.arc", "notes.txt"):
        (tmp_path / name).touch()
    found = find_archives([tmp_path, tmp_path / "one"])
    assert [path.name for path in found] == [
        "b.ARC",
        "c.warc.gz.open",
        "swarm-20231114221320-ant-00000.warc.gz",
    ]
    with pytest.raises(UsageError, match="does not exist"):
        find_archives([tmp_path / "none"])


def test_no_part_of_a_folder_is_passed_over_in_silence(tmp_path, monkeypatch):
    write_archive(tmp_path / "elsewhere", [response()])
    (tmp_path / "all/shut").mkdir(parents=True)
    (tmp_path / "all/linked").symlink_to("../elsewhere")
    (tmp_path / "all/loop").symlink_to(".")
    assert find_archives([tmp_path / "all"]) == [
        tmp_path / "all/linked/swarm-20231114221320-ant-00000.warc.gz"
    ]
    (tmp_path / "all/gone.warc").symlink_to("unmounted")
    with pytest.raises(UsageError, match=r"gone\.warc"):
        find_sources(tmp_path / "all")

    def iterdir(folder, real=Path.iterdir):  # Permissions would not stop root.
        if folder.name == "shut":
            raise PermissionError
        return real(folder)

    monkeypatch.setattr(Path, "iterdir", iterdir)
    with pytest.raises(PermissionError):
        find_archives([tmp_path / "all"])


# Whole records, and the offsets of faults.
CONFORMANCE = {
    "IAH-20080430204825-00000-blackbook-truncated.arc": (9, []),
    "IAH-urls-wget.warc.gz": (36, []),
    "bad.arc": (1, [0, 262]),
    "example-bad-non-chunked.warc.gz": (6, [0]),  # Its revisit's block digest is wrong.
    "example-bad.warc.gz.bad": (6, []),
    "example-digest.warc": (4, [0]),
    "example-iana.org-chunked.warc": (3, []),
    "example-resource.warc.gz": (3, []),
    "example-space-in-target-uri.warc.gz": (2, []),
    "example-space-in-url.arc": (1, [151]),  # Its last record is 12 bytes short.
    "example-trunc.warc": (4, [1197, 1197, 2560]),
    "example-wget-bad-target-uri.warc.gz": (6, []),
    "example-wrong-chunks.warc.gz": (2, [0]),  # Its response's block digest is wrong.
    "example.arc": (2, []),
    "example.arc.gz": (2, []),
    "example.warc": (6, []),
    "example.warc.gz": (6, []),
    "post-test.warc.gz": (6, []),
}


@pytest.mark.skipif("SWARM_CONFORMANCE" not in os.environ, reason="SWARM_CONFORMANCE is not set")
def test_conformance_files_are_read_or_their_faults_named():
    outcomes = {}
    for path in Path(os.environ["SWARM_CONFORMANCE"], "warc").glob("*.*"):
        report = verify([path])
        outcomes[path.name] = (report.records, [fault.offset for fault in report.faults])
    assert outcomes == CONFORMANCE
