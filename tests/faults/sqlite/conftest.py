import pytest


@pytest.fixture
def engine():
    return "sqlite"
