"""The operator's ports, over either engine's catalog."""

import json
from collections.abc import Mapping

from alkstore_adapters.common.jobs import job_rows, to_control
from alkstore_adapters.common.port import SqlPort, column
from alkstore_domain.jobs.job import JobRow, JobState, QueueStats
from alkstore_domain.limits.queue_control import UNRESTRICTED
from alkstore_domain.monitoring.records import LockRecord, OutcomeCounts, WorkerRecord
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.units import SECOND, Micros

_DESCRIBED = ("host", "pid", "concurrency", "queues", "tasks", "running", "problem")


class SqlWorkerRegistry(SqlPort):
    def heartbeat(self, worker: WorkerRecord) -> Op[None]:
        # ASCII-escaped, so that a database in any encoding can store the names in it.
        description = json.dumps({name: getattr(worker, name) for name in _DESCRIBED}, separators=(",", ":"))
        yield self._sql["check_in"](id=worker.id, description=description)

    def deregister(self, worker_id: str) -> Op[None]:
        yield self._sql["check_out"](id=worker_id)

    def all(self) -> Op[list[WorkerRecord]]:
        workers = []
        for worker_id, started_at, seen_at, description in (yield self._sql["workers"]()):
            described = json.loads(description)  # a newer worker may say more, and an older one less
            fields = {name: described[name] for name in _DESCRIBED if name in described}
            workers.append(WorkerRecord(worker_id, **fields, started_at=started_at, seen_at=seen_at))
        return workers

    def add_counts(self, minute: Micros, counts: Mapping[str, OutcomeCounts]) -> Op[None]:
        for queue in sorted(counts):  # in one order, so that two workers cannot deadlock
            yield self._sql["add_counts"](queue=queue, minute=minute, **counts[queue]._asdict())

    def counts(self, queue: str, since: Micros) -> Op[dict[Micros, OutcomeCounts]]:
        return {
            minute: OutcomeCounts(*counts) for minute, *counts in (yield self._sql["history"](queue=queue, since=since))
        }

    def prune(self, workers_after: Micros, counts_after: Micros) -> Op[None]:
        for table, age in (("workers", workers_after), ("history", counts_after)):
            ((any_old,),) = yield self._sql[f"any_old/{table}"](age=age)
            if any_old:
                yield self._sql[f"forget_old/{table}"](age=age)


class SqlAdminQueries(SqlPort):
    def stats(self, queue: str) -> Op[QueueStats]:
        rows = yield self._sql["stats"](queue=queue)
        counts = dict.fromkeys(("ready", "scheduled", "processing", "done", "dead"), 0)
        for heading, count, _ in rows:
            counts[heading] += count
        ages = [age / SECOND for _, _, age in rows if age is not None]
        gates = yield self._sql["read_gate"](queue=queue)
        gate = to_control(*gates[0]) if gates else UNRESTRICTED
        return QueueStats(
            queue, **counts, oldest_ready_age_s=max(ages, default=None), paused=gate.paused, throttle=gate.throttle()
        )

    def queue_names(self) -> Op[list[str]]:
        names = set(column((yield self._sql["gated_queues"]())))
        for index in ("ready", "scheduled", "keyed", "processing", "done", "dead"):
            names.update(column((yield self._sql[f"queue_names/{index}"]())))
        return sorted(names)

    def wipe(self) -> Op[None]:
        yield ATOMIC
        for table in self._sql.dialect.tables:
            yield self._sql[f"wipe/{table}"]()

    def queue_of(self, job_id: int) -> Op[str | None]:
        rows = yield self._sql["queue_of_job"](id=job_id)
        return str(rows[0][0]) if rows else None

    def previews(self, queue: str, state: JobState | None, after: int, limit: int) -> Op[list[JobRow]]:
        return job_rows((yield self._sql[f"previews/{state or 'any'}"](queue=queue, after=after, n=limit)))

    def next_ready(self, queue: str, limit: int) -> Op[list[str]]:
        return column((yield self._sql["next_ready"](queue=queue, n=limit)))

    def deferred(self, queue: str, note: str, limit: int) -> Op[list[str]]:
        rows = yield self._sql["next_scheduled"](queue=queue, n=limit)
        return [payload for payload, error in rows if error is not None and error.startswith(note)]

    def locks(self, limit: int) -> Op[list[LockRecord]]:
        return list(map(LockRecord._make, (yield self._sql["all_locks"](n=limit))))

    def stream_names(self) -> Op[list[str]]:
        return sorted(column((yield self._sql["stream_names"]())))
