"""Whether a string from a script, from data or from an unknown attribute looks like a URL.

Heritrix calls these speculative links. Each wrong guess is a request that a site did not ask for,
so a string must be a whole path, with no room for a template's variable.
"""

import re

IMAGE_TYPES = "png|jpe?g|gif|webp|avif|svg|ico"
# The files that a browser loads for a page.
FILE_TYPES = (
    f"{IMAGE_TYPES}|m?js|css|json|ya?ml|wasm|woff2?|ttf|otf|webmanifest"
    "|mp[34]|m4[av]|webm|og[agv]|m3u8|mpd|vtt|swf"
)
# Signed URLs of content networks reach about a thousand.
MAX_GUESS_CHARS = 2000

_CHARS = r"""[^\0- "'`<>\\^{}|*$\[\]]"""
# "%s" and "/:id" are the blanks of a template.
_BLANK = re.compile(r"%(?![0-9a-fA-F]{2})|/:")
_FILE = re.compile(
    rf"(?:https?://|(?![^/]*:))(?={_CHARS}++\Z).*[^/.]\.(?i:{FILE_TYPES})(?:[?#].*)?"
)
_PATH = re.compile(rf"(?:https?://|//?|\.\.?/)[\w.~%@?-]{_CHARS}*+")


def is_file(text: str) -> bool:
    """Whether it is a URL, a path or a bare name, of a kind of file that pages load."""
    return "." in text and _is_whole(_FILE, text)


def is_path(text: str) -> bool:
    """Whether it starts as only a URL or a path does: with a scheme, "/", "./" or "../"."""
    return _is_whole(_PATH, text)


def _is_whole(pattern: re.Pattern[str], text: str) -> bool:
    # A pattern's time can grow with the square of the text, which the limit keeps small.
    return (
        len(text) <= MAX_GUESS_CHARS and bool(pattern.fullmatch(text)) and not _BLANK.search(text)
    )
