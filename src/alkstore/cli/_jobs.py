"""`alkstore jobs`."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from alkstore._views import job_view, pretty, printable
from alkstore.cli._output import JsonOption, YesOption, confirm, counted, print_json, print_table, say, short_time
from alkstore.cli._store_options import Connect, connecting
from alkstore_app.admin import Admin
from alkstore_app.api.queue import Queue
from alkstore_domain.errors import AlkstoreError, JobNotFound
from alkstore_domain.jobs.job import JobState

group = typer.Typer(help="Look at jobs, and repair them.", no_args_is_help=True, rich_markup_mode=None)

_Ids = Annotated[list[int], typer.Argument(metavar="ID...")]
_CELL = 60


@group.command("list")
@connecting()
def list_jobs(
    connect: Connect,
    queue: Annotated[str | None, typer.Argument(help="Default: every queue.")] = None,
    state: JobState | None = None,
    after: Annotated[int, typer.Option(help="Start after this id.")] = 0,
    limit: Annotated[int, typer.Option(min=1, max=10_000)] = 50,
    as_json: JsonOption = False,
) -> None:
    """A page of jobs, by id."""
    admin = connect()
    names = admin.queue_names() if queue is None else [queue]
    jobs = sorted((job for name in names for job in admin.previews(name, state, after, limit + 1)), key=lambda j: j.id)
    views = [job_view(job, preview=True) for job in jobs[:limit]]
    if as_json:
        return print_json(views)
    rows = [
        (
            *(job["id"], job["queue"], job["state"], f"{job['attempts']}/{job['max_attempts']}"),
            *(short_time(job["run_at"]), job["task"] or job["payload_preview"][:_CELL]),
            (job["last_error"] or "").rstrip().rpartition("\n")[2][:_CELL],
        )
        for job in views
    ]
    print_table(("ID", "QUEUE", "STATE", "ATTEMPTS", "RUN AT", "TASK OR PAYLOAD", "LAST ERROR"), rows, "No jobs.")
    if len(jobs) > limit:
        typer.echo(f"There are more: --after {views[-1]['id']}", err=True)
    return None


@group.command()
@connecting()
def show(connect: Connect, id: int, as_json: JsonOption = False) -> None:
    """One job: its options, payload, result and last error."""
    view = job_view(connect().job(id))
    if as_json:
        return print_json(view)
    payload, result, error = view.pop("payload"), view.pop("result"), view.pop("last_error")
    for name, value in view.items():
        if value is not None:
            say(f"{name:<24} {value}")
    print(f"\npayload\n{pretty(payload, 100_000)}")
    if result is not None:
        print(f"\nresult\n{pretty(result, 100_000)}")
    if error is not None:
        print(f"\nlast_error\n{printable(error, lines=True)}")
    return None


@group.command()
@connecting()
def requeue(connect: Connect, ids: _Ids, as_json: JsonOption = False) -> None:
    """Give dead jobs a fresh start."""
    _each(connect(), ids, Queue.requeue, "requeued", "is not dead, or a live job has its unique key", as_json)


@group.command()
@connecting()
def cancel(connect: Connect, ids: _Ids, as_json: JsonOption = False) -> None:
    """Delete pending or running jobs."""
    _each(connect(), ids, Queue.cancel, "cancelled", "has already ended", as_json)


def _each(
    admin: Admin, ids: list[int], act: Callable[[Queue[Any], int], bool], verb: str, why_not: str, as_json: bool
) -> None:
    changed, refusals = [], []
    for job_id in dict.fromkeys(ids):
        try:
            if act(admin.queue(admin.job(job_id).queue), job_id):
                changed.append(job_id)
            else:
                refusals.append(f"job {job_id} {why_not}")
        except JobNotFound:
            refusals.append(f"there is no job {job_id}")
    if changed or as_json:
        say(f"{verb.capitalize()} {', '.join(map(str, changed))}.", as_json, {verb: changed})
    if refusals:
        raise AlkstoreError("; ".join(refusals))


@group.command()
@connecting()
def purge(
    connect: Connect,
    queue: str,
    state: Annotated[JobState, typer.Option()],
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Delete all of a queue's jobs in one state."""
    handle = connect().queue(queue)
    stats = handle.stats()
    count = stats.ready + stats.scheduled if state is JobState.PENDING else getattr(stats, state)
    if count:
        confirm(f"Delete {counted(count, f'{state} job')} from {queue!r}?", yes)
    deleted = handle.purge(state) if count else 0
    say(f"Deleted {counted(deleted, 'job')}.", as_json, {"deleted": deleted})
