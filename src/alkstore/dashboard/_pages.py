"""The pages. Starlette runs these on threads, so they may block."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from alkstore import _metrics
from alkstore._views import iso, job_view, lock_view, schedule_view, worker_view
from alkstore.dashboard._rendering import chart, render
from alkstore_app.admin import MAX_LOCKS, Admin, boundaries
from alkstore_domain.errors import AlkstoreError, InvalidArgument
from alkstore_domain.jobs.job import JobState
from alkstore_domain.schedules import Schedule
from alkstore_domain.units import to_micros

_PAGE = 50
_CHART_MINUTES = 60


def admin_of(request: Request) -> Admin:
    admin: Admin = request.app.state.admin
    return admin


def number(label: str, text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise HTTPException(400, f"{label} must be a whole number.") from None


def queues(request: Request) -> Response:
    admin = admin_of(request)
    stats, now = list(admin.store.queues().values()), admin.now()
    # A queue that deletes what it finishes may hold nothing, and still be busy.
    served = {queue for worker in admin.workers() for queue in worker.queues} - {queue.name for queue in stats}
    stats = sorted([*stats, *(admin.queue(name).stats() for name in served)], key=lambda queue: queue.name)
    charts = {queue.name: chart(admin.counts(queue.name, _CHART_MINUTES)) for queue in stats}
    live = sum(worker.is_live(now) for worker in admin.workers())
    return render(request, "queues", queues=stats, charts=charts, live_workers=live)


def queue(request: Request) -> Response:
    admin, query = admin_of(request), request.query_params
    stats = admin.queue(query.get("name", "")).stats()
    state, after = query.get("state", JobState.PENDING), number("after", query.get("after", "0"))
    jobs = admin.previews(stats.name, state, after, _PAGE + 1)
    return render(
        request,
        "queue",
        queue=stats,
        chart=chart(admin.counts(stats.name, _CHART_MINUTES)),
        state=state,
        after=after,
        jobs=[job_view(job, preview=True) for job in jobs[:_PAGE]],
        has_more=len(jobs) > _PAGE,
        now=admin.now(),
    )


def job(request: Request) -> Response:
    admin = admin_of(request)
    found = admin.job(number("The job's id", request.query_params.get("id", "")))
    return render(request, "job", job=job_view(found), now=admin.now())


def streams(request: Request) -> Response:
    return render(request, "streams", streams=admin_of(request).streams())


def schedules(request: Request) -> Response:
    admin, after = admin_of(request), request.query_params.get("after", "")
    found = admin.schedules(after, _PAGE + 1)
    views = [schedule_view(each) | {"later": _later_fires(each)} for each in found[:_PAGE]]
    return render(request, "schedules", schedules=views, after=after, has_more=len(found) > _PAGE, now=admin.now())


def _later_fires(schedule: Schedule) -> list[str]:
    try:
        return list(map(iso, boundaries(schedule.spec, schedule.tz, to_micros(schedule.next_fire_at), 2)))
    except InvalidArgument:  # a zone that this host lacks
        return []


def locks(request: Request) -> Response:
    admin = admin_of(request)
    now = admin.now()
    return render(request, "locks", locks=[lock_view(lock, now) for lock in admin.locks()], most=MAX_LOCKS, now=now)


def workers(request: Request) -> Response:
    admin = admin_of(request)
    now = admin.now()
    return render(request, "workers", workers=[worker_view(worker, now) for worker in admin.workers()], now=now)


def metrics(request: Request) -> Response:
    return Response(_metrics.of_store(admin_of(request)), media_type=_metrics.CONTENT_TYPE)


def health(request: Request) -> Response:
    try:
        admin_of(request).now()
    except AlkstoreError:
        return PlainTextResponse("unhealthy\n", 503)
    return PlainTextResponse("ok\n")
