"""The links of a page, which read both as a list and as a mapping from URL to kind."""

from collections.abc import ItemsView, Iterable, KeysView, Mapping, ValuesView
from dataclasses import astuple
from typing import Any, Self, SupportsIndex, overload

from swarm.web.extract.anchors import Anchor, Link
from swarm.web.extract.references import Kind

_NO_ANCHOR = {"": Anchor()}


class ArchivedLink(str, Link):
    """A link of an archived page. It is also its URL, as the keys of a mapping would be."""

    def __new__(cls, url: str, *details: object) -> Self:
        return super().__new__(cls, url)

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), astuple(self)


class PageLinks(list[Link]):
    """A list of links, with one for each URL and fragment.

    `links[url]`, `get`, `keys`, `values` and `items` read it as a mapping from URL to kind.
    """

    def __init__(self, links: Iterable[Link], kinds: Mapping[str, Kind]) -> None:
        super().__init__(links)
        self._kinds = dict(kinds)

    @overload
    def __getitem__(self, key: SupportsIndex) -> Link: ...
    @overload
    def __getitem__(self, key: slice) -> list[Link]: ...
    @overload
    def __getitem__(self, key: str) -> Kind: ...
    def __getitem__(self, key: SupportsIndex | slice | str) -> Link | list[Link] | Kind:
        return self._kinds[key] if isinstance(key, str) else super().__getitem__(key)

    def __contains__(self, item: object) -> bool:
        return item in self._kinds if isinstance(item, str) else super().__contains__(item)

    def __eq__(self, other: object) -> bool:
        return self._kinds == other if isinstance(other, Mapping) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def get(self, url: str, default: Kind | None = None) -> Kind | None:
        return self._kinds.get(url, default)

    def keys(self) -> KeysView[str]:
        return self._kinds.keys()

    def values(self) -> ValuesView[Kind]:
        return self._kinds.values()

    def items(self) -> ItemsView[str, Kind]:
        return self._kinds.items()


def page_links(
    link_type: type[Link],
    source: str,
    depth: int,
    kinds: Mapping[str, Kind],
    anchors: Mapping[str, Mapping[str, Anchor]],
) -> PageLinks:
    """Joins the URLs that a crawl finds on the page at `source` with what their anchors say."""
    links = []
    for url, kind in kinds.items():
        # Only a link to a page leads deeper. What is embedded, even a frame, keeps the depth.
        link_depth = depth + 1 if kind is Kind.PAGE else depth
        name = "page" if kind is Kind.EMBEDDED_PAGE else kind.value
        for fragment, anchor in anchors.get(url, _NO_ANCHOR).items():
            links.append(
                link_type(url, source, name, link_depth, anchor.text, anchor.rel, fragment)
            )
    return PageLinks(links, kinds)
