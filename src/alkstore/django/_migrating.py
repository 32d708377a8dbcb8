"""What `manage.py migrate`, and the test runner's flush, do to alkstore's tables."""

from attrs import evolve

from alkstore._open import find_engine
from alkstore.django import _settings
from alkstore.django._app import get_app
from alkstore.django._testing import is_testing
from alkstore.testing._reset import reset
from alkstore_adapters.sqlite.engine import SqliteEngine
from alkstore_app.app import registry_of


def migrate(using: str, **_: object) -> None:
    """Runs before the project's own migrations, so that they can enqueue.

    This is no Django migration, because ours run online, in many transactions, and on a connection of their own.
    """
    if using != _settings.alias():
        return
    app, connection = get_app(), _settings.connection()
    app.close()  # a store that was opened before the test runner began is on the real database
    settings = evolve(registry_of(app).provider.settings, migrate=True)
    if connection.vendor == "sqlite" and is_testing():
        # Not in WAL mode, since `--parallel` clones a test database by copying its one file.
        connection.ensure_connection()
        SqliteEngine(_settings.database_url(), settings).migrate_in_place(connection.connection)
        return
    engine = find_engine(_settings.database_url(), settings)
    try:
        engine.open()
    finally:
        engine.close()


def empty_test_tables(using: str, **_: object) -> None:
    """A `TransactionTestCase` ends with a flush, which knows only Django's tables and then sends `post_migrate`."""
    if using == _settings.alias() and is_testing():
        reset(get_app().store)
