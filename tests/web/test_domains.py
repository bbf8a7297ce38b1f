import pytest

from swarm.web.domains import domain_of, suffix_list_digest


@pytest.mark.parametrize(
    ("host", "domain"),
    [
        ("www.a.co.uk", "a.co.uk"),
        ("www.a.test.", "a.test"),
        ("x.me.github.io", "me.github.io"),
        ("x.a.xn--55qx5d.cn", "a.xn--55qx5d.cn"),
        *[(own, own) for own in ["co.uk", "localhost", "127.0.0.1", "[::1]", "a..test", "."]],
    ],
)
def test_domain_of(host, domain):
    assert domain_of(host) == domain


def test_suffix_list_digest_follows_the_rules_and_not_the_comments(tmp_path, monkeypatch):
    def digest(text):
        (tmp_path / "list").write_text(text)
        return suffix_list_digest.__wrapped__()

    monkeypatch.setattr("swarm.web.domains.PSLFILE", tmp_path / "list")
    assert digest("com\nuk\n") == digest("// today\ncom\n\nuk\n") != digest("com\nuk\nco.uk\n")
