"""Guesses the URLs in JSON. Its strings are taken one by one, so faulty JSON loses nothing else."""

import json
import re
from collections.abc import Iterator
from itertools import islice

from swarm.web.extract.formats import manifest
from swarm.web.extract.formats.guesses import MAX_GUESS_CHARS, is_file, is_path
from swarm.web.extract.formats.source import Source
from swarm.web.extract.html import any_run
from swarm.web.extract.references import Kind, References

# Strings that are read, names included. They take about half a second.
MAX_STRINGS = 500_000

_STRING = re.compile('"(' + any_run(r'[^"\\]++', r"\\.") + r')"?(\s*+:)?', re.DOTALL)


def read(source: Source, found: References) -> None:
    # Servers send a manifest under any JSON type, and it is known only by its members.
    manifest.read(source, found)
    if not source.purpose.guesses:
        return
    for text in _values(source.utf8()):
        if is_file(text):
            if is_path(text) or (source.purpose.is_used and "/" in text):
                found.add([(text, Kind.GUESSED_REQUISITE)])
        elif source.purpose.is_used and is_path(text):
            # Data that is only linked to, such as a blog's copy of each post, leads to no pages.
            found.add([(text, Kind.GUESSED_PAGE)])


def _values(document: str) -> Iterator[str]:
    """The strings that are not names, and that could be a path."""
    for string in islice(_STRING.finditer(document), MAX_STRINGS):
        text, colon = string.groups()
        if colon or len(text) > 2 * MAX_GUESS_CHARS:
            continue
        if "\\" in text:
            try:
                text = json.loads(f'"{text}"')
            except ValueError:
                continue
        if "/" in text:
            yield text
