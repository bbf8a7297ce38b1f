"""Splits a seed list into rows of cells, whether it is one URL a line or a spreadsheet's table."""

import csv
import re
from collections import deque
from collections.abc import Generator, Iterator
from functools import partial
from itertools import chain, dropwhile, islice
from typing import BinaryIO, NamedTuple

import webencodings
from xxhash import xxh3_128

from swarm.errors import UsageError

# Room for the longest URL and many other columns.
MAX_LINE_CHARS = 2**16
# A quote that is still open after so many lines is a stray one, and must not swallow the list.
MAX_CELL_LINES = 20
# With no header, so many lines show whether their commas part columns or belong to the URLs.
SAMPLE_LINES = MAX_CELL_LINES

_CHUNK_BYTES = 2**16
_LINES_SKIPPED_AT_ONCE = 1000
_SKIPS_BETWEEN_PAUSES = 50
# gzip, zip (as .xlsx and .ods are), bzip2, zstd, xz, PDF and .xls, once decoded as UTF-8.
_NOT_TEXT = re.compile("\x1f\ufffd|PK\x03\x04|BZh\\d|\\(\ufffd/\ufffd|\ufffd7zXZ|%PDF-|\ufffd+\x11")
_DELIMITERS = "\t,;|"
_QUOTED = re.compile(r'"[^"]*+"')
# A note, an empty row, a code fence or Excel's "sep=" line. A cell of "#" or "#N/A" is no note.
_IGNORED = re.compile(
    r'[\s\ufeff]*+(?:#(?!(?:N/A|[A-Z/0]++[!?])?[,;\t][\w"])|[\s\x1a,;|"]*+$|```|sep=.$)'
)
# A comma or semicolon in a path or query belongs to the URL, unless it ends the line or stands
# between a slash and a number.
_LONE_URL = re.compile(
    r"(?:(?:\d++[.):]?|[-*•]) ++)?"
    r'(?=[^/]*[.:])(?!\S*/[,;]\d++(?!\S))(?:\w++://)?+[^\s,;|"/?]++(?:[/?][^\s"]*+(?<![,;]))?(?:\s++#.*)?\s*+'
)
# One cell above a table. A single word with no delimiter may be the heading of a column of URLs.
_TITLE = re.compile(r"[^,;\t/ ]++ [^,;\t/]++[,;\t]*+|[^,;\t/]++[,;\t]++")
# No real path holds a delimiter and then a whole URL.
_URL_THEN_URL = re.compile(r"https?://[^\s?,;]++[,;]https?://", re.IGNORECASE)
_URL_THEN_WORD = re.compile(r"https?://[^\s,;]++(?:[,;][^\W_][\w-]*+)++\s*+", re.IGNORECASE)


class Position(NamedTuple):
    """A place between two rows, with what the lines before it have shown of the table."""

    lines: int
    digest: bytes  # Of those lines.
    delimiter: str
    columns: int
    delimiters_after_url: int


