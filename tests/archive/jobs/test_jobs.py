import ctypes
import errno
import gzip
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import closing
from functools import partial
from pathlib import Path
from random import Random

import cloudpickle
import pytest

import swarm.archive
from swarm.archive.jobs import pieces, progress, worker
from swarm.archive.jobs.journal import fingerprint, open_journal
from swarm.archive.jobs.pools import local_pool
from swarm.archive.jobs.tasks import MapJob, TaskResult
from swarm.archive.storage.sources import find_sources
from swarm.archive.warc.reader import ReadPosition, records
from swarm.errors import SwarmError, UsageError
from tests.support.archives import noisy_pages, response, warc_record, write_archive

ROOT = Path(__file__).parents[3]


def urls(count):
    return [f"http://a.test/{n}" for n in range(count)]


def test_one_file_is_shared_among_workers_and_comes_back_in_order(tmp_path):
    write_archive(tmp_path, noisy_pages(300))
    found = list(swarm.archive.map(lambda page: (page.url, os.getpid()), tmp_path, workers=2))
    assert [url for url, _ in found] == urls(300)
    assert len({pid for _, pid in found} - {os.getpid()}) == 2


def awkward_files(folder):
    """Archives within archives, in every packing, whole and damaged."""
    random = Random(1)
    inner = [warc_record(f"http://inner.test/{n}", random.randbytes(90)) for n in range(5)]
    bodies = [b"\n" + b"".join(inner), b"".join(map(gzip.compress, inner)), b"x", b"y" * 900]
    parts = [warc_record(f"http://a.test/{n}", random.choice(bodies)) for n in range(25)]
    arc = b"".join(
        b"http://a.test/%d 192.0.2.1 20200101000000 text/plain %d\n%s\n" % (n, len(body), body)
        for n, body in enumerate(bodies * 4)
    )
    packings = {
        "plain.warc": b"".join(parts),
        "stored.warc.gz": b"".join(gzip.compress(part, 0) for part in parts),
        "whole.warc.gz": gzip.compress(b"".join(parts), 0),
        "mixed.warc.gz": gzip.compress(parts[0]) + gzip.compress(b"".join(parts[1:]), 0),
        "old.arc": arc,
    }
    for name, data in packings.items():
        (folder / name).write_bytes(data)
        (folder / f"cut-{name}").write_bytes(data[:-50])
        holed = bytearray(data)
        for start in random.sample(range(len(data) - 700), 3):
            holed[start : start + 700] = bytes(700)
        (folder / f"holed-{name}").write_bytes(holed)


@pytest.mark.parametrize("size", [301, 1777])
def test_any_split_gives_what_reading_straight_through_does(tmp_path, monkeypatch, size):
    awkward_files(tmp_path)
    expected_faults, faults = [], []
    expected = [
        (source.path.name, record.offset, record.skip, record.url)
        for source in find_sources(tmp_path)
        for record in records(source.path, on_fault=expected_faults.append)
    ]
    monkeypatch.setattr(pieces, "MIN_PIECE_BYTES", size)
    monkeypatch.setattr(pieces, "MAX_PIECE_BYTES", size)

    def place(page):
        return page.record.path.name, page.record.offset, page.record.skip, page.url

    assert list(swarm.archive.map(place, tmp_path, workers=2, on_fault=faults.append)) == expected
    assert faults == expected_faults != []


def test_large_results_from_a_file_gzipped_whole_come_in_bounded_parts(tmp_path):
    (tmp_path / "a.warc.gz").write_bytes(gzip.compress(b"".join(map(warc_record, urls(9)))))
    size = worker.MAX_LOG_BYTES // 4
    job = MapJob("job", cloudpickle.dumps(lambda page: (page.url, bytes(size))), False, 60)
    with local_pool(1) as pool:
        results = pieces.Splitter(job, find_sources(tmp_path), pool).results(0, ReadPosition())
        parts = [[cloudpickle.loads(value)[0] for value in each.values] for _, each in results]
    assert parts == [urls(9)[:4], urls(9)[4:8], urls(9)[8:]]


def test_a_record_that_raises_crashes_or_hangs_is_named_and_costs_nothing_else(tmp_path):
    captures = write_archive(tmp_path / "in", [response(url) for url in urls(9)])
    calls, killed = tmp_path / "calls", tmp_path / "killed"

    def fragile(page):
        number = int(page.url[-1])
        with calls.open("a") as log:
            log.write(str(number))
        if number == 1:
            raise KeyError("no\x1b[2J")
        if number == 3:
            os._exit(3)
        if number == 4:
            ctypes.PyDLL(None).sleep(100)  # It keeps the interpreter's lock, as pygfried does.
        if number == 6 and not killed.exists():  # Not the record's fault.
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return number

    faults = []
    found = swarm.archive.map(fragile, tmp_path / "in", timeout=0.4, on_fault=faults.append)
    assert list(found) == [0, 2, 5, 6, 7, 8]
    assert calls.read_text() == "01233456678"
    assert [fault.offset for fault in faults] == [captures[n].offset for n in (1, 3, 4)]
    assert [fault.what for fault in faults] == [
        r"the record of 'http://a.test/1' was skipped: KeyError: 'no\\x1b[2J'",
        "the record of 'http://a.test/3' was skipped: it crashed its worker (exit status 3)",
        "the record of 'http://a.test/4' was skipped: it took more than 0.4 s",
    ]


