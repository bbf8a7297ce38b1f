"""What mypy and pyright say of programs that use Swarm: the examples, and some mistakes."""

import subprocess
import sys
from pathlib import Path

import pytest

from acceptance import CACHE
from acceptance.processes import TOOL_SECONDS, installed

ROOT = Path(__file__).parent.parent
RIGHT = """
from http.cookiejar import CookieJar
from pathlib import Path
import swarm

swarm.crawl(Path("seeds.txt"), max_size="10MB", max_pages=1e6, exclude={"a", "b"}, include=None)
swarm.crawl(["a.test", swarm.Request("b.test", form={"n": 1})], header={"X": "y"}, out=Path("o"))
swarm.crawl("a.test", cookies=CookieJar(), follow=False, accept=lambda page: page.css("h1"))
with swarm.crawl("a.test", cookies={"a": "b"}, follow=lambda link: "x" in link.url) as pages:
    count: int = pages.add(swarm.Request("a.test", json=[1], headers={"A": "b"}))
    for page in pages:
        page.follow(page.css("a::attr(href)").get(), data={"a": 1}, form=[("a", "b")])
        page.follow(page.links[0], method="HEAD", links=False)
        print(page.data["a"], page.source, page.requested_url)
"""
MISTAKES = [
    'swarm.crawl("a.test", max_page=1)',
    'swarm.crawl("a.test", scope="web")',
    'swarm.crawl("a.test", responses="some")',
    'swarm.crawl("a.test", accept=lambda page: page.txt)',
]


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_what_works_passes_and_a_mistake_does_not(checker, tmp_path):
    (tmp_path / "right.py").write_text(RIGHT)
    (tmp_path / "wrong.py").write_text("\n".join(["import swarm", *MISTAKES]))
    files = [tmp_path / "right.py", tmp_path / "wrong.py"]
    files += [ROOT / "examples/spiders" / name for name in ("listing.py", "login.py")]
    if checker == "mypy":
        command = [sys.executable, "-m", "mypy", "--follow-imports=silent"]
    else:
        pyright = installed(CACHE / "pyright/node_modules/.bin/pyright")
        command = [pyright, "--pythonpath", sys.executable]
    done = subprocess.run(
        [*command, *files], cwd=ROOT, capture_output=True, text=True, timeout=TOOL_SECONDS
    )
    errors = [line.split(":")[:2] for line in done.stdout.splitlines() if " error: " in line]
    places = {(Path(path.strip()).name, int(number)) for path, number in errors}
    assert places == {("wrong.py", 2 + index) for index in range(len(MISTAKES))}, done.stdout
