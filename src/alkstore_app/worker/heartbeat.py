"""A worker's record, and its counts. They are written now and then, so they cost nothing per job."""

import os
import socket
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from attrs import evolve

from alkstore_app.runtime import entropy
from alkstore_app.runtime.runtime import Runtime
from alkstore_domain.monitoring.records import ATTEMPT_OUTCOMES, AttemptOutcome, OutcomeCounts, WorkerRecord, minute_of
from alkstore_domain.monitoring.task_stats import TaskCounts, TaskTally, counted_since
from alkstore_domain.ports.runner import ATOMIC, Op

_MAX_RUNNING_SHOWN = 1000


class WorkerHeartbeat:
    def __init__(
        self,
        runtime: Runtime,
        queues: Sequence[str],
        tasks: Iterable[str],
        concurrency: int,
        consumers: Iterable[tuple[str, str]] = (),
    ) -> None:
        self._runtime = runtime
        # Host and pid repeat in containers, and one process may run two workers.
        worker_id = f"{entropy.default_worker_id()}:{entropy.new_token() % 16**6:06x}"
        self.record = WorkerRecord(
            worker_id,
            socket.gethostname(),
            os.getpid(),
            concurrency,
            list(queues),
            sorted(tasks),
            [],
            version=_version(),
            consumers=sorted(consumers),
        )
        self._written: Counter[tuple[str, AttemptOutcome]] = Counter()
        self._written_tasks: Mapping[str, TaskCounts] = {}
        self._writing = threading.Lock()
        self._has_left = False

    def send(
        self,
        totals: Mapping[tuple[str, AttemptOutcome], int],
        running: Iterable[int],
        problem: str | None = None,
        *,
        tallies: Mapping[str, TaskTally] | None = None,
        leaving: bool = False,
    ) -> None:
        """`totals` and `tallies` count from the worker's start."""
        with self._writing:
            if not self._has_left:
                self._has_left = leaving
                new = Counter(totals) - self._written
                tasks = {task: tally.counts() for task, tally in (tallies or {}).items()}
                known = sorted({*self.record.tasks, *tasks})  # an external task may be imported at its first job
                record = evolve(self.record, tasks=known, running=sorted(running)[:_MAX_RUNNING_SHOWN], problem=problem)
                self._runtime.run(self._write(new, counted_since(tasks, self._written_tasks), record, leaving))
                self._written += new
                self._written_tasks = tasks

    def _write(
        self,
        new: Counter[tuple[str, AttemptOutcome]],
        tasks: Mapping[str, TaskCounts],
        record: WorkerRecord,
        leaving: bool,
    ) -> Op[None]:
        ports = self._runtime.ports
        if new or tasks:
            yield ATOMIC
            counts = {queue: OutcomeCounts(*(new[queue, outcome] for outcome in ATTEMPT_OUTCOMES)) for queue, _ in new}
            minute = minute_of((yield from ports.now()))
            yield from ports.workers.add_counts(minute, counts)
            yield from ports.workers.add_task_counts(minute, tasks)
        if leaving:
            yield from ports.workers.deregister(self.record.id)
        else:
            yield from ports.workers.heartbeat(record)


def _version() -> str:
    from importlib import metadata  # slow to import, and only a worker needs it

    try:
        return metadata.version("alkstore")
    except metadata.PackageNotFoundError:  # a frozen or vendored copy
        return "unknown"
