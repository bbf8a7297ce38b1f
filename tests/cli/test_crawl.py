"""What `swarm crawl` says, and what it refuses."""

import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import swarm
from swarm.agent.settings import EVERY_OPTION, flag
from swarm.api.runner import plan
from swarm.cli import COMMANDS, output
from tests.support.commands import SECRET, ended, files, free_address, serve, started
from tests.support.rawserver import RawServer, page, reply

TINY = ("--synthetic", "chain,pages=3,hosts=1,latency=0,robots=0")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["craw"], "try `swarm crawl`"),
        (["crawl"], "nothing to crawl"),
        (["crawl", "a.test", "--max-page", "3"], "did you mean --max-pages?"),
        (["crawl", "a.test", "--max-pages", "1.000"], "takes a whole number"),
        (["crawl", "a.test", "--max-time", "soon"], "takes a time"),
        (["crawl", "a.test", "--scope", "web"], "one of page, prefix, site"),
        (["crawl", "a.test", "--agents", "0"], "at least 1"),
        (["crawl", "a.test", "--listen", "7400"], "HOST:PORT"),
        (["crawl", "a.test", "--exclude", "("], "no regular expression"),
        (["crawl", *TINY, "--robots", "ignore"], "needs --contact"),
        (["crawl", *TINY, "--header", "hunter2"], "write a header"),
        (["crawl", "a.test", "--ca-file", "none.pem"], "none.pem"),
        (["crawl", "https://me:hunter2@a.test/"], "--auth"),
        (["crawl", "a.test", "--aut=me:hunter2"], "did you mean --auth?"),
        (["crawl", "--seeds", "none.txt"], "cannot read the seeds"),
        (["crawl", "--join", "127.0.0.1:1"], "secret is needed"),
        (["status"], "holds no crawl"),
        (["leave"], "AGENT"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(command, tmp_path, words, message):
    code, out, err = command(*words)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert "hunter2" not in err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["notes.txt", "swarm.json", "lock"])
def test_a_foreign_folder_is_not_touched(command, tmp_path, name):
    Path(name).write_text('{"mine": 1}')
    before = files(tmp_path)
    code, _, err = command("crawl", *TINY, "--out", ".")
    assert (code, err.count("\n"), files(tmp_path)) == (2, 1, before)


def test_a_folder_in_use_is_refused_and_its_crawl_goes_on(command):
    with swarm.crawl(synthetic=TINY[1], out="crawl") as pages:
        code, _, err = command("crawl", *TINY)
        assert (code, err) == (
            1,
            "swarm: crawl is in use: stop that crawl, or give --out another\n",
        )
        assert len(list(pages)) == 3


