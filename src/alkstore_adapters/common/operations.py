"""The operator's ports, over either engine's catalog."""

import json
from collections.abc import Mapping

from alkstore_adapters.common.jobs import job_rows
from alkstore_adapters.common.port import SqlPort, column
from alkstore_domain.jobs.job import JobRow, JobState
from alkstore_domain.monitoring.records import LockRecord, OutcomeCounts, WorkerRecord
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Micros

_DESCRIBED = ("host", "pid", "concurrency", "queues", "tasks", "running", "problem")


class SqlRoster(SqlPort):
    def check_in(self, worker: WorkerRecord) -> Op[None]:
        # ASCII-escaped, so that a database in any encoding can store the names in it.
        description = json.dumps({name: getattr(worker, name) for name in _DESCRIBED}, separators=(",", ":"))
        yield self._sql["check_in"](id=worker.id, description=description)

    def check_out(self, worker_id: str) -> Op[None]:
        yield self._sql["check_out"](id=worker_id)

    def workers(self) -> Op[list[WorkerRecord]]:
        workers = []
        for worker_id, started_at, seen_at, description in (yield self._sql["workers"]()):
            described = json.loads(description)  # a newer worker may say more, and an older one less
            fields = {name: described[name] for name in _DESCRIBED if name in described}
            workers.append(WorkerRecord(worker_id, **fields, started_at=started_at, seen_at=seen_at))
        return workers

    def add_counts(self, minute: Micros, counts: Mapping[str, OutcomeCounts]) -> Op[None]:
        for queue in sorted(counts):  # in one order, so that two workers cannot deadlock
            yield self._sql["add_counts"](queue=queue, minute=minute, **counts[queue]._asdict())

    def history(self, queue: str, since: Micros) -> Op[dict[Micros, OutcomeCounts]]:
        return {
            minute: OutcomeCounts(*counts) for minute, *counts in (yield self._sql["history"](queue=queue, since=since))
        }

    def forget(self, workers_after: Micros, history_after: Micros) -> Op[None]:
        for table, age in (("workers", workers_after), ("history", history_after)):
            ((any_old,),) = yield self._sql[f"any_old/{table}"](age=age)
            if any_old:
                yield self._sql[f"forget_old/{table}"](age=age)


class SqlSurvey(SqlPort):
    def queue_of(self, job_id: int) -> Op[str | None]:
        rows = yield self._sql["queue_of_job"](id=job_id)
        return str(rows[0][0]) if rows else None

    def previews(self, queue: str, state: JobState | None, after: int, limit: int) -> Op[list[JobRow]]:
        return job_rows((yield self._sql[f"previews/{state or 'any'}"](queue=queue, after=after, n=limit)))

    def next_ready(self, queue: str, limit: int) -> Op[list[str]]:
        return column((yield self._sql["next_ready"](queue=queue, n=limit)))

    def put_off(self, queue: str, note: str, limit: int) -> Op[list[str]]:
        rows = yield self._sql["next_scheduled"](queue=queue, n=limit)
        return [payload for payload, error in rows if error is not None and error.startswith(note)]

    def locks(self, limit: int) -> Op[list[LockRecord]]:
        return list(map(LockRecord._make, (yield self._sql["all_locks"](n=limit))))

    def stream_names(self) -> Op[list[str]]:
        return sorted(column((yield self._sql["stream_names"]())))
