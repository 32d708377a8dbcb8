"""Workers and their counts, and the queries of the command line and the dashboard."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from alkstore_adapters.common.queries import Query, Template
from alkstore_adapters.common.repositories.base import Repository, column, delete_if_any, to_json
from alkstore_adapters.common.repositories.limits import to_control
from alkstore_adapters.common.repositories.locks import read_holder
from alkstore_domain.jobs.envelope import called_by, task_of
from alkstore_domain.jobs.history import Reason
from alkstore_domain.jobs.job import JobRow, QueueStats
from alkstore_domain.monitoring.records import LockRecord, OutcomeCounts, WorkerRecord
from alkstore_domain.monitoring.runs import UnreadSignal, child_states
from alkstore_domain.monitoring.task_stats import TaskCounts
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.units import SECOND, Micros

_DESCRIBED = ("host", "pid", "concurrency", "queues", "tasks", "running", "problem", "version", "consumers")


class SqlWorkerRegistry(Repository):
    def heartbeat(self, worker: WorkerRecord) -> Op[None]:
        # ASCII-escaped, so that a database in any encoding can store the names in it.
        description = json.dumps({name: getattr(worker, name) for name in _DESCRIBED}, separators=(",", ":"))
        yield self._sql["upsert_worker"](id=worker.id, description=description)

    def deregister(self, worker_id: str) -> Op[None]:
        yield self._sql["delete_worker"](id=worker_id)

    def all(self) -> Op[list[WorkerRecord]]:
        workers = []
        for worker_id, started_at, seen_at, description in (yield self._sql["all_workers"]()):
            described = json.loads(description)  # a newer worker may store more fields, an older one fewer
            fields = {name: described[name] for name in _DESCRIBED if name in described}
            workers.append(WorkerRecord(worker_id, **fields, started_at=started_at, seen_at=seen_at))
        return workers

    def add_counts(self, minute: Micros, counts: Mapping[str, OutcomeCounts]) -> Op[None]:
        for queue in sorted(counts):  # in one order, so that two workers cannot deadlock
            yield self._sql["add_counts"](queue=queue, minute=minute, **counts[queue]._asdict())

    def counts(self, queue: str, since: Micros) -> Op[dict[Micros, OutcomeCounts]]:
        rows = yield self._sql["read_counts"](queue=queue, since=since)
        return {minute: OutcomeCounts(*counts) for minute, *counts in rows}

    def add_task_counts(self, minute: Micros, counts: Mapping[str, TaskCounts]) -> Op[None]:
        yield ATOMIC
        for task in sorted(counts):  # in one order, so that two workers cannot deadlock
            ((stored,),) = yield self._sql["lock_task_counts"](minute=minute, task=task, empty=_NO_COUNTS)
            merged = _write_counts(_read_counts(stored) + counts[task])
            yield self._sql["write_task_counts"](minute=minute, task=task, counts=merged)

    def task_counts(self, since: Micros) -> Op[Iterator[tuple[Micros, str, TaskCounts]]]:
        rows = yield self._sql["read_task_counts"](since=since)
        # One at a time, since a day's histograms take far more memory decoded than as text.
        return ((minute, task, _read_counts(counts)) for minute, task, counts in rows)

    def claimants(self, job_ids: Sequence[int]) -> Op[dict[int, str]]:
        return dict((yield self._sql["claimants"](ids=to_json(job_ids)))) if job_ids else {}

    def prune(self, workers_after: Micros, counts_after: Micros) -> Op[None]:
        yield from delete_if_any(self._sql["any_old_workers"], self._sql["delete_old_workers"], age=workers_after)
        yield from delete_if_any(self._sql["any_old_counts"], self._sql["delete_old_counts"], age=counts_after)
        yield from delete_if_any(
            self._sql["any_old_task_counts"], self._sql["delete_old_task_counts"], age=counts_after
        )


def _write_counts(counts: TaskCounts) -> str:
    return to_json({"outcomes": counts.outcomes, "wait": counts.wait, "run": counts.run})


def _read_counts(text: str) -> TaskCounts:
    stored = json.loads(text)
    wait, run = (Counter({int(bucket): count for bucket, count in stored[name].items()}) for name in ("wait", "run"))
    return TaskCounts(Counter(stored["outcomes"]), wait, run)


_NO_COUNTS = _write_counts(TaskCounts())


class SqlAdminQueries(Repository):
    def stats(self, queue: str, done_limit: int | None = None) -> Op[QueueStats]:
        rows = yield self._sql["queue_stats"](queue=queue, done_limit=done_limit)
        counts = dict.fromkeys(("ready", "scheduled", "processing", "done", "dead", "halted_keys", "waiting"), 0)
        for field, count, _ in rows:
            counts[field] += count
        oldest_s = max((age / SECOND for _, _, age in rows if age is not None), default=None)
        control = to_control((yield self._sql["read_control"](queue=queue)))
        return QueueStats(
            queue, **counts, oldest_ready_age_s=oldest_s, paused=control.paused, throttle=control.throttle()
        )

    def queue_names(self) -> Op[list[str]]:
        return sorted(column((yield self._sql["queue_names"]())))

    def wipe(self) -> Op[None]:
        yield ATOMIC
        for table in self._sql.dialect.tables:
            if table != "meta":
                yield Query(Template("wipe", "writes", f"DELETE FROM {{@{table}}}"), self._sql)()

    def queue_of(self, job_id: int) -> Op[str | None]:
        rows = yield self._sql["queue_of_job"](id=job_id)
        return str(rows[0][0]) if rows else None

    def next_ready(self, queue: str, limit: int) -> Op[list[str | None]]:
        rows = yield self._sql["next_ready"](queue=queue, n=limit)
        return [task or task_of(payload or "") for task, payload in rows]

    def deferred(self, queue: str, limit: int) -> Op[list[str | None]]:
        rows = yield self._sql["next_scheduled"](queue=queue, n=limit, reason=Reason.UNKNOWN_TASK.value)
        return [task or called_by(payload) for task, payload, reason in rows if reason == Reason.UNKNOWN_TASK]

    def halting_jobs(self, queue: str, limit: int) -> Op[list[JobRow]]:
        return list(map(JobRow._make, (yield self._sql["halting_jobs"](queue=queue, n=limit))))

    def fair_backlogs(self, queue: str, limit: int) -> Op[dict[str, int]]:
        return dict((yield self._sql["fair_backlogs"](queue=queue, n=limit)))

    def unread_signals(self, job_id: int, limit: int) -> Op[list[UnreadSignal]]:
        return list(map(UnreadSignal._make, (yield self._sql["unread_signals_of_job"](id=job_id, n=limit))))

    def child_states(self, parent_id: int, child_ids: Sequence[int]) -> Op[dict[int, str]]:
        if not child_ids:
            return {}
        # The outcomes are read last, so that a child that succeeds between the two reads is in one of them.
        phases = dict((yield self._sql["phases_of_jobs"](ids=to_json(child_ids))))
        succeeded = yield self._sql["succeeded_children"](id=parent_id, low=min(child_ids), high=max(child_ids))
        return child_states(child_ids, phases, set(column(succeeded)))

    def locks(self, limit: int) -> Op[list[LockRecord]]:
        rows = yield self._sql["all_locks"](n=limit)
        return [
            LockRecord(name, fence, until, read_holder(token, holder), name)
            for name, fence, until, token, holder in rows
        ]

    def stream_names(self) -> Op[list[str]]:
        return sorted(column((yield self._sql["stream_names"]())))
