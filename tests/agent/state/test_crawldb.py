from random import Random

import pytest

from swarm.agent.model import keys, wire
from swarm.agent.model.placement import Placement
from swarm.agent.model.records import CAPTURED, PAGE, PARKED, QUEUED, Record
from swarm.agent.state.counters import Tally
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.exchange.outbox import BatchKind
from swarm.ring.partitions import Ring

PLACEMENT = Placement("me", "domain")
PLACEMENT.install(Ring({"me": 1.0, "peer": 1.0}), shares_pins=True)
URLS = {url: PLACEMENT.key(url) for url in (f"http://host{n}.test/" for n in range(40))}
THEIRS = next(url for url, key in URLS.items() if keys.partition_in(key) not in PLACEMENT.owned)


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path, durable=False) as store:
        yield store


@pytest.fixture
def crawldb(store):
    return CrawlDb(store, SharedState(store, "me", {}), PLACEMENT, lambda: 0.0)


def test_the_queue_and_the_tally_follow_the_records(store, crawldb):
    random = Random(1)
    for _ in range(400):
        url, state = random.choice(list(URLS)), random.choice([0, 0, 0, 0, 0, 1, 2, 3])
        record = Record(url, random.randrange(9), PAGE, round=random.randrange(9), state=state)
        crawldb.merge(URLS[url], record._replace(reason="dns" if state else ""))
        if random.random() < 0.1:
            crawldb.remove_delivered(URLS[url], wire.encode(crawldb.get(URLS[url])))
    store.commit_now()
    tally, entries = Tally(), []
    for page in crawldb.record_pages():
        for key, record in page:
            tally.count(record, 1)
            assert key == URLS[record.url]
            if record.state == QUEUED and keys.partition_in(key) in PLACEMENT.owned:
                entries.append(keys.queue_entry(key, record.queue_rank))
    assert entries
    assert [entry for entry, _ in store.queue.scan()] == sorted(entries)
    assert crawldb.tally.to_names() == tally.to_names()


def test_a_record_that_changed_after_it_was_sent_stays_until_it_is_sent_again(store, crawldb):
    key = URLS[THEIRS]

    def sent(kind):
        store.commit_now()
        return [data for _, data in crawldb.outbound(kind, keys.partition_in(key), b"") if data]

    crawldb.add(key, Record(THEIRS, role=PAGE))
    (link,) = sent(BatchKind.LINKS)
    crawldb.merge(key, Record(THEIRS, role=PAGE, state=CAPTURED, agent="me"))
    crawldb.remove_delivered(key, link)
    assert sent(BatchKind.LINKS) == []
    (done,) = sent(BatchKind.DONE)
    crawldb.remove_delivered(key, done)
    assert crawldb.get(key) is None
    assert crawldb.own_capture(key).state == CAPTURED


@pytest.mark.parametrize(("depth", "state"), [(2, QUEUED), (4, PARKED)])
def test_only_a_shorter_via_unparks_a_url(crawldb, depth, state):
    key = URLS[THEIRS]
    crawldb.merge(key, Record(THEIRS, depth=3, state=PARKED, reason="trap: too deep"))
    crawldb.merge(key, Record(THEIRS, depth=depth))
    assert crawldb.get(key).state == state


def test_raised_cash_moves_a_url_up_at_the_cut_and_makes_no_record(store, crawldb):
    ours = [url for url, key in URLS.items() if keys.partition_in(key) in PLACEMENT.owned]
    known, unknown = ours[:2]
    crawldb.merge(URLS[known], Record(known, 1, PAGE, cash=b"\x05\x07"))
    before, activity = crawldb.get(URLS[known]), crawldb.activity
    for url in (known, unknown):
        crawldb.raise_cash(URLS[url], b"\x09")
    assert keys.host_id_in(URLS[known]) in crawldb.cut().queues
    store.commit_now()
    after = crawldb.get(URLS[known])
    assert after == before._replace(cash=b"\x09\x07", queue_rank=before.queue_rank - 2)
    assert [entry for entry, _ in store.queue.scan()] == [
        keys.queue_entry(URLS[known], after.queue_rank)
    ]
    assert (crawldb.get(URLS[unknown]), crawldb.activity) == (None, activity)
