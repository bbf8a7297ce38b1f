import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.archive.warc import methods
from swarm.archive.warc.surt import surt

FORM = "application/x-www-form-urlencoded"
PARTS = b'--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n1 2\r\n--b--\r\n'


def query_of(content_type, body, method="POST"):
    head = f"{method} / HTTP/1.1\r\nContent-Type: {content_type}\r\n\r\n".encode()
    return methods.request_query(head, body)


@pytest.mark.parametrize(
    ("content_type", "body", "expected"),
    [
        (FORM, b"q=a+b&p=%C3%A5", "q=a b&p=å"),
        (FORM, b"\xff", "__wb_post_data=/w=="),
        ("application/json", b'{"a": [1.0, 2.5], "b": {"a": null}}', "a=1&a.2_=2.5&a.3_=null"),
        ("application/json", b"{", ""),
        ("text/plain", b'{"a": true}', "a=true"),
        ("text/plain", b"hi", "__wb_post_data=aGk="),
        ("multipart/form-data; boundary=b", PARTS, "a=1+2"),
    ],
)
def test_a_body_becomes_the_query_that_pywb_makes(content_type, body, expected):
    assert query_of(content_type, body) == ("POST", expected)


def test_only_a_get_keeps_the_plain_key():
    assert query_of(FORM, b"a=1", "GET") is None
    assert query_of(FORM, b"a=1", "DELETE").added_to("/?x") == "/?x&__wb_method=DELETE"


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.sampled_from([FORM, "application/json", "text/plain", "multipart/x; boundary=b", ""]),
    st.lists(st.sampled_from([PARTS, b'{"a":', b'"\\ud800"', b"[" * 3000, b"1e999", b"}", b"\n"])),
)
def test_any_body_gives_a_bounded_key_that_fits_on_an_index_line(content_type, pieces):
    query = query_of(content_type, b"".join(pieces))
    assert len(query.body) <= methods.MAX_QUERY_CHARS
    key = surt(query.added_to("http://a.test/"))
    assert key.isascii() and key.isprintable() and " " not in key
