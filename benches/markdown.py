"""Scores `page.markdown` on articles beside trafilatura, and on two whole manuals.

    python benches/markdown.py ARTICLES PYTHON

ARTICLES is a folder with the pages of Zyte's article extraction benchmark, as NAME.html.gz, and its
ground-truth.json. PYTHON is that of a virtual environment with trafilatura. The manuals are
Debian's python3.11-doc and postgresql-doc-15, and a CommonMark parser reads their Markdown back.
"""

import json
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from markdown_it import MarkdownIt

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.support.articles import articles, f1, page_of

MIN_F1 = 0.92
MIN_CODE_KEPT = 0.99
MANUALS = ("/usr/share/doc/python3.11/html", "/usr/share/doc/postgresql-doc-15/html")
TABLES = "table.docutils, table.table, table.informaltable"
# What the manuals' headers, sidebars and footers say, and their text does not.
NAVIGATION = re.compile(
    r"^[#| ]*(?:Navigation|Previous topic|Next topic|This Page|Quick search)$|Show Source"
    r"|\| (?:Prev|Up|Home) \||Please donate|Created using Sphinx| Documentation »",
    re.MULTILINE,
)
TRAFILATURA = """
import json, sys, time, trafilatura
pages = json.load(sys.stdin)
start = time.process_time()
texts = [trafilatura.extract(p, output_format="markdown", include_comments=False) for p in pages]
json.dump([texts, time.process_time() - start], sys.stdout)
"""


def score_articles(folder, python):
    pages, truths = zip(*articles(folder), strict=True)
    assert page_of("<p>The libraries load here.").markdown
    start = time.process_time()
    ours = [page_of(html).markdown for html in pages]
    seconds = time.process_time() - start
    answer = subprocess.check_output([python, "-c", TRAFILATURA], input=json.dumps(pages).encode())
    theirs, their_seconds = json.loads(answer)
    scores = []
    for name, texts, cost in (("Swarm", ours, seconds), ("trafilatura", theirs, their_seconds)):
        scores.append(f1(zip((text or "" for text in texts), truths, strict=True)))
        print(f"{name}: F1 {scores[-1]:.3f}, {1000 * cost / len(pages):.1f} CPU ms a page")
    return scores[0] >= MIN_F1 and seconds <= their_seconds


def score_manual(folder):
    parser = MarkdownIt("commonmark").enable("table").disable("inline")
    total = Counter()
    for path in sorted(folder.rglob("*.html")):
        page = page_of(path.read_text("utf-8"))
        tokens = parser.parse(page.markdown)
        code = Counter(_trimmed(each.xpath("string()").get()) for each in page.css("pre"))
        fenced = Counter(_trimmed(each.content) for each in tokens if each.type == "fence")
        tables = len(page.css(TABLES))
        found = Counter(
            code=code.total(),
            code_kept=(code & fenced).total(),
            tables=tables,
            tables_kept=min(tables, sum(each.type == "table_open" for each in tokens)),
            navigation=int(bool(NAVIGATION.search(page.markdown))),
            pages=1,
        )
        total.update(found)
        lost = found["code"] - found["code_kept"], tables - found["tables_kept"]
        if any(lost) or found["navigation"]:
            print(f"  {path.name}: code and tables lost {lost}, navigation {found['navigation']}")
    print(
        f"{folder.parent.name}: {total['code_kept']:,} of {total['code']:,} code blocks exact, "
        f"{total['tables_kept']:,} of {total['tables']:,} tables, "
        f"navigation on {total['navigation']} of {total['pages']:,} pages"
    )
    has_code = total["code_kept"] >= MIN_CODE_KEPT * total["code"] > 0
    return has_code and total["tables_kept"] == total["tables"] and not total["navigation"]


def _trimmed(code):
    """Without the blank lines around it, which a code block does not show."""
    return re.sub(r"\A\s*\n", "", code).rstrip()


if __name__ == "__main__":
    results = [score_articles(Path(sys.argv[1]), sys.argv[2])]
    results += [score_manual(Path(folder)) for folder in MANUALS]
    sys.exit(not all(results))
