"""Everything that a queue handle does."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from alkstore_app.runtime import entropy
from alkstore_app.runtime.events import Stop
from alkstore_app.runtime.procedures import NotYet, Procedure, undo_if_interrupted, wait_for
from alkstore_app.services.jobs.claim import try_claim, undo_claim
from alkstore_app.services.jobs.edit import edit_jobs
from alkstore_app.services.jobs.enqueue import enqueue
from alkstore_app.services.limits.rates import change_control
from alkstore_app.services.maintenance import expire_overdue
from alkstore_domain import validation
from alkstore_domain.decisions import Decision, both, unwrap
from alkstore_domain.errors import Duplicate, JobFailed, JobNotFound, Timeout
from alkstore_domain.jobs import options, transitions
from alkstore_domain.jobs.claim import MAINTENANCE_BATCH, ClaimRequest, check_claim
from alkstore_domain.jobs.history import Attempt, read_history
from alkstore_domain.jobs.job import ENDED, Job, JobRow, JobState, QueueStats, job_row, job_state, page_request
from alkstore_domain.jobs.options import EnqueueOpts, NewJob
from alkstore_domain.jobs.transitions import Editor
from alkstore_domain.limits.rate_limit import rate_limit
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.ports.wakeups import Topic
from alkstore_domain.units import Duration
from alkstore_domain.values.codec import Codec

T = TypeVar("T")


class QueueService(Generic[T]):
    def __init__(self, ports: Ports, template: NewJob, codec: Codec[T]) -> None:
        self.ports = ports
        self.name = template.queue
        self.template = template
        self.codec = codec
        self._job_topics = (Topic("jobs", self.name),)
        self._last_claim_found_work = False
        self._last_checked: tuple[object, object, object, tuple[int, str | None, float]] | None = None

    def new_jobs(self, payloads: Iterable[T], opts: EnqueueOpts) -> Decision[Sequence[NewJob]]:
        return options.for_enqueue(self.template, opts).bind(
            lambda job: self.codec.encode_all(payloads).map(job.with_payloads)
        )

    def enqueue(self, payloads: Iterable[T], opts: EnqueueOpts, tx: object) -> Op[list[int]]:
        if opts:
            return enqueue(self.ports, unwrap(self.new_jobs(payloads, opts)), tx)
        return enqueue(self.ports, self.template.with_payloads(unwrap(self.codec.encode_all(payloads))), tx)

    def claim(
        self, n: int, worker_id: str | None, timeout: Duration | None, stop: Stop | None = None
    ) -> Procedure[list[JobRow]]:
        # The last check is cached: it takes as long as the rest of a claim's Python, and a loop repeats its arguments.
        if (
            (last := self._last_checked) is None
            or last[0] is not n
            or last[1] is not worker_id
            or last[2] is not timeout
        ):
            last = self._last_checked = n, worker_id, timeout, unwrap(check_claim(n, worker_id, timeout))
        count, worker, timeout_s = last[3]
        request = ClaimRequest(self.name, count, worker or entropy.default_worker_id(), entropy.new_token())
        if request.n == 0:
            return []
        poll = partial(try_claim, self.ports, request)
        waiting = wait_for(poll, self._job_topics, timeout_s, expect_work=self._last_claim_found_work, stop=stop)
        jobs = yield from undo_if_interrupted(waiting, partial(undo_claim, self.ports, request))
        # After a job with one of these keys the next claim needs the slow path, so trying the fast one is a waste.
        self._last_claim_found_work = jobs is not None and not (jobs[-1].fair_key or jobs[-1].sequence_key)
        return jobs or []

    def get(self, job_id: int) -> Op[Job[T] | None]:
        return self._get(unwrap(validation.integer("id", job_id)))

    def _get(self, job_id: int) -> Op[Job[T] | None]:
        row = yield from self.ports.jobs.get(self.name, job_id)
        return None if row is None else Job(row, self.codec)

    def history(self, job_id: int) -> Procedure[list[Attempt]]:
        job = yield self.get(job_id)
        return [] if job is None else read_history(job_row(job).history)

    def page(self, state: JobState | str | None, after: int, limit: int) -> Procedure[list[Job[T]]]:
        rows = yield self.ports.jobs.page(self.name, *unwrap(page_request(state, after, limit)))
        return [Job(row, self.codec) for row in rows]

    def edit(self, job_id: int, decide: Editor) -> Op[int]:
        return edit_jobs(self.ports, self.name, [unwrap(validation.integer("id", job_id))], decide)

    def requeue(self, job_id: int) -> Procedure[bool]:
        try:
            return bool((yield self.edit(job_id, transitions.requeue)))
        except Duplicate:  # a job with its unique key was added at the same moment
            return False

    def purge(self, state: JobState | str) -> Procedure[int]:
        """In batches, and only the jobs that exist now, so that it ends however fast others add more."""
        wanted, jobs = unwrap(job_state("state", state)), self.ports.jobs
        last = yield jobs.last_id()
        deleted = after = 0
        while ids := [n for n in (yield jobs.ids(self.name, wanted, after, MAINTENANCE_BATCH)) if n <= last]:
            deleted += yield edit_jobs(self.ports, self.name, ids, partial(transitions.purge, wanted))
            after = ids[-1]
        return deleted

    def set_paused(self, paused: bool) -> Op[None]:
        return change_control(self.ports, self.name, lambda control: control.with_pause(paused))

    def throttle(self, limit: int, per: Duration, burst: int) -> Op[None]:
        rate = unwrap(rate_limit(limit, per, burst))
        return change_control(self.ports, self.name, lambda control: control.with_rate(rate))

    def unthrottle(self) -> Op[None]:
        return change_control(self.ports, self.name, lambda control: control.with_rate(None))

    def wait_result(self, job_id: int, timeout: Duration | None) -> Procedure[Any]:
        job_id, timeout_s = unwrap(both(validation.integer("id", job_id), validation.timeout_s(timeout)))
        ended = yield from wait_for(partial(self._poll_for_end, job_id), (Topic("results", self.name),), timeout_s)
        if ended is None:
            raise Timeout(f"job {job_id} did not finish in time; check that a worker serves queue {self.name!r}")
        if not ended:
            raise JobNotFound(
                f"queue {self.name!r} has no job {job_id}: it was cancelled, is no longer kept, or is in a transaction"
                " that has not committed. To wait for results, give the queue a done_retention_s"
            )
        job = Job(ended[0], self.codec)
        if job.state is JobState.DEAD:
            raise JobFailed(job)
        return job.result

    def _poll_for_end(self, job_id: int, _expect_work: bool) -> Op[list[JobRow] | NotYet]:
        """The job once it has ended, or no job if it is gone."""
        row = yield from self.ports.jobs.get(self.name, job_id)
        if row is not None and row.phase not in ENDED and row.expires_at is not None:
            # With no worker running, no one else would notice the expiry.
            now = yield from self.ports.now()
            if not transitions.has_expired(row, now):
                return NotYet(row.expires_at - now if row.expires_at > now else None)
            yield from expire_overdue(self.ports, self.name)
            row = yield from self.ports.jobs.get(self.name, job_id)
        if row is None:
            return []
        return [row] if row.phase in ENDED else NotYet()

    def stats(self) -> Op[QueueStats]:
        return self.ports.admin.stats(self.name)


def all_stats(ports: Ports, done_limit: int | None = None) -> Op[dict[str, QueueStats]]:
    stats = {}
    for name in (yield from ports.admin.queue_names()):
        stats[name] = yield from ports.admin.stats(name, done_limit)
    return stats
