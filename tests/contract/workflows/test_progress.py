"""`progress()` and `Job.progress`."""

import pytest

from alkstore import PayloadTooLarge, current_job
from alkstore_adapters.common.repositories.workflows import SqlWorkflows
from tests.support.waiting import wait_until

pytestmark = pytest.mark.contract(version="1.1.0", adr=34)


def test_others_see_a_plain_tasks_progress_while_it_runs_and_writes_are_coalesced(task, drain, monkeypatch):
    writes, write = [], SqlWorkflows.set_progress
    monkeypatch.setattr(SqlWorkflows, "set_progress", lambda *args: writes.append(1) or write(*args))

    @task()
    def export():
        for row in range(1000):
            current_job().progress({"row": row})
        wait_until(lambda: handle.job().progress == {"row": 999})
        with pytest.raises(PayloadTooLarge, match="progress"):
            current_job().progress("x" * 9000)

    handle = export.enqueue()
    assert handle.job().progress is None
    drain()
    assert (handle.job().state, handle.steps()) == ("done", [])
    assert 0 < len(writes) < 100


def test_the_last_value_is_kept_however_the_stretch_ends(app, workflow, job, work):
    @workflow
    async def export(ending: str):
        current_job().progress("first")
        current_job().progress(ending)
        if ending == "raise":
            raise KeyError
        if ending == "wait":
            await job.sleep("rest", 60)
        if ending == "ack":
            async with job.transaction() as tx:
                await job.ack(tx=tx)

    endings = ["return", "raise", "wait", "ack"]
    handles = [export.enqueue(ending) for ending in endings]
    work(app)
    assert [handle.job().progress for handle in handles] == endings
