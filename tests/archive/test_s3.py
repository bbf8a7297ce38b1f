import gzip
import os

import boto3
import pytest
from moto.server import ThreadedMotoServer

import swarm.archive
from swarm.archive.verify import verify
from swarm.cli import main
from swarm.errors import SwarmError, UsageError
from tests.support.archives import noisy_pages, warc_record, write_archive

PAGES = noisy_pages(120)


@pytest.fixture(scope="module", autouse=True)
def bucket(tmp_path_factory):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.upper().endswith("_PROXY")]:
            patch.delenv(name)
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        patch.setenv("AWS_ACCESS_KEY_ID", "testing")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        s3 = boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1")
        s3.create_bucket(Bucket="archive")
        folder = tmp_path_factory.mktemp("crawl")
        write_archive(folder, PAGES)
        for path in folder.iterdir():
            s3.upload_file(path, "archive", f"my crawl/{path.name}")
        foreign = gzip.compress(warc_record("http://b.test/", b"foreign"))
        s3.put_object(Bucket="archive", Key="my crawls/b.warc.gz", Body=foreign)
        yield
    server.stop()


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
