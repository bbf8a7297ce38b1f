"""Turns a missing optional library into the line that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager

from swarm.errors import SwarmError


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Goes around the imports that `extra` provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SwarmError(
            f'This needs {error.name}: run `pip install ".[{extra}]"` in your clone of Swarm.'
        ) from None
