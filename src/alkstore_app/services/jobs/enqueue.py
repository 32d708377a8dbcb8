"""The one way in for jobs: from queues, tasks, schedules and the command."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter, itemgetter

from alkstore_app.services.maintenance import complete_overdue
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import JobRow, JobState
from alkstore_domain.jobs.keys import DEBOUNCE_PREFIX
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.limits import sequences
from alkstore_domain.limits.concurrency import KeyRecheck
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.ports.wakeups import Topic

_queue_of = attrgetter("queue")
_unique_key_of = attrgetter("unique_key")
_sequence_key_of = attrgetter("sequence_key")


def enqueue(ports: Ports, jobs: Sequence[NewJob], tx: object = None, added: list[int] | None = None) -> Op[list[int]]:
    """All or nothing. A job that a unique key drops, or a debounce key absorbs, gets the id of the job that is there.

    `tx` is the caller's transaction, if there is one. The ids of the jobs that are new are appended to `added`.
    """
    if any(map(_unique_key_of, jobs)) or any(map(_sequence_key_of, jobs)):
        ids, new = yield from _insert_keyed(ports, jobs, tx)
    else:
        ids = new = (yield from ports.inserts.insert(jobs)) if jobs else []
    for queue in set(map(_queue_of, jobs)):
        yield Topic("jobs", queue)
    if added is not None:
        added += new
    return ids


def _insert_keyed(ports: Ports, jobs: Sequence[NewJob], tx: object) -> Op[tuple[list[int], list[int]]]:
    sequence_keys = {(job.queue, job.sequence_key) for job in jobs if job.sequence_key is not None}
    if sequence_keys or len(jobs) > 1:
        yield ATOMIC
    ids: list[int] = []
    new: list[int] = []
    by_unique_key: dict[tuple[str, str], int] = {}
    for _, alike in groupby(jobs, itemgetter(slice(-1))):  # jobs that differ only in their payloads
        group = list(alike)
        queue, unique_key, sequence_key = group[0].queue, group[0].unique_key, group[0].sequence_key
        if sequence_key is not None and sequence_key.startswith(DEBOUNCE_PREFIX):  # only the last payload would stay
            job_id, is_new = yield from _debounce(ports, group[-1], sequence_key, tx)
        elif unique_key is None:
            ids += (inserted := (yield from ports.inserts.insert(group)))
            new += inserted
            continue
        elif (queue, unique_key) in by_unique_key:
            job_id, is_new = by_unique_key[queue, unique_key], False
        else:
            job_id, is_new = yield from _insert_unique(ports, group[0], unique_key)
            by_unique_key[queue, unique_key] = job_id
        ids += [job_id] * len(group)
        new += [job_id] * is_new
    if sequence_keys and new:
        yield from ports.concurrency.add_rechecks([KeyRecheck(queue, key, new[0]) for queue, key in sequence_keys])
    return ids, new


def _debounce(ports: Ports, job: NewJob, key: str, tx: object) -> Op[tuple[int, bool]]:
    """Our own short transactions queue up at the key. A caller's may stay open, so no one waits for it.

    Where that leaves the last job out of reach, a new one is added behind it.
    """
    if tx is None:
        yield from ports.sequences.lock_debounce_key(job.queue, key)
    last = yield from ports.sequences.lock_last(job.queue, key)
    absorbed = None if last is None else sequences.debounced(last, job, (yield from ports.now()))
    if absorbed is None:
        return (yield from ports.inserts.insert([job]))[0], True
    yield from ports.jobs.update(absorbed)
    yield from ports.sequences.replace_payload(absorbed)
    return absorbed.id, False


def _insert_unique(ports: Ports, job: NewJob, key: str) -> Op[tuple[int, bool]]:
    """It goes round again if the duplicate ends between two statements."""
    while (added := (yield from ports.inserts.insert_unless_duplicate(job))) is None:
        duplicate = yield from live_duplicate(ports, job.queue, key)
        if duplicate is not None and duplicate.state is JobState.PENDING:
            # The lock makes the duplicate run after the caller's commit, so that it sees their writes.
            duplicate = yield from ports.inserts.lock_pending_duplicate(job.queue, key, shared=True)
        if duplicate is not None:
            return duplicate.id, False
    return added, True


def live_duplicate(ports: Ports, queue: str, key: str) -> Op[JobRow | None]:
    """The pending or processing job that has this unique key. One that has expired goes dead here instead."""
    yield ATOMIC
    job = yield from ports.inserts.find_duplicate(queue, key)
    if job is None or job.expires_at is None:
        return job
    now = yield from ports.now()
    if not transitions.has_expired(job, now):
        return job
    job = yield from ports.inserts.lock_pending_duplicate(queue, key, shared=False)
    if job is not None and transitions.has_expired(job, now):
        yield from complete_overdue(ports, [transitions.expire(job)])
        return None
    return job
