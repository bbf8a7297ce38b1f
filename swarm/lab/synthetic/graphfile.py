"""A user's own link graph: a file with one link a row, as two URLs or two integers."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import webencodings

from swarm.errors import UsageError
from swarm.lab.synthetic.graphs import HTML, HostSizes, NumberedHosts, Page
from swarm.lab.synthetic.spec import WebSpec
from swarm.web.urls import normalise, split

# Unpacked. The graph is held in memory; this is some twenty million pairs of integers.
MAX_FILE_BYTES = 2**28
# A title, notes and a header may stand above the first link.
MAX_HEADING_ROWS = 20

Node = str | int

# A spreadsheet or a data frame may have made floats of the integers.
_INTEGER = re.compile(r"([0-9]{1,20})(?:[.,]0{1,2})?")
# As R and NumPy write them. A spreadsheet's 1.23457E+11 has lost digits, and is refused.
_EXPONENT = re.compile(r"([0-9])(?:\.([0-9]{1,20}))?[eE]\+([01][0-9])")
_URL = re.compile(r"https?://", re.IGNORECASE)
# Comments and blank rows, but not a header that starts "#," or a spreadsheet's #N/A or #REF!.
_NO_ROW = re.compile(r'[\s\ufeff"]*+[#%](?![,;\t]\w|N/A|[A-Z/0]+[!?])|sep=.$|[\s\x1a\ufeff,;|"]*+$')
# Least likely inside a URL first. None is any run of spaces.
_DELIMITERS = ("\t", None, ";", ",", "|")
_SPACED = re.compile(r"[,;|]\s+\S|\s[,;|]")
_SOURCE = re.compile(r"(source|src|from|origin|parent)[\W_]?(url|node|page)?[\W_]?(id)?", re.I)
_TARGET = re.compile(
    r"(target|dst|dest|destination|to|child)[\W_]?(url|node|page)?[\W_]?(id)?", re.I
)


class FileGraph:
    """A `Graph` read from a file, and held in memory.

    URLs stay as they are. Integers are dealt to numbered hosts in runs, since published graphs
    number a site's pages together.
    """

    def __init__(self, path: Path, spec: WebSpec) -> None:
        links: dict[Node, list[Node]] = {}
        for source, target in _pairs(path):
            links.setdefault(source, []).append(target)
            links.setdefault(target, [])
        self._origins: dict[str, int] = {}
        pages = self._place(list(links), spec)
        self._links = {pages[node]: [pages[t] for t in targets] for node, targets in links.items()}
        self._hosts = list(self._origins)
        self._names = {split(origin + "/")[1]: host for origin, host in self._origins.items()}
        self.pages = len(pages)
        self.hosts = len(self._hosts)
        for start in spec.start:
            if _node(start) not in pages:
                raise UsageError(f"the start page {start!r} is not in {path}; name one that is")
        starts = [_node(start) or 0 for start in spec.start] or [next(iter(links))]
        self.starts = [pages[node] for node in dict.fromkeys(starts)]

    def _place(self, nodes: list[Node], spec: WebSpec) -> dict[Node, Page]:
        """Gives each node a host and a target, and numbers the hosts in `_origins`."""
        places: dict[Node, tuple[str, str]] = {}
        if isinstance(nodes[0], int):
            names = NumberedHosts(spec.host_count(len(nodes)))
            sizes = HostSizes(len(nodes), names.hosts, spec.skew)
            for place, node in enumerate(sorted(nodes)):
                places[node] = names.origin(sizes.locate(place)[0]), f"/{node}.html"
        else:
            for node in nodes:
                origin, _, target = split(str(node))
                places[node] = origin, target
        return {
            node: (self._origins.setdefault(origin, len(self._origins)), target)
            for node, (origin, target) in places.items()
        }

    def origin(self, host: int) -> str:
        return self._hosts[host]

    def find(self, origin: str) -> int | None:
        return self._origins.get(origin)

    def find_name(self, name: str) -> int | None:
        return self._names.get(name)

    def media_type(self, page: Page) -> str | None:
        return HTML if page in self._links and page[1] != "/robots.txt" else None

    def links(self, page: Page) -> list[Page]:
        return self._links[page]


def _pairs(path: Path) -> Iterator[tuple[Node, Node]]:
    rows = _rows(path)
    first, delimiter, columns = _layout(path, rows)
    # Every row must be like the first link's: no wider, and with the same kind of node.
    _, first_row = first
    cells = _cells(first_row, delimiter)
    width = len(cells)
    kind = type(_node(cells[columns[0]]))
    for number, row in chain([first], rows):
        cells = _cells(row, delimiter)
        pair = _pair(cells, columns)
        # A further cell may be the tail of a URL that holds the delimiter.
        if pair is None or not isinstance(pair[0], kind) or len(cells) > max(width, 2):
            raise _bad_row(path, number, row)
        yield pair


def _layout(
    path: Path, rows: Iterator[tuple[int, str]]
) -> tuple[tuple[int, str], str | None, tuple[int, int]]:
    """Reads up to the first link. Returns its row, the delimiter, and the two columns."""
    heading: list[tuple[int, str]] = []
    for number, row in islice(rows, MAX_HEADING_ROWS + 1):
        for delimiter in _DELIMITERS:
            names = _cells(heading[-1][1], delimiter) if heading else []
            named = _named_columns(names)
            columns = named or (0, 1)
            if _pair(_cells(row, delimiter), columns) and (delimiter or not _SPACED.search(row)):
                # A damaged first link must not pass for a title.
                for above in heading:
                    cells = _cells(above[1], delimiter)
                    if any(_node(cells[n]) is not None for n in columns if n < len(cells)):
                        raise _bad_row(path, *above)
                if len(names) > 2 and not named:
                    raise UsageError(
                        f"{path}: cannot tell which columns hold the links; "
                        "head them source and target"
                    )
                return (number, row), delimiter, columns
        heading.append((number, row))
    raise UsageError(f"{path} holds no links: write one a line, as two http(s) URLs or integers")


def _named_columns(names: list[str]) -> tuple[int, int] | None:
    source, target = (
        next((column for column, name in enumerate(names) if pattern.fullmatch(name)), None)
        for pattern in (_SOURCE, _TARGET)
    )
    return None if source is None or target is None else (source, target)


def _cells(row: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        cells = [cell.strip('"') for cell in row.split()]
    elif '"' in row and len(row) < csv.field_size_limit():
        cells = next(csv.reader([row], delimiter=delimiter, skipinitialspace=True))
    else:
        cells = row.split(delimiter)
    cells = [cell.strip() for cell in cells]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return cells


def _pair(cells: list[str], columns: tuple[int, int]) -> tuple[Node, Node] | None:
    if len(cells) <= max(columns):
        return None
    source, target = _node(cells[columns[0]]), _node(cells[columns[1]])
    if source is None or target is None or type(source) is not type(target):
        return None
    return source, target


def _node(cell: str) -> Node | None:
    """The integer or the normalised URL in a cell, or None if it holds neither."""
    if integer := _INTEGER.fullmatch(cell):
        return int(integer[1])
    if number := _EXPONENT.fullmatch(cell):
        places = int(number[3])
        digits = number[2] or "0" * places
        exact = len(digits) >= places and not digits[places:].strip("0")
        return int(number[1] + digits[:places]) if exact else None
    return normalise(cell) if _URL.match(cell) else None


def _rows(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.expanduser().open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            content = stream.read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot read the graph {path}: {reason}") from None
    if len(content) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is over {MAX_FILE_BYTES // 2**20} MB unpacked; use a part of it")
    text, _ = webencodings.decode(content, "utf-8")
    if "\0" in text:
        raise UsageError(f"{path} is not text: save it as UTF-8 CSV, plain or gzipped")
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not _NO_ROW.match(line):
            if "\ufffd" in line and "://" in line:
                raise UsageError(f"{path}, line {number}: not UTF-8; save the file as UTF-8")
            yield number, line.strip("\n\x1a\ufeff")


def _bad_row(path: Path, number: int, row: str) -> UsageError:
    return UsageError(
        f"{path}, line {number}: {row[:120]!r} is not a link; "
        "every row needs two http(s) URLs, or every row two integers"
    )
