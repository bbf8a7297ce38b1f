from random import Random

import pytest

from swarm.web.extract.actions import Action, action_in, added_command
from swarm.web.urls import normalise

VIEW, CHANGE, LOGOUT = Action


def judge(source, link, logged_in=False):
    source = normalise(source, "http://a.test/")
    return action_in(normalise(link, source), source, logged_in)


@pytest.mark.parametrize(
    ("source", "link", "action"),
    [
        ("/", "/logout", LOGOUT),
        ("/", "/users/sign_out", LOGOUT),
        ("/", "/logout/3f9a", LOGOUT),
        ("/", "/Account/LogOff", LOGOUT),
        ("/", "/logout.php", LOGOUT),
        ("/", "/?logout", LOGOUT),
        ("/", "/?q=user/logout", LOGOUT),
        ("/", "/doku.php?id=start&do=logout&sectok=1", LOGOUT),
        ("/", "/index.php?title=Special:UserLogout&returnto=A", LOGOUT),
        ("/", "/index.php/Special:UserLogout", LOGOUT),
        ("/", "/ucp.php?mode=logout", LOGOUT),
        ("/wiki/A", "/index.php?title=A&action=edit&section=1", CHANGE),
        ("/", "/posts/17/edit", CHANGE),
        ("/", "/comment/delete/17", CHANGE),
        ("/", "/edit.php?id=3", CHANGE),
        ("/", "/_edit/Harbour", CHANGE),
        ("/shop", "?add-to-cart=3", CHANGE),
        ("/wiki/A", "/index.php?title=B&diff=5&oldid=4", VIEW),
        ("/wiki/A", "?action=history", VIEW),
        ("/wiki/A", "?action=frobnicate", VIEW),
        ("/wiki/A", "/index.php?title=A&action=frobnicate", VIEW),
        ("/doku.php?id=a", "?id=a&do=export_raw", VIEW),
        ("/doku.php?id=a", "?id=a&do=index", VIEW),
        ("/", "/accounts/login/?next=/a", VIEW),
        ("/", "/wp-login.php", VIEW),
        ("/files/", "?C=N;O=D", VIEW),
        ("/list?cat=3", "?cat=3&sort=price&page=1", VIEW),
        ("/list?page=2", "?page=2&order=desc", VIEW),
        ("/list?filter[size]=m", "?filter[size]=m&filter[colour]=red", VIEW),
        ("/list", "?productSort=price", VIEW),
        ("/list", "?sort_by=name", VIEW),
        ("/news/5", "?share=mastodon", VIEW),
        ("/wiki/A", "/index.php?title=A&action=info", VIEW),
        ("/", "/page/@@edit", CHANGE),
        ("/news/5", "?print=1", VIEW),
    ],
)
def test_action_links(source, link, action):
    assert judge(source, link) is action


@pytest.mark.parametrize("logged_in", [False, True])
@pytest.mark.parametrize(
    ("source", "link"),
    [
        ("/wiki/", "Edit"),
        ("/wiki/A", "History"),
        ("/wiki/A", "Login"),
        ("/", "/index.php?title=Edit"),
        ("/", "/doku.php?id=history"),
        ("/about/", "history"),
        ("/", "/?view=history"),
        ("/", "/docs/sql-delete.html"),
        ("/docs/git/", "diff.html"),
        ("/docs/git/", "edit.html"),
        ("/", "/blog/how-to-log-out"),
        ("/", "/icons/logout.svg"),
        ("/", "/media/report.pdf?rev=7"),
        ("/", "/download?version=3"),
        ("/orders", "?order=17"),
        ("/ski", "?resort=zermatt"),
        ("/shop", "?assortment=toys"),
        ("/wein", "?sorte=riesling"),
        ("/shop", "?filter=shoes"),
        ("/glossary/", "?s=m"),
        ("/glossary.php", "?C=A"),
        ("/trails", "?diff=easy"),
        ("/", "/stocks?share=NOKIA"),
        ("/product.php?id=3", "?id=3&desc=long"),
        ("/index.php", "?action=history"),
        ("/index.php", "?view=history&lang=fi"),
        ("/index.php?action=products", "?action=info&id=5"),
        ("/index.php", "?do=news&id=3"),
        ("/", "/@history/posts"),
        ("/", "/index.php?action=products"),
        ("/index.php", "?action=products"),
        ("/?id=5", "?id=5&action=download"),
        ("/?action=news", "?action=news&page=2"),
        ("/list", "?sort=date&page=2"),
        ("/list?sort=date&page=2", "?sort=date&page=3"),
        ("/list", "?limit=50&offset=50"),
        ("/", "/shoes?sort=popular"),
        ("/index.php", "?cat=5&sort=name"),
        ("/demo/log/", "/demo/commit/?id=78c3"),
        ("/demo/", "/demo/tag/?h=v1"),
    ],
)
def test_content_links(source, link, logged_in):
    assert judge(source, link, logged_in) is None


@pytest.mark.parametrize(
    ("source", "link", "action"),
    [
        ("/", "/logout.html", LOGOUT),
        ("/", "/wiki/Logout", LOGOUT),
        ("/", "/docs/api/logout", LOGOUT),
        ("/", "/product/lock/8841", CHANGE),
        ("/harbour", "/harbour/edit", CHANGE),
        ("/", "/admin/users/bob/delete", CHANGE),
        ("/", "/2020/05/edit", CHANGE),
    ],
)
def test_a_doubtful_link_is_an_action_only_when_logged_in(source, link, action):
    assert (judge(source, link), judge(source, link, logged_in=True)) == (None, action)


@pytest.mark.parametrize(
    ("link", "verb"),
    [
        ("/w/Harbour/history", "history"),
        ("/w/diff/Harbour", "diff"),
        ("/w/Harbour/History", ""),
        ("/w/Harbour/edit-your-trip", ""),
        ("/w/Marsh/history", ""),
    ],
)
def test_the_verb_that_a_link_adds_to_its_page(link, verb):
    assert added_command("http://a.test" + link, "http://a.test/w/Harbour") == verb


def test_no_url_is_an_error_and_a_login_never_makes_a_link_safer():
    random = Random(1)
    pieces = [*"//??&&==;._+@%:7", "edit", "do", "logout", "history", "sort", "page", ".php"]
    for _ in range(3000):
        link, source = (
            normalise("http://a.test/" + "".join(random.choices(pieces, k=random.randrange(9))))
            for _ in range(2)
        )
        added_command(link, source)
        assert (action_in(link, source, True) or 0) >= (action_in(link, source) or 0)
