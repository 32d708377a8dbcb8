"""Brings a schema to the current revision, however many processes try at once."""

from psycopg import RawCursor

from alkstore_adapters.postgres.connecting import Connection
from alkstore_domain.results import accepted
from alkstore_domain.revisions import NO_SCHEMA, SchemaRevision, pending_migrations


def quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def bring_up_to_date(connection: Connection, schema: str, migrations: list[str], *, migrate: bool) -> None:
    """A current schema is only read, so a role without DDL rights can open it."""
    cursor = RawCursor(connection)

    def pending() -> range:
        stored = NO_SCHEMA
        lookup = "SELECT FROM pg_catalog.pg_tables WHERE schemaname = $1 AND tablename = 'meta'"
        if cursor.execute(lookup, [schema], prepare=False).rowcount:
            (row,) = cursor.execute(f"SELECT revision, oldest_usable FROM {quote(schema)}.meta", prepare=False)
            stored = SchemaRevision(*row)
        return accepted(pending_migrations(stored, len(migrations), migrate=migrate))

    if not pending():
        return
    connection.silence_limit_s = None  # building an index takes as long as it takes
    cursor.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
    cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", [f"alkstore migration {schema}"])
    # Not IF NOT EXISTS, which needs the right to create schemas even when this one was made for us.
    if not cursor.execute("SELECT FROM pg_catalog.pg_namespace WHERE nspname = $1", [schema]).rowcount:
        cursor.execute(f"CREATE SCHEMA {quote(schema)}")
    for revision in pending():  # again: another process may have come first
        cursor.execute(migrations[revision - 1])
    cursor.execute("COMMIT")
