import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.archive.warc.surt import surt

SESSION = "0123456789abcdef" * 2


# The keys are those that pywb 2.10 asks its index for.
@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://www2.A.test:443/A/b/", "test,a)/a/b"),
        ("http://www.www.a.test:443/", "test,a,www:443)/"),
        ("http://u:p@a.test./x?#f", "test,a)/x"),
        ("http://a.test/?b=2&a-b=1&a=1&a&a=", "test,a)/?a&a=&a=1&a-b=1&b=2"),
        ("http://a.test/a//b/%2e%2e/%252e/c//", "test,a)/a/c"),
        ("http://a.test/%2541%20%23%25%3f%ff?q=%26a", "test,a)/a%20%23%25?%ff?a&q="),
        ("http://é.test/é", "test,xn--9ca)/%c3%a9"),
        ("http://127.0.0.1:80/", "1,0,0,127)/"),
        ("http://[::1]:81/x", "::1:81)/x"),
        (f"http://a.test/?JSESSIONID={SESSION}&a=1", "test,a)/?a=1"),
        (f"http://a.test/?a=1&phpsessid={SESSION}", "test,a)/?&a=1"),
        ("http://a.test/?cfid=1&cftoken=2&a=1", "test,a)/?a=1"),
        (f"http://a.test/(S({SESSION[:24]}))/x.aspx", "test,a)/x.aspx"),
        ("dns:www.a.test", "dns:www.a.test"),
        ("file:///a b.png", "file:/a%20b.png"),
    ],
)
def test_key(url, key):
    assert surt(url) == key


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text(), st.text())
def test_a_key_is_one_word_that_no_mark_can_be_taken_for(host, rest):
    assert re.fullmatch(r'[!"$-~]+', surt(f"http://{host}/{rest}"))
