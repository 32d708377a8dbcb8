"""`alkstore jobs`."""

import json
from typing import Annotated, Any

import attrs
import typer

from alkstore._summaries import error_summary, shortened
from alkstore._views import View, iso, job_view, pretty, printable, wait_text
from alkstore.cli import _job_changes, _job_workflows
from alkstore.cli._job_filters import QueueArgument, filtering, in_queue
from alkstore.cli._output import JsonOption, print_json, print_table, say, short_time
from alkstore.cli._store_options import Connect, connecting
from alkstore_app.admin import Admin
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.jobs.history import Attempt, read_history
from alkstore_domain.jobs.job import Job, JobRow, JobState, job_row
from alkstore_domain.jobs.search import JobFilter, arguments_of
from alkstore_domain.monitoring.runs import waits_for_ever

group = typer.Typer(help="Find jobs, and repair them.", no_args_is_help=True, rich_markup_mode=None)

_CELL = 60
_PREVIEW_LENGTH = 300
_LONGEST_SHOWN = 100_000


@group.command("list")
@connecting()
@filtering
def list_jobs(
    connect: Connect,
    wanted: JobFilter,
    queue: QueueArgument = None,
    after: Annotated[int, typer.Option(help="Start after this id.")] = 0,
    newest: Annotated[bool, typer.Option("--newest", help="Newest first.")] = False,
    before: Annotated[int | None, typer.Option(help="Newest first, below this id.", show_default=False)] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="How many jobs to show.")] = 50,
    as_json: JsonOption = False,
) -> None:
    """A page of the jobs that match, by id."""
    newest = newest or before is not None
    if newest and after:
        raise InvalidArgument("--after lists the oldest first; give it without --newest or --before")
    wanted, admin = in_queue(wanted, queue), connect()
    page = admin.search(wanted, before, limit, after=None if newest else after)
    jobs = page.jobs if newest else page.jobs[::-1]
    if as_json:
        return print_json([job_view(job, preview=True) | _payload_preview(job) for job in jobs])
    headings = ("ID", "QUEUE", "STATE", "ATTEMPTS", "ENDED OR DUE", "TASK", "ARGUMENTS", "LAST ERROR")
    print_table(headings, [_row(job) for job in jobs], "" if jobs else _why_none(admin, wanted))
    if not page.reached_end:
        typer.echo(f"There are more: --{'before' if newest else 'after'} {page.cursor}", err=True)
    return None


def _payload_preview(job: Job[Any]) -> View:
    return {"payload_preview": job_row(job).payload[:_PREVIEW_LENGTH]}


def _row(job: Job[Any]) -> tuple[object, ...]:
    arguments = json.dumps(arguments_of(job_row(job)), ensure_ascii=False)
    error = "" if job.state is JobState.DONE else error_summary(job.last_error, job.error_type)
    return (
        *(job.id, job.queue, job.state, f"{job.attempts}/{job.max_attempts}", _when(job_row(job))),
        *(job.task, shortened(arguments, _CELL), shortened(error, _CELL)),
    )


def _when(job: JobRow) -> str:
    instant = short_time(iso(job.ended_at or job.due_since))
    if job.waiting_for is None:
        return instant
    waiting = f"waiting for {shortened(wait_text(job), _CELL)}"
    return waiting if waits_for_ever(job) else f"{waiting} until {instant}"


def _why_none(admin: Admin, wanted: JobFilter) -> str:
    if wanted.queue is not None and wanted.queue not in admin.queue_names():
        return f"No jobs: there is no queue {wanted.queue!r}, or it is empty. `alkstore stats` lists the queues."
    return "No jobs." if wanted == JobFilter() else "No jobs match."


@group.command()
@connecting()
def show(connect: Connect, id: int, as_json: JsonOption = False) -> None:
    """One job: its options, progress, payload, result, failed attempts and last error."""
    admin = connect()
    job = admin.job(id)
    signals = admin.unread_signals(job)
    view, attempts = job_view(job), [_attempt_view(attempt) for attempt in read_history(job_row(job).history)]
    if as_json:
        return print_json(view | {"history": attempts, "unread_signals": [signal.name for signal in signals]})
    payload, result, error = view.pop("payload"), view.pop("result"), view.pop("last_error")
    view["meta"] = json.dumps(job.meta, ensure_ascii=False) if job.meta else None
    view["progress"] = None if job.progress is None else json.dumps(job.progress, ensure_ascii=False)
    view["unread_signals"] = _job_workflows.signal_names(signals) or None
    if job.waiting_for is not None:
        view["waiting_for"] = wait_text(job_row(job))
    if waits_for_ever(job_row(job)):
        view["run_at"] = None
    if job.state is JobState.DONE and attempts:
        error = view["error_type"] = None  # the job succeeded, and its history has the failure
    for name, value in view.items():
        if value is not None:
            say(f"{name:<24} {value}")
    print(f"\npayload\n{pretty(payload, _LONGEST_SHOWN)}")
    if result is not None:
        print(f"\nresult\n{pretty(result, _LONGEST_SHOWN)}")
    if attempts:
        print("\nhistory")
        print_table(("ATTEMPT", "STARTED", "ENDED", "WORKER", "REASON", "ERROR"), list(map(_attempt_row, attempts)), "")
    if error is not None:
        print(f"\nlast_error\n{printable(error, lines=True)}")
    return None


def _attempt_view(attempt: Attempt) -> View:
    times = {"started_at": attempt.started_at.isoformat(), "ended_at": attempt.ended_at.isoformat()}
    return attrs.asdict(attempt) | times


def _attempt_row(attempt: View) -> tuple[object, ...]:
    return (
        *(attempt["number"], short_time(attempt["started_at"]), short_time(attempt["ended_at"]), attempt["worker_id"]),
        *(attempt["reason"], error_summary(attempt["error"], attempt["error_type"])),
    )


group.command()(_job_changes.requeue)
group.command()(_job_changes.cancel)
group.command("run-now")(_job_changes.run_now)
group.command()(_job_changes.purge)
group.command()(_job_changes.delete)
group.command()(_job_workflows.steps)
group.command()(_job_workflows.send)
group.command()(_job_workflows.retry)
