"""`alkstore copy`."""

import sys
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from alkstore._open import find_engine
from alkstore.cli._output import JsonOption, counted, print_json, say
from alkstore.cli._store_options import SchemaOption
from alkstore_app.services.copying import copy_store
from alkstore_domain.decisions import unwrap
from alkstore_domain.ports.engine import CopyableEngine
from alkstore_domain.store.settings import check_settings

_CHANGED = "alkstore: warning: something wrote to the source during the copy, and the target does not have those writes"


def copy(
    source: Annotated[str, typer.Argument(help="A SQLite path or a Postgres URL. It is only read.")],
    target: Annotated[str, typer.Argument(help="An empty store. Its tables are created if it has none.")],
    schema: SchemaOption = "alkstore",
    source_schema: Annotated[str | None, typer.Option(help="The source's schema, if it is not --schema.")] = None,
    target_schema: Annotated[str | None, typer.Option(help="The target's schema, if it is not --schema.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Copy everything that alkstore stores into an empty store, in one transaction. Your own tables are not copied."""
    source_engine = _engine(source, schema if source_schema is None else source_schema, create=False)
    target_engine = _engine(target, schema if target_schema is None else target_schema, create=True)
    columns = ("Copying", BarColumn(), MofNCompleteColumn(), "rows", TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as progress:
        bar = progress.add_task("", total=None)
        copied = copy_store(
            source_engine, target_engine, lambda done, total: progress.update(bar, completed=done, total=total)
        )
    if copied.source_changed:
        print(_CHANGED, file=sys.stderr)
    if as_json:
        return print_json({"rows": copied.counts, "source_changed": copied.source_changed})
    jobs, events = copied.counts["jobs"], copied.counts["events"]
    others = sum(copied.counts.values()) - jobs - events
    return say(f"Copied {counted(jobs, 'job')}, {counted(events, 'event')} and {counted(others, 'other row')}.")


def _engine(url: str, schema: str, *, create: bool) -> CopyableEngine:
    # pooler=True works with a pooler and without.
    return find_engine(url, unwrap(check_settings(schema=schema, migrate=create, pooler=True)))