def test_a_full_disk_ends_the_job_instead_of_skipping_every_record(tmp_path):
    write_archive(tmp_path, [response()])

    def full(page):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(SwarmError, match="No space left"):
        list(swarm.archive.map(full, tmp_path))


SCRIPT = """
import functools, os, signal, sys, swarm.archive

class Seen:
    wanted = {"a", "b", "c", "d"}
    def __init__(self, url): self.url = url

@functools.cache
def log(): return open("calls", "a")

def job(page):
    print(page.url, file=log(), flush=True)
    return Seen(page.url)

for count, seen in enumerate(swarm.archive.map(job, "in", workers=1)):
    assert isinstance(seen, Seen)
    print(seen.url, flush=True)
    if sys.argv[1:] and count == 150: os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_script_goes_on_where_it_stopped(tmp_path):
    write_archive(tmp_path / "in", noisy_pages(300))
    (tmp_path / "job.py").write_text(SCRIPT)
    run = partial(subprocess.run, cwd=tmp_path, capture_output=True, text=True)
    assert run([sys.executable, "job.py", "die"]).returncode == -signal.SIGKILL
    (tmp_path / "calls").unlink()
    assert run([sys.executable, "job.py"]).stdout.split() == urls(300)
    again = (tmp_path / "calls").read_text().split()
    assert again and not set(again) & set(urls(151))


def test_saved_results_are_not_used_once_the_input_has_changed(tmp_path):
    def content(page):
        return page.content

    for body in (b"old", b"newer"):
        (tmp_path / "a.warc").write_bytes(warc_record("http://a.test/", body))
        with closing(swarm.archive.map(content, tmp_path)) as results:
            assert next(results) == body


def test_a_job_is_another_when_its_file_or_arguments_change(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_job.py").write_text("def job(page, n): return 1")
    from my_job import job

    first = fingerprint(partial(job, n=1))
    assert first == fingerprint(partial(job, n=1)) != fingerprint(partial(job, n=2))
    (tmp_path / "my_job.py").write_text("def job(page, n): return 2")
    assert fingerprint(partial(job, n=1)) != first


def test_a_torn_journal_keeps_its_whole_entries():
    def session(add, resume=True):
        with pytest.raises(InterruptedError), open_journal("torn", resume) as journal:
            found = [number for number, _ in journal.replay()]
            for number in add:
                journal.append(number, TaskResult(ReadPosition()))
            raise InterruptedError
        return found

    session([1, 2])
    files = Path(os.environ["SWARM_CACHE"]).rglob("journal")
    path = max(files, key=lambda file: file.stat().st_mtime_ns)
    path.write_bytes(path.read_bytes()[:-3])
    assert (session([3]), session([]), session([], resume=False)) == ([1], [1, 3], [])


def test_progress_goes_to_standard_error(tmp_path, monkeypatch, capsys):
    write_archive(tmp_path, noisy_pages(30))
    monkeypatch.setattr(progress, "LOG_SECONDS", 0)
    list(swarm.archive.map(lambda page: None, tmp_path, workers=1))
    assert capsys.readouterr().err.splitlines()[-1].startswith("100% of 0.1 MB")


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (len, {"workers": 0}, "1 to"),
        (len, {"timeout": float("nan")}, "timeout"),
        (len, {"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "own workers"),
        ("crawl", {}, "function comes first"),
        (partial(print, threading.Lock()), {}, "another process"),
    ],
)
def test_mistakes_are_refused_at_the_call(tmp_path, function, options, message):
    write_archive(tmp_path, [response()])
    with pytest.raises(UsageError, match=message):
        swarm.archive.map(function, tmp_path, **options)


def test_the_entity_example_counts_names(tmp_path):
    text = b"<p>Then Ada went to New York. Later we saw Ada. The Hague is far from New York."
    write_archive(tmp_path, [response(url, text) for url in urls(2)])
    command = [sys.executable, ROOT / "examples/entities.py", tmp_path]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[0] == "4\tNAME\tNew York"
    assert {"2\tNAME\tHague", "2\tNAME\tAda"} <= set(lines)
    assert not any("Later" in line for line in lines)


def test_a_job_outlives_the_clearing_of_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SWARM_CACHE", str(tmp_path / "cache"))
    write_archive(tmp_path / "in", [response(url) for url in urls(2)])
    results = swarm.archive.map(lambda page: page.url, tmp_path / "in")
    first = next(results)
    shutil.rmtree(tmp_path / "cache")
    assert [first, *results] == urls(2)
