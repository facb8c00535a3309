import pytest

from support.engines import Bench
from support.proof import KEY


@pytest.fixture
def bench(database):
    return Bench(database, signing_key=KEY)
