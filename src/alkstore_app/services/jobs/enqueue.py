"""Unique keys: while a job with the key is pending or processing, no second one is added."""

from alkstore_app.services.maintenance import settle_overdue
from alkstore_domain.decisions import unwrap
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import NO_TOKEN, JobRow
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import ATOMIC, Op


def add_unique(ports: Ports, draft: NewJob, key: str, payload: str) -> Op[int]:
    """The new job's id, or its twin's. It goes round again if the twin ends between two statements."""
    while (added := (yield from ports.twins.insert_unless_twin(draft, payload))) is None:
        twin = yield from live_twin(ports, draft.queue, key)
        if twin is not None and twin.token == NO_TOKEN:
            # So that it runs after the caller's commit, and sees their writes.
            twin = yield from ports.twins.lock_pending(draft.queue, key, shared=True)
        if twin is not None:
            return twin.id
    return added


def live_twin(ports: Ports, queue: str, key: str) -> Op[JobRow | None]:
    """One that has expired goes dead here, and does not count."""
    yield ATOMIC
    twin = yield from ports.twins.find(queue, key)
    if twin is None or twin.expires_at is None:
        return twin
    now = yield from ports.upkeep.now()
    if not transitions.has_expired(twin, now):
        return twin
    twin = yield from ports.twins.lock_pending(queue, key, shared=False)
    if twin is not None and transitions.has_expired(twin, now):
        yield from settle_overdue(ports, [unwrap(transitions.expire(twin))])
        return None
    return twin
