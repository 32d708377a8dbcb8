"""The search behind the command and the dashboard: its pages, its bounds, and its changes beside other writers."""

import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from alkstore_app.admin import Admin
from alkstore_app.api.store import runtime_of
from alkstore_app.runtime.procedures import Sleep
from alkstore_app.services.jobs import bulk
from alkstore_domain.jobs.job import JobState, job_row
from alkstore_domain.jobs.search import JobFilter, job_filter, matches
from tests.contract.test_finding_jobs import call, ids, kill
from tests.support.waiting import wait_until

EVERY = JobFilter()


@pytest.fixture
def api():
    return "sync"


@pytest.fixture
def queue(store):
    return store.queue("q")


@pytest.fixture
def admin(store):
    return Admin(store)


def test_pages_go_both_ways(admin, queue):
    jobs = queue.enqueue_many([{"odd": n % 2} for n in range(12)])[1::2]
    odd = JobFilter(args={"odd": 1})
    first = admin.search(odd, limit=3)
    second = admin.search(odd, first.cursor, limit=3)
    assert (ids(first.jobs + second.jobs), first.reached_end, second.reached_end) == (jobs[::-1], False, True)
    back = admin.search(odd, limit=2, after=second.jobs[0].id)
    assert ids(back.jobs) == [jobs[4], jobs[3]]
    assert ids(admin.search(odd, after=back.cursor).jobs) == [jobs[5]]
    assert admin.search(EVERY, before=-(2**63)) == admin.search(EVERY, after=2**63 - 1) == ([], None, 0)


@pytest.mark.parametrize("side", ["before", "after"])
def test_a_search_that_runs_out_of_time_goes_on_from_its_cursor(admin, queue, side):
    jobs = queue.enqueue_many([{"hit": n % 100 < 2} for n in range(450)])
    found, cursor, pages = [], 0 if side == "after" else 2**62, 0
    while cursor is not None:
        page = admin.search(JobFilter(args={"hit": True}), budget_s=0, **{side: cursor})
        assert page.looked_at <= 100
        found, cursor, pages = found + ids(page.jobs), page.cursor, pages + 1
    assert (sorted(found), pages) == ([job for n, job in enumerate(jobs) if n % 100 < 2], 5)
    assert admin.count_matches(EVERY, budget_s=0) == (100, False)


def test_a_search_for_dead_jobs_looks_at_no_others(store, admin, queue):
    queue.enqueue_many([0] * 200)
    dead = [kill(store.queue(f"q{n}"), 0) for n in range(3)]
    assert admin.search(JobFilter(state=JobState.DEAD)).looked_at == 3
    dead += [kill(store.queue(f"q{n}"), 0) for n in range(51)]
    page = admin.search(JobFilter(state=JobState.DEAD), limit=100)
    assert (ids(page.jobs), page.looked_at) == (dead[::-1], 54)


def test_each_group_of_dead_jobs_is_a_filter(store, admin, queue):
    for payload in (call("a"), call("a"), call("b"), "plain"):
        for error in (KeyError(), "no exception"):
            kill(queue, payload, error)
    kill(store.queue("other"), call("a"), KeyError())
    queue.enqueue(call("a"))
    groups, complete = admin.dead_groups(EVERY)
    assert (complete, [group.jobs for group in groups]) == (True, [2, 2, 1, 1, 1, 1, 1])
    for group in groups:
        jobs = admin.search(group.filter).jobs
        assert [(job.queue, job.task, job.error_type) for job in jobs] == [group[:3]] * group.jobs


def test_a_job_that_1_0_wrote_is_found_by_its_task(store, admin, queue, database):
    job_id = queue.enqueue(call("a", order=1, text="x" * 5000))
    with store.transaction() as tx:
        tx.execute(f"UPDATE {database.table('jobs')} SET source = NULL, task = NULL")
    assert ids(store.find_jobs(task="a", args={"order": 1})) == [job_id]
    assert (store.find_jobs(task="b").count(), admin.search(EVERY).jobs[0].task) == (0, "a")


