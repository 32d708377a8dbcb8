import pytest

from alkstore_domain.jobs.claim import QueueSnapshot
from alkstore_domain.jobs.cursor import MAX_PRIORITIES, SCAN_EVERY, Position, SnapshotWatch, after_claim, after_scan
from alkstore_domain.limits.queue_control import UNRESTRICTED, QueueControl
from alkstore_domain.units import SECOND
from tests.domain.rows import job_row

READY = QueueSnapshot(100, True, None, None, None, None, False, None, UNRESTRICTED)
CURSOR = after_scan(None, READY, {0: Position(10, 1), 5: Position(20, 2)}, local=7)


def test_a_store_checks_for_an_old_snapshot_only_if_it_is_busy_and_at_most_once_a_second():
    assert not SnapshotWatch().is_due(9, 0)
    assert SnapshotWatch().is_due(10, 0)
    assert not SnapshotWatch(False, 0, 1).is_due(1000, SECOND - 1)
    assert SnapshotWatch(False, 0, 1).is_due(10, SECOND)


def test_a_store_that_has_gone_quiet_still_notices_that_the_snapshot_has_ended():
    assert SnapshotWatch(True, 0, 1).is_due(0, SECOND)


def test_a_scan_is_due_after_its_interval_or_if_the_clock_goes_back():
    assert [CURSOR.needs_scan(7 + age) for age in (-1, 0, SCAN_EVERY - 1, SCAN_EVERY)] == [True, False, False, True]


def test_a_scan_moves_a_position_back_and_keeps_one_for_an_empty_priority():
    cursor = after_scan(CURSOR, READY, {0: Position(3, 9)}, local=8)
    assert list(cursor.positions.items()) == [(5, Position(100, 0)), (0, Position(3, 9))]
    assert (cursor.scanned_at, cursor.unbounded_below, cursor.is_usable) == (8, None, True)


def test_with_too_many_priorities_the_lower_ones_are_read_from_the_start():
    firsts = {10 + number: Position(1, number) for number in range(MAX_PRIORITIES)}
    cursor = after_scan(CURSOR, READY, firsts, local=8)
    assert (cursor.positions, cursor.unbounded_below) == (firsts, 10)


@pytest.mark.parametrize("field", ["next_run_at", "next_expiry"])
def test_a_scan_leaves_nothing_that_is_due_behind_the_cursor(field):
    assert [after_scan(None, READY._replace(**{field: at}), {}, 0).due_from for at in (40, 400)] == [40, 100]


@pytest.mark.parametrize(
    "change",
    [
        {"has_keyed_ready": True},
        {"fair_priority": 0},
        {"control": QueueControl(paused=True)},
        {"next_deadline": 100},
        {"next_recheck": 100},
    ],
)
def test_limits_rescues_and_rechecks_put_the_cursor_aside(change):
    assert not after_scan(CURSOR, READY._replace(**change), {}, 0).is_usable


def test_a_claim_moves_the_positions_that_it_has_to_their_last_jobs():
    jobs = [job_row(id=n, priority=priority, run_at=30, claimed_at=150) for n, priority in [(3, 0), (4, 0), (5, -1)]]
    moved = CURSOR._replace(positions={5: Position(20, 2), 0: Position(30, 4)}, due_from=150)
    assert after_claim(CURSOR, jobs, skipped_rescued=False) == moved
    assert after_claim(CURSOR, jobs, skipped_rescued=True) == CURSOR._replace(due_from=150)


def test_a_job_of_a_sequence_puts_the_cursor_aside():
    assert not after_claim(CURSOR, [job_row(), job_row(sequence_key="k")], skipped_rescued=False).is_usable


def test_a_store_checks_again_if_its_clock_goes_back():
    assert [SnapshotWatch(True, 5 * SECOND, 1).is_due(0, 5 * SECOND + age) for age in (-1, 0)] == [True, False]


def test_a_priority_that_still_has_jobs_takes_no_empty_ones_place():
    firsts = {5: Position(1, 1)} | {10 + number: Position(1, number) for number in range(MAX_PRIORITIES - 2)}
    assert after_scan(CURSOR, READY, firsts, local=8).positions.keys() == {0, *firsts}


def test_a_cursor_stays_aside_until_the_next_scan():
    assert not after_claim(CURSOR._replace(is_usable=False), [job_row()], skipped_rescued=False).is_usable
