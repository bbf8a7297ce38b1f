import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.agent.model import keys
from swarm.agent.model.placement import Placement
from swarm.ring.partitions import PARTITIONS

URL = "http://www.a.test/x/y"
KEY = Placement("me", "domain").key(URL)
HOST_ID = keys.host_id_in(KEY)
SITE = keys.scope_site("a.test", "a.test")
url_keys = st.binary(min_size=keys.URL_KEY_BYTES, max_size=keys.URL_KEY_BYTES)
ranks = st.integers(1, 2**62)
quick = settings(derandomize=True, max_examples=50)


@pytest.mark.parametrize(
    ("key", "format_1"),
    [
        (KEY, "3494 e24a1f899aaa babc2460 10c1a3e74f7dc9433c2c"),
        (keys.host_key(KEY), "3494 e24a1f899aaa babc2460"),
        (keys.domain_key(KEY), "3494 e24a1f899aaa"),
        (keys.pin_key(KEY), "3494 e24a1f899aaa 70"),
        (keys.capture_key(KEY), "e24a1f899aaa babc2460 10c1a3e74f7dc9433c2c"),
        (
            keys.queue_entry(KEY, 258),
            "e24a1f899aaa babc2460 0000000000000102 3494 10c1a3e74f7dc9433c2c",
        ),
        (keys.backlog_entry(HOST_ID, 258), "0000000000000102 e24a1f899aaa babc2460"),
        (keys.reminder(KEY, 1.0001), "00000000000003e9" + KEY.hex()),
        (
            keys.scope_seed(keys.scope_folder(SITE, "/x/"), URL),
            "d251e24a1f899aaa d251e24a1f899aaa 3a8878d6e991309a 78d3c5d7392a48fa",
        ),
        (keys.seed_chunk("ab", 258), "6162 00000102"),
        (keys.feed_item(1, 258), "00000001 0000000000000102"),
        (keys.log_piece(1, 258), "00000001 0000000000000102"),
        (keys.replicated(2, b"ab"), "02 6162"),
        (
            keys.replica_piece(keys.replica_prefix("ab", 1), 258),
            "6162 0000000000000001 ff 0000000000000102",
        ),
        (keys.robots("http://a.test"), "2b4e8366f6ca2a650aedc1fac4c322cc"),
        (keys.roster_entry(258), "0000000000000102"),
    ],
)
def test_each_layout_is_the_released_one(key, format_1):
    assert key == bytes.fromhex(format_1)


@quick
@given(url_keys, ranks)
def test_an_entry_gives_back_what_it_was_made_of(key, rank):
    entry, host_id = keys.queue_entry(key, rank), keys.host_id_in(key)
    assert (keys.key_in_entry(entry), keys.rank_in_entry(entry)) == (key, rank)
    assert host_id < entry < keys.after_all_with(host_id)
    entry = keys.backlog_entry(host_id, rank)
    assert (keys.host_id_in_backlog(entry), keys.rank_in_backlog(entry)) == (host_id, rank)
    assert keys.key_in_reminder(keys.reminder(key, 1e9)) == key
    assert keys.split_replicated(keys.replicated(2, key)) == (2, key)


@quick
@given(url_keys, url_keys, ranks, ranks)
def test_the_queue_sorts_by_host_and_then_rank(a, b, rank, more):
    host_a, host_b = keys.host_id_in(a), keys.host_id_in(b)
    assert (keys.queue_entry(a, rank) < keys.queue_entry(b, rank + more)) == (host_a <= host_b)
    assert keys.backlog_entry(host_a, rank) < keys.backlog_entry(host_b, rank + more)


@pytest.mark.parametrize("partition", [0, 255, 256, PARTITIONS - 1])
def test_a_key_keeps_its_ids_in_another_partition(partition):
    moved = keys.in_partition(KEY, partition)
    assert keys.partition_in(moved) == partition
    assert keys.has_valid_partition(moved)
    assert keys.host_id_in(moved) == HOST_ID
    assert keys.domain_id_in(moved) == keys.domain_id_of_host(HOST_ID)
    assert keys.capture_key(moved) == keys.capture_key(KEY)


@pytest.mark.parametrize("key", [b"", b"\0", keys.in_partition(KEY, PARTITIONS)])
def test_a_key_may_name_no_partition(key):
    assert not keys.has_valid_partition(key)


def test_hosts_share_their_domains_key_and_a_final_dot_changes_nothing():
    other = Placement("me", "domain").key("http://shop.a.test/")
    assert keys.domain_key(other) == keys.domain_key(KEY)
    assert keys.host_key(other) != keys.host_key(KEY)
    assert keys.host_id_of("a.test", "www.a.test.") == HOST_ID


def test_a_seed_chunks_key_gives_its_author_and_number():
    assert keys.split_seed_chunk(keys.seed_chunk("abcdefgh", 70_000)) == ("abcdefgh", 70_000)
