"""Runs the commands and programs of each guide, in order, with loopback servers for its hosts.

They run as written, except that a crawl has no delay and may fetch from loopback.
"""

import csv
import json
import re
import runpy
import shlex
import subprocess
import tomllib
import zipfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

import swarm
from swarm.browser.process import find_browser
from tests.cli.conftest import command  # noqa: F401
from tests.support.commands import archived, ended, free_address, started, until
from tests.support.rawserver import RawServer, loopback_addresses, page, reply

ROOT = Path(__file__).parents[2]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
SITES = ("example.org", "example.net", "example.com", "shop.example")
ADDRESSES = dict(zip(SITES, loopback_addresses(len(SITES)), strict=True))
ON_LOOPBACK = ("--delay", "0", "--allow-private", "127.0.0.0/8", "--proxy", "none")

TOWN = {
    "/robots.txt": reply("User-agent: *\nDisallow: /private/"),
    "/": page(
        "<title>Town</title><a href=/about>A</a><a href=/gone>B</a><a href=/private/minutes>"
    ),
    "/about": page("<title>About</title><link rel=stylesheet href=/town.css><p>We have a harbour."),
    "/town.css": reply("p {color: navy}", headers={"Content-Type": "text/css"}),
}
ROW = "<li class=product><a href=/{0}>{0}</a> <b class=price>{1}</b></li>"
SHOP = {
    "/": page(f"<title>Shop</title>{ROW.format('tea', 3)}<a class=next href=/more>More</a>"),
    "/more": page(f"<title>More</title>{ROW.format('jam', 5)}<a href=/gone>Offers</a>"),
    "/tea": page("<title>Tea</title><h1>Tea</h1><p class=stock>in stock"),
    "/jam": page("<title>Jam</title><h1>Jam</h1><p class=stock>sold out"),
}


class Reader:
    """Someone who follows a guide. `printed` has the output of each step, by its text."""

    def __init__(self, server, run_command, capsys, stack):
        self.server = server
        self.printed = {}
        self.running = []
        self._run_command = run_command
        self._capsys = capsys
        self._stack = stack

    def url(self, site, path=""):
        return self.server.url(path, ADDRESSES[site])

    def output_of(self, words):
        """What the one step with these words in it has printed."""
        (output,) = [output for step, output in self.printed.items() if words in step]
        return output

    def follow(self, name, after_step=lambda step: None):
        text = self._localise((ROOT / "docs/guides" / name).read_text("utf-8"))
        for language, block in re.findall(r"(?ms)^```(.*?)\n(.*?)^```", text):
            if language == "python":
                self.printed[block] = self._run_program(block)
            elif language == "sh":
                for line in block.replace("\\\n", "").splitlines():
                    self.printed[line] = self._run_line(line)
                    after_step(line)
            else:
                Path(language.split(" file=")[1]).write_text(block)

    def _localise(self, text):
        for machine in set(re.findall(r"\w+\.example:7400", text)):
            text = text.replace(machine, free_address())
        for site, address in ADDRESSES.items():
            text = text.replace(f"https://{site}", self.url(site)).replace(site, address)
        assert not re.findall(r"https://\S+|\w\.example\b|\bexample\.\w+", text)
        return text

    def _run_program(self, source):
        Path("program.py").write_text(source)
        runpy.run_path("program.py", run_name="__main__")
        return self._capsys.readouterr().out

    def _run_line(self, line):
        program, *words = shlex.split(line, comments=True)
        if program == "pip":
            assert re.fullmatch(r"install \.\[(\w+)\]", " ".join(words))[1] in EXTRAS
            return ""
        if program != "swarm":
            return subprocess.check_output(line, shell=True, text=True)
        if words[0] == "crawl":
            words += ON_LOOPBACK
        if "--stay" in words or words[0] == "dashboard":
            return self._start(words)
        if "--replay" in words and not find_browser():
            return ""
        code, out, err = self._run_command(*words)
        assert code == 0, (line, out, err)
        return out

    def _start(self, words):
        """Starts a command that has a terminal to itself, and waits until it is up."""
        process = self._stack.enter_context(started(*words))
        if words[0] == "dashboard":
            return process.stdout.readline()
        assert any("Ctrl-C saves" in line for line in process.stderr)
        self.running.append(process)
        return ""


