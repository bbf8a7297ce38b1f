"""The result of a replay check as lines of text, as JSON and as an HTML report."""

from collections import Counter
from collections.abc import Iterator

from swarm.archive.replay.check import CheckedPage, Gap, ReplayResult
from swarm.archive.replay.lookup import Cause
from swarm.archive.report import HtmlReport
from swarm.archive.warc import dates

MEANINGS = {
    Cause.NOT_ARCHIVED: "The archive has no capture of it, and shows no reason.",
    Cause.NO_ORIGINAL: "Its body is in an earlier crawl: name that crawl's files too.",
    Cause.CUT_SHORT: "The archive has only a part of its body.",
    Cause.SERVER_ERROR: "The site was failing or busy when it was asked.",
    Cause.NOT_ON_SITE: "The site itself answered with an error such as 404 or 403.",
    Cause.BARRED: "The archived robots.txt forbids it to the crawler.",
    Cause.CACHE_BUSTER: "It is archived under another timestamp or random number.",
}


def headline(result: ReplayResult) -> str:
    lacking = result.pages - result.whole_pages - result.unopened_pages
    parts = [f"{result.whole_pages:,} whole"]
    if lacking:
        parts.append(f"{lacking:,} with something missing")
    if result.unopened_pages:
        parts.append(f"{result.unopened_pages:,} that the browser could not finish")
    if result.faults:
        parts.append("but faults in the files may hide others")
    verdict = "nothing is missing" if result.clean else ", ".join(parts)
    return f"{result.pages:,} page{'' if result.pages == 1 else 's'} replayed: {verdict}."


def lines(result: ReplayResult) -> Iterator[str]:
    """Each page that is not whole with what it lacks, and then the totals."""
    for page in result.listed:
        if not page.is_whole:
            yield f"{page.url}: {page.failure}" if page.failure else page.url
            yield from (f"  {_cause(gap)}: {_request(gap)} ({gap.kind})" for gap in _missing(page))
    if result.unlisted_pages:
        yield _unlisted(result)
    yield headline(result)
    if excused := [f"{n:,} {cause}" for cause, n in _totals(result) if not cause.is_missing]:
        yield f"Requests that do not count as missing: {', '.join(excused)}."


def as_json(result: ReplayResult) -> dict[str, object]:
    return {
        "clean": result.clean,
        "pages": result.pages,
        "whole_pages": result.whole_pages,
        "unopened_pages": result.unopened_pages,
        "unlisted_pages": result.unlisted_pages,
        "faults": result.faults,
        "gaps": dict(_totals(result)),
        "listed": [
            {
                "url": page.url,
                "timestamp": page.timestamp,
                "failure": page.failure,
                "missing": [gap._asdict() for gap in _missing(page)],
                "excused": [gap._asdict() for gap in page.gaps if not gap.cause.is_missing],
            }
            for page in result.listed
        ],
    }


def html(result: ReplayResult) -> str:
    report = HtmlReport("Replay check")
    report.paragraph(headline(result))
    report.paragraph("Each page was opened in a browser that had nothing but the archive.")
    if result.unlisted_pages:
        report.paragraph(_unlisted(result))
    _add_requests(report, "Missing", result, is_missing=True)
    if broken := [page for page in result.listed if not page.is_whole]:
        report.heading("By page")
        for page in broken:
            report.subheading(page.url)
            failure = f" The browser could not finish it: {page.failure}." if page.failure else ""
            date = dates.iso(page.timestamp).replace("T", " at ").replace("Z", " UTC")
            report.paragraph(f"Captured on {date}.{failure}")
            if gaps := _missing(page):
                report.table(["Request", "Why"], [(_request(gap), _cause(gap)) for gap in gaps])
    _add_requests(report, "Not counted as missing", result, is_missing=False)
    return report.html()


def _add_requests(report: HtmlReport, title: str, result: ReplayResult, is_missing: bool) -> None:
    """A table for each cause, with the requests that the most pages make first."""
    causes = [cause for cause, _ in _totals(result) if cause.is_missing == is_missing]
    if causes:
        report.heading(title)
    for cause in causes:
        pages = Counter(gap for page in result.listed for gap in page.gaps if gap.cause is cause)
        report.subheading(cause.capitalize())
        report.paragraph(MEANINGS[cause])
        rows = [(_request(gap), gap.kind, count) for gap, count in pages.most_common()]
        report.table(["Request", "Kind", "Pages"], rows)


def _totals(result: ReplayResult) -> list[tuple[Cause, int]]:
    return [(cause, result.gaps[cause]) for cause in MEANINGS if result.gaps[cause]]


def _missing(page: CheckedPage) -> list[Gap]:
    return [gap for gap in page.gaps if gap.cause.is_missing]


def _request(gap: Gap) -> str:
    return gap.url if gap.method == "GET" else f"{gap.method} {gap.url} {gap.body}".rstrip()


def _cause(gap: Gap) -> str:
    return f"{gap.cause} {gap.status}" if gap.cause is Cause.SERVER_ERROR else gap.cause


def _unlisted(result: ReplayResult) -> str:
    return f"{result.unlisted_pages:,} more pages are counted but not listed: narrow with --url."
