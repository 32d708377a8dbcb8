"""The list of workers, the per-minute counts, and a worker's metrics and health."""

import os
import signal
import socket
import threading
from contextlib import closing
from http.client import HTTPConnection

import pytest
from prometheus_client.parser import text_string_to_metric_families

import alkstore
from alkstore import _metrics
from alkstore_app.admin import Admin
from alkstore_app.worker.heartbeat import WorkerHeartbeat
from alkstore_domain.monitoring.records import OutcomeCounts
from tests.support.waiting import PATIENCE_S, in_background, wait_until

HOSTILE = 'a"} 1\nforged{b="\\\x1b[2J'
APP = f"""
import os
import alkstore

app = alkstore.App(schema=os.environ.get("ALKSTORE_SCHEMA", "alkstore"))

@app.task(name="divide", queue={HOSTILE!r}, max_attempts=2, backoff_base_s=0.001)
def divide(by: int) -> float:
    return 1 / by
"""


def samples(text):
    families = text_string_to_metric_families(text)
    return {(s.name, *(s.labels[key] for key in sorted(s.labels))): s.value for f in families for s in f.samples}


class ServedWorker:
    def __init__(self, spawn, folder, app=APP):
        (folder / "sums.py").write_text(app)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.process, self._printed = spawn("worker", "sums:app", "--metrics-port", self.port)
        self.wait_for_health(200)

    def get(self, path):
        assert self.process.poll() is None, self._printed.read_text()
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)) as connection:
            try:
                connection.request("GET", path)
            except ConnectionRefusedError:
                return None, ""
            response = connection.getresponse()
            return response.status, response.read().decode()

    def wait_for_health(self, status):
        wait_until(lambda: self.get("/health")[0] == status, interval=0.1)

    def wait_for_sample(self, key, value):
        wait_until(lambda: samples(self.get("/metrics")[1]).get(key) == value, interval=0.1)


def test_a_worker_registers_counts_and_leaves(cli, database, clock, store):
    with closing(alkstore.App(database.url, clock=clock, **database.options)) as app:

        @app.task(name="divide", queue="sums", max_attempts=2, backoff_base_s=0.001)
        def divide(by: int) -> float:
            return 1 / by

        for by in (1, 2, 3, 0):
            divide.enqueue(by)
        app.run_worker(burst=True)
        clock.advance(60)
        stop = threading.Event()
        worker = in_background(app.run_worker, stop=stop, concurrency=3)
        try:
            (listed,) = wait_until(lambda: cli.json("workers"))
            wait_until(lambda: store.queue("sums").stats().dead)
        finally:
            stop.set()
            worker.result()
    assert (listed["host"], listed["pid"], listed["concurrency"]) == (socket.gethostname(), os.getpid(), 3)
    assert (listed["queues"], listed["tasks"]) == (["sums"], ["divide"])
    assert cli.json("workers") == []
    assert list(Admin(store).counts("sums", 3).values()) == [
        OutcomeCounts(),
        OutcomeCounts(3, 1, 0),
        OutcomeCounts(0, 0, 1),
    ]


def test_the_table_of_workers_shows_only_the_jobs_that_each_still_holds(cli, live_store):
    heartbeat, queue = (
        WorkerHeartbeat(live_store._runtime, ["mail"], ["a", "b"], 4, [("s", "c")]),
        live_store.queue("mail"),
    )
    ids = queue.enqueue_many(range(4))
    claims = [queue.claim(worker_id=worker) for worker in (*[heartbeat.record.id] * 3, "another")]
    heartbeat.send({}, reversed(ids))
    claims[2].fail("no")
    assert cli.json("workers")[0]["running"] == ids[:2]
    row = cli.ok("workers").splitlines()[1].split()
    assert (row[1:3], row[-5:]) == ([str(os.getpid()), "live"], ["2/4", "mail", "2", alkstore.__version__, "s/c"])


