"""The made-up sites that the speed benchmarks crawl, as files for nginx."""

from collections.abc import Sequence
from ipaddress import IPv4Address
from pathlib import Path
from random import Random

from swarm.lab.bodies import paragraphs

PAGE_BYTES = 25_000
MENU_LINKS, OWN_LINKS, FOREIGN_LINKS = 20, 34, 6
ROBOTS = "User-agent: *\nDisallow: /private/\n"


def addresses(count: int) -> list[str]:
    """One loopback address for each host."""
    return [str(IPv4Address("127.1.0.1") + number) for number in range(count)]


def path_of(number: int) -> str:
    return f"/section-{number % 5}/article-{number}.html" if number else "/"


def page(number: int, pages: int, origins: Sequence[str], random: Random, size: int) -> str:
    """A menu, then prose with markup and links. Each page links the next, so all are reachable."""
    menu = "".join(
        f'<li class="item"><a class="menu" href="{path_of(each % pages)}">Part {each}</a></li>\n'
        for each in range(MENU_LINKS)
    )
    links = [path_of((number + 1) % pages)]
    links += [path_of(random.randrange(pages)) for _ in range(OWN_LINKS - 1)]
    links += [
        random.choice(origins) + path_of(random.randrange(pages)) for _ in range(FOREIGN_LINKS)
    ]
    random.shuffle(links)
    head = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f"<title>Article {number}</title></head>\n<body><nav><ul>\n{menu}</ul></nav><main>\n"
    )
    room = (size - len(head)) // len(links) - 120
    blocks = []
    for link in links:
        text = " ".join(paragraphs(random, room, vocabulary=10_000, exponent=1.0))
        start, rest = text[:20], text[20:]
        blocks.append(
            f'<div class="block"><p><em>{start}</em>{rest} <a href="{link}">more</a></p></div>\n'
        )
    return head + "".join(blocks) + "</main></body></html>\n"


def write_sites(
    root: Path, hosts: Sequence[str], origins: Sequence[str], pages: int, size: int = PAGE_BYTES
) -> None:
    """A folder for each of `hosts`. Foreign links lead to `origins`."""
    random = Random(0)
    for host in hosts:
        for number in range(pages):
            path = root / host / (path_of(number)[1:] or "index.html")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(page(number, pages, origins, random, size))
        (root / host / "robots.txt").write_text(ROBOTS)
