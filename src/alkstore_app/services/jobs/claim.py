"""One attempt to claim. Usually it is a single statement; when chores are due, a transaction does those first."""

from collections.abc import Container

from alkstore_app.flows import NotYet
from alkstore_app.services.admission import Admitter
from alkstore_app.services.settling import settle_unlocked
from alkstore_app.services.upkeep import expire_overdue, take_back_lapsed
from alkstore_domain import transitions
from alkstore_domain.claiming import CHORE_BATCH, ClaimPlan, Outlook
from alkstore_domain.jobs import Hold, JobRow
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.running import ATOMIC, Op
from alkstore_domain.results import accepted


def try_claim(ports: Ports, plan: ClaimPlan, hopeful: bool, ours: Container[Hold] = ()) -> Op[list[JobRow] | NotYet]:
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


def _claim_after_chores(ports: Ports, plan: ClaimPlan, outlook: Outlook, ours: Container[Hold]) -> Op[list[JobRow]]:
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
        yield from ports.upkeep.promote(plan.queue, CHORE_BATCH)
    admitter = Admitter(ports, plan.queue, now)
    if ended or outlook.is_due(outlook.next_vacancy):
        yield from admitter.fill_vacancies()
    jobs = yield from admitter.take(plan, allowed)
    if jobs and gate.rate is not None:
        yield from ports.gates.store(plan.queue, gate.after_claims(len(jobs), now))
    return jobs


def give_back(ports: Ports, plan: ClaimPlan) -> Op[None]:
    """Release whatever a claim took, when its caller will never see the answer."""
    jobs = yield from ports.claims.held_under(plan)
    yield from settle_unlocked(ports, [accepted(transitions.give_back(job)) for job in jobs])
