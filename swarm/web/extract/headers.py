"""The small grammars in which attributes and headers hold URLs."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from swarm.web.extract.html import any_run

_SPACE = r"\t\n\f\r "
_CANDIDATE = re.compile(
    rf"([^{_SPACE},][^{_SPACE}]*+)(?:(?<=,)|" + any_run("[^,(]++", r"\([^)]*+\)?") + ")"
)
_REFRESH = re.compile(
    r"\s*+[\d.]++(?=[\s;,])\s*+[;,]?+\s*+(?:url\s*+=\s*+)?(.+)",
    re.IGNORECASE | re.DOTALL | re.ASCII,
)
_QUOTED = '"' + any_run(r'[^"\\]++', r"\\.") + '"?'
_LINK = re.compile(r"<([^<>]*+)>(" + any_run('[^",]++', _QUOTED) + ")")
_PARAMETER = re.compile(rf';\s*+([^\s=;]++)\s*+=\s*+({_QUOTED}|[^;"]*+)')
_HIGH_BYTES = re.compile(r"[\x80-\xff]+")
_DIRECTIVES_WITH_VALUES = ("max-", "unavailable_after")


def srcset_references(srcset: str) -> Iterator[str]:
    """The URLs of a `srcset`. A comma ends one only at its end, so a URL may hold commas."""
    return (candidate[1].rstrip(",") for candidate in _CANDIDATE.finditer(srcset))


def refresh_reference(content: str) -> str | None:
    """Where a `Refresh` header or its `meta` tag leads, if it names a place."""
    match = _REFRESH.match(content)
    if match is None:
        return None
    target = match[1]
    if (mark := target[0]) in "'\"":
        return target[1:].partition(mark)[0]
    return target


def link_header_references(value: str) -> Iterator[tuple[str, str]]:
    """Each URL in a `Link` header (RFC 8288), with its `rel`."""
    for reference, parameters in _LINK.findall(value):
        rels = (text for name, text in _PARAMETER.findall(parameters) if name.lower() == "rel")
        yield reference, next(rels, "").strip('" ')


def escape_header(value: str) -> str:
    """Percent-encodes a header's bytes past ASCII as they came, whatever charset they were in."""
    return _HIGH_BYTES.sub(lambda run: quote(run[0], encoding="latin-1"), value)


def says_nofollow(directives: str, token: str) -> bool:
    """Whether an `X-Robots-Tag` or a robots `meta` tag says nofollow to the crawler `token`.

    A crawler's name and a colon, as in "otherbot: nofollow", address the directives that follow.
    """
    for_us = True
    for directive in directives.lower().split(","):
        name, colon, rest = directive.strip().partition(":")
        if colon and re.fullmatch(r"[a-z_*-]+", name):
            if name.startswith(_DIRECTIVES_WITH_VALUES):
                continue
            for_us = name in (token.lower(), "*", "robots")
            directive = rest
        if for_us and not {"nofollow", "none"}.isdisjoint(directive.replace(";", " ").split()):
            return True
    return False
