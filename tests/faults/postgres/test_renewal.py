"""A healthy job runs once, whatever becomes of the renewer's connection. If that cannot be, the log says why."""

import os
import signal

import pytest

from tests.faults.worker.rig import Rig, call
from tests.support.waiting import wait_until

RENEWING = "SELECT pid FROM pg_stat_activity WHERE query LIKE '/* alkstore:extend_lease_batch */%' AND state = 'idle'"


@pytest.fixture
def rig(database, tmp_path):
    with Rig(database.url, database.options, tmp_path) as rig:
        yield rig


def assert_it_runs_once(rig, job_id, seconds):
    """A rival that waits for longer than the lease gets nothing."""
    assert rig.queue.claim(timeout=seconds) is None
    rig.journal.open_gate()
    assert rig.settled(job_id).attempts == 1
    assert rig.journal.story("job") == ["start", "end"]


def test_the_connection_limit_is_reached_after_the_worker_starts(rig, database):
    role = database.user_schema
    database.execute(f"CREATE ROLE {role} LOGIN IN ROLE postgres")
    rig.start(url=database.url.replace("postgres@", f"{role}@"))
    rig.assert_jobs_are_worked()
    database.execute(f"ALTER ROLE {role} CONNECTION LIMIT 0")

    job_id = rig.enqueue(call("sync_gated", key="job"), visibility_timeout_s=2)
    rig.noted("start")
    assert_it_runs_once(rig, job_id, 4)


def test_only_the_renewers_backend_freezes(rig, database):
    job_id = rig.enqueue(call("sync_gated", key="job"), visibility_timeout_s=9)
    worker = rig.start()
    ((backend,),) = wait_until(lambda: database.execute(RENEWING), interval=0.05)
    os.kill(backend, signal.SIGSTOP)
    try:
        assert_it_runs_once(rig, job_id, 11)
    finally:
        os.kill(backend, signal.SIGCONT)
    assert f"cannot renew job {job_id} yet" in worker.log
