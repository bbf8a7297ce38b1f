from random import Random

import pytest

from swarm.agent.state.integrity import damage_in
from swarm.agent.state.store import Store
from swarm.errors import SwarmError
from tests.support.commands import files


def churn(store, random, writes):
    for _ in range(writes):
        value = random.choice([None, None, b"v" * 300, b"v" * 300, b"large" * 3000])
        store.robots.put(b"%d" % random.randrange(1500), value)
    store.commit_now()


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
    with Store(tmp_path, durable=False) as store:
        churn(store, Random(1), 1000)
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


@pytest.mark.parametrize("seed", range(3))
def test_no_commit_leaves_a_file_that_looks_damaged(tmp_path, seed):
    random = Random(seed)
    with Store(tmp_path, durable=False) as store:
        for _ in range(25):
            churn(store, random, random.choice([1, 20, 500]))
            assert damage_in(tmp_path / "state") == ""
