"""The command tree, and how it reports an error."""

import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from alkstore._views import printable
from alkstore.cli import _jobs, _queues, _schedules, _store, _streams
from alkstore.cli._connecting import UrlOption
from alkstore.cli._dashboard import dashboard
from alkstore.cli._enqueue import enqueue
from alkstore.cli._simulate import simulate
from alkstore.cli._worker import worker
from alkstore_domain.errors import AlkstoreError, InvalidArgument

cli = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    worker,
    _queues.stats,
    enqueue,
    _store.locks,
    _store.workers,
    _store.migrate,
    _store.doctor,
    dashboard,
    simulate,
):
    cli.command()(command)
for name, module in (("jobs", _jobs), ("queues", _queues), ("streams", _streams), ("schedules", _schedules)):
    cli.add_typer(module.group, name=name)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("alkstore"))
        raise typer.Exit


@cli.callback()
def _root(
    url: UrlOption = None,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print it.")
    ] = False,
) -> None:
    """Durable queues, streams, locks and schedules inside your SQLite or Postgres database.

    Exit codes: 0 for success, 1 for a failure, and 2 for a mistake in the command or its input.
    """
    if url is not None:
        os.environ["ALKSTORE_URL"] = url  # where each command, and a worker's app, looks for it


def run() -> None:
    try:
        cli(prog_name="alkstore")
    except AlkstoreError as error:
        print(f"alkstore: {printable(' '.join(str(error).splitlines()))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InvalidArgument) else 1)
