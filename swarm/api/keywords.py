"""`swarm.crawl()` as editors, type checkers and `help()` see it: every keyword, spelt out.

The options are declared in `agent.settings`, and their checks and their help come from there. A
test holds this signature to that declaration.
"""

import functools
import inspect
import os
import textwrap
from collections.abc import Callable, Mapping, Sequence, Set
from http.cookiejar import CookieJar
from typing import Any, Literal, TypeVar, cast

import httpx

from swarm.agent.settings import EVERY_OPTION, VERSION
from swarm.api.crawl import PYTHON_ONLY, Crawl, make_crawl
from swarm.api.job import Seeds
from swarm.api.options import as_keywords
from swarm.archive.page.page import Page
from swarm.web.extract.anchors import Link
from swarm.web.net.dns import Resolver

F = TypeVar("F", bound=Callable[..., Crawl])

Amount = float | str  # A number, or text with a unit such as "10MB" or "2h".
StrPath = str | os.PathLike[str]
Texts = str | Sequence[str] | Set[str] | None


def _by_given_keywords(signature: F) -> F:
    """Makes a function that looks like `signature`, and passes on only what its caller gave.

    An option that is left out keeps the value that the crawl remembers, so no default is applied.
    """

    @functools.wraps(signature)
    def function(*seeds: Any, **keywords: Any) -> Crawl:
        return make_crawl(*seeds, **keywords)

    helps = PYTHON_ONLY | {name: as_keywords(each.help) for name, each in EVERY_OPTION.items()}
    rows = (
        textwrap.fill(f"{name:21} {text}", 96, subsequent_indent=" " * 22)
        for name, text in helps.items()
    )
    function.__doc__ = "\n".join([inspect.cleandoc(signature.__doc__ or ""), "", *rows])
    return cast(F, function)


@_by_given_keywords
def crawl(
    seeds: Seeds = (),
    *,
    follow: bool | Callable[[Link], object] | None = None,
    priority: Callable[[Link], float] | None = None,
    accept: Callable[[Page], object] | None = None,
    responses: Literal["pages", "all"] = "pages",
    transport: httpx.AsyncBaseTransport | None = None,
    resolver: Resolver | None = None,
    secret: str | None = None,
    scope: Literal["page", "prefix", "site", "domain", "all"] = "site",
    extra_hops: Amount = 0,
    domain: Texts = (),
    include: Texts = (),
    exclude: Texts = (),
    requisites: bool = True,
    sitemaps: bool = True,
    nofollow: Literal["obey", "ignore"] | None = None,
    actions: bool = False,
    render: Literal["auto", "always", "never"] | None = None,
    screenshots: bool = False,
    trap_defence: bool = True,
    order: Literal["importance", "breadth"] = "importance",
    continuous: bool = False,
    min_interval: Amount = 3600.0,
    max_interval: Amount = 30.0 * 86_400,
    every: Texts | Mapping[str, str] = (),
    max_pages: Amount | None = None,
    max_depth: Amount | None = None,
    max_time: Amount | None = None,
    max_bytes: Amount | None = None,
    max_pages_per_domain: Amount | None = None,
    max_bytes_per_domain: Amount | None = None,
    max_size: Amount = 5 * 2**30,
    timeout: Amount = 30.0,
    delay: Amount = 1.0,
    ip_delay: Amount | None = None,
    connections: Amount = 1,
    robots: Literal["obey", "pages", "ignore"] = "obey",
    user_agent: str = f"Swarm/{VERSION}",
    contact: str | None = None,
    warcinfo: Texts | Mapping[str, str] = (),
    name: str | None = None,
    warc_size: Amount = 10**9,
    allow_private: Texts = (),
    insecure: Texts = (),
    login: str | None = None,
    expect: Amount = 1,
    key: Literal["domain", "ip", "host", "url"] = "domain",
    replicas: Amount = 0,
    mode: Literal["adaptive", "exchange", "crossover", "firewall"] = "adaptive",
    balance: bool = True,
    synthetic: str | None = None,
    upload: str | None = None,
    delete_uploaded: bool = False,
    weight: Amount = 1.0,
    stay: bool = False,
    concurrency: Amount = 1024,
    max_bandwidth: Amount | None = None,
    ca_file: StrPath | None = None,
    browser: StrPath | None = None,
    browser_sandbox: bool = True,
    proxy: str | None = None,
    header: Texts | Mapping[str, str] = (),
    auth: Texts = (),
    cookies: StrPath | Mapping[str, str] | CookieJar | None = None,
    out: StrPath | None = None,
    agents: Amount = 1,
    listen: str | None = None,
    advertise: str | None = None,
    join: Texts = (),
    secret_file: StrPath | None = None,
    graph: StrPath | None = None,
    retry_failed: bool = False,
    refetch_lost: bool = False,
    recrawl: bool = False,
    unattended: bool = False,
) -> Crawl:
    """Crawls while a `with` or `async with` block runs, which iterates over the pages.

        with swarm.crawl("https://example.org", max_pages=100) as pages:
            for page in pages:
                print(page.url, len(page.links))

    `seeds` is a URL, a `Request`, an iterable of them, or the `Path` of a list. Without `out`,
    nothing is left on disk and no requisite is fetched. With it, an option that is left out keeps
    the value that it had in the last run.
    """
    raise AssertionError("the decorator replaces this body")
