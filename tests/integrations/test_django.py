"""`tx=` with Django's connections."""

from functools import partial
from types import SimpleNamespace

import django
import pytest
from asgiref.sync import async_to_sync
from django.conf import settings
from django.db import connection, connections, transaction
from psycopg.conninfo import conninfo_to_dict

import alkstore
from tests.integrations.orm_cases import OrmCases, rolled_back
from tests.support.jobs import payloads


@pytest.fixture
def api():
    return "sync"


def django_settings(database):
    if database.engine == "sqlite":
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": database.url}
    options = conninfo_to_dict(database.url)
    return {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname"), "OPTIONS": options}


@pytest.fixture(params=["default", "other"])
def alias(request, database, monkeypatch):
    if not settings.configured:
        settings.configure(LOGGING_CONFIG=None)
        django.setup()
    databases = {name: django_settings(database) for name in ["default", "other"]}
    monkeypatch.setattr(connections, "settings", connections.configure_settings(databases))
    yield request.param
    for name in databases:
        connections[name].close()
        del connections[name]


class TestDjango(OrmCases):
    @pytest.fixture
    def orm(self, store, alias):
        tx = connection if alias == "default" else connections[alias]  # the first is a proxy

        def execute(sql):
            with tx.cursor() as cursor:
                cursor.execute(sql)

        atomic = partial(transaction.atomic, using=alias)
        return SimpleNamespace(tx=tx, execute=execute, transaction=atomic, savepoint=atomic)

    @pytest.fixture
    def autocommitting(self, orm):
        return orm.tx

    def test_a_savepoint_that_comes_first_rolls_back_with_its_transaction(self, queue, orm):
        with rolled_back(orm.transaction()), orm.savepoint():
            queue.enqueue_many(["x", "y"], tx=orm.tx)
        assert payloads(queue) == []

    def test_with_autocommit_off_our_write_waits_for_the_commit(self, queue, orm, alias):
        transaction.set_autocommit(False, using=alias)
        for outcome in ["rollback", "commit"]:
            queue.enqueue_many([outcome, outcome], tx=orm.tx)
            getattr(transaction, outcome)(using=alias)
        assert payloads(queue) == ["commit", "commit"]

    def test_djangos_query_log_shows_our_statements(self, queue, orm):
        orm.tx.force_debug_cursor = True
        queue.enqueue_many(["100%", "%s"], tx=orm.tx)
        assert any("100%" in query["sql"] for query in orm.tx.queries)
        assert payloads(queue) == ["100%", "%s"]

    def test_an_async_store_joins_the_transaction_of_djangos_thread(self, database, queue, orm):
        @async_to_sync
        async def enqueue(payload):
            async with await alkstore.aopen(database.url, **database.options) as store:
                await store.queue(queue.name).enqueue(payload, tx=orm.tx)

        with rolled_back(orm.transaction()):
            enqueue("lost")
        with orm.transaction():
            enqueue("kept")
        assert payloads(queue) == ["kept"]
