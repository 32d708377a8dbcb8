"""The changes that the dashboard can make. Each is a form's POST, answered with a redirect and a message."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from alkstore.dashboard._bulk import BULK_CHANGES, BulkChange
from alkstore.dashboard._guard import check_same_origin
from alkstore.dashboard._job_lists import BUDGET_S, filter_of, query_of
from alkstore.dashboard._notices import NOTICE_COOKIE, Notice
from alkstore.dashboard._rendering import back_link, job_count, link
from alkstore.dashboard._run_pages import step_of
from alkstore.dashboard._state import admin_of, dashboard_of, job_id_of, number
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import Job, JobState

_LARGEST_FORM = 8192
_NOTICE_LIFE_S = 60


class Outcome(NamedTuple):
    """`page` is where to go next, unless the form named a page to go back to."""

    page: str
    notice: Notice


class Conflict(HTTPException):
    """The change was refused. `job` is the id of the job that shows why."""

    def __init__(self, message: str, job: int) -> None:
        super().__init__(409, message)
        self.job = job


def _requeue(request: Request) -> Outcome:
    admin = admin_of(request)
    job = admin.job(job_id_of(request))
    if admin.queue(job.queue).requeue(job.id):
        return _requeued(request, job, f"Job {job.id} was requeued.")
    job = admin.job(job.id)
    if job.state != "dead":
        raise Conflict(f"Job {job.id} is no longer dead: it is {job.state}. Nothing was changed.", job.id)
    raise _not_requeued(request, job)


def _retry_from_step(request: Request) -> Outcome:
    admin = admin_of(request)
    job = admin.job(job_id_of(request))
    if admin.retry_from(job, step_of(request, admin.run_record(job))):
        return _requeued(request, job, f"Job {job.id} was requeued, to run again from that step.")
    job = admin.job(job.id)
    if job.state not in ("dead", "done"):
        raise Conflict(f"Job {job.id} has not ended: it is {job.state}. Nothing was changed.", job.id)
    raise _not_requeued(request, job)


def _requeued(request: Request, job: Job[Any], text: str) -> Outcome:
    if job.done_retention_s:
        return Outcome(link(request, "/job", id=job.id), Notice(text, job.id))
    # A job that is deleted when done might be gone before its page loads.
    return Outcome(link(request, "/queue", name=job.queue), Notice(f"{text} It is deleted once it succeeds.", job.id))


def _not_requeued(request: Request, job: Job[Any]) -> Conflict:
    if (holder := admin_of(request).unique_key_holder(job)) is not None:
        return Conflict(
            f"Job {job.id} was not requeued, because job {holder} has its unique key and has not ended.", holder
        )
    return Conflict(f"Job {job.id} changed while it was being requeued. Try again.", job.id)


def _cancel(request: Request) -> Outcome:
    admin = admin_of(request)
    job = admin.job(job_id_of(request))
    if not admin.queue(job.queue).cancel(job.id):
        raise Conflict(f"Job {job.id} has already ended.", job.id)
    notice = Notice(f"Job {job.id} was cancelled.")
    if job.state == "processing":
        warning = "It was running. A sync task cannot be interrupted, so it may go on to its end."
        notice = Notice(f"{notice.text} {warning}", level="warning")
    return Outcome(link(request, "/queue", name=job.queue, state=job.state), notice)


def _delete(request: Request) -> Outcome:
    admin = admin_of(request)
    job = admin.job(job_id_of(request))
    if not admin.edit(job, partial(transitions.purge, JobState.DEAD)):
        raise Conflict(f"Job {job.id} is no longer dead. Nothing was changed.", job.id)
    return Outcome(link(request, "/queue", name=job.queue, state="dead"), Notice(f"Job {job.id} was deleted."))


def _run_now(request: Request) -> Outcome:
    admin = admin_of(request)
    job = admin.job(job_id_of(request))
    if not admin.edit(job, transitions.run_now):
        why = "is no longer delayed" if job.waiting_for is None else "is waiting, and a wait cannot be cut short"
        raise Conflict(f"Job {job.id} {why}.", job.id)
    return Outcome(link(request, "/job", id=job.id), Notice(f"Job {job.id} is due now."))


def _change_all(change: BulkChange, request: Request) -> Outcome:
    admin, query, parameters = admin_of(request), query_of(request), request.query_params
    wanted = filter_of(request, query)
    through = number("through", parameters["through"]) if "through" in parameters else None
    changed = admin.change_all(wanted, change.action, through)
    notice = Notice(change.report.format(job_count(changed)), level="success" if changed else "warning")
    if change.action == "requeue" and (left := admin.count_changes(wanted, "requeue", through, BUDGET_S).jobs):
        why = "A job stays dead while a live job has its unique key, and a requeued one may die again."
        notice = Notice(f"{notice.text} Still dead: {left:,}. {why}", level="warning")
    return Outcome(link(request, "/jobs", **query.parameters()), notice)


def _pause(request: Request) -> Outcome:
    name = request.query_params.get("name", "")
    admin_of(request).queue(name).pause()
    return Outcome(link(request, "/queue", name=name), Notice(f"Queue {name} is paused. Running jobs go on."))


def _resume(request: Request) -> Outcome:
    name = request.query_params.get("name", "")
    admin_of(request).queue(name).resume()
    return Outcome(link(request, "/queue", name=name), Notice(f"Queue {name} was resumed."))


def _pause_schedule(request: Request) -> Outcome:
    name = request.query_params.get("name", "")
    if not admin_of(request).store.pause_schedule(name):
        raise _no_schedule(name)
    return Outcome(link(request, "/schedules"), Notice(f"Schedule {name} is paused."))


def _resume_schedule(request: Request) -> Outcome:
    name = request.query_params.get("name", "")
    if not admin_of(request).store.resume_schedule(name):
        raise _no_schedule(name)
    return Outcome(
        link(request, "/schedules"), Notice(f"Schedule {name} was resumed. Fires that it missed are skipped.")
    )


def _run_schedule(request: Request) -> Outcome:
    name = request.query_params.get("name", "")
    if (job_id := admin_of(request).run_schedule(name)) is None:
        raise _no_schedule(name)
    return Outcome(link(request, "/schedules"), Notice(f"Schedule {name} enqueued a job.", job_id))


def _no_schedule(name: str) -> HTTPException:
    return HTTPException(404, f"There is no schedule {name}.")


ACTIONS: dict[str, Callable[[Request], Outcome]] = {
    "/job/requeue": _requeue,
    "/job/retry": _retry_from_step,
    "/job/cancel": _cancel,
    "/job/delete": _delete,
    "/job/run-now": _run_now,
    **{f"/jobs/{name}": partial(_change_all, change) for name, change in BULK_CHANGES.items()},
    "/queue/pause": _pause,
    "/queue/resume": _resume,
    "/schedule/pause": _pause_schedule,
    "/schedule/resume": _resume_schedule,
    "/schedule/run": _run_schedule,
}


async def act(action: Callable[[Request], Outcome], request: Request) -> Response:
    if dashboard_of(request).read_only:
        raise HTTPException(403, "This dashboard is read-only.")
    body = b""
    async for part in request.stream():
        if len(body := body + part) > _LARGEST_FORM:
            raise HTTPException(413, "The form is too large.")
    check_same_origin(request, dict(parse_qsl(body.decode(errors="replace"))).get("csrf", ""))
    # Its arguments are in the URL, where a name's line breaks are not rewritten as they are in a form's fields.
    page, notice = await run_in_threadpool(action, request)
    response = RedirectResponse(back_link(request) or page, 303)
    response.set_cookie(
        NOTICE_COOKIE, notice.to_cookie(), _NOTICE_LIFE_S, path=link(request, "/"), httponly=True, samesite="lax"
    )
    return response
