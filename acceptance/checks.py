"""The checks that several applications share. Each notes its figure before it judges."""

from collections import Counter

# The sentence that a wiki's first article gets between two rounds.
EDIT = "A new crane was put up this spring."


def has_all_content(crawl, figure):
    site = crawl.site
    articles = crawl.missing_articles()
    files = crawl.missing_files()
    figure(
        f"{len(site.articles) - len(articles)} of {len(site.articles)} articles and "
        f"{len(site.files) - len(files)} of {len(site.files)} files, ended {crawl.status['ended']}"
    )
    assert articles + files == []
    assert crawl.status["ended"] == "complete"


def has_few_action_pages(crawl, figure):
    actions = crawl.action_pages()
    share = len(actions) / len(crawl.pages)
    figure(f"{len(actions)} of {len(crawl.pages)} pages are action views ({share:.0%})")
    assert share < 0.25, actions[:20]


def has_few_missed_guesses(crawl, figure):
    missed = crawl.missed_guesses()
    share = len(missed) / len(crawl.requests)
    figure(f"{len(missed)} of {len(crawl.requests)} requests are guesses that miss ({share:.1%})")
    assert share < 0.05, missed[:20]


def shows_whole(article, page):
    # A wiki may capitalise a file's name, and an export may give it another suffix.
    name = article.picture.partition(".")[0]
    has_picture = any(name in url.lower() for url in page.images)
    return (
        article.sentence in page.text and has_picture and page.styles_loaded and page.images_loaded
    )


def replays_every_article(player, site, figure):
    pages = {article: player.open(article.url) for article in site.articles}
    broken = {
        article.name: (page.title, page.unusable, page.failed)
        for article, page in pages.items()
        if not shows_whole(article, page)
    }
    failed = Counter(failure.kind for page in pages.values() for failure in page.failed)
    whole = len(pages) - len(broken)
    figure(f"{player.name}: {whole} of {len(pages)} articles whole, failed requests {dict(failed)}")
    assert not broken, next(iter(broken.items()))


def replays_each_date(player, crawl):
    """`crawl` has two rounds, between which the first article got the sentence `EDIT`."""
    edited, untouched = crawl.site.articles[:2]
    for article, has_edit in ((edited, [False, True]), (untouched, [False, False])):
        dates = crawl.dates(article.url)
        assert len(dates) == 2
        pages = [player.open(article.url, at=date) for date in dates]
        for page in pages:
            assert shows_whole(article, page), (page.title, page.unusable, page.failed)
            assert "HTTP/1." not in page.text
        assert [EDIT in page.text for page in pages] == has_edit
        right = [dates]
        if article == untouched and player.name == "ReplayWeb.page":
            # It dates a revisit record by its original, whoever wrote it: see test_players.py.
            right.append([dates[0], dates[0]])
        assert [page.date for page in pages] in right
