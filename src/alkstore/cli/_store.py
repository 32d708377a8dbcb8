"""The commands about a whole store: `locks`, `workers`, `migrate` and `doctor`."""

from typing import Annotated

import attrs
import typer

from alkstore._open import find_engine
from alkstore._open import open as open_store
from alkstore._views import age, iso, lock_view, worker_state, worker_view
from alkstore.cli._output import JsonOption, print_json, print_table, say, short_time
from alkstore.cli._store_options import Connect, SchemaOption, UrlOption, connecting, required
from alkstore_app.admin import Admin
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import DatabaseError, InvalidArgument
from alkstore_domain.monitoring.doctor import Finding
from alkstore_domain.store.settings import check_settings
from alkstore_domain.units import SECOND

# The command has no transaction of its own that could be in the way, so it can outwait a long one.
_MIGRATE_WAIT_S = 3600


@connecting()
def locks(connect: Connect, as_json: JsonOption = False) -> None:
    """The locks that are held: the first 1,000, by name."""
    admin = connect()
    now = admin.now()
    records = admin.locks()
    if as_json:
        return print_json([lock_view(lock, now) | {"holder": lock.holder, "label": lock.label} for lock in records])
    rows = [
        (
            lock.label,
            lock.fence,
            short_time(iso(lock.expires_at)),
            "expired" if lock.expires_at <= now else "held",
            lock.holder,
        )
        for lock in records
    ]
    return print_table(("NAME", "FENCE", "EXPIRES", "STATE", "HOLDER"), rows, "No locks are held.")


@connecting()
def workers(connect: Connect, as_json: JsonOption = False) -> None:
    """The worker processes, and what they serve."""
    admin = connect()
    records, now = admin.workers(), admin.now()
    if as_json:
        return print_json([worker_view(worker, now) for worker in records])
    rows = [
        (
            *(w.host, w.pid, worker_state(w, now), f"{age((now - w.seen_at) / SECOND)} ago"),
            *(f"{len(w.running)}/{w.concurrency}", ", ".join(w.queues), len(w.tasks)),
            *(w.version or "1.0.0", ", ".join(f"{stream}/{consumer}" for stream, consumer in w.consumers)),
        )
        for w in records
    ]
    return print_table(
        ("HOST", "PID", "STATE", "SEEN", "RUNNING", "QUEUES", "TASKS", "VERSION", "CONSUMERS"), rows, "No workers."
    )


def migrate(
    sql: Annotated[bool, typer.Option("--sql", help="Print the SQL, and connect to nothing.")] = False,
    since: Annotated[int, typer.Option(min=0, help="With --sql: the revision that the schema has now.")] = 0,
    url: UrlOption = None,
    schema: SchemaOption = "alkstore",
) -> None:
    """Create or upgrade alkstore's tables."""
    if sql:
        engine = find_engine(required(url), unwrap(check_settings(schema=schema)))
        scripts = engine.ports.introspection.migration_scripts(online=since > 0)
        if since > len(scripts):
            raise InvalidArgument(f"--since is {since}, but the latest revision is {len(scripts)}")
        print("\n".join(scripts[since:]), end="")
    elif since:
        raise InvalidArgument("--since goes with --sql; without them, the schema's revision is looked up")
    else:
        # pooler=True works with a pooler and without.
        with open_store(required(url), schema=schema, pooler=True, busy_timeout_s=_MIGRATE_WAIT_S) as store:
            Admin(store).backfill()
        say("The schema is up to date.")


@connecting()
def doctor(connect: Connect, as_json: JsonOption = False) -> None:
    """Say what is wrong, and the cure. Exits 1 if there is a problem."""
    try:
        findings = connect().diagnose()
    except DatabaseError as error:
        findings = [Finding("database", "problem", str(error))]  # the error names its own cure
    if as_json:
        print_json([attrs.asdict(finding) for finding in findings])
    for finding in () if as_json else findings:
        say(f"{finding.level:<8} {finding.check:<8} {finding.message}")
        if finding.cure is not None:
            say(f"{'':<18}{finding.cure}")
    if any(finding.level == "problem" for finding in findings):
        raise typer.Exit(1)
