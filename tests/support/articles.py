"""Scores extracted text as Zyte's article extraction benchmark does, by runs of four words."""

import gzip
import json
import re
from collections import Counter
from pathlib import Path
from statistics import fmean

from swarm import Page
from swarm.archive.warc.record import WarcRecord
from swarm.web.http.spool import Spool


def page_of(body, media_type="text/html; charset=utf-8"):
    head = f"HTTP/1.1 200 OK\r\nContent-Type: {media_type}\r\n\r\n".encode()
    headers = {"warc-type": "response", "warc-target-uri": "http://a.test/"}
    return Page(WarcRecord(Path("a.warc"), 0, 0, None, headers, head, Spool(body.encode())))


def articles(folder):
    """Each article's HTML, with its true text."""
    truth = json.loads((folder / "ground-truth.json").read_text("utf-8"))
    return [
        (gzip.decompress((folder / f"{name}.html.gz").read_bytes()).decode(), each["articleBody"])
        for name, each in truth.items()
    ]


def f1(pairs):
    """The harmonic mean of the mean precision and the mean recall of (found, true) texts."""
    precisions, recalls = [], []
    for found, true in ((_shingles(found), _shingles(true)) for found, true in pairs):
        shared = (found & true).total()
        precisions.append(shared / max(1, found.total()))
        recalls.append(shared / max(1, true.total()))
    precision, recall = fmean(precisions), fmean(recalls)
    return 2 * precision * recall / (precision + recall)


def _shingles(text):
    words = re.findall(r"\w+", text)
    starts = range(max(1, len(words) - 3)) if words else ()
    return Counter(tuple(words[start : start + 4]) for start in starts)
