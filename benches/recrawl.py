"""Recrawls Debian's python3.11-doc behind nginx, and has pywb replay every round.

    python benches/recrawl.py WAYBACK

WAYBACK is pywb's program, from a virtual environment of its own (`pip install pywb`).
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from nginx import nginx
from replaying import replaying
from sites import ONLY_LOOPBACK

SITE = Path("/usr/share/doc/python3.11/html")
PAGES = ("/index.html", "/library/re.html", "/_static/py.svg")


def swarm(*words):
    subprocess.run([sys.executable, "-m", "swarm", *words], check=True, capture_output=True)


def main(wayback):
    root, dates = Path(shutil.copytree(SITE, "site", ignore_dangling_symlinks=True)).absolute(), []
    with nginx(Path("nginx").absolute(), f"root {root};") as site:
        for name in ("first", "unchanged", "one page edited"):
            if name == "one page edited":
                (root / PAGES[1][1:]).write_text("<title>Edited</title>")
            swarm("crawl", site.url(), "--delay=0", "--recrawl", "--out=crawl", *ONLY_LOOPBACK)
            statuses = Counter(hit.status for hit in site.take_hits())
            print(f"{name}: answers by status {dict(sorted(statuses.items()))}")
            assert name == "first" or statuses[200] == (name != "unchanged")
            bodies = {site.url(path): (root / path[1:]).read_bytes() for path in PAGES}
            dates.append((time.strftime("%Y%m%d%H%M%S", time.gmtime()), bodies))
            time.sleep(1)

    with replaying(wayback, "crawl") as client:
        for url in dates[0][1]:
            lines = client.get("cdx", params={"url": url}).text.splitlines()
            for line, (latest, bodies) in zip(lines, dates, strict=True):
                date = line.split()[1]
                assert date <= latest and client.get(f"{date}id_/{url}").content == bodies[url]
    print(f"pywb replays {len(PAGES)} URLs byte for byte at each of their {len(dates)} dates")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    program = str(Path(sys.argv[1]).absolute())
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["SWARM_CACHE"] = scratch
        main(program)
