"""The `ALKSTORE` setting, and the URL of the database that it names."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlencode

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections
from django.utils.connection import ConnectionProxy
from django.utils.module_loading import import_string

from alkstore._extras import needing
from alkstore_domain.store.settings import OpenOpts

_HOOKS = ("lifespan", "around", "on_failure")
_OPTIONS = {*_HOOKS, "propagate", *OpenOpts.__optional_keys__} - {"migrate"}


def _setting() -> dict[str, Any]:
    given = getattr(settings, "ALKSTORE", {})
    if not isinstance(given, dict) or given.keys() - {"DATABASE", "OPTIONS"}:
        raise ImproperlyConfigured('ALKSTORE must be a dict with only the keys "DATABASE" and "OPTIONS"')
    return given


def alias() -> str:
    return str(_setting().get("DATABASE", DEFAULT_DB_ALIAS))


def connection() -> Any:
    """A proxy, which finds the connection of whichever thread uses it."""
    return ConnectionProxy(connections, alias())


def app_options() -> dict[str, Any]:
    """The keyword arguments of `App`, with their dotted paths resolved."""
    given = _setting().get("OPTIONS", {})
    if not isinstance(given, dict) or given.keys() - _OPTIONS:
        raise ImproperlyConfigured(f'ALKSTORE["OPTIONS"] must be a dict with keys among {", ".join(sorted(_OPTIONS))}')
    options = {name: _resolve(name, value) for name, value in given.items()}
    if connections.settings.get(alias(), {}).get("OPTIONS", {}).get("timeout") is not None:
        options.setdefault("busy_timeout_s", connection().settings_dict["OPTIONS"]["timeout"])
    return options


def _resolve(name: str, value: Any) -> Any:
    if name in _HOOKS and isinstance(value, str):
        return _imported_at_call(value)
    if name == "propagate" and isinstance(value, list | tuple):
        return [import_string(each) if isinstance(each, str) else each for each in value]
    return import_string(value) if name in ("converter", "clock") and isinstance(value, str) else value


def _imported_at_call(path: str) -> Callable[..., Any]:
    """A hook's module may import `app`, which does not exist until this setting has been read."""
    return lambda *arguments: import_string(path)(*arguments)


def hook_paths() -> dict[str, str]:
    options = _setting().get("OPTIONS", {})
    return {name: options[name] for name in _HOOKS if isinstance(options.get(name), str)}


def database_url() -> str:
    """Read at each call, since the test runner renames the database."""
    database = connection()
    if database.vendor == "sqlite":
        return str(database.settings_dict["NAME"])
    if database.vendor != "postgresql":
        raise ImproperlyConfigured(f"alkstore needs SQLite or PostgreSQL, but {alias()!r} is {database.display_name}")
    with needing("postgres", "a PostgreSQL database"):
        from psycopg.pq import Conninfo
    keywords = {option.keyword.decode() for option in Conninfo.get_defaults()}
    parameters = {key: value for key, value in database.get_connection_params().items() if key in keywords}
    if role := database.settings_dict["OPTIONS"].get("assume_role"):
        escaped = role.replace("\\", "\\\\").replace(" ", "\\ ")
        parameters["options"] = f"{parameters.get('options', '')} -c role={escaped}".strip()
    given = {key: value for key, value in parameters.items() if value is not None}
    return "postgresql://?" + urlencode(given, quote_via=quote)
