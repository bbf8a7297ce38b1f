import gzip
import io
import json
import re
import sqlite3
import zipfile
from hashlib import sha256
from pathlib import Path

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from warcio.archiveiterator import ArchiveIterator

import swarm.archive
from swarm.archive.export import export, wacz_index
from swarm.archive.export.url_paths import UrlPaths
from swarm.archive.warc.writer import Revisit
from swarm.cli import main
from swarm.errors import UsageError
from tests.support.archives import WHEN, commit, open_archive, response, warc_record, write_archive

DOCS = Path(__file__).parents[3] / "docs"
HOME = "<title>Hjem</title><p>Blåbær<a href=/a>x</a> <a href='//b.test/'>y</a><img src=i.png alt=I>"


def served(url, body, media_type="text/html", server="nginx/1.2", status="200 OK"):
    head = f"HTTP/1.1 {status}\r\nContent-Type: {media_type}\r\nServer: {server}\r\n\r\n"
    return response(url, body, head=head.encode())


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crawl")
    pages = [
        served("http://a.test/", HOME.encode("latin-1"), "text/html; charset=latin1"),
        served("http://a.test/i.png", b"12345", "image/png", "nginx/1.3"),
        served("http://a.test/a", b"<p>gone", status="404 No"),
    ]
    write_archive(folder / "one", pages)
    write_archive(folder / "two", [served("http://b.test/", b"<a href=//a.test>", server="Apache")])
    return swarm.archive.open(folder, workers=1)


def read_with_warcio(name, archive):
    out = io.BytesIO()
    count = export(name, archive, out)
    found = []
    for record in ArchiveIterator(io.BytesIO(out.getvalue()), check_digests="raise"):
        url = record.rec_headers["WARC-Target-URI"]
        found.append((record.rec_type, url, record.content_stream().read()))
        assert record.digest_checker.passed
    assert found[0][0] == "warcinfo" and len(found) == count + 1
    return found[1:]


def test_wet_holds_the_text_of_pages(archive):
    text = "Hjem\nBlåbærx y".encode()
    assert read_with_warcio("wet", archive) == [("conversion", "http://a.test/", text)]


def test_wat_describes_every_record(archive):
    found = [json.loads(block)["Envelope"] for _, _, block in read_with_warcio("wat", archive)]
    kinds = [each["WARC-Header-Metadata"]["WARC-Type"] for each in found]
    assert (len(kinds), kinds[:3]) == (10, ["warcinfo", "response", "request"])
    http = found[1]["Payload-Metadata"]["HTTP-Response-Metadata"]
    assert (http["Response-Message"]["Status"], http["Headers"]["Server"]) == ("200", "nginx/1.2")
    assert http["HTML-Metadata"] == {
        "Head": {"Title": "Hjem"},
        "Links": [
            {"path": "A@/href", "url": "/a"},
            {"path": "A@/href", "url": "//b.test/"},
            {"path": "IMG@/src", "url": "i.png", "alt": "I"},
        ],
    }


def test_jsonl_has_a_line_for_each_capture(archive, tmp_path):
    assert export("jsonl", archive, tmp_path / "out") == 4
    home, image, gone, _ = map(json.loads, (tmp_path / "out").read_text().splitlines())
    assert (home["title"], home["date"], gone["status"]) == ("Hjem", "2023-11-14T22:13:20Z", 404)
    assert home["links"] == ["http://a.test/a", "http://b.test/", "http://a.test/i.png"]
    assert image["text"] == ""


def check_index(lines, read_file):
    assert lines == sorted(lines) and len(lines) == 4
    for line in lines:
        entry = json.loads(line.split(b" ", 2)[2])
        member = read_file(entry["filename"])[int(entry["offset"]) :][: int(entry["length"])]
        assert f"Target-URI: {entry['url']}\r\n".encode() in gzip.decompress(member)


def test_a_merged_index_tells_files_of_one_name_apart(archive, capsysbinary):
    folder = archive.paths[0]
    assert main(["export", "cdxj", str(folder)]) == 0
    lines = capsysbinary.readouterr().out.splitlines()
    check_index(lines, lambda name: (folder / name).read_bytes())


