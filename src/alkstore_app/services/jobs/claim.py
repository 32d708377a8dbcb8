"""One attempt to claim. Usually it is a single statement; when chores are due, a transaction does those first."""

from collections.abc import Container

from alkstore_app.runtime.procedures import NotYet
from alkstore_app.services.jobs.complete import settle_unlocked
from alkstore_app.services.limits.concurrency import KeyedClaim
from alkstore_app.services.maintenance import expire_overdue, take_back_lapsed
from alkstore_domain.decisions import unwrap
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.claim import MAINTENANCE_BATCH, ClaimRequest, QueueSnapshot
from alkstore_domain.jobs.job import ClaimKey, JobRow
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import ATOMIC, Op


def try_claim(
    ports: Ports, plan: ClaimRequest, hopeful: bool, ours: Container[ClaimKey] = ()
) -> Op[list[JobRow] | NotYet]:
    """Unless it is `hopeful` it reads first, so that an idle worker takes no lock."""
    if hopeful and (jobs := (yield from ports.claims.take_unhindered(plan))):
        return jobs
    outlook = yield from ports.claims.outlook(plan.queue)
    wait = outlook.wait()
    if wait != 0:
        return NotYet(wait, outlook.is_held_back())
    if not outlook.hindered() and (jobs := (yield from ports.claims.take_unhindered(plan))):
        return jobs
    return (yield from _claim_after_chores(ports, plan, outlook, ours)) or NotYet(0, held_back=True)


def _claim_after_chores(
    ports: Ports, plan: ClaimRequest, outlook: QueueSnapshot, ours: Container[ClaimKey]
) -> Op[list[JobRow]]:
    yield ATOMIC
    gate = yield from ports.gates.lock(plan.queue)
    now = yield from ports.upkeep.now()
    ended = 0
    if outlook.is_due(outlook.next_deadline):
        ended += yield from take_back_lapsed(ports, plan.queue, ours)
    if ended or outlook.is_due(outlook.next_expiry):
        ended += yield from expire_overdue(ports, plan.queue)
    allowed = gate.allowance(plan.n, now)
    if not allowed:
        return []
    if outlook.is_due(outlook.next_run_at):
        yield from ports.upkeep.promote(plan.queue, MAINTENANCE_BATCH)
    admitter = KeyedClaim(ports, plan.queue, now)
    if ended or outlook.is_due(outlook.next_vacancy):
        yield from admitter.fill_vacancies()
    jobs = yield from admitter.take(plan, allowed)
    if jobs and gate.rate is not None:
        yield from ports.gates.store(plan.queue, gate.after_claims(len(jobs), now))
    return jobs


def give_back(ports: Ports, plan: ClaimRequest) -> Op[None]:
    """Release whatever a claim took, when its caller will never see the answer."""
    jobs = yield from ports.claims.held_under(plan)
    yield from settle_unlocked(ports, [unwrap(transitions.give_back(job)) for job in jobs])
