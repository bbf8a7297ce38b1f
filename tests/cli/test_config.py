import json
from pathlib import Path

import pytest

from swarm.cli.config import read_config
from swarm.errors import UsageError

CLEAN = """# Første crawl
seeds = ["https://a.test/", "b.test"]
max-pages = 100000
max-bytes = "10GB"
delay = 0.5
requisites = false
exclude = ['\\.pdf$']
warcinfo = ["operator=Zoë"]
"""
TYPED = """[crawl]
Seeds = ["https://a.test/", "b.test",]
max_pages = 1e5
"--max-bytes" = "10 gb"
DELAY = "500ms"
no-requisites = true
exclude = '\\.pdf$'
[crawl.warcinfo]
operator = "Zoë"
"""


def read(tmp_path, data):
    (tmp_path / "swarm.toml").write_bytes(data)
    return read_config(tmp_path / "swarm.toml")


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r").encode(),
        TYPED.encode(),
    ],
)
def test_every_spelling_reads_the_same(tmp_path, data):
    options, seeds, lists = read(tmp_path, data)
    assert (seeds, lists) == (["https://a.test/", "b.test"], [])
    assert options == {
        "max_pages": 100_000,
        "max_bytes": 10**10,
        "delay": 0.5,
        "requisites": False,
        "exclude": (r"\.pdf$",),
        "warcinfo": ("operator=Zoë",),
    }


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"max-page = 3", "did you mean max-pages"),
        (b"max-pages = 1.000", "whole number"),
        (b"max-pages = 1\nmax_pages = 2", "given twice"),
        (b'exclude = "\\.pdf"', "single quotes"),
        (b"scope = all", "line 1.*straight quotes"),
        (b'secret = "hunter2"', "secret-file"),
        (b"auth = me:hunter2", "not TOML"),
        (b"agents = true", "--agents cannot be"),
        ('contact = "Zoë"'.encode("cp1252"), "UTF-8"),
        (b"a = " + b"[" * 10_000, "not TOML"),
        (b"[" + b"crawl." * 10_000 + b"crawl]", "no option"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_fault_is_named(tmp_path, data, message):
    with pytest.raises(UsageError, match=message) as caught:
        read(tmp_path, data)
    assert "hunter2" not in str(caught.value)


def test_paths_start_at_the_file_and_the_command_line_wins(command):
    Path("job").mkdir()
    Path("job/top.csv").write_text("rank,url\n1,http://site0.test/\n")
    lines = ['seeds = "top.csv"', 'out = "web"', 'synthetic = "pages=20"', "max-pages = 9"]
    Path("job/swarm.toml").write_text("\n".join(lines))
    _, out, _ = command("crawl", "--config", "job/swarm.toml", "--max-pages", 2, "--json")
    assert json.loads(out)["pages"] == 2
    assert Path("job/web/agent-1").is_dir()
