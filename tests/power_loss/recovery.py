"""Opens what a power cut left, as a restarted program would."""

import sqlite3
from collections import Counter
from contextlib import closing
from datetime import timedelta

from alkstore.testing import ManualClock
from tests.power_loss.workload import CHECKPOINTED, START, TABLE, make_app
from tests.support.processes import StoreAddress


def recover(path):
    """Returns the facts that survived. It fails unless the file is sound, each commit is whole, and work goes on."""
    # By then every claim has lapsed.
    app, fulfil = make_app(StoreAddress(str(path), {"clock": ManualClock(START + timedelta(days=1))}))
    with closing(app), closing(sqlite3.connect(path, isolation_level=None)) as connection:
        store, stream = app.store, app.store.stream("events")
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        connection.execute(TABLE)

        def effects(*kinds):
            return Counter(row for row in connection.execute("SELECT what, job FROM effects") if row[0] in kinds)

        jobs, events = list(store.find_jobs()), list(stream.subscribe(timeout=0))
        runs = [fulfil.handle(job.id) for job in jobs if job.queue == "runs"]
        steps = [(step.name, run.id) for run in runs for step in run.steps()]
        acked = [job.id for job in jobs if job.queue == "jobs" and job.state == "done"]
        orders = Counter(("order", job.id) for job in jobs if job.queue == "jobs" and job.payload == "order")
        assert effects("order") == orders == Counter(tuple(e.payload) for e in events if e.payload[0] == "order")
        assert effects("ack") == Counter(("ack", job) for job in acked if job % 2 == 0)
        assert effects(*CHECKPOINTED) == Counter(step for step in steps if step[0] in CHECKPOINTED)
        assert [event.offset for event in events] == list(range(1, len(events) + 1))

        runs.append(fulfil.enqueue())
        assert runs[-1].id > max((job.id for job in jobs), default=0)
        assert stream.publish("after") == len(events) + 1
        app.drain()
        assert {run.job().state for run in runs} == {"done"}
        assert effects(*CHECKPOINTED) == Counter((step, run.id) for run in runs for step in CHECKPOINTED)
        claims = store.queue("jobs").claim_batch(len(jobs))
        assert sorted(acked + [claim.id for claim in claims]) == sorted(job.id for job in jobs if job.queue == "jobs")
    return {
        *(("job", job.id) for job in jobs),
        *(("ack", job) for job in acked),
        *(("step", run, name) for name, run in steps),
        *(("event", event.offset, event.payload[0]) for event in events),
    }
