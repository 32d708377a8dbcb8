import pytest

from tests.support.processes import Children, StoreAddress


@pytest.fixture
def children(database):
    """Depends on the database so that the children die, and let go of their locks, before it is dropped."""
    with Children() as children:
        yield children


@pytest.fixture
def sync_address(database):
    return StoreAddress(database.url, database.options)


@pytest.fixture
def address(sync_address, api):
    return sync_address.using(api)
