"""Values as plain data, for `--json`, tables and pages. Instants become ISO 8601 text in UTC."""

import json
from datetime import datetime
from typing import Any, TypeAlias

import attrs

from alkstore_domain.errors import CodecError
from alkstore_domain.jobs.job import Job, QueueStats, job_row
from alkstore_domain.monitoring.records import LockRecord, WorkerRecord
from alkstore_domain.schedules import Schedule
from alkstore_domain.streams import StreamEvent
from alkstore_domain.units import Micros, to_datetime

View: TypeAlias = dict[str, Any]


def job_view(job: Job[Any], *, preview: bool = False) -> View:
    view = _properties(job, skip={"payload", "result"})
    if preview:
        return view | {"payload_preview": job_row(job).payload}
    return view | {"payload": _decoded(job, "payload"), "result": _decoded(job, "result")}


def event_view(event: StreamEvent[Any]) -> View:
    return _properties(event, skip={"payload"}) | {"payload": _decoded(event, "payload")}


def schedule_view(schedule: Schedule) -> View:
    return _properties(schedule, skip={"payload"}) | {"payload": _decoded(schedule, "payload")}


def worker_view(worker: WorkerRecord, now: Micros) -> View:
    times = {"started_at": iso(worker.started_at), "seen_at": iso(worker.seen_at)}
    return attrs.asdict(worker) | times | {"live": worker.is_live(now), "state": worker_state(worker, now)}


def worker_state(worker: WorkerRecord, now: Micros) -> str:
    return "lost" if not worker.is_live(now) else "live" if worker.problem is None else "unhealthy"


def lock_view(lock: LockRecord, now: Micros) -> View:
    return {
        "name": lock.name,
        "fence": lock.fence,
        "expires_at": iso(lock.expires_at),
        "expired": lock.expires_at <= now,
    }


def iso(instant: Micros) -> str:
    return to_datetime(instant).isoformat()


def age(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


def printable(text: object, *, lines: bool = False) -> str:
    """Control and direction characters are spelled out, so that users' text cannot steer a terminal or a reader."""
    kept = "\n\t" if lines else ""
    return "".join(c if c.isprintable() or c in kept else c.encode("unicode_escape").decode() for c in str(text))


def pretty(value: object, longest: int) -> str:
    """JSON, indented unless it is long."""
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > longest:
        return f"{printable(text[:longest])}… ({len(text):,} characters in all)"
    return printable(json.dumps(value, ensure_ascii=False, indent=2), lines=True)


def _properties(value: object, skip: set[str]) -> View:
    names = [name for name, member in vars(type(value)).items() if isinstance(member, property) and name not in skip]
    plain = {name: getattr(value, name) for name in names}
    return {name: item.isoformat() if isinstance(item, datetime) else item for name, item in plain.items()}


def _decoded(value: object, attribute: str) -> object:
    try:
        return getattr(value, attribute)
    except CodecError as error:
        return f"<{error}>"


def control_text(stats: QueueStats) -> str:
    throttle = None if stats.throttle is None else f"{stats.throttle.limit} in {stats.throttle.per_s:g} s"
    return ", ".join(filter(None, ("paused" if stats.paused else None, throttle)))