def test_large_payloads_are_read_a_few_at_a_time_and_previewed_as_json(store, admin, queue):
    for _ in range(24):
        queue.enqueue({"text": "x" * 2**20, "order": 1, "list": list(range(5000))})
    tracemalloc.start()
    try:
        counted, page = store.find_jobs(args={"order": 1}).count(), admin.search(EVERY)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (counted, len(page.jobs), page.jobs[0].payload["order"]) == (24, 24, 1)
    assert len(job_row(page.jobs[0]).payload) < 3000
    assert peak < 8 * 2**20


def interleaved(procedure, before_step):
    """Calls `before_step` with each step of the procedure, before the step runs."""
    reply = None
    try:
        while True:
            step = procedure.send(reply)
            before_step(step)
            reply = yield step
    except StopIteration as finished:
        return finished.value


def change(store, wanted, action, before_step):
    runtime = runtime_of(store)
    return runtime.drive(interleaved(bulk.change_all(runtime.ports, wanted, action), before_step))


def is_batch(step):
    return getattr(step, "__name__", None) == "_edit_matches"


def test_a_job_that_stops_matching_before_it_is_locked_is_spared(store, queue):
    started, _ = queue.enqueue_many([1, 2])
    assert change(store, JobFilter(state=JobState.PENDING), "cancel", lambda s: is_batch(s) and queue.claim()) == 1
    assert ids(queue.jobs()) == [started]


def test_a_change_pauses_between_batches_and_spares_later_jobs(store, queue):
    queue.enqueue_many([0] * 100, delay=60)
    steps = []

    def add_one(step):
        steps.append(step)
        if is_batch(step):
            queue.enqueue(0, delay=60)

    assert change(store, EVERY, "run_now", add_one) == 100
    batches = sum(map(is_batch, steps))
    assert queue.stats().scheduled == batches > 2
    assert sum(isinstance(step, Sleep) for step in steps) == batches - 1


@pytest.mark.parametrize("engine", ["postgres"])
def test_a_unique_key_that_is_taken_during_a_requeue_holds_back_only_its_job(store, queue, database):
    blocked, _ = kill(queue, 0, unique_key="taken"), kill(queue, 0, unique_key="free")
    rival, observer = database.connect(), database.connect()
    observer.autocommit, rival.autocommit = True, False
    queue.enqueue(0, unique_key="taken", tx=rival)
    with ThreadPoolExecutor() as pool:
        requeued = pool.submit(store.find_jobs(state="dead").requeue)
        try:
            waiting = "SELECT 1 FROM pg_stat_activity WHERE %s = ANY (pg_blocking_pids(pid))"
            wait_until(lambda: observer.execute(waiting, [rival.info.backend_pid]).fetchall())
        finally:
            rival.commit()
        assert requeued.result() == 1
    assert ids(store.find_jobs(state="dead")) == [blocked]


TEXT = st.text('aun0"\\ :,%_\n\x7fë👩', max_size=5)
NUMBERS = st.sampled_from([0, -0.0, 1, 1.0, 1.5, 1e-7, 10**16, 1e16, 2**53 + 1, True, None])
VALUES = st.recursive(TEXT | NUMBERS, lambda inner: st.lists(inner, max_size=2), max_leaves=3)


@settings(max_examples=150, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(payload=st.dictionaries(TEXT, VALUES, min_size=1, max_size=2), data=st.data())
def test_sql_keeps_every_job_that_matches(store, queue, payload, data):
    queue.purge("pending")  # Hypothesis may abandon an example at any draw
    job_id = queue.enqueue(payload)
    row, name = job_row(queue.get_job(job_id)), next(iter(payload))
    shown = data.draw(st.sampled_from([json.dumps(payload, ensure_ascii=False), row.payload, f"{name}."]))
    start = data.draw(st.integers(0, len(shown) - 1))
    text = shown[start : start + data.draw(st.integers(1, 8))]
    for filters in ({"text": text}, {"args": payload}, {"args": {name: data.draw(NUMBERS)}}):
        assert ids(store.find_jobs(**filters)) == [job_id] * matches(job_filter(**filters).unwrap(), row)
