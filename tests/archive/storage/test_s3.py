import gzip
import json
import os

import pytest
from werkzeug.wrappers import Response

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
        yield storage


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


def test_an_odd_key_costs_only_its_own_file(bucket, caplog):
    for key in ("odd/a.warc", "odd/b//c.warc", "odd/folder/", "odd/z.warc"):
        bucket.client.put_object(Bucket=bucket.bucket, Key=key, Body=warc_record(f"x:{key}"))
    found = swarm.archive.open(f"s3://{bucket.bucket}/odd")
    assert [each.url for each in found] == ["x:odd/a.warc", "x:odd/z.warc"]
    assert ["b//c.warc' is left out" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("source", ["file", "role", "nowhere"])
def test_credentials_are_found_where_aws_keeps_them(bucket, source, tmp_path, monkeypatch):
    role = {"AccessKeyId": "role", "SecretAccessKey": "s", "Token": "t"}
    metadata = {
        "/latest/api/token": "token",
        "/latest/meta-data/iam/security-credentials/": "crawler",
        "/latest/meta-data/iam/security-credentials/crawler": json.dumps(
            role | {"Expiration": "2999-01-01T00:00:00Z"}
        ),
    }
    signers = set()

    def serve(environ, start_response):
        if environ["PATH_INFO"] in metadata:
            return Response(metadata[environ["PATH_INFO"]])(environ, start_response)
        signers.add(environ.get("HTTP_AUTHORIZATION", "").partition("=")[2].partition("/")[0])
        return moto(environ, start_response)

    moto = bucket.moto
    key, body = f"{source}/a.warc", warc_record("http://a.test/")
    bucket.client.put_object(Bucket=bucket.bucket, Key=key, Body=body, ACL="public-read")
    monkeypatch.setattr(bucket, "moto", serve)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    if source == "file":
        (tmp_path / "keys").write_text("[default]\naws_access_key_id=file\naws_secret_access_key=s")
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    elif source == "role":  # The test's own server plays the metadata service.
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", os.environ["AWS_ENDPOINT_URL"])
        monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    assert len(list(swarm.archive.open(f"s3://{bucket.bucket}/{source}"))) == 1
    assert signers == {"" if source == "nowhere" else source}
