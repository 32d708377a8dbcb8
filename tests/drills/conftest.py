import pytest

from tests.drills import load
from tests.drills.pair import Pair
from tests.support.databases import PostgresDatabase


@pytest.fixture
def pair(own_cluster):
    with Pair(own_cluster) as pair:
        yield pair


@pytest.fixture
def replicated(pair):
    """A database whose URL names both hosts of the pair."""
    database = PostgresDatabase(pair.url)
    database.execute(f"CREATE SCHEMA {database.user_schema}")
    database.execute(load.TABLE)
    return database
