"""Ranked full-text search over an archive."""

from swarm.archive.search.searcher import Searcher

__all__ = ["Searcher"]
