"""Brings a schema to the current revision, however many processes try at once."""

from alkstore_adapters.postgres.connections import Connection
from alkstore_domain.decisions import unwrap
from alkstore_domain.store.schema_version import NO_SCHEMA, SchemaRevision, pending_migrations


def quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def bring_up_to_date(connection: Connection, schema: str, migrations: list[str], *, migrate: bool) -> None:
    """A current schema is only read, so a role without DDL rights can open it."""

    def pending() -> range:
        stored = NO_SCHEMA
        lookup = "SELECT 1 FROM pg_catalog.pg_tables WHERE schemaname = $1 AND tablename = 'meta'"
        if connection.run(lookup, [schema]):
            (row,) = connection.run(f"SELECT revision, oldest_usable FROM {quote(schema)}.meta")
            stored = SchemaRevision(*row)
        return unwrap(pending_migrations(stored, len(migrations), migrate=migrate))

    if not pending():
        return
    connection.silence_limit_s = None  # building an index takes as long as it takes
    connection.run("BEGIN ISOLATION LEVEL READ COMMITTED")
    connection.run("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", [f"alkstore migration {schema}"])
    # Not IF NOT EXISTS, which needs the right to create schemas even when this one was made for us.
    if not connection.run("SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = $1", [schema]):
        connection.run(f"CREATE SCHEMA {quote(schema)}")
    for revision in pending():  # again: another process may have come first
        connection.run(migrations[revision - 1])
    connection.run("COMMIT")
