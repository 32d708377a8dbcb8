"""The command tree, and how it reports an error."""

import sys

import typer

from alkstore.cli._simulate import simulate
from alkstore.cli._worker import worker
from alkstore_domain.errors import AlkstoreError, InvalidArgument

cli = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
cli.command()(worker)
cli.command()(simulate)


@cli.callback()
def _root() -> None:
    """Durable queues, streams, locks and schedules inside your SQLite or Postgres database."""


def run() -> None:
    try:
        cli(prog_name="alkstore")
    except AlkstoreError as error:
        print(f"alkstore: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InvalidArgument) else 1)
