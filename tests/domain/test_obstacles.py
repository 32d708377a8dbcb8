import pytest

from alkstore_domain.jobs.job import JobRow, QueueStats, Throttle
from alkstore_domain.monitoring.obstacles import Obstacle, Surroundings, obstacles
from alkstore_domain.monitoring.records import WorkerRecord
from alkstore_domain.units import MINUTE

NOW = 100 * MINUTE
JOB = JobRow(*[None] * len(JobRow._fields))._replace(queue="q", phase="ready", run_at=NOW, source="task", task="send")
LATER = {"phase": "scheduled", "run_at": NOW + 1}
KEYED = {"concurrency_key": "k", "concurrency_limit": 2}
THROTTLED = QueueStats("q", throttle=Throttle(1, 1, 1))


def worker(queue="q", task="send", running=(), seen_at=NOW):
    return WorkerRecord("w", "host", 1, 1, [queue], [task], list(running), seen_at=seen_at)


@pytest.mark.parametrize(
    ("job", "around", "expected"),
    [
        ({}, {}, []),
        ({"phase": "dead"}, {"workers": []}, []),
        ({"expires_at": NOW}, {"workers": []}, [Obstacle("expired", NOW)]),
        (LATER, {"queue": THROTTLED}, [Obstacle("delayed", NOW + 1)]),
        (LATER | {"reason": "failed"}, {}, [Obstacle("backing_off", NOW + 1)]),
        (LATER | {"reason": "unknown_task"}, {}, [Obstacle("delayed", NOW + 1), Obstacle("unknown_task")]),
        ({}, {"queue": THROTTLED}, [Obstacle("throttled")]),
        (KEYED, {"key_holders": [7]}, []),
        (KEYED, {"key_holders": [7, 8]}, [Obstacle("key_full", jobs=[7, 8])]),
        (KEYED | {"phase": "parked"}, {}, [Obstacle("key_full")]),
        (KEYED | {"phase": "parked", "fair_key": "f"}, {}, []),
        ({"id": 2}, {"first_in_sequence": JOB._replace(id=2)}, []),
        ({"id": 2}, {"first_in_sequence": JOB._replace(id=1)}, [Obstacle("behind", jobs=[1])]),
        ({}, {"first_in_sequence": JOB._replace(id=1, phase="dead", halts=True)}, [Obstacle("halted", jobs=[1])]),
        ({}, {"workers": [worker(queue="other"), worker(seen_at=0)]}, [Obstacle("no_worker")]),
        ({}, {"workers": [worker(task="other")]}, [Obstacle("unknown_task")]),
        ({"task": None}, {"workers": [worker(task="other")]}, []),
        ({}, {"workers": [worker(running=[1]), worker(task="other")]}, [Obstacle("workers_busy")]),
        ({}, {"workers": [worker(running=[1]), worker()]}, []),
        ({}, {"queue": QueueStats("q", paused=True), "workers": []}, [Obstacle("paused"), Obstacle("no_worker")]),
    ],
)
def test_every_obstacle_is_named(job, around, expected):
    usual = Surroundings(QueueStats("q"), [worker()])

    assert obstacles(JOB._replace(**job), usual._replace(**around), NOW) == expected
