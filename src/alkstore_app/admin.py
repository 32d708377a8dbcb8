"""What the command line and the dashboard need, beyond what programs use."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Unpack

from attrs import evolve

from alkstore_app.api.queue import Queue, service_of
from alkstore_app.api.store import Store, runtime_of
from alkstore_app.runtime import entropy
from alkstore_app.runtime.zones import find_zone
from alkstore_app.services.jobs import bulk, search
from alkstore_app.services.jobs.bulk import Action
from alkstore_app.services.jobs.edit import edit_jobs
from alkstore_app.services.jobs.enqueue import enqueue
from alkstore_app.services.jobs.queue import all_stats
from alkstore_app.services.jobs.scan import Scan
from alkstore_app.services.jobs.search import DeadGroups, SearchPage, Tally
from alkstore_app.services.maintenance import backfill
from alkstore_app.services.schedules import ScheduleService
from alkstore_app.services.workflows import runs
from alkstore_app.services.workflows.waking import wait_is_over
from alkstore_domain import validation
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import AlkstoreError, InvalidArgument, JobNotFound
from alkstore_domain.formulas import next_boundary
from alkstore_domain.jobs import options, transitions
from alkstore_domain.jobs.job import Job, JobState, QueueStats, job_row, read_wait
from alkstore_domain.jobs.keys import ORDER_PREFIX, given_key
from alkstore_domain.jobs.options import OUTBOX_PREFIX, EnqueueOpts, QueueOpts
from alkstore_domain.jobs.search import JobFilter
from alkstore_domain.monitoring import consumers, doctor
from alkstore_domain.monitoring.consumers import StreamRecord
from alkstore_domain.monitoring.counting import done_limit
from alkstore_domain.monitoring.doctor import Finding, UnservedWork
from alkstore_domain.monitoring.obstacles import Obstacle, Surroundings, obstacles
from alkstore_domain.monitoring.records import LockRecord, OutcomeCounts, WorkerRecord, minute_of
from alkstore_domain.monitoring.runs import RunRecord, UnreadSignal
from alkstore_domain.monitoring.task_stats import TaskCounts, TaskStats
from alkstore_domain.schedules import Schedule, check_spec
from alkstore_domain.units import MINUTE, Micros, to_datetime
from alkstore_domain.workflows.steps import StepRow, spawned

MAX_LOCKS = 1000
MAX_SIGNALS = 20
_BATCH_JOBS = 5000
_BATCH_CHARACTERS = 2**20
_JOBS_SAMPLED = 200
_KEYS_NAMED = 10
_MOST_HOLDERS = 200
_PROBE_WAIT_S = 3


class Admin:
    def __init__(self, store: Store) -> None:
        self.store = store
        runtime = runtime_of(store)
        self._run, self._ports, self._codec = runtime.run, runtime.ports, runtime.codec()
        self._drive = runtime.drive

    def now(self) -> Micros:
        return self._run(self._ports.now())

    def queue(self, name: str, **opts: Unpack[QueueOpts]) -> Queue[Any]:
        """Takes any name that `store.queues()` shows, including the reserved name of an outbox's queue."""
        if isinstance(name, str) and name.startswith(OUTBOX_PREFIX):
            return self.store.outbox(name.removeprefix(OUTBOX_PREFIX), **opts).queue
        return self.store.queue(name, **opts)

    def backfill(self) -> int:
        """Store the task of every job that 1.0 wrote. Returns how many jobs that was."""
        return runtime_of(self.store).drive(backfill(self._ports))

    def stats(self, name: str) -> QueueStats:
        """It stops counting done jobs at a limit, so read their number with `known_done`."""
        return self._run(self._ports.admin.stats(self.queue(name).name, done_limit(exact=False)))

    def queues(self, *, exact: bool = False) -> dict[str, QueueStats]:
        """The `stats` of every queue or, if `exact`, `store.queues()`."""
        return self._run(all_stats(self._ports, done_limit(exact)))

    def queue_names(self) -> list[str]:
        return self._run(self._ports.admin.queue_names())

    def job(self, job_id: int) -> Job[Any]:
        queue = self._run(self._ports.admin.queue_of(unwrap(validation.integer("id", job_id))))
        job = None if queue is None else self.queue(queue).get_job(job_id)
        if job is None:
            raise JobNotFound(f"there is no job {job_id}; it may have been cancelled, or be done and no longer kept")
        return job

    def search(
        self,
        wanted: JobFilter,
        before: int | None = None,
        limit: int = 50,
        budget_s: float = math.inf,
        *,
        after: int | None = None,
    ) -> SearchPage:
        """The matches just below the id `before`, or just above `after`. It gives what it has when the time is up."""
        low = 1 if after is None else unwrap(validation.integer("after", after)) + 1
        high = validation.INT64_MAX if before is None else unwrap(validation.integer("before", before)) - 1
        scan = Scan(self._ports, wanted, low, high, newest_first=after is None)
        page_size = unwrap(validation.positive_integer("limit", limit))
        return self._drive(search.read_page(scan, self._codec, page_size, budget_s))

    def dead_groups(self, wanted: JobFilter, budget_s: float = math.inf) -> DeadGroups:
        """The dead jobs that match the rest of the filter, counted by queue, task and error type."""
        return self._drive(search.dead_groups(self._ports, wanted, budget_s))

    def last_job_id(self) -> int:
        """Pass it as `through`, so that a change spares the jobs that came after the count that a person approved."""
        return self._run(self._ports.jobs.last_id())

    def count_matches(self, wanted: JobFilter, budget_s: float = math.inf) -> Tally:
        return self._drive(search.count(Scan(self._ports, wanted), budget_s))

    def count_changes(
        self, wanted: JobFilter, action: Action, through: int | None = None, budget_s: float = math.inf
    ) -> Tally:
        """How many of the matches `change_all` would try to change."""
        last = unwrap(validation.optional(validation.integer, "through", through))
        return self._drive(bulk.count_changes(self._ports, wanted, action, last, budget_s))

    def change_all(self, wanted: JobFilter, action: Action, through: int | None = None) -> int:
        last = unwrap(validation.optional(validation.integer, "through", through))
        return self._drive(bulk.change_all(self._ports, wanted, action, last))

    def change_one(self, job: Job[Any], action: Action) -> bool:
        return self._drive(bulk.change_one(self._ports, job_row(job), action))

    def unique_key_holder(self, job: Job[Any]) -> int | None:
        """The id of the live job that has this job's unique key, and so keeps it from being requeued."""
        if job.unique_key is None:
            return None
        holder = self._run(self._ports.inserts.find_duplicate(job.queue, job.unique_key))
        return None if holder is None else holder.id

    def halted_keys(self, queue: QueueStats) -> dict[str, int]:
        """The first few order keys that a dead job halts, each with that job's id."""
        jobs = self._run(self._ports.admin.halting_jobs(queue.name, _KEYS_NAMED)) if queue.halted_keys else []
        return {given_key(ORDER_PREFIX, job.sequence_key) or "": job.id for job in jobs}

    def fair_backlogs(self, queue: QueueStats) -> dict[str, int]:
        """The few fair keys that have the most jobs waiting for their turn, largest first, each with that number."""
        return self._run(self._ports.admin.fair_backlogs(queue.name, _KEYS_NAMED)) if queue.ready else {}

    def obstacles(self, job: Job[Any]) -> list[Obstacle]:
        """Why the job is not running."""
        holders = []
        if (key := job.concurrency_key) is not None:
            running = JobFilter(queue=job.queue, state=JobState.PROCESSING, key=key)
            holders = [
                each.id for each in self.search(running, limit=_MOST_HOLDERS).jobs if each.concurrency_key == key
            ]
        row = job_row(job)
        first = self._run(self._ports.sequences.first(job.queue, row.sequence_key)) if row.sequence_key else None
        around = Surroundings(self.stats(job.queue), self.workers(), holders, first)
        if row.waiting_for is not None:
            around = around._replace(
                wait_is_over=self._run(wait_is_over(self._ports, job.id, wait := read_wait(row.waiting_for))),
                awaited_child=self._run(self._ports.waits.first_live_child(job.id)) if wait.kind == "join" else None,
            )
        return obstacles(row, around, self.now())

    def run_record(self, job: Job[Any]) -> RunRecord:
        steps = self._run(self._ports.workflows.steps(job.id))
        return RunRecord(job_row(job), steps, self.unread_signals(job))

    def unread_signals(self, job: Job[Any]) -> Sequence[UnreadSignal]:
        """The first few."""
        return self._run(self._ports.admin.unread_signals(job.id, MAX_SIGNALS))

    def child_states(self, parent_id: int, spawn: StepRow) -> dict[int, str]:
        return self._run(self._ports.admin.child_states(parent_id, spawned(spawn).ids))

    def jobs(self, ids: Sequence[int]) -> list[Job[Any]]:
        """Those of them that exist."""
        return [Job(row, self._codec) for row in self._run(self._ports.search.read(ids))]

    def send(self, job: Job[Any], name: str, payload: object, key: str | None) -> bool:
        """Whether the job is still live."""
        return self._run(runs.send(self._ports, self._codec, job.id, name, payload, key))

    def retry_from(self, job: Job[Any], step: StepRow) -> bool:
        """Forget that call and those after it, and run the job again. Returns whether it did."""
        return self._drive(runs.retry(self._ports, job.queue, job.id, step.name, step.occurrence))

    def edit(self, job: Job[Any], decide: transitions.Editor) -> bool:
        """Whether `decide` changed the job."""
        return bool(self._run(edit_jobs(self._ports, job.queue, [job.id], decide)))

    def enqueue_encoded(
        self, queue: Queue[Any], payloads: Iterable[str], opts: EnqueueOpts, added: Callable[[list[int]], object]
    ) -> None:
        """All or nothing, with one batch in memory at a time. `added` gets each batch's ids, before the commit."""
        template = unwrap(options.for_enqueue(service_of(queue).template, opts))
        with self.store.transaction() as tx:
            for batch in _batches(payloads):
                added(self._run(enqueue(self._ports, template.with_payloads(batch), tx), tx))

    def counts(self, queue: str, minutes: int) -> dict[Micros, OutcomeCounts]:
        """Every minute up to this one, oldest first."""
        span = self._last_minutes(minutes)
        stored = self._run(self._ports.workers.counts(queue, span[0]))
        return {minute: stored.get(minute, OutcomeCounts()) for minute in span}

    def task_series(self, minutes: int, step: int = 1) -> dict[str, dict[Micros, TaskStats]]:
        """For each task that has run in that time: every period of `step` minutes up to now, oldest first."""
        starts = self._last_minutes(minutes)[::step]
        totals: defaultdict[tuple[str, Micros], TaskCounts] = defaultdict(TaskCounts)
        for minute, task, counts in self._run(self._ports.workers.task_counts(starts[0])):
            totals[task, minute - (minute - starts[0]) % starts.step] += counts
        return {
            task: {start: totals[task, start].stats() for start in starts}
            for task in sorted({task for task, _ in totals})
        }

    def _last_minutes(self, minutes: int) -> range:
        last = minute_of(self.now())
        return range(last - (minutes - 1) * MINUTE, last + 1, MINUTE)

    def workers(self) -> list[WorkerRecord]:
        """A worker's record is as old as its last heartbeat, so the jobs that it no longer holds are left out."""
        workers = self._run(self._ports.workers.all())
        claimants = self._run(self._ports.workers.claimants([job for worker in workers for job in worker.running]))
        return [evolve(w, running=[job for job in w.running if claimants.get(job) == w.id]) for w in workers]

    def locks(self) -> list[LockRecord]:
        locks, streams = self._run(self._ports.admin.locks(MAX_LOCKS)), self._run(self._ports.admin.stream_names())
        return [lock._replace(label=consumers.lock_label(lock.name, streams)) for lock in locks]

    def run_schedule(self, name: str) -> int | None:
        """Enqueue the schedule's job now. Returns the job's id, or `None` if there is no such schedule."""
        return self._run(ScheduleService(self._ports, self._codec).run_now(name))

    def schedules(self, after_name: str, limit: int) -> list[Schedule]:
        """A page of the schedules, by name."""
        rows = self._run(self._ports.schedules.page(after_name and unwrap(validation.key("after", after_name)), limit))
        return [Schedule(row, self._codec) for row in rows]

    def streams(self) -> list[StreamRecord]:
        now, records = self.now(), []
        live = [worker for worker in self._run(self._ports.workers.all()) if worker.is_live(now)]
        for name in self._run(self._ports.admin.stream_names()):
            # The offsets are read last. Events that are handled and then trimmed meanwhile would seem lost otherwise.
            stream = self.store.stream(name)
            head, oldest = stream.head(), stream.read_since(0, limit=1)
            kept = max(0, head - oldest[0].offset + 1) if oldest else 0
            stored = self._run(self._ports.offsets.problems(name))
            records.append(consumers.stream_record(name, head, kept, stored, live))
        return records

    def diagnose(self) -> list[Finding]:
        settings = runtime_of(self.store).settings
        chose_polling = settings.pooler and not settings.listen_url
        workers, now, queues = self.workers(), self.now(), self.queues().values()
        return [
            *doctor.check_engine(self._run(self._ports.introspection.status())),
            doctor.check_listening(self._probe_listening(), chose_polling=chose_polling),
            *doctor.check_workers(list(self._unserved()), workers, now),
            *doctor.check_versions(workers, now),
            *doctor.check_dead_jobs(queues),
            *(finding for queue in queues for finding in doctor.check_halted_keys(queue, self.halted_keys(queue))),
            *doctor.check_consumers(self.streams()),
        ]

    def _probe_listening(self) -> str | None:
        channel = f"alkstore doctor {entropy.new_token()}"
        try:
            with self.store.listen(channel) as listener:
                self.store.notify(channel)
                return None if listener.recv(timeout=_PROBE_WAIT_S) else "a notification did not arrive"
        except AlkstoreError as error:
            return str(error)

    def _unserved(self) -> Iterator[UnservedWork]:
        for name, stats in self.queues().items():
            if stats.ready and not stats.paused:
                tasks = self._run(self._ports.admin.next_ready(name, _JOBS_SAMPLED))
                for task in dict.fromkeys(tasks) or [None]:
                    yield UnservedWork(f"{stats.ready:,} ready job{'' if stats.ready == 1 else 's'}", name, task)
            if stats.scheduled and not stats.paused:
                tasks = self._run(self._ports.admin.deferred(name, _JOBS_SAMPLED))
                for task in dict.fromkeys(tasks):
                    yield UnservedWork("jobs that workers have put off", name, task)
        for schedule in self._run(self._ports.schedules.all()):
            if not schedule.paused:
                yield UnservedWork(f"schedule {schedule.name!r}", schedule.job.queue, schedule.job.task)


def _batches(payloads: Iterable[str]) -> Iterator[list[str]]:
    batch, characters = [], 0
    for payload in payloads:
        batch.append(payload)
        characters += len(payload)
        if len(batch) == _BATCH_JOBS or characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def boundaries(spec: str, tz: str, after: Micros, count: int) -> list[Micros]:
    zone, found = unwrap(find_zone(tz).bind(lambda zone: check_spec(spec, zone).map(lambda _: zone))), [after]
    try:
        for _ in range(count):
            found.append(next_boundary(spec, zone, found[-1], after))
        to_datetime(found[-1]).astimezone(zone)
    except OverflowError:
        raise InvalidArgument(f"{count} fires of {spec!r} go past the year 9999; ask for fewer") from None
    return found[1:]
