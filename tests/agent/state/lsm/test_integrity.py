from random import Random

import lmdb
import pytest

from swarm.agent.state.lsm.integrity import damage_in
from swarm.agent.state.store import Store
from swarm.errors import SwarmError
from tests.support.commands import files


def open_lmdb(folder):
    """A state of format 1, which has every kind of page that a catalog can have."""
    (folder / "state").mkdir()
    (folder / "state" / "lock").touch()
    return lmdb.open(str(folder / "state"), 2**26, max_dbs=1, sync=False, lib_version=0)


def churn(environment, random, writes):
    with environment.begin(environment.open_db(b"robots"), write=True) as transaction:
        for _ in range(writes):
            key = b"%d" % random.randrange(1500)
            if value := random.choice([None, None, b"v" * 300, b"v" * 300, b"large" * 3000]):
                transaction.put(key, value)
            else:
                transaction.delete(key)


def zeroed(data, start, end):
    return data[:start] + bytes(end - start) + data[end:]


DAMAGE = {
    "emptied": (lambda data: b"", "is empty"),
    "cut in its header": (lambda data: data[:100], "is cut short"),
    "cut in half": (lambda data: data[: len(data) // 2], "is cut short"),
    "less its last byte": (lambda data: data[:-1], "is cut short"),
    "all zeros": (lambda data: bytes(len(data)), "has lost its header"),
    "zeros at its end": (lambda data: zeroed(data, len(data) // 2, len(data)), "overwritten"),
    "zeros within": (lambda data: zeroed(data, len(data) // 4, len(data) // 2), "overwritten"),
    "deleted": (lambda data: None, "is missing"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_data_file_is_named_with_the_way_on_and_left_as_it_is(tmp_path, kind):
    with open_lmdb(tmp_path) as environment:
        churn(environment, Random(1), 1000)
    damage, words = DAMAGE[kind]
    path = tmp_path / "state" / "data.mdb"
    data = damage(path.read_bytes())
    path.unlink()
    if data is not None:
        path.write_bytes(data)
    before = files(tmp_path)
    with pytest.raises(SwarmError, match=f"data.mdb .*{words}.*backup"):
        Store(tmp_path, durable=False)
    assert files(tmp_path) == before


def test_a_journal_is_not_taken_for_a_new_state_when_all_of_lmdbs_files_are_gone(tmp_path):
    with Store(tmp_path, durable=False) as store:
        store.commit_now()
    for path in (tmp_path / "state").glob("*.mdb"):
        path.unlink()
    before = files(tmp_path)
    with pytest.raises(SwarmError, match=r"data.mdb is missing.*backup"):
        Store(tmp_path, durable=False)
    assert files(tmp_path) == before


@pytest.mark.parametrize("seed", range(3))
def test_no_commit_leaves_a_file_that_looks_damaged(tmp_path, seed):
    random = Random(seed)
    with open_lmdb(tmp_path) as environment:
        for _ in range(25):
            churn(environment, random, random.choice([1, 20, 500]))
            assert damage_in(tmp_path / "state") == ""