def test_wacz_is_whole_and_its_index_leads_to_each_record(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(wacz_index, "BLOCK_LINES", 3)
    assert export("wacz", archive, tmp_path / "a.wacz") == 4
    with zipfile.ZipFile(tmp_path / "a.wacz") as zipped:
        listed = json.loads(zipped.read("datapackage.json"))["resources"]
        for resource in [*listed, json.loads(zipped.read("datapackage-digest.json"))]:
            assert resource["hash"] == f"sha256:{sha256(zipped.read(resource['path'])).hexdigest()}"
        assert len(listed) + 2 == len(zipped.namelist())
        assert {each.compress_type for each in zipped.filelist if ".gz" in each.filename} == {0}
        lines, blocks = [], zipped.read("indexes/index.cdx.gz")
        for summary in zipped.read("indexes/index.idx").splitlines()[1:]:
            key, _, place = summary.split(b" ", 2)
            offset, length, _ = json.loads(place).values()
            block = gzip.decompress(blocks[offset : offset + length])
            assert block.startswith(key + b" ")
            lines += block.splitlines()
        check_index(lines, lambda name: zipped.read(f"archive/{name}"))
        pages = map(json.loads, zipped.read("pages/pages.jsonl").splitlines()[1:])
        assert [page["title"] for page in pages] == ["Hjem", "http://b.test/"]


def test_wacz_refuses_what_no_player_could_read(tmp_path):
    path = tmp_path / "a.warc.gz"
    path.write_bytes(gzip.compress(warc_record("http://a.test/") * 2))
    with pytest.raises(UsageError, match="gzipped as a whole"):
        export("wacz", swarm.archive.open(path), tmp_path / "a.wacz")
    assert list(tmp_path.iterdir()) == [path]


def test_the_sql_in_the_docs_runs(archive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["export", "parquet", str(archive.paths[0])]) == 0
    queries = re.findall(r"```sql\n(.*?)```", (DOCS / "exporting.md").read_text(), re.DOTALL)
    assert [duckdb.sql(query).fetchall() for query in queries] == [
        [("apache", 1, 1), ("nginx", 1, 3)],
        [("text/html", 2, len(HOME) + 17), ("image/png", 1, 5)],
        [("a.test", "b.test", 1), ("b.test", "a.test", 1)],
    ]


def test_files_holds_the_latest_good_capture_of_each_url(tmp_path):
    writer = open_archive(tmp_path / "in")
    first = response("http://a.test/", b"first")
    for later, capture, revisit in [
        (0, first, None),
        (1, response("http://a.test/", b"second"), None),
        (2, first, Revisit(WHEN, first.payload_digest)),
        (3, served("http://a.test/", b"down", status="503 No"), None),
        (9, response("http://a.test/d", b"new", "x/y"), None),
        (5, response("http://a.test/d", b"old", "x/y"), None),
        (0, response("http://a.test/d/p.php?q=1", b"query"), None),
        (0, response("http://../../%2e%2e/up.css", b"up", "text/css"), None),
    ]:
        writer.append(writer.prepare(capture, WHEN + later, revisit))
    writer.close(commit(writer))
    out = tmp_path / "deep/er/out"
    assert export("files", swarm.archive.open(tmp_path / "in"), out) == 4
    rows = map(json.loads, (out / "urls.jsonl").read_text().splitlines())
    paths = {(out / row["path"]).read_text(): row["path"] for row in rows}
    assert re.fullmatch(r"a.test/d~\w{8}/p.php@q=1.html", paths.pop("query"))
    assert paths == {
        "up": "%2E%2E/%2E%2E/%2E%2E/up.css",
        "first": "a.test/index.html",
        "new": "a.test/d",
    }
    assert (out / "a.test/d").stat().st_mtime == WHEN + 9
    assert list(out.parent.iterdir()) == [out]


PARTS = ["/", "/", "..", ".", "%2f", "%2E", "%00", "\\", "a", "A", "é", "e\u0301", "?", "é" * 200]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from(PARTS), max_size=14).map("".join), max_size=8))
def test_no_url_escapes_the_tree_or_takes_anothers_place(tails):
    names = UrlPaths(sqlite3.connect(""))
    paths = [names.path_for(f"http://{tail}", "") for tail in tails]
    for path in paths:
        assert len(path.encode()) < 800 and not {"\0", "\\"} & set(path)
        for part in path.split("/"):
            assert part not in ("", ".", "..") and len(part.encode()) <= 255
        assert sum(f"{other}/".lower().startswith(f"{path}/".lower()) for other in paths) == 1


def test_nothing_is_overwritten(archive, capsys):
    warc = archive.sources[0].path
    before = warc.read_bytes()
    for words in (["export", "cdxj", "--out"], ["export", "files", "--out"], ["profile", "--html"]):
        assert main([*words, str(warc), str(archive.paths[0])]) == 2
    assert warc.read_bytes() == before


def test_an_empty_folder_takes_a_tree_and_refuses_a_file_before_any_work(archive, tmp_path):
    (tmp_path / "out").mkdir()
    with pytest.raises(UsageError, match="already exists"):
        export("wet", archive, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]
    assert export("files", archive, tmp_path / "out") == 3
    assert (tmp_path / "out/a.test/i.png").read_bytes() == b"12345"


def test_an_export_counts_what_it_had_to_leave_out(tmp_path, capsys):
    (tmp_path / "a.warc").write_bytes(warc_record("http://a.test/") + b"junk\n")
    assert main(["export", "wet", str(tmp_path), "--out", str(tmp_path / "out"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out).items() >= {"count": 1, "fault_count": 1}.items()


def test_an_index_names_a_file_that_no_player_could_seek_in(tmp_path):
    (tmp_path / "a.warc.gz").write_bytes(gzip.compress(warc_record("http://a.test/") * 2))
    faults = []
    assert export("cdxj", swarm.archive.open(tmp_path, on_fault=faults.append), io.BytesIO()) == 2
    assert ["gzipped as a whole" in fault.what for fault in faults] == [True]


def test_wat_spells_headers_as_they_were_sent(tmp_path):
    head = b"HTTP/1.1 200 OK\r\nETag: a\r\nx-ID: 1\r\nX-Id: 2\r\n\r\n"
    (tmp_path / "a.warc").write_bytes(warc_record("http://a.test/", head=head))
    ((_, _, block),) = read_with_warcio("wat", swarm.archive.open(tmp_path, workers=1))
    http = json.loads(block)["Envelope"]["Payload-Metadata"]["HTTP-Response-Metadata"]
    assert http["Headers"] == {"ETag": "a", "x-ID": "1, 2"}
