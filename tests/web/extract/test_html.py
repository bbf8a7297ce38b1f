"""Our scanners, checked against full parsers."""

import tinycss2
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from swarm.web.extract.css import css_references
from swarm.web.extract.headers import srcset_references
from swarm.web.extract.html import start_tags
from tests.support.pages import quick

HTML = [
    *[
        "<a href=x>",
        '<a href="y">',
        "<A HREF='",
        '<a class="c" href="',
        "<b style=z>",
        "<p ",
        "<a ",
    ],
    *[
        ' id="i"',
        ' style="s"',
        "<span",
        "<!--",
        "-->",
        "--!>",
        "<!",
        "<?",
        "</",
        "<script>",
        "</script>",
        "<title>",
        "</TITLE ",
    ],
    *["&amp;", "&copy", "&#x41", "&#65;", "&notit;", "href", *"<>\"'= \n-x"],
]
CSS = ["url(", "URL( ", "url(a)", "url('b')", "/*", "*/", "\\)", "\\41 ", "f(", *"()\"' x;"]


def soup(pieces):
    return st.lists(st.sampled_from(pieces), min_size=5, max_size=40).map("".join)


class Collector(list):
    def start(self, name, attributes):
        if name == "a" and "href" in attributes:
            self.append(attributes["href"])

    def close(self):
        return list(self)


@quick
@given(soup(HTML))
def test_anchors_are_those_that_libxml2_finds(fragment):
    page = f"<body>{fragment}<a href=end>"
    ours = [each["href"] for _, each in start_tags(page, ["a"]) if "href" in each]
    assert ours == etree.fromstring(page, etree.HTMLParser(target=Collector()))


def urls_by_tinycss2(tokens):
    for token in tokens:
        if token.type == "url":
            yield token.value
        elif token.type == "function":
            if token.lower_name == "url":
                strings = [t for t in token.arguments if t.type != "whitespace"][:1]
                yield from (string.value for string in strings if string.type == "string")
            yield from urls_by_tinycss2(token.arguments)
        elif token.type == "() block":
            yield from urls_by_tinycss2(token.content)


@quick
@given(soup(CSS))
def test_css_urls_are_those_that_tinycss2_finds(fragment):
    css = fragment + "\n;"
    expected = urls_by_tinycss2(tinycss2.parse_component_value_list(css))
    assert list(css_references(css)) == list(expected)


CANDIDATE = st.tuples(
    st.sampled_from(["/a.jpg", "/w=1,h=2/b", "data:x;base64,AA", "c(1", "é"]),
    st.sampled_from([", ", ",,\n", " ,", " 2x,", "\t100w 50h , ", " f(1, 2),"]),
)


@quick
@given(st.lists(CANDIDATE), st.integers(0, 10))
def test_srcset_gives_back_its_urls_wherever_it_is_split(candidates, cut):
    texts = ["".join(candidate) for candidate in candidates]
    halves = [*srcset_references("".join(texts[:cut])), *srcset_references("".join(texts[cut:]))]
    assert list(srcset_references("".join(texts))) == halves == [url for url, _ in candidates]


@quick
@given(st.text() | st.text("a,() \n"))
def test_srcset_garbage_gives_only_pieces_of_itself(text):
    for url in srcset_references(text):
        assert url in text
        assert url == url.strip(", \n") != ""
