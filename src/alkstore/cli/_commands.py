"""The command tree, and how it reports an error."""

import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer

from alkstore._views import printable
from alkstore.cli import _jobs, _queues, _schedules, _store, _streams
from alkstore.cli._copy import copy
from alkstore.cli._dashboard import dashboard
from alkstore.cli._enqueue import enqueue
from alkstore.cli._simulate import simulate
from alkstore.cli._store_options import UrlOption
from alkstore.cli._tasks import tasks
from alkstore.cli._worker import worker
from alkstore_domain.errors import AlkstoreError, InvalidArgument

# Typer does not export it, and its releases keep it in different modules.
_UsageError: Any = typer.BadParameter.__base__

cli = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    worker,
    _queues.stats,
    tasks,
    enqueue,
    _store.locks,
    _store.workers,
    _store.migrate,
    copy,
    _store.doctor,
    dashboard,
    simulate,
):
    cli.command()(command)
for name, module in (("jobs", _jobs), ("queues", _queues), ("streams", _streams), ("schedules", _schedules)):
    cli.add_typer(module.group, name=name)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("alkstore"))
        raise typer.Exit


@cli.callback()
def _root(
    url: UrlOption = None,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version, and exit.")
    ] = False,
) -> None:
    """Durable queues, streams, locks and schedules inside your SQLite or Postgres database.

    Exit codes: 0 for success, 1 for a failure, and 2 for a mistake in the command or its input.
    """
    if url is not None:
        os.environ["ALKSTORE_URL"] = url  # where each command, and a worker's app, looks for it


def run(arguments: Sequence[str] | None = None, name: str = "alkstore", app: str | None = None) -> NoReturn:
    """`app` is the default of the worker's MODULE:APP."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' text need not fit the terminal's encoding
    try:
        sys.exit(
            cli(arguments, prog_name=name, default_map=app and {"worker": {"app": app}}, standalone_mode=False) or 0
        )
    except AlkstoreError as error:
        _fail(str(error), 2 if isinstance(error, InvalidArgument) else 1)
    except typer.Abort:
        _fail("nothing was changed", 1)
    except _UsageError as error:
        if type(error).__name__ == "NoArgsIsHelpError":
            error.show()
            sys.exit(2)
        command = name if error.ctx is None else error.ctx.command_path
        _fail(f"{error.format_message()} (see `{command} --help`)", 2)


def _fail(message: str, code: int) -> NoReturn:
    print(f"alkstore: {printable(' '.join(line.strip() for line in message.splitlines()))}", file=sys.stderr)
    sys.exit(code)
