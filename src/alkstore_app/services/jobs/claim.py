"""One try at a claim. The fast path is one statement. The slow path is a transaction that does maintenance first."""

from collections.abc import Container, Iterable

from alkstore_app.runtime.procedures import NotYet
from alkstore_app.services.jobs.complete import complete_skip_locked
from alkstore_app.services.limits.concurrency import KeyedClaim
from alkstore_app.services.limits.fairness import claim_fairly
from alkstore_app.services.maintenance import expire_overdue, rescue_lapsed
from alkstore_app.services.workflows.waking import wake_at_deadline
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.claim import MAINTENANCE_BATCH, ClaimRequest, QueueSnapshot
from alkstore_domain.jobs.job import ClaimKey, JobRow
from alkstore_domain.limits.queue_control import UNRESTRICTED
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import ATOMIC, Op


def try_claim(
    ports: Ports, request: ClaimRequest, expect_work: bool, ours: Container[ClaimKey] = ()
) -> Op[list[JobRow] | NotYet]:
    """Without `expect_work` it reads first, so that an idle worker takes no lock."""
    if expect_work and (jobs := (yield from ports.claims.claim_fast(request))):
        return jobs
    snapshot = yield from ports.claims.snapshot(request.queue)
    wait = snapshot.wait()
    if wait != 0:
        return NotYet(wait, snapshot.is_blocked())
    if not snapshot.needs_slow_path() and (jobs := (yield from ports.claims.claim_fast(request))):
        return jobs
    return (yield from _claim_slow(ports, request, snapshot, ours)) or NotYet(0, blocked=True)


def _claim_slow(
    ports: Ports, request: ClaimRequest, snapshot: QueueSnapshot, ours: Container[ClaimKey]
) -> Op[list[JobRow]]:
    yield ATOMIC
    queue = request.queue
    control, now = snapshot.control, snapshot.now
    if control != UNRESTRICTED:
        control = yield from ports.controls.lock(queue)
        now = yield from ports.now()
    ended = 0
    if snapshot.is_due(snapshot.next_deadline):
        ended += yield from rescue_lapsed(ports, queue, ours)
    if ended or snapshot.is_due(snapshot.next_expiry):
        ended += yield from expire_overdue(ports, queue)
    allowed = control.allowance(request.n, now)
    if not allowed:
        return []
    if snapshot.is_due(snapshot.next_run_at):
        yield from wake_at_deadline(ports, (yield from ports.maintenance.promote(queue, MAINTENANCE_BATCH)), now)
    if control == UNRESTRICTED:
        # Leases start at this time, and the snapshot's is from before any wait for a lock.
        now = yield from ports.now()
    keyed = KeyedClaim(ports, queue, now)
    if ended or snapshot.is_due(snapshot.next_recheck):
        yield from keyed.recheck()
    # Maintenance was the only reason to come here, so one statement is likely to do the rest.
    if (
        not snapshot.has_limits()
        and snapshot.has_maintenance()
        and (jobs := (yield from ports.claims.claim_fast(request)))
    ):
        return jobs
    # Maintenance may have made jobs ready that the snapshot did not see.
    fair_priority = (
        (yield from ports.claims.snapshot(queue)).fair_priority
        if snapshot.has_maintenance()
        else snapshot.fair_priority
    )
    if fair_priority is None:
        jobs = yield from keyed.claim(request, allowed)
    else:
        jobs = yield from claim_fairly(ports, keyed, request, allowed, fair_priority)
    if jobs and control.rate is not None:
        yield from ports.controls.store(queue, control.after_claims(len(jobs), now))
    return jobs


def undo_claim(ports: Ports, request: ClaimRequest) -> Op[None]:
    """Give back whatever a claim took, when its caller will never see the answer."""
    yield from unclaim_all(ports, (yield from ports.claims.claimed_by(request)))


def unclaim_all(ports: Ports, jobs: Iterable[JobRow]) -> Op[None]:
    yield from complete_skip_locked(ports, list(map(transitions.unclaim, jobs)))
