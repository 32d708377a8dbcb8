"""Django's system checks for alkstore. They read only the settings."""

from collections.abc import Iterator

from django.core import checks
from django.db import connections
from django.utils.module_loading import import_string

from alkstore.django import _settings
from alkstore.django._testing import is_testing


def check(**_: object) -> list[checks.CheckMessage]:
    return [*_check_database(), *_check_hooks()]


def _check_database() -> Iterator[checks.CheckMessage]:
    alias, connection = _settings.alias(), _settings.connection()
    choose = 'Set ALKSTORE = {"DATABASE": ...} to the alias of a SQLite file or a PostgreSQL database.'
    if alias not in connections:
        yield checks.Error(f"alkstore's database, {alias!r}, is not in DATABASES.", choose, id="alkstore.E001")
    elif connection.vendor not in ("sqlite", "postgresql"):
        yield checks.Error(
            f"alkstore cannot use {alias!r}, a {connection.vendor} database.", choose, id="alkstore.E002"
        )
    elif connection.vendor == "sqlite" and not is_testing():
        if connection.is_in_memory_db():
            yield checks.Error(f"{alias!r} is in memory, where no worker can reach it.", choose, id="alkstore.E003")
        elif str(connection.settings_dict["OPTIONS"].get("transaction_mode")).upper() not in ("IMMEDIATE", "EXCLUSIVE"):
            yield checks.Warning(
                f"{alias!r} begins deferred transactions. One that reads and then writes fails at once with"
                ' "database is locked" if a worker has written in between.',
                f'Set DATABASES["{alias}"]["OPTIONS"] = {{"transaction_mode": "IMMEDIATE"}}.',
                id="alkstore.W001",
            )


def _check_hooks() -> Iterator[checks.CheckMessage]:
    for name, path in _settings.hook_paths().items():
        try:
            import_string(path)
        except ImportError as error:
            yield checks.Error(f'ALKSTORE["OPTIONS"]["{name}"] cannot be imported: {error}', id="alkstore.E004")
