"""`alkstore doctor`: from facts about a store to what is wrong with it, and the cure."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from attrs import frozen

from alkstore_domain.jobs.job import QueueStats
from alkstore_domain.monitoring.consumers import StreamRecord
from alkstore_domain.monitoring.records import WorkerRecord
from alkstore_domain.store.schema_version import SchemaRevision
from alkstore_domain.units import SECOND, Micros
from alkstore_domain.validation import RESERVED_PREFIX

_MAX_WAL_BYTES = 128 * 1024 * 1024
_MAX_TRANSACTION_AGE: Micros = 600 * SECOND
# The SQLite release that fixed the race between a WAL reset and a commit, and its two backports.
_WAL_RESET_FIXED = (3, 51, 3)
_WAL_RESET_BACKPORTS = ((3, 50, 7), (3, 44, 6))


@frozen
class Finding:
    check: str
    level: Literal["ok", "warning", "problem"]
    message: str
    cure: str | None = None


class OldTransaction(NamedTuple):
    pid: int
    age: Micros


class PreparedTransaction(NamedTuple):
    quoted_id: str
    age: Micros


@frozen
class EngineStatus:
    """Facts about the database. Each engine fills in the fields that apply to it."""

    schema: SchemaRevision
    library_revision: int
    sqlite_version: tuple[int, ...] | None = None
    wal_bytes: int | None = None
    has_vacuum: bool = False
    oldest_transaction: OldTransaction | None = None
    oldest_prepared: PreparedTransaction | None = None
    role_without_stats: str | None = None  # our role, quoted, if it cannot see other roles' sessions


class UnservedWork(NamedTuple):
    """Work that needs a worker: the ready jobs of a queue, or a schedule. `task` is what its payload names."""

    what: str
    queue: str
    task: str | None


def check_engine(facts: EngineStatus) -> Iterator[Finding]:
    if facts.schema.revision == facts.library_revision:
        yield Finding("schema", "ok", f"at revision {facts.schema.revision}")
    else:
        message = f"at revision {facts.schema.revision}, which is newer than this library's {facts.library_revision}"
        yield Finding("schema", "warning", message, "Finish the upgrade of alkstore on every host.")
    if facts.sqlite_version is not None:
        yield _check_sqlite(facts.sqlite_version)
    if facts.wal_bytes is not None:
        size = f"{facts.wal_bytes / 2**20:,.1f} MiB"
        if facts.wal_bytes > _MAX_WAL_BYTES:
            cure = "End the read transaction that some connection keeps open. The WAL shrinks after the next writes."
            yield Finding("wal", "problem", f"has grown to {size}", cure)
        else:
            yield Finding("wal", "ok", size)
    if facts.has_vacuum:
        yield _check_vacuum(facts)


def _check_sqlite(version: tuple[int, ...]) -> Finding:
    name = ".".join(map(str, version))
    if version >= _WAL_RESET_FIXED or any(
        version[:2] == fixed[:2] and version >= fixed for fixed in _WAL_RESET_BACKPORTS
    ):
        return Finding("sqlite", "ok", name)
    message = f"{name} is reported to have a rare race between a WAL reset and a commit"
    return Finding("sqlite", "warning", message, "Use a Python whose SQLite is 3.51.3 or later, 3.50.7 or 3.44.6.")


def _check_vacuum(facts: EngineStatus) -> Finding:
    if (oldest := facts.oldest_transaction) and oldest.age >= _MAX_TRANSACTION_AGE:
        message = f"backend {oldest.pid} has held a transaction for {oldest.age // SECOND:,} s"
        cure = f"End it, if need be with SELECT pg_terminate_backend({oldest.pid})."
        return Finding("vacuum", "problem", f"{message}, so claims get ever slower", cure)
    if (prepared := facts.oldest_prepared) and prepared.age >= _MAX_TRANSACTION_AGE:
        message = f"a two-phase transaction has been prepared for {prepared.age // SECOND:,} s"
        cure = f"End it, with COMMIT PREPARED or ROLLBACK PREPARED {prepared.quoted_id}."
        return Finding("vacuum", "problem", f"{message}, so claims get ever slower", cure)
    if facts.role_without_stats is not None:
        message = "cannot tell whether an old transaction holds it back, because other roles' sessions are hidden"
        return Finding("vacuum", "warning", message, f"GRANT pg_read_all_stats TO {facts.role_without_stats};")
    return Finding("vacuum", "ok", "no old transaction holds it back")


def check_listening(failure: str | None, *, chose_polling: bool = False) -> Finding:
    """`chose_polling` says that the user declared a pooler and gave no direct connection, which is supported."""
    if failure is None:
        return Finding("listen", "ok", "a notification arrived")
    cure = "Behind a pooler, give a direct connection as listen_url. Until then, workers find jobs only by polling."
    return Finding("listen", "warning" if chose_polling else "problem", failure, cure)


def check_workers(unserved: Sequence[UnservedWork], workers: Sequence[WorkerRecord], now: Micros) -> Iterator[Finding]:
    live = [worker for worker in workers if worker.is_live(now)]
    # A queue that nobody serves is one finding, however many tasks wait in it.
    findings = list(dict.fromkeys(finding for work in unserved if (finding := _check_served(work, live))))
    for worker in live:
        if worker.problem is not None:
            cure = "Remove the cause. The worker keeps its finished jobs, and goes on by itself."
            findings.append(Finding("workers", "problem", f"worker {worker.id} is unhealthy: {worker.problem}", cure))
    yield from findings or [Finding("workers", "ok", f"{len(live)} live, and nothing waits for one")]


def _check_served(work: UnservedWork, live: Sequence[WorkerRecord]) -> Finding | None:
    serving = [worker for worker in live if work.queue in worker.queues]
    if work.task is None:
        if serving:
            return None
        # Code that calls `claim` or runs an outbox does not register, so this may be as it should.
        consumer = (
            "outbox.run(), or a worker with its @app.outbox,"
            if work.queue.startswith(RESERVED_PREFIX)
            else "your own consumer"
        )
        message = f"{work.what}: no live worker serves queue {work.queue!r}"
        return Finding("workers", "warning", message, f"Check that {consumer} is running.")
    if not serving:
        message = f"{work.what}: no live worker serves queue {work.queue!r}"
        return Finding("workers", "problem", message, "Start one: alkstore worker module:app")
    if any(work.task in worker.tasks for worker in serving):
        return None
    message = f"{work.what}: no live worker on queue {work.queue!r} knows task {work.task!r}"
    return Finding("workers", "problem", message, "Deploy the code that has it, or remove the jobs or the schedule.")


def check_versions(workers: Sequence[WorkerRecord], now: Micros) -> Iterator[Finding]:
    for worker in workers:
        if worker.is_live(now) and worker.version is None:
            cure = "Upgrade it. What is new in 1.1 needs every worker on 1.1."
            yield Finding("workers", "warning", f"worker {worker.id} runs alkstore 1.0", cure)


def check_dead_jobs(queues: Iterable[QueueStats]) -> Iterator[Finding]:
    for queue in queues:
        if queue.dead:
            message = f"queue {queue.name!r} has {queue.dead:,} dead job{'' if queue.dead == 1 else 's'}"
            cure = "See why with `alkstore jobs list --state dead`, and then requeue or purge them."
            yield Finding("jobs", "warning", message, cure)


def check_halted_keys(queue: QueueStats, named: Mapping[str, int]) -> Iterator[Finding]:
    """`named` has some of the halted keys, each with the id of its dead job."""
    for key, job_id in named.items():
        message = f"order key {key!r} of queue {queue.name!r} is halted by dead job {job_id}"
        cure = f"See why with `alkstore jobs show {job_id}`, then `jobs requeue` or `jobs delete` it. Later jobs wait."
        yield Finding("keys", "problem", message, cure)
    if (more := queue.halted_keys - len(named)) > 0:
        message = f"queue {queue.name!r} has {more:,} more halted order key{'' if more == 1 else 's'}"
        yield Finding("keys", "problem", message, "Find their jobs with `alkstore jobs list --state dead`.")


def check_consumers(streams: Iterable[StreamRecord]) -> Iterator[Finding]:
    for stream in streams:
        for name, consumer in stream.consumers.items():
            who = f"consumer {name!r} of stream {stream.name!r}"
            if (failure := consumer.failure) is not None:
                message = f"{who} has failed attempt {failure.attempts:,} at event {failure.offset}: {failure.summary}"
                cure = (
                    "Fix its handler, or raise alkstore.Fail there to skip the event. Later events wait for this one."
                )
                yield Finding("streams", "problem", message, cure)
            if consumer.lost:
                message = f"{who} has lost {consumer.lost:,} event{'' if consumer.lost == 1 else 's'} to a trim"
                yield Finding("streams", "warning", message, "Trim no further than the slowest consumer's offset.")
