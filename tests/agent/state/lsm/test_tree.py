"""The tree is held against a dict, with sizes so small that a few rows make many runs."""

from random import Random

import pytest

from swarm.agent.state.lsm import catalog, compaction, runs, table
from swarm.agent.state.lsm.merging import KeyRanges
from swarm.agent.state.lsm.tree import files_of_tree
from swarm.agent.state.store import Store
from swarm.errors import SwarmError
from swarm.lab.sim.disk import Crashed, SimulatedDisk
from tests.support.commands import files

NAMES = ("host ranks", "hosts", "queue")


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(runs, "BLOCK_ROWS", 4)
    monkeypatch.setattr(compaction, "FANOUT", 3)
    monkeypatch.setattr(compaction, "MIN_DEAD_ROWS", 3)
    monkeypatch.setattr(table, "MIN_GAP_ROWS", 2)


def open_store(folder, disk=None, checkpoint_bytes=6000):
    return Store(folder, durable=False, disk=disk, checkpoint_bytes=checkpoint_bytes)


def key_of(number):
    return b"%03d" % number


def write_at_random(store, model, random):
    """Gives the model as it will be after the commit."""
    model = {name: dict(rows) for name, rows in model.items()}
    name = random.choice(NAMES)
    first = random.randrange(400)
    if random.random() < 0.3:
        writes = dict.fromkeys(map(key_of, range(first, first + random.choice([5, 40]))))
    else:
        values = [None, b"", random.randbytes(8), random.randbytes(20)]
        writes = {key_of(random.randrange(400)): random.choice(values) for _ in range(25)}
    for key, value in writes.items():
        store.table(name).put(key, value)
        model[name].pop(key, None)
        if value is not None:
            model[name][key] = value
    return model


def contents(store):
    return {name: dict(store.table(name).scan()) for name in NAMES}


def check_some_reads(store, model, random):
    name = random.choice(NAMES)
    start = key_of(random.randrange(400))
    prefix = start[: random.randrange(3)]
    wanted = sorted(row for row in model[name].items() if row[0].startswith(prefix))
    assert list(store.table(name).scan(prefix, start)) == [row for row in wanted if row[0] >= start]
    for key in map(key_of, random.sample(range(400), 10)):
        assert store.table(name).get(key) == model[name].get(key)


@pytest.mark.parametrize("seed", range(4))
def test_reads_agree_with_a_dict_through_checkpoints_merges_kills_and_power_cuts(tmp_path, seed):
    random, disk = Random(seed), SimulatedDisk()
    model = {name: {} for name in NAMES}
    for _ in range(8):
        disk.crash_at(random.choice(["journal", "run", "checkpoint"]), random.randint(1, 15))
        with open_store(tmp_path, disk) as store, pytest.raises(Crashed):
            while True:
                attempted = write_at_random(store, model, random)
                store.cut()
                store.write()
                store.written()
                model = attempted
                check_some_reads(store, model, random)
                while store.is_compaction_due and random.random() < 0.7:
                    store.compact_a_little()
                    if store.update:
                        store.write_update()
                        check_some_reads(store, model, random)
                        store.update_written()
        random.choice([disk.restart, disk.power_cut, lambda: disk.power_cut(random)])()
        with open_store(tmp_path, disk) as store:
            assert contents(store) in (model, attempted)
            model = contents(store)


def test_a_power_cut_drops_a_commit_that_was_not_synced_and_a_kill_keeps_it(tmp_path):
    disk = SimulatedDisk()
    for end, value in ((disk.power_cut, None), (disk.restart, b"v")):
        disk.crash_at("journal")
        with open_store(tmp_path, disk) as store, pytest.raises(Crashed):
            store.robots.put(b"k", b"v")
            store.commit_now()
        end()
        open_store(tmp_path, disk).close()
        disk.power_cut()  # What recovery has seen is synced.
        with open_store(tmp_path, disk) as store:
            assert store.robots.get(b"k") == value


def test_a_commit_that_finds_no_room_leaves_nothing_and_can_be_tried_again(tmp_path):
    disk = SimulatedDisk()
    with open_store(tmp_path, disk) as store:
        store.robots.put(b"k", Random(1).randbytes(500))
        store.cut()
        disk.free = 100
        with pytest.raises(OSError, match="No space"):
            store.write()
        assert [path.stat().st_size for path in files_of_tree(tmp_path / "state")] == [0]
        disk.free = 10_000
        store.write()
    with open_store(tmp_path, disk) as store:
        assert store.robots.get(b"k") == Random(1).randbytes(500)


