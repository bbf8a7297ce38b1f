"""Gives each URL a path of its own in a folder tree, on any file system.

No part of a path is empty, "." or "..", or holds a separator, so no URL can lead out of the tree.
Names that differ only in case or in Unicode form count as the same, as they do on macOS.
"""

import mimetypes
import re
import sqlite3
import unicodedata
from hashlib import sha256
from urllib.parse import quote, unquote

# File systems allow 255 bytes a name, and macOS 1,024 a path. A hash and an extension must fit too.
MAX_NAME_BYTES = 180
MAX_FOLDERS_BYTES = 500

FRONT_PAGE = "index.html"

_URL = re.compile(r"[^:/]*:/*(?:[^/?]*@)?([^/?]*)([^?]*)(.*)", re.DOTALL)
# What Windows forbids, and a dot or a dash that would hide a file or pass it off as an option.
_UNSAFE = re.compile(r'[<>:"/\\|?*]|\A[.-]|[. ]\Z')
_EXTENSION = re.compile(r"(?<=.)\.[A-Za-z0-9]{1,10}\Z")
_TYPES = mimetypes.MimeTypes()  # Python's own table, so the same on every machine.
_EXTENSIONS = {
    "text/html": [".html", ".htm"],
    "text/markdown": [".md"],
    "application/xhtml+xml": [".xhtml"],
    "text/javascript": [".js", ".mjs"],
    "application/x-javascript": [".js", ".mjs"],
}
# A server says these of what it does not know, so the URL's extension is the better guide.
_VAGUE_TYPES = ("application/octet-stream", "text/plain")


class UrlPaths:
    """The paths that have been given out in one tree. They are kept in SQLite, to bound memory.

    `for_browser` gives each file the extension of its type, which is all that a browser goes by.
    """

    def __init__(self, database: sqlite3.Connection, for_browser: bool = False) -> None:
        self._for_browser = for_browser
        self._database = database
        # `path` is folded for comparison. `owner` is a folder's exact spelling, or "" for a file.
        database.execute("CREATE TABLE taken (path TEXT PRIMARY KEY, owner TEXT) WITHOUT ROWID")
        if for_browser:
            self.reserve(FRONT_PAGE)

    def reserve(self, name: str) -> None:
        self._claim("", name, "", is_folder=False)

    def path_for(self, url: str, media_type: str, is_truncated: bool = False) -> str:
        """Returns a new path on each call. If the natural one is taken, a hash is added to it."""
        parts = _URL.fullmatch(url)
        host, path, query = map(str, parts.groups() if parts else ("", url, ""))
        *folders, last = [host.replace(":", "_"), *path.removeprefix("/").split("/")]
        stem, extension = _split_extension(last or "index")
        right = _EXTENSIONS.get(media_type) or _TYPES.guess_all_extensions(media_type)
        must_be_right = self._for_browser and media_type not in _VAGUE_TYPES
        if (
            (must_be_right or media_type == "text/html")
            and right
            and extension.lower() not in right
        ):
            stem += extension
            extension = right[0]
        extension = extension or _TYPES.guess_extension(media_type) or ""
        parent = ""
        for folder in map(_safe, folders):
            if len(f"{parent}{folder}".encode()) > MAX_FOLDERS_BYTES:
                break
            parent = self._claim(parent, folder, "", is_folder=True) + "/"
        name = _safe(stem + query.replace("?", "@", 1)) + ("~truncated" if is_truncated else "")
        return self._claim(parent, name, extension, is_folder=False, salt=url)

    def _claim(
        self, parent: str, stem: str, extension: str, *, is_folder: bool, salt: str = ""
    ) -> str:
        """Takes a free path, or shares a folder that has exactly this spelling."""
        path = parent + stem + extension
        while True:
            key = unicodedata.normalize("NFC", path.casefold())
            owner = path if is_folder else ""
            row = self._database.execute("SELECT owner FROM taken WHERE path=?", [key]).fetchone()
            if row is None:
                self._database.execute("INSERT INTO taken VALUES (?, ?)", [key, owner])
            if row is None or (is_folder and row[0] == owner):
                return path
            path = f"{parent}{stem}{_hash_suffix(salt + path)}{extension}"


def _split_extension(name: str) -> tuple[str, str]:
    found = _EXTENSION.search(name)
    return (name[: found.start()], found[0]) if found else (name, "")


def _safe(segment: str) -> str:
    try:
        text = unquote(segment, errors="strict")
    except UnicodeDecodeError:
        text = segment
    text = "".join(char if char.isprintable() else quote(char) for char in text)
    name = _UNSAFE.sub(lambda char: f"%{ord(char[0]):02X}", text) or "_"
    if len(name.encode()) > MAX_NAME_BYTES:
        name = name.encode()[:MAX_NAME_BYTES].decode(errors="ignore") + _hash_suffix(segment)
    return name


def _hash_suffix(text: str) -> str:
    return "~" + sha256(text.encode()).hexdigest()[:8]
