import io
from functools import partial

import pytest

from swarm.web.seeds import bookmarks, rows
from swarm.web.seeds.bookmarks import Bookmark, read_from_bookmark
from swarm.web.seeds.lists import Seed, read_seeds

LINES = [f"http://site{n}.test/" for n in range(32)]
TABLE = ["Our sites", "name;url;depth", *(f'"a\nb";{url};{n}' for n, url in enumerate(LINES))]


@pytest.fixture(autouse=True)
def short_steps(monkeypatch):
    monkeypatch.setattr(bookmarks, "OPENING_SEEDS", 2)
    monkeypatch.setattr(bookmarks, "SEEDS_BETWEEN_BOOKMARKS", 4)
    monkeypatch.setattr(rows, "SAMPLE_LINES", 2)
    monkeypatch.setattr(rows, "_LINES_SKIPPED_AT_ONCE", 7)


def read(lines, marks=(), end="\n", codec="utf-8"):
    """The seeds, the bookmarks, and the numbers of the bad lines."""
    data, bad = end.join([*lines, ""]).encode(codec), []
    open_list = partial(io.BytesIO, data)
    items = list(read_from_bookmark(open_list, lambda line, _: bad.append(line), dict(marks)))
    seeds, marks = ([x for x in items if isinstance(x, kind)] for kind in (Seed, Bookmark))
    return seeds, marks, bad


@pytest.mark.parametrize(
    "lines",
    [LINES, [f"{n},{url}" for n, url in enumerate(LINES)], TABLE],
)
def test_reading_goes_on_from_each_bookmark_as_if_it_had_never_stopped(lines):
    seeds, marks, _ = read(lines)
    assert seeds == list(read_seeds(io.BytesIO("\n".join(lines).encode()), print))
    assert len(marks) == 7
    for number, mark in enumerate(marks, 1):
        rest, later_marks, _ = read(lines, [mark])
        assert rest == seeds[:2] + seeds[2 + 4 * number :]
        assert later_marks == marks[number:]


def test_of_a_list_that_was_appended_to_only_the_end_is_read():
    _, marks, _ = read(LINES)
    seeds, _, bad = read([*LINES, "no url", "new.test"], marks[-1:], "\r\n", "utf-16")
    assert [seed.url for seed in seeds] == [*LINES[:2], *LINES[30:], "https://new.test/"]
    assert bad == [33]


@pytest.mark.parametrize(
    "lines",
    [
        [*LINES[:9], "http://edit9.test/", *LINES[10:]],
        [*LINES[:9], *LINES[10:]],
        [*LINES[:9], "http://put.test/", *LINES[9:]],
        [*LINES[:29], LINES[29] + "longer"],
        LINES[:12],
        LINES[::-1],
    ],
)
def test_a_list_that_has_changed_is_read_whole(lines):
    _, marks, _ = read(LINES)
    seeds, _, _ = read(lines, marks[-1:])
    assert [seed.url for seed in seeds[-len(lines) :]] == lines
