"""Writes and reads web archives. `open` looks captures up, and `map` runs a function over them.

The package knows of no swarm. Each line below imports only the lines after it:

    export, profiling, search,  what the commands of those names make of an archive, and
      replay                    what each page lacks when it is opened in the browser
    collection                  many files, read as one
    unlinked                    finds the pages that have lost their last link
    selection                   chooses captures by URL and date
    barred                      finds the pages that a later robots.txt has barred
    catalog                     lists captures, and finds the original of a revisit
    indexes                     finds or builds the CDXJ index of each file
    jobs                        runs a function over every record, in worker processes
    document                    a page that is read from an archive
    page                        one capture, with its content, text, links and Markdown
    notes                       the records in which a crawl says what its captures do not show
    warc                        writes, reads and verifies WARC records
    storage, report             files, S3 and the cache; a self-contained HTML page
    extras                      the error for a missing optional library
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from swarm.archive.collection import map, open
    from swarm.archive.document import Document

__all__ = ["Document", "map", "open"]

# These load on first use, so that an agent, which only writes, does not import the job runner.
_HOMES = {"Document": "document", "map": "collection", "open": "collection"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
