import pytest

from swarm.errors import UsageError
from swarm.exchange.secret import Secret, derive_keys, load_secret

TEXT = "a long enough sécret"


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    monkeypatch.delenv("SWARM_SECRET", raising=False)


def test_keys_follow_the_secret_alone():
    keys = derive_keys(TEXT)
    assert keys == derive_keys(" a long enough se\u0301cret\n")
    assert keys.server_public not in (derive_keys(TEXT + "!").server_public, keys.client_public)
    with pytest.raises(UsageError, match="too short"):
        derive_keys("hunter2" + " " * 20)


def test_a_new_secret_is_private_and_is_used_again(tmp_path):
    folder = tmp_path / "crawl"
    made = load_secret(None, folder, joining=False)
    assert made.made
    assert made.text not in repr(made)
    assert [(p.name, p.stat().st_mode & 0o777) for p in folder.iterdir()] == [("secret", 0o600)]
    assert load_secret(None, folder, joining=True) == Secret(made.text, made=False)
    assert load_secret(None, None, joining=False).text != made.text


def test_joining_needs_a_secret(tmp_path):
    with pytest.raises(UsageError, match="SWARM_SECRET"):
        load_secret(None, tmp_path, joining=True)


def test_a_supplied_secret_wins_and_is_not_copied(tmp_path, monkeypatch):
    monkeypatch.setenv("SWARM_SECRET", TEXT)
    assert load_secret(None, tmp_path, joining=False) == Secret(TEXT)
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "secret").write_text("the folder's own secret")
    (tmp_path / "named").write_text("the named file's secret")
    assert load_secret(None, tmp_path, joining=False).text == TEXT
    assert load_secret(tmp_path / "named", tmp_path, False).text == "the named file's secret"


@pytest.mark.parametrize(
    "content",
    [
        f"{TEXT}\r\n".encode("utf-8-sig"),
        f"\n  {TEXT} \n\n".encode("utf-16"),
        f"# our swarm\n{TEXT}".encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    assert load_secret(tmp_path / "file", None, joining=True).text == TEXT


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read"),
        (b"", "too short"),
        (bytes(range(128, 160)), "one line"),
        (f"{TEXT}\n{TEXT}".encode(), "one line"),
        (b"x" * 5000, "one line"),
        (f'export SWARM_SECRET="{TEXT}"\n'.encode(), "the value of SWARM_SECRET alone"),
    ],
)
def test_bad_files(tmp_path, content, message):
    if content is not None:
        (tmp_path / "file").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        load_secret(tmp_path / "file", None, joining=True)