def test_a_port_in_use_leaves_nothing_that_blocks_the_next_start(command, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        taken = f"127.0.0.1:{holder.getsockname()[1]}"
        code, _, err = command("crawl", *TINY, "--listen", taken, "--agents", 2, "--out", "a/b")
    assert (code, err.count("\n")) == (1, 1)
    assert "the port is in use" in err
    assert not list(tmp_path.iterdir())


def test_an_unreachable_swarm_is_named(command, tmp_path, monkeypatch):
    monkeypatch.setenv("SWARM_SECRET", SECRET)
    monkeypatch.setattr(plan, "JOIN_SECONDS", 0.3)
    code, _, err = command("crawl", "--join", address := free_address())
    assert (code, err.count("\n")) == (1, 1)
    assert f"no agent answers at {address}" in err
    assert not list(tmp_path.iterdir())


def test_a_folder_through_its_life(command):
    code, out, err = command("crawl", *TINY, "--max-pages", 2, "--listen", "127.0.0.1:0")
    assert code == 0
    assert all(words in err for words in ("Scope: anywhere", "Rate:", "Ctrl-C", "crawl/secret"))
    assert Path("crawl/secret").read_text().strip() not in out + err
    assert all(words in out for words in ("--max-pages (now 2)", "one disk only", "swarm verify"))

    assert "leave --key out" in command("crawl", "--key", "ip")[2]
    assert "name a folder with --out" in command("crawl", "new.test")[2]
    assert "Complete: 3 pages" in command("crawl", "--max-pages", "none")[1]
    assert "finished already" in command("crawl", *TINY)[1]
    assert json.loads(command("status", "--json")[1])["pages"] == 3
    assert command("status", "--pattern", r"test/$")[1] == "fetched\t200\thttp://site0.test/\t\n"

    assert command("verify")[0] == 0
    archive = next(Path("crawl").rglob("*.warc.gz"))
    archive.write_bytes(archive.read_bytes()[:-20])
    code, out, _ = command("verify", "--json")
    assert (code, json.loads(out)["clean"]) == (1, False)

    Path("crawl/swarm.json").write_text('{"format": 2}')
    assert "upgrade Swarm" in command("crawl")[2]


def test_a_list_reports_bad_lines_and_may_not_name_a_private_address(command):
    with serve("pages=3,hosts=1") as served:
        Path("seeds.txt").write_text(f"{served.seeds[0]}\nnot a \x1b[31m url\n")
        code, out, err = command("crawl", "--seeds", "seeds.txt")
    assert (code, served.log) == (1, [])
    assert "seeds.txt, line 2" in err and "\x1b" not in err
    assert "--allow-private" in out


def test_failed_urls_are_explained_and_can_be_retried(command):
    with serve("pages=3,hosts=1,robots=0") as served:
        missing = served.seeds[0] + "missing"
        code, out, _ = command("crawl", missing, "--delay", 0, "--no-sitemaps")
        assert code == 1
        assert "1 of them seeds" in out and "HTTP 404" in out
        command("crawl", "--retry-failed")
    assert [visit.url for visit in served.log].count(missing) == 2


def test_seeds_come_from_standard_input_and_a_closed_pipe_is_no_error(tmp_path):
    with started("crawl", "--seeds", "-", *TINY, "--out", tmp_path) as process:
        process.stdout.close()
        ended(process, stdin="http://site0.test/\n")
    assert swarm.Swarm(tmp_path).status().pages == 3


def test_no_control_code_reaches_a_terminal(capsys):
    text = "a\x1b]0;title\x07\x9b\x7f\u202e\r\n\udcffé"
    output.show(text)
    output.show_row(text, text)
    output.show_json(text)
    lines = capsys.readouterr().out.split("\n")
    assert all(line.replace("\t", "").isprintable() for line in lines)
    assert (len(lines), lines[0][-1], json.loads(lines[2])) == (4, "é", text)


def test_help_loads_nothing_slow():
    script = """if True:
        import contextlib, sys
        from swarm.cli import COMMANDS, main
        for words in [[], *([name] for name in COMMANDS)]:
            with contextlib.suppress(SystemExit):
                main([*words, "--help"])
            assert not {"trio", "httpx", "rich", "zmq", "lmdb"} & sys.modules.keys(), words
    """
    text = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert all(f"usage: swarm {name}" in text for name in COMMANDS)


def test_help_shows_the_common_options_first_and_every_option_once(command, capsys):
    with pytest.raises(SystemExit):
        command("crawl", "--help")
    text = capsys.readouterr().out
    listed = re.findall(r"(?m)^  (--[\w-]+)", text)
    assert sorted(listed) == sorted([*map(flag, EVERY_OPTION), "--seeds", "--config", "--json"])
    common, _ = text.split("\nscope:\n")
    assert all(f"  {option} " in common for option in ("--out", "--max-pages", "--delay"))
    assert common.count("\n  --") < 15


def test_the_manual_has_every_option():
    manual = (Path(__file__).parents[2] / "docs" / "cli.md").read_text()
    named = set(re.findall(r"--[\w-]+", manual.replace("--no-", "--")))
    assert {flag(name) for name in EVERY_OPTION} <= named


def test_a_crawl_that_got_no_page_tries_its_seeds_again_on_a_plain_resume(command, tmp_path):
    with RawServer({"/": reply(status=403)}) as server:
        words = ("crawl", server.url(), "--delay", 0, "--out", tmp_path / "out")
        for _ in range(2):
            code, out, _ = command(*words)
            assert (code, out.startswith("No seed could be fetched: 0 pages")) == (1, True)
        server.routes["/"] = page("Back.")
        code, out, _ = command(*words)
    assert (code, out.startswith("Complete: 1 page"), server.paths.count("/")) == (0, True, 3)
