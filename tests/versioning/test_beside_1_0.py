"""The real 1.0.0 and this version share a database, as they do in a rolling deploy."""

import json
import subprocess
import sys

import pytest

import alkstore

# Both versions run this. It is repeated so that 1.0.0 has prepared its statements before the migration.
EVERY_FEATURE = """
queue = store.queue("own", done_retention_s=60)
for _ in range(2):
    queue.enqueue(1)
    queue.enqueue_many([2, 3], concurrency_key="k", concurrency_limit=2)
    done, dead, retried = queue.claim_batch(3)
    assert done.ack("result") and dead.fail("broken") and retried.retry("later", delay=3600)
    assert queue.get_job(done.id).result == "result"
    assert [job.state for job in queue.jobs()[-3:]] == ["done", "dead", "pending"]
    assert queue.cancel(retried.id)
    assert store.try_lock("own", 60).release()
    store.stream("own").save_offset("reader", store.stream("own").publish("event"))
    assert store.stream("own").consumers()["reader"].lag == 0
    store.schedule("own", "0 3 * * *", "own")
    assert "own" in [schedule.name for schedule in store.schedules()]
    store.tick()
    store.maintain()
"""
APP = """
app = alkstore.App(URL, **OPTIONS)
seen = []

@app.task(name="double")
def double(n: int) -> int:
    return 2 * n

@app.task(name="broken", max_attempts=1)
def broken() -> None:
    raise ValueError("no good")

@app.consumer("events", name="reader")
def reader(event):
    seen.append(event.payload)
"""


@pytest.fixture
def new(old, database):
    """Like `old`, for this version. `old` has used every feature before this migrates."""
    old(EVERY_FEATURE)
    with alkstore.open(database.url, **database.options) as store:
        names = {"alkstore": alkstore, "URL": database.url, "OPTIONS": database.options, "store": store}

        def run(source):
            return exec(source, names) if "\n" in source else eval(source, names)

        yield run
        if "app" in names:
            names["app"].close()


def test_each_version_works_on_what_the_other_wrote(old, new):
    for version in (old, new, old):
        version(EVERY_FEATURE)
    for version in (old, new):
        version(APP)
    for number, (writer, reader) in enumerate([(old, new), (new, old)], start=1):
        doubled, failed = writer("[double.enqueue(21).id, broken.enqueue().id]")
        assert new(f"store.queue('default').get_job({doubled}).task") == "double"
        writer(f"store.stream('events').publish({number})")
        reader("app.run_worker(burst=True)")
        assert writer(f"store.queue('default').get_job({doubled}).result") == 42
        assert "no good" in writer(f"store.queue('default').get_job({failed}).last_error")
        assert reader("seen") == [number]

        writer("(lock := store.try_lock('shared', 60)) and None")
        assert reader("store.try_lock('shared', 60)") is None
        assert writer("lock.release()")


def test_each_version_fires_the_schedules_of_the_other(old, new):
    for version in (old, new):
        version("from datetime import UTC, datetime, timedelta\nfrom alkstore.testing import ManualClock")
    later = "ManualClock(datetime.now(UTC) + timedelta(minutes=90))"
    for name, writer, ticker in [("a", old, new), ("b", new, old)]:
        payload = {"task": name, "kwargs": {}}
        writer(f"store.schedule({name!r}, '@every 1h', {name!r}, {payload}, priority=3, catch_up=1) and None")
        ticker(f"with alkstore.open(URL, **OPTIONS, clock={later}) as ahead:\n    ahead.tick()")
        assert new(f"[(job.task, job.priority) for job in store.queue({name!r}).jobs()]") == [(name, 3)]


def test_the_old_command_and_dashboard_read_the_migrated_database(old, new, database, released_environment):
    job_id = new("store.queue('mail').enqueue('from 1.1', meta={'order': 4711})")
    place = ["--url", database.url, *(f"--{name}={value}" for name, value in database.options.items())]

    def command(*arguments):
        line = [sys.executable, "-m", "alkstore", *arguments, *place]
        return subprocess.check_output(line, env=released_environment, text=True)

    assert command("migrate") == "The schema is up to date.\n"
    assert json.loads(command("jobs", "show", str(job_id), "--json"))["payload"] == "from 1.1"
    old("from alkstore.dashboard import create_app\nfrom starlette.testclient import TestClient")
    old("token = 'a-token-for-the-test'")
    old("browser = TestClient(create_app(store, token=token), 'http://localhost')")
    old("browser.headers['Authorization'] = f'Bearer {token}'")
    pages = ["/", "/queue?name=mail", "/streams", "/schedules", "/locks", "/workers", "/metrics"]
    assert old(f"[browser.get(page).status_code for page in {pages}]") == [200] * len(pages)
    assert "from 1.1" in old(f"browser.get('/job?id={job_id}').text")


NEW_WORK = """
app = alkstore.App(URL, **OPTIONS)
seen = []

@app.task(name="note")
def note(n: int) -> int:
    seen.append(n)
    return n

@app.task(name="approve", backoff_base_s=0)
def approve() -> int:
    return alkstore.current_job().receive("approval")

@app.task(name="gather", queue="parents")
def gather() -> list[int]:
    job = alkstore.current_job()
    return job.join("all", job.spawn("one", note, [{"n": 7}]))
"""
WORK = "store.maintain()\napp.run_worker(burst=True, queues=['default'])"


@pytest.fixture
def new_work(old, new):
    for version in (old, new):
        version(NEW_WORK)


@pytest.mark.slow
@pytest.mark.usefixtures("new_work")
@pytest.mark.parametrize(("key", "ran"), [("order_key", [1, 2]), ("fair_key", [1, 2]), ("debounce_key", [2])])
def test_a_keyed_job_waits_for_a_new_workers_maintenance(old, new, key, ran):
    new(f"[note.using({key}='k', delay=0).enqueue(n) for n in (1, 2)]")
    old(WORK)
    assert old("seen") == []
    new("store.maintain()\napp.drain()")
    assert new("seen") == ran


@pytest.mark.slow
@pytest.mark.usefixtures("new_work")
def test_an_order_key_goes_on_after_an_old_worker_has_run_its_first_job(old, new):
    new("[note.using(order_key='k').enqueue(n) for n in (1, 2, 3)]")
    assert new("store.queue('default').claim_batch(1)[0].release()")
    old(WORK)
    assert old("seen") == [1]
    new("store.maintain()\napp.drain()")
    assert new("seen") == [2, 3]


@pytest.mark.slow
@pytest.mark.usefixtures("new_work")
def test_a_run_that_dies_on_an_old_worker_can_be_retried_and_a_signal_waits_for_a_new_one(old, new):
    new("run = approve.enqueue()\n")
    old(WORK)
    assert new("run.job().state") == "dead"
    assert "no attribute 'receive'" in new("run.job().last_error")
    new("run.retry()\napp.drain()\nrun.send('approval', 5)")
    old(WORK)
    assert new("run.job().waiting_for") == "approval"
    new("store.maintain()\napp.drain()")
    assert new("run.result(timeout=0)") == 5


@pytest.mark.slow
@pytest.mark.usefixtures("new_work")
def test_maintenance_notices_a_child_that_an_old_worker_ended(old, new):
    new("run = gather.enqueue()\napp.run_worker(burst=True, queues=['parents'])")
    old(WORK)
    assert old("seen") == [7]
    new("store.maintain()\napp.drain()")
    assert new("run.result(timeout=0)") == [7]
