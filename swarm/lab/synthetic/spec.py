"""What a synthetic web is made from, and its spelling as one line of text."""

import csv
import difflib
import io
import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

from swarm.errors import UsageError

GRAPHS = ("powerlaw", "uniform", "tree", "chain", "file")
# Pages are numbered through floats, which are exact well past this.
MAX_PAGES = 10**12
# Each may need an IPv4 address of its own.
MAX_HOSTS = 5 * 10**8
# A page is made in memory, whole.
MAX_SIZE_BYTES = 2**28
MAX_LINKS = 10**5

_SHARES = (
    "foreign", "pdf", "images", "broken", "spread", "errors", "robots", "disallowed", "changing"
)  # fmt: skip
_RANGES: dict[str, tuple[float, float]] = dict.fromkeys(_SHARES, (0, 1)) | {
    "pages": (1, MAX_PAGES),
    "hosts": (1, MAX_HOSTS),
    "starts": (1, 10**6),
    "links": (1, MAX_LINKS),
    "skew": (0, 4),
    "zipf": (0, 4),
    "vocabulary": (1, 10**9),
    "hosts_per_ip": (1, MAX_HOSTS),
    "size": (0, MAX_SIZE_BYTES),
    "media_size": (0, MAX_SIZE_BYTES),
    "latency": (0, 10**6),
    "crawl_delay": (0, 10**6),
    "fastest": (1, 10**10),
    "slowest": (1, 10**10),
    "farm_pages": (0, MAX_PAGES),
    "farm_hosts": (1, MAX_HOSTS),
    "farm_links": (1, 10**4),
}
_PAGES_A_HOST = 20
_START_PAGES = 10


@dataclass(frozen=True)
class WebSpec:
    """The parameters of a synthetic web. docs/synthetic-web.md explains each.

    Times are seconds, sizes are bytes, and shares run from 0 to 1.
    """

    graph: str = "powerlaw"
    seed: int = 0
    pages: int = 1000
    hosts: int | None = None
    skew: float = 0.8
    hosts_per_ip: int = 1
    links: int = 10
    foreign: float = 0.2
    starts: int | None = None

    path: str | None = None
    start: tuple[str, ...] = ()

    pdf: float = 0.02
    images: float = 0.03
    broken: float = 0.0
    size: int = 2000
    media_size: int | None = None
    spread: float = 0.5
    vocabulary: int = 10_000
    zipf: float = 1.0

    latency: float = 0.02
    errors: float = 0.0
    robots: float = 0.25
    disallowed: float = 0.04
    crawl_delay: float = 0.0

    changing: float = 0.0
    fastest: float = 3600.0
    slowest: float = 3_600_000.0

    farm_pages: int = 0
    farm_hosts: int = 1
    farm_links: int = 10

    def __post_init__(self) -> None:
        if self.graph not in GRAPHS:
            raise _unknown("graph", self.graph, GRAPHS)
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, float) and field.type is not float:  # Such as pages=1e5.
                if not value.is_integer():
                    raise _usage_error(f"{field.name} must be a whole number, not {value}")
                object.__setattr__(self, field.name, int(value))
        for key, (least, most) in _RANGES.items():
            value = getattr(self, key)
            if value is not None and not least <= value <= most:
                raise _usage_error(f"{key} is {value:g}, but must be from {least:g} to {most:g}")
        if self.path and self.graph != "file":
            raise _usage_error(f"it is either {self.graph} or the graph in {self.path}; drop one")
        if not self.path and (self.graph == "file" or self.start):
            raise _usage_error("name your graph, with --graph FILE or as file,path=FILE,start=PAGE")
        if self.pdf + self.images + self.broken + self.disallowed >= 1:
            raise _usage_error("pdf, images, broken and disallowed must add up to less than 1")
        if self.fastest > self.slowest:
            raise _usage_error("fastest is a shorter time between changes than slowest; swap them")
        if 0 < self.farm_pages < self.farm_hosts:
            raise _usage_error("farm_hosts is more than farm_pages, and a host needs a page")
        if not self.path and (self.starts or 1) > self.host_count(self.pages):
            raise _usage_error(
                "starts is more than hosts, and each start page is a host's home page"
            )

    def host_count(self, pages: int) -> int:
        if self.hosts is not None and self.hosts > pages:
            raise _usage_error(f"{self.hosts} hosts cannot share {pages} pages; lower hosts")
        return self.hosts or min(max(1, pages // _PAGES_A_HOST), MAX_HOSTS)

    @property
    def start_count(self) -> int:
        if self.graph in ("tree", "chain"):
            return self.starts or 1
        return self.starts or min(_START_PAGES, self.host_count(self.pages))

    @classmethod
    def parse(cls, text: str, graph: str | None = None, start: Iterable[str] = ()) -> Self:
        """Reads `powerlaw,pages=1e5,seed=1`. `graph` and `start` name a file and pages in it."""
        try:
            items = next(csv.reader([text.strip()], skipinitialspace=True), [])
        except csv.Error:
            raise _usage_error(
                "write it on one line, as in powerlaw,pages=1e5,hosts=1000"
            ) from None
        values: dict[str, Any] = {}
        starts = list(start)
        for item in filter(str.strip, items):
            key, equals, value = (part.strip() for part in item.partition("="))
            if equals:
                key = key.lower().replace("-", "_")
            else:  # A bare word names the graph.
                key, value = "graph", key
            if key == "start":
                starts.append(value)
            elif (read := _read(key, value)) != values.setdefault(key, read):
                raise _usage_error(f"{key} is given twice; keep one")
        if graph is not None:
            values["path"] = graph
        if "path" in values:
            values.setdefault("graph", "file")
        return cls(**values, start=tuple(starts))

    def __str__(self) -> str:
        """What `parse` reads back."""
        items = [self.graph]
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name != "graph" and value != field.default:
                values = self.start if field.name == "start" else [value]
                items += [f"{field.name}={each}" for each in values]
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(items)
        return line.getvalue()


def _read(key: str, value: str) -> str | float:
    keys = [field.name for field in fields(WebSpec)]
    if key not in keys:
        raise _unknown("key", key, keys)
    if key == "path":
        return value
    if key == "graph":
        if value[:1].isdigit():
            raise _usage_error(
                f"{value!r} has no key; write numbers as 10000 or 1e4, with no comma"
            )
        if value.lower() not in GRAPHS:
            raise _unknown("graph", value, GRAPHS)
        return value.lower()
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise _usage_error(f"{key} must be a plain number such as 25000, 1e5 or 0.1, not {value!r}")
    return int(value) if value.isdecimal() else number


def _usage_error(problem: str) -> UsageError:
    return UsageError(f"synthetic web: {problem}")


def _unknown(what: str, name: str, known: Iterable[str]) -> UsageError:
    near = difflib.get_close_matches(name, list(known), n=1)
    remedy = f"did you mean {near[0]}?" if near else f"use one of {', '.join(known)}"
    return _usage_error(f"there is no {what} {name!r}; {remedy}")
