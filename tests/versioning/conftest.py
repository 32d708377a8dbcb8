from contextlib import closing

import pytest

from tests.support import released
from tests.versioning.freeze import DUMPS, SCHEMA


@pytest.fixture
def revision():
    return 1


@pytest.fixture
def frozen(database, revision):
    """The database as the release of that revision left it."""
    dump = (DUMPS / f"{database.engine}-{revision}.sql").read_text(encoding="utf-8")
    with closing(database.connect()) as connection, connection:
        if database.engine == "sqlite":
            connection.executescript(f"PRAGMA journal_mode = WAL;\n{dump}")
        else:
            connection.execute(dump.replace(SCHEMA, database.schema))
    return database


@pytest.fixture(scope="session")
def released_environment(tmp_path_factory):
    return released.extract(tmp_path_factory.mktemp("released"))


@pytest.fixture
def old(database, released_environment):
    """A process of 1.0.0, which has made the schema."""
    with closing(released.ReleasedProcess(released_environment, database.url, database.options)) as process:
        yield process