def test_counts_add_up_across_workers_and_are_forgotten_after_a_day(store, clock):
    admin = Admin(store)
    one, another = (WorkerHeartbeat(store._runtime, ["mail"], [], 1) for _ in range(2))
    for done in (2, 2, 5):
        one.send({("mail", "done"): done}, [])
    another.send({("mail", "done"): 1, ("mail", "dead"): 1, ("other", "done"): 7}, [])

    def kept():
        store.maintain()
        return [counts for counts in admin.counts("mail", 2000).values() if any(counts)]

    clock.advance(86_400 - 60)
    assert kept() == [OutcomeCounts(6, 0, 1)]
    clock.advance(120)
    assert kept() == []


def test_a_silent_worker_is_lost_and_then_forgotten(store, clock):
    admin = Admin(store)
    WorkerHeartbeat(store._runtime, ["mail"], [], 1).send({}, [])
    for seconds, expected in ((29, [True]), (2, [False]), (3600, [])):
        clock.advance(seconds)
        store.maintain()
        assert [worker.is_live(admin.now()) for worker in admin.workers()] == expected


def test_a_late_heartbeat_does_not_bring_back_a_worker_that_left(store):
    heartbeat = WorkerHeartbeat(store._runtime, ["mail"], [], 1)
    for leaving in (False, True, False):
        heartbeat.send({}, [], leaving=leaving)
    assert Admin(store).workers() == []


def test_the_stores_metrics_keep_names_as_labels(store, clock):
    store.queue(HOSTILE).enqueue(1)
    store.stream(HOSTILE).publish_many([1, 2, 3])
    store.stream(HOSTILE).save_offset(HOSTILE, 1)
    clock.advance(7)
    found = samples(_metrics.of_store(Admin(store)).decode())
    assert {key: value for key, value in found.items() if value} == {
        ("alkstore_jobs", HOSTILE, "ready"): 1,
        ("alkstore_oldest_ready_age_seconds", HOSTILE): 7,
        ("alkstore_stream_head", HOSTILE): 3,
        ("alkstore_consumer_lag", HOSTILE, HOSTILE): 2,
    }


@pytest.mark.parametrize("engine", ["sqlite"])
def test_health_fails_while_a_child_is_frozen_and_counts_outlive_it(cli, spawn, tmp_path):
    for by in (1, 2, 0):
        cli.ok("enqueue", HOSTILE, f'{{"task":"divide","kwargs":{{"by":{by}}}}}', "--max-attempts", 1)
    worker = ServedWorker(spawn, tmp_path)
    worker.wait_for_sample(("alkstore_worker_jobs_total", "done", HOSTILE), 2)
    worker.wait_for_sample(("alkstore_worker_jobs_total", "dead", HOSTILE), 1)
    assert worker.get("/")[0] == 404
    (child,) = wait_until(lambda: cli.json("workers"))
    os.kill(child["pid"], signal.SIGSTOP)
    worker.wait_for_health(503)
    assert worker.get("/live")[0] == 503
    os.kill(child["pid"], signal.SIGKILL)
    worker.wait_for_health(200)
    assert worker.get("/live")[0] == 200
    found = samples(worker.get("/metrics")[1])
    assert (found["alkstore_worker_restarts_total",], found["alkstore_worker_jobs_total", "done", HOSTILE]) == (1, 2)


def test_health_fails_while_the_database_is_unreachable(bare, own_cluster, spawn, tmp_path, monkeypatch):
    monkeypatch.setenv("ALKSTORE_URL", own_cluster.url)
    worker = ServedWorker(spawn, tmp_path)
    own_cluster.stop()
    worker.wait_for_health(503)
    assert worker.get("/live")[0] == 200
    assert "server is up" in bare.error(1, "stats")
    assert "migrate" not in bare("doctor").out


def test_a_metrics_port_that_is_taken(spawn):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        process, printed = spawn("worker", "sums:app", "--metrics-port", taken.getsockname()[1])
        assert process.wait(PATIENCE_S) == 1
    (line,) = printed.read_text().splitlines()
    assert line.startswith("alkstore: cannot listen")
