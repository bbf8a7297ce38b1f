"""A site on which one page in twenty needs scripts, though every page has some.

Those pages are of two kinds. A *shell* is empty until its script fills it, and its URL is like that
of any article. A *product* has its text, and its script adds reviews. Either way the script loads a
JSON file and a picture, and links an *annex*: a plain page that nothing else links.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from typing import NamedTuple

import sites
from nginx import Nginx, nginx

from swarm.lab.synthetic.bodies import paragraphs

SCRIPTED_SHARE = 0.05
SHELL_SHARE = 0.4

_ASSETS = '<link rel="stylesheet" href="/site.css"><script defer src="/menu.js"></script></head>'
_WIDGET = '<div id="more" data-number="{number}"></div><script src="/more.js"></script>'
_SHELL = '<!doctype html><html lang="en"><head><meta charset="utf-8"><title>Article</title></head>'
_FILES = {
    "robots.txt": sites.ROBOTS,
    "site.css": "body { font: 16px/1.5 sans-serif; max-width: 50em } .open { color: red }",
    "menu.js": """document.querySelectorAll(".menu").forEach((item) =>
        item.addEventListener("focus", () => item.classList.toggle("open")));""",
    "more.js": """const place = document.getElementById("more");
        fetch(`/data/${place.dataset.number}.json`).then((r) => r.json()).then((data) => {
            place.innerHTML = `<p>${data.text}</p><img src="${data.picture}">
                <a href="${data.link}">Read on</a>`;
        });""",
}
_PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="90"><circle r="{}"/></svg>'


class MixedSite(NamedTuple):
    server: Nginx
    pages: set[str]  # Paths, as are the rest.
    scripted: set[str]  # The pages that need scripts.
    hidden: set[str]  # The data, pictures and annexes that only scripts lead to.


@contextmanager
def mixed_site(folder: Path, pages: int) -> Iterator[MixedSite]:
    random = Random(0)
    scripted_count = round(pages * SCRIPTED_SHARE)
    shell_count = round(scripted_count * SHELL_SHARE)
    product_count = scripted_count - shell_count
    articles = pages - product_count - scripted_count

    def plain(number: int, addition: str = "") -> str:
        html = sites.page(number, articles, [""], random, sites.PAGE_BYTES)
        return html.replace("</main>", f"{addition}</main>")

    shells = random.sample(range(2, articles, 2), shell_count)
    products = [f"/shop/product-{number}.html" for number in range(product_count)]
    # A shell links no next article, so the front page links those as well as the products.
    listed = products + [sites.path_of((number + 1) % articles) for number in shells]
    html = {sites.path_of(number): plain(number) for number in range(articles)}
    html["/"] = plain(0, "".join(f'<p><a href="{path}">See also</a></p>' for path in listed))
    scripted = products + [sites.path_of(number) for number in shells]
    hidden = {}
    for number, path in enumerate(scripted):
        widget = _WIDGET.format(number=number)
        html[path] = plain(number, widget) if path in products else f"{_SHELL}<body>{widget}"
        data = {
            "text": " ".join(paragraphs(random, 2000, vocabulary=10_000, exponent=1.0)),
            "picture": f"/pictures/{number}.svg",
            "link": f"/annex/annex-{number}.html",
        }
        hidden[f"/data/{number}.json"] = json.dumps(data)
        hidden[data["picture"]] = _PICTURE.format(number + 10)
        hidden[data["link"]] = html[data["link"]] = plain(number)
    assert len(html) == pages

    root = folder / "root"
    html = {path: text.replace("</head>", _ASSETS) for path, text in html.items()}
    for path, text in (_FILES | hidden | html).items():
        file = root / (path.lstrip("/") or "index.html")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    with nginx(folder / "nginx", f"root {root};") as server:
        yield MixedSite(server, set(html), set(scripted), set(hidden))