def fill(store, numbers, value=b"v"):
    for count, number in enumerate(numbers, 1):
        store.queue.put(b"%06d" % number, value)
        if count % 40 == 0:
            store.commit_now()
    store.commit_now()


@pytest.mark.parametrize("is_in_order", [True, False])
def test_a_scan_does_not_read_all_that_was_deleted(tmp_path, monkeypatch, is_in_order):
    numbers = list(range(3000))
    if not is_in_order:
        Random(1).shuffle(numbers)
    with open_store(tmp_path) as store:
        fill(store, range(3001))
        fill(store, numbers, None)
        fill(store, range(4000, 4200))
    read, block_at = [], runs.Run.block_at
    monkeypatch.setattr(runs.Run, "block_at", lambda *args: read.append(1) or block_at(*args))
    with open_store(tmp_path) as store:
        assert next(store.queue.scan()) == (b"003000", b"v")
        first = len(read)
        assert first < 3000 / 4 / 5
        assert next(store.queue.scan()) == (b"003000", b"v")
        assert len(read) - first <= len(store.queue.runs)


def test_rows_that_are_written_again_and_again_take_no_more_room(tmp_path):
    sizes = []
    with open_store(tmp_path) as store:
        for _ in range(40):
            fill(store, range(200))
            sizes.append(sum(path.stat().st_size for path in files_of_tree(tmp_path / "state")))
    assert max(sizes[20:]) < 1.2 * max(sizes[:20])


def zeros_within(data):
    return data[:20] + bytes(8) + data[28:]


@pytest.mark.parametrize("kind", ["journal", "run"])
@pytest.mark.parametrize(
    ("damage", "words"),
    [(lambda data: data[:-1], "is cut short"), (zeros_within, "overwritten"), (None, "is missing")],
)
def test_a_damaged_file_is_named_with_the_way_on_and_left_as_it_is(tmp_path, kind, damage, words):
    with open_store(tmp_path) as store:
        fill(store, range(100))
        fill(store, [100])
        fill(store, [101])
        store.mark_end()
    path = min((tmp_path / "state").glob(f"{kind}-*"))
    data = path.read_bytes()
    path.unlink()
    if damage:
        path.write_bytes(damage(data))
    before = files(tmp_path)
    refusal = pytest.raises(SwarmError, match=f"{path.name} .*{words}.*backup")
    with refusal, open_store(tmp_path) as store:
        store.queue.count()
    assert files(tmp_path) == before


def test_ranges_that_touch_are_joined():
    ranges = KeyRanges()
    for start, end in ("bd", "fh", "km", "df", "jl", "xx"):
        ranges.add(start.encode(), end.encode())
    assert list(ranges) == [(b"b", b"h"), (b"j", b"m")]
    assert [ranges.skip(key) for key in (b"a", b"b", b"g", b"h")] == [b"a", b"h", b"h", b"h"]


def test_a_merge_whose_first_step_finds_only_deleted_rows_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "MIN_DEAD_ROWS", 1000)
    with open_store(tmp_path) as store:
        for value in (b"v", None):
            for number in range(80):
                store.backlog.put(key_of(number), value)  # Its name sorts first.
            store.commit_now()
        fill(store, range(100_000, 100_400))
    with open_store(tmp_path) as store:
        assert store.queue.count() == 400


def test_a_lost_first_journal_is_not_taken_for_an_empty_state(tmp_path):
    with open_store(tmp_path) as store:
        fill(store, [1])  # It is killed here, before any checkpoint or `mark_end`.
    (tmp_path / "state" / "journal-000000").unlink()
    with pytest.raises(SwarmError, match="journal-000000 is missing"):
        open_store(tmp_path)


def test_an_emptied_journal_is_noticed_after_a_stop_in_the_middle_of_a_checkpoint(tmp_path):
    with open_store(tmp_path) as store:
        store.queue.put(b"k", bytes(6000))
        store.cut()
        store.write()
        store.written()
        store.mark_end()
    with open_store(tmp_path) as store:
        assert store.queue.get(b"k") == bytes(6000)
    (tmp_path / "state" / "journal-000000").write_bytes(b"")
    with pytest.raises(SwarmError, match="journal-000000 is cut short"):
        open_store(tmp_path)


def test_the_catalog_outgrows_its_first_memory_map(tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "_MIN_MAP_BYTES", 2**16)
    for first in (0, 1000):
        with open_store(tmp_path) as store:
            fill(store, range(first, first + 1000))
            assert store.queue.count() == first + 1000
