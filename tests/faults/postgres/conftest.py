"""These tests stop the server, end its backends and add roles, so they never use a shared one."""

import pytest

from tests.conftest import require_postgres_binaries
from tests.support.databases import PostgresDatabase
from tests.support.postgres import Cluster
from tests.support.proxy import Proxy


@pytest.fixture(scope="session")
def cluster():
    require_postgres_binaries()
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def database(cluster):
    if not cluster.running:
        cluster.start()
    database = PostgresDatabase(cluster.url)
    database.execute(f"CREATE SCHEMA {database.user_schema}")
    yield database
    database.close()


@pytest.fixture
def proxy(cluster):
    with Proxy(cluster.port) as proxy:
        yield proxy
