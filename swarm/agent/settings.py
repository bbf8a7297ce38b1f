"""Every option, declared once: its type, default, help, bounds and reach.

The command line's flags, the TOML file's keys and the keywords of `swarm.crawl` are all made from
the fields of `Settings` and `Setup`. Editors need the keywords spelt out, so `api.keywords` repeats
their names and defaults, and a test holds the two together. `swarm --help` imports this module, so
anything slow to import is imported inside the function that needs it.
"""

# ruff: noqa: RUF009 (`_option` makes a field, and no default is mutable.)

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_type_hints

from swarm.agent.units import quantity
from swarm.codec import ProtocolError, convert
from swarm.errors import UsageError
from swarm.ring.partitions import MAX_WEIGHT

VERSION = "0.1.0"


class Reach(Enum):
    """Which agents an option applies to, and for how long."""

    SWARM = "swarm"  # Stored, and the same for every agent. A resume may change it.
    FIXED = "fixed"  # Like SWARM, but it never changes once the crawl has begun.
    AGENT = "agent"  # For this run of this agent.
    SECRET = "secret"  # Never stored or sent, so every run of every agent must be given it.
    FOLDER = "folder"  # For the agents of one crawl folder, which remembers it.
    RUN = "run"  # For this run of that folder's agents.


class Option(NamedTuple):
    """What is declared of an option beside its type and default."""

    help: str
    metavar: str  # SIZE and SECONDS also say how a typed value is read.
    reach: Reach
    choices: tuple[str, ...]
    least: float  # The bounds of a number.
    most: float


def _option(
    default: Any,
    help: str,
    metavar: str = "",
    reach: Reach = Reach.SWARM,
    *,
    choices: str = "",
    least: float = 0,
    most: float = 2**60,
) -> Any:
    option = Option(help, metavar, reach, tuple(choices.split()), least, most)
    return field(default=default, repr=reach is not Reach.SECRET, metadata={"option": option})


