"""Reads web archives: `open` looks captures up, and `map` runs a function over them all."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from swarm.archive.collection import open
    from swarm.archive.document import Document
    from swarm.archive.jobs.runner import map

__all__ = ["Document", "map", "open"]

_HOMES = {"Document": "document", "map": "jobs.runner", "open": "collection"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
