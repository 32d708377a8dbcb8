"""A fresh place for one test on either engine, with the raw drivers' view of it."""

import sqlite3
import uuid
from contextlib import closing
from urllib.parse import parse_qsl, quote, urlencode

import aiosqlite
import psycopg


def with_settings(url, **settings):
    """`url` with server settings added to its `options` parameter."""
    base, _, query = url.partition("?")
    parameters = dict(parse_qsl(query))
    added = " ".join(f"-c{name}={value}" for name, value in settings.items())
    parameters["options"] = f"{parameters.get('options', '')} {added}".strip()
    return f"{base}?{urlencode(parameters, quote_via=quote)}"


class Database:
    def __init__(self):
        self._connections = []

    def connect(self, **options):
        """A connection with the driver's defaults, closed after the test."""
        self._connections.append(connection := self._connect(**options))
        return connection

    def execute(self, sql, params=None):
        """Commit one statement on a connection of its own, and return its rows."""
        with closing(self._connect()) as connection:
            cursor = connection.execute(sql) if params is None else connection.execute(sql, params)
            rows = cursor.fetchall() if cursor.description else []
            connection.commit()
            return rows

    def close(self):
        for connection in self._connections:
            connection.close()


class SqliteDatabase(Database):
    engine = "sqlite"
    placeholder = "?"

    def __init__(self, path):
        super().__init__()
        self.path = path
        self.url = str(path)
        self.options = {}

    def table(self, name):
        return f"__alkstore_{name}"

    async def aconnect(self, **options):
        """The caller closes it, on its own loop."""
        return await aiosqlite.connect(self.path, **options)

    def _connect(self, **options):
        return sqlite3.connect(self.path, **{"check_same_thread": False, **options})


class PostgresDatabase(Database):
    """Two schemas: `schema` for the store, and `user_schema`, on the search path, for the test's tables."""

    engine = "postgres"
    placeholder = "%s"

    def __init__(self, server_url):
        super().__init__()
        self.user_schema = f"test_{uuid.uuid4().hex[:12]}"
        self.schema = f"{self.user_schema}_store"
        self.url = with_settings(server_url, search_path=self.user_schema)
        self.options = {"schema": self.schema}

    def table(self, name):
        return f'"{self.schema}".{name}'

    @property
    def _driver_options(self):
        """Behind a pooler, an application must not prepare its own statements either."""
        return {"prepare_threshold": None} if self.options.get("pooler") else {}

    async def aconnect(self, **options):
        """The caller closes it, on its own loop."""
        return await psycopg.AsyncConnection.connect(self.url, **self._driver_options | options)

    def _connect(self, **options):
        return psycopg.connect(self.url, **self._driver_options | options)


def refuse_updates(database, condition):
    """Have the database refuse each update of a job that meets `condition`. Returns a function that ends that."""
    jobs = database.table("jobs")
    if database.engine == "sqlite":
        action, drop = "BEGIN SELECT RAISE(ABORT, 'refused by the test'); END", "DROP TRIGGER refuse"
    else:
        body = "BEGIN RAISE EXCEPTION 'refused by the test'; END"
        database.execute(f"CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ {body} $$")
        action, drop = "EXECUTE FUNCTION refuse()", f"DROP TRIGGER refuse ON {jobs}"
    database.execute(f"CREATE TRIGGER refuse BEFORE UPDATE ON {jobs} FOR EACH ROW WHEN ({condition}) {action}")
    return lambda: database.execute(drop)
