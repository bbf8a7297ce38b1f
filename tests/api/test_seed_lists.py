import gzip
import io
import os
import pickle
import threading
from itertools import count, islice

import pytest

from swarm.api import seed_lists
from swarm.api.seed_lists import SeedFile, readable_lists
from swarm.errors import UsageError
from swarm.web.seeds.lists import Seed

SEEDS = [Seed(f"http://site{n}.test/", None, False) for n in range(900)]
TEXT = "".join(f"{seed.url}\n" for seed in SEEDS).encode()


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(seed_lists, "PAUSE_SECONDS", 0.005)


def seeds_of(seed_list):
    return (item for item in seed_list.read({}) if isinstance(item, Seed))


def test_a_pipe_is_read_before_it_ends_and_again_by_a_restarted_child(tmp_path):
    ours, theirs = os.pipe()
    with io.FileIO(ours) as stream, io.FileIO(theirs, "w") as producer:
        pipe = SeedFile(tmp_path, "standard input", stream)
        with readable_lists([pipe], tmp_path, in_child=True) as [readable]:
            producer.write(TEXT)
            seeds = seeds_of(readable)
            assert list(islice(seeds, 900)) == SEEDS
            producer.write(b"last.test")
            producer.close()
            assert list(seeds) == [Seed("https://last.test/", None, True)]
            assert len(list(seeds_of(pickle.loads(pickle.dumps(readable))))) == 901
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("in_child", [False, True])
def test_an_iterator_that_blocks_gives_what_it_has_and_then_its_own_error(tmp_path, in_child):
    may_go_on, got = threading.Event(), []
    request = Seed("http://a.test/", 3, False, request=b"\x00", data=b"\xff", links=False)

    def source():
        yield request
        may_go_on.wait()
        yield from SEEDS
        raise KeyError("the caller's own")

    def read():
        with readable_lists([source()], tmp_path, in_child) as [readable]:
            for seed in seeds_of(readable):
                got.append(seed)
                may_go_on.set()

    with pytest.raises(KeyError, match="the caller's own"):
        read()
    assert got == [request, *SEEDS]


def test_an_endless_iterator_is_read_only_a_little_ahead(tmp_path):
    numbers = count()
    with readable_lists([(SEEDS[0] for _ in numbers)], tmp_path, in_child=False) as [readable]:
        assert len(list(islice(seeds_of(readable), 2000))) == 2000
    assert next(numbers) <= 2500


def test_a_gzipped_list_is_read_and_one_that_is_cut_short_is_named(tmp_path):
    path = tmp_path / "top.csv.gz"
    path.write_bytes(gzip.compress(TEXT))
    assert list(SeedFile(path, path.name)) == list(seeds_of(SeedFile(path, path.name))) == SEEDS
    path.write_bytes(gzip.compress(TEXT)[:-20])
    with pytest.raises(UsageError, match=r"top\.csv\.gz is cut short"):
        list(seeds_of(SeedFile(path, path.name)))
