"""Tells a combination of filters from a page: the trap of faceted navigation.

A list with n filters has 2^n views, and all of them show the same items. What gives a filter away
is that it stands without the others. If `?colour=red` and `?size=m` are both known, then
`?colour=red&size=m` combines them. `?book=3&chapter=7` does not, as nothing links to `?chapter=7`.

A *term* is a part of a URL that may be a filter: a parameter, an item of a list such as `red,blue`,
or a segment of the path.
"""

import re
from collections.abc import Callable, Iterator

from swarm.web.extract.actions import PAGING_KEYS, action_in
from swarm.web.urls import split

# Each term costs a look-up, and a combination shows itself in its last few.
MAX_TERMS = 8

_PAGING = re.compile(rf"[&;](?:{'|'.join(sorted(PAGING_KEYS))})=\d+(?![^&;])", re.IGNORECASE)
_PATH_PAGING = re.compile(r"/page/\d+(?=/?$)")
_LIST_MARK = r"[,|+~]|%2C|%7C"
_LIST_ITEM = re.compile(f"((?:{_LIST_MARK})?)((?:(?!{_LIST_MARK})[^=&;/?])+)", re.IGNORECASE)
_AFTER_LIST_MARK = re.compile(_LIST_MARK, re.IGNORECASE)
_PARAMETER = re.compile(r"[&;][^&;]+")
_ONLY_ID = re.compile(r"\w+=\d+")
_SEGMENT = re.compile(r"/[^/]+")
_TERM = re.compile(f"(?:(?!{_LIST_MARK})[^&;/?])+", re.IGNORECASE)
# A language and a version combine with every page, and each combination is content.
_EDITION = re.compile(r"[&;](?:lang|language|locale|hl|version)=.*|/[a-z]{2}(?:[-_]\w+)?|/v?[\d.]+")


def combines_filters(url: str, source: str, is_known: Callable[[str], bool]) -> bool:
    """Whether the URL, which the page at `source` links, is known without each of several terms."""
    origin, _, target = split(url)
    if "?" not in target and target.count("/") < 3 and not _AFTER_LIST_MARK.search(target):
        return False
    path, query = _without_paging(target)
    # A filter's link changes one term of the page that it is on.
    _, _, after_scheme = source.partition("//")
    if len(set(_TERM.findall(path + query)) - set(_TERM.findall(after_scheme))) > 1:
        return False

    def are_known(least: int, variants: list[tuple[str, str]]) -> bool:
        urls = {origin + p + (q and "?" + q[1:]) for p, q in variants[-MAX_TERMS:]}
        return len(urls) >= least and sum(map(is_known, urls)) >= least

    by_list = [(each, query) for each in _without_each_item(path)]
    by_list += [(path, each) for each in _without_each_item(query)]
    by_parameter = [(path, each) for each in _without_each(_PARAMETER, query)]
    by_segment = [(each, query) for each in _without_each(_SEGMENT, path)]
    # Two segments are no proof: /docs/api/ is no mixture of /docs/ and /api/.
    return are_known(2, by_list + by_parameter) or are_known(3, by_segment)


def may_be_item(link: str, listing: str) -> bool:
    """Whether a link on a filtered list may be to one of its items, and is no view of the list."""
    origin, _, target = split(link)
    listing_origin, _, listing_target = split(listing)
    path, _, query = target.partition("?")
    if origin != listing_origin or action_in(link, listing):
        return False
    if query:  # With more than an id in it, the link may carry the list's filters along.
        return bool(_ONLY_ID.fullmatch(query))
    # A view of the list keeps all of its terms, or all but one.
    terms = set(_TERM.findall(listing_target))
    return len(terms - set(_TERM.findall(path))) > 1


def _without_paging(target: str) -> tuple[str, str]:
    """The path and the query of a list's first page. Each parameter has its separator before it."""
    path, _, query = target.partition("?")
    return _PATH_PAGING.sub("", path) or "/", _PAGING.sub("", "&" + query) if query else ""


def _without_each(term: re.Pattern[str], text: str) -> Iterator[str]:
    for match in list(term.finditer(text))[-MAX_TERMS:]:
        if not _EDITION.fullmatch(match[0]):
            yield text[: match.start()] + text[match.end() :] or ("/" if term is _SEGMENT else "")


def _without_each_item(text: str) -> Iterator[str]:
    for item in list(_LIST_ITEM.finditer(text))[-MAX_TERMS:]:
        if item[1]:
            yield text[: item.start()] + text[item.end() :]
        elif mark := _AFTER_LIST_MARK.match(text, item.end()):
            yield text[: item.start()] + text[mark.end() :]
