"""What the command, the doctor and the metrics say about tasks, consumers, locks and schedules."""

import json
import os
import socket
import threading
from contextlib import closing

import pytest
import typer

import alkstore
from alkstore import _metrics
from alkstore.cli._commands import cli as command_tree
from alkstore_app.admin import Admin
from alkstore_app.worker.heartbeat import WorkerHeartbeat
from alkstore_domain.monitoring.task_stats import TaskTally
from tests.cli.test_doctor import examine
from tests.cli.test_workers import samples
from tests.support.waiting import in_background, wait_until

THIS_PROCESS = f"{socket.gethostname()}:{os.getpid()}"


@pytest.fixture
def app(database, clock):
    """Its consumer fails on each event that is in `app.bad`."""
    with closing(alkstore.App(database.url, clock=clock, **database.options)) as app:
        app.bad = set()

        @app.consumer("orders", name="mailer")
        def mailer(event):
            if event.payload in app.bad:
                raise ValueError(f"Zoë\0 {event.payload}")
            if event.payload == "later":
                raise alkstore.Snooze(60)

        yield app


def mailer(store):
    (stream,) = Admin(store).streams()
    return stream.consumers["mailer"]


def metrics(store):
    return samples(_metrics.of_store(Admin(store)).decode())


def test_a_consumer_whose_first_event_fails_is_reported_until_it_recovers(cli, app, store):
    store.stream("orders").publish_many(["a", "b"])
    app.bad.add("a")
    for _ in range(2):
        app.run_worker(burst=True)
    listed = cli.json("streams", "list")[0]["consumers"]["mailer"]
    failure = listed["failure"]
    assert (listed["offset"], listed["lag"], failure["offset"], failure["attempts"]) == (0, 2, 1, 2)
    assert (failure["error_type"], failure["summary"]) == ("builtins.ValueError", "ValueError: Zoë\\x00 a")
    assert "in mailer" in failure["error"]
    assert failure["worker_id"].startswith(THIS_PROCESS)
    assert failure["retry_at"] > failure["failed_at"]
    assert "failing at event 1: ValueError: Zoë" in cli.ok("streams", "list")
    assert [level for level, _ in examine(cli, "streams")] == ["problem"]
    assert [metrics(store)[f"alkstore_consumer_{name}", "mailer", "orders"] for name in ("lag", "failures")] == [2, 2]
    app.bad.clear()
    app.drain()
    assert (mailer(store).offset, examine(cli, "streams")) == (2, [])
    store.stream("orders").reset_offset("mailer", 0)
    assert mailer(store).failure is None


def test_a_failure_ends_when_anything_else_moves_the_offset(app, store):
    store.stream("orders").publish_many(["a", "b", "c"])
    app.bad.update("bc")
    app.drain(raise_errors=False)
    assert mailer(store).failure.offset == 2
    store.stream("orders").save_offset("mailer", 2)
    assert mailer(store).failure is None
    app.drain(raise_errors=False)
    assert (mailer(store).failure.offset, mailer(store).failure.attempts) == (3, 1)


def test_a_snooze_is_no_failure(app, store):
    store.stream("orders").publish_many(["a", "later"])
    app.drain()
    assert (mailer(store).lag, mailer(store).failure) == (1, None)


def test_events_lost_to_a_trim_are_counted_once_and_remembered(cli, app, store):
    stream = store.stream("orders")
    stream.publish_many(list("abcdefg"))
    stream.trim_to(2)
    app.bad.update("cf")
    app.drain(raise_errors=False)
    assert (mailer(store).failure.offset, mailer(store).lost) == (3, 0)  # those went before it began
    stream.trim_to(5)
    assert (mailer(store).failure, mailer(store).lost) == (None, 3)
    app.drain(raise_errors=False)
    assert (mailer(store).failure.offset, mailer(store).lost) == (6, 3)
    app.bad.clear()
    app.drain()
    stream.trim_to(7)
    assert (mailer(store).lag, metrics(store)["alkstore_consumer_lost_events", "mailer", "orders"]) == (0, 3)
    assert examine(cli, "streams") == [("warning", "consumer 'mailer' of stream 'orders' has lost 3 events to a trim")]


