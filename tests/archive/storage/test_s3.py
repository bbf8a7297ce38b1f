import gzip

import pytest

import swarm.archive
from swarm.archive.warc.verify import verify
from swarm.cli import main
from swarm.errors import SwarmError, UsageError
from tests.support.archives import noisy_pages, warc_record, write_archive
from tests.support.storage import open_storage

PAGES = noisy_pages(120)


@pytest.fixture(scope="module", autouse=True)
def bucket(tmp_path_factory):
    with open_storage() as storage:
        s3 = storage.client
        s3.create_bucket(Bucket="archive")
        folder = tmp_path_factory.mktemp("crawl")
        write_archive(folder, PAGES)
        for path in folder.iterdir():
            s3.upload_file(path, "archive", f"my crawl/{path.name}")
        foreign = gzip.compress(warc_record("http://b.test/", b"foreign"))
        s3.put_object(Bucket="archive", Key="my crawls/b.warc.gz", Body=foreign)
        yield


def test_a_prefix_is_read_like_a_folder():
    found = swarm.archive.map(lambda page: page.content, "s3://archive/my crawl", workers=2)
    assert list(found) == [page.body.read() for page in PAGES]
    report = verify(["s3://archive/my crawl/"])
    assert (report.clean, report.captures, report.unindexed_files) == (True, 120, 0)


def test_captures_are_found_with_a_stored_index_or_without(capsysbinary):
    assert main(["get", "http://a.test/77", "s3://archive"]) == 0
    assert capsysbinary.readouterr().out == PAGES[77].body.read()
    one_file = swarm.archive.open("s3://archive/my crawls/b.warc.gz")
    assert one_file.get("b.test").content == b"foreign"


@pytest.mark.parametrize(
    ("url", "error", "message"),
    [
        ("s3://archive/nothing", UsageError, "does not exist"),
        ("s3://archive/nothing.warc.gz", UsageError, "does not exist"),
        ("s3://", UsageError, "names no bucket"),
        ("s3://other/crawl", SwarmError, "NoSuchBucket"),
    ],
)
def test_a_wrong_url_gets_one_line(url, error, message):
    with pytest.raises(error, match=message) as caught:
        swarm.archive.open(url)
    assert "\n" not in str(caught.value)
