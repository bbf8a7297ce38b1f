import errno

import lmdb
import pytest

from swarm.agent.state.migrations import FORMAT, MIGRATIONS, Migration
from swarm.agent.state.store import PAGE_ROWS, Store
from swarm.archive.storage.disk import Disk
from swarm.errors import SwarmError

ROWS = {b"%04d" % n: b"v" for n in range(2 * PAGE_ROWS + 10)}
# Taking a step twice, or out of order, would show in the values.
LATER = (
    *MIGRATIONS,
    Migration("Appends a 1.", "robots", lambda key, value: value + b"1"),
    Migration("Rewrites nothing."),
    Migration(
        "Appends a 2.", "robots", lambda key, value: None if key == b"0007" else value + b"2"
    ),
)


class Killed(Exception):
    pass


def fill(folder):
    with Store(folder, durable=False) as store:
        for key, value in ROWS.items():
            store.robots.put(key, value)
        store.commit_now()


def test_state_of_an_unknown_format_is_refused(tmp_path):
    with Store(tmp_path) as store:
        store.local.save(b"format", FORMAT + 1)
        store.cut()
        store.write()
    with pytest.raises(SwarmError, match=f"format {FORMAT + 1}"):
        Store(tmp_path)


@pytest.mark.parametrize("commits", range(9))
def test_a_migration_killed_at_any_commit_rewrites_each_row_once(tmp_path, monkeypatch, commits):
    fill(tmp_path)
    write, allowed = Store.write, iter(range(commits))

    def write_or_die(store):
        if next(allowed, None) is None:
            raise Killed
        write(store)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Store, "write", write_or_die)
        Store(tmp_path, durable=False, migrations=LATER)
    if commits:
        with pytest.raises(SwarmError, match="upgrade Swarm"):
            Store(tmp_path, durable=False)
    for _ in range(2):
        with Store(tmp_path, durable=False, migrations=LATER) as store:
            assert dict(store.robots.scan()) == {key: b"v12" for key in ROWS if key != b"0007"}


def test_new_state_needs_no_migration(tmp_path):
    with Store(tmp_path, durable=False, migrations=LATER) as store:
        store.robots.put(b"key", b"v")
        store.commit_now()
    with Store(tmp_path, durable=False, migrations=LATER) as store:
        assert store.robots.get(b"key") == b"v"


def write_format_1(folder, tables):
    (folder / "state").mkdir()
    with lmdb.open(str(folder / "state"), max_dbs=4, sync=False, lib_version=0) as environment:
        for name, rows in tables.items():
            with environment.begin(environment.open_db(name), write=True) as transaction:
                transaction.cursor().putmulti(rows.items())


@pytest.mark.parametrize("step", ["sync_folder", "reach", "rename"])
def test_format_1_is_copied_out_of_lmdb_whole_though_that_is_killed(tmp_path, monkeypatch, step):
    write_format_1(tmp_path, {b"local": {b"format": b"\x01"}, b"robots": ROWS, b"records": ROWS})
    before = (tmp_path / "state" / "data.mdb").read_bytes()

    def die(*arguments):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Disk, step, die)
        Store(tmp_path, durable=False)
    assert (tmp_path / "state" / "data.mdb").read_bytes() == before
    for _ in range(2):
        with Store(tmp_path, durable=False) as store:
            assert dict(store.robots.scan()) == dict(store.records.scan()) == ROWS
            assert store.local.load(b"format", int, 0) == FORMAT


def test_a_copy_of_format_1_that_fills_the_disk_gives_the_room_back(tmp_path, monkeypatch):
    write_format_1(tmp_path, {b"local": {b"format": b"\x01"}, b"records": ROWS})

    def fill_up(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(SwarmError, match="No space"):
        patch.setattr(Disk, "reach", fill_up)
        Store(tmp_path, durable=False)
    left = {path.name for path in (tmp_path / "state").iterdir()}
    assert left == {"data.mdb", "lock", "lock.mdb"}
    with Store(tmp_path, durable=False) as store:
        assert dict(store.records.scan()) == ROWS


def test_a_later_layout_is_refused_and_left_as_it_is(tmp_path):
    write_format_1(tmp_path, {b"local": {b"format": bytes([FORMAT + 1])}})
    with pytest.raises(SwarmError, match=f"format {FORMAT + 1}.*upgrade Swarm"):
        Store(tmp_path, durable=False)
    assert {path.name for path in (tmp_path / "state").iterdir()} == {
        "data.mdb",
        "lock",
        "lock.mdb",
    }
