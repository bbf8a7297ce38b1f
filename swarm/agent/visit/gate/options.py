"""Turns the crawl's settings into the fetcher's, at the start and whenever they change."""

import logging
from base64 import b64decode
from collections.abc import Callable
from pathlib import Path

from swarm.agent.settings import Settings, host_pattern
from swarm.agent.state.shared import NAMED, SharedState
from swarm.agent.world import Web
from swarm.errors import UsageError
from swarm.web.domains import domain_of
from swarm.web.fetch.fetcher import Fetcher
from swarm.web.fetch.options import COOKIE_TEXT_START, FetchOptions, parse_auth, parse_header
from swarm.web.login import Account
from swarm.web.net.dns import fixed_addresses, system_resolver
from swarm.web.net.guard import is_loopback
from swarm.web.urls import normalise, split

log = logging.getLogger(__name__)


def open_fetcher(
    shared: SharedState,
    web: Web,
    folder: Path,
    clock: Callable[[], float],
    stalled_seconds: Callable[[], float],
) -> Fetcher:
    """Makes the fetcher, which from then on follows the settings that peers change."""
    if shared.settings.login and account_for(shared.settings) is None:
        raise UsageError("--login needs --auth USER:PASSWORD, which is never stored")
    resolver = web.resolver or system_resolver
    fetcher = Fetcher(
        _options(shared, folder),
        web.transport,
        resolver=resolver,
        wall_clock=clock,
        stalled_seconds=stalled_seconds,
    )
    in_force = (shared.settings, dict(shared.roster[NAMED]))

    def follow() -> None:
        nonlocal in_force
        if in_force != (shared.settings, shared.roster[NAMED]):
            in_force = (shared.settings, dict(shared.roster[NAMED]))
            try:
                fetcher.configure(_options(shared, folder))
            except UsageError as error:  # Another agent's new seed has made our --auth ambiguous.
                log.warning("This agent keeps its earlier settings for requests: %s.", error)

    shared.changed.subscribe(follow)
    return fetcher


def login_url(settings: Settings) -> str | None:
    return normalise(settings.login) if settings.login else None


def account_for(settings: Settings) -> Account | None:
    """The `--auth` that `--login` types into its form."""
    return next(filter(None, (_account(settings, text) for text in settings.auth)), None)


def is_local(origin: str) -> bool:
    """Whether the origin's name alone shows that it is on this machine."""
    _, name, _ = split(origin + "/")
    return any(map(is_loopback, fixed_addresses(name) or ()))


def _account(settings: Settings, auth: str) -> Account | None:
    url = login_url(settings)
    if url is None:
        return None
    header = parse_auth(auth, [url])
    if split(url)[0] not in header.origins:
        return None
    text = b64decode(header.value.removeprefix("Basic ")).decode(errors="surrogateescape")
    user, _, password = text.partition(":")
    return Account(user, password, header.origins)


def _options(shared: SharedState, folder: Path) -> FetchOptions:
    """Credentials with no host of their own go to the seeds that the user typed."""
    settings = shared.settings
    named = shared.roster[NAMED]
    seeds = [origin + "/" for origin, is_typed in named.items() if is_typed]
    fallbacks = [each for each, is_typed in named.items() if not (is_typed or is_local(each))]
    cookies = str(settings.cookies or "")
    is_text = cookies.startswith(COOKIE_TEXT_START)
    return FetchOptions(
        user_agent=settings.full_user_agent,
        headers=tuple(parse_header(text, seeds) for text in settings.header),
        auth=tuple(parse_auth(t, seeds) for t in settings.auth if _account(settings, t) is None),
        cookie_file=Path(cookies) if cookies and not is_text else None,
        cookie_text=cookies if is_text else "",
        login_url=login_url(settings),
        https_only=frozenset(domain_of(split(origin + "/")[1]) for origin in fallbacks),
        proxy=settings.proxy,
        ca_file=Path(settings.ca_file) if settings.ca_file else None,
        insecure=tuple(host_pattern(host, "insecure") for host in settings.insecure),
        max_bandwidth=settings.max_bandwidth,
        max_size=settings.max_size,
        timeout=settings.timeout,
        spool_folder=folder,
    )
