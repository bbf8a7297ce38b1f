"""Keeps an unfinished job's results, so that running it again goes on where it stopped."""

import io
import pickle
import struct
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from types import FunctionType, ModuleType
from typing import BinaryIO

from xxhash import xxh3_64_intdigest

from swarm.archive.jobs.pickling import FunctionPickler
from swarm.archive.jobs.tasks import TaskResult
from swarm.archive.storage import cache

_FRAME = struct.Struct("<QQ")  # Length and checksum.


class Journal:
    """An append-only file of task results, each framed with its length and a checksum."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def replay(self) -> Iterator[tuple[int, TaskResult]]:
        """Yields each saved result with the number of its source, then cuts off any torn tail."""
        size = self._file.seek(0, io.SEEK_END)
        whole = self._file.seek(0)  # The end of the last whole entry.
        while whole + _FRAME.size <= size:
            length, checksum = _FRAME.unpack(self._file.read(_FRAME.size))
            data = self._file.read(min(length, size - whole))
            if xxh3_64_intdigest(data) != checksum:
                break
            whole = self._file.tell()
            yield pickle.loads(data)
        self._file.truncate(whole)
        self._file.seek(whole)

    def append(self, source: int, result: TaskResult) -> None:
        data = pickle.dumps((source, result))
        self._file.write(_FRAME.pack(len(data), xxh3_64_intdigest(data)))
        self._file.write(data)
        self._file.flush()


@contextmanager
def open_journal(identity: object, resume: bool) -> Iterator[Journal]:
    """Yields the journal of the job with this identity, and removes it if the block ends well."""
    cache.expire()
    folder = cache.folder_for("jobs", identity)
    with cache.locked(folder, wait=False) as alone:
        if not alone:  # The very same job is running elsewhere, and has the journal.
            with tempfile.TemporaryFile(dir=folder) as spare:
                yield Journal(spare)
            return
        with (folder / "journal").open("a+b") as file:
            if not resume:
                file.truncate(0)
            yield Journal(file)
        (folder / "journal").unlink(missing_ok=True)  # The cache may have been cleared.


def fingerprint(function: object) -> str:
    """A digest that stays the same until the function's code, file or arguments change."""
    pickled = io.BytesIO()
    pickler = _Fingerprinter(pickled)
    pickler.dump(function)
    digest = sha256(pickled.getvalue())
    for name in sorted(pickler.files):
        with suppress(OSError):  # A module in a zip file cannot be read like this.
            digest.update(Path(name).read_bytes())
    return digest.hexdigest()


class _Fingerprinter(FunctionPickler):
    """A pickler whose output is the same in every process. It notes the source files it meets."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self.files: set[str] = set()

    def persistent_id(self, thing: object) -> object:
        """Stands in for what pickles differently in each process: sets, and a script's classes."""
        if isinstance(thing, set | frozenset):
            return ascii(sorted(map(ascii, thing)))
        if isinstance(thing, type | FunctionType | ModuleType):
            module = thing if isinstance(thing, ModuleType) else sys.modules.get(thing.__module__)
            if file := getattr(module, "__file__", None):
                self.files.add(file)
                if isinstance(thing, type) and "<locals>" not in thing.__qualname__:
                    return f"{thing.__module__}.{thing.__qualname__}"
        return None
