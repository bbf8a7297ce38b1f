"""Registrable domains, by the Public Suffix List."""

import re
from functools import cache, lru_cache
from hashlib import sha256
from pathlib import Path

from publicsuffixlist import PSLFILE, PublicSuffixList

from swarm.errors import UsageError
from swarm.web import urls

_HOST = re.compile(r"[\w-]+(\.[\w-]+)*\.?|\[.+\]")
# About 15 MB when full; a miss costs only a few microseconds.
_CACHED_HOSTS = 2**16


@lru_cache(maxsize=_CACHED_HOSTS)
def domain_of(host: str) -> str:
    """The registrable domain of a normalised host. An IP literal or a bare suffix is its own."""
    name = host.removesuffix(".") or host
    # The URL standard lets only an IPv4 address end in a number.
    if name.startswith("[") or name.rpartition(".")[2].isdigit():
        return name
    return _suffix_list().privatesuffix(name) or name


def enclosing(host: str) -> list[str]:
    """The host and each name above it: a.example.org, example.org and org."""
    labels = host.rstrip(".").split(".")
    return [".".join(labels[index:]) for index in range(len(labels))]


def host_of(text: str) -> str:
    """A host as a user types it, perhaps as its home page's URL, in the spelling of our URLs."""
    text = text.strip().removeprefix("*.").removeprefix(".")
    url = urls.normalise(text if "://" in text else "http://" + text)
    _, host, target = urls.split(url) if url else ("", "", "")
    if not _HOST.fullmatch(host):
        raise UsageError(f"{text.rpartition('@')[2][:80]!r} is no host name, such as example.org")
    if target != "/":
        raise UsageError(f"this acts on a whole host: leave the path out, as in {host}")
    return host.removesuffix(".")


@cache
def suffix_list_digest() -> str:
    """Names the list in use: agents whose lists differ disagree on who owns a host."""
    lines = (line.strip() for line in Path(PSLFILE).read_bytes().splitlines())
    rules = sorted(line for line in lines if line and not line.startswith(b"//"))
    return sha256(b"\n".join(rules)).hexdigest()[:16]


@cache
def _suffix_list() -> PublicSuffixList:
    # The library would put every rule through IDNA, which takes twice as long as all the rest.
    lines = Path(PSLFILE).read_text(encoding="utf-8").splitlines()
    rules = [line for line in lines if line and not line.startswith("//")]
    rules += [_in_ascii(rule.split()[0]) for rule in rules if not rule.isascii()]
    return PublicSuffixList(rules, accept_encoded_idn=False)


def _in_ascii(rule: str) -> str:
    name = rule.removeprefix("!")  # This marks an exception.
    return rule.removesuffix(name) + name.encode("idna").decode()
