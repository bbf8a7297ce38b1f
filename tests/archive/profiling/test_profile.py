import gzip
import io
import json
import os
import sys
import wave
from pathlib import Path
from struct import pack

import duckdb
import lxml.html
import pytest
from PIL import Image

import swarm.archive
from swarm.archive.extras import needs
from swarm.archive.profiling import summary, views
from swarm.archive.profiling.identify import identify
from swarm.archive.report import HtmlReport
from swarm.archive.warc.reader import records
from swarm.cli import main
from swarm.errors import SwarmError
from tests.support.archives import response, warc_record, write_archive

conformance = pytest.mark.skipif(
    "SWARM_CONFORMANCE" not in os.environ, reason="SWARM_CONFORMANCE is not set"
)
PAGE = b"<!DOCTYPE html>\n<html><head><title>a</title></head><body>b</body></html>"


def png():
    Image.new("RGB", (30, 20)).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def two_seconds():
    with wave.open(data := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))
    return data.getvalue()


def test_formats_come_from_the_content_with_sizes_and_lengths(tmp_path, capsys):
    zipped = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Encoding: gzip\r\n\r\n"
    write_archive(
        tmp_path / "in",
        [
            response("http://a.test/0.php", gzip.compress(PAGE), head=zipped),
            response("http://a.test/1.html", png(), "text/html"),
            response("http://a.test/2.mp3", two_seconds(), "audio/wav"),
            response("http://a.test/3.css?v=1.2", b"p { color: red }", "text/css"),
            response("http://a.test/4", b"\x07\x00\xfe\x01" * 9),
            response("http://a.test/5", b""),
        ],
    )
    (tmp_path / "in/old.warc").write_bytes(warc_record("http://a.test/6", PAGE) + b"junk\n")
    table, report = tmp_path / "rows.parquet", tmp_path / "report.html"
    words = ["profile", tmp_path / "in", "--json", "--parquet", table, "--html", report]
    assert main(list(map(str, words))) == 0
    totals = json.loads(capsys.readouterr().out)
    assert (totals["records"], totals["fault_count"]) == (7, 1)
    commonest = {"puid": "fmt/471", "mime": "text/html", "count": 2, "bytes": 2 * len(PAGE)}
    assert commonest.items() <= totals["formats"][0].items()
    assert totals["formats"][0]["cpu_seconds"] > 0
    assert [row["year"] for row in totals["years"] if row["puid"] == "fmt/471"] == ["2020", "2023"]
    columns = "puid, basis, width, height, duration, bit_rate"
    assert duckdb.sql(
        f"SELECT {columns} FROM '{table}' ORDER BY url LIMIT 5 OFFSET 1"
    ).fetchall() == [
        ("fmt/11", "signature", 30, 20, None, None),
        ("fmt/141", "signature", None, None, 2.0, len(two_seconds()) * 8 / 2),
        ("x-fmt/224", "extension", None, None, None, None),
        ("UNKNOWN", "", None, None, None, None),
        ("EMPTY", "", None, None, None, None),
    ]
    assert views.tables(totals)[2].rows == [["text/html", "image/png", 1]]
    page = lxml.html.parse(report)
    assert (len(page.xpath("//dl[@class='bars']")), len(page.xpath("//figure"))) == (3, 1)
    assert "no WARC or ARC record begins here" in page.getroot().text_content()


def element(name, *parts):
    """Of EBML, in which WebM is written."""
    body = b"".join(parts)
    return bytes.fromhex(name) + (0x4000 | len(body)).to_bytes(2) + body


def three_seconds_of_webm():
    header = element("1a45dfa3", b"\x42\x82\x84webm", b"\x42\x87\x81\x02")
    scale, length = element("2ad7b1", (10**6).to_bytes(3)), element("4489", pack(">f", 3000))
    track = element("ae", element("d7", b"\1"), element("83", b"\1"), element("86", b"V_VP8"))
    info, tracks = element("1549a966", scale, length), element("1654ae6b", track)
    return header + element("18538067", info, tracks)


def test_what_the_web_commonly_serves_is_known(tmp_path):
    svg = b'<!-- icon -->\n<svg xmlns="http://www.w3.org/2000/svg"><path d="M0 0"/></svg>'
    bodies = {"a.svg": svg, "a": svg, "a.gif": b"Not found.\n", "film": three_seconds_of_webm()}
    write_archive(tmp_path, [response(f"http://a.test/{n}", body) for n, body in bodies.items()])
    found = list(swarm.archive.map(identify, tmp_path))
    mimes = ["image/svg+xml", "image/svg+xml", "text/plain", "video/webm"]
    assert [each.mime for each in found] == mimes
    assert [each.bytes for each in found] == list(map(len, bodies.values()))
    assert found[3].duration == 3
    assert found[3].bit_rate == pytest.approx(found[3].bytes * 8 / 3, abs=1)


