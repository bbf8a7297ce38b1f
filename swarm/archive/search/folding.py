"""Folds text for searching, so that case, accents, width and soft hyphens make no difference.

Each character is folded by itself, so a place in the folded text can be traced to the original.
"""

import re
import unicodedata
from bisect import bisect_left

# The accents of Latin, Greek and Cyrillic letters, and what is invisible inside a word.
_DROPPED = re.compile("[\u0300-\u036f\u00ad\u200c\u200d\u2060\ufeff]+")
# These would decompose to letters, and so become a part of the word before them.
_SYMBOLS = re.compile("[™℠]")
_BLOCK_CHARS = 4096


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", _SYMBOLS.sub(" ", text))
    return _DROPPED.sub("", unicodedata.normalize("NFKD", decomposed.casefold()))


def original_offset(text: str, folded_offset: int) -> int:
    """The least offset in `text` before which lie that many folded characters."""
    for start in range(0, len(text), _BLOCK_CHARS):
        block = text[start : start + _BLOCK_CHARS]
        size = len(fold(block))
        if size >= folded_offset:
            return start + _offset_within(block, folded_offset)
        folded_offset -= size
    return len(text)


def _offset_within(block: str, folded_offset: int) -> int:
    return bisect_left(range(len(block)), folded_offset, key=lambda end: len(fold(block[:end])))
