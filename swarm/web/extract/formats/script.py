"""Guesses what a script loads, from the strings in it and the few characters around each.

Nothing is run or parsed. The search goes from one telling mark to the next, such as a file's
extension before a quote, so the code between them costs little. A URL that is computed is not
found: that takes a browser.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from swarm.web.extract.formats.guesses import FILE_TYPES, MAX_GUESS_CHARS, is_file, is_path
from swarm.web.extract.formats.source import Source
from swarm.web.extract.references import MAX_GUESSES, Kind, Reference, References
from swarm.web.urls import normalise

# Strings of one script that are looked at for each kind of mark. They take about half a second.
MAX_STRINGS = 50_000

# How much of the code before a string is looked at.
_CONTEXT_CHARS = 40
_STRING = rf"""(?P<quote>["'`])(?P<text>[^"'`\s]{{1,{MAX_GUESS_CHARS}}}+)(?P=quote)"""
# Each of these starts with a fixed text, which the engine finds far faster than a choice of texts.
_FILE_END = re.compile(
    r"""\.(?=[a-z0-9]++["'`?#])"""  # Most dots fail this, which is quicker than trying each type.
    rf"""(?:{FILE_TYPES})(?:[?#][^"'`\s.]{{0,300}}+[\w.=&-]{{0,99}}+)?["'`]"""
)
_IMPORTS = [
    re.compile(rf"import(?<![\w$.]import)\s*+\(?\s*+{_STRING}(?!\s*+\+)"),
    re.compile(rf"from(?<![\w$.]from)\s*+{_STRING}"),
]
# A request with options may be a POST, and is left alone.
_REQUESTS = [
    re.compile(rf"fetch\(\s*+{_STRING}\s*+\)"),
    re.compile(rf"\.(?:getJSON\(|(?<=axios\.)get\(|open\(\s*+.GET.\s*+,)\s*+{_STRING}\s*+[,)]"),
    # Swagger UI and its like are told where an API's description is.
    re.compile(
        rf"url(?<![\w$]url)\s*+:\s*+(?=.[^\s,]{{0,200}}?(?:api-docs|openapi|swagger)){_STRING}"
    ),
]
_MOVE = re.compile(
    rf"location(?<![\w$]location)(?:(?:\.href)?\s*+=|\.(?:replace|assign)\()\s*+{_STRING}(?!\s*+\+)"
)
_ESCAPE = re.compile(r"\\(?:/|u00([2-7][0-9a-fA-F]))")
_SCHEME_OR_ROOT = ("/", "http://", "https://")
# The end of a longer URL, or the name of a module that a bundler has already put in the script.
_NOT_WHOLE_BEFORE = re.compile(
    r"(?:\+=?|[=!]=|(?:require\w*+|define|System\.register|\.concat)\([^()]*+)\s*+\Z"
)
_NOT_WHOLE_AFTER = re.compile(r"""\s*+(?::\s*+(?:function|[(\[{\d"'])|\(|[=!]=)""")
# After these, even a name with no folder is a URL.
_LOADS_IT = re.compile(
    r"(?:(?:url|src|href|file|poster|image)[\"']?\s*+[:=]|(?:worker|url|load\w*+|register)\()\s*+\Z",
    re.IGNORECASE,
)
_FROM_SCRIPT = re.compile(r"\s*+,\s*+import\.meta\.url")
_JSON_START = re.compile(r'\s*+[\[{][\s\[{]*+"')
_SCRIPT_URL = re.compile(r"\.m?js(?:\?|\Z)")


def read(source: Source, found: References) -> None:
    if not source.purpose.guesses:
        return
    code = source.utf8()
    found.add_all(_imports(code), Kind.GUESSED_REQUISITE)
    if not source.purpose.is_used:
        return
    # A worker has no page: its URLs start at itself.
    is_worker = "importScripts" in code and "document." not in code
    page = source.url if is_worker else _page_of(source)
    urls = chain(
        (
            normalise(text, source.url) if from_script else _locate(text, source.url, page)
            for text, from_script in _files(code, bare_names=is_worker)
        ),
        (normalise(text, page) for text in _requests(code)),
    )
    found.add_all(islice(filter(None, urls), MAX_STRINGS), Kind.GUESSED_REQUISITE)


def inline_guesses(code: str, most: int = MAX_GUESSES) -> tuple[Reference, ...]:
    """The first guesses from a script or from JSON that stands in a page."""
    if _JSON_START.match(code):
        return tuple(islice(((text, Kind.GUESSED_REQUISITE) for text, _ in _files(code)), most))
    moves = ((text, Kind.GUESSED_PAGE) for text in _strings(_MOVE, code) if _is_address(text))
    files = chain(_imports(code), _requests(code), (text for text, _ in _files(code)))
    return tuple(islice(chain(moves, ((text, Kind.GUESSED_REQUISITE) for text in files)), most))


def _imports(code: str) -> Iterator[str]:
    """The modules that it imports by URL. A bare name, such as "react", is not one."""
    for pattern in _IMPORTS:
        yield from filter(is_path, _strings(pattern, code))


def _requests(code: str) -> Iterator[str]:
    for pattern in _REQUESTS:
        yield from filter(_is_address, _strings(pattern, code))


def _is_address(text: str) -> bool:
    """Whether a string that is used as a URL is a whole one."""
    return not text.startswith("#") and (
        is_path(text) or (":" not in text and is_path("./" + text))
    )


def _strings(pattern: re.Pattern[str], code: str) -> Iterable[str]:
    first = pattern.search(code)
    if first is None:  # Most scripts in a page are short, and have none.
        return ()
    matches = islice(pattern.finditer(code, first.start()), MAX_STRINGS)
    return (_unescape(match["text"]) for match in matches)


def _files(code: str, *, bare_names: bool = False) -> Iterator[tuple[str, bool]]:
    """Each string that names a file, and whether the code says that it starts at the script."""
    for mark in islice(_FILE_END.finditer(code), MAX_STRINGS):
        end = mark.end() - 1
        start = code.rfind(code[end], max(end - MAX_GUESS_CHARS, 0), mark.start())
        if start < 0 or not is_file(text := _unescape(code[start + 1 : end])):
            continue
        if not text.startswith(("http://", "https://", "//")):
            before = code[max(start - _CONTEXT_CHARS, 0) : start]
            if not ("/" in text or bare_names or _LOADS_IT.search(before)):
                continue
            if _NOT_WHOLE_AFTER.match(code, end + 1) or _NOT_WHOLE_BEFORE.search(before):
                continue
        yield text, bool(_FROM_SCRIPT.match(code, end + 1))


def _unescape(text: str) -> str:
    """Undoes the escapes that JSON writers put in URLs."""
    if "\\" not in text:
        return text
    text = text.replace("\\/", "/").replace("\\u002F", "/")  # These are most of them.
    return _ESCAPE.sub(lambda escape: chr(int(escape[1] or "2f", 16)), text)


def _page_of(source: Source) -> str:
    """The page that runs the script. For a script that another loaded, the home page must do."""
    referrer = source.purpose.referrer or source.url
    return normalise("/", referrer) or referrer if _SCRIPT_URL.search(referrer) else referrer


def _locate(text: str, script: str, page: str) -> str | None:
    """The likeliest URL of a file that a script names."""
    if not text.startswith(_SCHEME_OR_ROOT):
        # A bundler names its chunks from the script, or from a root above the script's folder.
        if text.startswith(("./", "../")) and text.partition("?")[0].endswith(("js", ".css")):
            return normalise(text, script)
        first_folder, slash, _ = text.partition("/")
        root, shared, _ = script.partition("?")[0].rpartition(f"/{first_folder}/")
        if slash and shared and root.count("/") >= 2:
            return normalise(text, root + "/")
    return normalise(text, page)