_DAY = 86_400
_DECADE = 3653 * _DAY


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options that an agent crawls with."""

    scope: str = _option(
        "site",
        "Fetch only the seeds; stay below a seed's folder, on its host or in its domain; or go on.",
        choices="page prefix site domain all",
    )
    extra_hops: int = _option(0, "Follow this many links beyond the scope.", "N", most=100)
    domain: Sequence[str] = _option((), "Also crawl every host under this suffix.", "SUFFIX")
    include: Sequence[str] = _option((), "Follow only links that match a pattern.", "RE")
    exclude: Sequence[str] = _option((), "Fetch no URL that matches a pattern.", "RE")
    requisites: bool = _option(True, "Fetch images, styles, scripts and fonts, off-site too.")
    sitemaps: bool = _option(True, "Look for sitemaps, unless --max-depth is set.")
    nofollow: str | None = _option(
        None,
        "What to do about a page's nofollow. Default: obey, unless --robots is ignore.",
        choices="obey ignore",
    )
    actions: bool = _option(
        False, "Also follow links that edit, log in, sort, filter or compare. Never log out."
    )
    render: str | None = _option(
        None,
        "Run pages in a browser. Default: auto, which does so where that finds more.",
        choices="auto always never",
    )
    screenshots: bool = _option(False, "Keep a picture of each rendered page.")
    trap_defence: bool = _option(True, "Park URLs that look like a crawler trap.")
    order: str = _option(
        "importance",
        "Fetch first what links and seed ranks favour, or what is nearest to a seed.",
        choices="importance breadth",
    )

    continuous: bool = _option(False, "Keep going, and visit each URL again as it changes.")
    min_interval: float = _option(
        3600.0, "Least time between two such visits.", "SECONDS", least=1, most=_DECADE
    )
    max_interval: float = _option(
        30.0 * _DAY, "Greatest time between two such visits.", "SECONDS", least=1, most=_DECADE
    )
    every: Sequence[str] = _option((), "Visit the URLs that match at a fixed interval.", "TIME=RE")

    max_pages: int | None = _option(None, "Stop after this many pages.", "N")
    max_depth: int | None = _option(None, "Follow this many links from a seed.", "N", most=10**6)
    max_time: float | None = _option(None, "Stop after crawling this long.", "SECONDS")
    max_bytes: int | None = _option(None, "Stop after fetching this much.", "SIZE")
    max_pages_per_domain: int | None = _option(None, "Pages from one domain.", "N")
    max_bytes_per_domain: int | None = _option(None, "Bytes from one domain.", "SIZE")
    max_size: int = _option(5 * 2**30, "Cut a response at this size.", "SIZE", least=1)
    timeout: float = _option(30.0, "Wait this long for a server.", "SECONDS", least=0.01, most=_DAY)

    delay: float = _option(1.0, "Gap between requests to one host.", "SECONDS", most=_DAY)
    ip_delay: float | None = _option(
        None, "Gap between requests to one address.", "SECONDS", most=_DAY
    )
    connections: int = _option(1, "Requests at once to one host.", "N", least=1, most=1000)
    robots: str = _option(
        "obey",
        "Obey robots.txt, obey it for pages only, or ignore it. The last two need --contact.",
        choices="obey pages ignore",
    )
    user_agent: str = _option(f"Swarm/{VERSION}", "The name that servers see.", "TEXT")
    contact: str | None = _option(None, "Where a site's owner can reach you.", "URL")
    warcinfo: Sequence[str] = _option((), "A field for each WARC file's header.", "KEY=VALUE")
    name: str | None = _option(None, "Begin each WARC file's name with this.", "TEXT")
    warc_size: int = _option(10**9, "Begin a new WARC file at this size.", "SIZE", least=1)
    allow_private: Sequence[str] = _option((), "Non-public addresses to fetch from.", "CIDR")
    insecure: Sequence[str] = _option(
        (), "Accept a bad certificate or old TLS there, or everywhere with '*'.", "HOST"
    )
    login: str | None = _option(None, "Fill in the form there with --auth.", "URL")

    expect: int = _option(1, "Start once this many agents are there.", "N", least=1, most=4096)
    # The lab also keys by "host" and by "url", as the literature does.
    key: str = _option(
        "domain", "What divides the web among agents.", reach=Reach.FIXED, choices="domain ip"
    )
    replicas: int = _option(0, "Extra copies of each agent's state.", "N", most=8)
    mode: str = _option(
        "adaptive",
        "What becomes of a link to another agent's partition.",
        choices="adaptive exchange crossover firewall",
    )
    balance: bool = _option(True, "Move partitions from busy agents to those with room.")
    synthetic: str | None = _option(None, "Crawl a made-up web.", "SPEC", Reach.FIXED)
    upload: str | None = _option(None, "Send sealed files to s3://BUCKET/PREFIX.", "S3_URL")
    delete_uploaded: bool = _option(False, "Delete each file here once its upload is checked.")

    weight: float = _option(
        1.0, "This agent's share of the ring.", "W", Reach.AGENT, least=0.01, most=MAX_WEIGHT
    )
    stay: bool = _option(False, "Keep running when the work is done.", reach=Reach.AGENT)
    concurrency: int = _option(1024, "Requests at once by this agent.", "N", Reach.AGENT, least=1)
    max_bandwidth: int | None = _option(
        None, "Bytes a second, divided among the agents here.", "SIZE", Reach.AGENT, least=1
    )
    ca_file: str | Path | None = _option(
        None, "Also trust these certificates.", "FILE", Reach.AGENT
    )
    browser: str | Path | None = _option(
        None, "A Chromium or Chrome, if not the first that is found.", "FILE", Reach.AGENT
    )
    browser_sandbox: bool = _option(
        True, "Render only if the browser's sandbox works.", reach=Reach.AGENT
    )
    proxy: str | None = _option(None, "An HTTP(S) proxy, or 'none'.", "URL", Reach.SECRET)
    header: Sequence[str] = _option((), "Send a header.", "[HOST=]NAME:VALUE", Reach.SECRET)
    auth: Sequence[str] = _option((), "Log in.", "[HOST=]USER:PASSWORD", Reach.SECRET)
    cookies: str | Path | None = _option(None, "A Netscape cookie file.", "FILE", Reach.SECRET)

    @classmethod
    def of(cls, *layers: Mapping[str, Any]) -> "Settings":
        """Builds checked settings. An option in a later layer overrides one in an earlier."""
        options = {name: check(name, value) for layer in layers for name, value in layer.items()}
        return cls(**options)

    @property
    def obeys_nofollow(self) -> bool:
        return self.nofollow == "obey" if self.nofollow else self.robots != "ignore"

    @property
    def render_mode(self) -> str:
        """`--render`, with its default worked out. A page's scripts are among its requisites."""
        is_plain = self.scope == "all" or self.synthetic or not self.requisites
        return self.render or ("never" if is_plain else "auto")

    @property
    def full_user_agent(self) -> str:
        return f"{self.user_agent} (+{self.contact})" if self.contact else self.user_agent


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The options for how a crawl is run on this machine. An agent sees none of them."""

    out: str | Path | None = _option(None, "The folder for state and archive.", "DIR", Reach.RUN)
    agents: int = _option(1, "Processes on this machine.", "N", Reach.FOLDER, least=1, most=256)
    listen: str | None = _option(
        None, "Where peers reach us, if not on a free loopback port.", "HOST:PORT", Reach.FOLDER
    )
    advertise: str | None = _option(
        None, "What peers dial, if not that address.", "HOST:PORT", Reach.FOLDER
    )
    join: Sequence[str] = _option((), "Any member of a swarm to join.", "HOST:PORT", Reach.FOLDER)
    secret_file: str | Path | None = _option(
        None, "Holds the swarm's secret, as SWARM_SECRET may.", "FILE", Reach.FOLDER
    )
    graph: str | Path | None = _option(None, "Make a web of these links.", "FILE", Reach.RUN)
    retry_failed: bool = _option(False, "Try the URLs that failed again.", reach=Reach.RUN)
    refetch_lost: bool = _option(
        False, "Fetch again what was in WARC files that are gone.", reach=Reach.RUN
    )
    recrawl: bool = _option(False, "If it has ended, fetch everything again.", reach=Reach.RUN)
    unattended: bool = _option(
        False, "For a service: obey an earlier stop, and exit 0 even with no page.", reach=Reach.RUN
    )


OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(Settings)}
SETUP: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(Setup)}
EVERY_OPTION = SETUP | OPTIONS
# The types in which values are held. The declared ones also admit any sequence and a `Path`.
_HELD = {Sequence[str]: tuple[str, ...], str | Path | None: str | None}
TYPES: dict[str, Any] = {
    name: _HELD.get(kind, kind)
    for name, kind in (get_type_hints(Settings) | get_type_hints(Setup)).items()
}
# The options that are kept in the shared state.
SHARED = frozenset(
    name for name, option in OPTIONS.items() if option.reach in (Reach.SWARM, Reach.FIXED)
)
LAB_KEYS = ("host", "url")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check(name: str, value: Any) -> Any:
    """Returns `value` in the type that the option is held in, or raises `UsageError`."""
    option = EVERY_OPTION.get(name)
    if option is None:
        raise UsageError(f"there is no option {flag(name)}")
    shown = "that" if option.reach is Reach.SECRET else repr(value)
    try:
        value = convert(TYPES[name], value)
    except ProtocolError:
        raise UsageError(f"{flag(name)} cannot be {shown}: it takes {_takes(name)}") from None
    allowed = option.choices + LAB_KEYS if name == "key" else option.choices
    if allowed and value is not None and value not in allowed:
        raise UsageError(f"{flag(name)} is one of {', '.join(option.choices)}, not {shown}")
    if type(value) in (int, float) and not option.least <= value <= option.most:
        bound = f"at least {option.least:g}" if value < option.least else f"at most {option.most:,}"
        raise UsageError(f"{flag(name)} must be {bound}, not {shown}")
    if isinstance(value, str):
        _check_text(name, option, value)
    elif isinstance(value, tuple):
        for text in value:
            _check_text(name, option, text)
    return value


def _takes(name: str) -> str:
    """The values that an option takes, in words."""
    option, kind = EVERY_OPTION[name], TYPES[name]
    if option.choices:
        return f"one of {', '.join(option.choices)}"
    if kind == tuple[str, ...]:
        return f"one {option.metavar} or a list of them, as text"
    if option.metavar in ("FILE", "DIR"):
        return "a path"
    words = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
    return words[(get_args(kind) or (kind,))[0]]


def _check_text(name: str, option: Option, text: str) -> None:
    """Checks a string against the form that the option's metavar names."""
    if name == "login":  # This comes first, since no message may quote a password.
        _check_login(text)
    if option.reach in (Reach.SWARM, Reach.FIXED) and not (text.strip() and text.isprintable()):
        raise UsageError(f"{flag(name)} takes one line of text, not {text!r}")
    if option.metavar in ("RE", "TIME=RE"):
        pattern = text if option.metavar == "RE" else fixed_schedule(text)[1]
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise UsageError(f"{flag(name)} {text!r} is no regular expression: {error}") from None
    elif option.metavar == "KEY=VALUE" and not re.match(r"[\w.-]+=", text, re.ASCII):
        raise UsageError(f"write {flag(name)} as KEY=VALUE, not {text!r}")
    elif name == "name":
        from swarm.archive.storage.layout import NAME

        if not NAME.fullmatch(text):
            raise UsageError(
                "--name takes up to 100 of A-Z, a-z, 0-9, '.', '-' and '_', starting with a letter "
                f"or a digit, not {text!r}"
            )
    elif option.metavar == "CIDR":
        from swarm.web.net.guard import parse_network

        parse_network(text)
    elif option.metavar in ("FILE", "DIR") and (not text or "\0" in text):
        raise UsageError(f"{flag(name)} takes a path, not {text!r}")
    elif option.metavar == "HOST:PORT":
        from swarm.exchange.endpoints import split_address

        if not split_address(text)[1] and name == "join":
            raise UsageError(f"--join needs the port that the member listens on, not {text!r}")
    elif option.metavar == "S3_URL":
        from swarm.archive.storage.s3 import SCHEME, S3Path

        # A file's name is added, so that the prefix alone may be empty or end with a slash.
        segments = (S3Path.parse(text) / "a").key.split("/") if text.startswith(SCHEME) else []
        if not segments or any(segment in ("", ".", "..") for segment in segments):
            raise UsageError(f"write {flag(name)} as s3://BUCKET/PREFIX")
    elif option.metavar == "SUFFIX":
        suffix_of(text)
    elif option.metavar == "HOST":
        host_pattern(text, name)


