"""A folder of release 0.1.0 shows its hosts, and answers a user who can only read it."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.commands import PATIENCE_SECONDS, files

# It asks a writable copy first. That also loads every module, which `nobody` may not be able to.
PROGRAM = """
import io, json, os, sys
from contextlib import redirect_stdout
from swarm.cli import main

def ask(folder, *words):
    with redirect_stdout(io.StringIO()) as out:
        return main([*words, "--out", folder, "--json"]), out.getvalue().splitlines()

commands = json.loads(sys.argv[3])
answers = [[ask(sys.argv[1], *words) for words in commands]]
if os.geteuid() == 0:
    os.setuid(65534)
answers.append([ask(sys.argv[2], *words) for words in commands])
print(json.dumps(answers))
"""


def test_a_read_only_folder_gives_the_same_answers_and_refuses_an_order():
    commands = [
        ["status"],
        ["status", "--hosts"],
        ["status", "--urls"],
        ["status", "--host", "news.test"],
        ["why", "http://news.test/"],
        ["pause"],
    ]
    with TemporaryDirectory() as name:
        root = Path(name)
        for copy in ("writable", "read-only"):
            with tarfile.open(Path(__file__).parent / "data" / "0.1.0-rounds.tar.xz") as tar:
                tar.extraction_filter = getattr(tarfile, "data_filter", None)
                tar.extractall(root / copy)
        for path in (root, root / "read-only", *(root / "read-only").rglob("*")):
            path.chmod(0o555 if path.is_dir() else 0o444)
        before = files(root / "read-only")
        folders = [root / copy / "rounds" for copy in ("writable", "read-only")]
        done = subprocess.run(
            [sys.executable, "-c", PROGRAM, *folders, json.dumps(commands)],
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode == 0, done.stderr
        assert files(root / "read-only") == before
    writable, read_only = json.loads(done.stdout)
    assert [code for code, _ in read_only] == [0, 0, 0, 0, 0, 2], done.stderr
    assert read_only[:-1] == writable[:-1] and "Permission denied" in done.stderr
    (_, [status]), (_, hosts) = read_only[:2]
    assert sum(json.loads(host)["pages"] for host in hosts) == json.loads(status)["pages"] > 0
