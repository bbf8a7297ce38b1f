from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.exchange.outbox import MAX_BATCH_BYTES, MAX_ROWS_READ, BatchKind, Outbox
from swarm.exchange.streams import choose_replicas
from swarm.ring.membership import Member


class Disk:
    """Keys are the partition, the kind and a number."""

    def __init__(self):
        self.rows = {}
        self.outbox = Outbox(self.read, count())

    def read(self, kind, partition, start):
        prefix = bytes([partition, kind])
        return ((k, v) for k, v in sorted(self.rows.items()) if k.startswith(prefix) and k >= start)

    def add(self, partition, kind, number):
        self.rows[bytes([partition, kind, number])] = b"x" * 20_000
        self.outbox.note(kind, partition, 1)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.sampled_from(BatchKind), st.integers(0, 40))),
    st.randoms(),
)
def test_every_row_arrives_whatever_is_lost(additions, random):
    disk, arrived = Disk(), set()
    rest = list(additions)
    for now in range(100_000):
        if not rest and disk.outbox.empty:
            break
        for _ in range(min(len(rest), random.randrange(8))):
            disk.add(*rest.pop())
        if now % 2 and rest:
            disk.add(*rest.pop())
        for batch in filter(None, [*disk.outbox.resends(now), disk.outbox.pack(now, 0.1)]):
            assert batch.size < MAX_BATCH_BYTES + 21_000
            if now > 200 or random.random() < 0.6:
                arrived.update(key for key, _ in batch.rows)
                for key, _ in disk.outbox.safe(batch.number, now):
                    disk.rows.pop(key, None)
    assert not disk.rows
    assert arrived == set(map(bytes, additions))


def test_a_batch_is_sent_again_only_once_a_probe_has_overtaken_it():
    disk = Disk()
    disk.add(0, BatchKind.LINKS, 1)
    batch = disk.outbox.pack(0, 0)
    probes = [each for now in range(100) for each in disk.outbox.resends(now)]
    assert probes and not any(probe.rows for probe in probes)
    disk.outbox.receipt(probes[0].number, True, 100)
    assert disk.outbox.resends(100) == [batch]
    disk.outbox.receipt(probes[1].number, True, 100)  # It went before the copy.
    assert disk.outbox.resends(100) == []


def test_links_go_before_done_records():
    disk = Disk()
    disk.add(0, BatchKind.DONE, 1)
    disk.add(1, BatchKind.LINKS, 1)
    assert [key[1] for key, _ in disk.outbox.pack(0, 0).rows] == [BatchKind.LINKS, BatchKind.DONE]


def test_a_hand_over_is_owed_until_it_is_safe():
    disk = Disk()
    disk.add(0, BatchKind.LINKS, 1)
    disk.outbox.owe(0)
    batch = disk.outbox.pack(0, 0)
    disk.outbox.receipt(batch.number, True, 0)
    assert disk.outbox.owing
    disk.outbox.safe(batch.number, 0)
    assert not disk.outbox.owing


def test_a_replica_is_on_another_machine_if_there_is_one():
    peers = {name: Member("", machine) for name, machine in zip("bcde", "1223", strict=True)}
    assert choose_replicas("a", "1", peers, 1) == ["c"]
    assert choose_replicas("a", "1", peers, 2) == ["c", "e"]
    assert choose_replicas("a", "1", peers, 4) == ["c", "e", "d"]
    assert choose_replicas("a", "1", {"b": peers["b"]}, 1) == ["b"]


def test_a_link_behind_many_done_records_is_reached_in_bounded_steps():
    rows_read = []

    def read(kind, partition, start):
        for number in range(int.from_bytes(start), 5 * MAX_ROWS_READ + 1):
            rows_read[-1] += 1
            yield number.to_bytes(4), b"link" if number == 5 * MAX_ROWS_READ else b""

    outbox, batch = Outbox(read, count()), None
    outbox.note(BatchKind.LINKS, 0, 1)
    while batch is None:
        assert outbox.due(0.0) == 0.0
        rows_read.append(0)
        batch = outbox.pack(0.0, pause=1.0)
    assert [value for _, value in batch.rows] == [b"link"]
    assert max(rows_read) <= MAX_ROWS_READ + 1


def test_the_time_that_an_answer_may_be_held_is_no_cost_and_calls_for_no_probe():
    disk = Disk()
    disk.add(0, BatchKind.LINKS, 1)
    batch = disk.outbox.pack(0, 1.5)
    assert batch.may_hold == 1.5
    assert (disk.outbox.cost(1.5), disk.outbox.resends(1.5)) == (0, [])
    assert disk.outbox.cost(2) == 0.5
    disk.outbox.receipt(batch.number, True, 1.75, held=1.5)
    disk.add(0, BatchKind.LINKS, 2)
    assert disk.outbox.cost(1.75) == 0.25
    assert disk.outbox.pack(1.75, 1.5).may_hold == 1.25


def test_a_hand_over_a_backlog_and_a_lost_batch_are_answered_at_once():
    owing, behind, losing = Disk(), Disk(), Disk()
    owing.add(0, BatchKind.LINKS, 1)
    owing.outbox.owe(0)
    assert owing.outbox.pack(0, 1).may_hold == 0
    for number in range(10):
        behind.add(0, BatchKind.LINKS, number)
    assert behind.outbox.pack(0, 1).may_hold == 0
    losing.add(0, BatchKind.LINKS, 1)
    losing.outbox.pack(0, 1)
    (probe,) = losing.outbox.resends(2)
    losing.outbox.receipt(probe.number, True, 2)
    assert [batch.may_hold for batch in losing.outbox.resends(2)] == [0]
    assert losing.outbox.cost(2) == 1
