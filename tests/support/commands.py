"""Runs the `swarm` command in real processes, and reads what a served web saw of it."""

import json
import os
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from swarm.archive.storage.layout import find_archives
from swarm.archive.warc.reader import records
from swarm.lab.synthetic.web import SyntheticWeb

SECRET = "a secret that is long enough"
ANYWHERE = ("--scope", "all", "--allow-private", "127.0.0.0/8", "--no-sitemaps")
PATIENCE_SECONDS = 90


def serve(spec, **keywords):
    return SyntheticWeb.parse(f"latency=0,{spec}").serve(**keywords)


@contextmanager
def started(*words, secret=None, program=("-m", "swarm"), **keywords):
    """The command, running in a process group of its own."""
    environment = {name: value for name, value in os.environ.items() if name != "SWARM_SECRET"}
    with subprocess.Popen(
        [sys.executable, *program, *map(str, words)],
        env=environment | ({"SWARM_SECRET": secret} if secret else {}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        **keywords,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def ended(process, code=0, stdin=None):
    """Its standard output and error, once it has exited with this code."""
    out, err = process.communicate(stdin, timeout=PATIENCE_SECONDS)
    assert process.returncode == code, err
    assert "Traceback" not in err
    return out, err


def run(*words, code=0, stdin=None, **keywords):
    with started(*words, **keywords) as process:
        return ended(process, code, stdin)


def run_json(*words, **keywords):
    return json.loads(run(*words, "--json", **keywords)[0])


def until(condition):
    """Polls for what another process brings about."""
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < give_up_at
        time.sleep(0.01)
    return result


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def children(process):
    """Their ids, in the order of their start."""
    rows = subprocess.check_output(["ps", "-A", "-o", "ppid=,pid="], text=True).splitlines()
    return sorted(int(pid) for parent, pid in map(str.split, rows) if int(parent) == process.pid)


def fetched(served):
    """How often each page was asked for, by the server's own log."""
    return Counter(visit.url for visit in served.log if not visit.url.endswith("/robots.txt"))


def archived(*folders):
    return Counter(
        record.url
        for path in find_archives(folders)
        for record in records(path)
        if record.is_capture and not record.url.endswith("/robots.txt")
    )


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
