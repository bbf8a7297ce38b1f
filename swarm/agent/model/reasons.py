"""Why a URL was parked or failed, or a link was dropped.

Users see these strings, and records and counters store them, so none may be reworded. A record's
`reason` is a plain string: either a `Reason`, or one with a detail from the functions below. A
member equals its string, so compare with `==` and never with `is`.
"""

from enum import StrEnum


class Reason(StrEnum):
    """A cause for which a URL has no whole, successful capture."""

    # A rule parks the URL. It is queued again if the rule changes.
    BLOCKED = "blocked"
    OUT_OF_SCOPE = "out of scope"
    REQUISITE = "requisite"  # The crawl does not want requisites.
    ACTION = "action link"
    CHANGE_WHILE_LOGGED_IN = "edit link, while logged in"
    LOGOUT = "logout link"
    CROSS_SITE = "another site's script, while logged in"
    NOFOLLOW = "nofollow"
    PRIVATE_ADDRESS = "private address"
    ROBOTS = "robots.txt"
    LONG_CRAWL_DELAY = "long Crawl-delay"
    TOO_MANY_HOPS = "too many redirects or embeddings"
    NO_ROOM = "no room on the disk"  # Any resume tries it again.
    MAX_PAGES_PER_DOMAIN = "max-pages-per-domain"
    MAX_BYTES_PER_DOMAIN = "max-bytes-per-domain"
    TRAP_REPEATING_CONTENT = "trap: repeating content"
    TRAP_EMPTY_CALENDAR = "trap: empty calendar"
    TRAP_SOFT_404 = "trap: soft 404"
    TRAP_COMBINING_FILTERS = "trap: combining filters"
    TRAP_ENDLESS_EMBEDDING = "trap: endless embedding"
    TRAP_TOO_DEEP = "trap: too deep"
    TRAP_TOO_MANY_SUB_DOMAINS = "trap: too many sub-domains"

    # The fetch got no answer. These are the reasons of the fetcher's `Failure`.
    DNS = "dns"
    CONNECT = "connect"
    TLS = "tls"
    PROXY = "proxy"
    TIMEOUT = "timeout"
    DISCONNECT = "disconnect"
    PROTOCOL = "protocol"

    # The URL fails without a request, because of what its host has done before.
    ROBOTS_UNAVAILABLE = "robots.txt unavailable"
    HOST_DOWN = "host is down"

    # The site wants a login. Its refusal is not archived.
    LOGGED_OUT = "logged out"
    LOGIN_FAILED = "login failed"
    # A program's request has credentials that this agent cannot decrypt, so it is not sent.
    WRONG_KEY = "no key to its credentials"
    # The program's `accept=` says that the answer is not the page. It is not archived either.
    NOT_ACCEPTED = "not accepted"

    # The answer is archived, and leads nowhere.
    REDIRECT_LOOP = "redirect loop"
    REDIRECT_OUT_OF_SCOPE = "redirect out of scope"

    # A link is dropped because it is further from its seed than the seed table allows.
    SEED_DEPTH = "seed's depth"
    # A link is dropped because it is a peer's, and the mode sends no links.
    FIREWALL = "firewall"


# The crawl that parks a URL for one of these has been cut short by a limit.
DOMAIN_LIMITS = (Reason.MAX_PAGES_PER_DOMAIN, Reason.MAX_BYTES_PER_DOMAIN)


def trap(shape: str) -> str:
    """For a URL whose own shape, such as a repeating path, gives a trap away."""
    return f"trap: {shape}"


def http_error(status: int) -> str:
    return f"HTTP {status}"


def truncated(cause: str) -> str:
    """For a body of which only the start is archived."""
    return f"truncated: {cause}"


def read_in_part(cause: str) -> str:
    """For a body that is archived whole, but whose links were not all extracted."""
    return f"read in part: {cause}"
