"""The options with which a command finds its store."""

import functools
import inspect
from collections.abc import Callable
from contextlib import ExitStack
from typing import Annotated, Any

import typer

from alkstore._open import open as open_store
from alkstore_app.admin import Admin
from alkstore_domain.errors import InvalidArgument

UrlOption = Annotated[
    str | None,
    typer.Option("--url", envvar="ALKSTORE_URL", help="A SQLite path or a Postgres URL.", show_default=False),
]
SchemaOption = Annotated[str, typer.Option(envvar="ALKSTORE_SCHEMA", help="The Postgres schema.")]
_PoolerOption = Annotated[bool, typer.Option("--pooler", envvar="ALKSTORE_POOLER", help="The URL is PgBouncer's.")]
_ListenOption = Annotated[
    str | None, typer.Option(envvar="ALKSTORE_LISTEN_URL", help="A direct URL, with --pooler.", show_default=False)
]

_OPTIONS = [
    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
    for name, annotation, default in (
        ("url", UrlOption, None),
        ("schema", SchemaOption, "alkstore"),
        ("pooler", _PoolerOption, False),
        ("listen_url", _ListenOption, None),
    )
]

Command = Callable[..., None]
Connect = Callable[[], Admin]


def required(url: str | None) -> str:
    if not url:
        raise InvalidArgument("no database was given; pass --url, or set $ALKSTORE_URL")
    return url


def connecting(*, create: bool = False) -> Callable[[Command], Command]:
    """Gives a command the options above, and as its first argument a function that opens the store."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def connected(*, url: str | None, schema: str, pooler: bool, listen_url: str | None, **arguments: Any) -> None:
            with ExitStack() as stack:

                @functools.cache
                def connect() -> Admin:
                    store = open_store(
                        required(url), migrate=create, schema=schema, pooler=pooler, listen_url=listen_url
                    )
                    return Admin(stack.enter_context(store))

                command(connect, **arguments)

        _, *own = inspect.signature(command).parameters.values()
        signature = inspect.Signature([*own, *_OPTIONS])
        vars(connected)["__signature__"] = signature
        connected.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
        return connected

    return decorate
