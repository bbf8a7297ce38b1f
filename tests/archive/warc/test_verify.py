import gzip

import pytest

from swarm.archive.warc.verify import verify
from tests.support.archives import response, write_archive


@pytest.fixture
def captures(tmp_path):
    return write_archive(tmp_path, [response(f"http://a.test/{n}") for n in range(3)])


def faults(path):
    return [fault.what for fault in verify([path]).faults]


def test_a_sound_archive_is_counted(tmp_path, captures):
    report = verify([tmp_path])
    assert report.clean
    assert (report.files, report.records, report.captures, report.digests) == (1, 7, 3, 10)


def test_a_changed_body_fails_both_digests(tmp_path, captures):
    data = gzip.decompress((tmp_path / "swarm-20231114221320-ant-00000.warc.gz").read_bytes())
    (tmp_path / "b.warc").write_bytes(data.replace(b"hello", b"jello", 1))
    block, payload = faults(tmp_path / "b.warc")
    assert "block digest" in block and "payload digest" in payload and "a.test/0" in block


def test_a_torn_file_is_named_with_its_offset(tmp_path, captures):
    path = tmp_path / "swarm-20231114221320-ant-00000.warc.gz"
    path.write_bytes(path.read_bytes()[: captures[2].offset + 50])
    assert set(verify([tmp_path]).faults) == {
        (path, captures[2].offset, "a gzip member is cut short"),
        (path, captures[2].offset, "the index lists a record that is not here"),
    }


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda lines: lines[1:], "the index lacks this capture"),
        (lambda lines: lines[:1] + lines, "the index lists a record that is not here"),
        (lambda lines: [lines[1], lines[0], lines[2]], "the index is out of order"),
        (lambda lines: [*lines, b"z z []\n"], "this is no index line"),
        (
            lambda lines: [lines[0].replace(b"sha1:V", b"sha1:W"), *lines[1:]],
            "the index describes this record wrongly",
        ),
    ],
)
def test_an_untrue_index_is_a_fault(tmp_path, captures, change, fault):
    index = tmp_path / "swarm-20231114221320-ant-00000.cdxj"
    index.write_bytes(b"".join(change(index.read_bytes().splitlines(keepends=True))))
    assert faults(tmp_path) == [fault]


def test_a_lost_file_is_a_fault_and_a_lost_index_is_counted(tmp_path, captures):
    (tmp_path / "swarm-20231114221320-ant-00000.warc.gz").rename(tmp_path / "moved.warc.gz")
    assert faults(tmp_path) == ["the file is missing, though its index is here"]
    assert verify([tmp_path]).unindexed_files == 1
