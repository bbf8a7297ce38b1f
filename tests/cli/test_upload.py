"""`--upload`, against a moto server."""

import io
import signal
from collections import Counter
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from threading import Event, Thread

import pytest
from werkzeug.wrappers import Response

import swarm
from swarm.agent.output import uploads
from swarm.archive.storage.layout import find_archives
from swarm.archive.storage.s3 import S3Path
from swarm.archive.storage.uploading import PART_BYTES, upload
from swarm.archive.warc.reader import records
from swarm.archive.warc.verify import verify
from tests.support.commands import (
    ANYWHERE,
    PATIENCE_SECONDS,
    archived,
    ended,
    fetched,
    files,
    serve,
    started,
)
from tests.support.storage import KEY_ID, SECRET_KEY, open_storage

WEB = "powerlaw,pages=20,hosts=4,latency=0"


@pytest.fixture
def storage():
    with open_storage() as storage:
        versioned = {"Status": "Enabled"}
        storage.client.put_bucket_versioning(
            Bucket=storage.bucket, VersioningConfiguration=versioned
        )
        yield storage


def sealed(folder):
    return {p.name: data for p, data in files(folder).items() if p.suffix in (".gz", ".cdxj")}


@contextmanager
def serve_folder(folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def refusal(status, code):
    return Response(f"<Error><Code>{code}</Code><Key>{KEY_ID}</Key></Error>", status)


def test_every_file_arrives_whole_and_once_through_an_outage_and_a_kill(tmp_path, storage):
    (site := tmp_path / "site").mkdir()
    (site / "index.html").write_text('<a href="large.bin">large</a>')
    (site / "large.bin").write_bytes(Random(1).randbytes(PART_BYTES + 2**20))
    out, halfway, killed, failed = tmp_path / "out", Event(), Event(), []

    def hang_at_the_second_part(request):
        if request.args.get("partNumber") == "2":
            halfway.set()
            killed.wait(PATIENCE_SECONDS)
            return refusal(500, "InternalError")

    def be_away_until_it_is_noticed(request):
        failed.append(request.path)
        return refusal(503, "ServiceUnavailable")

    with serve_folder(site) as url:
        storage.gate = hang_at_the_second_part
        with started("crawl", url, "--delay", 0, "--out", out, "--upload", storage.url) as crawl:
            assert halfway.wait(PATIENCE_SECONDS)
            crawl.kill()
    killed.set()
    assert [name.rpartition(".")[2] for name in storage.objects()] == ["cdxj"]

    storage.gate = be_away_until_it_is_noticed
    with started("crawl", "--out", out) as crawl:
        assert any("Uploading fails" in line for line in crawl.stderr)
        storage.gate = lambda request: None
        said, _ = ended(crawl)
    assert failed and f"Uploaded to {storage.url}: 1 file." in said
    assert storage.objects() == sealed(out)
    assert len(sealed(out)) == 2


def test_a_signal_ends_a_crawl_whose_storage_hangs_and_a_resume_sends_the_rest(tmp_path, storage):
    hanging, over = Event(), Event()

    def hang(request):
        if request.method == "PUT":
            hanging.set()
            over.wait(2 * PATIENCE_SECONDS)
            return refusal(500, "InternalError")

    storage.gate = hang
    options = ("--stay", "--out", tmp_path, "--upload", storage.url)
    with started("crawl", "--synthetic", WEB, *options) as crawl:
        assert hanging.wait(PATIENCE_SECONDS)
        crawl.send_signal(signal.SIGTERM)
        out, err = ended(crawl, 130)
    over.set()
    assert "0 files; 1 not yet" in out and "Not uploaded: " in err
    assert "Waiting" not in err.partition("Saving")[2]
    storage.gate = lambda request: None
    with swarm.crawl(out=tmp_path) as pages:
        list(pages)
    assert storage.objects() == sealed(tmp_path) != {}


def test_deleted_files_are_still_read_resumed_and_counted(tmp_path, storage, command):
    with serve("pages=40,hosts=12") as served:
        options = ("--out", tmp_path, "--agents", 2, "--upload", storage.url, "--delete-uploaded")
        first = command(
            "crawl", *served.seeds, *ANYWHERE, "--delay", 0, "--max-pages", 15, *options
        )
        assert not sealed(tmp_path)
        # A change of scope makes each agent read its captures again.
        second = command("crawl", "--out", tmp_path, "--max-pages", "none", "--exclude", "nothing")
    assert (
        fetched(served) == archived(storage.url) == archived(tmp_path) == Counter(served.reachable)
    )
    assert first[0] == second[0] == 0
    report = verify([tmp_path])
    assert (report.clean, report.unindexed_files, sealed(tmp_path)) == (True, 0, {})
    result = swarm.Swarm(tmp_path).collect(tmp_path.with_suffix(".copy"))
    assert (result.uploaded, result.copied, result.complete) == (report.files, 0, True)
    for data in (*files(tmp_path).values(), "".join(first[1:] + second[1:]).encode()):
        assert KEY_ID.encode() not in data and SECRET_KEY.encode() not in data


def test_the_iterator_resumes_from_files_that_are_gone(tmp_path, storage):
    options = {"out": tmp_path, "upload": storage.url, "delete_uploaded": True}
    with swarm.crawl(synthetic=WEB, **options) as pages:
        first = next(iter(pages)).url
    assert not sealed(tmp_path)
    with swarm.crawl(out=tmp_path) as pages:
        urls = [page.url for page in pages if page.content]
    assert first in urls and len(urls) == len(set(urls)) == 20


def test_a_recrawl_yields_unchanged_content_from_a_file_that_is_gone(tmp_path, storage):
    (site := tmp_path / "site").mkdir()
    (site / "index.html").write_text("<p>as before</p>")
    options = {"out": tmp_path / "out", "upload": storage.url, "delete_uploaded": True, "delay": 0}
    with serve_folder(site) as url:
        with swarm.crawl(url, **options) as pages:
            list(pages)
        assert not sealed(tmp_path / "out")
        with swarm.crawl(recrawl=True, **options) as pages:
            assert [page.content for page in pages] == [b"<p>as before</p>"]
    kinds = [record.kind for path in find_archives([storage.url]) for record in records(path)]
    assert "revisit" in kinds


def test_what_is_left_is_named_kept_and_sent_by_the_next_run(command, storage, monkeypatch):
    monkeypatch.setattr(uploads, "PATIENCE_SECONDS", 0)
    storage.gate = lambda request: refusal(403, "AccessDenied") if request.method == "PUT" else None
    words = ("crawl", "--synthetic", WEB, "--upload", storage.url, "--delete-uploaded")
    code, out, err = command(*words)
    assert (code, len(sealed("crawl"))) == (1, 2)
    assert "0 files; 1 not yet" in out
    assert "Not uploaded: " in err and "AccessDenied" in err and KEY_ID not in err
    with (
        pytest.raises(swarm.SwarmError, match="not uploaded: 1"),
        swarm.crawl(out="crawl") as pages,
    ):
        list(pages)
    kept, storage.gate = sealed("crawl"), lambda request: None
    assert command("crawl")[0] == 0
    assert (storage.objects(), sealed("crawl")) == (kept, {})


@pytest.mark.parametrize(
    "url", ["bucket/prefix", "s3://", "s3://b/a//c", "s3://b/../c", "s3://id:hid/den@bucket/a"]
)
def test_a_wrong_url_is_refused_with_no_password_shown(command, url):
    code, _, err = command("crawl", "--synthetic", WEB, "--upload", url)
    assert (code, "s3://" in err, "hid" in err, [*Path().iterdir()]) == (2, True, False, [])


def test_with_no_credentials_nothing_starts(command, storage, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    code, _, err = command("crawl", "--synthetic", WEB, "--upload", storage.url)
    assert (code, "set AWS_ACCESS_KEY_ID" in err, [*Path().iterdir()]) == (2, True, [])


def test_an_object_is_checked_and_never_overwritten(tmp_path, storage):
    file, target = tmp_path / "a.warc.gz", S3Path.parse(storage.url) / "a.warc.gz"
    file.write_bytes(b"right")

    def damage(request):
        if request.method == "PUT":
            request.environ["wsgi.input"].read(5)
            request.environ["wsgi.input"] = io.BytesIO(b"wrong")

    def hide_the_tag(request):
        response = Response.from_app(storage.moto, request.environ, buffered=True)
        response.headers["ETag"] = '"encrypted"'
        return response

    storage.gate = damage
    with pytest.raises(swarm.SwarmError, match="arrived damaged"):
        upload(file, target)
    assert not target.exists()
    storage.gate = hide_the_tag
    upload(file, target)
    file.write_bytes(b"other")
    with pytest.raises(swarm.SwarmError, match="exists and differs"):
        upload(file, target)
    assert target.open().read() == b"right"
