"""The commands of `alkstore jobs` for a workflow's run."""

import json
from collections.abc import Sequence
from typing import Annotated

import typer

from alkstore._summaries import error_summary, shortened
from alkstore._views import View, step_view
from alkstore.cli._enqueue import encode_json
from alkstore.cli._job_changes import why_not_rerun, why_refused
from alkstore.cli._output import JsonOption, counted, print_json, print_table, say, short_time
from alkstore.cli._store_options import Connect, connecting
from alkstore_app.admin import MAX_SIGNALS
from alkstore_domain.errors import AlkstoreError, InvalidArgument
from alkstore_domain.jobs.job import ENDED, JobState, job_row
from alkstore_domain.monitoring.runs import UnreadSignal

_CELL = 60


@connecting()
def steps(connect: Connect, id: int, as_json: JsonOption = False) -> None:
    """The calls that a workflow's run has recorded, in order."""
    admin = connect()
    run = admin.run_record(admin.job(id))
    views = [step_view(run.job, step) for step in run.steps]
    if as_json:
        return print_json(views)
    headings = ("NAME", "KIND", "STATUS", "STARTED", "ENDED OR DEADLINE", "RESULT OR ERROR")
    print_table(headings, list(map(_row, views)), f"Job {id} has recorded no steps.")
    if run.signals:
        say(f"Unread signals: {signal_names(run.signals)}")
    return None


def signal_names(signals: Sequence[UnreadSignal]) -> str:
    names = ", ".join(repr(signal.name) for signal in signals)
    return f"{names} (the first {MAX_SIGNALS})" if len(signals) == MAX_SIGNALS else names


def _row(step: View) -> tuple[object, ...]:
    if step["status"] == "failed":
        outcome = error_summary(step["error"], step["error_type"])
    else:
        outcome = "" if step["result"] is None else json.dumps(step["result"], ensure_ascii=False)
    times = short_time(step["started_at"]), short_time(step["ended_at"] or step["deadline"])
    return step["name"], step["kind"], step["status"], *times, shortened(outcome, _CELL)


@connecting()
def send(
    connect: Connect,
    id: int,
    name: Annotated[str, typer.Argument(help="The name that the workflow gives to receive().")],
    payload: Annotated[str, typer.Argument(help="JSON.")] = "null",
    key: Annotated[str | None, typer.Option(help="Add nothing if the job has had a signal with this key.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Send a signal to a workflow's run."""
    value, admin = json.loads(encode_json(payload, "the payload", verb="sent")), connect()
    job = admin.job(id)
    if job.task is None:
        raise AlkstoreError(f"job {id} is not a task's, so it cannot receive a signal")
    if not admin.send(job, name, value, key):
        raise AlkstoreError(f"job {id} has ended, so the signal was not sent")
    unless = "" if key is None else f", unless it already had a signal with the key {key!r}"
    say(f"Sent {name!r} to job {id}{unless}.", as_json, {"sent": [id]})


@connecting()
def retry(
    connect: Connect,
    id: int,
    from_step: Annotated[
        str | None, typer.Option(metavar="NAME", help="Forget the first step of this name, and all after it.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Requeue a dead job or, with --from-step, run part of a dead or done one again."""
    admin = connect()
    job = admin.job(id)
    if from_step is None:
        if not admin.change_one(job, "requeue"):
            job = admin.job(id)
            advice = "; give --from-step" if job.state is JobState.DONE and job_row(job).is_workflow else ""
            raise AlkstoreError(f"job {id} {why_refused(admin, 'requeue', job)}{advice}")
        return say(f"Requeued {id}.", as_json, {"requeued": [id]})
    recorded = admin.run_record(job).steps
    if (first := next((step for step in recorded if step.name == from_step), None)) is None:
        raise InvalidArgument(f"job {id} has no step named {from_step!r}; `alkstore jobs steps {id}` lists its steps")
    if not admin.retry_from(job, first):
        job = admin.job(id)
        why = why_not_rerun(admin, job) if job_row(job).phase in ENDED else f"is {job.state}, not dead or done"
        raise AlkstoreError(f"job {id} {why}")
    forgotten = counted(len(recorded) - recorded.index(first), "step")
    return say(f"Requeued {id} from {from_step!r}, and forgot {forgotten}.", as_json, {"requeued": [id]})
