import pytest

from swarm.agent.state.migrations import FORMAT, MIGRATIONS, Migration
from swarm.agent.state.store import PAGE_ROWS, Store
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
