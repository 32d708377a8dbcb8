"""Everything that a queue handle does. Each method checks its arguments before it returns an operation."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Generic, TypeVar

from alkstore_app.runtime import entropy
from alkstore_app.runtime.procedures import NotYet, Procedure, Stop, then_wake, undo_if_interrupted, wait_for
from alkstore_app.services.jobs.claim import give_back, try_claim
from alkstore_app.services.jobs.complete import delete
from alkstore_app.services.jobs.enqueue import add_unique, live_twin
from alkstore_app.services.limits.rates import change_gate
from alkstore_app.services.maintenance import expire_overdue
from alkstore_domain import validation
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import Duplicate, InvalidArgument, JobFailed, JobNotFound, Timeout
from alkstore_domain.jobs import options, transitions
from alkstore_domain.jobs.claim import MAINTENANCE_BATCH, ClaimRequest, claim_request
from alkstore_domain.jobs.job import Job, JobRow, JobState, QueueStats, job_state
from alkstore_domain.jobs.options import EnqueueOpts, NewJob, Stamps
from alkstore_domain.jobs.transitions import Revive
from alkstore_domain.limits import rate_limit
from alkstore_domain.polling import patience
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.ports.wakeups import Topic
from alkstore_domain.units import Duration
from alkstore_domain.values.codec import Codec

T = TypeVar("T")


class QueueService(Generic[T]):
    def __init__(self, ports: Ports, name: str, stamps: Stamps, codec: Codec[T]) -> None:
        self.ports = ports
        self.name = name
        self.stamps = stamps
        self.codec = codec
        self.jobs_topic = Topic("jobs", name)
        self._results_topic = Topic("results", name)
        self._plain_draft = unwrap(options.draft(name, stamps))
        self._last_claim_found_work = False

    def enqueue(self, payloads: Iterable[T], opts: EnqueueOpts) -> Op[list[int]]:
        draft = unwrap(options.draft(self.name, self.stamps, **opts)) if opts else self._plain_draft
        return add_jobs(self.ports, draft, encode_all(self.codec, payloads))

    def plan(self, n: int, worker_id: str | None) -> ClaimRequest:
        worker = entropy.default_worker_id() if worker_id is None else worker_id
        return unwrap(claim_request(self.name, n, worker, entropy.new_token()))

    def claim(self, plan: ClaimRequest, timeout: Duration | None, stop: Stop | None = None) -> Procedure[list[JobRow]]:
        timeout_s = 0.0 if type(timeout) is int and timeout == 0 else unwrap(patience(timeout))
        if plan.n == 0:
            return []
        look = partial(try_claim, self.ports, plan)
        waiting = wait_for(look, (self.jobs_topic,), timeout_s, hopeful=self._last_claim_found_work, stop=stop)
        jobs = yield from undo_if_interrupted(waiting, partial(give_back, self.ports, plan))
        self._last_claim_found_work = jobs is not None
        return jobs or []

    def get(self, job_id: int) -> Op[Job[T] | None]:
        return self._get(validation.integer("id", job_id))

    def _get(self, job_id: int) -> Op[Job[T] | None]:
        row = yield from self.ports.inspection.get(self.name, job_id)
        return None if row is None else Job(row, self.codec)

    def page(self, state: JobState | str | None, after: int, limit: int) -> Procedure[list[Job[T]]]:
        wanted = None if state is None else job_state(state)
        after, limit = validation.integer("after", after), validation.count("limit", limit)
        rows = yield self.ports.inspection.page(self.name, wanted, after, limit)
        return [Job(row, self.codec) for row in rows]

    def cancel(self, job_id: int) -> Op[int]:
        return delete(
            self.ports, self.name, self.ports.administration.cancel(self.name, validation.integer("id", job_id))
        )

    def requeue(self, job_id: int) -> Procedure[bool]:
        revival = unwrap(transitions.requeue(self.name, job_id))
        try:
            return bool((yield then_wake(self._revive(revival), self.jobs_topic)))
        except Duplicate:  # a twin was added at the same moment
            return False

    def _revive(self, revival: Revive) -> Op[bool]:
        job = yield from self.ports.inspection.get(self.name, revival.id)
        if job is not None and job.unique_key is not None and job.phase == "dead":
            yield from live_twin(self.ports, self.name, job.unique_key)
        return (yield from self.ports.administration.revive(revival))

    def set_paused(self, paused: bool) -> Op[None]:
        return change_gate(self.ports, self.name, lambda gate: gate.with_pause(paused))

    def throttle(self, limit: int, per: Duration, burst: int) -> Op[None]:
        rate = unwrap(rate_limit.rate(limit, per, burst))
        return change_gate(self.ports, self.name, lambda gate: gate.with_rate(rate))

    def unthrottle(self) -> Op[None]:
        return change_gate(self.ports, self.name, lambda gate: gate.with_rate(None))

    def purge(self, state: JobState | str) -> Procedure[int]:
        """In batches, and only the jobs that exist now, so that it ends however fast others add more."""
        wanted, administration = job_state(state), self.ports.administration
        last = yield administration.last_id()
        deleted = after = 0
        while ids := [n for n in (yield administration.ids(self.name, wanted, after, MAINTENANCE_BATCH)) if n <= last]:
            deleted += yield delete(self.ports, self.name, administration.purge(wanted, ids))
            after = ids[-1]
        return deleted

    def wait_result(self, job_id: int, timeout: Duration | None) -> Procedure[Any]:
        look = partial(self._look_for_end, validation.integer("id", job_id))
        ended = yield from wait_for(look, (self._results_topic,), unwrap(patience(timeout)))
        if ended is None:
            raise Timeout(f"job {job_id} did not finish in time; check that a worker serves queue {self.name!r}")
        if not ended:
            raise JobNotFound(
                f"queue {self.name!r} has no job {job_id}: it was cancelled, or is no longer kept."
                " To wait for results, give the queue a done_retention_s"
            )
        job = Job(ended[0], self.codec)
        if job.state is JobState.DEAD:
            raise JobFailed(job)
        return job.result

    def _look_for_end(self, job_id: int, _hopeful: bool) -> Op[list[JobRow] | NotYet]:
        """The job once it has ended, or no job if it is gone."""
        row = yield from self.ports.inspection.get(self.name, job_id)
        if row is not None and row.ended_at is None and row.expires_at is not None:
            # With no worker running, no one else would notice.
            now = yield from self.ports.upkeep.now()
            if not transitions.has_expired(row, now):
                return NotYet(row.expires_at - now if row.expires_at > now else None)
            yield from expire_overdue(self.ports, self.name)
            row = yield from self.ports.inspection.get(self.name, job_id)
        if row is None:
            return []
        return NotYet() if row.ended_at is None else [row]

    def stats(self) -> Op[QueueStats]:
        return self.ports.inspection.stats(self.name)


def all_stats(ports: Ports) -> Op[dict[str, QueueStats]]:
    stats = {}
    for name in (yield from ports.inspection.queue_names()):
        stats[name] = yield from ports.inspection.stats(name)
    return stats


def add_jobs(ports: Ports, draft: NewJob, payloads: list[str]) -> Op[list[int]]:
    if not payloads:
        return []
    if draft.unique_key is None:
        ids = yield from ports.intake.insert(draft, payloads)
    else:  # the rest are the first one's twins
        ids = [(yield from add_unique(ports, draft, draft.unique_key, payloads[0]))] * len(payloads)
    yield Topic("jobs", draft.queue)
    return ids


def encode_all(codec: Codec[T], payloads: Iterable[T]) -> list[str]:
    return list(map(codec.encode, payloads if type(payloads) is tuple else each_payload(payloads)))


def each_payload(payloads: Iterable[T]) -> Iterable[T]:
    if isinstance(payloads, str | bytes | Mapping) or not isinstance(payloads, Iterable):
        raise InvalidArgument(f"payloads must be a list or another iterable of them, not {type(payloads).__name__}")
    return payloads
