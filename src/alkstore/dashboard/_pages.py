"""The pages about the store as a whole. Starlette runs pages on threads, so they may block."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from alkstore import _metrics
from alkstore._views import event_view, iso, schedule_view, worker_view
from alkstore.dashboard._charts import column_chart
from alkstore.dashboard._masking import masked_event
from alkstore.dashboard._rendering import render
from alkstore.dashboard._state import admin_of, dashboard_of
from alkstore_app.admin import MAX_LOCKS, Admin, boundaries
from alkstore_domain.errors import AlkstoreError, InvalidArgument
from alkstore_domain.monitoring.consumers import ConsumerFailure
from alkstore_domain.monitoring.obstacles import why_overdue
from alkstore_domain.schedules import Schedule
from alkstore_domain.units import to_micros

PAGE_SIZE = 50
CHART_MINUTES = 60


def served_queues(admin: Admin) -> set[str]:
    now = admin.now()
    return {queue for worker in admin.workers() if worker.is_live(now) for queue in worker.queues}


def queues(request: Request) -> Response:
    admin = admin_of(request)
    served, now = served_queues(admin), admin.now()
    # A queue that deletes what it finishes may hold nothing, and still be busy.
    stats = [admin.stats(name) for name in sorted({*admin.queue_names(), *served})]
    charts = {queue.name: column_chart(admin.counts(queue.name, CHART_MINUTES)) for queue in stats}
    live = sum(worker.is_live(now) for worker in admin.workers())
    failing = [
        (stream.name, name, consumer)
        for stream in admin.streams()
        for name, consumer in stream.consumers.items()
        if consumer.failure
    ]
    return render(request, "queues", queues=stats, charts=charts, served=served, live_workers=live, failing=failing)


def streams(request: Request) -> Response:
    admin = admin_of(request)
    records = admin.streams()
    failed_events = {
        (stream.name, name): _failed_event(request, stream.name, consumer.failure)
        for stream in records
        for name, consumer in stream.consumers.items()
        if consumer.failure is not None
    }
    return render(request, "streams", streams=records, failed_events=failed_events, now=admin.now())


def _failed_event(request: Request, stream: str, failure: ConsumerFailure) -> tuple[object, str]:
    """Its payload and its error, as they may be shown."""
    events = admin_of(request).store.stream(stream).read_since(failure.offset - 1, limit=1)
    if not events or events[0].offset != failure.offset:
        return None, "The event has just been trimmed."
    payload, mask = event_view(events[0])["payload"], dashboard_of(request).mask
    return (payload, failure.error) if mask is None else masked_event(payload, failure.error, mask)


def schedules(request: Request) -> Response:
    admin, after = admin_of(request), request.query_params.get("after", "")
    found, workers, now = admin.schedules(after, PAGE_SIZE + 1), admin.workers(), admin.now()
    views = [
        schedule_view(each) | {"later": _later_fires(each), "overdue": why_overdue(each, workers, now)}
        for each in found[:PAGE_SIZE]
    ]
    return render(request, "schedules", schedules=views, after=after, has_more=len(found) > PAGE_SIZE, now=now)


def _later_fires(schedule: Schedule) -> list[str]:
    try:
        return list(map(iso, boundaries(schedule.spec, schedule.tz, to_micros(schedule.next_fire_at), 2)))
    except InvalidArgument:  # a zone that this host lacks
        return []


def locks(request: Request) -> Response:
    admin = admin_of(request)
    return render(request, "locks", locks=admin.locks(), most=MAX_LOCKS, now=admin.now())


def workers(request: Request) -> Response:
    admin = admin_of(request)
    now = admin.now()
    return render(request, "workers", workers=[worker_view(worker, now) for worker in admin.workers()], now=now)


def metrics(request: Request) -> Response:
    if (exact := request.query_params.get("exact", "true")) not in ("true", "false"):
        raise InvalidArgument(f"exact must be true or false, not {exact!r}")
    text = _metrics.of_store(admin_of(request), name_keys=dashboard_of(request).may_name_keys, exact=exact == "true")
    return Response(text, media_type=_metrics.CONTENT_TYPE)


def health(request: Request) -> Response:
    try:
        admin_of(request).now()
    except AlkstoreError:
        return PlainTextResponse("unhealthy\n", 503)
    return PlainTextResponse("ok\n")
