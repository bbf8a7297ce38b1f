"""The errors that reach a caller. The web's own faults are values, not errors."""

from collections.abc import Iterable, Iterator


class SwarmError(Exception):
    """An error after which the job cannot go on. Its message is one line, and names the remedy."""


class UsageError(SwarmError, ValueError):
    """The caller asked for something that cannot be done as it was put."""


def ungroup(error: BaseException) -> BaseException:
    """Returns the error to raise in place of the exception group that a trio nursery made.

    Callers expect `except SwarmError` to work, so a lone error is taken out of its group. One
    cause, such as a full disk, often fails several tasks at once. So if all the errors are of one
    type, or all are faults of the environment, the first is returned with the others as its notes.

    Any other mix stays a group, so that a bug never hides behind an error that a caller handles.
    """
    first, *others = errors = list(_leaves(error))
    same_type = all(type(other) is type(first) for other in others)
    environmental = all(isinstance(each, SwarmError | OSError) for each in errors)
    if not (same_type or environmental):
        return error
    for other in others:
        if repr(other) != repr(first):
            first.add_note(f"At the same time: {other!r}")
        for note in getattr(other, "__notes__", ()):
            if note not in getattr(first, "__notes__", ()):
                first.add_note(note)
    return first


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from _leaves(inner)
    else:
        yield error


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """Returns the choice that a misspelt word most likely stands for, for a message to name."""
    from difflib import get_close_matches  # Imported here to keep `import swarm` quick.

    matches = get_close_matches(word[:100].lower(), list(choices), n=1)
    return matches[0] if matches else None