def _check_login(text: str) -> None:
    from swarm.web import urls

    if re.match(r"[^/]*//[^/]*@", text):
        raise UsageError("write --login with no password, since it is stored: give that in --auth")
    if urls.normalise(text) is None:
        raise UsageError("--login takes the whole URL of the page with the form")


def check_schedule(settings: Settings, given: Mapping[str, Any]) -> None:
    """Checks that the revisit options that the user has `given` make sense together."""
    for name in ("min_interval", "max_interval", "every"):
        if given.get(name) and not settings.continuous:
            raise UsageError(f"{flag(name)} needs --continuous")
    if "min_interval" in given and settings.min_interval > settings.max_interval:
        raise UsageError(f"--min-interval is over --max-interval, {settings.max_interval:,.0f} s")


def fixed_schedule(text: str) -> tuple[float, str]:
    """Splits the value of an `--every` into its seconds and its pattern."""
    time, _, pattern = text.partition("=")
    seconds = quantity(time.strip().lower(), "SECONDS", whole=False)
    if not (pattern and seconds and 1 <= seconds <= _DECADE):
        raise UsageError(f"write --every as a time and a pattern, such as 1h=/news/, not {text!r}")
    return seconds, pattern


def suffix_of(text: str) -> str:
    """Spells a `--domain` as hosts are spelt: `.DK` and `*.dk` are `dk`."""
    from swarm.web import urls

    url = urls.normalise(text if "://" in text else "http://" + text.strip().lstrip("*."))
    if url is None or urls.split(url)[2] != "/":
        raise UsageError(f"--domain takes a name such as example.org or dk, not {text!r}")
    return urls.split(url)[1].removesuffix(".")


def host_pattern(text: str, name: str) -> str:
    """Spells the value of an option that takes a host, or "*" for all. A URL gives its host."""
    from swarm.web import urls

    if text == "*":
        return text
    url = urls.normalise(text if "://" in text else "http://" + text.strip().lstrip("*."))
    if url is None:
        raise UsageError(f"{flag(name)} takes a host such as old.example.org, not {text!r}")
    return urls.split(url)[1].removesuffix(".")
