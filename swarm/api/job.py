"""Turns the seeds and options from a command line or a Python call into a checked `Job`."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from swarm.agent.launch import Hyperlink
from swarm.agent.settings import EVERY_OPTION, LAB_KEYS, SETUP, Settings
from swarm.agent.world import Web
from swarm.api.cookies import cookie_text, holds_cookies
from swarm.api.options import absolute, read_options
from swarm.api.request import Encrypt, Request, encrypted
from swarm.api.seed_lists import SeedFile
from swarm.archive.page.page import Page
from swarm.errors import UsageError
from swarm.web.seeds.lists import Seed, parse_seed

if TYPE_CHECKING:
    from swarm.lab.synthetic.web import SyntheticWeb

Requests = str | Request | Iterable[str | Request]
Seeds = Requests | os.PathLike[str]

# Every agent is told the origin of each seed that is given as an argument, so their number is
# limited. Any more are treated as a seed list.
MAX_NAMED_SEEDS = 1000


@dataclass(frozen=True, kw_only=True)
class Job:
    """What the caller has asked for. Options that were not given are absent, not defaults."""

    options: Mapping[str, Any]  # Fields of `Settings`, which say how to crawl.
    setup: Mapping[str, Any]  # Fields of `Setup`, which say how to run this folder's agents.
    named: Sequence[Seed] = ()  # The seeds that were given as arguments.
    lists: Sequence[Iterable[Seed]] = ()  # Seed lists, which may be too long to hold in memory.
    may_seed: bool = True  # Whether new seeds may be added to a folder that holds a crawl.
    secret: str | None = field(default=None, repr=False)
    follow: Callable[[Hyperlink], bool] | None = None
    priority: Callable[[Hyperlink], float] | None = None
    accept: Callable[[Page], object] | None = None
    web: Web = field(default_factory=Web)
    feed: Literal["pages", "all"] | None = None  # Which responses a program wants, if any.

    def encrypted(self, encrypt: Encrypt) -> "Job":
        """The job with no credential in the clear in any seed. A list on disk holds none."""
        lists = [
            (encrypted(seed, encrypt) for seed in seeds) if isinstance(seeds, Iterator) else seeds
            for seeds in self.lists
        ]
        return replace(self, named=[encrypted(seed, encrypt) for seed in self.named], lists=lists)


@dataclass(frozen=True)
class _SyntheticSeeds:
    """The start pages of a synthetic web, as a seed list."""

    synthetic: str

    def __iter__(self) -> Iterator[Seed]:
        return (Seed(url, None, bare=False) for url in _synthetic_web(self.synthetic).seeds)


def make_job(seeds: Seeds, files: Sequence[SeedFile], given: Mapping[str, Any], **rest: Any) -> Job:
    """Checks the seeds and the options in `given`. `rest` holds the job's other fields."""
    cookies = given.get("cookies")
    is_jar = holds_cookies(cookies)
    values = read_options({**given, "cookies": None} if is_jar else given)
    for name, value in values.items():
        if value and EVERY_OPTION[name].metavar == "FILE":
            values[name] = absolute(value)
    options = {name: value for name, value in values.items() if name not in SETUP}
    setup = {name: value for name, value in values.items() if name in SETUP}
    if options.get("upload") and not setup.get("out"):
        raise UsageError("upload= needs out=, where files wait while the storage is away")
    named, lists = _split_seeds(seeds)
    lists += files
    if is_jar:
        options["cookies"] = cookie_text(given["cookies"], named)
    if options.get("synthetic") or setup.get("graph"):
        from swarm.lab.synthetic.spec import WebSpec

        spec = WebSpec.parse(options.get("synthetic") or "", setup.get("graph"))
        # The spec is stored with the crawl, so the path of its graph must be absolute.
        options["synthetic"] = str(WebSpec.parse(str(spec), spec.path and absolute(spec.path)))
        if not (named or lists):
            lists.append(_SyntheticSeeds(options["synthetic"]))
    if options.get("key") in LAB_KEYS and not options.get("synthetic"):
        raise UsageError(
            f"--key {options['key']} would split a domain among agents and void its limits, "
            "so it is only for --synthetic: use domain or ip"
        )
    return Job(options=options, setup=setup, named=named, lists=lists, **rest)


def seeds_of(urls: Requests) -> Iterator[Seed]:
    if not isinstance(urls, Iterable | Request):
        raise UsageError(f"seeds are URLs or the path of a list, not {type(urls).__name__}")
    for url in [urls] if isinstance(urls, str | Request) else urls:
        if not isinstance(url, str | Request):
            raise UsageError(f"a seed is a URL in a str, or a Request, not {type(url).__name__}")
        yield url.as_seed() if isinstance(url, Request) else parse_seed(url)


def web_for(given: Web, settings: Settings) -> Web:
    """Returns the transport and resolver to crawl with: a synthetic web's, or the caller's."""
    if not settings.synthetic:
        return given
    if given != Web():
        raise UsageError("a synthetic web brings its own transport and resolver: leave them out")
    web = _synthetic_web(settings.synthetic)
    return Web(web.transport(), web.resolver)


def _synthetic_web(spec: str) -> "SyntheticWeb":
    from swarm.lab.synthetic.web import SyntheticWeb

    return SyntheticWeb.parse(spec)


def _split_seeds(seeds: Seeds) -> tuple[list[Seed], list[Iterable[Seed]]]:
    """Returns the seeds that count as named, and the lists that hold the rest."""
    if isinstance(seeds, os.PathLike):
        return [], [SeedFile(Path(seeds).expanduser().absolute(), os.fspath(seeds))]
    parsed = seeds_of(seeds)
    named = list(islice(parsed, MAX_NAMED_SEEDS))
    if len(named) < MAX_NAMED_SEEDS:
        return named, []
    return named, [parsed]
