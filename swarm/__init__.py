"""A peer-to-peer web crawler that writes WARC and needs no coordinator."""

import logging
from importlib import import_module
from typing import TYPE_CHECKING

from swarm.errors import SwarmError, UsageError

if TYPE_CHECKING:
    from swarm import archive
    from swarm.agent import HostStatistics, Outcome, Statistics
    from swarm.api.client.collect import Collected
    from swarm.api.crawl import AsyncPages, Pages
    from swarm.api.keywords import crawl
    from swarm.api.request import Request
    from swarm.api.swarm import Swarm
    from swarm.archive.page.page import Page
    from swarm.web.extract.anchors import Link

__all__ = [
    "AsyncPages",
    "Collected",
    "HostStatistics",
    "Link",
    "Outcome",
    "Page",
    "Pages",
    "Request",
    "Statistics",
    "Swarm",
    "SwarmError",
    "UsageError",
    "archive",
    "crawl",
]

# Loaded on first use, so that `import swarm` is quick.
_HOMES = {
    "AsyncPages": "swarm.api.crawl",
    "Collected": "swarm.api.client.collect",
    "HostStatistics": "swarm.agent",
    "Link": "swarm.web.extract.anchors",
    "Outcome": "swarm.agent",
    "Page": "swarm.archive.page.page",
    "Pages": "swarm.api.crawl",
    "Request": "swarm.api.request",
    "Statistics": "swarm.agent",
    "Swarm": "swarm.api.swarm",
    "crawl": "swarm.api.keywords",
}

# Without it, Python prints a library's warnings even if the program has set up no logging.
logging.getLogger(__name__).addHandler(logging.NullHandler())

if not TYPE_CHECKING:  # Or a type checker would accept any name.

    def __getattr__(name):
        if name == "archive":
            return import_module("swarm.archive")
        if name not in _HOMES:
            raise AttributeError(f"module 'swarm' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__():
        return __all__