class Rows:
    """An iterator over a seed list that yields each row's line number and its cells.

    A line that is too long has no cells. The delimiter is chosen line by line until the lines prove
    to be a table, since a plain list's URLs may hold commas.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self._unread = _lines(stream)
        self._lines = enumerate(self._unread, 1)
        self._count = 0  # The lines up to the end of the last row.
        self._digest = xxh3_128()  # Of those lines.
        # Lines that were read ahead, as a sample or in search of a closing quote.
        self._ahead: deque[tuple[int, str]] = deque()
        self._delimiter = ","
        self._columns = 0  # In the table, once the lines have proved to be one.
        self._delimiters_after_url = -1  # Delimiters in the last row, if it began with a URL.

    def expect_columns(self, count: int) -> None:
        """Says that the last row was a header, so that those to come are split as it was."""
        self._columns = count

    def position(self) -> Position:
        """The place after the last row."""
        table = self._delimiter, self._columns, self._delimiters_after_url
        return Position(self._count, self._digest.digest(), *table)

    def skip_to(self, position: Position) -> Generator[None, None, bool]:
        """Passes over lines, and yields now and then so that the caller can do other things.

        Returns False if the lines up to there have changed. The rows are then of no more use.
        """
        self._unread = chain([line for _, line in self._ahead], self._unread)
        self._ahead.clear()
        for skips, start in enumerate(range(self._count, position.lines, _LINES_SKIPPED_AT_ONCE)):
            lines = list(islice(self._unread, min(position.lines - start, _LINES_SKIPPED_AT_ONCE)))
            if not lines:
                return False
            self._count += len(lines)
            self._digest.update("\n".join([*lines, ""]).encode())
            if skips % _SKIPS_BETWEEN_PAUSES == 0:
                yield
        self._lines = enumerate(self._unread, self._count + 1)
        self._delimiter = position.delimiter
        self._columns = position.columns
        self._delimiters_after_url = position.delimiters_after_url
        return self.position() == position

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        self._ahead.extend(islice(self._lines, SAMPLE_LINES))
        self._recognise_columns([each for each in self._ahead if not _IGNORED.match(each[1])])
        while entry := self._next_line():
            number, line = entry
            if len(line) > MAX_LINE_CHARS:
                yield number, []
            elif not _IGNORED.match(line):
                yield number, [cell.strip() for cell in self._cells(line.lstrip(" \ufeff"))]

    def _recognise_columns(self, sample: list[tuple[int, str]]) -> None:
        """Decides whether lines such as "https://a.test/y,news" are rows, or raises `UsageError`.

        One among URLs that have no comma is a URL. If every line is like it, they are a table.
        """
        sample = list(dropwhile(lambda entry: _TITLE.fullmatch(entry[1]), sample))
        lines = [line.strip(" \ufeff") for _, line in sample]
        delimiter = _delimiter_of(lines[0]) if lines else None
        if not delimiter or not all(delimiter in each for each in lines):
            return
        doubtful = [each for each in lines if _URL_THEN_WORD.fullmatch(each) and _is_lone_url(each)]
        if not doubtful or not lines[0].lower().startswith("http"):
            return
        has_plain_row = not all(map(_is_lone_url, lines))
        are_alike = 2 * len(doubtful) > len(lines) > 1 and not all("?" in each for each in lines)
        if not (has_plain_row or are_alike):
            if len(doubtful) < len(lines):
                return
            raise UsageError(
                f"line {sample[0][0]} may be one URL or several columns: put each URL in double "
                "quotes, or add a header row that names the URL's column"
            )
        self._delimiter = delimiter
        self._columns = lines[0].count(delimiter) + 1

    def _next_line(self) -> tuple[int, str] | None:
        entry = self._ahead.popleft() if self._ahead else next(self._lines, None)
        if entry:
            self._count, line = entry
            self._digest.update(f"{line}\n".encode())
        return entry

    def _cells(self, line: str) -> list[str]:
        delimiters = line.count(self._delimiter)
        in_table = delimiters > 0 and (
            self._columns > 1 or delimiters == self._delimiters_after_url
        )
        if not in_table:
            if _is_lone_url(line):
                return [line]
            self._delimiter = _delimiter_of(line) or self._delimiter
        if '"' in line:
            return self._quoted_cells(line)
        cells = line.split(self._delimiter)
        if len(cells) > 1:
            self._delimiters_after_url = len(cells) - 1 if "://" in cells[0] and cells[-1] else -1
        # Ranked lists do not quote, so in "7,a.test/x,y" the rest of the line is the URL.
        if self._columns < 3 and len(cells) > 2:
            first, _, rest = line.partition(self._delimiter)
            if first.isdigit() and _LONE_URL.fullmatch(rest):
                return [first, rest]
        return cells

    def _quoted_cells(self, line: str) -> list[str]:
        """Splits a row as CSV. A quoted cell may run on into the next lines."""
        lines = [line]
        if line.count('"') % 2:
            self._ahead.extend(islice(self._lines, MAX_CELL_LINES - len(self._ahead)))
            lines += ("\n" + text for _, text in self._ahead)
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            return line.split(self._delimiter)
        for _ in range(reader.line_num - 1):
            self._next_line()
        return cells


def _is_lone_url(line: str) -> bool:
    return bool(_LONE_URL.fullmatch(line)) and not _URL_THEN_URL.match(line)


def _delimiter_of(line: str) -> str | None:
    """A tab if there is one, since no URL holds it; otherwise the first outside quotes."""
    line = _QUOTED.sub("", line) if '"' in line else line
    if "\t" in line:
        return "\t"
    return min((mark for mark in _DELIMITERS if mark in line), key=line.index, default=None)


def _lines(stream: BinaryIO) -> Iterator[str]:
    """The stream's lines as text. One over `MAX_LINE_CHARS` is cut, but stays over the limit."""
    chunks, _ = webencodings.iter_decode(iter(partial(stream.read, _CHUNK_BYTES), b""), "utf-8")
    rest = ""  # The line that the next chunk continues.
    first = True  # Whether that is the first line.
    after_return = False  # The last chunk ended in CR, so an LF next is part of the same break.
    for chunk in chunks:
        text = rest + (chunk.removeprefix("\n") if after_return else chunk)
        if first and _NOT_TEXT.match(text):
            raise UsageError("the seed list is not text: unpack it, or save it as CSV")
        after_return = chunk.endswith("\r")
        *lines, rest = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        rest = rest[: MAX_LINE_CHARS + 1]
        first = first and not lines
        yield from lines
    yield rest
