"""What only the web's maker knows: the pages that a perfect crawl reaches, and their PageRank."""

from collections import deque
from collections.abc import Callable

from swarm.errors import UsageError
from swarm.lab.synthetic.graphs import HTML, Graph, Page

# Listing so many takes minutes and some gigabytes.
MAX_LISTED_PAGES = 5_000_000
DAMPING = 0.85
# The sum of all changes in one iteration, at which the ranks count as converged.
_TOLERANCE = 1e-8


def depths(graph: Graph, allows: Callable[[Page], bool]) -> dict[Page, int]:
    """Each reachable page's distance from a start page, in breadth-first order."""
    if graph.pages > MAX_LISTED_PAGES:
        raise UsageError(
            f"a web of {graph.pages:,} pages is too large to list for coverage or PageRank; "
            f"keep it to {MAX_LISTED_PAGES:,}"
        )
    found: dict[Page, int] = {}
    seen = set(graph.starts)
    queue = deque((page, 0) for page in graph.starts)
    while queue:
        page, depth = queue.popleft()
        media_type = graph.media_type(page)
        if media_type is None or not allows(page):
            continue
        found[page] = depth
        for link in graph.links(page) if media_type == HTML else ():
            if link not in seen:
                seen.add(link)
                queue.append((link, depth + 1))
    return found


def pagerank(graph: Graph, pages: list[Page]) -> list[float]:
    """The PageRank of each of `pages`, by power iteration. The ranks add up to 1.

    Only distinct links among `pages` count, and not those of a page to itself. A page with no links
    spreads its rank over all.
    """
    numbers = {page: number for number, page in enumerate(pages)}
    sources: list[list[int]] = [[] for _ in pages]
    weights = []
    for number, page in enumerate(pages):
        links = graph.links(page) if graph.media_type(page) == HTML else []
        targets = {numbers[link] for link in links if link != page and link in numbers}
        for target in targets:
            sources[target].append(number)
        weights.append(DAMPING / len(targets) if targets else 0.0)

    ranks = [1 / len(pages) for _ in pages]
    while ranks:
        per_link = [rank * weight for rank, weight in zip(ranks, weights, strict=True)]
        received = [sum(map(per_link.__getitem__, linking)) for linking in sources]
        spread = (1 - sum(received)) / len(pages)
        before = ranks
        ranks = [amount + spread for amount in received]
        if sum(abs(new - old) for new, old in zip(ranks, before, strict=True)) < _TOLERANCE:
            break
    return ranks
