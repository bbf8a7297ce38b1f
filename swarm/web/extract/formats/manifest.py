"""The icons, screenshots and start page in a web application's manifest (W3C)."""

import json
from collections.abc import Iterator

from swarm.web.extract.formats.source import Source
from swarm.web.extract.references import Kind, References

# Real manifests have a few kilobytes. Larger JSON is not built into objects to see if it is one.
MAX_MANIFEST_BYTES = 2**18


def read(source: Source, found: References) -> None:
    if len(source.content) > MAX_MANIFEST_BYTES or b'"icons"' not in source.content:
        return
    try:
        manifest = json.loads(source.utf8())
    except (ValueError, RecursionError):
        return
    if not isinstance(manifest, dict):
        return
    images = [*_members(manifest, "icons"), *_members(manifest, "screenshots")]
    for shortcut in _members(manifest, "shortcuts"):
        images += _members(shortcut, "icons")
    for image in images:
        if isinstance(reference := image.get("src"), str):
            found.add([(reference, Kind.REQUISITE)])
    if isinstance(start := manifest.get("start_url"), str):
        found.add([(start, Kind.PAGE)])


def _members(owner: dict[str, object], name: str) -> Iterator[dict[str, object]]:
    """The objects in the list of this name."""
    if isinstance(members := owner.get(name), list):
        yield from (member for member in members if isinstance(member, dict))
