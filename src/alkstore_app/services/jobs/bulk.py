"""Changing every job that matches a filter, in short transactions."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, TypeAlias

from attrs import evolve

from alkstore_app.runtime.procedures import Procedure, Sleep
from alkstore_app.services.jobs.edit import edit_jobs
from alkstore_app.services.jobs.scan import READ_JOBS, BatchSize, Scan
from alkstore_app.services.jobs.search import Tally, count
from alkstore_domain.errors import Duplicate
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import JobRow, JobState
from alkstore_domain.jobs.search import JobFilter, matches
from alkstore_domain.jobs.transitions import Editor
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import ATOMIC, Op

Action: TypeAlias = Literal["requeue", "cancel", "run_now", "purge"]

_TRANSACTION_S = 0.02
# A writer that waits for SQLite tries every 4 ms, so a pause this long gives it a turn.
_PAUSE_S = 0.006


class _Change(NamedTuple):
    decide: Editor
    # Set if the action applies to jobs in only one state. The scan then skips the others.
    state: JobState | None
    # Jobs that become due go oldest first, so that they run in their old order. Deletion starts far from the workers.
    newest_first: bool


_CHANGES: dict[Action, _Change] = {
    "requeue": _Change(transitions.requeue, JobState.DEAD, newest_first=False),
    "run_now": _Change(transitions.run_now, JobState.PENDING, newest_first=False),
    "cancel": _Change(transitions.cancel, None, newest_first=True),
    "purge": _Change(lambda job, now: transitions.purge(job.state, job, now), None, newest_first=True),
}


def count_changes(
    ports: Ports, wanted: JobFilter, action: Action, through: int | None, budget_s: float
) -> Procedure[Tally]:
    """How many of the matches the action applies to."""
    change, now = _CHANGES[action], (yield ports.now())
    scan = yield from _scan(ports, wanted, change, through)
    return (yield from count(scan, budget_s, lambda row: change.decide(row, now) is not None))


def change_all(ports: Ports, wanted: JobFilter, action: Action, through: int | None = None) -> Procedure[int]:
    """It stops at the id `through`, by default the newest job's, so that it ends however fast jobs are added."""
    change, size = _CHANGES[action], BatchSize(10, READ_JOBS, _TRANSACTION_S)
    scan = yield from _scan(ports, wanted, change, through)
    changed, is_first = 0, True
    while not scan.finished:
        rows = yield from scan.step(size.jobs)
        now = yield ports.now()
        if batch := [row for row in rows if change.decide(row, now) is not None]:
            if not is_first:
                yield Sleep(_PAUSE_S)
            began = time.monotonic()
            changed += yield from _change_batch(ports, wanted, batch, change.decide)
            size.record(len(batch), time.monotonic() - began)
            is_first = False
    return changed


def change_one(ports: Ports, job: JobRow, action: Action) -> Procedure[bool]:
    with suppress(Duplicate):
        return bool((yield edit_jobs(ports, job.queue, [job.id], _CHANGES[action].decide)))
    return False


def _scan(ports: Ports, wanted: JobFilter, change: _Change, through: int | None) -> Procedure[Scan]:
    last = (yield ports.jobs.last_id()) if through is None else through
    return Scan(ports, evolve(wanted, state=wanted.state or change.state), high=last, newest_first=change.newest_first)


def _change_batch(ports: Ports, wanted: JobFilter, batch: Sequence[JobRow], decide: Editor) -> Procedure[int]:
    with suppress(Duplicate):
        return int((yield _edit_matches(ports, wanted, batch, decide)))
    # A job with one of these unique keys was added at the same moment. That must not hold back the others.
    changed = 0
    for row in batch:
        with suppress(Duplicate):
            changed += yield _edit_matches(ports, wanted, [row], decide)
    return changed


def _edit_matches(ports: Ports, wanted: JobFilter, batch: Sequence[JobRow], decide: Editor) -> Op[int]:
    """A job that has changed since the scan read it is tested again, now that it is locked."""
    yield ATOMIC
    scanned = {row.id: row for row in batch}
    by_queue: dict[str, list[int]] = {}
    for row in (yield from ports.search.lock(list(scanned))):
        if row == scanned[row.id] or matches(wanted, row):
            by_queue.setdefault(row.queue, []).append(row.id)
    changed = 0
    for queue, ids in sorted(by_queue.items()):
        changed += yield from edit_jobs(ports, queue, ids, decide)
    return changed
