"""The made-up sites that the speed benchmarks crawl, each on a loopback address of its own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ipaddress import IPv4Address
from pathlib import Path
from random import Random
from typing import NamedTuple

import trustme
from nginx import Hit, Nginx, nginx

from swarm.lab.synthetic.bodies import paragraphs

PAGE_BYTES = 25_000
MENU_LINKS, OWN_LINKS, FOREIGN_LINKS = 20, 34, 6
ROBOTS = "User-agent: *\nDisallow: /private/\n"
# Further hosts repeat the pages of these, or the files would take gigabytes.
DISTINCT_HOSTS = 500
# For `swarm crawl`. Real pages link to the real web, which no benchmark may touch.
ONLY_LOOPBACK = ("--allow-private", "127.0.0.0/8", "--exclude", r"^(?!https?://127\.)")


class Web(NamedTuple):
    server: Nginx
    seeds: Path
    pages: int
    ca_file: Path | None = None


def pages_in(hits: Sequence[Hit]) -> list[tuple[str, str]]:
    """The host and path of each page that was served."""
    return [
        (hit.address, hit.path)
        for hit in hits
        if hit.status == 200 and hit.path.endswith(("/", ".html"))
    ]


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


@contextmanager
def made_up(
    folder: Path,
    hosts: int,
    pages: int,
    *,
    size: int = PAGE_BYTES,
    tls: bool = False,
    latency: float = 0.0,
    quote: str = '"',
) -> Iterator[Web]:
    """`hosts` sites of `pages` pages each, which link to each other. `quote` may be empty."""
    names, root, ca_file = addresses(hosts), folder / "sites", None
    root.mkdir(parents=True)
    serve = "try_files $uri ${uri}index.html =404;"
    if latency:
        serve = (
            f"location / {{ echo_sleep {latency}; echo_exec @late; }} location @late {{{serve}}}"
        )
    block = f"root {root}/$server_addr; {serve}"
    if tls:
        ca_file, lines = certify(folder, names)
        block += lines
    with nginx(folder / "nginx", block, names, ["echo"] * bool(latency)) as server:
        origins, random = [server.url("", name) for name in names], Random(0)
        for name in names[:DISTINCT_HOSTS]:
            for number in range(pages):
                path = root / name / (path_of(number)[1:] or "index.html")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(page(number, pages, origins, random, size).replace('"', quote))
            (root / name / "robots.txt").write_text(ROBOTS)
        for number, name in enumerate(names[DISTINCT_HOSTS:]):
            (root / name).symlink_to(names[number % DISTINCT_HOSTS])
        yield Web(server, write_seeds(folder, origins, "/"), hosts * pages, ca_file)


def certify(folder: Path, names: Sequence[str]) -> tuple[Path, str]:
    """The file of a new certificate authority, and nginx's lines for serving `names` over TLS."""
    authority, ca_file, chain = trustme.CA(), folder / "ca.pem", folder / "server.pem"
    authority.cert_pem.write_to_path(ca_file)
    authority.issue_cert(*names).private_key_and_cert_chain_pem.write_to_path(chain)
    return ca_file, f"ssl_certificate {chain}; ssl_certificate_key {chain};"


def write_seeds(folder: Path, origins: Sequence[str], path: str) -> Path:
    (folder / "seeds.txt").write_text("".join(f"{origin}{path}\n" for origin in origins))
    return folder / "seeds.txt"
