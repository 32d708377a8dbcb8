import pytest

from tests.support.orders import Orders


@pytest.fixture
def queue(store):
    return store.queue("emails")


@pytest.fixture
def orders(database):
    return Orders(database)
