"""Zstandard files, and other files that are not as Swarm writes them."""

from hashlib import sha1

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import swarm.archive
from swarm.archive.warc.compression import zstd
from swarm.archive.warc.reader import records
from swarm.archive.warc.verify import verify
from swarm.cli import main
from tests.support.archives import warc_record

URLS = [f"http://a.test/{n}" for n in range(100)]
RECORDS = [warc_record(url, url.encode() * 3) for url in URLS]
DICTIONARY = zstd.train_dict(RECORDS, 1000)


def with_dictionary(stored):
    frames = [zstd.compress(each, zstd_dict=DICTIONARY) for each in RECORDS]
    return b"\x5d\x2a\x4d\x18" + len(stored).to_bytes(4, "little") + stored + b"".join(frames)


FILES = {
    "by the record": b"".join(map(zstd.compress, RECORDS)),
    "as a whole": zstd.compress(b"".join(RECORDS)),
    "with a dictionary": with_dictionary(DICTIONARY.dict_content),
    "with a compressed dictionary": with_dictionary(zstd.compress(DICTIONARY.dict_content)),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_zstandard_file_is_read_and_looked_up(tmp_path, kind):
    (tmp_path / "a.warc.zst").write_bytes(FILES[kind])
    archive = swarm.archive.open(tmp_path, workers=1)
    assert [each.url for each in archive] == URLS
    assert [archive.get(url).text for url in URLS[::50]] == [url * 3 for url in URLS[::50]]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.sampled_from(sorted(FILES)), st.integers(0, 4000), st.binary(min_size=1, max_size=8))
def test_damage_to_a_zstandard_file_is_a_fault_and_never_an_error(tmp_path_factory, kind, at, junk):
    path = tmp_path_factory.getbasetemp() / "damaged.warc.zst"
    path.write_bytes(FILES[kind][:at] + junk + FILES[kind][at + len(junk) :])
    faults = []
    count = sum(1 for _ in records(path, on_fault=faults.append))
    assert count == len(URLS) or faults
    assert kind != "by the record" or count >= len(URLS) - 2


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
@pytest.mark.parametrize("command", [["ls"], ["verify"], ["export", "jsonl"], ["search", "x"]])
def test_a_file_with_no_record_fails_the_command(tmp_path, content, command):
    (tmp_path / "a.warc.gz").write_bytes(content)
    assert main([*command, str(tmp_path)]) == 1


def test_lines_may_end_with_two_carriage_returns(tmp_path):
    head = b"HTTP/1.1 200 OK\r\r\nContent-Type: text/plain\r\r\n\r\r\n"
    header, _, block = warc_record("http://a.test/", b"hi", head=head).partition(b"\r\n\r\n")
    record = (header + b"\r\n\r\n").replace(b"\r\n", b"\r\r\n") + block
    (tmp_path / "a.warc").write_bytes(record * 2)
    assert [each.plain_text for each in swarm.archive.open(tmp_path)] == ["hi", "hi"]


@pytest.mark.parametrize(("digested", "clean"), [(b"# Hi\n", True), (b"# Ho\n", False)])
def test_the_payload_of_a_gemini_record_follows_its_status_line(tmp_path, digested, clean):
    more = {"head": b"20 text/gemini\r\n", "Payload_Digest": f"sha1:{sha1(digested).hexdigest()}"}
    (tmp_path / "a.warc").write_bytes(warc_record("gemini://a.test/", b"# Hi\n", **more))
    assert verify([tmp_path]).clean == clean
