import os
from random import Random

import pytest

from swarm.archive.storage.disk import Disk
from swarm.archive.storage.layout import find_archives
from swarm.archive.warc.manifest import Manifest
from swarm.archive.warc.reader import records
from swarm.archive.warc.verify import verify
from swarm.archive.warc.writer import read_capture
from swarm.errors import SwarmError
from swarm.lab.sim.crash_points import CRASH_POINTS
from swarm.lab.sim.disk import Crashed, SimulatedDisk
from tests.support.archives import WHEN, commit, open_archive, response

URLS = [f"http://a.test/{n}" for n in range(8)]
ARCHIVE_POINTS = sorted(
    CRASH_POINTS.keys() - {"acknowledge", "hand-over", "journal", "run", "checkpoint"}
)
LOSSES = {
    "kill": lambda disk, seed: disk.restart(),
    "power cut": lambda disk, seed: disk.power_cut(),
    "torn power cut": lambda disk, seed: disk.power_cut(Random(seed)),
}


class Crawl:
    """The agent's side of the write path: two captures a commit, three a file."""

    def __init__(self, folder, disk):
        self.folder, self.disk = folder, disk
        self.position, self.done = None, {}

    def open(self):
        return open_archive(self.folder, self.position, self.disk, rotate_bytes=2500)

    def run(self):
        archive = self.open()
        while urls := URLS[len(self.done) :][:2]:
            places = {url: archive.append(archive.prepare(response(url), WHEN)) for url in urls}
            batch = archive.take_batch()
            archive.flush(batch)
            self.position, self.done = batch.position, self.done | places
            self.disk.reach("commit")
            archive.seal_finished(self.position)
        archive.close(self.position)

    def archived(self):
        return [
            r.url for path in find_archives([self.folder]) for r in records(path) if r.is_capture
        ]

    def check_finished(self):
        report = verify([self.folder])
        assert (report.faults, report.open_files, report.unindexed_files) == ([], 0, 0)
        assert len(list(self.folder.iterdir())) == 2 * report.files + 1
        assert len(Manifest(self.folder, "ant").read()) == report.files
        assert self.archived() == URLS
        for url, capture in self.done.items():
            assert read_capture(self.folder, "ant", capture.serial, capture.offset).url == url


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("point", ARCHIVE_POINTS)
def test_every_crash_recovers_to_exactly_the_committed_captures(tmp_path, point, loss):
    whole = Crawl(tmp_path / "whole", SimulatedDisk())
    whole.run()
    assert whole.disk.reached[point] >= 3
    for nth in range(1, whole.disk.reached[point] + 1):
        crawl = Crawl(tmp_path / str(nth), SimulatedDisk())
        crawl.disk.crash_at(point, nth)
        with pytest.raises(Crashed):
            crawl.run()
        LOSSES[loss](crawl.disk, nth)
        crawl.open()
        assert crawl.archived() == list(crawl.done)
        crawl.run()
        crawl.disk.power_cut()
        crawl.check_finished()


@pytest.mark.parametrize("seed", range(20))
def test_crashes_during_recovery_lose_nothing(tmp_path, seed):
    random, crawl = Random(seed), Crawl(tmp_path, SimulatedDisk())
    for _ in range(8):
        crawl.disk.crash_at(random.choice(ARCHIVE_POINTS))
        try:
            crawl.run()
            break
        except Crashed:
            random.choice(list(LOSSES.values()))(crawl.disk, seed)
    crawl.disk = SimulatedDisk()
    crawl.run()
    crawl.check_finished()


@pytest.mark.parametrize("step", ["sync", "sync_folder"])
def test_a_power_cut_exposes_a_missing_sync(tmp_path, monkeypatch, step):
    crawl = Crawl(tmp_path, SimulatedDisk())
    monkeypatch.setattr(crawl.disk, step, lambda _: None)
    crawl.disk.crash_at("commit")
    with pytest.raises(Crashed):
        crawl.run()
    crawl.disk.power_cut()
    if step == "sync":
        with pytest.raises(SwarmError, match="has 0 of the"):
            crawl.open()
    else:
        crawl.open()
        assert list(Manifest(tmp_path, "ant").missing()) == [0]


def test_a_power_cut_undoes_an_unsynced_rename_and_removal(tmp_path):
    (tmp_path / "a").write_text("first")
    (tmp_path / "b").write_text("second")
    disk = SimulatedDisk()
    disk.rename(tmp_path / "a", tmp_path / "c")
    disk.remove(tmp_path / "b")
    disk.power_cut()
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"a": "first", "b": "second"}


@pytest.mark.parametrize("room", [0, 100, 1500, 4000, 7000])
def test_a_full_disk_corrupts_nothing_and_the_same_call_works_later(tmp_path, room):
    crawl = Crawl(tmp_path, SimulatedDisk())
    archive = crawl.open()
    crawl.done = {url: archive.append(archive.prepare(response(url), WHEN)) for url in URLS}
    batch = archive.take_batch()
    steps = [(archive.flush, batch, room), (archive.seal_finished, batch.position, room // 20)]
    for step, argument, free in [*steps, (archive.close, batch.position, room // 20)]:
        crawl.disk.free = free
        with pytest.raises(OSError, match="No space"):
            step(argument)
        assert verify([tmp_path]).clean
        crawl.disk.free = 10**6
        step(argument)
    crawl.check_finished()


def test_a_file_shorter_than_the_commit_is_refused(tmp_path):
    archive = open_archive(tmp_path)
    archive.append(archive.prepare(response(), WHEN))
    position = commit(archive)
    os.truncate(tmp_path / "swarm-20231114221320-ant-00000.warc.gz.open", 50)
    with pytest.raises(SwarmError, match="bytes that the crawl saved"):
        open_archive(tmp_path, position)


def test_sealed_files_outlive_a_lost_or_older_state(tmp_path):
    crawl = Crawl(tmp_path, Disk())
    crawl.run()
    for stale in (None, crawl.position._replace(length=10)):
        with pytest.raises(SwarmError, match="newer than the crawl's state"):
            open_archive(tmp_path, stale)
    crawl.check_finished()


@pytest.mark.parametrize("size", [None, 0, 50])
@pytest.mark.parametrize("commits", [1, 2])  # After the second, two files are open.
def test_index_lines_that_are_lost_or_cut_are_rebuilt(tmp_path, commits, size):
    crawl = Crawl(tmp_path, SimulatedDisk())
    crawl.disk.crash_at("commit", commits)
    with pytest.raises(Crashed):
        crawl.run()
    crawl.disk.restart()
    lines = list(tmp_path.glob("*.lines.open"))
    assert len(lines) == commits
    for path in lines:
        if size is None:
            path.unlink()
        else:
            os.truncate(path, size)
    crawl.run()
    crawl.check_finished()
