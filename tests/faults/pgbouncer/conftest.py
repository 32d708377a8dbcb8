import pytest

from tests.contract.conftest import orders, queue  # noqa: F401


@pytest.fixture
def engine():
    return "postgres"


@pytest.fixture
def through_pgbouncer():
    return True
