import gzip

import httpx
import pytest

from swarm.errors import UsageError
from swarm.lab.synthetic.web import SyntheticWeb
from tests.support.webs import crawl

A, B, C = "https://a.test/", "http://b.test:8080/x,y;z?p=1&q=%22", "https://a.test/caf%C3%A9"


def load(tmp_path, content, spec="latency=0", start=()):
    path = tmp_path / "graph"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return SyntheticWeb.parse(spec, path, start)


@pytest.mark.parametrize(
    "content",
    [
        "10 20\n20 30\n40 10",
        gzip.compress(b"# Nodes: 4\n# FromNodeId\tToNodeId\n10\t20\n20\t30\n40\t10\n"),
        "My graph\r\n\r\nfrom;to\r\n10;20\r\n20;30\r\n;\r\n40;10\r\n".encode("utf-16"),
        '\ufeff"10","20"\r"20","30"\r"40","10"\r',
        "% weighted\n10  20  0.5\n20 30 1\n40 10 2\n",
        "1e+01 2.000000e+01\n20 30\n40 10",
        "10, 20\n20, 30\n40, 10\n",
        ",Target,Source\n0,20.0,10.0\n1,30.0,20.0\n2,10.0,40.0\n",
    ],
)
def test_integers_as_people_save_them(tmp_path, content):
    web = load(tmp_path, content)
    assert web.depths == {f"http://site0.test/{n}0.html": n - 1 for n in (1, 2, 3)}


@pytest.mark.parametrize(
    "content",
    [
        f"{A} {B}\n{B} {C}\n",
        f"HTTPS://A.test\t{B}#top\n{B}\thttps://a.test/café\n",
        f'{A}, "{B}"\n"{B}",{C}\n',
        f'source,target\n{A},"{B}"\n"{B}",{C}\n',
    ],
)
async def test_urls_stay_as_they_are(tmp_path, content):
    web = load(tmp_path, content)
    depths, _ = await crawl(httpx.AsyncClient(transport=web.transport()), web.seeds)
    assert depths == web.depths == {A: 0, B: 1, C: 2}
    assert await web.resolver("b.test") != await web.resolver("a.test")


def test_start_pages_and_hosts(tmp_path):
    web = load(tmp_path, "0 1\n2 3\n4 5", "hosts=3,skew=0", start=["4", "0"])
    assert web.seeds == ["http://site2.test/4.html", "http://site0.test/0.html"]
    assert len(web.reachable) == 4
    with pytest.raises(UsageError, match="start page '9' is not in"):
        load(tmp_path, "0 1", start=["9"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no links"),
        ("a.test b.test", "holds no links"),
        ("1 x\n1 2", "line 1"),
        ("from,to\nNaN,2\n1,2", "line 2"),
        ("1 2\n1.23457E+11 2", "line 2"),
        ("1,2\n#N/A,3", "line 2"),
        ("1 2\n\n3", "line 3"),
        (f"1 2\n{A} {C}", "line 2"),
        (f"{A},{C}\n{A},{A}x,y", "line 2"),
        ("id,a,b\n0,1,2", "which columns"),
        (f"{A} {A}café".encode("cp1252"), "not UTF-8"),
        (b"PK\x03\x04\0\0", "not text"),
        (gzip.compress(b"1 2\n" * 99)[:-9], "cannot read"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, content, message):
    with pytest.raises(UsageError, match=message):
        load(tmp_path, content)
