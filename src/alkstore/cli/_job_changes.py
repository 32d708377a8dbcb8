"""The commands of `alkstore jobs` that change jobs: those with the given ids, or all that match the filters."""

from typing import Annotated, Any, NamedTuple

import attrs
import typer

from alkstore._views import wait_text
from alkstore.cli._job_filters import QueueArgument, filtering, in_queue
from alkstore.cli._output import JsonOption, YesOption, confirm, counted, say
from alkstore.cli._store_options import Connect, connecting
from alkstore_app.admin import Admin
from alkstore_app.services.jobs.bulk import Action
from alkstore_domain.errors import AlkstoreError, InvalidArgument, JobNotFound
from alkstore_domain.jobs.job import Job, JobState, job_row
from alkstore_domain.jobs.search import JobFilter
from alkstore_domain.monitoring.runs import is_waiting

_Ids = Annotated[list[int] | None, typer.Argument(metavar="[ID...]", help="Or give filters.", show_default=False)]
_MAY_GO_ON = "A sync handler that has started cannot be stopped, and may run to its end."


class _Words(NamedTuple):
    question: str
    report: str
    json_key: str


_WORDS: dict[Action, _Words] = {
    "requeue": _Words("Requeue {}?", "Requeued {}.", "requeued"),
    "cancel": _Words("Cancel {}?", "Cancelled {}.", "cancelled"),
    "run_now": _Words("Make {} due now?", "Made {} due now.", "due"),
    "purge": _Words("Delete {}?", "Deleted {}.", "deleted"),
}


@connecting()
@filtering
def requeue(
    connect: Connect, wanted: JobFilter, ids: _Ids = None, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Give dead jobs a fresh start."""
    _change(connect, "requeue", ids, wanted, yes, as_json)


@connecting()
@filtering
def cancel(
    connect: Connect, wanted: JobFilter, ids: _Ids = None, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Delete pending or running jobs."""
    _change(connect, "cancel", ids, wanted, yes, as_json)


@connecting()
@filtering
def run_now(
    connect: Connect, wanted: JobFilter, ids: _Ids = None, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Make delayed jobs, and jobs that wait to be retried, due now."""
    _change(connect, "run_now", ids, wanted, yes, as_json)


@connecting()
@filtering
def purge(
    connect: Connect,
    wanted: JobFilter,
    queue: QueueArgument = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Delete all of the jobs that match. It needs --state."""
    if wanted.state is None:
        raise InvalidArgument(f"say which jobs to delete with --state: {', '.join(JobState)}")
    admin = connect()
    if queue is not None and queue.isdecimal() and queue not in admin.queue_names():
        typer.echo(f"No queue is named {queue!r}. To delete a job by its id, use `jobs delete`.", err=True)
    _change_matches(admin, "purge", in_queue(wanted, queue), yes, as_json)


@connecting()
def delete(
    connect: Connect, ids: Annotated[list[int], typer.Argument(metavar="ID...")], as_json: JsonOption = False
) -> None:
    """Delete these jobs, whatever their states."""
    _change_each(connect(), "purge", ids, as_json)


def _change(
    connect: Connect, action: Action, ids: list[int] | None, wanted: JobFilter, yes: bool, as_json: bool
) -> None:
    has_filters = wanted != JobFilter()
    if ids and has_filters:
        raise InvalidArgument("give the ids of jobs or filters, not both")
    if ids:
        _change_each(connect(), action, ids, as_json)
    elif has_filters:
        _change_matches(connect(), action, wanted, yes, as_json)
    else:
        raise InvalidArgument("give the ids of jobs, or filters such as --queue and --task")


def _change_matches(admin: Admin, action: Action, wanted: JobFilter, yes: bool, as_json: bool) -> None:
    words, through = _WORDS[action], admin.last_job_id()
    count = admin.count_changes(wanted, action, through).jobs
    changed = 0
    if count:
        if action in ("cancel", "purge") and wanted.state in (None, JobState.PROCESSING):
            running = admin.count_matches(attrs.evolve(wanted, state=JobState.PROCESSING)).jobs
            if running:
                typer.echo(f"This includes {counted(running, 'running job')}. {_MAY_GO_ON}", err=True)
        jobs = counted(count, "job" if wanted.state is None else f"{wanted.state} job")
        confirm(words.question.format(jobs if wanted.queue is None else f"{jobs} from {wanted.queue!r}"), yes)
        changed = admin.change_all(wanted, action, through)
    say(words.report.format(counted(changed, "job")), as_json, {"deleted" if action == "purge" else "changed": changed})
    if changed < count:
        cause = "a live job has the unique key, or " if action == "requeue" else ""
        typer.echo(f"Left {counted(count - changed, 'job')} alone: {cause}the job changed meanwhile.", err=True)


def _change_each(admin: Admin, action: Action, ids: list[int], as_json: bool) -> None:
    changed, refusals = [], []
    for job_id in dict.fromkeys(ids):
        try:
            job = admin.job(job_id)
            if not admin.change_one(job, action):
                refusals.append(f"job {job_id} {why_refused(admin, action, admin.job(job_id))}")
                continue
        except JobNotFound:
            refusals.append(f"there is no job {job_id}")
            continue
        changed.append(job_id)
        if action in ("cancel", "purge") and job.state is JobState.PROCESSING:
            typer.echo(f"Job {job_id} was running. {_MAY_GO_ON}", err=True)
    if changed or as_json:
        words = _WORDS[action]
        say(words.report.format(", ".join(map(str, changed))), as_json, {words.json_key: changed})
    if refusals:
        raise AlkstoreError("; ".join(refusals))


def why_refused(admin: Admin, action: Action, job: Job[Any]) -> str:
    if action == "cancel":
        return "has already ended; `jobs delete` removes it"
    if action == "purge":
        return "changed meanwhile; try again"
    if action == "run_now" and is_waiting(row := job_row(job), admin.now()):
        return f"is waiting for {wait_text(row)}, and a wait cannot be cut short"
    if action == "run_now":
        return "is already due" if job.state is JobState.PENDING else f"is {job.state}, not pending"
    return why_not_rerun(admin, job) if job.state is JobState.DEAD else f"is {job.state}, not dead"


def why_not_rerun(admin: Admin, job: Job[Any]) -> str:
    """For a job that has ended."""
    holder = admin.unique_key_holder(job)
    if holder is None:
        return "changed meanwhile; try again"
    return f"stays {job.state}, because job {holder} has its unique key {job.unique_key!r}"
