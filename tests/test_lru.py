import pytest

from swarm.lru import LruCache


def filled(cache, **entries):
    for key, value in entries.items():
        cache[key] = value
    return cache


def test_the_least_recently_used_entry_is_evicted():
    cache = filled(LruCache(3), a=1, b=2, c=3)
    assert cache.get("a") == 1
    filled(cache, b=20, d=4)
    assert list(cache) == ["a", "b", "d"]
    assert list(cache.values()) == [1, 20, 4]
    assert (cache.get("c"), cache.peek("c"), cache.pop("c")) == (None, None, None)


def test_looking_is_not_using():
    cache = filled(LruCache(2), a=None, b=2)
    assert cache.peek("b") == 2
    assert cache.peek("a") is None
    assert "a" in cache
    cache["c"] = 3
    assert list(cache) == ["b", "c"]


def test_weight_is_bounded_and_follows_every_change():
    cache = filled(LruCache(max_weight=10, weigh=len), a="1234", b="1234", c="12")
    assert (len(cache), cache.weight) == (3, 10)
    cache["c"] = "1234567"
    assert (list(cache), cache.weight) == (["c"], 7)
    assert cache.pop("c") == "1234567"
    assert cache.weight == 0
    filled(cache, a="1").clear()
    assert (len(cache), cache.weight) == (0, 0)


def test_both_bounds_hold_together():
    cache = filled(LruCache(2, max_weight=10, weigh=len), a="1", b="1", c="1")
    assert (list(cache), cache.weight) == (["b", "c"], 2)
    cache["d"] = "more than the whole cache holds"
    assert (len(cache), cache.weight) == (0, 0)


@pytest.mark.parametrize("bounds", [{}, {"max_weight": 5}, {"max_entries": 5, "weigh": len}])
def test_a_cache_that_could_grow_without_bound_is_refused(bounds):
    with pytest.raises(AssertionError):
        LruCache(**bounds)
