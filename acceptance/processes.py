"""Running the tools of the applications, and keeping what they build."""

import fcntl
import hashlib
import shutil
import subprocess
from pathlib import Path

from acceptance import CACHE

# No tool needs this long, even on a loaded machine. It ends one that hangs.
TOOL_SECONDS = 300


def run(*command, **options):
    """Runs a command and returns its output. A failure is raised with all that it printed."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, timeout=TOOL_SECONDS, **options)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(words)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def installed(path):
    """Returns the path of something that `acceptance/install` provides."""
    if not Path(path).exists():
        raise RuntimeError(f"{path} is missing: run acceptance/install as root")
    return Path(path)


def built_once(name, build, depends_on):
    """Returns a folder of the cache that `build(folder)` has filled. Callers copy it.

    It is built again when the content of one of the files in `depends_on` changes.
    """
    digest = hashlib.sha256(b"".join(Path(path).read_bytes() for path in depends_on))
    folder = installed(CACHE) / f"{name}-{digest.hexdigest()[:12]}"
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            draft = CACHE / f"{name}.draft"
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            build(draft)
            draft.rename(folder)
    return folder
