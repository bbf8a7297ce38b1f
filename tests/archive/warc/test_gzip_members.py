import gzip
from random import Random

import pytest

from swarm.archive.warc.gzip_members import stored


@pytest.mark.parametrize("size", [0, 1, 65_535, 65_536, 200_000])
def test_a_stored_member_is_gzip(size):
    data = Random(size).randbytes(size)
    assert gzip.decompress(stored(data)) == data
