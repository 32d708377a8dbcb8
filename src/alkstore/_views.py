"""Values as plain data, for `--json`, tables and pages. Instants become ISO 8601 text in UTC."""

import json
import re
from datetime import datetime
from typing import Any, TypeAlias

import attrs

from alkstore._summaries import error_summary as error_summary
from alkstore._summaries import shortened as shortened
from alkstore_domain.errors import CodecError
from alkstore_domain.jobs.job import Job, JobRow, QueueStats, job_row, read_wait
from alkstore_domain.monitoring.counting import MOST_DONE_SHOWN, known_done
from alkstore_domain.monitoring.records import LockRecord, WorkerRecord
from alkstore_domain.monitoring.runs import step_status
from alkstore_domain.schedules import Schedule
from alkstore_domain.streams import StreamEvent
from alkstore_domain.units import Micros, to_datetime
from alkstore_domain.workflows import steps
from alkstore_domain.workflows.steps import StepRow

View: TypeAlias = dict[str, Any]

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def job_view(job: Job[Any], *, preview: bool = False) -> View:
    view = _properties(job, skip={"payload", "result"})
    if preview:
        return view | {"payload_preview": job_row(job).payload}
    return view | {"payload": _decoded(job, "payload"), "result": _decoded(job, "result")}


def step_view(job: JobRow, row: StepRow) -> View:
    step = {name: _plain(value) for name, value in attrs.asdict(steps.view(row), recurse=False).items()}
    return step | {"occurrence": row.occurrence, "status": step_status(job, row), "error_type": row.error_type}


def wait_text(job: JobRow) -> str:
    """What a waiting job waits for, such as "signal 'approval'"."""
    wait = read_wait(job.waiting_for or "")
    return f"{'signal' if wait.kind == 'receive' else wait.kind} {wait.name!r}"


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
    """Hours and days come with the next smaller unit, so that 60 hours is not "3 d"."""
    if seconds is None:
        return ""
    if seconds < 120:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours < 2:
        return f"{hours * 60 + minutes} min"
    if hours < 48:
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    days, hours = divmod(hours, 24)
    return f"{days:,} d {hours} h" if hours else f"{days:,} d"


def printable(text: object, *, lines: bool = False) -> str:
    """Controls and direction overrides are spelled out, so that users' text cannot steer a terminal or a reader.

    Joiners and other invisible characters stay, because emoji and many languages are written with them.
    """
    kept = "\n\t" if lines else ""
    return _CONTROLS.sub(lambda c: c[0] if c[0] in kept else c[0].encode("unicode_escape").decode(), str(text))


def sentence(error: Exception) -> str:
    text = printable(error)
    return f"{text[:1].upper()}{text[1:]}."


def pretty(value: object, longest: int) -> str:
    """JSON, indented unless it is long."""
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > longest:
        return f"{printable(text[:longest])}… ({len(text):,} characters in all)"
    return printable(json.dumps(value, ensure_ascii=False, indent=2), lines=True)


def _properties(value: object, skip: set[str]) -> View:
    names = [name for name, member in vars(type(value)).items() if isinstance(member, property) and name not in skip]
    return {name: _plain(getattr(value, name)) for name in names}


def _plain(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime) else value


def _decoded(value: object, attribute: str) -> object:
    try:
        return getattr(value, attribute)
    except CodecError as error:
        return f"<{error}>"


def jobs_in(stats: QueueStats, state: str) -> str:
    """A count from `Admin.stats`, which has a plus if there are more."""
    if state == "done" and known_done(stats, exact=False) is None:
        return f"{MOST_DONE_SHOWN:,}+"
    return f"{stats.ready + stats.scheduled if state == 'pending' else getattr(stats, state):,}"


def control_text(stats: QueueStats) -> str:
    throttle = None if stats.throttle is None else f"{stats.throttle.limit} in {stats.throttle.per_s:g} s"
    return ", ".join(filter(None, ("paused" if stats.paused else None, throttle)))
