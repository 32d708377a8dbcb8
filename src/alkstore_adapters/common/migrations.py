"""An engine's migrations: `migrations/NNNN_name.sql`, applied in order. A released one never changes."""

from alkstore_adapters.common.catalog import Dialect, sql_files


def load_migrations(package: str, dialect: Dialect) -> list[str]:
    """The script of revision n is at n - 1. Each ends by recording its revision in the `meta` table."""
    return [dialect.name_objects(text) for text in sql_files(package, "migrations")]
