"""What the text exports share: which pages they have, and leaving out duplicates."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import TypeVar

from swarm.archive.collection import Collection
from swarm.archive.document import Document
from swarm.archive.export.duplicates import signature_of, without_duplicates

T = TypeVar("T")


def require_corpus_extra() -> None:
    """Raises the `SwarmError` that says how to install it, before any worker is started."""
    for name in ("markdown", "language"):
        import_module(f"swarm.archive.page.{name}")


def texts(
    archive: Collection, convert: Callable[[Document], T | None], dedupe: bool
) -> Iterator[T]:
    """Yields what `convert` makes of each capture. Of duplicates, the first in the files stays."""
    if not dedupe:
        return _of_corpus(archive, convert)
    return without_duplicates(signed_texts(archive, convert))


def signed_texts(
    archive: Collection, convert: Callable[[Document], T | None]
) -> Iterator[tuple[T, bytes]]:
    require_corpus_extra()
    return _of_corpus(archive, partial(_signed, convert))


def _of_corpus(archive: Collection, convert: Callable[[Document], T | None]) -> Iterator[T]:
    """Converts what a fresh crawl would have fetched at the selected date, if there is one."""
    unlinked = set(archive.unlinked() if archive.selection.until else ())
    converted = archive.available().map(partial(_with_url, convert))
    return (value for url, value in converted if url not in unlinked)


def _with_url(convert: Callable[[Document], T | None], document: Document) -> tuple[str, T] | None:
    value = convert(document)
    return None if value is None else (document.url, value)


def _signed(convert: Callable[[Document], T | None], document: Document) -> tuple[T, bytes] | None:
    text = convert(document)
    return None if text is None else (text, signature_of(document))
