"""Chooses the proxy for an origin, from an option or from the usual environment variables."""

import re
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_address
from urllib.parse import unquote_to_bytes

from swarm.errors import UsageError
from swarm.web import urls
from swarm.web.net.dns import fixed_addresses
from swarm.web.net.guard import is_loopback, parse_network

NO_PROXY = "none"


@dataclass(frozen=True, slots=True)
class Proxy:
    """An HTTP or HTTPS proxy, with the login that it wants."""

    origin: str
    host: str
    header: bytes = field(repr=False)  # The Proxy-Authorization line, if any.


def port_of(origin: str) -> int:
    last = origin.rpartition(":")[2]
    if last.isdigit():
        return int(last)
    return 443 if origin.startswith("https") else 80


def basic(credentials: bytes) -> str:
    """The value of an authorization header for `user:password`."""
    return "Basic " + b64encode(credentials).decode()


def parse_proxy(text: str, source: str = "the proxy") -> Proxy:
    """Reads `[http[s]://][USER:PASSWORD@]HOST[:PORT]`."""
    text = text.strip()
    if "://" not in text:
        text = "http://" + text
    scheme, _, rest = text.partition("://")
    credentials, _, place = rest.rpartition("@")
    url = urls.normalise(f"{scheme}://{place}")
    if url is None:
        raise UsageError(
            f"{source} must be an HTTP or HTTPS proxy, like http://proxy.example:3128;"
            f" set the proxy option to '{NO_PROXY}' to use none"
        )
    header = b""
    if credentials:
        secret = unquote_to_bytes(credentials if ":" in credentials else credentials + ":")
        header = f"Proxy-Authorization: {basic(secret)}\r\n".encode()
    origin, host, _ = urls.split(url)
    return Proxy(origin, host, header)


class Proxies:
    """The rules that choose a proxy for each origin.

    A proxy given as `option` is used for every URL. Those of the environment are not used for
    loopback, nor for what `no_proxy` lists.
    """

    def __init__(self, option: str | None, environment: Mapping[str, str]) -> None:
        self._by_scheme: dict[str, Proxy] = {}
        self._no_exemptions = option is not None
        self._exempt_names: set[str] = set()
        self._exempt_networks: list[IPv4Network | IPv6Network] = []
        if option is None:
            self._read(environment)
        elif option.strip().lower() not in (NO_PROXY, ""):
            self._by_scheme = dict.fromkeys(["http", "https"], parse_proxy(option))

    @property
    def origins(self) -> list[str]:
        """Those of the proxies in use, with no login."""
        return list(dict.fromkeys(proxy.origin for proxy in self._by_scheme.values()))

    def choose(self, origin: str, host: str) -> Proxy | None:
        if not self._by_scheme:
            return None
        proxy = self._by_scheme.get(origin.partition(":")[0])
        return proxy if self._no_exemptions or not self._exempt(host, port_of(origin)) else None

    def _read(self, environment: Mapping[str, str]) -> None:
        def variable(name: str) -> str:
            return environment.get(name, environment.get(name.upper(), "")).strip()

        for entry in re.findall(r"[^\s,;]+", variable("no_proxy").lower()):
            if entry == "*":
                return
            try:
                self._exempt_networks.append(parse_network(entry))
            except UsageError:
                self._exempt_names.add(entry.rpartition("://")[2].lstrip("*.").rstrip("./"))
        for scheme in ("http", "https"):
            name = f"{scheme}_proxy" if variable(f"{scheme}_proxy") else "all_proxy"
            if variable(name):
                self._by_scheme[scheme] = parse_proxy(variable(name), f"${name}")

    def _exempt(self, host: str, port: int) -> bool:
        if addresses := fixed_addresses(host):
            ip = ip_address(addresses[0])
            if is_loopback(addresses[0]) or any(ip in block for block in self._exempt_networks):
                return True
        name = host.removesuffix(".")
        while name:
            if name in self._exempt_names or f"{name}:{port}" in self._exempt_names:
                return True
            name = name.partition(".")[2]
        return False
