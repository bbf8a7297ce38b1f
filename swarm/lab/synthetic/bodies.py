"""The bytes of synthetic pages: valid HTML, PDF and PNG, with words that follow a Zipf law."""

import math
import struct
import zlib
from collections.abc import Iterable
from functools import lru_cache
from html import escape
from random import Random

from swarm.lab.synthetic.chance import zipf_rank

# Drawing each word of a page afresh would cost more than crawling it, so a page is made of runs
# from one long text. It is larger than gzip's window, so pages compress as prose does.
_TEXT_WORDS = 2**15
_RUN_BYTES = 400
# No "e" or "y", and a vowel last, so that English stemmers leave the words alone.
_SYLLABLES = [consonant + vowel for vowel in "aiou" for consonant in "bdfgklmnprstvz"]


def word(rank: int) -> str:
    """A different word for each rank; the common ones are the short ones."""
    rank += len(_SYLLABLES)
    syllables = []
    while rank:
        rank, digit = divmod(rank, len(_SYLLABLES))
        syllables.append(_SYLLABLES[digit])
    return "".join(syllables)


@lru_cache(maxsize=4)
def _long_text(vocabulary: int, exponent: float) -> str:
    draw = Random(0).random
    spell = lru_cache(maxsize=None)(word)
    words = [spell(zipf_rank(draw(), vocabulary, exponent)) for _ in range(_TEXT_WORDS)]
    return " ".join(words) + " "


def paragraphs(random: Random, size: int, vocabulary: int, exponent: float) -> list[str]:
    """About `size` bytes of words, and at least one."""
    text = _long_text(vocabulary, exponent)
    room = len(text) - 2 * _RUN_BYTES  # A run that starts before here ends within the text.
    runs: list[str] = []
    while size > 0 or not runs:
        start = text.index(" ", int(random.random() * room)) + 1
        end = text.index(" ", start + (_RUN_BYTES if size > _RUN_BYTES else max(size, 0)))
        runs.append(text[start:end])
        size -= end - start + len("</p>\n<p>")
    return runs


def anchors(references: Iterable[str]) -> str:
    """A link to each reference. Links show no words, so they add none to the page's text."""
    # A normalised URL holds no newline, so all can be escaped in one call.
    lines = escape("\n".join(references)).replace("\n", '">&gt;</a>\n<a href="')
    return f'<a href="{lines}">&gt;</a>\n' if lines else ""


def html(title: str, runs: list[str], links: str) -> bytes:
    text = "</p>\n<p>".join(runs)
    return (
        f'<!doctype html>\n<html lang="zxx"><head><meta charset="utf-8"><title>{title}</title>'
        f"</head>\n<body><h1>{title}</h1>\n<p>{text}</p>\n<nav>\n{links}</nav></body></html>\n"
    ).encode()


def pdf(title: str, runs: list[str]) -> bytes:
    """One sheet, in type small enough for a run to fit on a line."""
    text = ") '\n(".join([title, *runs])
    drawing = f"BT /F 2.5 Tf 20 820 Td {min(4, 800 / (len(runs) + 1)):.5f} TL\n({text}) '\nET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 5 0 R"
        "/Resources<</Font<</F 4 0 R>>>>>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        f"<</Length {len(drawing)}>>\nstream\n{drawing}\nendstream",
    ]
    body = "%PDF-1.4\n"
    table = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n"
    return (body + table + trailer).encode()


def png(random: Random, size: int) -> bytes:
    """A square of grey noise, which like real media does not compress."""
    side = max(1, math.isqrt(size))
    pixels = bytearray(random.randbytes(side * (side + 1)))
    pixels[:: side + 1] = bytes(side)  # Each row starts with its filter: none.
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0),
        b"IDAT" + zlib.compress(pixels, 0),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
