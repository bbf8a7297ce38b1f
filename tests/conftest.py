import os

import pytest

NO_AWS_ACCOUNT = {
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
}


@pytest.fixture(autouse=True, scope="module")
def private_cache(tmp_path_factory):
    """Keeps the tests out of the user's own cache, and from their key."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SWARM_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True, scope="session")
def no_aws_account():
    """Keeps the tests from the user's own AWS credentials, and from a cloud's metadata service."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in NO_AWS_ACCOUNT.items():
            patch.setenv(name, value)
        yield


def pytest_make_parametrize_id(val, argname):
    """Bytes stay out of a test's id. A gzip header holds the time, so workers would disagree."""
    return argname if isinstance(val, bytes) else None
