"""Runs a crawler as its users do, and measures what it used. Linux only."""

import compileall
import os
import re
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser, RawTextHelpFormatter
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import swarm

LOOK_SECONDS = 0.05
MAX_SECONDS = 1800


class Usage(NamedTuple):
    cpu: float  # Seconds, user and system, from the start of the process and with its children.
    wall: float
    megabytes: float  # The peak resident memory of the first process, mapped files included.
    output: str


def run(
    command: Sequence[object], folder: Path | None = None, env: Mapping[str, str] | None = None
) -> Usage:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        words, started, peak = list(map(str, command)), time.monotonic(), 0.0
        environment = {n: v for n, v in os.environ.items() if not n.lower().endswith("_proxy")}
        process = subprocess.Popen(
            words, cwd=folder, env=environment | dict(env or {}), stdout=output, stderr=errors
        )
        try:
            # `ru_maxrss` would count our own memory at the fork.
            while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
                peak = memory(process.pid, "VmHWM") or peak
                if time.monotonic() > started + MAX_SECONDS:
                    process.kill()
                time.sleep(LOOK_SECONDS)
        except BaseException:
            process.terminate()
            raise
        wall, (_, status, used) = time.monotonic() - started, ended
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        # To Wget, 8 is a 404 somewhere. The server's log is the judge of that.
        if process.returncode not in (0, 8):
            sys.exit(
                f"{' '.join(words)} exited with {process.returncode}:\n{errors.read()[-2000:]}"
            )
        return Usage(used.ru_utime + used.ru_stime, wall, peak, output.read())


def memory(pid: int, field: str) -> float:
    """In MB. 0 for a process that has ended."""
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0.0


def bytes_written(pid: int) -> int:
    """All that the process has passed to `write` and its like."""
    return int(re.search(r"wchar: (\d+)", Path(f"/proc/{pid}/io").read_text())[1])


@cache
def python() -> str:
    """An interpreter that finds Swarm compiled to bytecode, as pip leaves any package."""
    compileall.compile_dir(Path(swarm.__file__).parent, quiet=1)
    return sys.executable


def swarm_crawl(out: Path, *options: object) -> list[object]:
    return [python(), "-m", "swarm", "crawl", "--out", out, "--json", *options]


def verdict(name: str, figure: str, met: bool) -> bool:
    print(f"{'met   ' if met else 'MISSED'} {name}: {figure}", flush=True)
    return met


def parser_for(text: str | None) -> ArgumentParser:
    return ArgumentParser(description=text, formatter_class=RawTextHelpFormatter)