def test_a_consumer_that_is_still_on_its_first_event_is_listed_with_its_worker_and_lock(cli, database, live_store):
    stop = threading.Event()
    with closing(alkstore.App(database.url, **database.options)) as app:

        @app.consumer("a:b", name="c:d")
        def slow(event):
            stop.wait()

        live_store.stream("a:b").publish(1)
        running = in_background(app.run_worker, stop=stop)
        try:
            (worker,) = wait_until(lambda: cli.json("workers"))
            (lock,) = wait_until(lambda: cli.json("locks"))
            listed = cli.json("streams", "list")[0]["consumers"]["c:d"]
            table = cli.ok("locks")
        finally:
            stop.set()
            running.result()
    assert (worker["consumers"], worker["version"]) == ([["a:b", "c:d"]], alkstore.__version__)
    assert listed == {"offset": 0, "lag": 1, "failure": None, "lost": 0, "workers": [worker["id"]]}
    assert (lock["label"], lock["holder"]) == ("consumer 'c:d' of stream 'a:b'", THIS_PROCESS)
    assert lock["label"] in table
    assert THIS_PROCESS in table


def test_a_lock_that_version_1_0_took_over_names_no_holder(database, store):
    store.try_lock("report", 60)
    assert [lock.holder for lock in Admin(store).locks()] == [THIS_PROCESS]
    database.execute(f"UPDATE {database.table('locks')} SET token = 7")
    assert [lock.holder for lock in Admin(store).locks()] == [None]


def test_the_doctor_names_older_workers_and_dead_jobs(cli, database, live_store):
    heartbeat = WorkerHeartbeat(live_store._runtime, ["mail"], [], 1)
    heartbeat.send({}, [])
    assert [level for level, _ in examine(cli, "workers")] == ["ok"]
    as_in_1_0 = json.dumps({"host": "h", "pid": 1, "concurrency": 1, "queues": [], "tasks": [], "running": []})
    database.execute(f"UPDATE {database.table('workers')} SET description = '{as_in_1_0}'")
    assert ("warning", f"worker {heartbeat.record.id} runs alkstore 1.0") in examine(cli, "workers")
    live_store.queue("mail").enqueue(1)
    live_store.queue("mail").claim().fail("no")
    assert examine(cli, "jobs") == [("warning", "queue 'mail' has 1 dead job")]


def test_workers_that_write_at_once_lose_no_counts(cli, open_store, live_store):
    def report(tasks):
        heartbeat = WorkerHeartbeat(open_store()._runtime, [], [], 1)
        tallies = {task: TaskTally() for task in tasks}
        for _ in range(10):
            for tally in tallies.values():
                tally.add("done", 2_000_000, 0.05)
            heartbeat.send({}, [], tallies=tallies)

    for reporter in [in_background(report, tasks) for tasks in ("ab", "ba", "ab", "ba")]:
        reporter.result()
    assert [(row["task"], row["done"]) for row in cli.json("tasks")] == [("a", 40), ("b", 40)]
    assert cli.ok("tasks").splitlines()[1].split() == [
        "a",
        "40",
        "0",
        "0",
        "1.9",
        "s",
        "1.9",
        "s",
        "51",
        "ms",
        "51",
        "ms",
    ]
    found = metrics(live_store)
    assert found["alkstore_task_attempts", "done", "a"] == 40
    assert found["alkstore_task_run_seconds", "0.95", "a"] == pytest.approx(0.05, rel=0.1)
    series = Admin(live_store).task_series(3)["a"]
    assert (len(series), sum(stats.done for stats in series.values())) == (3, 40)


def test_running_a_schedule_now(cli, live_store):
    before = live_store.schedule("yearly", "0 3 1 1 *", "reports", {"year": 1}, priority=4)
    live_store.pause_schedule("yearly")
    job_id = cli.json("schedules", "run", "yearly")["id"]
    job = live_store.queue("reports").claim().job
    assert (job.id, job.payload, job.priority) == (job_id, {"year": 1}, 4)
    assert [(each.next_fire_at, each.paused) for each in live_store.schedules()] == [(before.next_fire_at, True)]
    assert "no schedule 'daily'" in cli.error(1, "schedules", "run", "daily")


def test_every_flag_has_help():
    def without_help(command):
        yield from ((command.name, p.name) for p in command.params if p.param_type_name == "option" and not p.help)
        for each in getattr(command, "commands", {}).values():
            yield from without_help(each)

    assert list(without_help(typer.main.get_command(command_tree))) == []
