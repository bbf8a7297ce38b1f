"""The frontier against a naive model: a set of queue entries, and a time for each host."""

from random import Random

import pytest

from swarm.agent.frontier import queue as module
from swarm.agent.frontier.queue import Frontier
from swarm.agent.model.keys import HOST_ID_BYTES, backlog_entry, queue_entry, rank_in_entry
from swarm.agent.state.store import Store
from swarm.agent.state.tables import QueueIndex
from tests.support.crawling import MadeUpWeb, links


@pytest.mark.parametrize("room", [1, 3, 100])
@pytest.mark.parametrize("gap", [0, 4])
@pytest.mark.parametrize("seed", range(5))
def test_host_leases_match_a_naive_model(tmp_path, monkeypatch, room, gap, seed):
    monkeypatch.setattr(module, "MAX_HOSTS", room)
    random, queued, fresh, out, free_at = Random(seed), set(), set(), [], {}
    freed = []
    with Store(tmp_path, durable=False) as store:
        frontier = Frontier(store, lambda key, rank: True, lambda host, key: None, lambda: 1)

        def commit():
            changes = QueueIndex(store).first_changes()
            store.cut()
            store.write()
            store.written()
            frontier.committed(changes)
            queued.update(fresh)
            fresh.clear()

        def take(now):
            busy = {lease.host.host_id for lease in out}
            busy |= {host_id for host_id, at in free_at.items() if at > now}
            ready = [entry for entry in queued if entry[:HOST_ID_BYTES] not in busy]
            ready = [entry for entry in ready if entry not in {lease.entry for lease in freed}]
            lease = None
            while lease is None and frontier.top(now) is not None:
                lease = frontier.take()
            assert len(frontier.hosts) <= room
            if lease:
                assert lease.entry in ready
                # A host with a freed lease cannot leave memory to make room for a better one.
                is_exact = room == 100 or not freed
                assert lease.rank == min(map(rank_in_entry, ready)) or not is_exact
                out.append(lease)
            else:  # Only hosts that are resting or at work may keep the others out.
                held = {lease.host.host_id for lease in freed if room < 100}
                others = [entry for entry in ready if entry[:HOST_ID_BYTES] not in held]
                assert not others or len(busy | held) >= room
            # Work that is left is never hidden, or the crawl would end early.
            assert not queued or out or freed or list(frontier.ranks(now))

        def end_request(now):
            lease = out.pop(random.randrange(len(out)))
            free_at[lease.host.host_id] = now + gap
            lease.host.wait_until(now + gap)
            if random.random() < 0.5:
                frontier.free(lease, now)
                freed.append(lease)
            else:
                finish(lease, now)

        def finish(lease, now):
            if random.random() < 0.8:
                queued.remove(lease.entry)
                store.queue.put(lease.entry, None)
            frontier.release(lease, now)

        for now in range(3000):
            step = random.random()
            if step < 0.25 and now < 300:
                key = (
                    bytes(2) + bytes([random.randrange(12)]) * HOST_ID_BYTES + random.randbytes(10)
                )
                fresh.add(entry := queue_entry(key, random.randint(1, 6)))
                store.queue.put(entry, b"")
            elif step < 0.35:
                commit()
            elif step < 0.45 and freed:
                finish(freed.pop(random.randrange(len(freed))), now)
            elif step < 0.75 or not out:
                take(now)
            else:
                end_request(now)
            if now > 300 and not (queued or fresh):
                break
        assert not queued


@pytest.mark.parametrize("options", [{}, {"max_depth": 9}, {"delay": 0}])
def test_a_crawl_of_more_hosts_than_fit_is_whole_and_polite(tmp_path, monkeypatch, options):
    monkeypatch.setattr(module, "MAX_HOSTS", 3)
    urls = [f"http://h{host}.test/{n}" for host in range(15) for n in range(3)]
    web = MadeUpWeb(
        {"*": lambda url: links(*Random(url).sample(urls, 3), urls[urls.index(url) - 1])}
    )
    web.crawl(tmp_path, urls[0], scope="all", **options)
    assert sorted(web.urls) == sorted(urls)
    assert min(gap for host in range(15) for gap in web.gaps(f"//h{host}.")) >= options.get(
        "delay", 1
    )


def test_after_a_restart_a_long_backlog_comes_in_a_few_hosts_at_a_time(tmp_path):
    host_ids = [number.to_bytes(HOST_ID_BYTES) for number in range(100)]
    with Store(tmp_path, durable=False) as store:
        for host_id in host_ids:
            store.queue.put(queue_entry(bytes(2) + host_id + bytes(10), 1), b"")
            store.backlog.put(backlog_entry(host_id, 1), b"")
        store.commit_now()
        frontier = Frontier(store, lambda key, rank: True, lambda host, key: None, lambda: 1)
        frontier.committed({})
        assert (frontier.top(0), len(frontier.hosts)) == (1, module.SWAPS_AT_ONCE)
        while frontier.next_at <= 0:
            frontier.top(0)
        assert list(frontier.hosts) == host_ids
