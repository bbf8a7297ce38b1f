from pathlib import Path

import pytest

from swarm.api.options import read_options
from swarm.errors import UsageError


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("max_pages", "1e5", 100_000),
        ("max_pages", "10,000", 10_000),
        ("max_pages", "2.5k", 2500),
        ("max_pages", 1e3, 1000),
        ("max_pages", "None", None),
        ("max_bytes", "10GB", 10**10),
        ("max_bytes", "1.5 MiB", 3 * 2**19),
        ("max_bandwidth", "2MB/s", 2_000_000),
        ("max_time", "2h", 7200),
        ("max_time", "1h 30m", 5400),
        ("delay", ".25", 0.25),
        ("delay", "200ms", 0.2),
        ("scope", "All", "all"),
        ("exclude", "a", ("a",)),
        ("exclude", ["a", "b"], ("a", "b")),
        ("exclude", [""], ()),
        ("header", {"Accept": "text/html"}, ("Accept: text/html",)),
        ("cookies", Path("/a/b"), "/a/b"),
    ],
)
def test_a_value_is_read_as_it_was_meant(name, typed, value):
    assert read_options({name: typed}) == {name: value}


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        *(("max_pages", text) for text in ["1.000", "1.5", "-1", "1e99", "1,5", "5/s", "", True]),
        *(("max_bytes", text) for text in ["1,5GB", "10 parsecs", "1GB 1MB", "1.024"]),
        *(("delay", text) for text in ["0,5", "1 2", "nan", "none", "2/s", float("inf"), None]),
        ("out", ""),
        ("join", "a.test:0"),
        ("exclude", [1]),
    ],
)
def test_a_doubtful_value_is_refused_by_name(name, typed):
    with pytest.raises(UsageError, match=name.replace("_", "-")):
        read_options({name: typed})
