import pytest

from tests.ab.shop import Shop
from tests.agents.conftest import stage as stage


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path).unboxed()
