"""A page's main content as Markdown, and its language."""

import pytest

from swarm.archive.page import markdown
from tests.support.articles import articles, f1, page_of
from tests.support.pages import conformance_folder

CODE = "def f(*a):\n\n    return a < 1  # `one`"


def test_the_content_keeps_its_structure_and_loses_its_surroundings():
    page = page_of(
        f"""<nav><a href=/>Home</a></nav><div class=navbar><a href=/n>Next</a></div>
        <main><h1>Tea<a href="#tea">¶</a></h1><p>Boil the <a href=/w>water</a>.</p>
        <ul><li>Green</li><li>Black</li></ul><pre>{CODE.replace("<", "&lt;")}</pre>
        <table><tr><th>Kind<th>Minutes<tr><td>Green<td>2</table></main>
        <footer>All rights reserved</footer><script>track()</script>"""
    )
    assert page.markdown == (
        f"# Tea\n\nBoil the water.\n\n- Green\n- Black\n\n```\n{CODE}\n```\n\n"
        "| Kind | Minutes |\n| --- | --- |\n| Green | 2 |"
    )


def test_text_that_looks_like_a_tag_stays_text():
    page = page_of("<p>Never\n write &lt;script>, but <code>&lt;b></code> if 1 &lt; 2")
    assert page.markdown == r"Never write \<script>, but `<b>` if 1 < 2"


def test_a_shadow_root_is_read_and_another_template_is_not():
    page = page_of(
        "<body><x-card><template shadowrootmode=open><style>p{}</style><h2>Shown</h2><p>Too"
        "</template></x-card><template><p>Unused</p></template>"
    )
    assert page.markdown == "## Shown\n\nToo"


@pytest.mark.parametrize(
    ("body", "media_type", "expected"),
    [
        ("# As *it* is", "text/markdown", "# As *it* is"),
        ("<b>text</b>", "text/plain", "<b>text</b>"),
        ("<p>GIF", "image/gif", ""),
        ("", "text/html", ""),
        ("<p>Odd \x01 bytes \0", "text/html", "Odd bytes"),
    ],
)
def test_other_bodies(body, media_type, expected):
    assert page_of(body, media_type).markdown.rstrip(" \ufffd") == expected


@pytest.mark.parametrize("depth", [50, 200, 1500, 5000])
@pytest.mark.parametrize("tag", ["<div>", "<blockquote>", "<ul><li>", "<table><tr><td>", "<font>"])
def test_deep_nesting_loses_no_text(tag, depth):
    text = page_of(f"<p>First</p>{tag * depth}<p>Deep words</p>").markdown
    assert "First" in text and "Deep words" in text and len(text) < 10_000


def test_too_many_elements_give_the_plain_text(monkeypatch):
    monkeypatch.setattr(markdown, "MAX_ELEMENTS", 10)
    assert page_of("<h1>A</h1>" * 10).markdown == "\n".join("A" * 10)


def test_a_cell_cannot_span_a_huge_table():
    assert len(page_of("<table>" + "<tr><td colspan=1000>a<td>b" * 100).markdown) < 2000


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Der Tee muss drei Minuten ziehen, bevor man ihn trinkt.", "de"),
        ("お茶は飲む前に三分間待ってください。", "ja"),
        ("OK 123", None),
    ],
)
def test_the_language_is_that_of_the_words(text, language):
    assert page_of(f"<html lang=en><p>{text}").language == language


def test_conformance_articles():
    pairs = articles(conformance_folder("articles"))
    assert f1((page_of(html).markdown, truth) for html, truth in pairs) >= 0.92
