"""Where a claim starts to look while an old snapshot keeps dead index entries, if `exact_order` is off (ADR 38).

A cursor lets a claim seek past those entries. A job can land behind it, so the queue is scanned from the start once the
cursor is `SCAN_EVERY` old, and whenever the cursor leads to nothing. `local` is the claimer's own clock.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from alkstore_domain.jobs.claim import QueueSnapshot
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.units import SECOND, Micros

# It counts from the end of a scan, so claims make progress however long a scan takes.
SCAN_EVERY = SECOND
# Each priority costs every claim a probe.
MAX_PRIORITIES = 8
_CHECK_EVERY = SECOND
_CLAIMS_BETWEEN_CHECKS = 10


class SnapshotWatch(NamedTuple):
    """Whether the database has an old snapshot: one that stayed open from one check to the next."""

    is_held: bool = False
    checked_at: Micros | None = None
    # The database's next transaction id at the last check.
    mark: int | None = None

    def is_due(self, claims: int, local: Micros) -> bool:
        """`claims` found jobs since the last check. A store that claims little has little to gain, and does not ask."""
        if not self.is_held and claims < _CLAIMS_BETWEEN_CHECKS:
            return False
        return self.checked_at is None or not 0 <= local - self.checked_at < _CHECK_EVERY


class Position(NamedTuple):
    run_at: Micros
    id: int


class Cursor(NamedTuple):
    scanned_at: Micros
    # Where the ready jobs of each priority start, highest priority first.
    positions: Mapping[int, Position]
    # If there are too many priorities, those under this one have no position and are read from the start.
    unbounded_below: int | None
    # No delay, deadline or expiry that is still to be handled comes before this.
    due_from: Micros
    # If not, claims ignore the cursor until the next scan.
    is_usable: bool

    def needs_scan(self, local: Micros) -> bool:
        return not 0 <= local - self.scanned_at < SCAN_EVERY


def after_scan(last: Cursor | None, snapshot: QueueSnapshot, firsts: Mapping[int, Position], local: Micros) -> Cursor:
    """`firsts` has the first ready job of each of the highest priorities, up to `MAX_PRIORITIES` of them."""
    # A priority that is empty now keeps a position, so that its next job need not wait for a scan.
    empty = [priority for priority in (last.positions if last else ()) if priority not in firsts]
    positions = {**dict.fromkeys(empty[: MAX_PRIORITIES - len(firsts)], Position(snapshot.now, 0)), **firsts}
    instants = (snapshot.now, snapshot.next_run_at, snapshot.next_expiry)
    return Cursor(
        scanned_at=local,
        positions=dict(sorted(positions.items(), reverse=True)),
        unbounded_below=min(firsts) if len(firsts) == MAX_PRIORITIES else None,
        due_from=min(instant for instant in instants if instant is not None),
        is_usable=suits_cursor(snapshot),
    )


def suits_cursor(snapshot: QueueSnapshot) -> bool:
    """Limits choose jobs in their own order. A rescue or a recheck makes a job ready at its old position."""
    return not (
        snapshot.has_limits() or snapshot.is_due(snapshot.next_deadline) or snapshot.is_due(snapshot.next_recheck)
    )


def after_claim(cursor: Cursor, jobs: Sequence[JobRow], *, skipped_rescued: bool) -> Cursor:
    """`jobs` were claimed from the cursor, in this order. That succeeds only if there is no maintenance to do."""
    positions = dict(cursor.positions)
    # Moving past a rescued job after each scan would hide it from the claim that may take it.
    if not skipped_rescued:
        positions.update((job.priority, Position(job.run_at, job.id)) for job in jobs if job.priority in positions)
    return cursor._replace(
        positions=positions,
        due_from=jobs[0].claimed_at or cursor.due_from,
        # The next job of a sequence will land behind the cursor, so a sequence would run one job for each scan.
        is_usable=cursor.is_usable and not any(job.sequence_key for job in jobs),
    )