@pytest.fixture
def reader(command, capsys, monkeypatch, tmp_path):  # noqa: F811
    monkeypatch.setenv("SWARM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(swarm, "crawl", partial(swarm.crawl, delay=0, proxy="none"))
    routes = {
        address + path: answer
        for site, address in ADDRESSES.items()
        for path, answer in (SHOP if site == "shop.example" else TOWN).items()
    }
    with RawServer(routes, addresses=list(ADDRESSES.values())) as server, ExitStack() as stack:
        yield Reader(server, command, capsys, stack)


def test_archive_a_site(reader):
    reader.follow("archive-a-site.md")
    assert reader.output_of("--contact").startswith("Complete: 2 pages")
    assert list(Path("site/agent-1").glob("*.warc.gz"))
    assert "/town.css" in reader.output_of("swarm ls")
    assert "/gone" in reader.output_of("--outcome failed")
    assert "/private/minutes" in reader.output_of("--outcome skipped")
    assert "robots.txt" in reader.output_of("swarm why")
    assert "/about" in reader.output_of("swarm search")
    assert reader.output_of("swarm get").endswith("We have a harbour.")
    assert zipfile.is_zipfile("site.wacz") and Path("offline/index.html").exists()
    assert (
        reader.server.paths.count("/about") == 2
    )  # The resume asks for nothing; the recrawl does.


def test_scrape_from_python(reader):
    reader.follow("scrape-from-python.md")
    assert f"{reader.url('shop.example', '/jam')} Jam" in reader.output_of("failures()")
    assert f"failed: {reader.url('shop.example', '/gone')}" in reader.output_of("failures()")
    products = map(json.loads, sorted(Path("products.jsonl").read_text().splitlines()))
    assert list(products) == [{"name": "Jam", "price": "5"}, {"name": "Tea", "price": "3"}]
    stock = sorted(reader.output_of("archive.open").splitlines())
    assert stock == ["Jam - sold out", "Tea - in stock"]
    assert reader.output_of("asyncio.run").count("words") == len(SHOP)


def test_run_a_swarm(reader):
    def let_the_crawl_finish(step):
        if "--join" in step:
            until(lambda: swarm.Swarm("first").status().pages == 6)

    reader.follow("run-a-swarm.md", let_the_crawl_finish)
    assert reader.output_of("--agents 2").startswith("Complete: 6 pages")
    assert ADDRESSES["example.net"] in reader.output_of("--hosts")
    assert "http://127.0.0.1:" in reader.output_of("swarm dashboard")
    pages = {reader.url(site, path) for site in SITES[:3] for path in ("/", "/about")}
    assert pages <= archived("all").keys()
    first, second = reader.running
    ended(first)
    ended(second)


def test_run_an_experiment(reader):
    reader.follow("run-an-experiment.md")
    with Path("trials.csv").open(encoding="utf-8-sig") as file:
        trials = {(row["mode"], row["agents"]): row for row in csv.DictReader(file)}
    assert len(trials) == 6 and "<svg" in Path("report.html").read_text("utf-8")
    assert float(trials["firewall", "4"]["coverage"]) < 1
    assert float(trials["crossover", "4"]["overlap"]) > 1
    assert float(trials["exchange", "4"]["overhead"]) > 0
    alone, replicated = re.findall(r"after (\d+) s", reader.output_of("simulation.crash"))
    assert int(replicated) < 40 <= int(alone)
    by_host, by_url = re.findall(r"overhead ([\d.]+)", reader.output_of("partition="))
    assert float(by_host) < float(by_url)