def test_a_record_that_crashes_the_identifier_is_named(tmp_path, monkeypatch):
    write_archive(tmp_path, [response(f"http://a.test/{n}", PAGE) for n in range(3)])
    crashing = lambda page: os._exit(2) if page.url[-1] == "1" else identify(page)  # noqa: E731
    monkeypatch.setattr(summary, "identify", crashing)
    totals = summary.profile(swarm.archive.open(tmp_path))
    assert totals["records"] == 2
    assert ["'http://a.test/1' was skipped" in fault["what"] for fault in totals["faults"]] == [
        True
    ]


def test_error_pages_are_counted_apart_and_the_archive_is_named(tmp_path):
    missing = response("http://a.test/gone", b"<html>No</html>", head=b"HTTP/1.1 404 No\r\n\r\n")
    write_archive(tmp_path, [response(body=png()), missing])
    with swarm.archive.open(tmp_path) as archive:
        totals = summary.profile(archive)
    assert [each["mime"] for each in totals["formats"]] == ["image/png"]
    assert (totals["records"], totals["errors"]) == (1, 1)
    assert str(tmp_path) in views.headline(totals)


def test_text_stays_text_in_a_report():
    nasty = "</text></svg><script>$x_$</script>&amp;"
    page = HtmlReport(nasty)
    page.heading(nasty)
    page.paragraph(nasty)
    page.table([nasty, "n"], [[nasty, 1234]])
    page.bars(nasty, [(nasty, 1)], lambda value: nasty)
    tree = lxml.html.fromstring(page.html())
    assert tree.xpath("//script | //*[@src]") == []
    assert tree.text_content().count(nasty) == 9
    assert tree.xpath("//td[@class='number']/text()") == ["1,234"]
    with page.panels(nasty, 1) as (axes,):
        axes.plot([1], label=nasty)
    tree = lxml.html.fromstring(page.html())
    assert tree.xpath("//script") == []
    assert tree.xpath("//*[@class='wide']")[0].text_content().count(nasty) == 2


def test_a_missing_extra_gets_the_line_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygfried", None)
    with pytest.raises(SwarmError, match=r'pip install "\.\[profile\]"'), needs("profile"):
        import pygfried  # noqa: F401


FORMATS = {
    "audio-mpeg1layer3.mp3": "fmt/134",
    "audio-quicktime.mp4": "fmt/199",
    "html-3.2transitional.html": "fmt/98",
    "html-4.01strict.html": "fmt/100",
    "image-animatedgif-72ppi.gif": "fmt/4",
    "image-lzwcompression-300ppi.tif": "fmt/353",
    "image-mediumjpegcompression-300ppi.jpg": "fmt/44",
    "image-vectorgraphic.svg": "fmt/91",
    "lorem-ipsum.doc": "fmt/40",
    "lorem-ipsum.docx": "fmt/412",
    "lorem-ipsum.htm": "fmt/583",  # Word saved it with VML, which PRONOM ranks above HTML.
    "lorem-ipsum.im.png": "fmt/12",
    "lorem-ipsum.oo3.2.odt": "fmt/291",
    "lorem-ipsum.pdf": "fmt/17",
    "lorem-ipsum.rtf": "fmt/355",
    "lorem-ipsum.txt": "x-fmt/111",
    "simple-PDFA-1a.pdf": "fmt/95",
    "simple-open-password.pdf": "fmt/18",
    "spreadsheet-excel2003-calcs.xls": "fmt/61",
    "xhtml-1.0strict.html": "fmt/102",
}


@conformance
@pytest.mark.parametrize("ending", ["/", ".bmp"])
def test_conformance_formats_are_identified_under_a_wrong_type_and_name(tmp_path, ending):
    files = sorted(Path(os.environ["SWARM_CONFORMANCE"], "formats").iterdir())
    pages = [
        response(f"http://a.test/{path.name}{ending}", path.read_bytes(), "image/bmp")
        for path in files
    ]
    write_archive(tmp_path, pages)
    found = dict(
        zip((path.name for path in files), swarm.archive.map(identify, tmp_path), strict=True)
    )
    assert {name: each.puid for name, each in found.items()} == FORMATS
    for name, each in found.items():
        assert bool(each.width) == name.endswith((".gif", ".tif", ".jpg", ".png"))
        assert bool(each.duration and each.bit_rate) == name.startswith("audio")


@conformance
def test_conformance_archives_give_every_capture_that_can_be_read():
    files = sorted(Path(os.environ["SWARM_CONFORMANCE"], "warc").glob("*.*"))
    expected, faults = [], []
    whole = [each for path in files for each in records(path, on_fault=expected.append)]
    archive = swarm.archive.open(files, on_fault=faults.append)
    found = [archive.read(listing).record for listing in archive.captures()]
    assert sorted((each.path, each.offset, each.skip) for each in found) == [
        (each.path, each.offset, each.skip) for each in whole if each.is_capture
    ]
    assert faults == expected
    totals = summary.profile(archive)
    assert (totals["records"] + totals["revisits"] + totals["errors"], totals["fault_count"]) == (
        len(found),
        len(expected),
    )
