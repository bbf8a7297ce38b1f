import pytest

from swarm.web.extract.scripted import outline_of, routes_in

TEXT = b"<p>" + b"A sentence of the article. " * 10
BASE = "http://a.test/docs/"


@pytest.mark.parametrize(
    ("html", "is_shell"),
    [
        (b'<DIV ID="root"></DIV><SCRIPT type="module" src="/a.js"></SCRIPT>', True),
        (b'<a href="/">Home</a><main>Loading...</main><script>go()</script>', True),
        (b"<noscript>" + TEXT + b"</noscript><app-root></app-root><script src=a.js>", True),
        (TEXT + b'<div id="root"></div><script src="a.js"></script>', False),
        (b'<a href="/next">Next</a><script src="a.js"></script>', False),
        (b'<div id="root"></div><script type="application/ld+json">{}</script>', None),
        (b'<div id="root"></div>', None),
    ],
)
def test_a_shell_has_scripts_and_little_else(html, is_shell):
    outline = outline_of(html)
    assert (outline and outline.is_shell) is is_shell


def test_a_template_is_a_pages_scripts_and_empty_places_whatever_its_data():
    def template(script, place=b""):
        return outline_of(TEXT + place + script).template

    assert template(b'<script src="../a.js?v=1"></script>') == template(b"<script src=a.js>")
    assert template(b"<script>show('tea', 1)</script>") == template(b"<script>show('x', 22)")
    assert template(b"<script>show()") != template(b"<script>hide()")
    assert template(b"<script>a()", b'<div id="ad-1"></div>') == template(
        b"<script>a()", b'<div id="ad-2"></div>'
    )
    assert template(b"<script>a()", b'<div id="comments"></div>') != template(b"<script>a()")


@pytest.mark.parametrize(
    ("href", "routes"),
    [
        ("#/guide", [(BASE, "#/guide")]),
        ("../app#!a b", [("http://a.test/app", "#!a%20b")]),
        ("#/item?id=7&amp;x=1", [(BASE, "#/item?id=7&x=1")]),
        ("#/guide?id=usage", [(BASE, "#/guide")]),
        ("#/guide#more", [(BASE, "#/guide")]),
        ("#/?id=usage", []),
        ("#!", []),
        ("#usage", []),
        ("javascript:#/x", []),
    ],
)
def test_routes_are_told_from_places_in_a_page(href, routes):
    assert routes_in(f'<h2 id="usage"></h2><a class="x" href="{href}">a</a>', BASE) == routes
