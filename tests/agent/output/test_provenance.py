import json
import re

import pytest

from swarm.agent.output import provenance
from swarm.agent.settings import Settings
from swarm.archive.warc.reader import records
from swarm.errors import UsageError
from tests.support.crawling import MadeUpWeb, links

HOME = "http://a.test/"


def web():
    return MadeUpWeb({"/": links("/a") + "<img src=i.png>", "*": "<p>text"})


def test_files_carry_the_name_and_the_date_and_rotate_at_the_size(tmp_path):
    web().crawl(tmp_path, HOME, name="news.2024", warc_size=1)
    web().crawl(tmp_path, recrawl=True, since=86400)
    names = sorted(path.name for path in tmp_path.glob("*.warc.gz"))
    parts = [re.fullmatch(r"news\.2024-(\d{8})\d{6}-\w+-(\d{5})\.warc\.gz", name) for name in names]
    assert [int(part[2]) for part in parts] == list(range(len(names))) and len(names) >= 6
    assert {part[1] for part in parts} == {"20231114", "20231115"}


@pytest.mark.parametrize("name", ["../up", "a b", "-x", ".hidden", "å", "x" * 101])
def test_a_name_that_would_make_a_bad_file_name_is_refused(name):
    with pytest.raises(UsageError, match="--name takes"):
        Settings.of({"name": name})


def test_a_file_says_how_it_was_made_and_holds_no_secret(tmp_path):
    secrets = {"auth": ("a.test=kim:hunter2",), "header": ("a.test=X-Key: hunter2",)}
    web().crawl(tmp_path, HOME, "http://b.test/", scope="prefix", exclude=("/tmp/",), **secrets)
    (path,) = tmp_path.glob("*.warc.gz")
    text = next(records(path)).body.read().decode()
    fields = [line.split(": ", 1) for line in text.splitlines()]
    assert [value for name, value in fields if name == "seed"] == [HOME, "http://b.test/"]
    assert dict(fields)["scope"] == "prefix"
    assert json.loads(dict(fields)["settings"])["exclude"] == ["/tmp/"]
    assert "hunter2" not in text


def test_a_long_list_of_seeds_is_cut_and_says_so(monkeypatch):
    monkeypatch.setattr(provenance, "MAX_LISTED_SEEDS", 2)
    fields = provenance.file_plan(Settings(), iter("abc"), None).warcinfo
    assert fields[-3:] == [("seed", "a"), ("seed", "b"), ("seeds-omitted", "true")]
