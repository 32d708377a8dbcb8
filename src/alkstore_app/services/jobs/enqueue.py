"""The one operation that adds jobs: for queues, tasks, workflows, schedules and the command."""

from collections.abc import Sequence

from alkstore_app.services.maintenance import complete_overdue
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import JobRow, JobState
from alkstore_domain.jobs.keys import DEBOUNCE_PREFIX
from alkstore_domain.jobs.options import Alike, NewJob, runs_of_alike
from alkstore_domain.limits import sequences
from alkstore_domain.limits.concurrency import KeyRecheck
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.ports.wakeups import Topic


def enqueue(ports: Ports, jobs: Sequence[NewJob], tx: object = None, added: list[int] | None = None) -> Op[list[int]]:
    """All or nothing. A job that a unique key drops, or a debounce key absorbs, gets the id of the job that is there.

    `tx` is the caller's transaction, if there is one. The ids of the jobs that are new are appended to `added`.
    """
    runs = runs_of_alike(jobs)
    if len(runs) > 1:
        yield ATOMIC
    ids: list[int] = []
    by_unique_key: dict[tuple[str, str], int] = {}
    for run in runs:
        job = run.template
        if job.sequence_key is None and job.unique_key is None:
            new = yield from ports.inserts.insert(run)
            ids += new
        else:
            given, new = yield from _insert_keyed(ports, run, tx, by_unique_key)
            ids += given
        if added is not None:
            added += new
        yield Topic("jobs", job.queue)
    return ids


def _insert_keyed(
    ports: Ports, run: Alike, tx: object, by_unique_key: dict[tuple[str, str], int]
) -> Op[tuple[list[int], list[int]]]:
    """An id for each job, and the ids that are new."""
    job = run.template
    if job.sequence_key is not None:
        yield ATOMIC
    if job.sequence_key is not None and job.sequence_key.startswith(DEBOUNCE_PREFIX):
        job_id, new = yield from _debounce(ports, run[-1], job.sequence_key, tx)  # only the last payload would stay
        ids = [job_id] * len(run)
    elif job.unique_key is None:
        ids = new = yield from ports.inserts.insert(run)
    else:
        key, new = (job.queue, job.unique_key), []
        if key not in by_unique_key:
            by_unique_key[key], new = yield from _insert_unique(ports, run[0], job.unique_key)
        ids = [by_unique_key[key]] * len(run)
    if new and job.sequence_key is not None:
        yield from ports.sequences.joined(KeyRecheck(job.queue, job.sequence_key, new[0]))
    return ids, new


def _debounce(ports: Ports, job: NewJob, key: str, tx: object) -> Op[tuple[int, list[int]]]:
    """Our own transactions are short, so they wait for the key's lock. A caller's may stay open, so it takes none.

    If the key's last job stays locked by another transaction, a new job is added behind it.
    """
    if tx is None:
        yield from ports.sequences.lock_debounce_key(job.queue, key)
    last = yield from ports.sequences.lock_last(job.queue, key)
    absorbed = None if last is None else sequences.debounced(last, job, (yield from ports.now()))
    if absorbed is None:
        new = yield from ports.inserts.insert(Alike(job, [job.payload]))
        return new[0], new
    yield from ports.jobs.update(absorbed)
    yield from ports.sequences.replace_payload(absorbed)
    return absorbed.id, []


def _insert_unique(ports: Ports, job: NewJob, key: str) -> Op[tuple[int, list[int]]]:
    """Returns the job's id or its duplicate's, and the new ids. It retries if the duplicate ends meanwhile."""
    while (added := (yield from ports.inserts.insert_unless_duplicate(job))) is None:
        duplicate = yield from live_duplicate(ports, job.queue, key)
        if duplicate is not None and duplicate.state is JobState.PENDING:
            # The lock makes the duplicate run after the caller's commit, so that it sees their writes.
            duplicate = yield from ports.inserts.lock_pending_duplicate(job.queue, key, shared=True)
        if duplicate is not None:
            return duplicate.id, []
    return added, [added]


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
