import pytest

from tests.agents.desk import Desk
from tests.trial.conftest import shop, timeout_when

__all__ = ["shop", "timeout_when"]


@pytest.fixture
def desk(shop):
    return Desk(shop.cli, shop.folder)
