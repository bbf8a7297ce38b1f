import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.web.extract.text import plain_text_of
from tests.support.archives import response


def visible(html):
    return plain_text_of(response(body=html.encode()))


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("a<center>b</center>c", "a\nb\nc"),
        ("x  y<pre>\r\n  if <b>a</b>:\r\n\r\n\tb\n</pre>c  d", "x y\n  if a:\n\n\tb\nc d"),
        ("<table><tr> <td><td>a</td> <td></td><td>c<tr><th>d</table>", "\ta\t\tc\nd"),
        ("a <div hidden>b<div>c</div>d</div>e", "a e"),
        ("<ul><li hidden>a<li>b<li HIDDEN=''>c</ul>d", "b\nd"),
        ("<p hidden>a<div>b</div>", "b"),
        ("<input hidden>a<i aria-hidden=true class=hidden>b</i>", "ab"),
        ("<body hidden><p hidden=until-found>a", "a"),
    ],
)
def test_the_text_is_what_a_browser_shows(html, text):
    assert visible(html) == text


TAGS = ["<p>", "</p>", "<pre>", "</pre>", "<td>", "<tr>", "</table>", "<b>" * 600, "</div>", "<li>"]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.sampled_from([*TAGS, "word ", "\n"]), max_size=20))
def test_no_word_is_lost_where_nothing_is_hidden(pieces):
    assert visible("".join(pieces)).split() == ["word"] * pieces.count("word ")
